package cleanup

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A stack's evaluation takes the nodes of a group that is to be deleted for terminating.
func TestARunningNodeIsNotSaidToBeShuttingDown(t *testing.T) {
	assert.Equal(t, "shutting down", evaluateNode(&instance{state: instanceTerminating}).reason)
	assert.Contains(t, evaluateNode(&instance{state: instanceTerminating, running: true}).reason, "still running")
}
