package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/pullrequest"
	"github.com/efastack/efastack/spec"
)

const defaultFile = "efastack.yaml"

// stackFlags says which stack a command is about, and where its config is.
type stackFlags struct {
	// disposable is set by a command that always tears down.
	disposable bool
	file, name string
	// number is text, so that an empty variable in a script is an error and does not mean stack dev.
	number, repository string
	// identity has only a region and a profile.
	identity awsconfig.Identity
	// otherState is set if the state of this name may not be the stack that is meant.
	otherState bool
	cmd        *cobra.Command
}

func (f *stackFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.file, "file", "f", "", "the config (default "+defaultFile+" if there is one, else the stack's Pulumi config)")
	f.addNames(cmd)
}

// addNames is add for a command that reads no config.
func (f *stackFlags) addNames(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.name, "stack", "s", "", "the stack's name (default the one that pulumi has selected here, else dev)")
	cmd.Flags().StringVar(&f.number, "pr", "", "the stack of the pull request with this `number`, in place of --stack")
	cmd.Flags().StringVar(&f.repository, "repo", "",
		"with --pr: its repository, as `OWNER/NAME` (default GITHUB_REPOSITORY, else the git remote origin)")
	addIdentityFlags(cmd, &f.identity)
	cmd.Flags().Lookup("region").Usage = "the AWS region, in place of the config's (default the stack's, else the environment's or the profile's)"
	f.cmd = cmd
}

// stackName is empty if the flags name no stack.
func (f *stackFlags) stackName(ctx context.Context, a *app) (string, error) {
	pr, err := f.pullRequest(ctx, a)
	if err != nil || pr.Number == 0 {
		return f.name, err
	}
	return pr.Stack(), nil
}

// pullRequest is zero without --pr.
func (f *stackFlags) pullRequest(ctx context.Context, a *app) (pullrequest.Ref, error) {
	number, err := strconv.Atoi(f.number)
	switch given := f.cmd.Flags().Changed("pr"); {
	case !given && f.repository != "":
		return pullrequest.Ref{}, badInput("--repo goes with --pr: pass both")
	case !given:
		return pullrequest.Ref{}, nil
	case f.name != "":
		return pullrequest.Ref{}, badInput("--pr and --stack both name the stack: pass one")
	case err != nil || number < 1 || number > pullrequest.MaxNumber:
		return pullrequest.Ref{}, badInput("--pr %q is not a pull request's number: write it like 12", f.number)
	}
	repository, err := a.repository(ctx, f.repository)
	return pullrequest.Ref{Repository: repository, Number: number}, err
}

// open returns the stack's handle, for the caller to close.
func (f *stackFlags) open(ctx context.Context, a *app) (*driver.Stack, error) {
	name, err := f.stackName(ctx, a)
	if err != nil {
		return nil, err
	}
	if f.identity.Region, err = checkRegion(f.identity.Region); err != nil {
		return nil, err
	}
	a.useProfile(f.identity.Profile)
	s, err := driver.Open(ctx, driver.Options{Name: name, Dir: a.dir, Env: a.env, Progress: a.progress(), Disposable: f.disposable})
	if err != nil || f.otherState {
		return s, err
	}
	if err := refuseOtherIdentity(ctx, s, f.identity); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// inRegion applies --region to a config.
func (f *stackFlags) inRegion(wanted spec.Spec) spec.Spec {
	wanted.Region = cmp.Or(f.identity.Region, wanted.Region)
	return wanted
}

// readFile reads the config file. If none was named and the default one is missing, found is false and err is nil.
func (f *stackFlags) readFile(a *app) (wanted spec.Spec, found bool, err error) {
	if f.file == "" {
		wanted, err = spec.Load(a.path(defaultFile))
		if errors.Is(err, fs.ErrNotExist) {
			return wanted, false, nil
		}
		return wanted, true, err
	}
	wanted, err = spec.Load(a.path(f.file))
	return wanted, true, err
}

// loadedStack is a stack's handle with its config.
type loadedStack struct {
	*driver.Stack
	wanted spec.Spec
	// mistakes is nil, or the [spec.Problems] that the config's reader found.
	mistakes error
}

// load opens the stack and reads its config. Mistakes in the config go in the result, not in the error.
func (f *stackFlags) load(ctx context.Context, a *app) (loadedStack, error) {
	wanted, found, misread := f.readFile(a)
	if errors.Is(misread, fs.ErrNotExist) {
		return loadedStack{wanted: wanted}, misread
	}
	s, err := f.open(ctx, a)
	if err != nil {
		return loadedStack{wanted: wanted}, spec.Join(misread, err)
	}
	if !found {
		wanted, misread = s.Spec(ctx)
	}
	if _, inConfig := errors.AsType[spec.Problems](misread); misread != nil && !inConfig {
		_ = s.Close()
		return loadedStack{wanted: wanted}, misread
	}
	return loadedStack{Stack: s, wanted: f.inRegion(wanted), mistakes: misread}, nil
}

// openWithSpec is load for commands that need a valid config. It reports all mistakes at once, including those
// that only AWS can reveal.
func (f *stackFlags) openWithSpec(ctx context.Context, a *app) (*driver.Stack, spec.Spec, error) {
	s, err := f.load(ctx, a)
	if err != nil || s.mistakes == nil {
		return s.Stack, s.wanted, err
	}
	defer func() { _ = s.Close() }()
	return nil, s.wanted, spec.Join(s.mistakes, s.Validate(ctx, s.wanted))
}

// path places a file that the user named in the working folder.
func (a *app) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(a.dir, name)
}
