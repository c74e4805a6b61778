package fleet_test

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/internal/fleet"
	"github.com/efastack/efastack/internal/fleet/fleettest"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

func TestLostStacksArePricedWithTheCallsOfOne(t *testing.T) {
	t.Setenv("EFASTACK_CACHE", t.TempDir())
	inSandbox(t, func(t *testing.T, box *sandbox.Sandbox) {
		const count = 5
		for i := range count {
			name := fmt.Sprint("lost", i)
			fleettest.Role(t, box, name, map[string]string{spec.TagID: name})
			id, err := box.AddReservation(sandbox.Reservation{InstanceType: "p5.48xlarge", Zone: "us-west-2a", Count: i + 1})
			require.NoError(t, err)
			_, err = ec2.NewFromConfig(box.AWSConfig()).CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: []string{id}, Tags: []ec2types.Tag{
				{Key: new(spec.TagStack), Value: &name}, {Key: new(spec.TagID), Value: &name},
				{Key: new(spec.TagNodeGroup), Value: new("gpu")}, {Key: new(tagkey.Hold), Value: &id},
			}})
			require.NoError(t, err)
		}
		found, err := fleet.Scan(t.Context(), box.AWSConfig())
		require.NoError(t, err)
		stacks := fleet.Match(nil, []*fleet.Region{{Account: sandbox.DefaultAccount, Config: box.AWSConfig(), Stacks: found}})
		require.Len(t, stacks, count)

		before := len(box.Calls())
		fleet.Price(t.Context(), stacks)

		for i, s := range stacks {
			require.NotNil(t, s.Cost.Hourly, s.Cost.Unknown)
			assert.InDelta(t, 55.04*float64(i+1), *s.Cost.Hourly, 1e-6, "a hold with no nodes")
		}
		assert.Len(t, box.Calls()[before:], 6, "five listings and one price")
	})
}

func TestAStackThatWasNotSeenCostsNothingOnlyIfItWasLookedFor(t *testing.T) {
	for _, status := range []fleet.Status{fleet.Empty, fleet.Elsewhere, fleet.Ambiguous, fleet.Unknown} {
		s := &fleet.Stack{Status: status}
		fleet.Price(t.Context(), []*fleet.Stack{s})
		if status == fleet.Empty {
			assert.Equal(t, new(0.0), s.Cost.Hourly)
		} else {
			assert.Nil(t, s.Cost.Hourly, status)
			assert.NotEmpty(t, s.Cost.Unknown, status)
		}
	}
}
