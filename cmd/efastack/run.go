package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/attach"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/junit"
	"github.com/efastack/efastack/internal/proc"
	"github.com/efastack/efastack/spec"
	"github.com/efastack/efastack/stack"
)

// These are how long the teardown may be kept waiting while GPUs bill.
const (
	// commandGrace is for an interrupted command.
	commandGrace = 10 * time.Second
	// attachTimeout is for finding the cluster of a run that failed.
	attachTimeout = 30 * time.Second
	// evidenceGrace is for saving its evidence after a signal.
	evidenceGrace = 15 * time.Second
)

var errTeardown = errors.New("the teardown failed")

func init() { commands = append(commands, runCommand) }

func runCommand(a *app) *cobra.Command {
	flags := stackFlags{disposable: true}
	var yes bool
	var report string
	var evidence artifacts
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD [ARG...]",
		Short: "Bring a stack up, run a command against it, and always destroy it",
		Long: "Bring a stack up, run a command with KUBECONFIG, EFASTACK_STACK and EFASTACK_CLUSTER set, and always destroy the stack.\n" +
			"The first signal starts the teardown, node groups first. The command's exit code is passed on if it is not 0.\n" +
			"If the up or the command fails, logs and events are saved before the teardown, as by `efastack logs`.\n" +
			"A stack with no ttl gets one of 12 hours, so that `efastack reap` finds it if this process is killed.",
		Example: "  efastack run --stack nightly --yes --junit run.xml -- ./test.sh",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, argv []string) error {
			ctx := cmd.Context()
			s, wanted, err := flags.openWithSpec(ctx, a)
			if err != nil {
				return err
			}
			defer func() { _ = s.Close() }()
			// A typo would otherwise show only after the cluster is paid for.
			if _, err := a.findCommand(a.env, argv[0]); err != nil {
				return err
			}
			if err := evidence.check(a); err != nil {
				return err
			}
			if !yes {
				if err := a.confirmUp(ctx, s, wanted, "Bring up stack "+s.Name()+", run "+argv[0]+", and destroy the stack?"); err != nil {
					return err
				}
			}
			phases := &junit.Suite{Name: "efastack " + s.Name()}
			if report != "" {
				file, err := os.Create(a.path(report))
				if err != nil {
					return badInput("--junit %q cannot be written: %w", report, err)
				}
				defer func() {
					if err := errors.Join(phases.Write(file), file.Close()); err != nil {
						a.say("efastack: write %s: %v", report, err)
					}
				}()
			}
			over := a.whenStopped(ctx, "the stack is destroyed before this ends", flags.commandLine(s, "destroy", "--recover"))
			err = a.runPhases(ctx, phases, s, wanted, argv, evidence)
			over()
			if errors.Is(err, errTeardown) {
				return a.afterDestroy(ctx, &flags, s, driver.DestroyOptions{Spec: wanted}, err)
			}
			return err
		},
	}
	flags.add(cmd)
	evidence.add(cmd)
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringVar(&report, "junit", "", "write the phases to this file as JUnit XML")
	return cmd
}

func (a *app) runPhases(ctx context.Context, phases *junit.Suite, s *driver.Stack, wanted spec.Spec, argv []string, evidence artifacts) error {
	var outputs stack.Outputs
	failed := phases.Run("up", func() (err error) {
		outputs, err = a.up(ctx, s, wanted)
		return err
	})
	if failed == nil {
		failed = phases.Run("command", func() error { return a.runAgainst(ctx, s, outputs, argv) })
	} else {
		phases.Skip("command", "the stack did not come up")
	}
	if failed != nil {
		a.say("tearing down after: %s", awsconfig.Explain(failed))
		a.saveBeforeTeardown(ctx, s, wanted, evidence)
	}
	left := phases.Run("destroy", func() error {
		return a.showProgress("Destroying stack "+s.Name(), func() error { return s.Teardown(context.WithoutCancel(ctx)) })
	})
	if left != nil {
		left = fmt.Errorf("%w: %w", errTeardown, left)
	}
	if failed == nil && ctx.Err() != nil {
		failed = fmt.Errorf("stopped: %w", context.Cause(ctx))
	}
	return errors.Join(failed, left)
}

// saveBeforeTeardown only reports what goes wrong, since the run has failed already and its teardown must follow.
func (a *app) saveBeforeTeardown(run context.Context, s *driver.Stack, wanted spec.Spec, evidence artifacts) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(run), attachTimeout)
	defer cancel()
	target, err := attach.ToStack(ctx, s)
	if err != nil {
		a.say("there is no evidence from Kubernetes to save: %s", awsconfig.Explain(err))
	}
	if target.Stack == "" {
		return
	}
	if wanted.Fabric.Kubernetes == spec.Off {
		target.Config = nil // The config says that the API cannot be reached from here.
	}
	ctx, stop := withGrace(run, evidenceGrace)
	defer stop()
	dir, err := evidence.save(ctx, a, target)
	if err != nil {
		a.say("some evidence could not be saved: %s", awsconfig.Explain(err))
	}
	if dir != "" {
		a.say("the evidence is in %s", dir)
	}
}

// withGrace outlasts ctx by grace. If ctx has ended already that is a deadline, so that work can be planned to fit it.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	if ctx.Err() != nil {
		return context.WithTimeout(context.WithoutCancel(ctx), grace)
	}
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

func (a *app) runAgainst(ctx context.Context, s *driver.Stack, outputs stack.Outputs, argv []string) error {
	dir, err := os.MkdirTemp("", "efastack-run")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	env := awsconfig.Env{}
	maps.Copy(env, a.env)
	env["KUBECONFIG"], env["EFASTACK_STACK"], env["EFASTACK_CLUSTER"] = filepath.Join(dir, "kubeconfig"), s.Name(), outputs.ClusterName
	if err := os.WriteFile(env["KUBECONFIG"], []byte(outputs.Kubeconfig), 0o600); err != nil {
		return err
	}
	env["PATH"] = proc.WithSelf(env.Get("PATH"))
	return a.runChild(ctx, env, argv, commandGrace)
}
