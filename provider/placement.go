package provider

import (
	"context"
	"errors"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/internal/framework"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/spec"
)

const placementType = "efastack:index:Placement"

// PlacementArgs says what a node group needs.
//
// Deprecated: it was exported only for efastack's own packages. It keeps working.
type PlacementArgs struct {
	Account Account
	Request capacity.Request
	// Holds is needed if the request is for a hold.
	Holds *Holds
}

// Placement is a node group's zone, reservation and image. They are chosen once and kept in state,
// so that neither a new image nor a reservation that our own nodes have filled changes the stack.
type Placement struct {
	pulumi.Resource
	// ZoneID, such as usw2-az1, means the same place in every account; ZoneName is this account's name for it.
	ZoneID, ZoneName pulumi.StringOutput
	// ZoneIDs and ZoneNames are all of the group's zones. The two above are the first.
	ZoneIDs, ZoneNames pulumi.StringArrayOutput
	// ImageID is the AMI, and RootDevice its root volume's device name.
	ImageID, RootDevice pulumi.StringOutput
	// ReservationID is empty without a reservation.
	ReservationID pulumi.StringOutput
	// CapacityBlock says that the reservation is a Capacity Block.
	CapacityBlock pulumi.BoolOutput
	// PlacementGroup is the group that the reservation was made in, if any.
	PlacementGroup pulumi.StringOutput
	// SharedPlacementGroup says that another account owns that group, so that its name means nothing in this one.
	SharedPlacementGroup pulumi.BoolOutput

	account       Account
	sharedGroupID pulumi.StringOutput
}

type placementInputs struct {
	Account Account          `json:"account"`
	Request capacity.Request `json:"request"`
}

type placementState = framework.State[placementInputs, capacity.Placement]

// NewPlacement declares a node group's placement.
//
// Deprecated: it was exported only for efastack's own packages. It keeps working.
func NewPlacement(ctx *pulumi.Context, name string, args PlacementArgs, opts ...pulumi.ResourceOption) (*Placement, error) {
	in, late := placementInputs{args.Account, args.Request}, pulumi.Map{}
	if in.Request.Reservation == spec.HoldReservation {
		if args.Holds == nil {
			return nil, errors.New("a Placement for a hold needs PlacementArgs.Holds")
		}
		held, known := args.Holds.held[in.Request.NodeGroup]
		if in.Request.Held = held; !known { // Only an up can tell which zone has room.
			late["toBeHeld"] = pulumi.UnsafeUnknownOutput(nil)
		}
		// The placement group is then deleted after the nodes.
		opts = append(slices.Clone(opts), pulumi.DependsOn([]pulumi.Resource{args.Holds.resource}))
	}
	r, err := framework.Register(ctx, placementType, name, in, late, opts)
	if err != nil {
		return nil, err
	}
	text := func(part func(capacity.Placement) string) pulumi.StringOutput {
		return framework.Pick(r, part).(pulumi.StringOutput)
	}
	zones := func(parts func(capacity.Placement) (first string, all []string)) pulumi.StringArrayOutput {
		return framework.Pick(r, func(p capacity.Placement) []string {
			first, all := parts(p)
			if len(all) == 0 {
				return []string{first}
			}
			return all
		}).(pulumi.StringArrayOutput)
	}
	return &Placement{
		Resource:       r,
		ZoneID:         text(func(p capacity.Placement) string { return p.ZoneID }),
		ZoneName:       text(func(p capacity.Placement) string { return p.ZoneName }),
		ZoneIDs:        zones(func(p capacity.Placement) (string, []string) { return p.ZoneID, p.ZoneIDs }),
		ZoneNames:      zones(func(p capacity.Placement) (string, []string) { return p.ZoneName, p.ZoneNames }),
		ImageID:        text(func(p capacity.Placement) string { return p.ImageID }),
		RootDevice:     text(func(p capacity.Placement) string { return p.RootDevice }),
		ReservationID:  text(func(p capacity.Placement) string { return p.ReservationID }),
		PlacementGroup: text(func(p capacity.Placement) string { return p.PlacementGroup }),
		CapacityBlock:  framework.Pick(r, func(p capacity.Placement) bool { return p.CapacityBlock }).(pulumi.BoolOutput),
		SharedPlacementGroup: framework.Pick(r, func(p capacity.Placement) bool {
			return p.PlacementGroupOwner != "" && p.PlacementGroupOwner != args.Account.ID
		}).(pulumi.BoolOutput),
		account:       args.Account,
		sharedGroupID: text(func(p capacity.Placement) string { return p.SharedPlacementGroupID }),
	}, nil
}

var placementKind = framework.Kind[placementInputs, capacity.Placement]{
	Compare: func(old placementState, next placementInputs, changed []string) ([]string, error) {
		switch {
		case !capacity.Keep(old.Inputs.Request, old.Result, next.Request):
			return changed, nil
		case old.Result.NeedsOwner():
			return []string{"placementGroupOwner"}, nil
		}
		return nil, nil
	},
	ReadOnly: true,
	Apply: func(ctx context.Context, c framework.Call, old *placementState, in placementInputs) (capacity.Placement, error) {
		cfg, err := in.Account.connect(ctx, c)
		if err != nil {
			return capacity.Placement{}, err
		}
		client := capacity.New(cfg)
		if old != nil && capacity.Keep(old.Inputs.Request, old.Result, in.Request) {
			// Choosing again would move the nodes off a reservation that has ended.
			return client.FindOwner(ctx, old.Result, in.Account.ID)
		}
		var previous *capacity.Previous
		if old != nil {
			previous = &capacity.Previous{Request: old.Inputs.Request, Placement: old.Result}
		}
		placed, err := client.Place(ctx, in.Request, previous)
		if err != nil {
			return placed, err
		}
		if in.Request.Held.PlacementGroup != "" {
			placed.PlacementGroupOwner = in.Account.ID
		}
		return client.FindOwner(ctx, placed, in.Account.ID)
	},
}
