package driver

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/internal/progress"
	"github.com/efastack/efastack/provider"
)

// providerVariable is set in a workspace for the length of an operation.
const providerVariable = "PULUMI_DEBUG_PROVIDERS"

// operate runs one engine operation, with this module's provider served from this process. program
// may be nil. The journal tells what happened, whether or not the operation failed.
func (s *Stack) operate(target auto.Stack, program pulumi.RunFunc, operation func(chan<- events.EngineEvent) error) (*journal, error) {
	j := newJournal(s.say, progress.BoardOf(s.progress))
	server, err := provider.Serve(s.env)
	if err != nil {
		return j, err
	}
	ws := target.Workspace()
	ws.SetEnvVar(providerVariable, server.Address())
	defer ws.UnsetEnvVar(providerVariable)
	programErr := make(chan error, 1)
	ws.SetProgram(nil)
	if program != nil {
		ws.SetProgram(func(ctx *pulumi.Context) error {
			err := program(ctx)
			programErr <- err
			return err
		})
	}

	stream, stop, done := make(chan events.EngineEvent), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		j.follow(stream, stop)
	}()
	err = operation(stream)
	close(stop)
	<-done
	causes := server.Close()
	if err == nil {
		return j, nil
	}
	select {
	case err := <-programErr:
		if err != nil && len(j.failures) == 0 {
			return j, err
		}
	default:
	}
	if len(j.failures) == 0 || auto.IsConcurrentUpdateError(err) {
		return j, s.explain(err)
	}
	return j, &failure{text: strings.Join(j.failures, "\n"), causes: append(causes, j.launches...)}
}

// failure is what the engine reported, with the typed errors of our own resources behind it.
type failure struct {
	text   string
	causes []error
}

func (f *failure) Error() string   { return f.text }
func (f *failure) Unwrap() []error { return f.causes }

var errPassphrase = errors.New("wrong passphrase")

func (s *Stack) explain(err error) error { return explain(s.name, err) }

// explain cuts an Automation API error, which holds all that pulumi printed, down to its cause.
func explain(stack string, err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	switch {
	case auto.IsConcurrentUpdateError(err):
		return newLockError(stack, text)
	case strings.Contains(text, "incorrect passphrase"):
		return fmt.Errorf("%w for stack %s: set PULUMI_CONFIG_PASSPHRASE to the one that it was made with", errPassphrase, stack)
	case strings.Contains(text, "passphrase must be set"):
		return errors.New("this Pulumi backend needs a passphrase: set PULUMI_CONFIG_PASSPHRASE or PULUMI_CONFIG_PASSPHRASE_FILE")
	case strings.Contains(text, "PULUMI_ACCESS_TOKEN must be set"):
		return errors.New("no Pulumi backend: run `pulumi login` (`pulumi login --local` keeps state on this machine), or set PULUMI_BACKEND_URL")
	}
	_, stderr, found := strings.Cut(text, "\nstderr: ")
	if !found || strings.TrimSpace(stderr) == "" {
		return err
	}
	lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(stderr), "\n"), func(line string) bool { return strings.HasPrefix(line, "warning: ") })
	return errors.New("pulumi: " + strings.TrimPrefix(strings.Join(lines, "\n"), "error: "))
}
