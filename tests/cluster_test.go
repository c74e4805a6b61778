package tests

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/efatest"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

// This one runs on real AWS too.
func TestDefaultStackComesUpRightAndLeavesNothing(t *testing.T) {
	t.Parallel()
	c := efatest.Up(t, spec.Spec{})
	c.RequireFabric(t)
	c.RequireNoChanges(t)
	for _, node := range nodes(t, c, "efa") {
		assert.NotEmpty(t, aws.ToString(node.Placement.GroupName))
	}
	assert.Len(t, nodes(t, c, "efa"), 2)
	destroyed(t, c)
	if c.Sandbox != nil {
		order := slices.DeleteFunc(writes(c), func(call sandbox.Call) bool {
			return !slices.Contains([]string{"DeleteNetworkInterface", "DeleteCluster", "DeleteRoute"}, call.Action)
		})
		assert.Len(t, served(c, "DeleteCluster"), 1)
		assert.Equal(t, "DeleteCluster", order[4].Action, "after both nodes' leaks, and not after the AWS provider's sleep")
	}
}

// This one also runs on real AWS.
func TestManagedGroupBesideAnUnmanagedOne(t *testing.T) {
	t.Parallel()
	managed := group("managed")
	managed.Managed = true
	system := spec.NodeGroup{Name: "system", InstanceTypes: []string{"m5.large", "t3.medium"}, EFA: spec.EFA{Disabled: true}}
	c := efatest.Up(t, spec.Spec{NodeGroups: []spec.NodeGroup{group("plain"), managed, system}})
	c.RequireFabric(t)
	c.RequireNoChanges(t)
	for _, eni := range nodes(t, c, "managed")[0].NetworkInterfaces {
		assert.Equal(t, c.Outputs.ClusterSecurityGroupID, *eni.Groups[0].GroupId)
	}
	destroyed(t, c)
}

func TestMissingSelfRuleIsAddedAndDriftIsMended(t *testing.T) {
	c := staged(t, sandbox.Options{NoSelfEgress: true}).Up(t, cheap(group("efa")))
	assert.Len(t, served(c, "AuthorizeSecurityGroupEgress"), 1)
	assert.Empty(t, served(c, "AuthorizeSecurityGroupIngress"), "EKS made that one")

	id := &c.Outputs.ClusterSecurityGroupID
	_, err := ec2.NewFromConfig(c.AWS).RevokeSecurityGroupIngress(t.Context(), &ec2.RevokeSecurityGroupIngressInput{GroupId: id,
		IpPermissions: []ec2types.IpPermission{{IpProtocol: aws.String("-1"), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: id}}}}})
	require.NoError(t, err)
	projectOf(t, c).must(t, "pulumi", "refresh", "--yes", "--skip-preview")

	assert.Equal(t, []driver.Change{
		{Op: "update", Type: "efastack:index:EFARules", Name: "cluster", Component: "cluster", Properties: []string{"ingress"}},
	},
		c.Preview(t, c.Spec).Changes)
	c.Up(t, c.Spec)
	assert.Len(t, served(c, "AuthorizeSecurityGroupIngress"), 1)
}

func TestNewAndShuffledZonesReplaceNothing(t *testing.T) {
	c := staged(t, sandbox.Options{Region: "us-east-1", LocalZone: true}).Up(t, cheap(group("efa")))
	subnets := served(c, "CreateSubnet")
	assert.Len(t, subnets, 10, "two in each zone but use1-az3")
	for _, call := range subnets {
		assert.Regexp(t, `^use1-az[^3]$`, *call.Input.(*ec2.CreateSubnetInput).AvailabilityZoneId)
	}

	c.Sandbox.Configure(func(o *sandbox.Options) { o.ShuffleZones, o.ExtraZones = true, 1 })

	changes := c.Preview(t, c.Spec).Changes
	assert.Len(t, changes, 4, "two subnets and their associations")
	for _, change := range changes {
		assert.Equal(t, "create", change.Op, change)
	}
	c.Up(t, c.Spec)
	assert.Empty(t, served(c, "UpdateClusterConfig"))
	destroyed(t, c)
}

// The barred zone is the one that has the NAT gateway, and that the nodes would take.
func TestZoneThatEKSBarsIsExcludedAndTheClusterRefusesWhatItCannotTake(t *testing.T) {
	c := staged(t, sandbox.Options{})
	require.NoError(t, c.Sandbox.BarZone("usw2-az1"))
	wanted := cheap(group("efa"))
	wanted.KubernetesVersion = "1.34"
	require.ErrorContains(t, c.TryUp(wanted), "set vpc.excludeZones to [usw2-az1]")
	wanted.VPC.ExcludeZones = []string{"usw2-az1"}
	c.Up(t, wanted)
	assert.Len(t, nodes(t, c, "efa"), 1)
	assert.Empty(t, ok(ec2.NewFromConfig(c.AWS).DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{
		Filters: []ec2types.Filter{filter("availability-zone-id", "usw2-az1")},
	})).Subnets)

	sh, before := projectOf(t, c), len(writes(c))
	sh.must(t, "pulumi", "config", "refresh")
	sh.must(t, "pulumi", "preview", "--expect-no-changes")
	sh.must(t, "pulumi", "config", "set-all", "--path", "--plaintext", "kubernetesVersion=1.36", "--plaintext", "vpc.excludeZones[1]=us-west-2a")
	refusals := []result{sh.run(t, "pulumi", "up", "--yes", "--skip-preview")}
	for _, command := range [][]string{{"efastack", "check"}, {"efastack", "preview"}, {"efastack", "up", "--yes"}} {
		refusals = append(refusals, sh.exits(t, 2, command...))
	}
	for _, r := range refusals {
		assert.NotZero(t, r.code)
		assert.Contains(t, r.String(), "skips a minor version")
		assert.Contains(t, r.String(), "has the cluster's control plane")
	}
	assert.Len(t, writes(c), before)

	// EKS upgrades a cluster by itself at the end of its support, and the stack must then be able to follow.
	api := eks.NewFromConfig(c.AWS)
	ok(api.UpdateClusterVersion(t.Context(), &eks.UpdateClusterVersionInput{Name: &c.Outputs.ClusterName, Version: new("1.35")}))
	require.Eventually(t, func() bool {
		return *ok(api.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: &c.Outputs.ClusterName})).Cluster.Version == "1.35"
	}, time.Minute, 100*time.Millisecond)
	wanted.KubernetesVersion = "1.35"
	c.Up(t, wanted)
	assert.Len(t, served(c, "UpdateClusterVersion"), 1)
	destroyed(t, c)
}

func TestAutoModeWithEveryClusterOption(t *testing.T) {
	c := staged(t, sandbox.Options{})
	wanted := cheap(group("efa"))
	wanted.Tags, wanted.VPC.CIDR = map[string]string{"team": "ml"}, "10.42.0.0/18"
	wanted.Cluster = spec.Cluster{
		AutoMode: true, Logs: []string{"api", "audit"}, AllowedCIDRs: []string{"44.0.0.0/24"}, ServicePrincipal: "eks-beta.amazonaws.com",
		AdminRoles: []string{addRole(t, c, "reviewers")}, EKSEndpoint: c.Sandbox.URL(), Addons: []spec.Addon{{Name: "coredns"}},
	}
	c.Up(t, wanted).RequireNoChanges(t)

	out, err := eks.NewFromConfig(c.AWS).DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: &c.Outputs.ClusterName})
	require.NoError(t, err)
	assert.True(t, *out.Cluster.ComputeConfig.Enabled)
	assert.Equal(t, []string{"44.0.0.0/24"}, out.Cluster.ResourcesVpcConfig.PublicAccessCidrs)
	assert.Equal(t, map[string]string{
		"team": "ml", spec.TagStack: c.Stack, idTag: out.Cluster.Tags[idTag], "efastack:eks-endpoint": c.Sandbox.URL(),
		"efastack:ttl": out.Cluster.Tags["efastack:ttl"],
	}, out.Cluster.Tags)
	assert.Len(t, served(c, "AssociateAccessPolicy"), 1)
	_, err = c.Sandbox.AddInterface(sandbox.Interface{SubnetID: *nodes(t, c, "efa")[0].SubnetId,
		Groups: []string{c.Outputs.ClusterSecurityGroupID}, Hidden: true,
		Tags: map[string]string{"eks:eks-cluster-name": c.Outputs.ClusterName, "eks:kubernetes-cni-node-name": "i-0123456789abcdef0"}})
	require.NoError(t, err)
	// EKS makes the log group again for a cluster's last lines.
	var again sync.Once
	c.Sandbox.Intercept(func(ctx context.Context, call sandbox.Call, serve func() error) error {
		err := serve()
		if in, deletes := call.Input.(*cloudwatchlogs.DeleteLogGroupInput); deletes {
			again.Do(func() {
				ok(cloudwatchlogs.NewFromConfig(c.AWS).CreateLogGroup(ctx, &cloudwatchlogs.CreateLogGroupInput{LogGroupName: in.LogGroupName}))
			})
		}
		return err
	})

	c.Destroy(t)
	assert.Len(t, served(c, "DeleteLogGroup"), 2)
	assert.Empty(t, slices.DeleteFunc(c.Sandbox.Remaining(), func(r sandbox.Resource) bool { return strings.Contains(r.ID, "reviewers") }))
}

func TestPausingEveryGroupUninstallsNoAddon(t *testing.T) {
	wanted := cheap(group("efa"))
	wanted.Cluster.Addons = []spec.Addon{{Name: "metrics-server"}}
	c := staged(t, sandbox.Options{}).Up(t, wanted)
	wanted.NodeGroups[0].Paused = true
	changes := c.Preview(t, wanted).Changes
	require.NotEmpty(t, changes)
	for _, change := range changes {
		assert.NotContains(t, change.Label(), "Addon")
	}
}

func TestChinaUsesItsOwnARNs(t *testing.T) {
	// The sandbox refuses a policy ARN from another partition.
	c := staged(t, sandbox.Options{Region: "cn-northwest-1"}).Up(t, cheap(group("efa")))
	assert.Len(t, nodes(t, c, "efa"), 1)
	destroyed(t, c)
}

func TestTwoStacksShareAnExistingVPC(t *testing.T) {
	first := staged(t, sandbox.Options{})
	wanted := cheap(group("efa"))
	wanted.VPC = addVPC(t, first)
	network := first.Sandbox.Remaining()
	second := efatest.New(t, efatest.Options{Env: first.Env})
	fewer := wanted
	fewer.VPC.Subnets = wanted.VPC.Subnets[:2]
	// EKS refuses a change of zones, so a subnet in a new one must not reach the control plane.
	first.Up(t, fewer)
	setHostnames := func(on bool) {
		ok(ec2.NewFromConfig(first.AWS).ModifyVpcAttribute(t.Context(), &ec2.ModifyVpcAttributeInput{
			VpcId: &wanted.VPC.ID, EnableDnsHostnames: &ec2types.AttributeBooleanValue{Value: &on},
		}))
	}
	setHostnames(false)
	first.Up(t, wanted).RequireNoChanges(t)
	require.ErrorContains(t, second.TryUp(wanted), "DNS hostnames off", "only a stack that is already there may go on")
	setHostnames(true)
	withFirst := first.Sandbox.Remaining()
	second.Up(t, wanted).RequireNoChanges(t)
	second.Sandbox = first.Sandbox
	addSecondaryENI(t, second, nodes(t, second, "efa")[0], sandbox.Interface{})
	ofSecond := slices.DeleteFunc(first.Sandbox.Remaining(), func(r sandbox.Resource) bool { return slices.Contains(withFirst, r) })

	first.Destroy(t)
	assert.ElementsMatch(t, slices.Concat(network, ofSecond), first.Sandbox.Remaining())
	second.Destroy(t)
	assert.ElementsMatch(t, network, first.Sandbox.Remaining())
}
