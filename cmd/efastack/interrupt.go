package main

import (
	"context"
	"errors"
	"os"

	"github.com/kballard/go-shellquote"

	"github.com/efastack/efastack/driver"
)

// What a command says when it is stopped, or fails with a part of its stack up.

// commandLine returns an efastack command for the same stack, to paste into a shell.
func (f *stackFlags) commandLine(s *driver.Stack, command string, more ...string) string {
	words := []string{"efastack", command}
	add := func(flag, value string) {
		if value != "" {
			words = append(words, flag, value)
		}
	}
	switch {
	case f.number != "":
		add("--pr", f.number)
		add("--repo", f.repository)
	case f.name != "":
		add("--stack", f.name)
	default:
		add("--stack", s.Name()) // Another may be selected by then.
	}
	add("--file", f.file)
	add("--region", f.identity.Region)
	add("--profile", f.identity.Profile)
	return shellquote.Join(append(words, more...)...)
}

// whenStopped tells the user at once that a signal has arrived, what is happening, and what a second one does. Call
// the result when the work is over: after that it says nothing.
func (a *app) whenStopped(ctx context.Context, happening, recovery string) (over func()) {
	said := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(said)
		second := "Ctrl-C"
		if got, ok := errors.AsType[signalled](context.Cause(ctx)); ok && got.signal != os.Interrupt {
			second = "signal"
		}
		a.say("Stopping: %s.\nA second %s quits at once. What is left then bills until you run:\n  %s", happening, second, recovery)
	})
	return func() {
		if !cancel() {
			<-said
		}
	}
}

const awaitingSteps = "waiting for the steps in flight, so that the state records them"
