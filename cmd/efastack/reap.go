package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/pullrequest"
)

func init() { commands = append(commands, reapCommand) }

func reapCommand(a *app) *cobra.Command {
	var flags fleetFlags
	var opts driver.ReapOptions
	var repositories []string
	var yes bool
	cmd := &cobra.Command{
		Use:   "reap",
		Short: "Destroy the stacks that have expired, or whose pull request is closed",
		Long: "Destroy the stacks that have expired, or whose pull request is closed, several at once and with recovery.\n" +
			"It never touches a stack that has no expiry, has the tag efastack:keep, or is being updated.\n" +
			"GitHub's address comes from GITHUB_API_URL, and its token from GITHUB_TOKEN or GH_TOKEN.",
		Example: "  efastack reap --dry-run\n  efastack reap --yes --repo acme/widgets",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx := cmd.Context()
			if opts.Parallel < 1 {
				return badInput("--parallel %d would destroy nothing: pass 1 or more", opts.Parallel)
			}
			if opts.ForceUnlockAfter < 0 {
				return badInput("--force-unlock-after %s is negative: write it like 6h", opts.ForceUnlockAfter)
			}
			if opts.Closed, err = a.closedIn(repositories); err != nil {
				return err
			}
			if err := a.mayAsk(yes || opts.DryRun); err != nil {
				return err
			}
			a.useProfile(flags.profile)
			opts.ListOptions = flags.options(ctx, a)
			opts.Repositories = append(opts.Repositories, repositories...)
			if !yes {
				opts.Confirm = func(due []driver.Reaped) error {
					writeReaped(a.say, due)
					return a.confirm(ctx, false, "Destroy these stacks?")
				}
			}
			stacks, err := driver.Reap(ctx, opts)
			switch {
			case err != nil && len(stacks) == 0:
			case flags.asJSON:
				err = errors.Join(err, a.printJSON(stacksDocument[driver.Reaped]{stacks}))
			case len(stacks) == 0:
				a.print("No stacks.")
			default:
				writeReaped(a.print, stacks)
			}
			return err
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "say what would be destroyed, and change nothing")
	cmd.Flags().StringSliceVar(&repositories, "repo", nil, "ask GitHub only about pull requests of this `OWNER/NAME` (default any stack's)")
	cmd.Flags().IntVar(&opts.Parallel, "parallel", 4, "how many stacks to destroy at once")
	cmd.Flags().BoolVar(&opts.KeepLost, "keep-lost", false, "spare the stacks that this backend has no state for")
	cmd.Flags().DurationVar(&opts.ForceUnlockAfter, "force-unlock-after", 0,
		"break a lock that is older than this, even if its owner cannot be proved dead")
	return cmd
}

// closedIn returns a function that asks GitHub whether a pull request is closed. If repositories are given, it
// asks only about those. It puts their names in lower case, in place.
func (a *app) closedIn(repositories []string) (func(context.Context, string, int) (bool, error), error) {
	for i, text := range repositories {
		var ok bool
		if repositories[i], ok = pullrequest.ParseRepository(text); !ok {
			return nil, notARepository("--repo", text)
		}
	}
	client, err := a.github()
	return func(ctx context.Context, repository string, number int) (bool, error) {
		if len(repositories) > 0 && !slices.Contains(repositories, repository) {
			return false, nil
		}
		return client.Closed(ctx, repository, number)
	}, err
}

func writeReaped(line func(string, ...any), stacks []driver.Reaped) {
	for _, s := range stacks {
		line("%-13s %s: %s", s.Outcome, shownName(s.Summary), s.Reason)
		if s.Cost != nil {
			line("%13s account %s, %s: %s", "", s.Account, s.Region, escaped(strings.Join(append(groupsOf(s.Cost), "cost "+pricing.Hourly(s.Cost)), ", ")))
		}
		if s.Spent != nil && s.Spent.Total != nil {
			line("%13s it cost an estimated %s in all, at today's list prices", "", pricing.Money(s.Spent.Total, s.Spent.Currency))
		} else {
			writeSpending(func(format string, args ...any) { line("%13s %s", "", fmt.Sprintf(format, args...)) }, s.Spent)
		}
	}
}

// groupsOf words the nodes that a cost is for, such as "gpu 2 × p5.48xlarge (held)".
func groupsOf(cost *driver.Cost) (groups []string) {
	for _, item := range cost.Items {
		if item.Kind == pricing.Nodes && item.Count > 0 {
			types := strings.Join(item.InstanceTypes, " or ")
			groups = append(groups, fmt.Sprintf("%s %d × %s (%s)", item.NodeGroup, item.Count, types, pricing.Label(item.Capacity)))
		}
	}
	return groups
}
