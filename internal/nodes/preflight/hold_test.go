package preflight_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/nodes/capacity/capacitytest"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

func TestAHoldSaysThatItBillsAndWhenItReplacesNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, s := capacitytest.New(t, sandbox.Options{}), capacitytest.Of(capacitytest.P5(2, spec.HoldReservation))
		found := a.Check(s)
		require.NoError(t, found.Err())
		require.Len(t, found, 1)
		assert.Regexp(t, "bills for 2 p5.48xlarge .* no end date", found[0].Message)

		s.TTL = spec.Duration(3 * time.Hour)
		a.Launch(capacitytest.Stack, a.VPC(capacitytest.Stack, "usw2-az2").Subnets[0], capacitytest.P5(2, ""))
		found = a.Check(s)
		require.Len(t, found, 2)
		assert.Contains(t, found[0].Message, "its ttl of 3h")
		assert.Contains(t, found[1].Message, "replaces the running nodes")

		s.NodeGroups[0].Paused = true
		assert.Empty(t, a.Check(s))
	})
}

func TestAHoldNeedsQuotaAndATypeThatIsSoldOnDemand(t *testing.T) {
	a := capacitytest.New(t, sandbox.Options{Quotas: map[string]float64{"L-417A185B": 192}})
	assert.Equal(t, []string{"nodeGroups[0].count"}, capacitytest.KeysOf(t, a.Check(capacitytest.Of(capacitytest.P5(2, spec.HoldReservation))).Err()))
	blocksOnly := spec.NodeGroup{InstanceType: "p6e-gb200.36xlarge", CapacityReservation: spec.HoldReservation}
	assert.ErrorContains(t, a.Check(capacitytest.Of(blocksOnly)).Err(), "is not sold on demand")
}
