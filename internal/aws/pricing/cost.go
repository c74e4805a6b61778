// Package pricing says what a stack costs by the hour, from AWS's list prices, and words the result for every screen.
// A price that cannot be had is unknown, and so is every sum that it is part of.
package pricing

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Kind is a kind of resource that is billed by the hour.
type Kind string

// The kinds of item.
const (
	Nodes        Kind = "nodes"
	Volumes      Kind = "volumes" // gp3
	ControlPlane Kind = "controlPlane"
	NATGateway   Kind = "natGateway" // with its public IPv4 address
)

// Capacity is how nodes are bought.
type Capacity string

// The ways to buy nodes. A reservation and a hold are billed at the On-Demand price.
const (
	OnDemand      Capacity = "on-demand"
	Spot          Capacity = "spot"
	Reserved      Capacity = "reserved"
	Held          Capacity = "held"
	CapacityBlock Capacity = "capacity-block"
)

// Item is some resources of one kind, to be priced.
type Item struct {
	Kind Kind `json:"kind"`
	// NodeGroup is the group that nodes or volumes belong to.
	NodeGroup string `json:"nodeGroup,omitzero"`
	// Count is how many there are. An item of which there are none costs nothing, whatever its price.
	Count int `json:"count"`
	// MaxCount is how many an autoscaler may run, or 0 if there is none.
	MaxCount int `json:"maxCount,omitzero"`

	// InstanceTypes are those that nodes may have. They are priced at the dearest.
	InstanceTypes []string `json:"instanceTypes,omitzero"`
	// Capacity is how nodes are bought. The default is OnDemand.
	Capacity Capacity `json:"capacity,omitzero"`
	// Zones are the names of the zones that Spot nodes may be in; by default, all. They are priced at the dearest.
	Zones []string `json:"-"`

	// KubernetesVersion is a control plane's. One in extended support costs more.
	KubernetesVersion string `json:"kubernetesVersion,omitzero"`
	// AutoMode says that the control plane launches nodes of its own, which are not counted.
	AutoMode bool `json:"autoMode,omitzero"`

	// VolumeSize (GiB), VolumeIOPS and VolumeThroughput (MiB/s) are each volume's. The last two may be 0, for gp3's baseline.
	VolumeSize       int `json:"volumeSize,omitzero"`
	VolumeIOPS       int `json:"volumeIops,omitzero"`
	VolumeThroughput int `json:"volumeThroughput,omitzero"`
}

func (i Item) most() int { return max(i.Count, i.MaxCount) }

// Line is an Item with its price.
type Line struct {
	Item
	// Hourly is what Count of them cost. It is nil if that is unknown, or if they are prepaid.
	Hourly *float64 `json:"hourly"`
	// MaxHourly is the most that they can cost: MaxCount of them, and Spot nodes at the On-Demand price.
	MaxHourly *float64 `json:"maxHourly"`
	// Prepaid marks nodes in a Capacity Block. They add nothing to the bill, and are left out of the sums.
	Prepaid bool `json:"prepaid,omitzero"`
	// Unknown says why a price is missing.
	Unknown string `json:"unknown,omitzero"`
}

// Cost is what some resources cost at list prices.
type Cost struct {
	// Currency is USD, or CNY in China.
	Currency string `json:"currency"`
	// Hourly and MaxHourly are the sums of the items'. Each is nil if a price that it needs is unknown.
	Hourly    *float64 `json:"hourly"`
	MaxHourly *float64 `json:"maxHourly"`
	// Unknown says why one of them is nil.
	Unknown string `json:"unknown,omitzero"`
	// Items are in the order in which they were given.
	Items []Line `json:"items"`
}

// Sum adds up lines that are priced in one currency.
func Sum(currency string, lines []Line) *Cost {
	c := &Cost{Currency: currency, Hourly: new(0.0), MaxHourly: new(0.0), Items: append([]Line{}, lines...)}
	for _, line := range lines {
		if !line.Prepaid {
			c.Hourly, c.MaxHourly = add(c.Hourly, line.Hourly), add(c.MaxHourly, line.MaxHourly)
			c.Unknown = cmp.Or(c.Unknown, line.Unknown)
		}
	}
	return c
}

// Unpriced is the cost of resources that could not even be listed.
func Unpriced(region, why string) *Cost {
	return &Cost{Currency: currencyOf(region), Unknown: why, Items: []Line{}}
}

// OfGroup returns the part of c that is one node group's nodes and volumes.
func OfGroup(c *Cost, name string) *Cost {
	if c == nil || (c.Hourly == nil && len(c.Items) == 0) {
		return c
	}
	return Sum(c.Currency, slices.DeleteFunc(slices.Clone(c.Items), func(l Line) bool { return l.NodeGroup != name }))
}

// Over returns what an hourly amount comes to in d. It is nil if the amount is, and 0 if d is negative.
func Over(hourly *float64, d time.Duration) *float64 { return times(hourly, max(d, 0).Hours()) }

func add(a, b *float64) *float64 {
	if a == nil || b == nil {
		return nil
	}
	return new(tidy(*a + *b))
}

func times(amount *float64, n float64) *float64 {
	if amount == nil {
		return nil
	}
	return new(tidy(*amount * n))
}

// tidy rounds to millionths, so that binary fractions show neither in JSON nor in a comparison with a limit.
func tidy(amount float64) float64 { return math.Round(amount*1e6) / 1e6 }
