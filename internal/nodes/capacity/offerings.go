package capacity

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
)

// maxBlockInstances is the most instances that one Capacity Block has.
const maxBlockInstances = 64

// Offering is a Capacity Block that is for sale.
type Offering struct {
	ID, Zone   string
	Count      int
	Start, End time.Time
	// UpfrontFee is the whole price, as a decimal number.
	UpfrontFee, Currency string
}

// blockHours returns the shortest length that is sold and is at least d: whole days up to 14, then weeks up to 26.
func blockHours(d time.Duration) int32 {
	const day = 24 * time.Hour
	days := max(int((d+day-1)/day), 1)
	if days > 14 {
		days = min((days+6)/7*7, 182)
	}
	return int32(days * 24)
}

// Offerings returns the Capacity Blocks that have count instances, or as many as one can, for at least d. The soonest
// come first. It buys none. A type that is not sold in blocks has none.
func (c *Client) Offerings(ctx context.Context, instanceType string, count int, d time.Duration) ([]Offering, error) {
	t, err := c.InstanceType(ctx, instanceType)
	if err != nil || !slices.Contains(t.usage, types.UsageClassTypeCapacityBlock) {
		return nil, err
	}
	pages := ec2.NewDescribeCapacityBlockOfferingsPaginator(c.ec2, &ec2.DescribeCapacityBlockOfferingsInput{
		InstanceType: &instanceType, InstanceCount: new(int32(min(max(count, 1), maxBlockInstances))), CapacityDurationHours: new(blockHours(d)),
	})
	found, err := awsapi.All(ctx, pages, func(page *ec2.DescribeCapacityBlockOfferingsOutput) (offerings []Offering) {
		for _, o := range page.CapacityBlockOfferings {
			offerings = append(offerings, Offering{
				ID: aws.ToString(o.CapacityBlockOfferingId), Zone: aws.ToString(o.AvailabilityZone), Count: awsapi.Int(o.InstanceCount),
				Start: aws.ToTime(o.StartDate), End: aws.ToTime(o.EndDate), UpfrontFee: aws.ToString(o.UpfrontFee), Currency: aws.ToString(o.CurrencyCode),
			})
		}
		return offerings
	})
	if err != nil {
		return nil, fmt.Errorf("listing the Capacity Blocks of %s: %w", instanceType, err)
	}
	slices.SortStableFunc(found, func(a, b Offering) int { return a.Start.Compare(b.Start) })
	return found, nil
}
