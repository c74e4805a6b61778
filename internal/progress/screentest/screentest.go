// Package screentest gives a test a real pseudo-terminal, with an emulator that reads its screen.
package screentest

import (
	"bytes"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// Screen is a terminal window.
type Screen struct {
	// TTY is the program's end.
	TTY *os.File

	t        *testing.T
	keyboard *os.File

	mu       sync.Mutex
	emulator *vt.Emulator
	received bytes.Buffer
}

// New opens a window that closes with the test.
func New(t *testing.T, width, height int) *Screen {
	t.Helper()
	keyboard, tty, err := pty.Open()
	require.NoError(t, err)
	s := &Screen{TTY: tty, t: t, keyboard: keyboard, emulator: vt.NewEmulator(width, height)}
	s.Resize(width, height)
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(s, keyboard) })
	// The emulator answers queries. A program that links Bubble Tea makes one as it starts, and waits for the answer.
	go func() { _, _ = io.Copy(keyboard, s.emulator) }()
	t.Cleanup(func() {
		_, _ = tty.Close(), keyboard.Close()
		_ = s.emulator.InputPipe().(io.Closer).Close()
		copying.Wait()
	})
	return s
}

// Write shows what the program wrote.
func (s *Screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received.Write(p)
	return s.emulator.Write(p)
}

// Resize changes the window's size.
func (s *Screen) Resize(width, height int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.emulator.Resize(width, height)
	require.NoError(s.t, pty.Setsize(s.TTY, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)}))
}

// Type presses keys.
func (s *Screen) Type(keys string) {
	_, err := s.keyboard.WriteString(keys)
	require.NoError(s.t, err)
}

// Text is the scrollback and then the window, without blanks at the end of either a line or the whole.
func (s *Screen) Text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	for _, line := range s.emulator.Scrollback().Lines() {
		lines = append(lines, line.String())
	}
	lines = append(lines, strings.Split(s.emulator.String(), "\n")...)
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.TrimRight(strings.Join(lines, "\n"), "\n")
}

// Received is every byte that the program wrote.
func (s *Screen) Received() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received.String()
}

// CursorHidden reports whether the program has left the cursor hidden.
func (s *Screen) CursorHidden() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.emulator.CursorHidden()
}

// Await returns the Text once it matches a regular expression. It waits generously, since the machine may be busy.
func (s *Screen) Await(pattern string) string {
	s.t.Helper()
	wanted := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		text := s.Text()
		if wanted.MatchString(text) {
			return text
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("the screen never matched %s:\n%s", pattern, text)
		}
	}
}
