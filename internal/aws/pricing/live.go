package pricing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
)

// The lookups in this file are for what changes from one day to the next, so they are never cached.

// spot returns today's Spot price in the dearest of the zones.
func (c *Client) spot(ctx context.Context, instanceType string, zones []string) answer {
	return c.once(fmt.Sprint("spot ", instanceType, zones), func() (float64, error) {
		// From now on, the history is each zone's current price.
		pages := ec2.NewDescribeSpotPriceHistoryPaginator(c.ec2, &ec2.DescribeSpotPriceHistoryInput{
			InstanceTypes: []ec2types.InstanceType{ec2types.InstanceType(instanceType)}, ProductDescriptions: []string{"Linux/UNIX"},
			StartTime: new(time.Now()),
		})
		prices, err := awsapi.All(ctx, pages, func(page *ec2.DescribeSpotPriceHistoryOutput) []ec2types.SpotPrice { return page.SpotPriceHistory })
		if err != nil {
			return 0, err
		}
		var most float64
		for _, p := range prices {
			amount, err := strconv.ParseFloat(aws.ToString(p.SpotPrice), 64)
			if err == nil && (len(zones) == 0 || slices.Contains(zones, aws.ToString(p.AvailabilityZone))) {
				most = max(most, amount)
			}
		}
		if most == 0 {
			return 0, fmt.Errorf("AWS lists no Spot price for %s in %s", instanceType, c.region)
		}
		return most, nil
	})
}

// supportSurcharge is what a control plane of this version costs above the usual price.
func (c *Client) supportSurcharge(ctx context.Context, version string) answer {
	return c.once("support "+version, func() (float64, error) {
		if version == "" {
			return 0, errors.New("the cluster's Kubernetes version, which decides its price, is not known")
		}
		out, err := c.eks.DescribeClusterVersions(ctx, &eks.DescribeClusterVersionsInput{ClusterVersions: []string{version}})
		if err != nil {
			return 0, err
		}
		for _, v := range out.ClusterVersions {
			switch {
			case aws.ToString(v.ClusterVersion) != version:
			case v.VersionStatus == ekstypes.VersionStatusStandardSupport:
				return 0, nil
			case v.VersionStatus == ekstypes.VersionStatusExtendedSupport:
				surcharge := c.product(ctx, extendedSupport)
				return surcharge.amount, surcharge.err
			}
		}
		return 0, fmt.Errorf("EKS does not offer Kubernetes %s", version)
	})
}
