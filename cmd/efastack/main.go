// Command efastack brings EKS clusters with EFA node groups up, and takes them down completely.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/proc"
	"github.com/efastack/efastack/internal/progress"
	"github.com/efastack/efastack/spec"
)

// The exit codes. Programs rely on them.
const (
	exitFailed     = 1
	exitBadInput   = 2
	exitLeftovers  = 3
	exitNoCapacity = 4
)

// commands is filled by each command's file.
var commands []func(*app) *cobra.Command

// app holds a command's streams, environment and folder, so that tests can run one without changing the process's.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// env is laid over the process's environment.
	env awsconfig.Env
	// dir is the working folder; empty means the process's.
	dir string
	// screen is stderr, if that is a terminal.
	screen *progress.Terminal
}

func main() {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	proc.NotifyStop(signals)
	go func() {
		// The first signal winds down; a second one ends the process.
		cancel(signalled{<-signals})
		signal.Stop(signals)
	}()
	os.Exit((&app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}).run(ctx, os.Args[1:]))
}

// run executes a command line and returns its exit code.
func (a *app) run(ctx context.Context, commandLine []string) int {
	a.screen = progress.NewTerminal(a.stderr, a.env.Get("NO_COLOR") == "")
	root := &cobra.Command{
		Use:   "efastack",
		Short: "EKS clusters with EFA node groups that come up right and go away completely",
		Long: "efastack brings up EKS clusters with EFA node groups. One destroy leaves nothing, or names exactly what is left.\n\n" +
			"Exit codes: 0 done and verified, 1 failed, 2 bad input, 3 leftovers, 4 no capacity.",
		Example:       "  efastack demo\n  efastack init && efastack up",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	started := false
	for _, build := range commands {
		cmd := build(a)
		work := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started = true
			if err := refuseEmptyFlags(cmd, commandLine); err != nil {
				return err
			}
			if err := a.checkProfile(cmd); err != nil {
				return err
			}
			return work(cmd, args)
		}
		root.AddCommand(cmd)
	}
	root.SetArgs(commandLine)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(efastack completion bash)"
		for _, shell := range completion.Commands() {
			shell.Example = fmt.Sprintf("  efastack completion %s > efastack.%[1]s", shell.Name())
		}
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !started {
		err = badInput("%w; see `%s --help`", err, cmd.CommandPath())
	}
	return a.report(err).code
}

// report prints an error, and returns one that has only its exit code.
func (a *app) report(err error) *exitError {
	if text := awsconfig.Explain(err); text != "" {
		a.say("efastack: %s", text)
	}
	return &exitError{code: exitCode(err)}
}

// exitError gives an error its exit code. With a nil err, nothing more is printed.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Unwrap() error { return e.err }

func (e *exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func badInput(format string, args ...any) error {
	return &exitError{code: exitBadInput, err: fmt.Errorf(format, args...)}
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	_, badConfig := errors.AsType[spec.Problems](err)
	badTarget := errors.Is(err, awsconfig.ErrNoRegion) || errors.Is(err, driver.ErrNoStack) || errors.Is(err, cleanup.ErrBadScope)
	if badConfig || badTarget {
		return exitBadInput
	}
	if _, ok := errors.AsType[*cleanup.LeftoversError](err); ok {
		return exitLeftovers
	}
	if errors.Is(err, driver.ErrNoCapacity) {
		return exitNoCapacity
	}
	return exitFailed
}
