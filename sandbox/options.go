package sandbox

import (
	"cmp"
	"math"
	"time"
)

// Never is a delay that does not end.
const Never time.Duration = math.MaxInt64

// Options set how a sandbox behaves. The zero value has short delays, and its nodes leak ENIs.
type Options struct {
	// Region is the region of [Sandbox.AWSConfig] and [Sandbox.Env]. The default is us-west-2.
	Region string
	// Seed decides the IDs: the same calls in the same order get the same ones.
	Seed uint64
	// Delays are how long operations take.
	Delays Delays
	// Kubernetes is the folder with kube-apiserver and etcd. With it, each cluster of a sandbox from [Start] has a
	// real Kubernetes API, which starts at the first request. With kube-scheduler and kube-controller-manager there
	// too, pods are scheduled.
	Kubernetes string

	// Leaks has an entry for each network interface that the VPC CNI leaks when a node terminates: how long it
	// stays detaching before it is available. Nil means one of 0 and one of 5 seconds; an empty slice means none.
	Leaks []time.Duration
	// NoSelfEgress makes cluster security groups start without egress to themselves, as before Kubernetes 1.33.
	NoSelfEgress bool

	// Throttle enforces EC2's token buckets, per account, region and action.
	Throttle bool
	// RefuseUnpaged refuses DescribeNetworkInterfaces with neither paging nor a narrowing filter, as EC2 does in
	// large accounts.
	RefuseUnpaged bool
	// StaleListings is how long EC2 and the Tagging API go on listing what has been deleted.
	StaleListings time.Duration
	// SlowListings is how long their listings, filtered or not, leave out a new resource. A lookup by ID finds it.
	SlowListings time.Duration
	// Propagation is how long a new resource takes to become known, as in AWS's eventual consistency. Until then, an
	// EC2 resource is in no listing and is not found by a call that names it. A role or an instance profile is not in
	// IAM's listings, and other services refuse it.
	Propagation time.Duration

	// ExtraZones is how many zones each region has gained.
	ExtraZones int
	// ShuffleZones lists the zones in a new order each time.
	ShuffleZones bool
	// LocalZone opts the account in to a Local Zone.
	LocalZone bool
	// NoCapacity lists zones, by name or ID, in which only reserved instances launch.
	NoCapacity []string
	// ImageRelease is which release of the node images SSM recommends. Raise it to publish newer ones.
	ImageRelease int
	// Quotas overrides Service Quotas' values, by quota code.
	Quotas map[string]float64
	// Prices adds or overrides instance types' On-Demand prices, in dollars an hour. A negative one takes the type off
	// the price list. 0 is how AWS lists a type that only Capacity Blocks have.
	Prices map[string]float64
	// NoSpotPrices leaves out the Spot prices, which are not AWS's but a share of the On-Demand price.
	NoSpotPrices bool
}

// Delays are how long operations take. Zero means the default, a second; a negative delay means none.
type Delays struct {
	// Cluster is the time to create, update or delete a cluster, a managed node group or a Fargate profile.
	Cluster time.Duration
	// Boot is how long an instance is pending.
	Boot time.Duration
	// Terminate is how long an instance is shutting down.
	Terminate time.Duration
	// Detach is the time that DetachNetworkInterface takes.
	Detach time.Duration
	// NAT is the time to create or delete a NAT gateway.
	NAT time.Duration
}

func (o Options) withDefaults() Options {
	o.Region = cmp.Or(o.Region, defaultRegion)
	for _, d := range []*time.Duration{&o.Delays.Cluster, &o.Delays.Boot, &o.Delays.Terminate, &o.Delays.Detach, &o.Delays.NAT} {
		*d = cmp.Or(*d, time.Second)
	}
	if o.Leaks == nil {
		o.Leaks = []time.Duration{0, 5 * time.Second}
	}
	return o
}

// Configure changes the options from now on, for the whole sandbox. Region and Seed no longer have an effect.
func (s *Sandbox) Configure(change func(*Options)) {
	defer s.world.enter()()
	change(&s.world.opts)
	s.world.opts = s.world.opts.withDefaults()
}
