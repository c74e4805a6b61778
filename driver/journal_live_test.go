//go:build unix

package driver

import (
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/nodes/readiness"
	"github.com/efastack/efastack/internal/progress"
	"github.com/efastack/efastack/internal/progress/screentest"
)

// playUp gives a journal the events of an up in which one group comes up, one fails and one is cut short.
func playUp(s *Stack) {
	step := func(group string) apitype.StepEventMetadata {
		const parent = "urn:pulumi:dev::efastack::efastack:nodegroups:NodeGroup"
		return apitype.StepEventMetadata{Op: apitype.OpCreate, Type: "efastack:index:Fabric", URN: parent + "$efastack:index:Fabric::" + group,
			New: &apitype.StepEventStateMetadata{Custom: true, Parent: parent + "::" + group}}
	}
	says := func(group, severity, message string) apitype.EngineEvent {
		return apitype.EngineEvent{DiagnosticEvent: &apitype.DiagnosticEvent{URN: step(group).URN, Severity: severity, Message: message}}
	}
	stream := make(chan events.EngineEvent, 20)
	for _, event := range []apitype.EngineEvent{
		{ResourcePreEvent: &apitype.ResourcePreEvent{Metadata: step("a")}},
		{ResourcePreEvent: &apitype.ResourcePreEvent{Metadata: step("b")}},
		{ResourcePreEvent: &apitype.ResourcePreEvent{Metadata: step("c")}},
		says("a", "info", readiness.Status{Group: readiness.Group{Count: 2}}.Summary()),
		says("a", "warning", "mind this"),
		{ResOutputsEvent: &apitype.ResOutputsEvent{Metadata: step("a")}},
		says("b", "error", "no capacity\nin this zone"),
		{ResOpFailedEvent: &apitype.ResOpFailedEvent{Metadata: step("b")}},
	} {
		stream <- events.EngineEvent{EngineEvent: event}
	}
	close(stream)
	newJournal(s.say, progress.BoardOf(s.progress)).follow(stream, nil)
}

func TestStepsArePlainLinesOffATerminal(t *testing.T) {
	var lines strings.Builder
	playUp(&Stack{progress: &lines})
	assert.Regexp(t, `^  Fabric a: of 2 nodes, .*\nwarning: Fabric a: mind this\n\+ created Fabric a \(\d+s\)\n$`, lines.String())
}

func TestStepsAreLiveLinesOnATerminal(t *testing.T) {
	screen := screentest.New(t, 80, 24)
	terminal := progress.NewTerminal(screen.TTY, false)
	require.NoError(t, terminal.Show("Up", func() error {
		playUp(&Stack{progress: terminal})
		screen.Await(`^warning: Fabric a: mind this\nerror: Fabric b: no capacity\n\n. Up .*\n` +
			`  ✓ group a .* 0 of 2 joined, 0 Ready, 0 with their devices\n  ✗ group b .*\n  ✗ group c .*$`)
		return nil
	}))
}
