package main

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/spec"
	"github.com/efastack/efastack/stack"
)

func init() { commands = append(commands, upCommand) }

func upCommand(a *app) *cobra.Command {
	var flags stackFlags
	var yes, asJSON bool
	cmd := &cobra.Command{
		Use:     "up",
		Short:   "Create or update a stack, and wait for its nodes",
		Example: "  efastack up --stack dev\n  efastack up -f gpu.yaml --stack nightly --yes --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			s, wanted, err := flags.openWithSpec(ctx, a)
			if err != nil {
				return err
			}
			defer func() { _ = s.Close() }()
			if !yes {
				if err := a.confirmUp(ctx, s, wanted, "Bring up stack "+s.Name()+"?"); err != nil {
					return err
				}
			}
			over := a.whenStopped(ctx, awaitingSteps, flags.commandLine(s, "destroy", "--recover"))
			outputs, err := a.up(ctx, s, wanted)
			over()
			if err != nil {
				return a.afterUp(ctx, &flags, s, wanted, err)
			}
			if asJSON {
				return a.printJSON(outputs)
			}
			a.printOutputs(outputs)
			return nil
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the stack's outputs as JSON")
	return cmd
}

func (a *app) up(ctx context.Context, s *driver.Stack, wanted spec.Spec) (outputs stack.Outputs, err error) {
	err = a.showProgress("Bringing up stack "+s.Name(), func() (err error) {
		outputs, err = s.Up(ctx, wanted)
		return err
	})
	return outputs, err
}

func (a *app) printOutputs(outputs stack.Outputs) {
	label, isGuest := outputs.NodeSelector[spec.LabelStack]
	if isGuest {
		a.print("The nodes are up in cluster %s, in %s.", outputs.ClusterName, outputs.VPCID)
	} else {
		a.print("Cluster %s is up in %s.", outputs.ClusterName, outputs.VPCID)
	}
	for _, name := range slices.Sorted(maps.Keys(outputs.NodeGroups)) {
		group := outputs.NodeGroups[name]
		where := "zone " + group.Zone
		if zones := outputs.NodeGroupSubnets[name]; len(zones) > 1 {
			where = "zones " + strings.Join(slices.Sorted(maps.Keys(zones)), " ")
		}
		a.print("  node group %s: %s, EFAs per node: %d", name, where, group.EFAs)
	}
	if len(outputs.Tolerations) > 0 {
		a.print("A pod for these nodes selects %[1]s=%[2]s, and tolerates the taint %[1]s=%[2]s:NoSchedule.", spec.LabelStack, label)
	} else if isGuest {
		a.print("A pod for these nodes selects %s=%s.", spec.LabelStack, label)
	}
}
