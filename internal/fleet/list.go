package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/sync/errgroup"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/pullrequest"
	"github.com/efastack/efastack/internal/usage"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/spec"
)

// parallelReads bounds the pulumi processes that read states.
const parallelReads = 4

// Backend is a Pulumi backend.
type Backend interface {
	// Stacks lists the stacks of every project.
	Stacks(ctx context.Context) ([]Entry, error)
	State(ctx context.Context, stack string) (State, error)
}

// Entry is a line of a backend's listing.
type Entry struct {
	Name, Project string
	// Updating is known only to Pulumi Cloud.
	Updating bool
}

// State is what a listing needs of a stack's state.
type State struct {
	Record provider.Record
	// HasPending says that some operations were cut short.
	HasResources, HasPending bool
	// Plans are its node groups.
	Plans []usage.Plan
}

// HasRecord reports whether the state says where its stack lives.
func (s State) HasRecord() bool { return s.Record.Account.ID != "" }

// Status says how the backend's and the account's views of a stack compare. Package driver documents each.
type Status string

// The statuses of a stack.
const (
	Live      Status = "live"
	Updating  Status = "updating"
	Lost      Status = "lost"
	Empty     Status = "empty"
	Elsewhere Status = "elsewhere"
	Ambiguous Status = "ambiguous"
	Unknown   Status = "unknown"
)

// Stack is a stack in a listing, with both views of it.
type Stack struct {
	Name, ID        string
	Status          Status
	Account, Region string
	PullRequest     pullrequest.Ref

	// State is the backend's view, or Unreadable says why there is none.
	State
	Unreadable error
	// Found is the account's view, and Config what it was seen with.
	Found  cleanup.FoundStack
	Config aws.Config
	// Cost is nil until [Price] sets it.
	Cost *pricing.Cost
}

// Stored returns a stack that only the backend is known to have so far.
func Stored(name string, state State) *Stack {
	record := state.Record
	return &Stack{Name: name, ID: record.Stack.ID, Status: Empty, Account: record.Account.ID, Region: record.Account.Region, State: state}
}

// See sets the account's view of the stack.
func (s *Stack) See(found cleanup.FoundStack) {
	s.Found, s.ID = found, cmp.Or(s.ID, found.ID)
	if contradicts(s.Record.Stack, found) {
		s.Status = Ambiguous
	}
}

// Region is one account's region, and the stacks that its tags show.
type Region struct {
	Identity awsconfig.Identity
	Account  string
	Config   aws.Config
	Stacks   []cleanup.FoundStack
	Err      error
}

func (r *Region) scan(ctx context.Context, env awsconfig.Env) {
	if r.Config, r.Err = awsconfig.Load(ctx, r.Identity, env); r.Err != nil {
		return
	}
	caller, err := awsconfig.Caller(ctx, r.Config)
	if r.Account, r.Err = caller.AccountID, err; err == nil {
		r.Stacks, r.Err = Scan(ctx, r.Config)
	}
}

type regions []*Region

func (rs *regions) add(id awsconfig.Identity) {
	if !slices.ContainsFunc(*rs, func(r *Region) bool { return r.Identity == id }) {
		*rs = append(*rs, &Region{Identity: id})
	}
}

func (rs regions) scan(ctx context.Context, env awsconfig.Env) {
	var scans sync.WaitGroup
	for _, r := range rs {
		scans.Go(func() { r.scan(ctx, env) })
	}
	scans.Wait()
}

func (rs regions) haveStackOf(pulumiStack string) bool {
	named := func(found cleanup.FoundStack) bool { return MayHold(pulumiStack, found.Name) }
	return slices.ContainsFunc(rs, func(r *Region) bool { return slices.ContainsFunc(r.Stacks, named) })
}

// Where says where to look for stacks, as driver.ListOptions does.
type Where struct {
	Backend               Backend
	Env                   awsconfig.Env
	Regions, Repositories []string
}

// List returns every stack that the backend or the regions' tags know of, by name. If a region could
// not be read, it returns the listing with the error.
func List(ctx context.Context, where Where) ([]*Stack, error) {
	entries, err := where.Backend.Stacks(ctx)
	if err != nil {
		return nil, err
	}
	stacks := where.readStates(ctx, entries, func(e Entry) bool { return e.Project == spec.Project })
	searched := where.regionsOf(ctx, stacks)
	searched.scan(ctx, where.Env)

	// Another project's stack is read only if the account has one of its name: a backend may hold thousands.
	mayBeOurs := func(e Entry) bool { return e.Project != spec.Project && searched.haveStackOf(e.Name) }
	scanned := len(searched)
	for _, s := range where.readStates(ctx, entries, mayBeOurs) {
		if s.Region != "" {
			searched.add(s.Record.Account.Identity)
		}
		if s.Region != "" || s.Unreadable != nil {
			stacks = append(stacks, s)
		}
	}
	searched[scanned:].scan(ctx, where.Env)
	for _, r := range searched {
		err = errors.Join(err, r.Err)
	}
	stacks = Match(stacks, searched)
	for _, s := range stacks {
		s.PullRequest = pullrequest.Of(path.Base(s.Name), where.Repositories...)
	}
	return stacks, err
}

// regionsOf returns the regions to search. A stack's recorded identity goes first, because it may be the only one
// that can see the stack's cluster.
func (w Where) regionsOf(ctx context.Context, stored []*Stack) (all regions) {
	for _, s := range stored {
		if s.Region != "" {
			all.add(s.Record.Account.Identity)
		}
	}
	for _, name := range w.Regions {
		all.add(awsconfig.Identity{Region: spec.Spec{Region: name}.WithDefaults().Region})
	}
	if len(w.Regions) > 0 {
		return all
	}
	// An environment with no region is an error only if there is nowhere else to look.
	if cfg, err := awsconfig.Load(ctx, awsconfig.Identity{}, w.Env); len(all) == 0 || !errors.Is(err, awsconfig.ErrNoRegion) {
		all.add(awsconfig.Identity{Region: cfg.Region})
	}
	return all
}

func (w Where) readStates(ctx context.Context, entries []Entry, wanted func(Entry) bool) []*Stack {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !wanted(e) })
	stacks := make([][]*Stack, len(entries))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, entry := range entries {
		reads.Go(func() error {
			stacks[i] = w.readState(ctx, entry)
			return nil
		})
	}
	_ = reads.Wait()
	return slices.Concat(stacks...)
}

// readState returns a stack for each cluster in the state, and one for a state that has none.
func (w Where) readState(ctx context.Context, entry Entry) (stacks []*Stack) {
	state, err := w.Backend.State(ctx, entry.Name)
	if err != nil {
		return []*Stack{{Name: entry.Name, Status: Unknown, Unreadable: fmt.Errorf("read the state of stack %s: %w", entry.Name, err)}}
	}
	for _, state.Record = range append([]provider.Record{state.Record}, state.Record.Others...) {
		s := Stored(entry.Name, state)
		if entry.Updating {
			s.Status = Updating
		}
		stacks = append(stacks, s)
	}
	return stacks
}
