package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/efastack/efastack/internal/proc"
	"github.com/efastack/efastack/internal/progress"
)

var errNothingChanged = errors.New("nothing was changed")

// progress is stderr, for text of our own. A child process gets stderr itself.
func (a *app) progress() io.Writer {
	if a.screen != nil {
		return a.screen
	}
	return a.stderr
}

// showProgress runs work, with live lines on a terminal that can show them. Work must not ask, print a result or run
// a user's command.
func (a *app) showProgress(title string, work func() error) error {
	// A job in the background would draw over the shell.
	if a.screen == nil || a.env.Get("TERM") == "dumb" || !proc.InForeground() {
		return work()
	}
	return a.screen.Show(title, work)
}

// say writes a line of progress, which never goes to stdout.
func (a *app) say(format string, args ...any) { _, _ = fmt.Fprintf(a.progress(), format+"\n", args...) }

// print writes a line of a command's result.
func (a *app) print(format string, args ...any) {
	text := fmt.Sprintf(format+"\n", args...)
	if isTerminal(a.stdout) {
		text = progress.Printable(text)
	}
	_, _ = io.WriteString(a.stdout, text)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// printJSON writes the one document of a --json run.
func (a *app) printJSON(document any) error {
	out := json.NewEncoder(a.stdout)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(document)
}

// mayAsk fails unless --yes was given or there is a terminal to ask on.
func (a *app) mayAsk(yes bool) error {
	if yes || isTerminal(a.stdin) {
		return nil
	}
	return badInput("this makes changes, and there is no terminal to ask on: pass --yes")
}

// confirm asks before a change, unless --yes was given.
func (a *app) confirm(ctx context.Context, yes bool, question string) error {
	if err := a.mayAsk(yes); err != nil || yes {
		return err
	}
	_, _ = fmt.Fprintf(a.progress(), "%s [y/N] ", question)
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-typed:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		a.say("") // The question's line is still open.
	}
	return errNothingChanged
}
