package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/spec"
)

func init() { commands = append(commands, checkCommand) }

// checkReport is what check --json prints.
type checkReport struct {
	Findings []driver.Finding `json:"findings"`
	// CapacityBlocks are for sale, for the groups whose types are sold that way.
	CapacityBlocks []driver.CapacityBlock `json:"capacityBlocks,omitempty"`
}

func checkCommand(a *app) *cobra.Command {
	var flags stackFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find what would make up fail, without creating anything",
		Long: "Check the config against the account: offerings, reservations, quotas, subnet addresses, images and versions. " +
			"Up does the same first. Check also lists the Capacity Blocks that are for sale for each group, and buys none.\n\n" +
			"It exits 2 if up would refuse the config, and 4 if all that is wrong is a reservation without room. " +
			"A check that lacks permission is a warning.",
		Example: "  efastack check\n  efastack check -f examples/p5-reservation.yaml --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := a.preflight(cmd.Context(), &flags)
			if report == nil {
				return err
			}
			if asJSON {
				return errors.Join(err, a.printJSON(report))
			}
			writeCapacityBlocks(a.print, report.CapacityBlocks)
			writeFindings(a.print, report.Findings)
			if err != nil {
				return &exitError{code: exitCode(err)} // The findings already explain the failure.
			}
			a.print("Nothing stands in the way of up.")
			return nil
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the findings as JSON")
	return cmd
}

// preflight returns the report, or nil if the checks could not run. The error is the one that up would return.
func (a *app) preflight(ctx context.Context, flags *stackFlags) (*checkReport, error) {
	s, err := flags.load(ctx, a)
	if err != nil {
		return nil, err
	}
	defer func() { _ = s.Close() }()
	checked, err := s.Check(ctx, s.wanted)
	if checked == nil {
		return nil, spec.Join(s.mistakes, err)
	}
	// The config parser's problems come first, because they have line numbers. Join drops the preflight's
	// duplicates.
	var warnings []driver.Finding
	var refusals spec.Problems
	for _, f := range checked {
		if f.Blocks {
			refusals = append(refusals, f.Problem)
		} else {
			warnings = append(warnings, f)
		}
	}
	refusals, _ = errors.AsType[spec.Problems](spec.Join(s.mistakes, refusals))
	findings := []driver.Finding{}
	for _, p := range refusals {
		findings = append(findings, driver.Finding{Problem: p, Blocks: true})
	}
	blocks, unlisted := s.CapacityBlocks(ctx, s.wanted)
	if unlisted != nil {
		warnings = append(warnings, driver.Finding{Problem: spec.Problem{Message: "could not list Capacity Blocks: " + awsconfig.Explain(unlisted)}})
	}
	return &checkReport{Findings: append(findings, warnings...), CapacityBlocks: blocks}, spec.Join(s.mistakes, err)
}

func writeCapacityBlocks(line func(string, ...any), blocks []driver.CapacityBlock) {
	for i, b := range blocks {
		if i == 0 || b.NodeGroup != blocks[i-1].NodeGroup {
			line("Capacity Blocks for sale for node group %s (efastack buys none):", b.NodeGroup)
		}
		line("  %d %s in %s, from %s for %s: %s %s up front (%s)",
			b.Count, b.InstanceType, b.Zone, capacity.FormatTime(b.Start), capacity.RoundMinutes(b.End.Sub(b.Start)), b.UpfrontFee, b.Currency, b.OfferingID)
	}
}
