package cleanup

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// RemoveCluster is the one step of [Cleaner.Remove] that asks EKS to delete the stack's cluster. It does not wait. It
// fails, and changes nothing, unless Remove would take that step now: the cluster has the stack's ID, nothing keeps
// it, and its nodes have gone.
func (c *Cleaner) RemoveCluster(ctx context.Context, s Stack) error {
	s, err := c.identify(ctx, s)
	if err == nil {
		err = c.RefuseGuests(ctx, s)
	}
	if err != nil {
		return err
	}
	findings := evaluateStack(c.listStack(ctx, s, nil, nil, false), history{}, time.Now())
	i := slices.IndexFunc(findings, func(f finding) bool { return f.kind == Cluster && f.byTag })
	switch {
	case i < 0:
		return fmt.Errorf("stack %s has no cluster that is its own to delete", s.Name)
	case findings[i].act == remove:
		return findings[i].remove(ctx, c)
	case findings[i].later:
		return fmt.Errorf("%s must wait for its nodes", findings[i].label())
	}
	return fmt.Errorf("%s stays: %s", findings[i].label(), findings[i].reason)
}
