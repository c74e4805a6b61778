package driver

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/kube"
	"github.com/efastack/efastack/internal/nodes/readiness"
	"github.com/efastack/efastack/internal/progress"
)

// pluginTimeout is short, because a destroy does not need the Kubernetes API.
const pluginTimeout = 20 * time.Second

// part is one stack in AWS, with the means to delete it. A state has one for each cluster in its program.
type part struct {
	cfg     aws.Config
	cleaner *cleanup.Cleaner
	// target is the stack to delete. Until it is known which stack the name means, it has neither an ID nor
	// Untagged.
	target cleanup.Stack
}

func (d *destruction) newCleaner(cfg aws.Config, metrics bool) *cleanup.Cleaner {
	return cleanup.New(cfg, cleanup.Options{Metrics: metrics, Owners: d.owners, Progress: func(line string) {
		if board := progress.BoardOf(d.progress); board == nil || board.Say(progress.DeleteByTag, line) {
			d.say("  %s", line)
		}
	}})
}

// connectOthers connects to the accounts of the state's further stacks.
func (d *destruction) connectOthers(ctx context.Context) error {
	d.others = nil
	for _, record := range d.record.Others {
		cfg, err := awsconfig.LoadIn(ctx, record.Account.ID, record.Account.Identity, d.env)
		if err != nil {
			return err
		}
		target := record.Stack
		target.CutShort = d.target.CutShort
		d.others = append(d.others, part{cfg: cfg, cleaner: d.newCleaner(cfg, record.Metrics), target: target})
	}
	return nil
}

// eachPart does the work for every part, the last declared first. One's failure does not spare the rest.
func (d *destruction) eachPart(work func(part) error) error {
	var errs []error
	for _, p := range slices.Backward(append([]part{d.part}, d.others...)) {
		if err := work(p); err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) == 1 {
		return errs[0]
	}
	return errors.Join(errs...)
}

// gather joins the parts' reports. Leftovers are in the report, and so are no error here.
func (d *destruction) gather(ctx context.Context, list func(*cleanup.Cleaner, context.Context, cleanup.Stack) (cleanup.Report, error)) (
	cleanup.Report, error,
) {
	all := cleanup.Report{Items: []cleanup.Item{}}
	err := d.eachPart(func(p part) error {
		report, err := list(p.cleaner, ctx, p.target)
		all.Items = append(all.Items, report.Items...)
		if _, left := errors.AsType[*cleanup.LeftoversError](err); left {
			return nil
		}
		return err
	})
	return all, err
}

// refuseGuests keeps a cluster from going while other stacks have nodes in it.
func (d *destruction) refuseGuests(ctx context.Context) error {
	return d.eachPart(func(p part) error { return p.cleaner.RefuseGuests(ctx, p.target) })
}

// removeByTag returns what it had to leave. stateless says that the state will not do its part afterwards.
func (d *destruction) removeByTag(ctx context.Context, stateless bool) (refused []cleanup.Item, err error) {
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	err = d.eachPart(func(p part) error {
		err := d.show(progress.DeleteByTag, func() error { return p.cleaner.Remove(ctx, p.target) })
		if left, ok := errors.AsType[*cleanup.LeftoversError](err); ok {
			refused = append(refused, left.Items...)
			return nil
		}
		if isGuest := p.target.ExistingCluster != "" && p.target.ID != ""; err == nil && isGuest && stateless {
			d.removePlugins(ctx, p)
		}
		return err
	})
	return refused, err
}

// removePlugins deletes the device plugins that a guest installed for its own nodes, if it can.
func (d *destruction) removePlugins(ctx context.Context, guest part) {
	if !d.opts.Spec.Fabric.Kubernetes.Enabled() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
	defer cancel()
	config, err := kube.Connect(ctx, guest.cfg, guest.target.ExistingCluster, guest.target.VPC)
	if err == nil {
		err = readiness.RemoveGuestPlugins(ctx, config, guest.target.ID, "")
	}
	if err != nil && !errors.Is(err, kube.ErrNoCluster) {
		d.say("any device plugins of its own stay in cluster %s, with no pods, labelled %s: %v",
			guest.target.ExistingCluster, readiness.GuestSelector(guest.target.ID, ""), err)
	}
}
