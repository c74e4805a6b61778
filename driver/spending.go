package driver

import (
	"context"
	"sync"
	"time"

	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/usage"
)

const (
	// historyTimeout covers the many pages of a busy Auto Scaling group's activities.
	historyTimeout = 2 * time.Minute
	// historyGrace is how long a finished destroy waits for its estimate. It matters only to one that took seconds.
	historyGrace = 2 * time.Second
)

// Spending is an estimate of what a stack has cost in all. docs/cost.md says what it counts.
type Spending = usage.Spending

// estimate starts to read what the stack has run, and returns at once. Call finish when the destroy is over. If that
// succeeded, and anything had run, it calls [DestroyOptions.Spent].
func (d *destruction) estimate(ctx context.Context) (finish func(destroyed bool)) {
	// With neither a state nor an identity, nothing will be deleted.
	if identified := d.target.ID != "" || d.target.Untagged; d.opts.Spent == nil || !identified {
		return func(bool) {}
	}
	ctx, cancel := context.WithTimeout(ctx, historyTimeout)
	began, plans, parts := time.Now(), d.plans(), append([]part{d.part}, d.others...)
	histories := make([]usage.History, len(parts))
	var reading sync.WaitGroup
	for i, p := range parts {
		reading.Go(func() {
			prices := pricing.New(p.cfg)
			prices.Timeout = historyTimeout
			histories[i] = usage.Read(ctx, p.cfg, p.target, plans).History(ctx, p.cfg, prices)
		})
	}
	return func(destroyed bool) {
		defer cancel()
		ended := time.Now()
		if !destroyed {
			cancel()
		}
		defer time.AfterFunc(historyGrace, cancel).Stop()
		reading.Wait()
		if spent, ran := usage.Total(histories, began, ended); destroyed && ran {
			d.opts.Spent(spent)
		}
	}
}
