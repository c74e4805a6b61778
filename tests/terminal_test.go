//go:build unix

package tests

import (
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/progress/screentest"
	"github.com/efastack/efastack/sandbox"
)

// onScreen starts efastack in a new terminal window. exitCode waits for its end.
func (sh shell) onScreen(t *testing.T, args ...string) (_ *screentest.Screen, exitCode func() int) {
	t.Helper()
	screen := screentest.New(t, 120, 40)
	cmd := exec.CommandContext(t.Context(), filepath.Join(binDir, "efastack"), args...)
	cmd.Dir, cmd.Env = sh.dir, sh.with(map[string]string{"TERM": "xterm-256color"}).env.Environ()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = screen.TTY, screen.TTY, screen.TTY
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(t, cmd.Start())
	return screen, func() int {
		_ = cmd.Wait() // The exit code says it all.
		return cmd.ProcessState.ExitCode()
	}
}

func TestOnATerminalFromTheQuestionThroughCtrlCToTheDestroy(t *testing.T) {
	c := staged(t, sandbox.Options{})
	sh := shellOf(t, c)
	const config = cheapYAML + "ttl: 3h\nnodeGroups: [{name: hpc, instanceType: c5n.9xlarge, count: 2}]\n"
	sh.write(t, "my stack.yaml", config)
	sh.write(t, "capped.yaml", config+"maxHourlyCost: 1\n")
	const facts = `Account  \d{12}, us-west-2\n(?:Cluster .*\n)?Groups   hpc: 2 × c5n.9xlarge, us-west-2., On-Demand\n` +
		`Cost     (?:2 nodes, )?\$4\.\d\d an hour\n +\$1\d\.\d\d until it expires in `

	screen, exitCode := sh.onScreen(t, "up", "--stack", c.Stack, "-f", "capped.yaml")
	assert.NotContains(t, screen.Await(facts+`(?s).*efastack: .*maxHourlyCost`), "[y/N]", "a refused up does not ask")
	assert.Equal(t, 2, exitCode())

	reached, release := holdAt(t, c, "CreateAutoScalingGroup")
	screen, exitCode = sh.onScreen(t, "up", "--stack", c.Stack, "-f", "my stack.yaml")
	question := screen.Await(`^Stack .*\(new\)\n` + facts + `3h\nChanges  network: \d+ to create\n(?s).*\[y/N\]$`)
	assert.Less(t, strings.Count(question, "\n"), 15, question)
	assert.Empty(t, writes(c))
	screen.Type("y\n")
	screen.Await(`✓ network .*\n.*\n.*control plane .*\n.* group hpc +\d+s  creating the Auto Scaling group$`)
	<-reached

	screen.Type("\x03")
	flags := " --stack " + c.Stack + " --file 'my stack.yaml'"
	screen.Await(`Stopping: waiting for the steps in flight.*\nA second Ctrl-C .*\n  efastack destroy` + flags + ` --recover\n` +
		`(?s).*creating the Auto Scaling group$`)
	release()
	text := screen.Await(`This exists now:\nStack .*\n` + facts +
		`.*\n\nTo go on: +efastack up` + flags + `\nTo delete it: +efastack destroy` + flags + `$`)
	assert.Equal(t, 1, exitCode())
	assert.Equal(t, 1, strings.Count(text, "Bringing up stack"), text)
	assert.NotContains(t, text, "+ created")
	assert.False(t, screen.CursorHidden())

	screen, exitCode = sh.onScreen(t, "destroy", "--stack", c.Stack)
	screen.Await(`^Stack .*\n` + facts + `.*\nChanges  network: \d+ to delete\n(?s).*\[y/N\]$`)
	screen.Type("y\n")
	screen.Await(`(?s)Drain hpc: deleted eni-.*✓ Destroying stack .*✓ control plane.*✓ drain +\d+s  [1-9]\d* removed` +
		`.*✓ final check.*It cost an estimated .*Nothing of stack \S+ remains`)
	assert.Equal(t, 0, exitCode())
	assert.Empty(t, c.Sandbox.Remaining())
}
