package cleanup

import (
	"context"
	"fmt"
	"time"

	"github.com/efastack/efastack/internal/poll"
	"github.com/efastack/efastack/spec"
)

// Verify is the final check of a destroy. It lists every kind, by the stack's tags and by its VPC, and asks the
// Resource Groups Tagging API for the rest. Whatever remains of the stack is [Blocked], and named in a
// [*LeftoversError]; so is a kind that could not be listed. A resource is [Kept] if it has the keep tag, only has
// a copy of the stack's tags, or is somebody else's and holds the VPC. If s has only a name, every stack of that
// name counts.
func (c *Cleaner) Verify(ctx context.Context, s Stack) (Report, error) {
	if err := s.validate(); err != nil {
		return Report{}, err
	}
	if lag := time.Until(s.CutShort.Add(listingLag)); lag > 0 {
		c.opts.Progress(fmt.Sprintf("a create was cut short: waiting %s for listings to show it", lag.Round(time.Second)))
		_ = poll.Sleep(ctx, lag) // the listing that follows fails if ctx has ended
	}
	var report Report
	// Listings lag deletions, so what a destroy deletes gets half a minute to go.
	lagEnds := time.Now().Add(30 * time.Second)
	_ = poll.Until(ctx, poll.Pauses{First: time.Second, Max: 16 * time.Second}, func() (bool, error) {
		isLast := s.Stopped || time.Now().After(lagEnds) // a slow listing shows the account as it was when it began
		found, mayLag := c.remains(ctx, s)
		if ctx.Err() != nil {
			return true, nil // a listing that was cut short says nothing
		}
		report = found
		return len(report.With(Blocked)) == 0 || !mayLag || isLast, nil
	})
	if left := report.With(Blocked); len(left) > 0 {
		return report, &LeftoversError{Items: left}
	}
	if ctx.Err() != nil {
		return Report{}, fmt.Errorf("listing what remains of %s: %w", s.Name, ctx.Err())
	}
	return report, nil
}

// Receipt is [Cleaner.Verify] for every stack of a name. vpcID may be empty.
//
// Deprecated: use [Cleaner.Verify], which can tell one stack of a name from another.
func (c *Cleaner) Receipt(ctx context.Context, stack, vpcID string) (Report, error) {
	return c.Verify(ctx, Stack{Name: stack, VPC: vpcID})
}

// remains lists what is left of the stack. mayLag says that a leftover may already be gone, and show only because
// a listing lags.
func (c *Cleaner) remains(ctx context.Context, s Stack) (report Report, mayLag bool) {
	items := map[key]Item{}
	stacks := []Stack{s}
	if !s.identified() {
		tagged := c.listTagged(ctx, selector{stack: s.Name, wide: true}, taggedKinds(), listings{})
		for kind, err := range tagged.failed {
			f := listingFinding(kind, explain(err))
			items[f.key()], mayLag = leftover(f), mayLag || f.act == wait
		}
		s.Untagged = true
		stacks = append(stacksNamed(s.Name, tagged), s)
	}
	for _, candidate := range stacks {
		candidate.CutShort = time.Time{}
		for _, f := range evaluateStack(c.listStack(ctx, candidate, nil, nil, true), history{}, time.Now()) {
			if item := leftover(f); !f.foreign && items[f.key()].Outcome != Blocked {
				items[f.key()] = item
				blockMayLag := f.act == block && (f.kind == Other || f.byTag && f.blocker != "")
				mayLag = mayLag || f.leaving() || blockMayLag
			}
		}
	}
	report.Items = make([]Item, 0, len(items))
	for _, item := range items {
		report.Items = append(report.Items, item)
	}
	sortItems(report.Items)
	return report, mayLag
}

// leftover describes a finding as the final check reports it.
func leftover(f finding) Item {
	item := (&entry{finding: f}).item(false)
	switch {
	case f.data:
		item.Outcome, item.Fix = Blocked, rows[f.kind].fix(f.resource)+"; or tag it "+spec.TagKeep
	case f.kind != Listing && (f.act == remove || f.later):
		item.Reason, item.Fix, item.Waiting = f.reason, "efastack destroy --recover", false
	}
	return item
}
