package driver

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optdestroy"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"

	"github.com/efastack/efastack/cleanup"
)

// The engine's part of a destroy.

// destroyState has the engine delete the resources in the state, except the Home. It skips those with the keep
// tag. It also skips those that someone else's resource blocks, because the AWS provider would wait many minutes
// for them. A blocker may itself be in the state, so it repeats for as long as each pass skips fewer resources.
func (d *destruction) destroyState(ctx context.Context) error {
	// skipped is how many resources the previous pass left out.
	for first, skipped := true, 0; first || skipped > 0; first = false {
		plan, err := d.gather(ctx, (*cleanup.Cleaner).PlanRemoval)
		if err != nil {
			return err
		}
		excluded := d.keptOrBlocked(plan)
		if !first && len(excluded) >= skipped {
			return nil
		}
		if first {
			d.nameBlockers(plan)
		}
		opts := []optdestroy.Option{optdestroy.Exclude(append(d.urnsOfType(homeType), excluded...))}
		if (first && d.lostNetwork(plan)) || d.opts.Recover {
			// The AWS provider fails to delete a route whose table has gone.
			opts = append(opts, optdestroy.Refresh())
		} else if first && len(excluded) == 0 {
			if err := d.startClusterDeletion(ctx, plan); err != nil {
				return err
			}
		}
		if err := d.runDestroy(ctx, opts...); err != nil {
			return err
		}
		skipped = len(excluded)
	}
	return nil
}

func (d *destruction) runDestroy(ctx context.Context, opts ...optdestroy.Option) error {
	_, err := d.operate(d.stack, nil, func(stream chan<- events.EngineEvent) error {
		_, err := d.stack.Destroy(ctx, append(opts, optdestroy.EventStreams(stream), optdestroy.Parallel(parallel))...)
		return err
	})
	return err
}

// removeStack deletes the Home, and then the stack from the backend.
func (d *destruction) removeStack(ctx context.Context) error {
	if !d.exists {
		return nil
	}
	if len(d.deployment.Resources) > 0 {
		if err := d.runDestroy(ctx); err != nil {
			return err
		}
	}
	return d.explain(d.stack.Workspace().RemoveStack(ctx, d.name))
}

// keptOrBlocked returns the URNs of the resources that have the keep tag or a blocker.
func (d *destruction) keptOrBlocked(plan cleanup.Report) (urns []string) {
	for _, item := range plan.Items {
		hasBlocker := item.Outcome == cleanup.Blocked && item.Holder != ""
		if item.Keep || hasBlocker {
			urns = append(urns, d.urnsOf(item)...)
		}
	}
	return urns
}

// nameBlockers tells the user what cannot be deleted, before any deletion or wait. It prints only root causes, not
// the resources that those block in turn.
func (d *destruction) nameBlockers(plan cleanup.Report) {
	blocked := map[string]bool{}
	for _, item := range plan.With(cleanup.Blocked) {
		blocked[item.ID] = item.Holder != ""
	}
	for _, item := range plan.Items {
		rootCause := item.Keep || (blocked[item.ID] && !blocked[item.Holder])
		if rootCause && len(d.urnsOf(item)) > 0 {
			d.say("cannot delete %s", item)
		}
	}
}

// networkTypes are the resources that others refer to by ID.
var networkTypes = []string{
	"aws:ec2/vpc:Vpc", "aws:ec2/subnet:Subnet", "aws:ec2/routeTable:RouteTable",
	"aws:ec2/internetGateway:InternetGateway", "aws:ec2/natGateway:NatGateway",
}

// lostNetwork reports whether a part of the state's network is no longer in the account.
func (d *destruction) lostNetwork(plan cleanup.Report) bool {
	return slices.ContainsFunc(d.deployment.Resources, func(r apitype.ResourceV3) bool {
		listed := func(item cleanup.Item) bool { return item.ID == string(r.ID) }
		return slices.Contains(networkTypes, string(r.Type)) && !slices.ContainsFunc(plan.Items, listed)
	})
}

// urnsOf finds an item in the state.
func (st stored) urnsOf(item cleanup.Item) (urns []string) {
	for _, r := range st.deployment.Resources {
		// The AWS provider writes a managed node group's ID as CLUSTER:NAME.
		sameID := string(r.ID) == item.ID || strings.Replace(string(r.ID), ":", "/", 1) == item.ID
		if strings.HasPrefix(string(r.Type), "aws:") && sameID {
			urns = append(urns, string(r.URN))
		}
	}
	return urns
}

func (st stored) urnsOfType(kind string) (urns []string) {
	for _, r := range st.deployment.Resources {
		if string(r.Type) == kind {
			urns = append(urns, string(r.URN))
		}
	}
	return urns
}
