package provider

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/framework"
	"github.com/efastack/efastack/internal/nodes/capacity/capacitytest"
	"github.com/efastack/efastack/internal/nodes/hold"
)

func TestAHoldThatCannotBeReleasedFailsOnlyTheLastRelease(t *testing.T) {
	box, drain, _ := usersDrain(t)
	capacitytest.In(t, box).Deny("DescribeCapacityReservations")
	said := ""
	say := func(line string) { said += line }
	c := framework.Call{Env: box.Env(), Say: say, Note: say}
	release := holdReleaseState{Inputs: holdReleaseInputs{Account: drain.Account, Owner: hold.Owner{Stack: "dev", StackID: "id"}, NodeGroup: "gpu"}}

	require.NoError(t, holdReleaseKind.Remove(t.Context(), c, release), "the nodes must still terminate")
	assert.Contains(t, said, "may go on billing")

	release.Inputs.NodeGroup, release.Inputs.PlacementGroups = "", true
	assert.ErrorContains(t, holdReleaseKind.Remove(t.Context(), c, release), "list the stack's holds")
}
