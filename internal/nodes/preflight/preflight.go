// Package preflight finds, before any spend, what would make an up fail.
package preflight

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/spec"
)

// checkTimeout is how long the checks may take. One that takes longer becomes a warning.
const checkTimeout = 4 * time.Second

// parallelCalls bounds the calls in flight, well inside EC2's burst of 100 describes.
const parallelCalls = 16

// Severity says whether a finding stops up.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one result of the preflight.
type Finding struct {
	Severity Severity
	spec.Problem

	cause error // set when the config is not to blame
}

// Findings is everything that the preflight found, errors first.
type Findings []Finding

// Err returns nil if up may go ahead. If all that is wrong is a lack of room,
// it holds a [*capacity.NoCapacityError]; if the config is wrong, [spec.Problems].
func (fs Findings) Err() error {
	var (
		problems spec.Problems
		causes   []error
	)
	for _, f := range fs {
		if f.Severity == Error {
			problems = append(problems, f.Problem)
		}
		if f.cause != nil {
			causes = append(causes, f.cause)
		}
	}
	if len(causes) == len(problems) {
		return errors.Join(causes...)
	}
	return problems
}

func finding(severity Severity, key, value, message, fix string) Finding {
	return Finding{Severity: severity, Problem: spec.Problem{Key: key, Value: value, Message: message, Fix: fix}}
}

// unchecked is the warning for a check that AWS would not answer.
func unchecked(what string, err error) Findings {
	reason, fix := err.Error(), ""
	if op, ok := errors.AsType[*smithy.OperationError](err); ok && awsapi.Denied(err) {
		reason, fix = "not allowed to call "+op.Service()+" "+op.Operation(), "efastack iam-policy prints what to allow"
	} else if errors.Is(err, context.DeadlineExceeded) {
		reason = "AWS did not answer in time"
	}
	return Findings{finding(Warning, "", "", "could not check "+what+": "+reason, fix)}
}

// preflight is one run of the checks. They share what several of them need.
type preflight struct {
	cfg      aws.Config
	region   string
	capacity *capacity.Client
	ec2      *ec2.Client
	eks      *eks.Client
	sts      *sts.Client
	quotas   *servicequotas.Client

	stack  string
	spec   spec.Spec
	groups []plannedGroup
	zones  []capacity.Zone
	// host is the existing cluster of a guest, unless the survey has refused it.
	host *capacity.Cluster

	instances func() listing
	bookings  func() bookings
	cluster   func() described
	inside    func() inside
	closed    func() closedSubnets
	caller    func() callerAccount
}

type check func(context.Context) Findings

// isGuest reports whether the stack only adds node groups to an existing cluster.
func (p *preflight) isGuest() bool { return p.spec.Cluster.Name != "" }

func newPreflight(ctx context.Context, cfg aws.Config, stack string, s spec.Spec, survey *capacity.Survey) *preflight {
	s = survey.Resolve(s)
	p := &preflight{
		stack: stack, spec: s, zones: survey.Zones, host: survey.Cluster, cfg: cfg, region: cfg.Region, capacity: capacity.New(cfg),
		ec2: awsapi.Client(cfg, ec2.NewFromConfig), eks: awsapi.Client(cfg, eks.NewFromConfig),
		sts: awsapi.Client(cfg, sts.NewFromConfig), quotas: awsapi.Client(cfg, servicequotas.NewFromConfig),
	}
	for i, g := range s.NodeGroups {
		taken := slices.ContainsFunc(p.groups, func(other plannedGroup) bool { return other.Name == g.Name })
		if facts, ok := survey.Groups[g.Name]; ok && !taken && g.Validate() == nil {
			p.groups = append(p.groups, plannedGroup{g, i, facts, capacity.NewRequest(s, g, survey)})
		}
	}
	p.instances = awsapi.Once(func() listing {
		instances, err := p.liveInstances(ctx)
		return listing{instances, err}
	})
	p.bookings = awsapi.Once(func() bookings { return p.book(ctx) })
	p.cluster = awsapi.Once(func() described { return p.describeCluster(ctx) })
	p.closed = awsapi.Once(func() closedSubnets { return p.findClosedSubnets(ctx) })
	p.caller = awsapi.Once(func() callerAccount { return p.findCallerAccount(ctx) })
	p.inside = awsapi.Once(func() inside {
		image, err := p.lookInside(ctx, cfg)
		return inside{image, err}
	})
	return p
}

type listing struct {
	all []types.Instance
	err error
}

// plannedGroup is a node group that passed the survey.
type plannedGroup struct {
	spec.NodeGroup
	index   int
	facts   capacity.Group
	request capacity.Request
}

func (g plannedGroup) key(name string) string { return spec.GroupKey(g.index, name) }

func (g plannedGroup) usesEFAOnly() bool {
	return g.facts.Layout.Addresses() < len(g.facts.Layout.Interfaces)
}

func (p *preflight) groupsWithNodes() []plannedGroup {
	return slices.DeleteFunc(slices.Clone(p.groups), func(g plannedGroup) bool { return g.Paused })
}

// Check returns errors for whatever would make an up of the named stack fail, and warnings for its user.
// survey and err are what [capacity.Client.Survey] returned for s. The result includes the problems from
// the survey and from Validate. Capacity that the stack already uses counts as available to it.
func Check(ctx context.Context, cfg aws.Config, stack string, s spec.Spec, survey *capacity.Survey, err error) Findings {
	s = s.WithDefaults()
	problems, _ := errors.AsType[spec.Problems](spec.Join(s.Validate(), err))
	var found Findings
	for _, p := range problems {
		found = append(found, Finding{Severity: Error, Problem: p})
	}
	switch {
	case awsapi.Denied(err):
		found, survey = append(found, unchecked("zones and instance types, nor what depends on them", err)...), &capacity.Survey{}
	case survey == nil:
		return append(found, Finding{Severity: Error, Problem: spec.Problem{Message: err.Error()}, cause: err})
	}

	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	p := newPreflight(ctx, cfg, stack, s, survey)
	return tidy(append(found, run(ctx, append(p.allChecks(), p.optionChecks()...)...)...))
}

func (p *preflight) allChecks() []check {
	switch {
	case !p.isGuest():
		return []check{
			p.checkNotDeleting, p.checkVersion, p.checkUpgrade, p.checkAddons, p.checkAddonsCanRun, p.checkImages, p.checkReservations,
			p.checkVCPUs, p.checkVPCQuota, p.checkAddressQuota, p.checkDNS, p.checkSubnets, p.checkSecurityGroups, p.checkInstallers,
		}
	case p.host == nil: // The rest need the cluster's version or network.
		return []check{p.checkReservations, p.checkVCPUs}
	default:
		return append(p.guestChecks(), p.checkImages, p.checkReservations, p.checkVCPUs, p.checkSubnets, p.checkSecurityGroups, p.checkInstallers)
	}
}

// optionChecks are for optional keys that name something in the account. They run under plain pulumi too, and make
// no call for a key that is unset.
func (p *preflight) optionChecks() []check {
	return slices.Concat([]check{p.checkBlanks, p.checkScripts}, p.roleChecks(), p.identityChecks(), p.groupChecks(), p.keyChecks(), p.networkChecks())
}

// CheckEssentials is the part of [Check] that runs under plain pulumi too: what no AWS call of an up would report.
func CheckEssentials(ctx context.Context, cfg aws.Config, stack string, s spec.Spec, survey *capacity.Survey) Findings {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	p := newPreflight(ctx, cfg, stack, s, survey)
	if p.isGuest() {
		return tidy(run(ctx, append(p.guestChecks(), p.optionChecks()...)...))
	}
	return tidy(run(ctx, append(p.optionChecks(), p.checkNotDeleting, p.checkUpgrade, p.checkDNS)...))
}

func run(ctx context.Context, checks ...check) Findings {
	return together(checks, func(c check) Findings { return c(ctx) })
}

// together checks the items in parallel, and returns the findings in the items' order.
func together[T any](items []T, check func(T) Findings) Findings {
	results := make([]Findings, len(items))
	slots := make(chan struct{}, parallelCalls)
	var running sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		running.Go(func() {
			results[i] = check(item)
			<-slots
		})
	}
	running.Wait()
	return slices.Concat(results...)
}

// tidy puts errors first, and blames no value twice, bar a cluster's name: its faults have nothing to do with each other.
func tidy(found Findings) Findings {
	var kept Findings
	for _, severity := range []Severity{Error, Warning} {
		for _, f := range found {
			repeats := func(k Finding) bool {
				sameKey := f.Key != "" && f.Key != clusterNameKey && k.Key == f.Key
				sameValue := f.Value != "" && k.Value == f.Value
				return k.Problem == f.Problem || (k.Severity == Error && sameKey && sameValue)
			}
			if f.Severity == severity && !slices.ContainsFunc(kept, repeats) {
				kept = append(kept, f)
			}
		}
	}
	return kept
}

// liveInstances returns every instance in the region that holds capacity, and matches the filters.
func (p *preflight) liveInstances(ctx context.Context, filters ...types.Filter) ([]types.Instance, error) {
	pages := ec2.NewDescribeInstancesPaginator(p.ec2, &ec2.DescribeInstancesInput{
		Filters: append(filters, awsapi.Filter("instance-state-name", "pending", "running")), MaxResults: new(int32(1000)),
		IncludeManagedResources: new(true),
	})
	return awsapi.All(ctx, pages, func(page *ec2.DescribeInstancesOutput) (instances []types.Instance) {
		for _, r := range page.Reservations {
			instances = append(instances, r.Instances...)
		}
		return instances
	})
}

// running returns the instances that a group of this stack has now.
func (p *preflight) running(g plannedGroup) ([]types.Instance, error) {
	instances := p.instances()
	return slices.DeleteFunc(slices.Clone(instances.all), func(i types.Instance) bool {
		return !p.ours(i.Tags) || tagValue(i.Tags, spec.TagNodeGroup) != g.Name
	}), instances.err
}

func (p *preflight) ours(tags []types.Tag) bool {
	return p.stack != "" && tagValue(tags, spec.TagStack) == p.stack
}

func tagValue(tags []types.Tag, key string) string {
	for _, tag := range tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}
