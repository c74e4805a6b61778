package sandbox

import (
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func init() {
	handle(ec2Service, describeCapacityBlockOfferings, "CapacityDurationHours InstanceCount InstanceType MaxResults NextToken")
}

const (
	maxBlockInstances = 64
	// blockRate is the sandbox's own price of an instance for an hour, in dollars. AWS's follow demand.
	blockRate = 10
)

// describeCapacityBlockOfferings offers one block in each zone that sells the type, from tomorrow or later.
func describeCapacityBlockOfferings(c *request, in *ec2.DescribeCapacityBlockOfferingsInput) (*ec2.DescribeCapacityBlockOfferingsOutput, error) {
	t, err := c.instanceTypeNamed(ec2types.InstanceType(val(in.InstanceType)))
	if err != nil {
		return nil, err
	}
	hours, count := val(in.CapacityDurationHours), val(in.InstanceCount)
	switch days := hours / 24; {
	case !slices.Contains(t.Usage, ec2types.UsageClassTypeCapacityBlock):
		return nil, c.invalid("The instance type %s is not supported for Capacity Blocks.", t.Type)
	case hours%24 != 0 || days < 1 || days > 182 || days > 14 && days%7 != 0:
		return nil, c.invalid("The duration must be whole days up to 14, or whole weeks up to 182 days.")
	case count < 1 || count > maxBlockInstances:
		return nil, c.invalid("The instance count must be between 1 and %d.", maxBlockInstances)
	}
	var offerings []ec2types.CapacityBlockOffering
	start := c.now.UTC().Truncate(24 * time.Hour).Add(11*time.Hour + 30*time.Minute) // Every block ends at this time of day.
	for _, z := range c.zones() {
		if !t.offeredIn(z) {
			continue
		}
		start = start.AddDate(0, 0, 1)
		offerings = append(offerings, ec2types.CapacityBlockOffering{
			CapacityBlockOfferingId: new(fmt.Sprintf("cbo-%017x", start.Unix())), InstanceType: &t.Type, InstanceCount: &count,
			AvailabilityZone: &z.name, StartDate: new(start), EndDate: new(start.Add(time.Duration(hours) * time.Hour)), Tenancy: "default",
			CapacityBlockDurationHours: &hours, UpfrontFee: new(fmt.Sprintf("%d.0000", blockRate*hours*count)), CurrencyCode: new("USD"),
		})
	}
	page, next, err := describeFixed(c, offerings, nil)
	return &ec2.DescribeCapacityBlockOfferingsOutput{CapacityBlockOfferings: page, NextToken: next}, err
}
