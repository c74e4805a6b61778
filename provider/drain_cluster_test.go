package provider

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/framework"
	"github.com/efastack/efastack/internal/nodes/capacity/capacitytest"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

// Its timeout is for leaks, and may be far shorter than a cluster's deletion.
func TestTheNetworkDrainStartsOnceTheClusterHasGone(t *testing.T) {
	box, in, _ := usersDrain(t)
	box.Configure(func(o *sandbox.Options) { o.Delays.Cluster = -1 })
	vpc, api := capacitytest.In(t, box).VPC("", "usw2-az1", "usw2-az2"), eks.NewFromConfig(box.AWSConfig())
	in.Stack, in.StackID, in.Cluster, in.VPC = "dev", "id", spec.ClusterName("dev"), vpc.ID
	role, err := iam.NewFromConfig(box.AWSConfig()).CreateRole(t.Context(), &iam.CreateRoleInput{RoleName: new("eks"),
		AssumeRolePolicyDocument: new(`{"Statement":[{"Effect":"Allow","Action":"sts:AssumeRole","Principal":{"Service":"eks.amazonaws.com"}}]}`)})
	require.NoError(t, err)
	_, err = api.CreateCluster(t.Context(), &eks.CreateClusterInput{
		Name: &in.Cluster, RoleArn: role.Role.Arn, ResourcesVpcConfig: &ekstypes.VpcConfigRequest{SubnetIds: vpc.Subnets},
		Tags: map[string]string{spec.TagStack: in.Stack, spec.TagID: in.StackID},
	})
	require.NoError(t, err)
	const deletion = time.Second
	box.Configure(func(o *sandbox.Options) { o.Delays.Cluster = deletion })
	earliest := time.Now().Add(deletion)
	_, err = api.DeleteCluster(t.Context(), &eks.DeleteClusterInput{Name: &in.Cluster})
	require.NoError(t, err)

	require.NoError(t, drain(t.Context(), framework.Call{Env: box.Env(), Say: func(string) {}}, drainState{Inputs: in}))

	calls := box.Calls()
	firstListing := calls[slices.IndexFunc(calls, func(c sandbox.Call) bool { return c.Action == "DescribeNetworkInterfaces" })]
	assert.False(t, firstListing.Time.Before(earliest))
}
