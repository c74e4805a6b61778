// Package driver brings a stack up and takes it down through Pulumi's Automation API.
//
// It manages the same stacks as plain `pulumi` does with this module's program: the project's
// name, the backend, the secrets provider and the resources' URNs are the same.
package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"

	"github.com/efastack/efastack/internal/progress"
	"github.com/efastack/efastack/spec"
)

// ErrNoStack means that the backend has no stack of that name.
var ErrNoStack = errors.New("no such stack")

// Options says which stack to drive, and with what.
type Options struct {
	// Name is the stack's name, as NAME or ORG/NAME. The default is the stack selected in Dir, or else "dev".
	// A stack of your own Pulumi program, as ORG/PROJECT/NAME, can be read and destroyed, but not updated.
	Name string
	// Dir is where the user works; the default is the current folder. If it holds the efastack
	// Pulumi project, the stack's Pulumi.NAME.yaml there is read, and kept in step by Up.
	Dir string
	// Env is laid over the process's environment, for pulumi and for every AWS call. If it sets any
	// AWS_ variable, the process's own are ignored.
	Env map[string]string
	// Progress gets a line for each step. The default is silence.
	Progress io.Writer
	// Disposable promises that Teardown follows any Up. An interrupted Up then waits 30 seconds instead of 20
	// minutes for pulumi's steps in flight, because Teardown will find their resources by tag.
	//
	// A disposable stack also expires, in case its process is killed. If its spec has no ttl it gets DefaultTTL, or
	// the constant of that name, unless it already has a longer one.
	Disposable bool
	DefaultTTL spec.Duration
	// KeepTTL keeps the ttl that the stack has, if the spec has none. Without it, the stack would no longer expire.
	KeepTTL bool
}

// Stack is a handle on a stack that may not exist yet. It runs one operation at a time.
type Stack struct {
	backend
	name       string
	progress   io.Writer
	disposable bool
	defaultTTL spec.Duration
	keepTTL    bool
	// last is the latest Up that reached the engine, for Teardown.
	last *attempt
	// foundUp says that the latest Up began with resources in the state.
	foundUp bool
	// created says that an Up of this handle put the stack in the backend.
	created bool
}

// Open finds pulumi and checks the stack's name. It creates nothing in the backend. Call Close.
func Open(ctx context.Context, opts Options) (*Stack, error) {
	if _, err := tokens.ParseStackName(path.Base(opts.Name)); opts.Name != "" && err != nil {
		return nil, spec.Problems{{Key: "stack", Value: opts.Name, Message: "is not a stack name",
			Fix: "use at most 100 letters, digits, hyphens, underscores and dots"}}
	}
	b, err := openBackend(ctx, opts.Dir, opts.Env)
	if err != nil {
		return nil, err
	}
	if opts.Name == "" {
		opts.Name = cmp.Or(b.selected(ctx), "dev")
	}
	s := b.handle(opts.Name, cmp.Or(opts.Progress, io.Discard))
	s.defaultTTL, s.keepTTL = opts.DefaultTTL, opts.KeepTTL
	if s.disposable = opts.Disposable; s.disposable {
		s.pulumi.grace = shortGrace
	}
	return s, nil
}

// Close removes the handle's temporary files. The stack stays as it is.
func (s *Stack) Close() error { return s.close() }

// Name is the stack's name without its organisation, as in its tags.
func (s *Stack) Name() string { return path.Base(s.name) }

func (s *Stack) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.progress, format+"\n", args...)
}

// show runs work that is not the engine's as a step of the live lines, if there are any.
func (s *Stack) show(step progress.Step, work func() error) error {
	board := progress.BoardOf(s.progress)
	if board == nil {
		return work()
	}
	board.Begin(step)
	err := work()
	board.End(step, err == nil)
	return err
}

// find selects the stack in a new workspace, or returns ErrNoStack.
func (s *Stack) find(ctx context.Context) (auto.Stack, error) {
	ws, err := s.workspace(ctx)
	if err != nil {
		return auto.Stack{}, err
	}
	found, err := auto.SelectStack(ctx, s.name, ws)
	if auto.IsSelectStack404Error(err) {
		return found, fmt.Errorf("%w: %s (see `pulumi stack ls`, and `pulumi whoami -v` for the backend)", ErrNoStack, s.name)
	}
	return found, s.explain(err)
}

// create creates the stack in the user's backend or, if backend is set, in the temporary one at that URL.
func (s *Stack) create(ctx context.Context, backend string) (auto.Stack, error) {
	ws, err := s.workspace(ctx)
	if err != nil {
		return auto.Stack{}, err
	}
	name := s.name
	if backend != "" {
		name = s.Name()
		ws.SetEnvVar("PULUMI_BACKEND_URL", backend)
		ws.SetEnvVar("PULUMI_CONFIG_PASSPHRASE", "")
		ws.SetEnvVar("PULUMI_CONFIG_PASSPHRASE_FILE", "")
		// A temporary stack must not use the real stack's secrets provider.
		if err := os.RemoveAll(s.settingsFile(ws.WorkDir())); err != nil {
			return auto.Stack{}, err
		}
	}
	made, err := auto.NewStack(ctx, name, ws)
	return made, s.explain(err)
}
