package infra_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/spec"
)

func TestAProgramOverMaxHourlyCostDeclaresNothing(t *testing.T) {
	t.Setenv("EFASTACK_CACHE", t.TempDir())
	held := []spec.NodeGroup{{Name: "gpu", InstanceType: "p5.48xlarge", Count: 2, CapacityReservation: spec.HoldReservation}}
	e, err := declare(t, "us-west-2", spec.Spec{MaxHourlyCost: 100, NodeGroups: held})
	require.ErrorContains(t, err, `maxHourlyCost: "100" is less than the $110 an hour`)
	assert.Empty(t, e.declared)

	within, without := mustDeclare(t, "us-west-2", spec.Spec{MaxHourlyCost: 5}), mustDeclare(t, "us-west-2", spec.Spec{})
	require.Len(t, within.declared, len(without.declared))
	for name := range without.declared {
		assert.Equal(t, without.inputs(t, name), within.inputs(t, name), "a limit changes no resource")
	}
}
