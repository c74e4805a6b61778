package driver

import (
	"context"
	"errors"
	"io"
	"path"
	"time"

	"github.com/efastack/efastack/internal/fleet"
	"github.com/efastack/efastack/spec"
)

// ListOptions says where to look for stacks.
type ListOptions struct {
	// Dir, Env and Progress are as in [Options].
	Dir      string
	Env      map[string]string
	Progress io.Writer
	// Regions are searched by tag, besides those of the backend's stacks. The default is the environment's.
	Regions []string
	// Repositories, as OWNER/NAME in lower case, identify the pull request of a stack whose name had to be
	// shortened and so lacks the repository.
	Repositories []string
}

// Status says how the backend's and the account's views of a stack compare.
type Status string

// The statuses of a stack.
const (
	StatusLive      = Status(fleet.Live)      // in the backend and in the account
	StatusUpdating  = Status(fleet.Updating)  // the backend says so; only Pulumi Cloud can
	StatusLost      = Status(fleet.Lost)      // in the account alone: its state is lost, or in another backend
	StatusEmpty     = Status(fleet.Empty)     // in the backend alone
	StatusElsewhere = Status(fleet.Elsewhere) // in an account that these credentials are not for
	StatusAmbiguous = Status(fleet.Ambiguous) // it has no ID, and its name is also another stack's
	StatusUnknown   = Status(fleet.Unknown)   // its state or its region could not be read
)

// Summary is one stack in a listing.
type Summary struct {
	Name string `json:"name"`
	// ID distinguishes stacks with the same name. It is empty for a stack that was created before stacks had IDs.
	ID      string `json:"id,omitzero"`
	Status  Status `json:"status"`
	Account string `json:"account,omitzero"`
	Region  string `json:"region,omitzero"`
	// Nodes counts the node groups' instances that are starting or running.
	Nodes   int       `json:"nodes"`
	Created time.Time `json:"created,omitzero"`
	// Expires is zero for never.
	Expires     time.Time `json:"expires,omitzero"`
	Repository  string    `json:"repository,omitzero"`
	PullRequest int       `json:"pullRequest,omitzero"`
	// Keep is one of its resources that has the tag efastack:keep.
	Keep string `json:"keep,omitzero"`
	// GuestOf is the existing cluster of a stack that has only node groups.
	GuestOf string `json:"guestOf,omitzero"`
	// Part is the stack's name in AWS, if that is not Name: it is one of the named clusters of a program.
	Part string `json:"part,omitzero"`
	// Cost is of what runs now. List always sets it; Reap does for the stacks that it shows before it destroys any.
	Cost *Cost `json:"cost,omitzero"`
	// CostUntilExpiry is nil if the cost is unknown, or if the stack has no time of expiry ahead.
	CostUntilExpiry *float64 `json:"costUntilExpiry,omitzero"`
}

// List returns every stack that the backend or the account's tags know of, by name. If some could
// not be read, it returns the listing with the error.
func List(ctx context.Context, opts ListOptions) ([]Summary, error) {
	b, err := opts.open(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = b.close() }()
	stacks, err := fleet.List(ctx, opts.where(b))
	fleet.Price(ctx, stacks)
	summaries := make([]Summary, len(stacks))
	for i, s := range stacks {
		summaries[i], err = summarize(s), errors.Join(err, s.Unreadable)
	}
	return summaries, err
}

func summarize(s *fleet.Stack) Summary {
	part := s.Record.Stack.Name
	if part == path.Base(s.Name) {
		part = ""
	}
	return Summary{
		GuestOf: s.Cluster(), Part: part,
		Name: s.Name, ID: s.ID, Status: Status(s.Status), Account: s.Account, Region: s.Region,
		Nodes: s.Found.Nodes, Created: s.Found.Created, Expires: s.Found.Expires, Keep: s.Found.Keep,
		Repository: s.PullRequest.Repository, PullRequest: s.PullRequest.Number,
		Cost: s.Cost, CostUntilExpiry: untilExpiry(s.Cost, s.Found),
	}
}

func (o ListOptions) open(ctx context.Context) (backend, error) {
	for _, region := range o.Regions {
		if err := (spec.Spec{Region: region}).Validate(); err != nil {
			return backend{}, err
		}
	}
	return openBackend(ctx, o.Dir, o.Env)
}

func (o ListOptions) where(b backend) fleet.Where {
	return fleet.Where{Backend: fleetBackend{b}, Env: b.env, Regions: o.Regions, Repositories: o.Repositories}
}

// fleetBackend is a backend as package fleet reads it.
type fleetBackend struct{ backend }

func (b fleetBackend) Stacks(ctx context.Context) ([]fleet.Entry, error) {
	listed, err := b.listStacks(ctx)
	entries := make([]fleet.Entry, len(listed))
	for i, s := range listed {
		entries[i] = fleet.Entry{Name: s.Name, Project: projectOf(s.Name), Updating: s.UpdateInProgress}
	}
	return entries, err
}

func (b fleetBackend) State(ctx context.Context, stack string) (fleet.State, error) {
	st, err := b.export(ctx, stack)
	return st.forFleet(), explain(stack, err)
}

func (st stored) forFleet() fleet.State {
	return fleet.State{
		Record: st.record, HasResources: len(st.deployment.Resources) > 0, HasPending: len(st.deployment.PendingOperations) > 0, Plans: st.plans(),
	}
}
