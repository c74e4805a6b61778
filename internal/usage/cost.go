package usage

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/efastack/efastack/internal/aws/pricing"
)

// Cost prices what runs now. It is unknown if anything that may be billed could not be listed.
func (u Usage) Cost(ctx context.Context, prices *pricing.Client) *pricing.Cost {
	if why := u.unlisted(); why != "" {
		return pricing.Unpriced(u.region, why)
	}
	var items []pricing.Item
	var unknown []pricing.Line
	for _, g := range u.Groups {
		volumes, missing := g.volumeItems()
		items = slices.Concat(items, g.nodeItems(), volumes)
		if missing > 0 {
			unknown = append(unknown, pricing.Line{
				Item:    pricing.Item{Kind: pricing.Volumes, NodeGroup: g.Name, Count: missing},
				Unknown: cmp.Or(u.Unknown.Volumes, "the launch template of group "+g.Name+", which says what volumes its nodes have, is gone"),
			})
		}
	}
	if u.ownsCluster() {
		items = append(items, u.Cluster.item())
	}
	if len(u.NATGateways) > 0 {
		items = append(items, pricing.Item{Kind: pricing.NATGateway, Count: len(u.NATGateways)})
	}
	priced := prices.Price(ctx, items...)
	cost := pricing.Sum(priced.Currency, append(priced.Items, unknown...))
	if u.Unknown.Sizes != "" {
		cost.MaxHourly, cost.Unknown = nil, cmp.Or(cost.Unknown, u.Unknown.Sizes)
	}
	return cost
}

// unlisted says why something that the stack may pay for could not be listed.
func (u Usage) unlisted() string {
	why := cmp.Or(u.Unknown.Nodes, u.Unknown.NATGateways)
	if u.makesHolds {
		why = cmp.Or(why, u.Unknown.Reservations)
	}
	if !u.guest {
		why = cmp.Or(why, u.Unknown.Cluster)
	}
	return why
}

func (u Usage) ownsCluster() bool { return u.Cluster != nil && !u.guest }

func (c *Cluster) item() pricing.Item {
	return pricing.Item{Kind: pricing.ControlPlane, Count: 1, KubernetesVersion: c.KubernetesVersion, AutoMode: c.AutoMode}
}

// tally counts equal items as one.
type tally []pricing.Item

func (t *tally) add(item pricing.Item, count int) {
	for i, other := range *t {
		if other.Count = 0; reflect.DeepEqual(item, other) {
			(*t)[i].Count += count
			return
		}
	}
	item.Count = count
	*t = append(*t, item)
}

func (g Group) item(bought pricing.Capacity, instanceTypes []string, zones ...string) pricing.Item {
	item := pricing.Item{Kind: pricing.Nodes, NodeGroup: g.Name, InstanceTypes: instanceTypes, Capacity: bought}
	if bought == pricing.Spot {
		item.Zones = zones
	}
	return item
}

// nodeItems counts a hold at its full size, and each node outside one.
func (g Group) nodeItems() []pricing.Item {
	var items tally
	var held []string
	for _, r := range g.Reservations {
		if r.isActiveHold() {
			held = append(held, r.ID)
			items.add(g.item(pricing.Held, []string{r.InstanceType}), *r.Total)
		}
	}
	for _, n := range g.Nodes {
		if n.billed() && !slices.Contains(held, n.reservation) {
			items.add(g.item(n.capacity, []string{n.InstanceType}, n.Zone), 1)
		}
	}
	count := 0
	for _, item := range items {
		count += item.Count
	}
	if len(items) == 0 {
		items.add(g.item(g.Capacity, g.InstanceTypes), 0)
	}
	// EKS takes no maximum of 0, so a paused group may have one of 1.
	if g.Size != nil && g.Size.Max > count && !g.Paused {
		items[0].MaxCount = items[0].Count + g.Size.Max - count
	}
	return items
}

// volumeItems also counts the nodes whose volumes are not known.
func (g Group) volumeItems() (_ []pricing.Item, missing int) {
	var items tally
	for _, n := range g.Nodes {
		if n.State == "shutting-down" {
			continue
		}
		if !n.hasVolumes {
			missing++
		}
		for _, volume := range n.volumes {
			volume.NodeGroup = g.Name
			items.add(volume, 1)
		}
	}
	if len(items) == 1 && g.Size != nil && g.Size.Max > items[0].Count && !g.Paused {
		items[0].MaxCount = g.Size.Max
	}
	return items, missing
}
