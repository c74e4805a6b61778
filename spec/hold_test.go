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

	autoscaled, spot := held, held
	autoscaled.MaxCount, spot.Spot = 4, true
	require.ErrorContains(t, autoscaled.Validate(), "follows count and not an autoscaler")
	require.ErrorContains(t, spot.Validate(), "cannot be used with capacityReservation")
}
