package cleanup

import (
	"cmp"
	"maps"
	"slices"

	"github.com/efastack/efastack/spec"
)

// The rules that say whether a resource with a stack's name is that stack's. All are pure.

// relation is how a resource is related to a stack.
type relation int

const (
	ours      relation = iota
	unproven           // it has some of the stack's tags, but nothing shows that it is the stack's
	notOurs            // it is another stack's, or is not tagged with this stack's name
	undecided          // a listing that would tell has failed
)

// identity is a stack, together with every listed resource that is tagged with its name.
type identity struct {
	stack  Stack
	tagged listings
	// conflict is a cluster or a role of another stack with the same name, if there is one.
	conflict *resource
}

func newIdentity(s Stack, tagged listings) identity {
	id := identity{stack: s, tagged: tagged}
	named := slices.DeleteFunc(slices.Collect(tagged.all()), func(r *resource) bool {
		return !r.isAnchor() || r.kind == VPC || r.kind == oidcProvider || r.isOfHold() || r.stack != s.Name
	})
	recognised := slices.ContainsFunc(named, func(r *resource) bool { return id.hasOurID(r) || id.isRecorded(r) })
	for _, r := range named {
		if r.kind == Cluster && id.hasOurID(r) {
			break // while our cluster exists, no other stack can have taken the name
		}
		_, known := s.Named[r.id]
		unknownToState := r.stackID == "" && s.Named != nil && !known && !recognised
		if id.belongsToOtherStack(r) || unknownToState {
			id.conflict = r
			break
		}
	}
	return id
}

// isAnchor reports whether a stack can be found by this resource: its VPC, its cluster, one of its roles, its
// anchor profile or a part of a hold. Roles that a user's own program created do not count. They lack the region tag.
func (r *resource) isAnchor() bool {
	return r.anchor != nil && (r.kind != Role || r.anchor.tags.has(spec.TagRegion))
}

func (id identity) hasOurID(r *resource) bool { return r.stackID != "" && r.stackID == id.stack.ID }

// recordedID is the unique ID that the state has for a cluster's or a role's name, if any.
func (id identity) recordedID(r *resource) string {
	if r.kind == Cluster {
		return id.stack.ClusterGroup
	}
	return id.stack.Named[r.id]
}

// isRecorded reports whether this is the very cluster or role that the stack's state records.
func (id identity) isRecorded(r *resource) bool {
	return r.anchor != nil && r.anchor.uniqueID != "" && r.anchor.uniqueID == id.recordedID(r)
}

// belongsToOtherStack reports whether a cluster or a role shows by itself that it is not the stack's.
func (id identity) belongsToOtherStack(r *resource) bool {
	switch {
	case r.stackID != "":
		return !id.hasOurID(r)
	case !id.stack.Untagged:
		return !id.isRecorded(r)
	case id.recordedID(r) != "":
		return !id.isRecorded(r)
	case !id.stack.CutShort.IsZero() && r.created.After(id.stack.CutShort.Add(listingLag)):
		return true // it was created long after the stack's own interrupted create, so it is not the result of that
	}
	return r.kind == Cluster && id.stack.VPC != "" && r.vpc != id.stack.VPC
}

// hasLostItsTags reports whether this is a cluster or a role that the state records, from which someone has removed
// the stack's name or ID.
func (id identity) hasLostItsTags(r *resource) bool {
	return id.isRecorded(r) && r.stackID == "" && (r.stack == "" || !id.stack.Untagged)
}

func (id identity) isOwnCluster(c *cluster) bool {
	_, whose := id.whose(&c.resource)
	// An up from another copy of the state may have tagged this same cluster with an ID since.
	return whose == ours || id.isRecorded(&c.resource)
}

// whose decides whether a resource is the stack's, and says why not.
func (id identity) whose(r *resource) (decision, relation) {
	s := id.stack
	switch {
	case r.isRemadeLogGroup():
		return id.whoseLogGroup()
	case id.hasLostItsTags(r):
	case r.stack != s.Name:
		return kept("the stack did not create it"), notOurs
	case r.stackID != "" && !id.hasOurID(r):
		return kept("it belongs to another stack of this name, with the ID " + r.stackID), notOurs
	case r.stackID == "":
		if why, whose := id.whoseUntagged(r); whose != ours {
			return why, whose
		}
	}
	// Tags get copied, so whatever is in a VPC must be in the stack's.
	if r.vpc != "" && r.vpc != s.VPC {
		if unlisted, ok := id.tagged.unlisted(Cluster, Subnet, Role); ok && s.VPC == "" {
			return unlisted, undecided
		}
		return kept("it has the stack's tags, but is in " + r.vpc + ", which is not the stack's VPC"), unproven
	}
	return decision{}, ours
}

// whoseUntagged is for a resource that has the stack's name and no ID.
func (id identity) whoseUntagged(r *resource) (decision, relation) {
	s, conflict := id.stack, id.conflict
	inStacksVPC := s.VPC != "" && (r.vpc == s.VPC || r.id == s.VPC)
	// Nodes that were launched before their stack had an ID never get it.
	olderNode := inStacksVPC && (r.kind == Instance || r.kind == NetworkInterface) && r.generation != ""
	if !s.Untagged && !olderNode {
		return kept("it has the stack's name, but not its ID"), unproven
	}
	if unlisted, ok := id.tagged.unlisted(Cluster, Role); ok {
		return unlisted, undecided
	}
	switch {
	case conflict == nil, id.isRecorded(r) && conflict.stackID != "":
		return decision{}, ours
	case inStacksVPC && !s.ExistingVPC && conflict.vpc != s.VPC:
		return decision{}, ours // the stack created this VPC, and the other stack is not known to be in it
	}
	inOtherStacksVPC := conflict.vpc != "" && conflict.vpc != s.VPC && (r.vpc == conflict.vpc || r.id == conflict.vpc)
	nameTakenOver := conflict.stackID == "" && rows[r.kind].deletedByName
	if inOtherStacksVPC || nameTakenOver {
		return kept("it belongs to another stack of this name, as does " + conflict.id), notOurs
	}
	return kept("it has no ID, and may belong to another stack of this name, which owns " + conflict.id), unproven
}

// whoseLogGroup is for the untagged log group that EKS leaves after a cluster is deleted.
func (id identity) whoseLogGroup() (decision, relation) {
	if id.stack.ExistingCluster != "" {
		return kept("the stack has no cluster of its own"), notOurs
	}
	if unlisted, ok := id.tagged.unlisted(Cluster); ok {
		return unlisted, undecided
	}
	if found := first(of[*cluster](id.tagged, Cluster)); found != nil {
		return id.whose(&found.resource)
	}
	if id.conflict != nil {
		return kept("another stack has this name"), notOurs
	}
	return decision{}, ours
}

// located returns the stack with its VPC filled in from its own resources. A VPC's own tags are the last resort,
// since tags get copied.
func (s Stack) located(tagged listings) Stack {
	// If there is a state and it records no VPC, the stack has created nothing in one. Resources without an ID are
	// then no evidence.
	trustUntagged := s.Untagged && s.Named == nil
	var vpcs []string  // the VPCs that are tagged with the stack's name
	var built []string // the VPCs that have its subnets or nodes
	for r := range tagged.all() {
		hasID := r.stackID != "" && r.stackID == s.ID
		trusted := hasID || r.stackID == "" && trustUntagged
		if r.stack != s.Name || !trusted {
			continue
		}
		switch {
		case s.VPC != "":
		case r.kind == Cluster:
			s.VPC = r.vpc
		case r.stackVPC != "":
			s.VPC = r.stackVPC
		case r.kind == VPC && trustUntagged:
			vpcs = append(vpcs, r.id)
		case !hasID && r.vpc != "" && (r.kind == Subnet || r.generation != ""):
			built = append(built, r.vpc)
		}
		s.ExistingVPC = s.ExistingVPC || r.existingVPC && r.stackVPC == s.VPC
		if hasID {
			s.ExistingCluster = cmp.Or(s.ExistingCluster, r.existingCluster)
			s.StandaloneIdentity, s.Holds = s.StandaloneIdentity || r.standaloneIdentity, s.Holds || r.holds
		}
	}
	if s.VPC != "" || tagged.failure(func(row *kindRow) bool { return row.anchor || row.kind == Subnet }) != nil {
		return s
	}
	if len(vpcs) > 1 {
		vpcs = slices.DeleteFunc(vpcs, func(id string) bool { return !slices.Contains(built, id) })
	}
	if len(vpcs) == 1 {
		s.VPC = vpcs[0]
	}
	return s
}

// stacksNamed returns each stack of this name that owns a listed resource. There can be several, since a name can
// be used again.
func stacksNamed(name string, tagged listings) []Stack {
	ids, anchored := map[string]bool{}, map[string]bool{}
	for r := range tagged.all() {
		if r.stack == name {
			ids[r.stackID] = true
			anchored[r.stackID] = anchored[r.stackID] || r.isAnchor()
		}
	}
	withoutID := Stack{Name: name, Untagged: true}.located(tagged)
	var found []Stack
	isUntagged := func(s Stack) bool { return s.Untagged }
	// The resources with no ID come last. They are a stack of their own only if they include an anchor, and no
	// stack found so far is older than its ID and so owns them.
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(ids))) {
		candidate := withoutID
		if id != "" {
			candidate = stackWithID(name, id, withoutID, tagged)
		} else if len(found) > 0 && (!anchored[""] || slices.ContainsFunc(found, isUntagged)) {
			continue
		}
		if identity := newIdentity(candidate, tagged); slices.ContainsFunc(slices.Collect(tagged.all()), identity.ownsTagged) {
			found = append(found, candidate.pinned(identity))
		}
	}
	return found
}

// stackWithID returns the stack that has this ID. If the stack was created before it got its ID, it also owns the
// resources that have only its name, unless they are in another VPC.
func stackWithID(name, id string, withoutID Stack, tagged listings) Stack {
	withID := Stack{Name: name, ID: id}.located(tagged)
	if withID.VPC != "" && withoutID.VPC != "" && withID.VPC != withoutID.VPC {
		return withID
	}
	both := Stack{Name: name, ID: id, Untagged: true}.located(tagged)
	for r := range tagged.all() {
		// The tags of any other VPC may be a copy.
		if r.upgraded && r.stackID == id && r.isAnchor() && (r.kind != VPC || r.id == both.VPC) {
			return both
		}
	}
	return withID
}

// ownsTagged reports whether a resource has a stack tag and is ours, or may be because a listing failed.
func (id identity) ownsTagged(r *resource) bool {
	_, whose := id.whose(r)
	return (whose == ours || whose == undecided) && (r.stack != "" || id.hasLostItsTags(r))
}

// pinned records the unique IDs of an Untagged stack's cluster and roles, so that a later stack of the same name
// is not mistaken for it.
func (s Stack) pinned(id identity) Stack {
	if !s.Untagged {
		return s
	}
	s.Named = map[string]string{}
	for r := range id.tagged.all() {
		if r.anchor == nil || r.kind == VPC || !id.ownsTagged(r) {
			continue
		}
		if s.Named[r.id] = r.anchor.uniqueID; r.kind == Cluster {
			s.ClusterGroup = r.anchor.uniqueID
		}
	}
	return s
}
