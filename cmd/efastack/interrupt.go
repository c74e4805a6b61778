package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/spec"
)

// What a command says when it is stopped, or fails with a part of its stack up.

const awaitingSteps = "waiting for the steps in flight, so that the state records them"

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

// afterUp prints an up's error, and then what the up has left and how to go on. It returns the error's exit code.
func (a *app) afterUp(ctx context.Context, f *stackFlags, s *driver.Stack, wanted spec.Spec, failed error) error {
	exit, stopped := a.report(failed), ctx.Err() != nil
	if !stopped && !s.UpBegan() {
		return exit
	}
	// A config that the engine refuses changes nothing but the holds, which are made first.
	refused := !stopped && exit.code == exitBadInput
	now, err := lookAgain(ctx, s, driver.OverviewOptions{Spec: wanted})
	switch notBegun := errors.Is(err, driver.ErrNoStack) || now.Status == driver.StatusLost; {
	case notBegun && stopped:
		a.say("Stack %s was not created.", s.Name())
	case notBegun, refused && !hasIdleHold(now), !stopped && (err != nil || isFree(now.Cost)):
	case err != nil || now.Interrupted:
		a.sayLeft(now, err, "To delete it, with what its state may lack:\n  "+f.commandLine(s, "destroy", "--recover"))
	default:
		a.sayLeft(now, err, "To go on:      "+f.commandLine(s, "up")+"\nTo delete it:  "+f.commandLine(s, "destroy"))
	}
	return exit
}

// afterDestroy is afterUp for a destroy that did not finish.
func (a *app) afterDestroy(ctx context.Context, f *stackFlags, s *driver.Stack, opts driver.DestroyOptions, failed error) error {
	exit := a.report(failed)
	now, err := lookAgain(ctx, s, driver.OverviewOptions{Spec: opts.Spec, ID: opts.ID})
	var more []string
	if opts.Recover || now.Interrupted || now.Status == driver.StatusLost {
		more = recoverFlags(opts)
	}
	a.sayLeft(now, err, "To delete the rest:  "+f.commandLine(s, "destroy", more...))
	return exit
}

// foldStopped shortens the error of a stopped destroy, whose leftovers are simply the rest of the stack. Those that
// something blocks are still named.
func foldStopped(err error) error {
	left, ok := errors.AsType[*cleanup.LeftoversError](err)
	if !ok {
		return err
	}
	text := "destroy was stopped. These remain:\n" + wrapped([]string{countByKind(left.Items)})[0]
	for _, item := range left.Items {
		if item.Holder != "" || item.Kind == cleanup.Listing {
			text += "\n" + item.String()
		}
	}
	return &exitError{code: exitCode(err), err: errors.New(strings.ReplaceAll(text, "\n", "\n  "))}
}

// lookAgain works after a signal too.
func lookAgain(ctx context.Context, s *driver.Stack, opts driver.OverviewOptions) (driver.Overview, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return s.Overview(ctx, opts)
}

func hasIdleHold(now driver.Overview) bool {
	hasRoom := func(r driver.ReservationStatus) bool {
		return r.Capacity == pricing.Held && r.Used != nil && *r.Used < *r.Total
	}
	return slices.ContainsFunc(now.NodeGroups, func(g driver.GroupStatus) bool { return slices.ContainsFunc(g.Reservations, hasRoom) })
}

func isFree(cost *driver.Cost) bool { return cost != nil && cost.Hourly != nil && *cost.Hourly == 0 }

func (a *app) sayLeft(now driver.Overview, unread error, advice string) {
	if unread != nil {
		a.say("\nWhat exists now, and its cost, are unknown: %s", awsconfig.Explain(unread))
	} else {
		a.say("\nThis exists now:")
		writeExisting(a.say, now)
	}
	a.say("\n%s", advice)
}
