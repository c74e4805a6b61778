package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/driver"
)

func init() { commands = append(commands, destroyCommand) }

func destroyCommand(a *app) *cobra.Command {
	var flags stackFlags
	var yes, asJSON, dryRun bool
	var opts driver.DestroyOptions
	cmd := &cobra.Command{
		Use:     "destroy",
		Short:   "Delete a stack, and check that nothing of it remains",
		Long:    "Delete a stack, then list the account again. It exits 0 only if nothing of the stack remains; running it again resumes.",
		Example: "  efastack destroy --stack dev\n  efastack destroy --stack dev --recover --dry-run\n  efastack destroy --stack dev --recover --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			for _, name := range []string{"force-unlock", "dry-run", "id"} {
				if value := cmd.Flags().Lookup(name).Value.String(); value != "" && value != "false" && !opts.Recover {
					return badInput("--%s goes with --recover: pass both", name)
				}
			}
			flags.otherState = opts.ID != ""
			s, err := flags.open(ctx, a)
			if err != nil {
				return err
			}
			defer func() { _ = s.Close() }()
			// A broken config must not block a destroy. It matters only if there is no state to say where the
			// stack is.
			var misread error
			if opts.Spec, _, misread = flags.readFile(a); misread != nil {
				if _, _, err := s.Scope(ctx); errors.Is(err, driver.ErrNoStack) {
					return misread
				}
			}
			opts.Spec = flags.inRegion(opts.Spec)
			if err := a.mayAsk(yes || dryRun); err != nil {
				return err
			}
			// The plan also catches a mistyped ID.
			var plan driver.RecoveryPlan
			if dryRun || opts.ID != "" || opts.Recover && !yes {
				plan, err = s.PlanRecovery(ctx, opts)
				switch {
				case err != nil:
					return err
				case dryRun && asJSON:
					return a.printJSON(plan)
				case dryRun:
					describeRecovery(a.print, plan)
					return nil
				}
				opts.ID = plan.ID // Destroy the stack that the user was shown, even if another takes its name meanwhile.
			}
			if !yes {
				if err := a.confirmDestroy(ctx, s, opts, plan); err != nil {
					return err
				}
			}
			var spent *driver.Spending
			opts.Spent = func(s driver.Spending) { spent = &s }
			over := a.whenStopped(ctx, awaitingSteps, flags.commandLine(s, "destroy", recoverFlags(opts)...))
			verification, err := a.destroy(ctx, s, opts)
			over()
			if asJSON && (err == nil || len(verification.Items) > 0) {
				err = errors.Join(err, a.printJSON(destroyDocument{verification, spent}))
			} else {
				writeSpending(a.say, spent)
				a.printVerification(s.Name(), verification, err)
			}
			if err != nil && ctx.Err() != nil {
				if a.screen != nil {
					err = foldStopped(err)
				}
				return a.afterDestroy(ctx, &flags, s, opts, err)
			}
			return err
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the final check, which lists what remains, or the dry run, as JSON")
	cmd.Flags().BoolVar(&opts.Recover, "recover", false,
		"after a kill: break a dead lock, and also delete what has the stack's ID but is not in its state")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "with --recover: say what would be deleted and why, and change nothing")
	cmd.Flags().StringVar(&opts.ID, "id", "",
		"with --recover: choose among stacks with the same name, by the efastack:id tag; "+driver.NoID+" for one that has none")
	cmd.Flags().BoolVar(&opts.ForceUnlock, "force-unlock", false, "with --recover: break the lock even if its owner may be alive")
	return cmd
}

// destroyDocument is what destroy --json prints.
type destroyDocument struct {
	cleanup.Report
	Spent *driver.Spending `json:"spent,omitzero"`
}

func (a *app) destroy(ctx context.Context, s *driver.Stack, opts driver.DestroyOptions) (verification cleanup.Report, err error) {
	err = a.showProgress("Destroying stack "+s.Name(), func() (err error) {
		verification, err = s.Destroy(ctx, opts)
		return err
	})
	return verification, err
}

// recoverFlags keeps a later recovery to the same life of the stack.
func recoverFlags(opts driver.DestroyOptions) []string {
	if opts.ID == "" {
		return []string{"--recover"}
	}
	return []string{"--recover", "--id", opts.ID}
}

func describeRecovery(line func(string, ...any), plan driver.RecoveryPlan) {
	if plan.Summary != "" {
		line("Found %s.", plan.Summary)
	}
	describePlan(line, plan.Report, len(plan.Items))
}

func (a *app) printVerification(name string, verification cleanup.Report, err error) {
	// Only kept resources are printed here, because the error lists the leftovers.
	for _, item := range verification.With(cleanup.Kept) {
		a.print("kept %s", item)
	}
	if err == nil {
		a.print("Nothing of stack %s remains.", name)
	}
}
