package driver

import (
	"context"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/auto/optdestroy"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/progress"
)

// The AWS provider sleeps for up to a minute before it asks EKS to delete a cluster, and for 20 seconds after the
// cluster has gone. The driver asks EKS itself, at the point in the order where the engine would.

const eksClusterType = "aws:eks/cluster:Cluster"

// startClusterDeletion has the engine delete all that depends on the stack's cluster, asks EKS to delete that, and drops
// it from the state. The network Drain waits until it has gone. A cluster that it cannot start on is left to the engine.
func (d *destruction) startClusterDeletion(ctx context.Context, plan cleanup.Report) error {
	cluster, found := d.clusterToStart(plan)
	if !found {
		return nil
	}
	if dependents := d.directDependents(cluster); len(dependents) > 0 {
		if err := d.runDestroy(ctx, optdestroy.Target(dependents), optdestroy.TargetDependents()); err != nil {
			return err
		}
	}
	if d.cleaner.RemoveCluster(ctx, d.target) != nil {
		return ctx.Err() // The engine will meet the same obstacle, and report it.
	}
	if board := progress.BoardOf(d.progress); board != nil {
		board.Begin(progress.DeleteCluster)
	} else {
		d.say("- deleting %s", label(string(cluster)))
	}
	// EKS goes on after an interrupt, so this does too. If it fails, the engine still has the cluster, and waits for it.
	dir := d.stack.Workspace().WorkDir()
	_, _, _, _ = d.pulumi.Run(context.WithoutCancel(ctx), dir, nil, nil, nil, nil, "state", "delete", string(cluster), "--yes", "--stack="+d.name)
	return ctx.Err()
}

// clusterToStart finds the cluster of a state with one stack, whose resources have none of the options that change what a
// delete means, and whose network Drain will wait.
func (st stored) clusterToStart(plan cleanup.Report) (urn resource.URN, found bool) {
	special := func(r apitype.ResourceV3) bool {
		return r.Protect || r.RetainOnDelete || r.DeletedWith != "" || r.Delete
	}
	if len(st.record.Others) > 0 || st.record.Scope.VPC == "" || slices.ContainsFunc(st.deployment.Resources, special) {
		return "", false
	}
	for _, r := range st.deployment.Resources {
		goes := func(item cleanup.Item) bool { return item.Kind == cleanup.Cluster && item.ID == string(r.ID) }
		if r.Type == eksClusterType && !r.External && slices.ContainsFunc(plan.With(cleanup.WouldDelete), goes) {
			return r.URN, true
		}
	}
	return "", false
}

func (st stored) directDependents(of resource.URN) (urns []string) {
	for _, r := range st.deployment.Resources {
		if r.Parent == of || slices.Contains(r.Dependencies, of) {
			urns = append(urns, string(r.URN))
		}
	}
	return urns
}
