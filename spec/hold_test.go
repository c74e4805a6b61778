package spec_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/spec"
)

func TestHoldIsForAFixedNumberOfOnDemandNodes(t *testing.T) {
	held := spec.NodeGroup{Name: "gpu", InstanceType: "p5.48xlarge", Count: 2, CapacityReservation: "Hold"}
	require.NoError(t, held.Validate())
	require.Equal(t, spec.HoldReservation, held.WithDefaults().CapacityReservation)

	autoscaled, spot, huge := held, held, held
	autoscaled.MaxCount, spot.Spot, huge.Count = 4, true, 1001
	require.ErrorContains(t, huge.Validate(), "more than one reservation holds")
	require.ErrorContains(t, autoscaled.Validate(), "follows count and not an autoscaler")
	require.ErrorContains(t, spot.Validate(), "cannot be used with capacityReservation")
}
