package cleanup

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/spec"
)

// newResources is a pseudo-kind for the resources that an interrupted create may still add to the listings.
const newResources Kind = "new-resource"

// stackEvaluation is the state of one call of evaluateStack.
type stackEvaluation struct {
	*stackInventory
	ledger
	id  identity
	now time.Time

	// leaks has the findings of the cluster's leaks.
	leaks map[key]finding
	// stop is the node group, cluster or listing that keeps every later stage from starting.
	stop *finding
	// holdsRoles is a resource that still needs the stack's roles, so that the last stage must not start.
	holdsRoles *resource
}

// evaluateStack decides the fate of each resource that has a stack's name, is a leak of its cluster
// or holds its VPC. It is pure.
func evaluateStack(l *stackInventory, past history, now time.Time) []finding {
	e := &stackEvaluation{stackInventory: l, id: newIdentity(l.stack, l.tagged), now: now}
	e.ledger = ledger{past: past, decisions: map[key]decision{}}
	failed := l.summary().failed
	for _, row := range table {
		if err := failed[row.kind]; err != nil {
			e.note(row, listingFinding(row.kind, explain(err)))
		}
		if row.stage >= stageLeaks && e.leaks == nil {
			e.leaks = e.findLeaks()
		}
		e.evaluateKind(row)
	}
	if settled := l.stack.CutShort.Add(listingLag); now.Before(settled) {
		e.add(listingFinding(newResources, decision{
			act: wait, reason: "a create may have been cut short, and listings can lag until " + settled.UTC().Format(time.TimeOnly) + " UTC",
		}))
	}
	e.orderStages()
	return e.findings
}

// evaluateKind decides on the resources of one kind: first those listed by tag, then the others in the stack's
// scope.
func (e *stackEvaluation) evaluateKind(row *kindRow) {
	if found := e.tagged.found[row.kind]; found != nil {
		for r := range found.all() {
			e.evaluateTagged(row, r)
		}
	}
	if found := e.scoped.found[row.kind]; found != nil && row.kind != Cluster {
		for r := range found.all() {
			if _, decided := e.decisions[r.base().key()]; decided {
				continue
			}
			if r.base().stack == e.stack.Name && row.listTagged == nil && row.decideTagged != nil {
				e.evaluateTagged(row, r)
			} else {
				e.evaluateUntagged(row, r)
			}
		}
	}
}

func (e *stackEvaluation) evaluateTagged(row *kindRow, listed listed) {
	r := listed.base()
	why, whose := e.id.whose(r)
	f := finding{resource: r, decision: why, foreign: whose == notOurs}
	if part, ok := listed.(*nodeGroup); ok && whose == notOurs && e.ownsClusterOf(part) {
		f.foreign, f.fix = false, row.fix(r)
		if part.deleting {
			f.decision = decision{act: wait, reason: "EKS is deleting it"}
		}
	}
	// Whoever's it is, a cluster keeps its subnets and roles. Only the NAT gateway goes, since that bills.
	if r.kind == Cluster && (whose == notOurs || whose == unproven) && r.vpc == e.stack.VPC && e.scope.OwnVPC {
		f.foreign, f.decision = false, decision{
			act: block, reason: "it is in the stack's VPC, but lacks the stack's tags",
			fix: "if it is the stack's, put its tags back; otherwise " + row.fix(r),
		}
	}
	switch leak := e.leaks[r.key()]; {
	case f.foreign:
	case leak.act != keep:
		f = leak
	case whose == ours:
		f.decision, f.byTag, f.instance = e.decideOurs(row, listed), true, leak.instance
		switch r.kind {
		case Cluster:
			f.remove = e.clusterRemover(r)
		case Subnet:
			f.remove = e.subnetRemover(r)
		}
	}
	e.note(row, f)
}

// ownsClusterOf reports whether a managed node group or Fargate profile holds the stack's own cluster.
func (e *stackEvaluation) ownsClusterOf(part *nodeGroup) bool {
	found := first(of[*cluster](e.tagged, Cluster))
	return part.kind != AutoScalingGroup && found != nil && e.id.ownsTagged(&found.resource)
}

// decideOurs decides on a resource that is the stack's.
func (e *stackEvaluation) decideOurs(row *kindRow, listed listed) decision {
	r := listed.base()
	if r.keep {
		return kept("tagged " + spec.TagKeep)
	}
	if row.place == partOfVPC {
		if unlisted, ok := e.scoped.unlisted(VPC); ok {
			return unlisted
		}
		if e.inExistingVPC() {
			d := reportOnly(r)
			d.reason = "it has the stack's tags, but the stack did not create its VPC, and so deletes no part of a network"
			return d
		}
	}
	switch {
	case row.remove == nil, e.scope.Guest && !row.inGuest && row.actions.removeTagged != nil:
		return reportOnly(r)
	case row.decideTagged == nil:
		return e.removal()
	}
	return row.decideTagged(e, listed)
}

func (e *stackEvaluation) inExistingVPC() bool {
	return e.stack.ExistingVPC || e.scoped.vpc != nil && !e.id.ownsTagged(e.scoped.vpc)
}

// evaluateUntagged is for what lacks the stack's name: a leak, or somebody else's resource in the stack's VPC.
func (e *stackEvaluation) evaluateUntagged(row *kindRow, listed listed) {
	r := listed.base()
	leak, evaluated := e.leaks[r.key()]
	if p, ok := listed.(*profile); ok && !evaluated {
		leak, evaluated = e.leaks[p.roleMembership().key()]
	}
	switch n, _ := listed.(*eni); {
	case n != nil && n.creator == creatorNAT && !e.staysInVPC(NATGateway, n.parent):
		e.decisions[r.key()] = decision{act: wait} // it goes with its NAT gateway
	case evaluated && (leak.act != keep || leak.data || leak.unattributed):
		e.note(row, leak)
	case !e.scope.OwnVPC || row.place == inRegion || r.kind == VPC || e.scoped.isDefaultGroup(r):
		// It holds no VPC that the stack will delete, so it is not reported.
	case evaluated:
		e.note(row, leak)
	case row.place == partOfVPC:
		e.note(row, finding{resource: r, decision: decision{reason: "the stack did not create it", fix: row.fix(r)}})
	}
}

// staysInVPC reports whether a part of the stack's VPC is listed there and is not on its way out.
func (e *stackEvaluation) staysInVPC(kind Kind, id string) bool {
	listed := slices.ContainsFunc(of[*resource](e.scoped.listings, kind), func(r *resource) bool { return r.id == id })
	return listed && !e.decisions[key{kind, id}].leaving()
}

// findLeaks evaluates the cluster's leaks as they will be once the stack's node groups have gone.
func (e *stackEvaluation) findLeaks() map[key]finding {
	leaks := map[key]finding{}
	// If a cluster of this name still exists here, it is another stack's, and no tag tells which stack a leak is
	// from. A guest's leaks are told by its nodes' tags.
	if e.stop != nil || e.scoped.cluster.state != clusterGone && !e.scope.Guest {
		return leaks
	}
	var groups []string
	for _, g := range slices.Concat(of[*nodeGroup](e.tagged, AutoScalingGroup), of[*nodeGroup](e.tagged, managedGroup)) {
		if e.decisions[g.key()].leaving() {
			groups = append(groups, g.scalingGroups...)
		}
	}
	clusterGoes := e.decisions[key{Cluster, e.scope.Cluster}].leaving()
	after := *e.scoped
	after.instances = maps.Clone(after.instances)
	for id, i := range after.instances {
		goesWithGroup := slices.Contains(groups, i.scalingGroup)
		goesWithCluster := clusterGoes && i.creator == creatorAutoMode && i.ownedBy(e.scope.Cluster)
		if i.state == instanceLive && (goesWithGroup || goesWithCluster) {
			going := *i
			going.state, after.instances[id] = instanceTerminating, &going
		}
	}
	scope := e.scope
	if !slices.ContainsFunc(slices.Collect(e.tagged.all()), e.id.ownsTagged) {
		// Data under the cluster's name may be from a later stack, if nothing else of this one is left.
		scope.DeleteVolumes, scope.DeleteSnapshots = false, false
	}
	for _, f := range evaluate(&after, scope, e.past, e.now) {
		outsideVPC := f.kind != Listing && rows[f.kind].place == inRegion
		if e.id.conflict != nil && !e.scope.Guest && (!e.scope.OwnVPC || outsideVPC) {
			continue // the other stack's leaks have the same cluster name
		}
		if clusterGoes && f.leaving() {
			f.decision = decision{act: wait, reason: "it goes with cluster " + scope.Cluster + " and its nodes, or is deleted as their leak"}
		}
		leaks[f.key()] = f
	}
	return leaks
}

// note records a finding, and what it means for the later stages.
func (e *stackEvaluation) note(row *kindRow, f finding) {
	switch {
	case f.act == keep || f.kind == Listing:
	case e.stop != nil && row.stage > e.stop.stage():
		f.decision = heldBack(e.stop.resource, e.stop.decision)
	case e.holdsRoles != nil && row.stage == stageLast && f.leaving():
		f.decision = heldBack(e.holdsRoles, e.decisions[e.holdsRoles.key()])
	}
	e.add(f)
	f = e.findings[len(e.findings)-1]
	stays := f.act == block || f.byTag && f.act == keep
	nodeStays := stays && row.kind == Instance
	leakStays := f.act == block && !f.byTag
	switch {
	case row.kind == NATGateway, row.kind == reservation, row.kind == fargateProfile && f.kind == Listing:
		// These do not stop the later stages.
	case row.stage <= stageCluster && e.stop == nil && (stays || f.kind == Listing):
		// Nodes or the cluster may still run, so nothing that they depend on may be deleted.
		e.stop = &f
	case row.place == inVPC && e.holdsRoles == nil && (nodeStays || leakStays && e.inExistingVPC()):
		// A node needs its role. In an existing VPC, a later run can find the leaks only through the roles' tags.
		e.holdsRoles = f.resource
	}
}

// heldBack is the decision for a resource whose stage cannot start because of another resource.
func heldBack(by *resource, why decision) decision {
	d := decision{act: block, reason: by.label() + " must go first", blocker: by.id, fix: "see " + by.id}
	if by.kind == Listing {
		d.reason, d.blocker, d.fix = "cannot be decided without "+by.label(), "", why.fix
	}
	if why.act == wait {
		d.act = wait
	}
	return d
}

func (f finding) stage() stage {
	switch {
	case f.kind != Listing:
		return rows[f.kind].stage
	case Kind(f.id) == newResources:
		return stageNetwork
	}
	return rows[Kind(f.id)].stage
}

// orderStages lets only the earliest stage that has work go ahead. A listing that is pending delays only the last
// stage, since the earlier ones cost money or do not depend on it. (note handles the listings of the nodes and the
// cluster, which stop all later stages.)
func (e *stackEvaluation) orderStages() {
	current := stageLast
	for _, f := range e.findings {
		if f.leaving() && f.kind == Listing {
			current = min(current, stageNetwork)
		} else if f.leaving() {
			current = min(current, f.stage())
		}
	}
	for i, f := range e.findings {
		if !f.leaving() || f.kind == Listing || f.stage() <= current {
			continue
		}
		if f.byTag && f.reason == mustGoFirst {
			f.decision = e.removal()
		}
		f.act, f.later = wait, true
		e.findings[i] = f
	}
}

// removal is the decision to delete a resource by the stack's tags.
func (e *stackEvaluation) removal() decision {
	if e.stack.Untagged {
		return decision{act: remove, reason: "it has the stack's tags"}
	}
	return decision{act: remove, reason: "it has the stack's ID"}
}

// reportOnly is the decision for a resource that has the stack's tags but is never deleted by tag, because
// efastack does not create its kind or it may hold data.
func reportOnly(r *resource) decision {
	return decision{
		act: block, reason: "it has the stack's tags, but is not deleted by them",
		fix: rows[r.kind].fix(r) + "; or tag it " + spec.TagKeep + ", or remove the stack's tags",
	}
}

// decideReportOnly is reportOnly as a row's decideTagged.
func decideReportOnly(_ *stackEvaluation, r listed) decision { return reportOnly(r.base()) }

// enisWhere returns the ENIs of the stack's VPC that match.
func (e *stackEvaluation) enisWhere(matches func(*eni) bool) (found []*resource) {
	for _, n := range e.scoped.enis() {
		if matches(n) {
			found = append(found, &n.resource)
		}
	}
	return found
}

// clusterRemover tags the stack's roles with the VPC's ID before it deletes the cluster. The cluster may be the
// last resource that says which VPC has the leaks, and the roles are deleted after both.
func (e *stackEvaluation) clusterRemover(cluster *resource) func(context.Context, *Cleaner) error {
	tag := iamtypes.Tag{Key: aws.String(tagkey.VPC), Value: &cluster.vpc}
	if e.inExistingVPC() {
		tag.Key = aws.String(tagkey.ExistingVPC)
	}
	var roles []string
	for _, role := range of[*entity](e.tagged, Role) {
		needsTag := role.stackVPC == "" && (e.stack.Untagged || e.inExistingVPC())
		if role.isAnchor() && needsTag && e.id.ownsTagged(&role.resource) {
			roles = append(roles, role.id)
		}
	}
	return func(ctx context.Context, c *Cleaner) error {
		for _, role := range roles {
			// If tagging is denied, an uninterrupted run still succeeds.
			_, err := c.iam.TagRole(ctx, &iam.TagRoleInput{RoleName: &role, Tags: []iamtypes.Tag{tag}})
			if ignoreNotFound(err) != nil && !classify(err).lasting() {
				return err
			}
		}
		return rows[Cluster].remove(c, ctx, cluster)
	}
}
