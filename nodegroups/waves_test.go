package nodegroups_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The engine deletes in waves, by depth. A deeper group would terminate alone, while the others ran on.
func TestAReservationPutsNoMoreLinksUnderAGroup(t *testing.T) {
	plain, inReservation := declare(t, onDemand, ""), declare(t, reserved(false, ""), "capacityReservation: cr-1")

	assert.Subset(t, inReservation.inputs("Group")["launchTemplate"], object{"version": "4"}, "the TemplateVersion's")
	assert.Subset(t, plain.made["Group"].RegisterRPC.GetDependencies(), inReservation.made["Group"].RegisterRPC.GetDependencies())
}
