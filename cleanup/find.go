package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/spec"
)

// FoundStack is what a region's tags say of one stack.
type FoundStack struct {
	Stack
	// Exists is false if nothing of the stack was found.
	Exists bool
	// Nodes counts the node groups' instances that are starting or running.
	Nodes int
	// KubernetesVersion is its own cluster's, and empty if it has none.
	KubernetesVersion string
	// Began and Ended are when the latest up started and finished. Ended is before Began while that up runs, or if
	// it failed.
	Began, Ended time.Time
	// Expires is zero for never.
	Expires time.Time
	// Keep is one of its resources that has the keep tag.
	Keep string
	// EKSEndpoint is the EKS endpoint of its cluster, if that is not the default. It comes from a tag, which
	// anyone who may tag can write, so never send a request to it.
	EKSEndpoint string
}

// String gives what a person needs to tell the stack from another of its name.
func (f FoundStack) String() string {
	age := "of unknown age"
	if !f.Created.IsZero() {
		age = "created " + time.Since(f.Created).Round(time.Second).String() + " ago"
	}
	where := "VPC " + cmp.Or(f.VPC, "unknown")
	if f.ExistingCluster != "" {
		where += ", a guest of cluster " + f.ExistingCluster
	}
	return fmt.Sprintf("stack %s (ID %s, %s, nodes: %d, %s)", f.Name, cmp.Or(f.ID, "none"), age, f.Nodes, where)
}

// FindStacks lists the region's stacks by their tags alone: those of one name, or all if name is
// empty. A listing that fails is an error, since it could hide a keep tag or a renewal.
func (c *Cleaner) FindStacks(ctx context.Context, name string) ([]FoundStack, error) {
	kinds := kindsWhere(func(row *kindRow) bool { return row.listTagged != nil && !row.oneStackOnly })
	tagged := c.listTagged(ctx, selector{stack: name}, kinds, listings{})
	if err := tagged.failure(func(*kindRow) bool { return true }); err != nil {
		return nil, fmt.Errorf("list the stacks in %s: %w", c.region, err)
	}
	byName := map[string]map[Kind]list[listed]{}
	for kind, found := range tagged.found {
		for r := range found.all() {
			if stack := r.base().stack; stack != "" {
				if byName[stack] == nil {
					byName[stack] = map[Kind]list[listed]{}
				}
				byName[stack][kind] = append(byName[stack][kind], r)
			}
		}
	}
	var stacks []FoundStack
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		own := listings{found: map[Kind]collection{}}
		for kind, found := range byName[name] {
			own.found[kind] = found
		}
		for _, candidate := range stacksNamed(name, own) {
			if found, anchored := summarise(candidate, own); anchored || found.Nodes > 0 {
				stacks = append(stacks, found)
			}
		}
	}
	return stacks, nil
}

// Identify finds a stack without its Pulumi state. It returns the stack with s.ID, or the one with no ID if s is
// Untagged, or else the only one of that name. Several matches are [ErrBadScope], and so is a match outside s.VPC
// or s.ExistingCluster. The result has s's settings.
func (c *Cleaner) Identify(ctx context.Context, s Stack) (FoundStack, error) {
	if err := s.validate(); err != nil {
		return FoundStack{}, err
	}
	var found []FoundStack
	// What only a user's program creates is slow to list, and is looked for only if there is nothing else.
	for _, wide := range []bool{false, true} {
		if len(found) > 0 {
			break
		}
		tagged := c.listTagged(ctx, selector{stack: s.Name, cluster: s.ExistingCluster, wide: wide}, taggedKinds(), listings{})
		// A cluster or a role says who has the name. Only without one could an anchor profile change the answer.
		named := len(of[*cluster](tagged, Cluster))+len(of[*entity](tagged, Role)) > 0
		if err := tagged.failure(func(row *kindRow) bool { return row.anchor && !wide && (row.kind != InstanceProfile || !named) }); err != nil {
			return FoundStack{}, fmt.Errorf("find stack %s in %s: %w", s.Name, c.region, err)
		}
		for _, candidate := range stacksNamed(s.Name, tagged) {
			if !s.identified() || candidate.ID == s.ID {
				summary, _ := summarise(candidate, tagged)
				found = append(found, summary)
			}
		}
	}
	switch {
	case len(found) == 0:
		s.Untagged, s.Named = s.ID == "", map[string]string{}
		return FoundStack{Stack: s}, nil
	case len(found) > 1:
		var names []string
		for _, f := range found {
			names = append(names, f.String())
		}
		return FoundStack{}, fmt.Errorf("%w: the name leads to %s: nothing was deleted; choose one with --id",
			ErrBadScope, strings.Join(names, " and "))
	case s.VPC != "" && found[0].VPC != "" && found[0].VPC != s.VPC:
		return FoundStack{}, fmt.Errorf(
			"%w: the name leads to %s, which is not in %s: nothing was deleted; destroy that stack from its own backend",
			ErrBadScope, found[0], s.VPC)
	case s.ExistingCluster != "" && found[0].ExistingCluster != s.ExistingCluster:
		return FoundStack{}, fmt.Errorf(
			"%w: the name leads to %s, which is not a guest of cluster %s as the config says: nothing was deleted; if it is yours, use its own config",
			ErrBadScope, found[0], s.ExistingCluster)
	}
	f := found[0]
	f.VPC, f.ExistingVPC, f.CutShort = cmp.Or(f.VPC, s.VPC), f.ExistingVPC || s.ExistingVPC, latest(f.CutShort, s.CutShort)
	f.TerminateInstances, f.DeleteVolumes, f.DeleteSnapshots = s.TerminateInstances, s.DeleteVolumes, s.DeleteSnapshots
	f.StandaloneIdentity, f.Holds = f.StandaloneIdentity || s.StandaloneIdentity, f.Holds || s.Holds
	return f, nil
}

// summarise reads a stack's times and node count from its resources. Where their tags disagree or cannot be
// parsed, the stack expires later or never. It also reports whether the stack has an anchor.
func summarise(s Stack, tagged listings) (f FoundStack, anchored bool) {
	f = FoundStack{Stack: s, Exists: true}
	id := newIdentity(s, tagged)
	var longest spec.Duration
	var youngest time.Time
	neverExpires := false
	// A hold comes first, and gives the stack's times only while it is alone: no later up stamps it.
	hasMoreThanHolds := slices.ContainsFunc(slices.Collect(tagged.all()), func(r *resource) bool { return r.isAnchor() && !r.isOfHold() && id.ownsTagged(r) })
	for r := range tagged.all() {
		if !id.ownsTagged(r) {
			continue
		}
		if r.keep && (f.Keep == "" || r.id < f.Keep) {
			f.Keep = r.id
		}
		if r.kind != NetworkInterface {
			youngest = latest(youngest, r.created)
		}
		if !r.isAnchor() || r.isOfHold() && hasMoreThanHolds {
			continue
		}
		anchored = true
		if !r.created.IsZero() && (f.Created.IsZero() || r.created.Before(f.Created)) {
			f.Created = r.created
		}
		t := r.anchor.tags
		f.EKSEndpoint = cmp.Or(f.EKSEndpoint, t[tagkey.EKSEndpoint])
		var ttl spec.Duration
		began, beganErr := timeOf(t[tagkey.UpBegan])
		ended, endedErr := timeOf(t[tagkey.UpEnded])
		hasTTL := ttl.UnmarshalText([]byte(t[tagkey.TTL])) == nil && ttl > 0
		if !hasTTL || beganErr != nil || endedErr != nil {
			neverExpires = true
		}
		// The creation time counts as a start, in case an up was killed before it could tag one.
		longest, f.Began, f.Ended = max(longest, ttl), latest(f.Began, began, r.created), latest(f.Ended, ended)
	}
	for _, c := range of[*cluster](tagged, Cluster) {
		if id.ownsTagged(&c.resource) {
			f.KubernetesVersion = c.version
		}
	}
	for _, i := range of[*instance](tagged, Instance) {
		if i.running && id.ownsTagged(&i.resource) {
			f.Nodes++
		}
	}
	if last := latest(f.Began, f.Ended); !neverExpires && !last.IsZero() {
		f.Expires = last.Add(longest.Std())
	}
	// If a resource was created after the last up that finished, the up that created it may have been killed.
	if last := latest(youngest, f.Began); last.After(f.Ended) {
		f.CutShort = last
	}
	return f, anchored
}

func timeOf(tag string) (time.Time, error) {
	if tag == "" {
		return time.Time{}, nil
	}
	return time.Parse(time.RFC3339, tag)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
