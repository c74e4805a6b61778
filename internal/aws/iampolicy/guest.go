package iampolicy

import (
	"slices"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/spec"
)

// deployGuest is the policy for stacks that only add node groups to o.Cluster. It allows no change to the control
// plane, to an add-on or to the network, and no new cluster or VPC.
func deployGuest(o Options) Document {
	arn := func(kind, rest string) string { return "arn:*:eks:*:*:" + kind + "/" + o.Cluster + rest }
	cluster := arn("cluster", "")
	needed := splitNeeds(cleanup.Stack{ExistingCluster: o.Cluster})
	all, associations := o.forNodes(needed), arn("podidentityassociation", "/*")
	if len(o.podIdentities()) > 0 {
		// This lets its holder give any of the cluster's service accounts a role, so only a config that needs it gets it.
		all = append(all,
			allow("NewPodIdentities", of("eks", "CreatePodIdentityAssociation DescribeAddon")...).on(cluster, arn("addon", "/eks-pod-identity-agent/*")),
			// An association's ID does not say whose it is.
			allow("OwnPodIdentities", of("eks", "DeletePodIdentityAssociation TagResource UntagResource UpdatePodIdentityAssociation")...).
				on(associations).when("StringEquals", "aws:ResourceTag/"+tagkey.ExistingCluster, o.Cluster))
	}
	return compact(append(all,
		allow("Cluster", slices.Concat(needed.readEntries, of("eks", "CreateNodegroup DescribeAddon DescribeUpdate"))...).
			on(cluster, arn("addon", "/vpc-cni/*"), arn("access-entry", "/*"), associations),
		// An entry of another type could make its creator the cluster's administrator.
		allow("AdmitNodes", "eks:CreateAccessEntry").on(cluster).when("StringEquals", "eks:accessEntryType", "EC2_LINUX"),
		// What has no ARN yet is tagged under its cluster's.
		allow("TagNewParts", "eks:TagResource").on(cluster).when("StringEquals", "aws:RequestTag/"+tagkey.ExistingCluster, o.Cluster),
		allow("OwnParts", append(needed.eks, of("eks", "DescribeUpdate TagResource UntagResource UpdateNodegroupConfig")...)...).
			on(arn("access-entry", "/role/*/"+named), arn("nodegroup", "/"+named)),
		linkedRoles("autoscaling.amazonaws.com", "eks-nodegroup.amazonaws.com"),
		spareOtherStacks(o.Cluster),
	))
}

// spareOtherStacks protects the stacks that are not this cluster's guests, since their names look the same. One of them
// may own the cluster. A resource that is gone has no tags, so it is still reported as not found.
func spareOtherStacks(cluster string) Statement {
	return Statement{
		Sid: "SpareOtherStacks", Effect: "Deny", Resource: []string{"*"},
		Action: slices.Concat(
			of("autoscaling", "CreateOrUpdateTags DeleteAutoScalingGroup DeleteTags ResumeProcesses SuspendProcesses UpdateAutoScalingGroup"),
			of("ec2", `CancelCapacityReservation CreateLaunchTemplateVersion CreateTags DeleteLaunchTemplate DeletePlacementGroup DeleteTags
				ModifyCapacityReservation ModifyLaunchTemplate`),
			of("eks", "DeleteAccessEntry DeleteNodegroup UntagResource UpdateNodegroupConfig"),
			of("iam", `AddRoleToInstanceProfile AttachRolePolicy DeleteInstanceProfile DeleteRole DeleteRolePermissionsBoundary
				DeleteRolePolicy DetachRolePolicy PutRolePermissionsBoundary PutRolePolicy RemoveRoleFromInstanceProfile
				TagInstanceProfile TagRole UntagInstanceProfile UntagRole UpdateAssumeRolePolicy`)),
		Condition: map[string]map[string][]string{
			"StringLike":      {"aws:ResourceTag/" + spec.TagStack: {"*"}},
			"StringNotEquals": {"aws:ResourceTag/" + tagkey.ExistingCluster: {cluster}},
		},
	}
}
