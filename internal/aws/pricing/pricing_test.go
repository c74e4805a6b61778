package pricing

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/sandbox"
)

const p5 = "p5.48xlarge"

func nodes(count int, types ...string) Item {
	return Item{Kind: Nodes, NodeGroup: "gpu", Count: count, InstanceTypes: types}
}

func (i Item) bought(c Capacity, zones ...string) Item {
	i.Capacity, i.Zones = c, zones
	return i
}

// newBox also gives the test a cache of its own.
func newBox(t *testing.T, opts sandbox.Options) *sandbox.Sandbox {
	t.Setenv("EFASTACK_CACHE", t.TempDir())
	return sandbox.New(opts)
}

func priceIn(t *testing.T, box *sandbox.Sandbox, items ...Item) *Cost {
	return New(box.AWSConfig()).Price(t.Context(), items...)
}

func lookups(box *sandbox.Sandbox) (n int) {
	for _, call := range box.Calls() {
		if call.Action == "GetProducts" {
			n++
		}
	}
	return n
}

func deny(box *sandbox.Sandbox, action string) (allow func()) {
	return box.Intercept(func(_ context.Context, call sandbox.Call, serve func() error) error {
		if call.Action == action {
			return &sandbox.Error{Code: "AccessDeniedException"}
		}
		return serve()
	})
}

func TestEachKindHasItsPrice(t *testing.T) {
	autoscaled := nodes(1, p5)
	autoscaled.MaxCount = 4
	for name, c := range map[string]struct {
		item         Item
		hourly, most float64
	}{
		"On-Demand":        {nodes(2, p5), 110.08, 110.08},
		"reserved":         {nodes(2, p5).bought(Reserved), 110.08, 110.08},
		"held":             {nodes(2, p5).bought(Held), 110.08, 110.08},
		"dearest type":     {nodes(10, "m5.large", "m7i.large", "m6g.large"), 1.008, 1.008},
		"autoscaled":       {autoscaled, 55.04, 220.16},
		"Spot in one zone": {nodes(10, "m5.large").bought(Spot, "us-west-2b"), 0.96 * 0.41, 0.96},
		"Spot in any":      {nodes(10, "m5.large").bought(Spot), 0.96 * 0.43, 0.96},
		"none of any type": {nodes(0, "p99.metal"), 0, 0},
		"control plane":    {Item{Kind: ControlPlane, Count: 1, KubernetesVersion: "1.36"}, 0.10, 0.10},
		"extended support": {Item{Kind: ControlPlane, Count: 1, KubernetesVersion: "1.33"}, 0.60, 0.60},
		"NAT and address":  {Item{Kind: NATGateway, Count: 1}, 0.05, 0.05},
		"volumes":          {Item{Kind: Volumes, Count: 73, VolumeSize: 100, VolumeIOPS: 3000}, 0.8, 0.8},
		"fast volumes":     {Item{Kind: Volumes, Count: 73, VolumeSize: 100, VolumeIOPS: 4000, VolumeThroughput: 225}, 0.8 + 0.5 + 0.4, 1.7},
	} {
		t.Run(name, func(t *testing.T) {
			regions := []string{"us-west-2", "us-east-1"} // whose usage types have no prefix
			if c.item.Capacity == Spot {
				regions = regions[:1]
			}
			for _, region := range regions {
				cost := priceIn(t, newBox(t, sandbox.Options{Region: region}), c.item)
				require.Empty(t, cost.Unknown)
				assert.InDelta(t, c.hourly, *cost.Hourly, 1e-6)
				assert.InDelta(t, c.most, *cost.MaxHourly, 1e-6)
			}
		})
	}
}

func TestAPriceThatCannotBeHadIsNullWithItsReason(t *testing.T) {
	for reason, c := range map[string]struct {
		opts sandbox.Options
		deny string
		item Item
	}{
		"no On-Demand price for p5.48xlarge in us-west-2":  {sandbox.Options{Prices: map[string]float64{p5: -1}}, "", nodes(1, "m5.large", p5)},
		"no On-Demand price for p5e.48xlarge":              {sandbox.Options{Prices: map[string]float64{"p5e.48xlarge": 0}}, "", nodes(1, "p5e.48xlarge")},
		"no On-Demand price for p5.48xlarge in eu-west-1":  {sandbox.Options{Region: "eu-west-1"}, "", nodes(1, p5)},
		"no On-Demand price for p5.48xlarge in cn-north-1": {sandbox.Options{Region: "cn-north-1"}, "", nodes(1, p5)},
		"no Pricing API in the partition of us-gov-west-1": {sandbox.Options{Region: "us-gov-west-1"}, "", nodes(1, p5)},
		"access denied to pricing:GetProducts":             {sandbox.Options{}, "GetProducts", nodes(1, p5)},
		"no Spot price for p5.48xlarge":                    {sandbox.Options{NoSpotPrices: true}, "", nodes(1, p5).bought(Spot)},
		"access denied to eks:DescribeClusterVersions": {
			sandbox.Options{}, "DescribeClusterVersions", Item{Kind: ControlPlane, Count: 1, KubernetesVersion: "1.36"},
		},
	} {
		t.Run(reason, func(t *testing.T) {
			box := newBox(t, c.opts)
			deny(box, c.deny)
			cost := priceIn(t, box, c.item, Item{Kind: NATGateway, Count: 1})
			text, err := json.Marshal(cost)
			require.NoError(t, err)
			assert.Regexp(t, `^\{"currency":"(USD|CNY)","hourly":null,`, string(text))
			assert.Contains(t, cost.Unknown, reason)
			assert.Contains(t, Notes(cost)[0], reason)
			assert.Equal(t, "unknown", Hourly(cost))
		})
	}
}

func TestACapacityBlockNeedsNoPriceAndIsNotShownAsFree(t *testing.T) {
	cost := priceIn(t, newBox(t, sandbox.Options{}), nodes(2, "p6e-gb200.36xlarge").bought(CapacityBlock), Item{Kind: NATGateway, Count: 1})
	assert.Equal(t, "$0.05 an hour", Hourly(cost))
	assert.Nil(t, cost.Items[0].Hourly)
	assert.Equal(t, []string{"Group gpu is in a Capacity Block, which is paid up front and not counted."}, Notes(cost))
}

func TestASlowAPIHoldsUpAllItemsOnce(t *testing.T) {
	t.Setenv("EFASTACK_CACHE", t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		box, delay := sandbox.New(sandbox.Options{}), time.Hour
		box.Intercept(func(ctx context.Context, _ sandbox.Call, serve func() error) error {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(delay):
				return serve()
			}
		})
		items := []Item{nodes(1, p5, "m5.large").bought(Spot), nodes(3, p5), {Kind: NATGateway, Count: 1}}
		began := time.Now()
		assert.Equal(t, "AWS did not give its prices in time", priceIn(t, box, items...).Unknown)
		assert.Equal(t, 4*time.Second, time.Since(began))

		began, delay = time.Now(), time.Second
		assert.Empty(t, priceIn(t, box, items...).Unknown)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestOnlyOnePlainPriceIsTaken(t *testing.T) {
	doc := func(usage, location, unit, prices string) string {
		return `{"product":{"attributes":{"usagetype":"` + usage + `","locationType":"` + location + `"}},"terms":{` +
			`"Reserved":{"r":{"priceDimensions":{"d":{"unit":"Hrs","pricePerUnit":{"USD":"9"}}}}},` +
			`"OnDemand":{"t":{"priceDimensions":{"d":{"unit":"` + unit + `","pricePerUnit":` + prices + `}}}}}}`
	}
	plain := doc("EU-NatGateway-Hours", "AWS Region", "Hrs", `{"USD":"0.048","CNY":"0.4"}`)
	others := []string{
		doc("EU-RegionalNatGateway-Hours", "AWS Region", "Hrs", `{"USD":"1"}`), doc("EU-NatGateway-Hours", "AWS Outposts", "Hrs", `{"USD":"2"}`),
		doc("EU-NatGateway-Hours", "AWS Region", "Month", `{"USD":"3"}`), doc("EU-NatGateway-Hours", "AWS Region", "Hrs", `{"USD":"0.0000"}`),
	}
	for region, want := range map[string]float64{"eu-west-1": 0.048, "cn-north-1": 0.4} {
		got, err := natGateway.pick(append(others, plain, plain), region)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for reason, documents := range map[string][]string{
		"no On-Demand price": others,
		"2 different prices": {plain, doc("NatGateway-Hours", "", "Hours", `{"USD":"0.05"}`)},
		"read the price":     {"{"},
	} {
		_, err := natGateway.pick(documents, "eu-west-1")
		assert.ErrorContains(t, err, reason)
	}
}

func TestPricesAreCachedByEndpointAndRegion(t *testing.T) {
	box := newBox(t, sandbox.Options{})
	var first sync.WaitGroup
	for range 8 {
		first.Go(func() { assert.Equal(t, "$110 an hour", Hourly(priceIn(t, box, nodes(1, p5), nodes(1, p5)))) })
	}
	first.Wait()
	made := lookups(box)
	assert.LessOrEqual(t, made, 8, "one for each client")
	assert.Equal(t, "$55.04 an hour", Hourly(priceIn(t, box, nodes(1, p5))))
	assert.Equal(t, made, lookups(box))

	assert.Nil(t, priceIn(t, box.In("", "eu-west-1"), nodes(1, p5)).Hourly)
	other := sandbox.New(sandbox.Options{Prices: map[string]float64{p5: 1}})
	assert.Equal(t, "$1.00 an hour", Hourly(priceIn(t, other, nodes(1, p5))))

	const key = "us-west-2 AmazonEC2 " + p5
	_, inSandboxs := cacheFor(box.URL()).get(key)
	_, inAWSs := cacheFor("").get(key)
	assert.True(t, inSandboxs)
	assert.False(t, inAWSs)
}

func TestAFailureIsNotCached(t *testing.T) {
	box := newBox(t, sandbox.Options{})
	allow := deny(box, "GetProducts")
	assert.Nil(t, priceIn(t, box, nodes(1, p5)).Hourly)
	allow()
	assert.NotNil(t, priceIn(t, box, nodes(1, p5)).Hourly)
}

func TestAWSsPricesAreKeptForADay(t *testing.T) {
	t.Setenv("EFASTACK_CACHE", t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		aws, custom := cacheFor(""), cacheFor("http://127.0.0.1:1")
		has := func(c cache) bool { _, ok := c.get("k"); return ok }
		aws.put("k", 1)
		custom.put("k", 1)
		time.Sleep(23 * time.Hour)
		assert.True(t, has(aws))
		assert.False(t, has(custom))
		time.Sleep(time.Hour)
		assert.False(t, has(aws))
	})
}

func TestABrokenCacheIsOnlyAMiss(t *testing.T) {
	box := newBox(t, sandbox.Options{})
	priceIn(t, box, nodes(1, p5))
	files, _ := filepath.Glob(filepath.Join(os.Getenv("EFASTACK_CACHE"), "prices", "*"))
	require.Len(t, files, 1)
	for _, text := range []string{"", `{"key":`, "{}", "null", `{"key":"another","amount":1,"fetched":"` + time.Now().Format(time.RFC3339) + `"}`} {
		require.NoError(t, os.WriteFile(files[0], []byte(text), 0o600))
		assert.Equal(t, "$55.04 an hour", Hourly(priceIn(t, box, nodes(1, p5))), text)
	}

	require.NoError(t, os.Chtimes(files[0], time.Time{}, time.Now().Add(-25*time.Hour)))
	priceIn(t, box, nodes(1, "m5.large"))
	assert.NoFileExists(t, files[0], "old files are pruned")

	t.Setenv("EFASTACK_CACHE", filepath.Join(os.DevNull, "unwritable"))
	assert.Equal(t, "$55.04 an hour", Hourly(priceIn(t, box, nodes(1, p5))))
}

func TestMoneyIsWordedOneWay(t *testing.T) {
	for amount, want := range map[float64]string{
		0: "$0", 0.001: "<$0.01", 0.15: "$0.15", 4.1: "$4.10", 99.99: "$99.99", 99.996: "$100", 110.25: "$110", 3523.41: "$3,523", 1234567.5: "$1,234,568",
	} {
		assert.Equal(t, want, Money(&amount, usd))
	}
	assert.Equal(t, "CNY 1,200", Money(new(1200.0), "CNY"))
	assert.Equal(t, "unknown", Money(nil, usd))
}

func TestAChangeSaysOldAndNew(t *testing.T) {
	box := newBox(t, sandbox.Options{})
	one, two, many := priceIn(t, box, nodes(1, p5)), priceIn(t, box, nodes(2, p5)), priceIn(t, box, nodes(64, p5))
	unpriced, unlisted := priceIn(t, box, nodes(2, "p99.metal")), Unpriced("us-west-2", "denied")
	assert.Equal(t, "2 → 64 nodes, $110 → $3,523 an hour", Change(two, many))
	assert.Equal(t, "2 nodes, $110 an hour", Change(two, two))
	assert.Equal(t, "1 node, $55.04 an hour", Change(nil, one))
	assert.Equal(t, "2 nodes, $110 → unknown an hour", Change(two, unpriced))
	assert.Equal(t, "2 nodes, cost unknown", Change(nil, unpriced))
	assert.Equal(t, "unknown → 2 nodes, unknown → $110 an hour", Change(unlisted, two))
	assert.Equal(t, "cost unknown", Change(nil, unlisted))

	assert.Equal(t, "$330 until it expires in 3h", UntilExpiry(two, 3*time.Hour))
	assert.Equal(t, "an unknown amount until it expires in 3h", UntilExpiry(unpriced, 3*time.Hour))
	assert.Empty(t, UntilExpiry(two, 0))
}
