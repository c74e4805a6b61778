package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"k8s.io/client-go/rest"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/kube"
	"github.com/efastack/efastack/internal/usage"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/spec"
)

// lookTimeout bounds the listings behind a screen. What has not come by then is unknown.
const lookTimeout = 15 * time.Second

// The parts of an [Overview]. docs/status.md describes their fields.
type (
	// ClusterStatus is an EKS control plane.
	ClusterStatus = usage.Cluster
	// GroupStatus is a node group, with its size, reservation and nodes.
	GroupStatus = usage.Group
	// NodeStatus is one instance of a node group, with its devices.
	NodeStatus = usage.Node
	// ReservationStatus is a hold, a Capacity Reservation or a Capacity Block.
	ReservationStatus = usage.Reservation
	// Unknown says why each part of an Overview could not be read.
	Unknown = usage.Unknown
)

// OverviewOptions tunes Overview.
type OverviewOptions struct {
	// Spec and ID are as in [DestroyOptions]. They say where to look if there is no state.
	Spec spec.Spec
	ID   string
	// Devices also asks the Kubernetes API about each node. Without it, and for a lost stack, only AWS is asked.
	Devices bool
}

// Overview is what exists of a stack now, and what that costs.
type Overview struct {
	// Name, ID, GuestOf and Part are as in [Summary].
	Name    string `json:"name"`
	ID      string `json:"id,omitzero"`
	GuestOf string `json:"guestOf,omitzero"`
	Part    string `json:"part,omitzero"`
	// Status is live, lost, or empty for a state of which the account has nothing. It is unknown if the tags could not be read.
	Status  Status    `json:"status"`
	Account string    `json:"account"`
	Region  string    `json:"region"`
	Created time.Time `json:"created,omitzero"`
	// Expires is zero for never, unless Unknown says otherwise.
	Expires time.Time `json:"expires,omitzero"`
	// Keep is one of its resources that has the tag efastack:keep, so that it is never reaped.
	Keep string `json:"keep,omitzero"`
	// Unfinished says that its last up is still running, or did not succeed. Only a stack with a ttl records that.
	Unfinished bool `json:"unfinished,omitzero"`
	// Interrupted says that an operation is in flight or was killed. After a kill, destroy with Recover.
	Interrupted bool `json:"interrupted,omitzero"`

	// Cluster is nil if there is none.
	Cluster *ClusterStatus `json:"cluster"`
	// NATGateways is nil if they could not be listed.
	NATGateways *int          `json:"natGateways"`
	NodeGroups  []GroupStatus `json:"nodeGroups"`
	// Cost is of what runs now. CostUntilExpiry is nil if that is unknown, or if the stack has no time of expiry ahead.
	Cost            *Cost    `json:"cost"`
	CostUntilExpiry *float64 `json:"costUntilExpiry"`
	// Outputs are the program's, with "[secret]" in place of each secret.
	Outputs map[string]any `json:"outputs,omitzero"`
	// Resources are those in the state, as a destroy would delete them.
	Resources []Change `json:"-"`
	Unknown   Unknown  `json:"unknown"`
	// Others are the further clusters of a program that has several. Each has a cost of its own.
	Others []Overview `json:"others,omitzero"`
}

// Overview reads the state and lists the account, and changes neither. It works on a stack that is half made or half
// destroyed, and finds a lost one by its tags. A listing that fails is no error: see [Overview.Unknown]. If neither the
// backend nor the account has the stack, the error is [ErrNoStack].
func (s *Stack) Overview(ctx context.Context, opts OverviewOptions) (Overview, error) {
	st, err := s.load(ctx)
	if err != nil {
		return Overview{}, err
	}
	return s.overviewOf(ctx, st, opts)
}

func (s *Stack) overviewOf(ctx context.Context, st stored, opts OverviewOptions) (Overview, error) {
	if !st.hasRecord() || opts.ID != "" && !st.hasID(opts.ID) {
		return s.lostOverview(ctx, st, opts)
	}
	var parts []Overview
	for _, record := range st.record.All() {
		cfg, err := awsconfig.LoadIn(ctx, record.Account.ID, record.Account.Identity, s.env)
		if err != nil {
			return Overview{}, err
		}
		parts = append(parts, s.look(ctx, cfg, st, record, opts.Devices, func(ctx context.Context) (cleanup.FoundStack, error) {
			return cleanup.New(cfg, cleanup.Options{Owners: s.owners}).Identify(ctx, record.Stack)
		}))
	}
	o := parts[0]
	o.Outputs, o.Resources = st.shownOutputs(), st.deletions()
	o.Interrupted = len(st.deployment.PendingOperations) > 0 || s.pulumi.killed.Load()
	o.Others = append(o.Others, parts[1:]...)
	return o, ctx.Err()
}

// lostOverview is for a stack that no state describes.
func (s *Stack) lostOverview(ctx context.Context, st stored, opts OverviewOptions) (Overview, error) {
	none := fmt.Errorf("%w: %s (see `efastack list`, and `pulumi whoami -v` for the backend)", ErrNoStack, s.name)
	if st.exists && !st.hasRecord() {
		none = fmt.Errorf("%w: %s is not up", ErrNoStack, s.name)
	}
	cfg, account, err := s.connect(ctx, stored{}, opts.Spec)
	var found cleanup.FoundStack
	if err == nil {
		listing, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		found, err = cleanup.New(cfg, cleanup.Options{Owners: s.owners}).Identify(listing, s.targetOf(opts.Spec, opts.ID))
	}
	switch {
	case ctx.Err() != nil:
		return Overview{}, ctx.Err()
	case errors.Is(err, cleanup.ErrBadScope):
		return Overview{}, fmt.Errorf("%w; the account has others of that name", none)
	case err != nil:
		return Overview{}, fmt.Errorf("%w; the account could not be searched for it: %w", none, err)
	case !found.Exists:
		return Overview{}, none
	}
	record := provider.Record{Account: account, Stack: found.Stack}
	o := s.look(ctx, cfg, stored{}, record, false, func(context.Context) (cleanup.FoundStack, error) { return found, nil })
	o.Status = StatusLost
	return o, ctx.Err()
}

// look describes one stack in AWS. identify reads its tags.
func (s *Stack) look(
	ctx context.Context, cfg aws.Config, st stored, record provider.Record, devices bool, identify func(context.Context) (cleanup.FoundStack, error),
) Overview {
	target := record.Stack
	listing, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	var found cleanup.FoundStack
	var unread error
	var beside sync.WaitGroup
	beside.Go(func() { found, unread = identify(listing) })
	u := usage.Read(listing, cfg, target, st.plans())
	cost := u.Cost(ctx, pricing.New(cfg))
	if devices {
		u.AddDevices(ctx, cfg, func(ctx context.Context) (*rest.Config, error) {
			if st.withoutKubernetes(target.Name) {
				return nil, errors.New("the stack has fabric.kubernetes: false, so its Kubernetes API was not asked")
			}
			return kube.Connect(ctx, cfg, cmp.Or(target.ExistingCluster, spec.ClusterName(target.Name)), target.VPC)
		})
	}
	beside.Wait()

	o := Overview{
		Name: s.name, ID: target.ID, GuestOf: target.ExistingCluster, Status: StatusLive, Account: record.Account.ID, Region: cfg.Region,
		Created: cmp.Or(found.Created, target.Created), Expires: found.Expires, Keep: found.Keep,
		Unfinished: !found.Expires.IsZero() && found.Began.After(found.Ended),
		Cluster:    u.Cluster, NodeGroups: u.Groups, Cost: cost, CostUntilExpiry: untilExpiry(cost, found), Unknown: u.Unknown,
	}
	if target.Name != s.Name() {
		o.Part = target.Name
	}
	if u.Unknown.NATGateways == "" {
		o.NATGateways = new(len(u.NATGateways))
	}
	if o.Unknown.Expiry = usage.Why(unread); unread != nil {
		o.Status = StatusUnknown
	} else if !found.Exists {
		o.Status = StatusEmpty
	}
	return o
}

// untilExpiry is nil for a stack that reap would never take, or would take now.
func untilExpiry(cost *Cost, found cleanup.FoundStack) *float64 {
	left := time.Until(found.Expires)
	if cost == nil || found.Keep != "" || left <= 0 {
		return nil
	}
	return pricing.Over(cost.Hourly, left)
}

// costNow prices what runs of the state's first stack. It has a line for each node group, even one with no nodes.
func (st stored) costNow(ctx context.Context, cfg aws.Config, prices *pricing.Client) *Cost {
	listing, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	return usage.Read(listing, cfg, st.record.Stack, st.plans()).Cost(ctx, prices)
}
