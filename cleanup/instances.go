package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/spec"
)

const (
	// filterValues is the most values that EC2 takes in a filter.
	filterValues = 200
	// unknownFor is how long the answer "EC2 does not know this instance" is cached. If the instance appears in
	// the VPC meanwhile, the VPC's own listing shows it.
	unknownFor = 30 * time.Second
)

type instanceState int

const (
	instanceUnknown instanceState = iota // vanished, or too new to be listed
	instanceLive                         // pending, running, stopping or stopped
	instanceTerminating
	instanceTerminated
)

type instance struct {
	resource
	state        instanceState
	running      bool // or pending
	elsewhere    bool // it lives in another VPC, or is known only by its ENI
	scalingGroup string
	protected    bool
	managed      bool      // by an AWS service, which alone can terminate it
	asked        time.Time // when EC2 was last asked about an instance that it did not know
}

// present reports whether the instance occupies the VPC.
func (i *instance) present() bool {
	return !i.elsewhere && (i.state == instanceLive || i.state == instanceTerminating)
}

// going describes an instance that is terminating, or is only expected to.
func (i *instance) going() string {
	if i.running {
		return "still running, and due to be terminated"
	}
	return "shutting down"
}

func instanceRow() *kindRow {
	describe := []string{"ec2:DescribeInstances"}
	notTerminated := filter("instance-state-name", "pending", "running", "shutting-down", "stopping", "stopped")
	return &kindRow{
		kind: Instance, place: inVPC, stage: stageLeaks, arn: "ec2:instance/.*",
		listInScope: (*Cleaner).listNodes, drained: always, evaluateLeaks: (*evaluation).evaluateInstances,
		listTagged: byTag((*Cleaner).listInstances, notTerminated...),
		// A node is never terminated by tag: it goes with its node group, or as a leak.
		decideTagged: func(_ *stackEvaluation, r listed) decision {
			if r.(*instance).state != instanceLive {
				return decision{act: wait, reason: "shutting down"}
			}
			return reportOnly(r.base())
		},
		remove: func(c *Cleaner, ctx context.Context, r *resource) error {
			return done(c.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{r.id}}))
		},
		requested: func(s Scope) bool { return s.TerminateInstances },
		actions: actions{
			list: describe, listTagged: describe, removeLeak: []string{"ec2:DescribeInstanceAttribute", "ec2:TerminateInstances"},
		},
		fix: command("ec2 terminate-instances --instance-ids %s"),
	}
}

func (c *Cleaner) listInstances(ctx context.Context, filters []ec2types.Filter) (list[*instance], error) {
	in := &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(pageSize), IncludeManagedResources: aws.Bool(true)}
	return collect(ctx, ec2.NewDescribeInstancesPaginator(c.ec2, in), func(page *ec2.DescribeInstancesOutput, add func(*instance)) {
		for _, reservation := range page.Reservations {
			for _, i := range reservation.Instances {
				add(newInstance(&i))
			}
		}
	})
}

func newInstance(i *ec2types.Instance) *instance {
	t := ec2Tags(i.Tags)
	found := &instance{
		resource: resource{
			id: aws.ToString(i.InstanceId), kind: Instance, creator: t.launcher(), vpc: aws.ToString(i.VpcId), ownership: t.ownership(),
		},
		state:        instanceLive,
		scalingGroup: t[tagkey.AutoScalingGroup],
		managed:      i.Operator != nil && aws.ToBool(i.Operator.Managed),
	}
	if i.State != nil {
		switch i.State.Name {
		case ec2types.InstanceStateNamePending, ec2types.InstanceStateNameRunning:
			found.running = true
		case ec2types.InstanceStateNameShuttingDown:
			found.state = instanceTerminating
		case ec2types.InstanceStateNameTerminated:
			found.state = instanceTerminated
		}
	}
	return found
}

// listNodes lists the VPC's instances, and a generation's or a guest's by its tag, since an
// instance loses its VPC ID as it terminates.
func (c *Cleaner) listNodes(ctx context.Context, s Scope) (collection, error) {
	var inVPC, tagged list[*instance]
	var g errgroup.Group
	g.Go(func() (err error) {
		inVPC, err = c.listInstances(ctx, filter("vpc-id", s.VPC))
		return err
	})
	if s.someNodes() {
		by := filter("tag:"+spec.TagGeneration, s.Generation)
		if s.Generation == "" {
			by = selector{stack: s.Stack}.filter()
		}
		g.Go(func() (err error) {
			tagged, err = c.listInstances(ctx, by)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Concat(tagged, inVPC), func(i *instance) bool { return i.vpc != "" && i.vpc != s.VPC }), nil
}

// lookUpInstances adds the instances that the VPC's ENIs refer to but the VPC's listing lacks. It asks for a few
// hundred in each call.
func (c *Cleaner) lookUpInstances(ctx context.Context, s Scope, l *inventory, known map[string]*instance) error {
	now := time.Now()
	for id := range l.instances {
		if old := known[id]; old != nil && old.state == instanceTerminated {
			l.instances[id] = old // terminated is final, whatever a lagging listing says
		}
	}
	var ids []string
	for _, n := range l.enis() {
		if n.instance == "" || l.instances[n.instance] != nil {
			continue
		}
		i := instance{resource: resource{id: n.instance, kind: Instance}, asked: now}
		if old := known[n.instance]; old != nil {
			recentlyUnknown := old.state == instanceUnknown && now.Sub(old.asked) < unknownFor
			if old.state == instanceTerminated || recentlyUnknown {
				l.instances[n.instance] = old
				continue
			}
			if i.resource = old.resource; old.state == instanceTerminating {
				i.state = instanceTerminated // unless EC2 still knows it
			}
		}
		l.instances[n.instance] = &i
		ids = append(ids, n.instance)
	}
	batches := slices.Collect(slices.Chunk(ids, filterValues))
	found := make([]list[*instance], len(batches))
	var g errgroup.Group
	g.SetLimit(8)
	for i, batch := range batches {
		g.Go(func() (err error) {
			// A filter, since a list of IDs fails as a whole if one has vanished.
			found[i], err = c.listInstances(ctx, filter("instance-id", batch...))
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	for _, i := range slices.Concat(found...) {
		i.elsewhere = i.vpc != "" && i.vpc != s.VPC
		l.instances[i.id] = i
	}
	// An attached primary ENI shows that its instance exists, even if that is too new to be listed.
	for _, n := range l.enis() {
		if i := l.instances[n.instance]; n.primary && i != nil && i.state == instanceUnknown {
			l.instances[n.instance] = &instance{resource: i.resource, state: instanceLive, elsewhere: true}
		}
	}
	return nil
}

// inspectInstances asks whether the instances that the scope would terminate are protected, so
// that a plan can say so. If it cannot tell, the removal finds out.
func (c *Cleaner) inspectInstances(ctx context.Context, s Scope, l *inventory) {
	var g errgroup.Group
	for _, i := range l.instances {
		isOurLiveNode := i.present() && i.state == instanceLive && i.creator != "" && i.ownedBy(s.Cluster)
		if s.TerminateInstances && l.fresh[Instance] && isOurLiveNode {
			g.Go(func() error {
				out, err := c.ec2.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{
					InstanceId: &i.id, Attribute: ec2types.InstanceAttributeNameDisableApiTermination,
				})
				i.protected = err == nil && out.DisableApiTermination != nil && aws.ToBool(out.DisableApiTermination.Value)
				return nil
			})
		}
	}
	_ = g.Wait()
}

func (e *evaluation) evaluateInstances() {
	for _, id := range slices.Sorted(maps.Keys(e.instances)) {
		i := e.instances[id]
		if !i.present() {
			continue
		}
		if e.scope.someNodes() && e.ofOurNodes(i.ownership) {
			e.add(finding{resource: &i.resource, decision: evaluateNode(i)})
		} else if !e.scope.narrow() {
			e.add(finding{resource: &i.resource, decision: e.evaluateStray(i)})
		}
	}
	// The kinds that follow need to know whether the VPC is shared, which depends on the instances that stay.
	e.unowned = e.evaluateTenancy()
}

// ofOurNodes reports whether the tags are those of the scope's node group or, for a whole guest, of any of its groups.
func (e *evaluation) ofOurNodes(o ownership) bool {
	s := e.scope
	if s.Guest {
		return o.stack == s.Stack && o.stackID == s.StackID && o.generation != "" && o.generation == cmp.Or(s.Generation, o.generation)
	}
	return o.generation == s.Generation && (s.Stack == "" || o.stack == s.Stack)
}

// evaluateNode decides on an instance of the node group that is being drained.
func evaluateNode(i *instance) decision {
	switch {
	case i.state == instanceTerminating:
		return decision{act: wait, reason: i.going()}
	case i.keep:
		return kept("tagged " + spec.TagKeep)
	}
	return decision{
		act: block, blocker: i.scalingGroup, reason: "this node still runs, so nothing of it was touched",
		fix: "delete its node group first; a drain only clears up after terminated nodes",
	}
}

// evaluateStray decides on an instance in the drain of a whole cluster, which should have no nodes left.
func (e *evaluation) evaluateStray(i *instance) decision {
	d := e.decideLeak(&i.resource)
	byHand := rows[Instance].fix(&i.resource)
	switch {
	case d.act == keep:
		return d
	case i.state == instanceTerminating:
		return decision{act: wait, reason: i.going()}
	case d.act == wait && i.creator == creatorAutoMode:
		return d // EKS terminates it with the cluster
	case i.managed:
		return decision{
			act: wait, reason: "EKS manages it, and only EKS can terminate it", fix: "if it goes on running, ask AWS Support to terminate it",
		}
	case i.scalingGroup != "":
		return decision{
			act: block, blocker: i.scalingGroup, reason: "its Auto Scaling group would replace it",
			fix: "delete the Auto Scaling group " + i.scalingGroup,
		}
	case !e.scope.TerminateInstances:
		return decision{
			act: block, reason: fmt.Sprintf("a node of cluster %s that still runs", e.scope.Cluster),
			fix: "drain with --terminate-instances (in a stack, cleanup.terminateInstances), or run " + byHand,
		}
	case i.protected:
		return decision{
			act: block, reason: "it has termination protection",
			fix: "aws ec2 modify-instance-attribute --no-disable-api-termination --instance-id " + i.id,
		}
	}
	return d
}

// terminating reports whether the instance is shutting down, or this run expects it to be terminated.
func (e *evaluation) terminating(i *instance) bool {
	return i.state == instanceTerminating || e.decisions[i.key()].leaving()
}
