//go:build unix

package progress

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"

	"github.com/efastack/efastack/internal/progress/screentest"
)

// showing starts the live lines. end finishes their work with an error or none, and then writes a prompt.
func showing(t *testing.T, screen *screentest.Screen, color bool) (_ *Terminal, _ *Board, end func(error) string) {
	terminal := NewTerminal(screen.TTY, color)
	boards, outcome, returned := make(chan *Board), make(chan error), make(chan error)
	go func() {
		returned <- terminal.Show("Bringing up stack dev", func() error {
			boards <- BoardOf(terminal)
			return <-outcome
		})
	}()
	return terminal, <-boards, func(err error) string {
		outcome <- err
		require.Equal(t, err, <-returned)
		say(t, terminal, "$")
		return steady(screen.Await(`\$$`))
	}
}

func say(t *testing.T, terminal *Terminal, line string) {
	_, err := fmt.Fprintln(terminal, line)
	require.NoError(t, err)
}

// steady replaces what depends on the clock.
func steady(text string) string {
	return regexp.MustCompile(`[⠀-⣿]`).ReplaceAllString(regexp.MustCompile(` +\d+s\b`).ReplaceAllString(text, " Ns"), "*")
}

func TestLinesChangeInPlaceAndMessagesStayAbove(t *testing.T) {
	t.Parallel()
	screen := screentest.New(t, 60, 10)
	modes, err := term.GetState(int(screen.TTY.Fd()))
	require.NoError(t, err)
	terminal, board, end := showing(t, screen, true)
	board.Begin(fabric("gpu"))
	board.Begin(cluster.Step(Create))
	board.Say(fabric("gpu"), "1 of 2 instances are in service")
	screen.Await(`1 of 2 instances`)

	assert.False(t, screen.CursorHidden(), "a second Ctrl-C would leave it hidden")
	during, err := term.GetState(int(screen.TTY.Fd()))
	require.NoError(t, err)
	assert.Equal(t, modes, during)

	say(t, terminal, "warning: "+strings.Repeat("long ", 11)+"end")
	say(t, terminal, "a\tb")
	for i := range 12 {
		say(t, terminal, fmt.Sprint("deleted ", i))
	}
	board.End(cluster.Step(Create), true)
	board.Say(fabric("gpu"), "2 of 2 instances are in service")
	screen.Await(`(?s)deleted 11\n.*✓ control plane.*2 of 2`)
	board.End(fabric("gpu"), true)

	want := "warning: long long long long long long long long long long l\nong end\na       b\n"
	for i := range 12 {
		want += fmt.Sprintln("deleted", i)
	}
	assert.Equal(t, want+`
✓ Bringing up stack dev Ns
  ✓ control plane Ns  1 created
  ✓ group gpu Ns  2 of 2 instances are in service

$`, end(nil))
	assert.Nil(t, BoardOf(terminal), "steps are plain lines again")
	assert.Contains(t, screen.Received(), "\x1b[32m✓")
}

func TestASmallWindowShowsWhatMattersAndLeavesNoTrail(t *testing.T) {
	t.Parallel()
	screen := screentest.New(t, 30, 7)
	_, board, end := showing(t, screen, false)
	for i := range 20 {
		step := fabric(fmt.Sprintf("g%02d", i))
		board.Begin(step)
		if i != 7 && i != 12 {
			board.End(step, i != 15)
		}
	}
	assert.Equal(t, `
* Bringing up stack dev Ns
  * group g07 Ns  waiti…
  * group g12 Ns  waiti…
  ✗ group g15 Ns  did n…
    and 17 more`, steady(screen.Await(`g07.*\n.*g12.*\n.*g15.*\n.*17 more`)))

	screen.Resize(50, 30)
	screen.Await(`g00(.*\n)+.*g07 +\d+s  waiting for its nodes(.*\n)+.*g19`)
	board.End(fabric("g07"), true)
	board.End(fabric("g12"), true)
	text := end(errors.New("failed"))
	assert.Equal(t, 1, strings.Count(text, "Bringing up"), text)
	assert.Contains(t, text, "✗ Bringing up")
	assert.Equal(t, 20, strings.Count(text, " group g"), text)
	assert.NotRegexp(t, `\x1b\[[0-9;]*m`, screen.Received(), "NO_COLOR")
}

func TestTypingLeavesNoCopyOfTheLines(t *testing.T) {
	t.Parallel()
	screen := screentest.New(t, 60, 10)
	_, board, end := showing(t, screen, false)
	board.Begin(cluster.Step(Create))
	board.Begin(fabric("gpu"))
	screen.Await(`group gpu`)
	screen.Type("\n")
	screen.Await(`^\n\n. Bringing up.*\n.*creating the EKS cluster\n.*waiting for its nodes$`)
	assert.Equal(t, 1, strings.Count(end(nil), "Bringing up"))
}

func TestWorkWithNoStepLeavesOnlyItsMessages(t *testing.T) {
	t.Parallel()
	screen := screentest.New(t, 60, 10)
	terminal, _, end := showing(t, screen, true)
	screen.Await(`Bringing up`)
	say(t, terminal, "warning: once")
	say(t, terminal, "warning: once")
	assert.Equal(t, "warning: once\n$", end(nil))
}

func TestForeignTextCommandsNoTerminal(t *testing.T) {
	t.Parallel()
	const foreign = "a\x1b]0;title\a\x1b[2J\x1b[31m\r\b\u009b\u202eb"
	screen := screentest.New(t, 60, 10)
	terminal, board, end := showing(t, screen, false)
	board.Begin(fabric(foreign))
	board.Say(fabric(foreign), "said "+foreign)
	say(t, terminal, "tag "+foreign+"\x1b]unended\nnext")
	screen.Await(`^tag ab\nnext\n\n.*\n.* group ab +\d+s  said ab$`)
	end(nil)
	say(t, terminal, "later "+foreign)
	screen.Await(`later ab`)
	assert.NotRegexp(t, "title|\\[2J|\\[31m|\x08|\u009b|\u202e", screen.Received())
}

func TestOnlyATerminalHasLiveLines(t *testing.T) {
	assert.Nil(t, NewTerminal(&bytes.Buffer{}, true))
	assert.Nil(t, BoardOf(&bytes.Buffer{}))
}
