package pricing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	pricelist "github.com/aws/aws-sdk-go-v2/service/pricing"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/awsconfig"
)

const (
	// hoursPerMonth is the month of AWS's own calculator.
	hoursPerMonth = 730
	// A gp3 volume's price includes this much.
	baselineIOPS, baselineThroughput = 3000, 125
)

// Client prices resources in one region. It asks for each price once, and is safe for concurrent use.
type Client struct {
	// Timeout bounds each call of Price. What has not come by then is unknown.
	Timeout time.Duration

	region string
	// products is nil in a partition that has no Pricing API.
	products *pricelist.Client
	ec2      *ec2.Client
	eks      *eks.Client
	cache    cache

	mu      sync.Mutex
	lookups map[string]func() answer
}

// New returns a client for cfg's region, with a Timeout short enough for a screen to wait for.
func New(cfg aws.Config) *Client {
	c := &Client{
		Timeout: 4 * time.Second, region: cfg.Region, lookups: map[string]func() answer{},
		ec2: awsapi.Client(cfg, ec2.NewFromConfig), eks: awsapi.Client(cfg, eks.NewFromConfig),
	}
	if cfg.Region = apiRegion(cfg.Region); cfg.Region != "" {
		c.products = awsapi.Client(cfg, pricelist.NewFromConfig)
		c.cache = cacheFor(aws.ToString(c.products.Options().BaseEndpoint))
	}
	return c
}

// Price looks up all the items' prices at once. It never fails: the result says what is unknown, and why.
func (c *Client) Price(ctx context.Context, items ...Item) *Cost {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return Sum(currencyOf(c.region), together(items, func(item Item) Line { return c.line(ctx, item) }))
}

func (c *Client) line(ctx context.Context, item Item) Line {
	if item.Kind == Nodes && item.Capacity == "" {
		item.Capacity = OnDemand
	}
	line := Line{Item: item, Hourly: new(0.0), MaxHourly: new(0.0)}
	switch {
	case item.most() == 0:
		return line
	case item.Capacity == CapacityBlock:
		return Line{Item: item, Prepaid: true}
	}
	prices := []price{func() answer { return c.listPrice(ctx, item) }}
	if item.Capacity == Spot && item.Count > 0 {
		prices = append(prices, func() answer {
			return dearest(item.InstanceTypes, func(t string) answer { return c.spot(ctx, t, item.Zones) })
		})
	}
	answers := together(prices, price.get)
	list, now := answers[0], answers[len(answers)-1]
	line.MaxHourly, line.Unknown = list.times(item.most())
	if item.Count > 0 {
		var why string
		line.Hourly, why = now.times(item.Count)
		line.Unknown = cmp.Or(line.Unknown, why)
	}
	return line
}

// listPrice is the On-Demand price of one of the item for an hour.
func (c *Client) listPrice(ctx context.Context, item Item) answer {
	of := func(p product, quantity float64) price {
		return func() answer {
			if quantity <= 0 {
				return answer{}
			}
			a := c.product(ctx, p)
			a.amount *= quantity
			return a
		}
	}
	switch item.Kind {
	case Nodes:
		return dearest(item.InstanceTypes, func(t string) answer { return c.product(ctx, instance(t)) })
	case Volumes:
		return total(of(gp3Storage, float64(item.VolumeSize)/hoursPerMonth),
			of(gp3IOPS, float64(item.VolumeIOPS-baselineIOPS)/hoursPerMonth),
			of(gp3Throughput, float64(item.VolumeThroughput-baselineThroughput)/1024/hoursPerMonth))
	case NATGateway:
		return total(of(natGateway, 1), of(publicIPv4, 1))
	case ControlPlane:
		return total(of(controlPlane, 1), func() answer { return c.supportSurcharge(ctx, item.KubernetesVersion) })
	}
	return answer{err: fmt.Errorf("%q is not a kind that has a price", item.Kind)}
}

// answer is an amount, or why there is none.
type answer struct {
	amount float64
	err    error
}

func (a answer) times(count int) (amount *float64, whyUnknown string) {
	switch {
	case errors.Is(a.err, context.DeadlineExceeded):
		return nil, "AWS did not give its prices in time"
	case a.err != nil:
		return nil, strings.TrimSuffix(strings.Join(strings.Fields(awsconfig.Explain(a.err)), " "), ".")
	}
	return times(&a.amount, float64(count)), ""
}

// price is a lookup that has not been made yet.
type price func() answer

func (p price) get() answer { return p() }

func total(prices ...price) (sum answer) {
	for _, a := range together(prices, price.get) {
		if a.err != nil {
			return a
		}
		sum.amount += a.amount
	}
	return sum
}

func dearest(instanceTypes []string, lookUp func(string) answer) (most answer) {
	if len(instanceTypes) == 0 {
		return answer{err: errors.New("the instance type is not known")}
	}
	for _, a := range together(instanceTypes, lookUp) {
		if a.err != nil {
			return a
		}
		most.amount = max(most.amount, a.amount)
	}
	return most
}

// together maps items in parallel.
func together[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { results[i] = f(item) })
	}
	running.Wait()
	return results
}

// once makes a lookup the first time that its key is asked for.
func (c *Client) once(key string, lookUp func() (float64, error)) answer {
	c.mu.Lock()
	if c.lookups[key] == nil {
		c.lookups[key] = awsapi.Once(func() answer {
			amount, err := lookUp()
			return answer{amount, err}
		})
	}
	get := c.lookups[key]
	c.mu.Unlock()
	return get()
}
