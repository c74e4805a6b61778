package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/pullrequest"
	"github.com/efastack/efastack/spec"
)

func init() { commands = append(commands, listCommand) }

// fleetFlags says where to look for stacks.
type fleetFlags struct {
	regions []string
	profile string
	asJSON  bool
}

func (f *fleetFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.regions, "region", nil,
		"search these regions by tag, besides those of the backend's stacks (default that of "+defaultFile+", else the environment's)")
	addProfileFlag(cmd, &f.profile)
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print the stacks as JSON")
}

func (f *fleetFlags) options(ctx context.Context, a *app) driver.ListOptions {
	opts := driver.ListOptions{Dir: a.dir, Env: a.env, Progress: a.progress(), Regions: f.regions}
	// Config errors are ignored: a broken config must not stop reap from destroying stacks that cost money.
	if config, _ := spec.Load(a.path(defaultFile)); len(f.regions) == 0 && config.Region != "" {
		opts.Regions = []string{config.Region}
	}
	if here, err := a.repository(ctx, ""); err == nil {
		opts.Repositories = []string{here}
	}
	return opts
}

// stacksDocument is what list and reap print with --json.
type stacksDocument[T any] struct {
	Stacks []T `json:"stacks"`
}

func listCommand(a *app) *cobra.Command {
	var flags fleetFlags
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List every stack with its age, expiry, nodes, cost and pull request",
		Long: "List the stacks in the Pulumi backend, and those that the account's tags show.\n" +
			"One that is \"lost\" is in the account, but has no state in this backend.",
		Example: "  efastack list\n  efastack list --region us-east-2,us-west-2 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.useProfile(flags.profile)
			stacks, err := driver.List(cmd.Context(), flags.options(cmd.Context(), a))
			switch {
			case err != nil && len(stacks) == 0:
				return err
			case flags.asJSON:
				return errors.Join(err, a.printJSON(stacksDocument[driver.Summary]{stacks}))
			case len(stacks) == 0:
				a.print("No stacks.")
				return nil
			}
			return errors.Join(err, writeStacks(a.stdout, stacks, time.Now()))
		},
	}
	flags.add(cmd)
	return cmd
}

func writeStacks(to io.Writer, stacks []driver.Summary, now time.Time) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	hasGuests := slices.ContainsFunc(stacks, func(s driver.Summary) bool { return s.GuestOf != "" })
	row := func(cells ...string) {
		if !hasGuests {
			cells = cells[:len(cells)-1]
		}
		for i, cell := range cells {
			cells[i] = escaped(cell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("STACK", "STATUS", "REGION", "AGE", "EXPIRES", "NODES", "AN HOUR", "UNTIL EXPIRY", "PULL REQUEST", "GUEST OF")
	for _, s := range stacks {
		age, expires := "-", "never"
		if !s.Created.IsZero() {
			age = roughly(now.Sub(s.Created))
		}
		switch {
		case s.Status == driver.StatusUnknown || s.Status == driver.StatusElsewhere:
			expires = "-"
		case s.Keep != "":
			expires = "kept"
		case s.Expires.After(now):
			expires = "in " + roughly(s.Expires.Sub(now))
		case !s.Expires.IsZero():
			expires = roughly(now.Sub(s.Expires)) + " ago"
		}
		pr := pullrequest.Ref{Repository: s.Repository, Number: s.PullRequest}
		hourly, untilExpiry := costCells(s, now)
		row(shownName(s), string(s.Status), cmp.Or(s.Region, "-"), age, expires, strconv.Itoa(s.Nodes), hourly, untilExpiry,
			cmp.Or(pr.String(), "-"), cmp.Or(s.GuestOf, "-"))
	}
	for _, line := range slices.Concat([]string{""}, totalLines(stacks, now), unknownCosts(stacks)) {
		_, _ = fmt.Fprintln(table, escaped(line))
	}
	return table.Flush()
}

func isPriced(s driver.Summary) bool { return s.Cost != nil && s.Cost.Hourly != nil }

// willExpire reports whether the stack's time is not up yet, and reap will take it when it is.
func willExpire(s driver.Summary, now time.Time) bool { return s.Keep == "" && s.Expires.After(now) }

// costCells labels a stack that has other than On-Demand nodes.
func costCells(s driver.Summary, now time.Time) (hourly, untilExpiry string) {
	cost := cmp.Or(s.Cost, &driver.Cost{})
	hourly, untilExpiry = pricing.Money(cost.Hourly, cost.Currency), "-"
	if willExpire(s, now) {
		untilExpiry = pricing.Money(s.CostUntilExpiry, cost.Currency)
	}
	var labels []string
	for _, item := range cost.Items {
		label := pricing.Label(item.Capacity)
		if item.Count > 0 && label != pricing.Label(pricing.OnDemand) && !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	if labels != nil {
		hourly += " (" + strings.Join(labels, ", ") + ")"
	}
	return hourly, untilExpiry
}

// totalLines adds up the known costs, in a line for each currency. A sum that lacks a stack says so.
func totalLines(stacks []driver.Summary, now time.Time) (lines []string) {
	type sum struct {
		hourly, untilExpiry float64
		expiring, staying   bool
	}
	sums, atLeast := map[string]sum{}, ""
	for _, s := range stacks {
		if !isPriced(s) {
			atLeast = "at least "
			continue
		}
		if *s.Cost.Hourly == 0 {
			continue
		}
		total := sums[s.Cost.Currency]
		total.hourly += *s.Cost.Hourly
		if willExpire(s, now) && s.CostUntilExpiry != nil {
			total.untilExpiry, total.expiring = total.untilExpiry+*s.CostUntilExpiry, true
		} else {
			total.staying = true
		}
		sums[s.Cost.Currency] = total
	}
	for _, currency := range slices.Sorted(maps.Keys(sums)) {
		total := sums[currency]
		line := "Total: " + atLeast + pricing.Money(&total.hourly, currency) + " an hour"
		if total.expiring {
			line += ", and " + atLeast + pricing.Money(&total.untilExpiry, currency) + " until expiry"
			if total.staying {
				line += " for those that have time left"
			}
		}
		lines = append(lines, line+".")
	}
	switch {
	case lines != nil:
		return lines
	case atLeast != "":
		return []string{"Total: unknown."}
	}
	return []string{"Total: " + pricing.Hourly(stacks[0].Cost) + "."}
}

// unknownCosts gives each reason once, with the stacks that it is for.
func unknownCosts(stacks []driver.Summary) (lines []string) {
	names := map[string][]string{}
	for _, s := range stacks {
		if s.Cost != nil && !isPriced(s) {
			names[s.Cost.Unknown] = append(names[s.Cost.Unknown], shownName(s))
		}
	}
	for _, why := range slices.Sorted(maps.Keys(names)) {
		lines = append(lines, fmt.Sprintf("The cost of %s is unknown: %s.", strings.Join(names[why], ", "), why))
	}
	return lines
}

// shownName tells apart the clusters of one program.
func shownName(s driver.Summary) string {
	if s.Part == "" {
		return s.Name
	}
	return s.Name + " (" + s.Part + ")"
}

// roughly keeps a duration's two largest units, down to minutes.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dm", max(d, 0)/time.Minute)
}
