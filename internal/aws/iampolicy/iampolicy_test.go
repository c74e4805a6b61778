package iampolicy_test

import (
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/stretchr/testify/assert"

	"github.com/efastack/efastack/internal/aws/iampolicy"
	"github.com/efastack/efastack/internal/aws/iampolicy/iamtest"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

const account = sandbox.DefaultAccount

var everyOption = iampolicy.Options{
	VPC: "vpc-0123456789abcdef0", NodeRoles: true, TerminateInstances: true, DeleteVolumes: true, DeleteSnapshots: true, Metrics: true,
	NodePolicies: []string{"arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess", "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"},
}

// askAboutEachPart makes one call on each type of EKS resource. IAM decides before EKS finds that none exists.
func askAboutEachPart(t *testing.T, cluster string) iamtest.Calls {
	box, ctx := sandbox.New(sandbox.Options{}), t.Context()
	api := eks.NewFromConfig(box.AWSConfig())
	return iamtest.Record(t, box, func() {
		_, _ = api.DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &cluster})
		_, _ = api.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &cluster, NodegroupName: new("gpu")})
		_, _ = api.DeleteAddon(ctx, &eks.DeleteAddonInput{ClusterName: &cluster, AddonName: new("vpc-cni")})
		_, _ = api.DeleteAccessEntry(ctx, &eks.DeleteAccessEntryInput{ClusterName: &cluster, PrincipalArn: new("arn:aws:iam::" + account + ":role/efastack-a")})
		_, _ = api.DeletePodIdentityAssociation(ctx, &eks.DeletePodIdentityAssociationInput{ClusterName: &cluster, AssociationId: new("a-1")})
	})
}

func TestDeployReachesEachPartOfItsOwnClustersAndOfNoOther(t *testing.T) {
	policy := iampolicy.Deploy(everyOption)
	askAboutEachPart(t, "efastack-dev").AssertAllowed(t, policy)

	theirs := askAboutEachPart(t, "production")
	objections := theirs.Objections(t, policy)
	assert.Len(t, objections, len(theirs))
	for _, objection := range objections {
		assert.Contains(t, objection, "ImplicitlyDenied")
	}
}

func TestDeployReadsOnlyAWSsPublicParameters(t *testing.T) {
	box := sandbox.New(sandbox.Options{})
	calls := iamtest.Record(t, box, func() {
		for _, name := range []string{"/aws/service/bottlerocket", "/team/password"} {
			_, _ = ssm.NewFromConfig(box.AWSConfig()).GetParameter(t.Context(), &ssm.GetParameterInput{Name: &name})
		}
	})
	assert.Equal(t, []string{"ssm:GetParameter on arn:aws:ssm:us-west-2::parameter/team/password: ImplicitlyDenied"},
		calls.Objections(t, iampolicy.Deploy(iampolicy.Options{})))
}

func TestTheSimulatorFindsAPlantedFault(t *testing.T) {
	const role = "arn:aws:iam::" + account + ":role/efastack/efastack-dev-eks"
	box := sandbox.New(sandbox.Options{})
	calls := iamtest.Record(t, box, func() {
		_, _ = ec2.NewFromConfig(box.AWSConfig()).CreateVpc(t.Context(), &ec2.CreateVpcInput{
			CidrBlock:         new("10.0.0.0/16"),
			TagSpecifications: []ec2types.TagSpecification{{ResourceType: "vpc", Tags: []ec2types.Tag{{Key: new("Name"), Value: new("dev")}}}},
		})
		_, _ = eks.NewFromConfig(box.AWSConfig()).CreateCluster(t.Context(), &eks.CreateClusterInput{
			Name: new("efastack-dev"), RoleArn: new(role), ResourcesVpcConfig: &ekstypes.VpcConfigRequest{},
		})
	})
	calls.AssertAllowed(t, iampolicy.Deploy(iampolicy.Options{}))

	type statement = iampolicy.Statement
	for name, fault := range map[string]struct {
		sid   string
		plant func(*statement)
		want  []string
	}{
		"an action is removed": {"Unconfined",
			func(s *statement) {
				s.Action = slices.DeleteFunc(s.Action, func(a string) bool { return a == "ec2:CreateTags" })
			},
			[]string{"ec2:CreateTags on arn:aws:ec2:us-west-2:" + account + ":vpc/*: ImplicitlyDenied"}},
		"an action is misspelt": {"Unconfined",
			func(s *statement) { s.Action = append(s.Action, "ec2:DescribeVpcAttributes") },
			[]string{"ec2:DescribeVpcAttributes is not an IAM action"}},
		"a resource is narrowed": {"Roles",
			func(s *statement) { s.Resource = []string{"arn:*:iam::*:role/efastack/*-node"} },
			[]string{"iam:PassRole on " + role + ": ImplicitlyDenied"}},
		"what has no ID yet is confined to one": {"Unconfined",
			func(s *statement) { s.Resource = []string{"arn:*:ec2:*:*:vpc/vpc-0123"} },
			[]string{
				"ec2:CreateTags on arn:aws:ec2:us-west-2:" + account + ":vpc/*: ImplicitlyDenied",
				"ec2:CreateVpc on arn:aws:ec2:us-west-2:" + account + ":vpc/*: ImplicitlyDenied",
				"eks:CreateCluster on *: ImplicitlyDenied",
			}},
		"a condition is narrowed": {"LinkedRoles",
			func(s *statement) {
				s.Condition["StringEquals"]["iam:AWSServiceName"] = []string{"autoscaling.amazonaws.com"}
			},
			[]string{"iam:CreateServiceLinkedRole on arn:aws:iam::" + account +
				":role/aws-service-role/eks.amazonaws.com/AWSServiceRoleForAmazonEKS: ImplicitlyDenied"}},
	} {
		t.Run(name, func(t *testing.T) {
			policy := iampolicy.Deploy(iampolicy.Options{})
			fault.plant(&policy.Statement[slices.IndexFunc(policy.Statement, func(s statement) bool { return s.Sid == fault.sid })])
			assert.Equal(t, fault.want, calls.Objections(t, policy))
		})
	}
}

func TestTheSimulatorFindsAResourceThatTheSandboxGetsWrong(t *testing.T) {
	const arn = "arn:aws:ec2:us-west-2:" + account + ":"
	objections := iamtest.Calls{
		{{Action: "ec2:CreateSubnet", Resource: arn + "subnet/*"}},
		{{Action: "ec2:DeleteVpc", Resource: arn + "subnet/subnet-1"}},
	}.Objections(t, iampolicy.Deploy(iampolicy.Options{}))

	assert.Equal(t, []string{
		"ec2:CreateSubnet requires a resource of type vpc, and the sandbox names none",
		"ec2:DeleteVpc on " + arn + `subnet/subnet-1: {"message":"no.resource.types"}`,
	}, objections)
}

func TestTheUsualPoliciesEachFitAManagedPolicy(t *testing.T) {
	held := spec.Spec{NodeGroups: []spec.NodeGroup{{CapacityReservation: spec.HoldReservation}}}
	for job, policy := range map[string]iampolicy.Document{
		"drain": iampolicy.Drain(everyOption), "watch": iampolicy.Watch(everyOption), "deploy": iampolicy.Deploy(iampolicy.Options{}),
		"deploy with a hold": iampolicy.Deploy(iampolicy.Options{}.For(held)), "deploy with metrics": iampolicy.Deploy(iampolicy.Options{Metrics: true}),
		"a guest with a hold": iampolicy.Deploy(iampolicy.Options{Cluster: "shared"}.For(held)),
	} {
		assert.LessOrEqual(t, policy.Size(), iampolicy.ManagedLimit, job)
	}
	assert.Len(t, iampolicy.Deploy(everyOption).Split(), 2)
}
