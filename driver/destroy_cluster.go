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
	// With nothing due, no run of the engine would show that the stack is not locked.
	due := d.dueBefore(cluster)
	if !found || len(due) == 0 {
		return nil
	}
	if err := d.runDestroy(ctx, optdestroy.Target(due), optdestroy.TargetDependents()); err != nil {
		return err
	}
	if d.cleaner.RemoveCluster(ctx, d.target) != nil {
		return ctx.Err() // The engine will meet the same obstacle, and report it.
	}
	if board := progress.BoardOf(d.progress); board != nil {
		board.Begin(progress.DeleteCluster)
	} else {
		d.say("- deleting %s", label(string(cluster.URN)))
	}
	// EKS goes on after an interrupt, so this does too. If it fails, the engine still has the cluster, and waits for it.
	forget := []string{"state", "delete", string(cluster.URN), "--yes", "--stack=" + d.name}
	_, _, _, _ = d.pulumi.Run(context.WithoutCancel(ctx), d.stack.Workspace().WorkDir(), nil, nil, nil, nil, forget...)
	return ctx.Err()
}

// clusterToStart finds the cluster of a state with one stack, whose resources have none of the options that change what a
// delete means, and whose network Drain will wait.
func (st stored) clusterToStart(plan cleanup.Report) (cluster apitype.ResourceV3, found bool) {
	special := func(r apitype.ResourceV3) bool {
		return r.Protect || r.RetainOnDelete || r.DeletedWith != "" || r.Delete
	}
	if len(st.record.Others) > 0 || st.record.Scope.VPC == "" || slices.ContainsFunc(st.deployment.Resources, special) {
		return cluster, false
	}
	for _, r := range st.deployment.Resources {
		goes := func(item cleanup.Item) bool { return item.Kind == cleanup.Cluster && item.ID == string(r.ID) }
		if r.Type == eksClusterType && !r.External && slices.ContainsFunc(plan.With(cleanup.WouldDelete), goes) {
			return r, true
		}
	}
	return cluster, false
}

// dueBefore returns what depends directly on the cluster, or stands beside it on the network Drain, as the release of a hold does.
func (st stored) dueBefore(cluster apitype.ResourceV3) (urns []string) {
	isUnder := func(urn resource.URN) bool {
		return urn == cluster.URN || urn.Type() == drainType && slices.Contains(cluster.Dependencies, urn)
	}
	for _, r := range st.deployment.Resources {
		if r.URN != cluster.URN && (r.Parent == cluster.URN || slices.ContainsFunc(r.Dependencies, isUnder)) {
			urns = append(urns, string(r.URN))
		}
	}
	return urns
}
