package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/usage"
)

// usageTimeout bounds a region's listings. What has not come by then is unknown.
const usageTimeout = 15 * time.Second

// Price sets each stack's Cost. It lists each region that has a stack once, and looks each price up once.
func Price(ctx context.Context, stacks []*Stack) {
	byRegion := map[[2]string][]*Stack{}
	for _, s := range stacks {
		if s.Found.Exists {
			place := [2]string{s.Account, s.Region}
			byRegion[place] = append(byRegion[place], s)
		} else {
			s.Cost = s.costUnseen()
		}
	}
	var priced sync.WaitGroup
	for _, together := range byRegion {
		priced.Go(func() {
			listing, cancel := context.WithTimeout(ctx, usageTimeout)
			defer cancel()
			region, prices := usage.List(listing, together[0].Config, ""), pricing.New(together[0].Config)
			for _, s := range together {
				priced.Go(func() {
					u := region.Of(s.Found.Stack, s.Plans)
					if version := s.Found.KubernetesVersion; version != "" {
						u.Cluster = &usage.Cluster{KubernetesVersion: version}
					}
					s.Cost = u.Cost(ctx, prices)
				})
			}
		})
	}
	priced.Wait()
}

// costUnseen is the cost of a stack that no region showed. That is nothing only if its region was searched.
func (s *Stack) costUnseen() *pricing.Cost {
	cost := pricing.Unpriced(s.Region, map[Status]string{
		Elsewhere: "it is in account " + s.Account + ", which these credentials are not for",
		Ambiguous: "its name is also another stack's",
		Unknown:   "its state or its region could not be read",
	}[s.Status])
	if cost.Unknown == "" {
		return pricing.Sum(cost.Currency, nil)
	}
	return cost
}
