package driver

import "github.com/efastack/efastack/internal/aws/pricing"

// Cost is what a stack costs at AWS's list prices. Hourly is the sum of its Items, in its Currency. MaxHourly is the most
// that the same config can cost. An amount that cannot be had is nil, never 0, and Unknown then says why.
type Cost = pricing.Cost
