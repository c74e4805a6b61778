package provider

import (
	"context"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"github.com/efastack/efastack/internal/framework"
	"github.com/efastack/efastack/internal/nodes/hold"
)

// A hold is made first and must be cancelled first, which no one resource can do. So the Hold only makes and changes
// a stack's reservations, and a HoldRelease cancels them when it is deleted. There is one after each group's nodes.
// For an up that ends before those, there is one beside the cluster, and one before the Hold itself.
const (
	holdType        = "efastack:index:Hold"
	holdReleaseType = "efastack:index:HoldRelease"
)

// HoldsArgs says what to hold. It is for efastack's own packages.
type HoldsArgs struct {
	Request hold.Request
	// Tags take the place of the request's.
	Tags pulumi.StringMap
	// Listed are the stack's holds as they are now. A diff cannot ask AWS, and must see one that has ended.
	Listed []hold.Reservation
}

// Holds is a stack's Capacity Reservations. It is for efastack's own packages.
type Holds struct {
	resource pulumi.Resource
	release  holdReleaseInputs
	// held lacks the groups whose hold a preview cannot know.
	held hold.Result
}

type holdInputs struct {
	Account Account `json:"account"`
	hold.Owner
	hold.Request
	Listed []hold.Reservation `json:"listed,omitempty"`
}

type holdState = framework.State[holdInputs, hold.Result]

// NewHolds returns once every hold is had. Declare the rest of the stack after that, but make nothing else depend on
// it. It is for efastack's own packages.
func (h *Home) NewHolds(ctx *pulumi.Context, name string, args HoldsArgs, opts ...pulumi.ResourceOption) (*Holds, error) {
	owner := hold.Owner{Stack: h.identity.Stack, StackID: h.StackID}
	holds := &Holds{release: holdReleaseInputs{Account: h.identity.Account, Owner: owner}}
	after := func(r pulumi.Resource) []pulumi.ResourceOption {
		return append(slices.Clone(opts), pulumi.DependsOn([]pulumi.Resource{r}))
	}
	last := holds.release
	last.PlacementGroups = true
	release, err := framework.Register(ctx, holdReleaseType, name, last, nil, after(h.Resource))
	if err != nil {
		return nil, err
	}
	in := holdInputs{Account: h.identity.Account, Owner: owner, Request: args.Request, Listed: args.Listed}
	r, err := framework.Register(ctx, holdType, name, in, pulumi.Map{"tags": args.Tags}, after(release))
	if err != nil {
		return nil, err
	}
	awaited, err := internals.UnsafeAwaitOutput(ctx.Context(), framework.Pick(r, func(held hold.Result) hold.Result { return held }))
	holds.resource = r
	holds.held, _ = awaited.Value.(hold.Result)
	return holds, err
}

// IDs returns the reservations' IDs.
func (h *Holds) IDs() []string { return h.held.IDs() }

// NewRelease declares a resource whose deletion cancels all of the stack's holds.
func (h *Holds) NewRelease(ctx *pulumi.Context, name string, opts ...pulumi.ResourceOption) error {
	_, err := framework.Register(ctx, holdReleaseType, name, h.release, nil, opts)
	return err
}

// NewGroupRelease declares a resource that follows a node group's Auto Scaling group. It shrinks the group's hold to
// count once the surplus nodes have gone, and its deletion cancels the hold.
func (h *Holds) NewGroupRelease(
	ctx *pulumi.Context, name, group string, count int, scalingGroup pulumi.StringInput, opts ...pulumi.ResourceOption,
) error {
	in := h.release
	in.NodeGroup, in.ReservationID, in.Count = group, h.held[group].ReservationID, count
	_, err := framework.Register(ctx, holdReleaseType, name, in, pulumi.Map{"autoScalingGroup": scalingGroup}, opts)
	return err
}

var holdKind = framework.Kind[holdInputs, hold.Result]{
	Compare: func(old holdState, next holdInputs, changed []string) ([]string, error) {
		changed = slices.DeleteFunc(changed, func(key string) bool { return key == "listed" })
		if !old.Inputs.Settled(old.Result, next.Listed) {
			changed = append(changed, "listed")
		}
		return changed, nil
	},
	ReadOnly: true,
	Apply: func(ctx context.Context, c framework.Call, old *holdState, in holdInputs) (hold.Result, error) {
		if old == nil {
			old = &holdState{}
		}
		cfg, err := in.Account.connect(ctx, c)
		if err != nil {
			return nil, err
		}
		client := hold.New(cfg, in.Owner, c.Note)
		if !c.Preview {
			return client.Acquire(ctx, in.Request, old.Inputs.Request, old.Result)
		}
		listed, err := client.List(ctx, old.Result.IDs()...)
		return in.Plan(old.Result, listed), err
	},
}

type holdReleaseInputs struct {
	Account Account `json:"account"`
	hold.Owner
	// PlacementGroups is set on the one that is deleted last, after the nodes have terminated.
	PlacementGroups bool `json:"placementGroups,omitempty"`
	// The rest are set on a node group's. ReservationID is empty while that is paused.
	NodeGroup     string `json:"nodeGroup,omitempty"`
	ReservationID string `json:"reservationId,omitempty"`
	Count         int    `json:"count,omitempty"`
}

type holdReleaseState = framework.State[holdReleaseInputs, struct{}]

var holdReleaseKind = framework.Kind[holdReleaseInputs, struct{}]{
	Apply: func(ctx context.Context, c framework.Call, _ *holdReleaseState, in holdReleaseInputs) (none struct{}, err error) {
		if in.ReservationID == "" {
			return none, nil
		}
		cfg, err := in.Account.connect(ctx, c)
		if err != nil {
			return none, err
		}
		return none, hold.New(cfg, in.Owner, c.Note).Trim(ctx, in.ReservationID, in.Count)
	},
	Remove: func(ctx context.Context, c framework.Call, old holdReleaseState) error {
		in := old.Inputs
		cfg, err := in.Account.connect(ctx, c)
		if err != nil {
			return err
		}
		client := hold.New(cfg, in.Owner, c.Note)
		if in.PlacementGroups {
			return client.Remove(ctx)
		}
		// A failure here would keep the nodes and the cluster running too. The last release tries again, and can fail.
		if err := client.Release(ctx, in.NodeGroup, in.ReservationID); err != nil {
			c.Note("a hold may go on billing: " + err.Error())
		}
		return ctx.Err()
	},
}
