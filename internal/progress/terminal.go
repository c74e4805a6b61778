package progress

import (
	"io"
	"math"
	"os"
	"strings"
	"sync"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

const framesPerSecond = 5

// Terminal writes [Printable] text to a terminal, above the live lines if there are any.
//
// It reads no input, handles no stop signal, changes no mode of a Unix terminal and leaves the cursor visible. So
// Ctrl-C stays a signal, and there is nothing to restore, however the process ends.
type Terminal struct {
	file  *os.File
	color bool

	mu sync.Mutex
	// warned has the warnings so far. An up would repeat those of the question just above it.
	warned map[string]bool
	// These are set during Show.
	board   *Board
	program *tea.Program
}

// NewTerminal returns nil unless w is a terminal.
func NewTerminal(w io.Writer, color bool) *Terminal {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return &Terminal{file: file, color: color, warned: map[string]bool{}}
	}
	return nil
}

// BoardOf returns the board that w is showing, or nil if w takes only lines of text.
func BoardOf(w io.Writer) *Board {
	t, ok := w.(*Terminal)
	if !ok {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.board
}

// Write takes whole lines while Show runs.
func (t *Terminal) Write(p []byte) (int, error) {
	text := Printable(string(p))
	t.mu.Lock()
	defer t.mu.Unlock()
	if strings.HasPrefix(text, "warning: ") {
		if t.warned[text] && t.program != nil {
			return len(p), nil
		}
		t.warned[text] = true
	}
	if t.program != nil {
		t.printAbove(strings.TrimSuffix(text, "\n"))
	} else if _, err := t.file.WriteString(text); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (t *Terminal) printAbove(text string) {
	// Bubble Tea would leave parts of the live lines behind a tab, or a line that wraps. They are erased from the second
	// column, since tmux saves to its scrollback what is erased from the window's first.
	const erase = "\r " + ansi.EraseScreenBelow + "\r"
	// The program's own Println blocks for ever once the terminal has hung up.
	t.program.Send(tea.Println(erase + text)())
}

// Show has live lines on the screen while work runs, and returns work's error. Their last state stays, if there
// was any step. Afterwards the terminal is free for a question or a child process.
func (t *Terminal) Show(title string, work func() error) (err error) {
	board, started, ended := newBoard(title), make(chan struct{}), make(chan struct{})
	program := tea.NewProgram(model{terminal: t, board: board, started: started}, tea.WithOutput(t.file), tea.WithFPS(2*framesPerSecond),
		tea.WithInput(nil), tea.WithoutSignalHandler(), tea.WithoutBracketedPaste(), tea.WithoutCatchPanics(), tea.WithFilter(withSize))
	go func() {
		defer close(ended)
		_, _ = program.Run() // The work must go on without its display.
	}()
	select {
	case <-started:
	case <-ended: // An old Windows console cannot draw the lines.
		return work()
	}
	program.Send(tea.ShowCursor())
	program.Send(t.size())
	t.mu.Lock()
	t.board, t.program = board, program
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		outcome := finished
		if err != nil {
			outcome = failed
		}
		program.Send(closing{})
		if title, rows := board.lines(outcome); len(rows) > 0 {
			last := view{width: t.size().Width, height: math.MaxInt, color: t.color}
			t.printAbove("\n" + strings.Join(last.draw(title, rows), "\n") + "\n")
		}
		program.Quit()
		<-ended
		t.board, t.program = nil, nil
	}()
	return work()
}

func (t *Terminal) size() tea.WindowSizeMsg {
	width, height, _ := term.GetSize(int(t.file.Fd()))
	return orUsualSize(tea.WindowSizeMsg{Width: width, Height: height})
}

// orUsualSize is for a terminal that does not tell its size, such as a serial line.
func orUsualSize(size tea.WindowSizeMsg) tea.WindowSizeMsg {
	if size.Width <= 0 || size.Height <= 0 {
		return tea.WindowSizeMsg{Width: 80, Height: 24}
	}
	return size
}

func withSize(_ tea.Model, msg tea.Msg) tea.Msg {
	if size, ok := msg.(tea.WindowSizeMsg); ok {
		return orUsualSize(size)
	}
	return msg
}

type (
	tick    struct{}
	closing struct{}
)

// model draws at each tick, however many steps begin and end.
type model struct {
	terminal *Terminal
	board    *Board
	started  chan<- struct{}
	frame    int
	drawn    string
	closed   bool
}

func nextTick() tea.Cmd {
	return tea.Tick(time.Second/framesPerSecond, func(time.Time) tea.Msg { return tick{} })
}

func (m model) Init() tea.Cmd {
	close(m.started)
	return nextTick()
}

func (m model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tick:
		// A size makes Bubble Tea paint every line again, which mends what the echo of a key has moved.
		m.frame++
		return m, tea.Batch(nextTick(), func() tea.Msg { return m.terminal.size() })
	case tea.WindowSizeMsg:
		// The echo of Enter leaves the first line behind, so that is blank. The last is the cursor's.
		v := view{width: msg.Width, height: msg.Height - 2, color: m.terminal.color, frame: m.frame}
		m.drawn = "\n" + strings.Join(v.draw(m.board.lines(working)), "\n") + "\n"
	case closing:
		m.closed = true
	}
	return m, nil
}

func (m model) View() string {
	if m.closed {
		return ""
	}
	return m.drawn
}
