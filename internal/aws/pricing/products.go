package pricing

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	pricelist "github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/pricing/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
)

const usd = "USD"

func currencyOf(region string) string {
	if strings.HasPrefix(region, "cn-") {
		return "CNY"
	}
	return usd
}

// apiRegion returns where to ask for a region's prices. The Pricing API is in a few regions only, and each has the
// prices of its whole partition. GovCloud has none, and its credentials do not work in another partition.
func apiRegion(region string) string {
	for _, api := range []struct{ prefix, region string }{
		{"us-gov-", ""}, {"us-iso-", "us-iso-east-1"}, {"us-isob-", "us-isob-east-1"}, {"us-isof-", "us-isof-south-1"},
		{"eu-isoe-", "eu-isoe-west-1"}, {"eusc-", "eusc-de-east-1"}, {"cn-", "cn-northwest-1"},
		{"eu-", "eu-central-1"}, {"ap-", "ap-south-1"},
	} {
		if strings.HasPrefix(region, api.prefix) {
			return api.region
		}
	}
	return "us-east-1"
}

// product is a line of the price list.
type product struct {
	name    string
	service string
	// filters narrow the answer, by attributes that are the same in every region.
	filters map[string]string
	// usage picks the product from that answer. It is a usage type without its region's prefix, such as USW2-.
	usage string
	// units are the spellings of the unit that its price is expected in.
	units []string
}

var (
	hours = []string{"hrs", "hours"}

	controlPlane    = product{"an EKS cluster", "AmazonEKS", map[string]string{"operation": "CreateOperation"}, "AmazonEKS-Hours:perCluster", hours}
	extendedSupport = product{"extended support", "AmazonEKS", map[string]string{"operation": "ExtendedSupport"}, "AmazonEKS-Hours:extendedSupport", hours}
	natGateway      = product{"a NAT gateway", "AmazonEC2", map[string]string{"productFamily": "NAT Gateway"}, "NatGateway-Hours", hours}
	publicIPv4      = product{"a public IPv4 address", "AmazonVPC", map[string]string{"group": "VPCPublicIPv4Address"}, "PublicIPv4:InUseAddress", hours}

	gp3           = map[string]string{"volumeApiName": "gp3"}
	gp3Storage    = product{"gp3 storage", "AmazonEC2", gp3, "EBS:VolumeUsage.gp3", []string{"gb-mo", "gb-month"}}
	gp3IOPS       = product{"gp3 IOPS", "AmazonEC2", gp3, "EBS:VolumeP-IOPS.gp3", []string{"iops-mo"}}
	gp3Throughput = product{"gp3 throughput", "AmazonEC2", gp3, "EBS:VolumeP-Throughput.gp3", []string{"gibps-mo"}}
)

// instance is an On-Demand Linux instance. Without any one of these filters, a type has several products.
func instance(instanceType string) product {
	return product{name: instanceType, service: "AmazonEC2", units: hours, filters: map[string]string{
		"instanceType": instanceType, "operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA",
		"capacitystatus": "Used", "licenseModel": "No License required", "marketoption": "OnDemand",
	}}
}

// document is what is read of one entry of a PriceList.
type document struct {
	Product struct {
		Attributes struct{ UsageType, LocationType string }
	}
	Terms struct {
		OnDemand map[string]struct {
			PriceDimensions map[string]struct {
				Unit         string
				PricePerUnit map[string]string
			}
		}
	}
}

func (c *Client) product(ctx context.Context, p product) answer {
	key := strings.Join([]string{c.region, p.service, p.name}, " ")
	return c.once(key, func() (float64, error) {
		if c.products == nil {
			return 0, fmt.Errorf("AWS has no Pricing API in the partition of %s", c.region)
		}
		if amount, ok := c.cache.get(key); ok {
			return amount, nil
		}
		documents, err := c.getProducts(ctx, p)
		if err != nil {
			return 0, err
		}
		amount, err := p.pick(documents, c.region)
		if err == nil {
			c.cache.put(key, amount)
		}
		return amount, err
	})
}

func (c *Client) getProducts(ctx context.Context, p product) ([]string, error) {
	filters := []types.Filter{{Type: types.FilterTypeTermMatch, Field: new("regionCode"), Value: &c.region}}
	for _, field := range slices.Sorted(maps.Keys(p.filters)) {
		filters = append(filters, types.Filter{Type: types.FilterTypeTermMatch, Field: &field, Value: new(p.filters[field])})
	}
	pages := pricelist.NewGetProductsPaginator(c.products, &pricelist.GetProductsInput{ServiceCode: &p.service, Filters: filters})
	return awsapi.All(ctx, pages, func(page *pricelist.GetProductsOutput) []string { return page.PriceList })
}

// pick returns the one price that the documents have for p. Nothing here is free: a price of 0 stands for a type that is
// not sold On-Demand, such as one that only Capacity Blocks have.
func (p product) pick(documents []string, region string) (float64, error) {
	var amounts []float64
	for _, text := range documents {
		var doc document
		if err := json.Unmarshal([]byte(text), &doc); err != nil {
			return 0, fmt.Errorf("read the price of %s: %w", p.name, err)
		}
		attributes := doc.Product.Attributes
		otherUsage := p.usage != "" && attributes.UsageType != p.usage && !strings.HasSuffix(attributes.UsageType, "-"+p.usage)
		// An Outpost's products have their parent region's code.
		if otherUsage || strings.Contains(attributes.LocationType, "Outposts") {
			continue
		}
		for _, term := range doc.Terms.OnDemand {
			for _, dimension := range term.PriceDimensions {
				amount, err := strconv.ParseFloat(dimension.PricePerUnit[currencyOf(region)], 64)
				if err == nil && amount > 0 && slices.Contains(p.units, strings.ToLower(dimension.Unit)) && !slices.Contains(amounts, amount) {
					amounts = append(amounts, amount)
				}
			}
		}
	}
	switch len(amounts) {
	case 0:
		return 0, fmt.Errorf("AWS lists no On-Demand price for %s in %s", p.name, region)
	case 1:
		return amounts[0], nil
	}
	return 0, fmt.Errorf("AWS lists %d different prices for %s in %s", len(amounts), p.name, region)
}
