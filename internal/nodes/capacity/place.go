package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/efastack/efastack/spec"
)

// Request is what a node group needs from a placement. It is kept in stack state.
type Request struct {
	NodeGroup    string `json:"nodeGroup"`
	InstanceType string `json:"instanceType"`
	Count        int    `json:"count"`
	// Idle says that a Count of 0 is no pause: an autoscaler may start nodes.
	Idle bool `json:"idle,omitempty"`
	// Zones are the candidates, best first.
	Zones []Zone `json:"zones"`
	// Zone is the ID of the zone that the config pins, if any.
	Zone string `json:"zone,omitempty"`
	// Spread is the sorted IDs of the zones that the group is to span, or "all" alone. It is empty for one zone.
	Spread []string `json:"spread,omitempty"`
	// Reservation is an ID, "auto", "hold" or empty.
	Reservation string `json:"reservation,omitempty"`
	// Held is what the stack has reserved for "hold".
	Held  Held  `json:"held,omitzero"`
	Image Image `json:"image"`
	// AvoidZones are the IDs of zones that were found to have no capacity.
	AvoidZones []string `json:"avoidZones,omitempty"`
}

// Held is where a node group's hold is. A paused group's has only the zone.
type Held struct {
	ZoneID         string `json:"zoneId"`
	ZoneName       string `json:"zoneName"`
	ReservationID  string `json:"reservationId,omitempty"`
	PlacementGroup string `json:"placementGroup,omitempty"`
}

// NewRequest returns the request of one of the groups of s, which survey must hold.
func NewRequest(s spec.Spec, g spec.NodeGroup, survey *Survey) Request {
	s, g = survey.Resolve(s), g.WithDefaults()
	facts := survey.Groups[g.Name]
	pinned, _ := FindZone(facts.Zones, g.Zone)
	var spread []string
	for _, key := range g.Zones {
		zone, _ := FindZone(facts.Zones, key)
		spread = append(spread, cmp.Or(zone.ID, key))
	}
	slices.Sort(spread)
	return Request{
		NodeGroup: g.Name, InstanceType: facts.Layout.InstanceType, Count: g.Count, Idle: g.Count == 0 && !g.Paused,
		Zones: facts.Zones, Zone: cmp.Or(pinned.ID, g.Zone), Spread: slices.Compact(spread), Reservation: g.CapacityReservation,
		Image: newImage(g.Image, s.KubernetesVersion, facts.InstanceType),
	}
}

func (r Request) paused() bool { return r.Count == 0 && !r.Idle }

// Placement is where a node group runs, and on what image. It is kept in stack state.
type Placement struct {
	ZoneID     string `json:"zoneId"`
	ZoneName   string `json:"zoneName"`
	ImageID    string `json:"imageId"`
	RootDevice string `json:"rootDevice"`
	// ZoneIDs and ZoneNames are set only for a group that spans zones. ZoneID and ZoneName are then the first.
	ZoneIDs   []string `json:"zoneIds,omitempty"`
	ZoneNames []string `json:"zoneNames,omitempty"`
	// ReservationID is empty without a reservation.
	ReservationID string `json:"reservationId,omitempty"`
	CapacityBlock bool   `json:"capacityBlock,omitempty"`
	// PlacementGroup is the name of the group that the reservation was made in, if any.
	PlacementGroup string `json:"placementGroup,omitempty"`
	// PlacementGroupOwner is that group's account, which [Client.FindOwner] adds. Older states lack it.
	PlacementGroupOwner string `json:"placementGroupOwner,omitempty"`
	// SharedPlacementGroupID is the ID of another account's group. It is empty if that account shares only the reservation.
	SharedPlacementGroupID string `json:"sharedPlacementGroupId,omitempty"`
}

// Previous is an earlier request and the placement that it got.
type Previous struct {
	Request   Request
	Placement Placement
}

// NoCapacityError says that there is nowhere left to put a node group.
type NoCapacityError struct {
	NodeGroup    string
	InstanceType string
	// Reason says what was tried, and what to do.
	Reason string
}

func (e *NoCapacityError) Error() string {
	return fmt.Sprintf("no %s capacity for node group %s: %s", e.InstanceType, e.NodeGroup, e.Reason)
}

// Keep reports whether the placement made for old also suits next. If so,
// nothing changes and AWS need not be asked.
func Keep(old Request, placed Placement, next Request) bool {
	// A paused group holds no room in its reservation, so auto must look again when it resumes.
	pausesOrResumes := old.paused() != next.paused()
	if next.Reservation == spec.AutoReservation && pausesOrResumes {
		return false
	}
	p := Previous{old, placed}
	return p.imageHolds(next) && p.siteHolds(next)
}

func (p *Previous) imageHolds(next Request) bool {
	return p != nil && (p.Request.Image == next.Image || p.Placement.ImageID == next.Image.ID)
}

// siteHolds reports whether the zone and the reservation still suit next.
func (p *Previous) siteHolds(next Request) bool {
	if p == nil || !next.Allows(p.Placement.ZoneID) {
		return false
	}
	if p.Request.Reservation == spec.HoldReservation || next.Reservation == spec.HoldReservation {
		return p.Request.Reservation == next.Reservation && p.Request.Held == next.Held
	}
	if len(p.Request.Spread) > 0 || len(next.Spread) > 0 {
		isLost := func(id string) bool { return !next.Allows(id) }
		return slices.Equal(p.Request.Spread, next.Spread) && !slices.ContainsFunc(p.Placement.ZoneIDs, isLost)
	}
	held := p.Placement.ReservationID
	if held == "" || next.Reservation == "" {
		return held == next.Reservation
	}
	return p.Request.InstanceType == next.InstanceType && (next.Reservation == held || next.Reservation == spec.AutoReservation)
}

// Allows reports whether the group may run in a zone.
func (r Request) Allows(zoneID string) bool {
	_, offered := FindZone(r.Zones, zoneID)
	if len(r.Spread) > 0 { // Auto Scaling has tried each of its zones, so a lack of capacity leaves none.
		return offered && len(r.AvoidZones) == 0 && (r.Spread[0] == spec.AllZones || slices.Contains(r.Spread, zoneID))
	}
	return offered && (r.Zone == "" || r.Zone == zoneID) && !slices.Contains(r.AvoidZones, zoneID)
}

// Place chooses a zone, a reservation and an image. It keeps each part of
// previous that still suits req; previous may be nil. If there is no room
// anywhere, the error is a [*NoCapacityError].
func (c *Client) Place(ctx context.Context, req Request, previous *Previous) (Placement, error) {
	placed, err := c.site(ctx, req, previous)
	if err != nil {
		return Placement{}, err
	}
	if previous.imageHolds(req) {
		placed.ImageID, placed.RootDevice = previous.Placement.ImageID, previous.Placement.RootDevice
		return placed, nil
	}
	image, err := c.Image(ctx, req.Image)
	if err != nil {
		return Placement{}, fmt.Errorf("node group %s: %w", req.NodeGroup, err)
	}
	placed.ImageID, placed.RootDevice = aws.ToString(image.ImageId), aws.ToString(image.RootDeviceName)
	return placed, nil
}

func (c *Client) site(ctx context.Context, req Request, previous *Previous) (Placement, error) {
	if held := req.Held; req.Reservation == spec.HoldReservation {
		return Placement{ZoneID: held.ZoneID, ZoneName: held.ZoneName, ReservationID: held.ReservationID, PlacementGroup: held.PlacementGroup}, nil
	}
	if req.Reservation != "" {
		return c.reservedSite(ctx, req, previous)
	}
	zones := slices.DeleteFunc(slices.Clone(req.Zones), func(z Zone) bool { return !req.Allows(z.ID) })
	switch {
	case len(zones) == 0:
	case len(req.Spread) == 0:
		zone := zones[0]
		if previous != nil {
			old, _ := FindZone(zones, previous.Placement.ZoneID)
			zone = cmp.Or(old, zone)
		}
		return Placement{ZoneID: zone.ID, ZoneName: zone.Name}, nil
	case previous.siteHolds(req):
		return previous.Placement, nil
	default:
		return spanning(zones), nil
	}
	tried := strings.Join(req.AvoidZones, ", ")
	return Placement{}, req.NoCapacity("none in " + tried + ", and no other zone is left; try again later, or reserve capacity")
}

func spanning(zones []Zone) (p Placement) {
	slices.SortFunc(zones, func(a, b Zone) int { return strings.Compare(a.ID, b.ID) })
	for _, zone := range zones {
		p.ZoneIDs, p.ZoneNames = append(p.ZoneIDs, zone.ID), append(p.ZoneNames, zone.Name)
	}
	p.ZoneID, p.ZoneName = zones[0].ID, zones[0].Name
	return p
}

func (c *Client) reservedSite(ctx context.Context, req Request, previous *Previous) (Placement, error) {
	candidates, err := c.Reservations(ctx, req.Reservation, req.InstanceType)
	if err != nil {
		return Placement{}, err
	}
	// The group's own nodes may be what fills the reservation, so while it has any, the free count is not trusted.
	ours := 0
	if previous != nil && !previous.Request.paused() {
		ours = req.Count
	}
	previousStillServes := func(r Reservation) bool {
		return r.ID == previous.Placement.ReservationID && r.refuse(req, ours, time.Now()) == nil
	}
	if previous.siteHolds(req) && slices.ContainsFunc(candidates, previousStillServes) {
		return previous.Placement, nil
	}
	r, refused := c.Choose(req, candidates, nil)
	switch {
	case refused == nil:
		zone, _ := FindZone(req.Zones, cmp.Or(r.Zone.ID, r.Zone.Name))
		return Placement{
			ZoneID: zone.ID, ZoneName: zone.Name, ReservationID: r.ID, CapacityBlock: r.Block, PlacementGroup: r.placementGroup(),
		}, nil
	case refused.Full:
		return Placement{}, req.NoCapacity("capacityReservation " + req.Reservation + " " + refused.Why + "; " + refused.Fix)
	}
	return Placement{}, fmt.Errorf("node group %s: %w", req.NodeGroup, spec.Problems{{
		Key: "capacityReservation", Value: req.Reservation, Message: refused.Why, Fix: refused.Fix,
	}})
}

// NoCapacity returns the request's [*NoCapacityError].
func (r Request) NoCapacity(reason string) error {
	return &NoCapacityError{NodeGroup: r.NodeGroup, InstanceType: r.InstanceType, Reason: reason}
}
