package hold

import (
	"cmp"
	"slices"

	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/spec"
)

// Want is what one node group needs held. It is kept in stack state.
type Want struct {
	InstanceType string `json:"instanceType"`
	// Count is 0 for a paused group, which holds nothing.
	Count int `json:"count"`
	// Zones are those that the group may use, best first.
	Zones []capacity.Zone `json:"zones"`
	// PlacementGroup asks for a cluster placement group.
	PlacementGroup bool `json:"placementGroup,omitempty"`
	// Tags are the group's own, which win over the request's.
	Tags map[string]string `json:"tags,omitempty"`
}

// Request is all of a stack's holds. It is kept in stack state.
type Request struct {
	// Groups is by name.
	Groups map[string]Want `json:"groups,omitempty"`
	// Tags are the stack's.
	Tags map[string]string `json:"tags,omitempty"`
	TTL  spec.Duration     `json:"ttl,omitzero"`
}

// Result is where each node group's capacity is held, by name. It is kept in stack state.
type Result map[string]capacity.Held

// IDs returns the reservations' IDs.
func (held Result) IDs() (ids []string) {
	for _, h := range held {
		if h.ReservationID != "" {
			ids = append(ids, h.ReservationID)
		}
	}
	return ids
}

// Settled reports whether the listed holds are just those of an earlier result, at the size that was asked for. It
// is false once one has expired, or someone has cancelled or resized it.
func (req Request) Settled(held Result, listed []Reservation) bool {
	for group, want := range req.Groups {
		isIt := func(r Reservation) bool { return r.ID == held[group].ReservationID && r.Total == want.Count }
		if want.Count > 0 && !slices.ContainsFunc(listed, isIt) {
			return false
		}
	}
	return len(unused(held, listed)) == 0
}

// unused returns the listed holds that are to be cancelled, since no group has them.
func unused(held Result, listed []Reservation) []Reservation {
	ids := held.IDs()
	return slices.DeleteFunc(slices.Clone(listed), func(r Reservation) bool { return r.Keep || slices.Contains(ids, r.ID) })
}

// Plan returns what needs no new reservation: the groups that are paused, and those that a listed hold can serve.
func (req Request) Plan(previous Result, listed []Reservation) Result {
	held := Result{}
	for group, want := range req.Groups {
		if zones := want.zonesFrom(previous[group]); want.Count == 0 && len(zones) > 0 {
			held[group] = capacity.Held{ZoneID: zones[0].ID, ZoneName: zones[0].Name}
		} else if r, ok := want.choose(group, previous[group], listed); ok {
			held[group] = want.heldIn(r)
		}
	}
	return held
}

// choose finds the group's hold: the one in its state, or else one that a killed run left.
func (w Want) choose(group string, previous capacity.Held, listed []Reservation) (chosen Reservation, found bool) {
	for _, r := range listed {
		_, allowed := capacity.FindZone(w.Zones, r.zoneID)
		suits := allowed && r.instanceType == w.InstanceType && (r.placementGroup != "") == w.PlacementGroup
		if suits && (r.ID == previous.ReservationID || !found && r.tags[spec.TagNodeGroup] == group) {
			chosen, found = r, true
		}
	}
	return chosen, found
}

// zonesFrom puts the group's earlier zone first, since its volumes are there.
func (w Want) zonesFrom(previous capacity.Held) []capacity.Zone {
	rank := map[string]int{previous.ZoneID: -1}
	return slices.SortedStableFunc(slices.Values(w.Zones), func(a, b capacity.Zone) int { return cmp.Compare(rank[a.ID], rank[b.ID]) })
}

func (w Want) heldIn(r Reservation) capacity.Held {
	zone, _ := capacity.FindZone(w.Zones, r.zoneID)
	return capacity.Held{ZoneID: zone.ID, ZoneName: zone.Name, ReservationID: r.ID, PlacementGroup: r.placementGroup}
}
