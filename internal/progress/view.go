package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/bubbles/spinner"
	"github.com/charmbracelet/x/ansi"
)

// view draws a board for a window.
type view struct {
	width, height int
	color         bool
	frame         int
}

var marks = map[state]struct {
	text  string
	color ansi.BasicColor
}{failed: {"✗", ansi.Red}, working: {"", ansi.Cyan}, waiting: {"·", ansi.BrightBlack}, finished: {"✓", ansi.Green}}

// draw returns at most v.height lines, none of which wraps.
func (v view) draw(title line, rows []line) []string {
	rows, hidden := fit(rows, v.height-1)
	nameWidth := 0
	for _, l := range rows {
		nameWidth = max(nameWidth, ansi.StringWidth(oneLine(l.name)))
	}
	// The time must show even if the name cannot.
	nameWidth = min(nameWidth, max(v.width-len("  x   00m00s "), 1))
	drawn := []string{fmt.Sprintf("%s %s  %s", v.mark(title.state), v.styled(ansi.Style{}.Bold(), oneLine(title.name)), clock(title.elapsed))}
	for _, l := range rows {
		name := ansi.Truncate(oneLine(l.name), nameWidth, "…")
		name += strings.Repeat(" ", nameWidth-ansi.StringWidth(name))
		drawn = append(drawn, strings.TrimRight(fmt.Sprintf("  %s %s  %6s  %s", v.mark(l.state), name, clock(l.elapsed), oneLine(l.word)), " "))
	}
	if hidden > 0 && v.height > 1 {
		drawn = append(drawn, fmt.Sprintf("    and %d more", hidden))
	}
	for i, text := range drawn {
		// Terminals differ in what the last column does to the cursor.
		drawn[i] = ansi.Truncate(text, v.width-1, "…")
	}
	return drawn
}

// fit keeps the rows that matter most, in their order. If it hides any, it leaves room for a line that says so.
func fit(rows []line, room int) (shown []line, hidden int) {
	if len(rows) <= room {
		return rows, 0
	}
	kept := slices.SortedStableFunc(slices.Values(rows), func(a, b line) int { return cmp.Compare(a.state, b.state) })[:max(room-1, 0)]
	shown = slices.DeleteFunc(slices.Clone(rows), func(l line) bool { return !slices.Contains(kept, l) })
	return shown, len(rows) - len(shown)
}

func (v view) mark(s state) string {
	frames := spinner.MiniDot.Frames
	return v.styled(ansi.Style{}.ForegroundColor(marks[s].color), cmp.Or(marks[s].text, frames[v.frame%len(frames)]))
}

func (v view) styled(style ansi.Style, text string) string {
	if !v.color {
		return text
	}
	return style.Styled(text)
}

func clock(d time.Duration) string {
	switch s := int(d.Seconds()); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	default:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	}
}
