package driver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/usage"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

func TestAPlanHasEachGroupsOldCount(t *testing.T) {
	nodes := func(group string, count int, bought pricing.Capacity) pricing.Line {
		hourly := new(float64(count))
		return pricing.Line{Item: pricing.Item{Kind: pricing.Nodes, NodeGroup: group, Count: count, Capacity: bought}, Hourly: hourly, MaxHourly: hourly}
	}
	plan := func(old *Cost) Plan {
		p := Plan{TTL: spec.Duration(90 * time.Minute), NodeGroups: []PlannedGroup{{Name: "kept"}, {Name: "added"}}}
		p.setCosts(old, pricing.Sum("USD", []pricing.Line{nodes("kept", 8, pricing.Spot), nodes("added", 2, pricing.Held)}))
		p.setOldGroups([]usage.Plan{{Name: "kept"}, {Name: "gone"}})
		return p
	}
	p := plan(pricing.Sum("USD", []pricing.Line{nodes("kept", 1, pricing.Spot), nodes("kept", 2, pricing.Spot), nodes("gone", 0, pricing.OnDemand)}))
	assert.Equal(t, []PlannedGroup{{Name: "kept", OldCount: new(3), Capacity: "spot"}, {Name: "added", Capacity: "held"}}, p.NodeGroups)
	assert.Equal(t, []PlannedGroup{{Name: "gone", OldCount: new(0), Capacity: "on-demand"}}, p.RemovedGroups)
	assert.Equal(t, new(15.0), p.CostUntilExpiry)

	p = plan(pricing.Unpriced("us-west-2", "denied"))
	assert.Nil(t, p.NodeGroups[0].OldCount, "nodes that could not be listed are not none")
	assert.Len(t, p.RemovedGroups, 1)
}

func TestThePreflightAppliesMaxHourlyCost(t *testing.T) {
	t.Setenv("EFASTACK_CACHE", t.TempDir())
	box := sandbox.New(sandbox.Options{})
	s, run := &Stack{name: "dev"}, &prepared{cfg: box.AWSConfig()}
	run.args.Survey = must(capacity.New(run.cfg).Survey(t.Context(), spec.Spec{}))
	_, err := s.check(t.Context(), run)
	require.NoError(t, err)
	for _, call := range box.Calls() {
		assert.NotEqual(t, "pricing", call.Service, "an up without a limit never waits for prices")
	}

	run.args.Spec.MaxHourlyCost = 4
	findings, err := s.check(t.Context(), run)
	assert.ErrorAs(t, err, new(spec.Problems))
	require.Len(t, findings, 1)
	assert.True(t, findings[0].Blocks)
	assert.Contains(t, findings[0].Message, "$4.06 an hour")
}
