package progress

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Printable removes whatever in text would command a terminal. Tabs and line ends stay.
func Printable(text string) string {
	// Line by line, so that an escape code with no end hides no more than that.
	lines := strings.Split(strings.ToValidUTF8(text, "\uFFFD"), "\n")
	for i, line := range lines {
		lines[i] = strings.Map(func(r rune) rune {
			if r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
				return -1
			}
			return r
		}, ansi.Strip(line))
	}
	return strings.Join(lines, "\n")
}

func oneLine(text string) string { return strings.Join(strings.Fields(Printable(text)), " ") }
