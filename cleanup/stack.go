package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/efastack/efastack/spec"
)

// listingLag is how long after a create a listing may still leave the resource out.
const listingLag = 2 * time.Minute

// Stack identifies one stack, among all that have had its name. The name finds resources, and the ID decides whose
// they are. With neither ID nor Untagged, it means whichever stack has the name: see [Cleaner.Identify].
type Stack struct {
	// Name is the value of the tag efastack:stack, and ID that of efastack:id.
	Name, ID string
	// Untagged says that the stack was created before stacks had IDs, so some or all of its resources have none.
	// Those are recognised by the name together with the VPC.
	Untagged bool
	// VPC is the stack's VPC. If it is empty, the stack's resources say which it is.
	VPC string
	// ExistingVPC says that the stack did not create its VPC.
	ExistingVPC bool
	// ExistingCluster names the cluster of a guest: a stack that has only node groups, in a cluster that it did not
	// create. If it is empty, the stack's resources say whether it is one.
	ExistingCluster string
	// ClusterGroup and Named tell an Untagged stack from a later one of its name that has no ID either.
	// ClusterGroup is its cluster's security group. Named, unless nil, has the names of all the roles
	// and the cluster that it created, each with the role's ID if that is known.
	ClusterGroup string
	Named        map[string]string
	// StandaloneIdentity says that the stack has an OIDC provider or, as a guest, Pod Identity associations. Those
	// kinds are always looked for, but a denied listing of them counts only then. The stack's tags say so too.
	StandaloneIdentity bool
	// Holds says that the stack makes Capacity Reservations. They too are always looked for, and a denied listing
	// counts only then. The stack's tags say so too.
	Holds bool
	// Created is when the stack was first created, if that is known.
	Created time.Time
	// CutShort is when an up may have been interrupted in the middle of a create call. Nothing is reported clean
	// until listings have had time to show the resource that the call may have created.
	CutShort time.Time
	// Stopped says that its destroy was stopped part way, so that [Cleaner.Verify] does not wait for leftovers to go.
	Stopped bool
	// These are as in [Scope].
	TerminateInstances, DeleteVolumes, DeleteSnapshots bool
}

func (s Stack) identified() bool { return s.ID != "" || s.Untagged }

func (s Stack) validate() error {
	if s.Name == "" || s.VPC != "" && !vpcPattern.MatchString(s.VPC) {
		return fmt.Errorf("%w: a stack needs a name and, if any, a VPC ID; got %q and %q", ErrBadScope, s.Name, s.VPC)
	}
	return nil
}

// scope returns the scope for the leaks of the stack's cluster.
func (s Stack) scope() Scope {
	if s.ExistingCluster != "" {
		return Scope{VPC: s.VPC, Cluster: s.ExistingCluster, Stack: s.Name, StackID: s.ID, Guest: true}
	}
	return Scope{
		VPC: s.VPC, Cluster: spec.ClusterName(s.Name), Stack: s.Name, StackID: s.ID,
		TerminateInstances: s.TerminateInstances, DeleteVolumes: s.DeleteVolumes, DeleteSnapshots: s.DeleteSnapshots,
	}
}

// identify settles which stack is meant, unless the caller has.
func (c *Cleaner) identify(ctx context.Context, s Stack) (Stack, error) {
	if s.identified() {
		return s, s.validate()
	}
	found, err := c.Identify(ctx, s)
	return found.Stack, err
}

// PlanRemoval says what [Cleaner.Remove] would do with each resource that has the stack's name, is a
// leak of its cluster, or holds its VPC. It makes no write call. Obstacles are items, not an error.
func (c *Cleaner) PlanRemoval(ctx context.Context, s Stack) (Report, error) {
	s, err := c.identify(ctx, s)
	if err != nil {
		return Report{}, err
	}
	l := c.listStack(ctx, s, nil, nil, true)
	report := Report{Items: []Item{}}
	for _, f := range evaluateStack(l, history{}, time.Now()) {
		item := (&entry{finding: f}).item(true)
		if f.later {
			item.Waiting = false
		}
		report.Items = append(report.Items, item)
	}
	sortItems(report.Items)
	return report, ctx.Err()
}

// Remove deletes a stack without its Pulumi state. It deletes the resources that have the stack's ID and are in
// its VPC or in no VPC, and the leaks of its cluster. Nodes go first. It can be stopped and repeated. It returns a
// [*LeftoversError] for what it has to leave. Call [Cleaner.Verify] afterwards. It deletes nothing while the
// stack's cluster has guests.
func (c *Cleaner) Remove(ctx context.Context, s Stack) error {
	s, err := c.identify(ctx, s)
	if err == nil {
		err = c.RefuseGuests(ctx, s)
	}
	if err != nil {
		return err
	}
	r := c.newRun(s.scope())
	r.stack = &stackInventory{stack: s}
	err = r.drain(ctx, nil)
	if r.inventory == nil {
		return err
	}
	report := r.report(false)
	c.reportLeaks(ctx, r.scope, report)
	left, ok := errors.AsType[*LeftoversError](err)
	if err != nil && !ok {
		return err
	}
	left = cmp.Or(left, &LeftoversError{})
	for _, item := range report.With(Kept) {
		// A kept resource is a leftover only if its kind is deleted by tag. A kept volume or snapshot is not.
		if row := rows[item.Kind]; item.Keep && row.actions.removeTagged != nil {
			item.Outcome, item.Fix = Blocked, "remove the tag, and run again"
			left.Items = append(left.Items, item)
		}
	}
	if len(left.Items) == 0 {
		return nil
	}
	return left
}

// Conflicts returns the resources that have one of the stack's AWS names, and are not its own.
// Pulumi's AWS provider would update and delete those as if they were. With a cluster, a role or an anchor
// profile among them, another stack has taken the name, and this one's state is stale.
func (c *Cleaner) Conflicts(ctx context.Context, s Stack) ([]Item, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	tagged := c.listTagged(ctx, selector{stack: s.Name}, kindsWhere(func(row *kindRow) bool { return row.deletedByName }), listings{})
	for kind, err := range tagged.failed {
		// The cluster matters most. For the rest, a narrow policy must not make a stack indestructible.
		if kind == Cluster || classify(err) != denied {
			return nil, fmt.Errorf("check that no other stack has taken the name %s: %w", s.Name, err)
		}
		c.opts.Progress("could not check whose " + kind.plural() + " have the stack's names: " + explain(err).reason)
	}
	id := newIdentity(s.located(tagged), tagged)
	if found := first(of[*cluster](tagged, Cluster)); found != nil && id.isOwnCluster(found) {
		return nil, nil
	}
	var conflicts []Item
	for r := range tagged.all() {
		if why, whose := id.whose(r); whose != ours && !r.isRemadeLogGroup() {
			conflicts = append(conflicts, Item{ID: r.id, Kind: r.kind, Outcome: Kept, Reason: why.reason})
		}
	}
	return conflicts, nil
}

// Purge is [Cleaner.Remove] for the stack that a scope names. Of s it reads Stack, StackID,
// TerminateInstances, DeleteVolumes, DeleteSnapshots and, if it is known, VPC. It refuses if the name
// leads to several stacks, or to one in another VPC.
//
// Deprecated: use [Cleaner.Identify] and [Cleaner.Remove], which also have a dry run.
func (c *Cleaner) Purge(ctx context.Context, s Scope) error {
	found, err := c.Identify(ctx, Stack{
		Name: s.Stack, ID: s.StackID, VPC: s.VPC,
		TerminateInstances: s.TerminateInstances, DeleteVolumes: s.DeleteVolumes, DeleteSnapshots: s.DeleteSnapshots,
	})
	if err != nil {
		return err
	}
	return c.Remove(ctx, found.Stack)
}

// Tagged lists the VPCs, clusters, roles and anchor profiles that have a stack's name, its holds and its log group.
// Every stack that is up, or was left half way, has some.
func (c *Cleaner) Tagged(ctx context.Context, stack string) ([]Item, error) {
	sel := selector{stack: stack}
	tagged := c.listTagged(ctx, sel, kindsWhere(func(row *kindRow) bool { return row.anchor || row.kind == LogGroup || row.kind == reservation }), listings{})
	noCluster := tagged.fresh[Cluster] && len(of[*cluster](tagged, Cluster)) == 0
	var items []Item
	for r := range tagged.all() {
		if sel.matches(r) && (r.kind != InstanceProfile && r.kind != reservation || r.isAnchor()) || r.isRemadeLogGroup() && noCluster {
			items = append(items, Item{ID: r.id, Kind: r.kind, Outcome: Kept, Reason: "tagged " + spec.TagStack + "=" + stack})
		}
	}
	sortItems(items)
	return items, tagged.failure(func(row *kindRow) bool { return row.anchor })
}
