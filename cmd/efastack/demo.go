package main

import (
	"context"
	"errors"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/spf13/cobra"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/kube"
	"github.com/efastack/efastack/internal/nodes/readiness"
	"github.com/efastack/efastack/internal/sandboxenv"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
	"github.com/efastack/efastack/stack"
)

func init() { commands = append(commands, demoCommand) }

func demoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Bring up two GPU nodes in the sandbox, leak ENIs, destroy, and verify",
		Long: "Bring up two p5.48xlarge nodes in a local imitation of AWS, through the real Pulumi engine and AWS provider code,\n" +
			"then destroy them and list what remains. It needs no AWS account, and installs its own tools once.",
		Example: "  efastack demo",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context()) },
	}
}

func (a *app) demo(ctx context.Context) (err error) {
	r, err := sandboxenv.Start(ctx, sandbox.Options{}, a.stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	// Run outside any Pulumi project, because a project's settings are for real stacks.
	s, err := driver.Open(ctx, driver.Options{Name: "demo", Dir: os.TempDir(), Env: r.Env, Progress: a.progress()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	a.print("== Up: 2 p5.48xlarge nodes, in a sandbox on %s", r.Sandbox.URL())
	group := spec.NodeGroup{Name: "gpu", InstanceType: "p5.48xlarge", Count: 2}
	outputs, err := a.up(ctx, s, spec.Spec{NodeGroups: []spec.NodeGroup{group}})
	if err != nil {
		return err
	}
	a.printOutputs(outputs)
	a.print("== Nodes: simulated, in a real Kubernetes API")
	if err := a.printNodes(ctx, r.Sandbox.AWSConfig(), outputs, group); err != nil {
		return err
	}
	a.print("The sandbox holds %d resources.", len(r.Sandbox.Remaining()))

	a.print("== Destroy: the nodes leak network interfaces as they terminate")
	if _, err := a.destroy(ctx, s, driver.DestroyOptions{}); err != nil {
		return err
	}
	a.print("== Verify: list the sandbox")
	return reportRemaining(a.print, r.Sandbox)
}

func (a *app) printNodes(ctx context.Context, cfg aws.Config, outputs stack.Outputs, group spec.NodeGroup) error {
	config, err := kube.Connect(ctx, cfg, outputs.ClusterName, outputs.VPCID)
	if err != nil {
		return err
	}
	cluster, err := readiness.New(outputs.ClusterName, cfg, config, readiness.PluginsFor(spec.Fabric{}, cfg.Region))
	if err != nil {
		return err
	}
	made := outputs.NodeGroups[group.Name]
	status, err := cluster.Check(ctx, readiness.Group{Name: group.Name, AutoScalingGroup: made.AutoScalingGroup, Count: group.Count, EFAs: made.EFAs})
	for _, node := range status.Nodes {
		a.print("%s", node)
	}
	return err
}
