package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/fleet"
	"github.com/efastack/efastack/spec"
)

// ReapOptions tunes Reap.
type ReapOptions struct {
	ListOptions
	// Closed reports whether a pull request is closed. It is called from several goroutines. If it is
	// nil, only expiry counts.
	Closed func(ctx context.Context, repository string, number int) (bool, error)
	// DryRun evaluates the stacks and changes nothing.
	DryRun bool
	// Confirm, if set, is shown the stacks that are due before any is destroyed. Its error stops Reap.
	Confirm func([]Reaped) error
	// Parallel is how many stacks are destroyed at once. The default is 4.
	Parallel int
	// KeepLost spares the stacks that this backend has no state for.
	KeepLost bool
	// ForceUnlockAfter breaks a lock that is older than this, although its owner cannot be proved
	// dead, as on a CI runner that is gone. The default is never.
	ForceUnlockAfter time.Duration
}

// Outcome is what Reap did with a stack.
type Outcome string

// The outcomes of Reap.
const (
	Destroyed    = Outcome(fleet.Destroyed)
	WouldDestroy = Outcome(fleet.WouldDestroy)
	Kept         = Outcome(fleet.Kept)
	Failed       = Outcome(fleet.Failed) // it could not be evaluated, or not destroyed
)

// Reaped is a stack, and what became of it.
type Reaped struct {
	Summary
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason"`
	// Spent is an estimate of what a destroyed stack has cost in all. Of a program's several clusters, the first has the whole.
	Spent *Spending `json:"spent,omitzero"`
}

// Reap destroys the stacks that have expired or whose pull request is closed. It never touches one
// that has no expiry, has the keep tag, or is being updated. It takes guests before the stack whose cluster has
// their nodes, and keeps that stack while any of them stays. One failure stops nothing else: Reap
// returns every stack's outcome, with all the errors.
func Reap(ctx context.Context, opts ReapOptions) ([]Reaped, error) {
	b, err := opts.open(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = b.close() }()
	stacks, unlisted := fleet.List(ctx, opts.where(b))
	policy := fleet.Policy{Closed: opts.Closed, DryRun: opts.DryRun, KeepLost: opts.KeepLost, ForceUnlockAfter: opts.ForceUnlockAfter}
	decisions := make([]fleet.Decision, len(stacks))
	for i, listed := range stacks {
		decisions[i] = policy.Evaluate(ctx, listed, time.Now())
	}
	fleet.HoldBack(stacks, decisions)
	if opts.DryRun || opts.Confirm != nil {
		var due []*fleet.Stack
		for i, s := range stacks {
			if decisions[i].Outcome == fleet.WouldDestroy {
				due = append(due, s)
			}
		}
		fleet.Price(ctx, due)
	}
	results, errs := outcomes(stacks, decisions)
	due := slices.DeleteFunc(slices.Clone(results), func(r Reaped) bool { return r.Outcome != WouldDestroy })
	if opts.DryRun || len(due) == 0 {
		return results, errors.Join(unlisted, errs)
	}
	if opts.Confirm != nil {
		if err := opts.Confirm(due); err != nil {
			return nil, err
		}
	}

	var writing sync.Mutex
	spent := make([]*Spending, len(stacks))
	progress := cmp.Or(opts.Progress, io.Discard)
	// Guests go first. One that is still there afterwards holds its host back.
	for _, guests := range []bool{true, false} {
		var destroys errgroup.Group
		destroys.SetLimit(cmp.Or(opts.Parallel, 4))
		for _, together := range dueStates(stacks, decisions, guests) {
			name := stacks[together[0]].Name
			s := b.handle(name, labelled{name, progress, &writing})
			destroys.Go(func() error {
				decision := s.reap(ctx, stacks[together[0]], policy, func(total Spending) { spent[together[0]] = &total })
				for _, i := range together {
					decisions[i] = decision
				}
				return nil
			})
		}
		_ = destroys.Wait()
		fleet.HoldBack(stacks, decisions)
	}
	results, errs = outcomes(stacks, decisions)
	for i := range results {
		// What was shown before the destroys is no longer what runs.
		results[i].Spent, results[i].Cost, results[i].CostUntilExpiry = spent[i], nil, nil
	}
	return results, errors.Join(unlisted, errs)
}

// dueStates returns the indexes of the stacks that are due, grouped by state: those states that have a guest, or
// those that have none.
func dueStates(stacks []*fleet.Stack, decisions []fleet.Decision, guests bool) (states [][]int) {
	for i, s := range stacks {
		if decisions[i].Outcome != fleet.WouldDestroy {
			continue
		}
		if at := slices.IndexFunc(states, func(state []int) bool { return s.SameState(stacks[state[0]]) }); at >= 0 {
			states[at] = append(states[at], i)
		} else {
			states = append(states, []int{i})
		}
	}
	return slices.DeleteFunc(states, func(state []int) bool {
		return slices.ContainsFunc(state, func(i int) bool { return stacks[i].IsGuest() }) != guests
	})
}

func outcomes(stacks []*fleet.Stack, decisions []fleet.Decision) ([]Reaped, error) {
	results := make([]Reaped, len(stacks))
	var errs []error
	for i, d := range decisions {
		results[i] = Reaped{Summary: summarize(stacks[i]), Outcome: Outcome(d.Outcome), Reason: d.Reason}
		if d.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", stacks[i].Name, d.Err))
		}
	}
	return results, errors.Join(errs...)
}

// reap destroys one stack. If the state can be trusted it tries a plain destroy first, because that holds the lock
// throughout and a recovery does not.
func (s *Stack) reap(ctx context.Context, listed *fleet.Stack, policy fleet.Policy, spent func(Spending)) fleet.Decision {
	trusted := listed.HasResources && !listed.HasPending && !listed.Unfinished()
	destroy := DestroyOptions{Spec: spec.Spec{Region: listed.Region}, ID: cmp.Or(listed.ID, NoID), Recover: !trusted, Spent: spent}
	// Without a record, Destroy uses the default credentials. The listing may have found this stack with another
	// stack's credentials, so check that both lead to the same account.
	if !listed.HasRecord() {
		_, account, err := s.connect(ctx, stored{}, destroy.Spec)
		if err != nil {
			return fleet.Fail("its account could not be reached", err)
		}
		if account.ID != listed.Account {
			return fleet.Keep("it is in account " + listed.Account)
		}
	}
	for first := true; ; first = false {
		// The listing may be an hour old by now, and the stack renewed or tagged since.
		stacks, err := cleanup.New(listed.Config, cleanup.Options{Owners: s.owners}).FindStacks(ctx, listed.Found.Name)
		if err != nil {
			return fleet.Fail("it could not be read again", err)
		}
		if i := slices.IndexFunc(stacks, func(found cleanup.FoundStack) bool { return found.ID == listed.Found.ID }); i >= 0 {
			if !first && stacks[i].Began.IsZero() {
				stacks[i].Expires = listed.Found.Expires // The first try deleted every resource that had a timestamp.
			}
			listed.See(stacks[i])
		} else if first {
			return fleet.Gone
		}
		decision := policy.Evaluate(ctx, listed, time.Now())
		if decision.Outcome != fleet.WouldDestroy {
			return decision
		}
		s.say("destroying it: %s", decision.Reason)
		_, err = s.Destroy(ctx, destroy)
		lock, locked := errors.AsType[*lockError](err)
		switch {
		case err == nil:
			return fleet.Decision{Outcome: fleet.Destroyed, Reason: decision.Reason}
		case !destroy.Recover && ctx.Err() == nil:
			s.say("recovering after: %v", err)
			destroy.Recover = true
		case locked && !destroy.ForceUnlock && isOld(lock, listed, policy.ForceUnlockAfter):
			destroy.ForceUnlock = true
		case locked:
			return fleet.Keep(decision.Reason + ", but it is locked by " + lock.who())
		default:
			return fleet.Fail(decision.Reason+", but its destroy failed", err)
		}
	}
}

// isOld reports whether the lock is older than age. If the backend names no lock owner, it uses the start of the
// stack's unfinished up.
func isOld(lock *lockError, listed *fleet.Stack, age time.Duration) bool {
	if len(lock.owners) == 0 {
		return listed.Stalled(age, time.Now())
	}
	return lock.olderThan(age)
}

// labelled prefixes each line with the stack's name, for stacks that share a writer. Each Write must be a whole
// line.
type labelled struct {
	stack string
	to    io.Writer
	mu    *sync.Mutex
}

func (l labelled) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := fmt.Fprintf(l.to, "%s: %s", l.stack, line)
	return len(line), err
}
