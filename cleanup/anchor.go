package cleanup

import (
	"context"
	"slices"
	"strings"

	"github.com/efastack/efastack/spec"
)

// A stack that uses existing roles may have none of its own, and never tags those. So it creates one empty instance
// profile, which is its anchor as a role would be: it is created first and deleted last, has the ttl, and holds the name.

// namedAsAnchor tells, without a call, whether the profile can be a stack's anchor.
func (p *profile) namedAsAnchor() bool {
	return p.path == spec.IAMPath && strings.HasSuffix(p.id, "-"+spec.AnchorSuffix)
}

// listAnchorProfiles lists those of every stack in the region.
func (c *Cleaner) listAnchorProfiles(ctx context.Context) (list[*profile], error) {
	all, err := c.listProfilesAt(ctx, spec.IAMPath)
	if err != nil {
		return nil, err
	}
	return c.readProfileTags(ctx, selector{}, slices.DeleteFunc(all, func(p *profile) bool { return !p.namedAsAnchor() }))
}

// anchorsLast orders profiles for decideProfile, which needs the others' decisions.
func anchorsLast(a, b *profile) int {
	rank := map[bool]int{true: 1}
	return rank[a.namedAsAnchor()] - rank[b.namedAsAnchor()]
}

// decideProfile deletes an anchor after all that could not be found without it.
func (e *stackEvaluation) decideProfile(r listed) decision {
	p := r.(*profile)
	if !p.isAnchor() {
		return e.decideEntity(&p.entity)
	}
	if unlisted, ok := e.tagged.unlisted(accessEntry, podIdentity, oidcProvider); ok {
		return unlisted
	}
	// Roles are anchors themselves. What stays is named as a leftover, and does not keep the anchor.
	rest := slices.Collect(e.tagged.where(func(row *kindRow) bool { return row.stage == stageLast }))
	rest = slices.DeleteFunc(rest, func(other *resource) bool {
		return other.anchor != nil && !other.isOfHold() || !e.decisions[other.key()].leaving()
	})
	return e.afterBlockers(e.removal(), append(rest, e.ownPodIdentities()...))
}

// ownsAnchorProfile reports whether the stack uses existing roles.
func (id identity) ownsAnchorProfile() bool {
	return slices.ContainsFunc(of[*profile](id.tagged, InstanceProfile), func(p *profile) bool { return p.isAnchor() && id.ownsTagged(&p.resource) })
}
