package preflight_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/nodes/capacity/capacitytest"
	"github.com/efastack/efastack/internal/nodes/preflight"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

// priced is an account, and a price cache of the test's own.
type priced struct {
	*capacitytest.Account
	t *testing.T
}

func newPriced(t *testing.T, opts sandbox.Options) priced {
	t.Setenv("EFASTACK_CACHE", t.TempDir())
	return priced{capacitytest.New(t, opts), t}
}

func (a priced) cost(s spec.Spec) *pricing.Cost {
	return preflight.Cost(a.t.Context(), a.AWSConfig(), capacitytest.Stack, s, a.Survey(s))
}

func (a priced) limit(limit float64, s spec.Spec) preflight.Findings {
	s.MaxHourlyCost = limit
	return preflight.CheckCost(a.t.Context(), a.AWSConfig(), capacitytest.Stack, s, a.Survey(s))
}

func kinds(c *pricing.Cost) (all []pricing.Kind) {
	for _, line := range c.Items {
		all = append(all, line.Kind)
	}
	return all
}

func TestAStackIsPricedForWhatItCreates(t *testing.T) {
	a := newPriced(t, sandbox.Options{})
	assert.Equal(t, "2 → 64 nodes, $110 → $3,523 an hour", pricing.Change(a.cost(of(p5(2, ""))), a.cost(of(p5(64, "")))))

	s := of(p5(2, "cr-0123"))
	s.NodeGroups[0].Paused, s.NodeGroups[0].MaxCount = true, 8
	paused := a.cost(s)
	assert.Equal(t, "0 nodes, $0.15 an hour", pricing.Change(nil, paused))
	assert.Empty(t, pricing.Notes(paused))

	s.VPC = a.VPC("", "usw2-az1", "usw2-az2")
	assert.Equal(t, []pricing.Kind{pricing.Nodes, pricing.Volumes, pricing.ControlPlane}, kinds(a.cost(s)))

	s.VPC, s.Cluster.Name = spec.VPC{}, "host"
	survey := a.Survey(of(p5(1, "")))
	assert.Equal(t, []pricing.Kind{pricing.Nodes, pricing.Volumes}, kinds(preflight.Cost(t.Context(), a.AWSConfig(), "guest", s, survey)))
}

func TestCapacityIsLabelled(t *testing.T) {
	a := newPriced(t, sandbox.Options{})
	block := func(start time.Duration) string {
		return a.Reserve(sandbox.Reservation{Count: 2, CapacityBlock: true, Start: time.Now().Add(start), End: time.Now().Add(72 * time.Hour)})
	}
	check := func(g spec.NodeGroup, hourly, note string) {
		t.Helper()
		cost := a.cost(of(g))
		assert.Equal(t, hourly, pricing.Money(cost.Hourly, cost.Currency))
		require.NotEmpty(t, pricing.Notes(cost))
		assert.Contains(t, pricing.Notes(cost)[0], note)
	}
	check(p5(2, block(-time.Hour)), "$0.17", "paid up front")
	check(p5(2, spec.AutoReservation), "$0.17", "paid up front")
	check(p5(2, block(time.Hour)), "$0.17", "paid up front")
	reserved := a.Reserve(sandbox.Reservation{Count: 2})
	check(p5(2, reserved), "$110", "is reserved")
	check(p5(2, spec.AutoReservation), "$110", "is reserved")
	check(p5(2, spec.HoldReservation), "$110", "from the moment of the hold")
	check(spec.NodeGroup{InstanceType: "c5n.9xlarge", Count: 10, Spot: true, Zone: "us-west-2a"}, "$8.04", "is Spot")

	a.Deny("DescribeCapacityReservations")
	check(p5(2, reserved), "unknown", "access denied to ec2:DescribeCapacityReservations")
}

func TestTheLimitCountsTheMostThatTheConfigAllows(t *testing.T) {
	a := newPriced(t, sandbox.Options{})
	assert.Empty(t, a.limit(110.26, of(p5(2, ""))))
	assert.Equal(t, `error: maxHourlyCost: "110.2" is less than the $110.26 an hour that this config can cost; ask for fewer or cheaper nodes, or raise it`,
		text(a.limit(110.2, of(p5(2, "")))))

	g := p5(1, "")
	g.MaxCount = 64
	assert.ErrorContains(t, a.limit(200, of(g)).Err(), "$3,523 an hour that this config can cost, with every group at its maxCount")
	g = p5(2, "")
	g.Spot = true
	assert.ErrorContains(t, a.limit(100, of(g)).Err(), "$110 an hour that this config can cost, with Spot at the On-Demand price")
	a.Deny("DescribeSpotPriceHistory")
	assert.Empty(t, a.limit(111, of(g)), "today's Spot price does not matter")

	mixed := spec.NodeGroup{InstanceTypes: []string{"m5.large", "m5.2xlarge"}, Count: 10, EFA: spec.EFA{Disabled: true}}
	assert.Equal(t, []string{"maxHourlyCost"}, capacitytest.KeysOf(t, a.limit(4, of(mixed)).Err()))

	autoMode := a.limit(1, spec.Spec{Cluster: spec.Cluster{AutoMode: true}})
	assert.NoError(t, autoMode.Err())
	assert.Contains(t, text(autoMode), "does not count the nodes that Auto Mode launches")
}

func TestALimitThatCannotBeCheckedRefuses(t *testing.T) {
	a := newPriced(t, sandbox.Options{Prices: map[string]float64{"p5.48xlarge": 0}})
	assert.ErrorContains(t, a.limit(1e9, of(p5(1, ""))).Err(), "cannot be checked, since a price is unknown: AWS lists no On-Demand price for p5.48xlarge")

	a = newPriced(t, sandbox.Options{})
	a.Deny("GetProducts")
	assert.ErrorContains(t, a.limit(1e9, spec.Spec{}).Err(), "access denied to pricing:GetProducts")
}

func TestWithoutALimitNothingIsAsked(t *testing.T) {
	a := newPriced(t, sandbox.Options{})
	survey := a.Survey(spec.Spec{})
	before := len(a.Calls())
	assert.Empty(t, preflight.CheckCost(t.Context(), a.AWSConfig(), capacitytest.Stack, spec.Spec{}, survey))
	assert.Len(t, a.Calls(), before)
}

func TestAStackOverItsLimitMayOnlyShrink(t *testing.T) {
	t.Setenv("EFASTACK_CACHE", t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		a := priced{capacitytest.New(t, sandbox.Options{}), t}
		group := func(count int) spec.NodeGroup { return spec.NodeGroup{InstanceType: "c5n.9xlarge", Count: count} }
		subnet := a.VPC("", "usw2-az2").Subnets[0]
		a.Launch("another", subnet, group(6))
		require.Error(t, a.limit(1, of(group(3))).Err(), "another stack's nodes are not this one's")

		a.Launch(capacitytest.Stack, subnet, group(4))
		lower := a.limit(1, of(group(3)))
		assert.NoError(t, lower.Err())
		assert.Contains(t, text(lower), "this up is allowed, since it lowers the cost")
		assert.Error(t, a.limit(1, of(group(4))).Err())
		assert.Error(t, a.limit(1, of(p5(1, ""))).Err(), "fewer nodes that cost more")

		autoscaled := group(1)
		autoscaled.MaxCount = 8
		assert.Error(t, a.limit(1, of(autoscaled)).Err())
		assert.Equal(t, 4, a.cost(of(autoscaled)).Items[0].Count, "an up leaves an autoscaler's size alone")
	})
}
