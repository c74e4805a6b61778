package iampolicy_test

import (
	"encoding/json"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/iampolicy"
	"github.com/efastack/efastack/internal/aws/iampolicy/iamtest"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/nodes/hold"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

func TestAnyDeployerMayCancelAHoldButNoOtherReservation(t *testing.T) {
	box := sandbox.New(sandbox.Options{})
	under := func(policy iampolicy.Document, job func()) iamtest.Calls {
		return iamtest.Record(t, box, func() {
			document, err := json.Marshal(policy)
			require.NoError(t, err)
			lift, err := box.Restrict(document)
			require.NoError(t, err)
			defer lift()
			job()
		})
	}
	// acquire holds for a guest of the cluster, or else for a whole stack.
	acquire := func(cluster string) (*hold.Client, error) {
		owner := hold.Owner{Stack: "dev" + cluster, StackID: "id" + cluster}
		req := hold.Request{Tags: map[string]string{spec.TagStack: owner.Stack, spec.TagID: owner.StackID}, Groups: map[string]hold.Want{
			"gpu": {InstanceType: "p5.48xlarge", Count: 1, Zones: []capacity.Zone{{ID: "usw2-az2"}}, PlacementGroup: true},
		}}
		if cluster != "" {
			req.Tags[tagkey.ExistingCluster] = cluster
		}
		client := hold.New(box.AWSConfig(), owner, func(string) {})
		_, err := client.Acquire(t.Context(), req, hold.Request{}, nil)
		return client, err
	}
	config := spec.Spec{NodeGroups: []spec.NodeGroup{{CapacityReservation: spec.HoldReservation}}}
	plain, guest := iampolicy.Deploy(iampolicy.Options{}), iampolicy.Deploy(iampolicy.Options{Cluster: "shared"}.For(config))
	bought, err := box.AddReservation(sandbox.Reservation{InstanceType: "p5.48xlarge", Zone: "usw2-az2", Count: 8})
	require.NoError(t, err)
	hosts, err := acquire("")
	require.NoError(t, err)

	under(guest, func() { assert.True(t, awsapi.Denied(hosts.Release(t.Context(), "")), "a guest spares its host's") })
	under(plain, func() {
		_, err := acquire("other")
		assert.True(t, awsapi.Denied(err), "only a config with a hold may make one")
		_, err = ec2.NewFromConfig(box.AWSConfig()).CancelCapacityReservation(t.Context(), &ec2.CancelCapacityReservationInput{CapacityReservationId: &bought})
		assert.True(t, awsapi.Denied(err))
	})
	reaping := under(plain, func() { require.NoError(t, hosts.Remove(t.Context())) })
	life := under(guest, func() {
		guests, err := acquire("shared")
		require.NoError(t, err)
		require.NoError(t, guests.Remove(t.Context()))
	})

	assert.Empty(t, box.Remaining())
	reaping.AssertAllowed(t, plain)
	life.AssertAllowed(t, guest)
}
