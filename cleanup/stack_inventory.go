package cleanup

import (
	"context"
	"maps"
	"slices"
)

// stackInventory is one view of a stack: all that evaluateStack knows.
type stackInventory struct {
	// stack has its VPC, if any listing so far has shown it.
	stack Stack
	// tagged is what has the stack's name.
	tagged listings
	// scoped is the inventory of scope: the stack's VPC, and what its cluster leaks outside the VPC.
	scoped *inventory
	scope  Scope
	// vpcs has the contents of each VPC that the stack may have created.
	vpcs map[string]*inventory
}

func taggedKinds() []Kind {
	return kindsWhere(func(row *kindRow) bool { return row.listTagged != nil })
}

func (c *Cleaner) listTagged(ctx context.Context, sel selector, kinds []Kind, last listings) listings {
	return last.relist(kinds, func(row *kindRow) (collection, error) { return row.listTagged(c, ctx, sel) })
}

// vpcKinds returns every kind that can hold a VPC.
func vpcKinds() []Kind {
	return kindsWhere(func(row *kindRow) bool { return row.listInScope != nil && row.place != inRegion })
}

// listStack lists the given kinds and takes the rest from last. With no kinds it lists everything.
func (c *Cleaner) listStack(ctx context.Context, s Stack, kinds []Kind, last *stackInventory, wide bool) *stackInventory {
	if kinds == nil {
		last = &stackInventory{}
	}
	due := func(all []Kind, listedBefore bool) []Kind {
		return slices.DeleteFunc(all, func(kind Kind) bool { return listedBefore && !slices.Contains(kinds, kind) })
	}
	l := &stackInventory{vpcs: map[string]*inventory{}}
	sel := selector{stack: s.Name, cluster: s.ExistingCluster, wide: wide, since: s.Created, standaloneIdentity: s.StandaloneIdentity, holds: s.Holds}
	l.tagged = c.listTagged(ctx, sel, due(taggedKinds(), kinds != nil), last.tagged)
	l.stack = s.located(l.tagged)
	// Reservations that have been listed need no second listing.
	needsHolds := l.stack.Holds && !s.Holds && len(of[*capacityReservation](l.tagged, reservation)) == 0
	if l.stack.ExistingCluster != s.ExistingCluster || l.stack.StandaloneIdentity != s.StandaloneIdentity || needsHolds {
		// Only now is it known in which cluster to look for the stack's access entries and managed groups, and which listings it needs.
		return c.listStack(ctx, l.stack, nil, nil, wide)
	}
	id := newIdentity(l.stack, l.tagged)

	l.scope = l.stack.scope()
	l.scope.ExistingRoles = id.ownsAnchorProfile()
	for _, role := range of[*entity](l.tagged, Role) {
		if id.ownsTagged(&role.resource) {
			l.scope.NodeRoles = append(l.scope.NodeRoles, role.id)
		}
	}
	for _, vpc := range of[*resource](l.tagged, VPC) {
		switch {
		case l.stack.ExistingVPC || !id.ownsTagged(vpc):
		case vpc.id == l.stack.VPC:
			l.scope.OwnVPC = true
		case last.vpcs[vpc.id] != nil && !slices.Contains(kinds, VPC):
			l.vpcs[vpc.id] = last.vpcs[vpc.id]
		default:
			l.vpcs[vpc.id] = c.list(ctx, Scope{VPC: vpc.id}, vpcKinds(), nil)
		}
	}

	scopedKinds := l.scope.kinds()
	if l.scope.OwnVPC {
		scopedKinds = append(scopedKinds, vpcKinds()...)
	} else if l.scope.VPC != "" {
		scopedKinds = append(scopedKinds, VPC)
	}
	slices.Sort(scopedKinds)
	before := last.scoped
	if last.scope.VPC != l.scope.VPC || last.scope.OwnVPC != l.scope.OwnVPC {
		before = nil
	}
	l.scoped = c.list(ctx, l.scope, due(slices.Compact(scopedKinds), before != nil), before)
	if found := first(of[*cluster](l.tagged, Cluster)); found != nil && id.ownsTagged(&found.resource) {
		// Evaluate the leaks as if the cluster were gone. The order of the stages keeps them until it is.
		l.scoped.cluster.state = clusterGone
		c.inspect(ctx, l.scope, l.scoped)
	}
	if l.scope.OwnVPC {
		l.vpcs[l.stack.VPC] = l.scoped
	}
	return l
}

// summary merges what the drain loop reads: which kinds are fresh, and which could not be listed.
func (l *stackInventory) summary() *inventory {
	merged := &inventory{cluster: l.scoped.cluster, listings: listings{fresh: maps.Clone(l.tagged.fresh), failed: maps.Clone(l.tagged.failed)}}
	maps.Copy(merged.failed, l.scoped.failed)
	for kind, fresh := range l.scoped.fresh {
		if byTag, listed := merged.fresh[kind]; !listed || byTag {
			merged.fresh[kind] = fresh
		}
	}
	return merged
}

// failure returns the error of a wanted kind that could not be listed, if any.
func (l listings) failure(wanted func(*kindRow) bool) error {
	for _, row := range table {
		if err := l.failed[row.kind]; err != nil && wanted(row) {
			return err
		}
	}
	return nil
}
