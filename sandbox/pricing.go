package sandbox

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"

	"github.com/efastack/efastack/sandbox/internal/wire"
)

var pricingService = newService(service{name: "pricing", protocol: wire.JSON{}, invalid: "InvalidParameterException"})

func init() {
	handle(pricingService, getProducts, "ServiceCode Filters FormatVersion MaxResults NextToken")
	handle(ec2Service, describeSpotPriceHistory, "InstanceTypes ProductDescriptions AvailabilityZone StartTime MaxResults NextToken")
}

const maxProductsPage = 100

// pricingEndpoints are the regions that have the Pricing API.
var pricingEndpoints = []string{"us-east-1", "eu-central-1", "ap-south-1", "cn-northwest-1"}

// listedProduct is an entry of the price list, with its one On-Demand price.
type listedProduct struct {
	service, family string
	attributes      map[string]string
	unit            string
	usd             float64
}

// field reads what a filter names. The Pricing API ignores the case of names.
func (p listedProduct) field(name string) (string, bool) {
	if strings.EqualFold(name, "productFamily") {
		return p.family, true
	}
	for key, value := range p.attributes {
		if strings.EqualFold(key, name) {
			return value, true
		}
	}
	return "", false
}

func (p listedProduct) document() string {
	type object = map[string]any
	sku := fmt.Sprintf("%.8X", sha256.Sum256(fmt.Append(nil, p.attributes)))
	term := sku + ".JRTCKXETXF"
	product := object{"sku": sku, "attributes": p.attributes}
	if p.family != "" {
		product["productFamily"] = p.family
	}
	text, _ := json.Marshal(object{ // It holds only strings.
		"serviceCode": p.service, "product": product,
		"terms": object{"OnDemand": object{term: object{
			"sku": sku, "offerTermCode": "JRTCKXETXF", "termAttributes": object{},
			"priceDimensions": object{term + ".6YS6EN2CT7": object{
				"rateCode": term + ".6YS6EN2CT7", "unit": p.unit, "beginRange": "0", "endRange": "Inf", "appliesTo": []string{},
				"pricePerUnit": object{"USD": strconv.FormatFloat(p.usd, 'f', 10, 64)},
			}},
		}}},
	})
	return string(text)
}

func getProducts(c *request, in *pricing.GetProductsInput) (*pricing.GetProductsOutput, error) {
	if !slices.Contains(pricingEndpoints, c.name) {
		return nil, fail("NotInSandbox", "AWS has no endpoint of the Pricing API in %s.", c.name)
	}
	if val(in.MaxResults) > maxProductsPage {
		return nil, c.invalid("MaxResults must be at most %d", maxProductsPage)
	}
	products := slices.DeleteFunc(c.priceList(), func(p listedProduct) bool { return p.service != val(in.ServiceCode) || c.partition() != "aws" })
	for _, filter := range in.Filters {
		if filter.Type != pricingtypes.FilterTypeTermMatch {
			return nil, fail("UnknownParameter", "The sandbox does not model filters of the type %s.", filter.Type)
		}
		products = slices.DeleteFunc(products, func(p listedProduct) bool {
			value, has := p.field(val(filter.Field))
			return !has || !strings.EqualFold(value, val(filter.Value))
		})
	}
	size := in.MaxResults
	if val(size) == 0 {
		size = new(int32(maxProductsPage))
	}
	page, next, err := paged(c, products, in.NextToken, size)
	return &pricing.GetProductsOutput{FormatVersion: new("aws_v1"), PriceList: each(page, listedProduct.document), NextToken: next}, err
}

// onDemandPrices is the sandbox's table, with the changes that its options make.
func (w *world) onDemandPrices() map[string]float64 {
	prices := maps.Clone(instancePrices)
	maps.Copy(prices, w.opts.Prices)
	maps.DeleteFunc(prices, func(_ string, price float64) bool { return price < 0 })
	return prices
}

// priceList has, beside each product that a stack uses, those that a loose filter would mistake for it.
func (w *world) priceList() (list []listedProduct) {
	prices := w.onDemandPrices()
	for _, region := range pricedRegions {
		add := func(service, family, usageType, unit string, usd float64, attributes map[string]string) {
			all := map[string]string{
				"servicecode": service, "usagetype": usageType, "regionCode": region.code, "location": region.location, "locationType": "AWS Region",
			}
			maps.Copy(all, attributes)
			list = append(list, listedProduct{service, family, all, unit, usd})
		}
		for _, name := range slices.Sorted(maps.Keys(prices)) {
			instance := func(usage string, usd float64, differs map[string]string) {
				attributes := map[string]string{
					"instanceType": name, "operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "operation": "RunInstances",
					"capacitystatus": "Used", "licenseModel": "No License required", "marketoption": "OnDemand",
				}
				maps.Copy(attributes, differs)
				add("AmazonEC2", "Compute Instance", region.ec2Prefix+usage+":"+name, "Hrs", usd, attributes)
			}
			instance("Reservation", 0, map[string]string{"capacitystatus": "AllocatedCapacityReservation"})
			instance("HostBoxUsage", 0, map[string]string{"tenancy": "Host"})
			if strings.HasPrefix(name, "p") || strings.HasPrefix(name, "trn") {
				instance("BoxUsage", 0, map[string]string{"marketoption": "CapacityBlock", "operation": "RunInstances:CB"})
			}
			instance("BoxUsage", prices[name], nil)
			instance("UnusedBox", prices[name], map[string]string{"capacitystatus": "UnusedCapacityReservation"})
		}
		gp3, nat := map[string]string{"volumeApiName": "gp3"}, map[string]string{"operation": "NatGateway"}
		add("AmazonEC2", "Storage", region.ec2Prefix+"EBS:VolumeUsage.gp3", "GB-Mo", 0.08, gp3)
		add("AmazonEC2", "System Operation", region.ec2Prefix+"EBS:VolumeP-IOPS.gp3", "IOPS-Mo", 0.005, gp3)
		add("AmazonEC2", "Provisioned Throughput", region.ec2Prefix+"EBS:VolumeP-Throughput.gp3", "GiBps-mo", 40.96, gp3)
		add("AmazonEC2", "NAT Gateway", region.ec2Prefix+"NatGateway-Bytes", "GB", 0.045, nat)
		add("AmazonEC2", "NAT Gateway", region.ec2Prefix+"NatGateway-Hours", "Hrs", 0.045, nat)
		address := map[string]string{"group": "VPCPublicIPv4Address"}
		add("AmazonVPC", "", region.prefix+"PublicIPv4:IdleAddress", "Hrs", 0.005, address)
		add("AmazonVPC", "", region.prefix+"PublicIPv4:InUseAddress", "Hrs", 0.005, address)
		add("AmazonEKS", "Compute", region.prefix+"AmazonEKS-Hours:perCluster", "Hours", 0.10, map[string]string{"operation": "CreateOperation"})
		add("AmazonEKS", "Compute", region.prefix+"AmazonEKS-Hours:extendedSupport", "Hours", 0.50, map[string]string{"operation": "ExtendedSupport"})
	}
	return list
}

// describeSpotPriceHistory has one price for each zone, which never changes: 40% of the On-Demand price in the first
// zone, and one point more in each of the next.
func describeSpotPriceHistory(c *request, in *ec2.DescribeSpotPriceHistoryInput) (*ec2.DescribeSpotPriceHistoryOutput, error) {
	const linux = "Linux/UNIX"
	var history []ec2types.SpotPrice
	prices := c.onDemandPrices()
	hasPrices := !c.opts.NoSpotPrices && slices.ContainsFunc(pricedRegions, func(r pricedRegion) bool { return r.code == c.name })
	if !hasPrices || (len(in.ProductDescriptions) > 0 && !slices.Contains(in.ProductDescriptions, linux)) {
		return &ec2.DescribeSpotPriceHistoryOutput{}, nil
	}
	for _, t := range c.instanceTypes() {
		name := ec2types.InstanceType(t.Type)
		asked := len(in.InstanceTypes) == 0 || slices.Contains(in.InstanceTypes, name)
		if !asked || prices[t.Type] == 0 || !slices.Contains(t.Usage, ec2types.UsageClassTypeSpot) {
			continue
		}
		for i, z := range c.zones() {
			if t.offeredIn(z) && (in.AvailabilityZone == nil || *in.AvailabilityZone == z.name) {
				history = append(history, ec2types.SpotPrice{
					InstanceType: name, ProductDescription: linux, AvailabilityZone: &z.name, AvailabilityZoneId: &z.id, Timestamp: new(c.now),
					SpotPrice: new(strconv.FormatFloat(prices[t.Type]*float64(40+i)/100, 'f', 6, 64)),
				})
			}
		}
	}
	page, next, err := paged(c, history, in.NextToken, in.MaxResults)
	return &ec2.DescribeSpotPriceHistoryOutput{SpotPriceHistory: page, NextToken: next}, err
}
