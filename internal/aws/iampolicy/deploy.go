package iampolicy

import (
	"slices"
	"strings"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/spec"
)

// Deploy is the policy for a stack's whole life, under efastack or plain pulumi.
//
// EC2's actions are not confined by tag: a condition turns "not found" into
// "denied", and a stack with a part deleted by hand could not be destroyed.
func Deploy(o Options) Document {
	if o.Cluster != "" {
		return deployGuest(o)
	}
	// IAM takes no wildcard for a resource's type. Each of these ARNs goes on with the cluster's name.
	var clusterParts []string
	for _, kind := range []string{"access-entry", "addon", "cluster", "nodegroup", "podidentityassociation"} {
		clusterParts = append(clusterParts, "arn:*:eks:*:*:"+kind+"/"+named)
	}
	cluster := o.spec().Cluster
	needed := splitNeeds(cleanup.Stack{
		TerminateInstances: o.TerminateInstances, DeleteVolumes: o.DeleteVolumes, DeleteSnapshots: o.DeleteSnapshots, StandaloneIdentity: cluster.OIDCProvider,
	})
	all := o.forNodes(needed)
	if len(o.podIdentities()) > 0 {
		needed.eks = append(needed.eks, "eks:ListPodIdentityAssociations")
		all = append(all, allow("Read", "eks:DescribeAddonConfiguration"))
	}
	if cluster.SecretsKMSKey != "" {
		needed.eks = append(needed.eks, "eks:AssociateEncryptionConfig")
	}
	if cluster.OIDCProvider {
		// An EKS issuer is HOST/id/ID.
		all = append(all, allow("OIDCProviders",
			append(needed.providers, of("iam", "CreateOpenIDConnectProvider TagOpenIDConnectProvider UntagOpenIDConnectProvider")...)...).
			on("arn:*:iam::*:oidc-provider/*/id/*"))
	}
	return compact(append(all,
		allow("Read", slices.Concat(of("ec2", "DescribeAddressesAttribute"), of("eks", "DescribeAddonVersions"))...),
		allow("Network", of("ec2", `AllocateAddress AssociateRouteTable AttachInternetGateway CreateInternetGateway CreateNatGateway
			CreateRoute CreateRouteTable CreateSubnet CreateVpc DeleteRoute DisassociateAddress DisassociateRouteTable
			ModifySubnetAttribute ModifyVpcAttribute ReplaceRoute`)...),
		// A cluster has no ARN yet when it is created and tagged.
		allow("NewCluster", of("eks", "CreateCluster TagResource")...),
		allow("Cluster", slices.Concat(needed.eks, needed.readEntries, of("eks", `AssociateAccessPolicy CreateAccessEntry CreateAddon
			CreateNodegroup CreatePodIdentityAssociation DeleteAddon DeletePodIdentityAssociation DescribeAddon
			DescribePodIdentityAssociation DescribeUpdate DisassociateAccessPolicy ListAddons ListAssociatedAccessPolicies
			UntagResource UpdateAddon UpdateClusterConfig UpdateClusterVersion UpdateNodegroupConfig UpdatePodIdentityAssociation`))...).
			on(clusterParts...),
		linkedRoles("autoscaling.amazonaws.com", "eks.amazonaws.com", "eks-nodegroup.amazonaws.com"),
		allow("Logs", append(needed.logs, of("logs", "CreateLogGroup PutRetentionPolicy TagResource UntagResource")...)...).
			on("arn:*:logs:*:*:log-group:/aws/eks/"+named),
	))
}

// named matches the names of every stack's resources.
const named = spec.Project + "-*"

// scalingGroups and a name make the ARN of an Auto Scaling group.
const scalingGroups = "arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/"

// needs are a stack's actions for listing and deleting, which package cleanup supplies. A policy adds those for
// creating and updating.
type needs struct {
	// These can be confined by name or by tag. All but readEntries are for removing.
	groups, eks, providers, roles, logs, holds, readEntries []string
	rest                                                    []cleanup.Permission
}

func splitNeeds(s cleanup.Stack) (n needs) {
	n.rest = s.Permissions()
	removing := func(prefix string) (actions []string) {
		actions, n.rest = pick(n.rest, func(p cleanup.Permission) bool {
			// A foreign instance profile can hold a node role, so those actions cannot be confined by name.
			return p.Removes && strings.HasPrefix(p.Action, prefix) && p.Kind != cleanup.InstanceProfile
		})
		return actions
	}
	n.providers, n.holds = removing("iam:DeleteOpenIDConnectProvider"), removing("ec2:CancelCapacityReservation")
	n.groups, n.eks, n.roles, n.logs = removing("autoscaling:"), removing("eks:"), removing("iam:"), removing("logs:")
	n.readEntries, n.rest = pick(n.rest, func(p cleanup.Permission) bool {
		return strings.Contains(p.Action, "AccessEntr") || strings.Contains(p.Action, "PodIdentity")
	})
	return n
}

// forNodes is what node groups need outside EKS, whoever owns their cluster.
func (o Options) forNodes(needed needs) []Statement {
	return append(slices.Concat(statements(needed.rest), o.metrics(), o.forRoles(needed.roles), o.forHolds(needed.holds), o.forConfig()),
		allow("Read", slices.Concat(
			of("autoscaling", "DescribeScalingActivities"),
			of("ec2", `DescribeAvailabilityZones DescribeCapacityBlockOfferings DescribeCapacityReservations DescribeImages
				DescribeInstanceTypeOfferings DescribeInstanceTypes DescribeLaunchTemplateVersions DescribeSpotPriceHistory DescribeTags
				DescribeVpcAttribute GetConsoleOutput GetEbsDefaultKmsKeyId`),
			of("eks", "DescribeClusterVersions"), of("pricing", "GetProducts"),
			of("servicequotas", "GetServiceQuota"))...),
		allow("EFARules", of("ec2", "AuthorizeSecurityGroupEgress AuthorizeSecurityGroupIngress")...),
		// Auto Scaling and EKS try RunInstances as the caller before they take a launch template.
		allow("Nodes", of("ec2", `CreateLaunchTemplate CreateLaunchTemplateVersion CreatePlacementGroup CreateTags DeleteTags
			ModifyLaunchTemplate RunInstances`)...),
		allow("Groups", append(needed.groups, of("autoscaling", "CreateAutoScalingGroup CreateOrUpdateTags DeleteTags UpdateAutoScalingGroup")...)...).
			on(scalingGroups+named),
		allow("GetSLR", "iam:GetRole").on("arn:*:iam::*:role/*AWSServiceRoleForAmazonEKSNodegroup"),
		allow("AMIs", "ssm:GetParameter").on("arn:*:ssm:*::parameter/aws/service/*"),
	)
}

// forHolds lets any deployer cancel a hold, since it may reap other configs' stacks. Only a config with one may make
// one. No other reservation can be changed: one that is let go may not be had again.
func (o Options) forHolds(cancel []string) (all []Statement) {
	if o.anyGroup(func(g spec.NodeGroup) bool { return g.CapacityReservation == spec.HoldReservation }) {
		all, cancel = append(all, allow("Nodes", "ec2:CreateCapacityReservation")), append(cancel, "ec2:ModifyCapacityReservation")
	}
	return append(all, allow("Holds", cancel...).when("StringLike", "aws:ResourceTag/"+tagkey.Hold, "*"))
}

func linkedRoles(services ...string) Statement {
	return allow("LinkedRoles", "iam:CreateServiceLinkedRole").when("StringEquals", "iam:AWSServiceName", services...)
}

// compact merges all unconfined statements into one, to stay within ManagedLimit. It drops those with no resource.
func compact(statements []Statement) Document {
	d := document(allow("Unconfined"))
	for _, s := range statements {
		switch {
		case len(s.Resource) == 0:
		case s.Condition == nil && s.Resource[0] == "*":
			d.Statement[0].Action = append(d.Statement[0].Action, s.Action...)
		default:
			d.Statement = append(d.Statement, s)
		}
	}
	for i := range d.Statement {
		slices.Sort(d.Statement[i].Action)
		d.Statement[i].Action = slices.Compact(d.Statement[i].Action)
	}
	unnamed := document(slices.Clone(d.Statement)...)
	for i := range unnamed.Statement {
		unnamed.Statement[i].Sid = ""
	}
	if d.Size() > ManagedLimit && unnamed.Size() <= ManagedLimit {
		return unnamed // One policy is worth more than its statements' names, which are optional.
	}
	return d
}

func of(service, names string) (actions []string) {
	for name := range strings.FieldsSeq(names) {
		actions = append(actions, service+":"+name)
	}
	return actions
}
