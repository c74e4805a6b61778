package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optup"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/infra"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/nodes/preflight"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/spec"
	"github.com/efastack/efastack/stack"
)

// parallel is how many steps run at once. They wait on AWS, so pulumi's default, which follows the
// number of cores, would leave the cluster queued behind subnets on a small CI runner.
const parallel = 32

// ErrNoCapacity means that AWS had no such instances in any zone that a node group may use.
// Nothing is wrong with the spec, and a later try may work.
var ErrNoCapacity = errors.New("no capacity")

// prepared is a checked spec, and the stack that it is for.
type prepared struct {
	stored
	cfg  aws.Config
	args infra.SiteArgs
	// surveyErr came with args.Survey. It also holds the changes that the running cluster cannot take.
	surveyErr error
}

func (p *prepared) program(ctx *pulumi.Context) error { return stack.New(ctx, p.args) }

func (s *Stack) prepare(ctx context.Context, wanted spec.Spec) (*prepared, error) {
	p := &prepared{args: infra.SiteArgs{Spec: wanted, Env: s.env, AvoidZones: map[string][]string{}}}
	if projectOf(s.name) != spec.Project {
		return nil, spec.Problems{{Key: "stack", Value: s.name, Message: "belongs to another Pulumi project",
			Fix: "update it with pulumi, from that project's folder"}}
	}
	var err error
	if p.stored, err = s.load(ctx); err == nil {
		var account provider.Account
		p.cfg, account, err = s.connect(ctx, p.stored, wanted)
		p.args.Identity = account.Identity
	}
	if err != nil {
		return nil, spec.Join(wanted.WithDefaults().Validate(), err)
	}
	p.args.Spec.TTL = cmp.Or(wanted.TTL, s.ttlFor(p.stored))
	p.args.Survey, p.surveyErr = capacity.New(p.cfg).Survey(ctx, wanted)
	if p.args.Survey != nil && p.hasRecord() {
		p.surveyErr = spec.Join(p.surveyErr, preflight.CheckUpdate(ctx, p.cfg, s.Name(), wanted, p.args.Survey, p.storedCluster().version))
	}
	return p, spec.Join(wanted.WithDefaults().Validate(), p.surveyErr)
}

// Validate reports every mistake in wanted, those that only AWS can show too, as [spec.Problems].
// Up and Preview do so themselves.
func (s *Stack) Validate(ctx context.Context, wanted spec.Spec) error {
	_, err := s.prepare(ctx, wanted)
	return err
}

// Up creates or updates the stack, and returns once its nodes are there. It runs the preflight
// first. A new node group that is not tied to a zone moves on to the next when one has no capacity.
//
// Bad input is [spec.Problems], and no capacity is [ErrNoCapacity]. A new stack whose hold is refused leaves
// nothing, in AWS or in the backend. After any other error, parts of the stack may exist: call Teardown.
func (s *Stack) Up(ctx context.Context, wanted spec.Spec) (stack.Outputs, error) {
	run, err := s.prepare(ctx, wanted)
	if err != nil {
		return stack.Outputs{}, err
	}
	s.foundUp = len(run.deployment.Resources) > 0
	if err := s.preflight(ctx, run); err != nil {
		return stack.Outputs{}, err
	}
	if !run.exists {
		if run.stack, err = s.create(ctx, ""); err != nil {
			return stack.Outputs{}, err
		}
		s.created = true
	}
	dir := run.stack.Workspace().WorkDir()
	// The user's own file never gets a default ttl, which a later up would pass on to a stack that is meant to last.
	err = errors.Join(s.writeConfig(dir, run.stored, wanted, run.args.Identity), s.publishConfig(dir),
		s.writeConfig(dir, run.stored, run.args.Spec, run.args.Identity))
	if err != nil {
		return stack.Outputs{}, err
	}
	if err := s.followOutsideUpgrade(ctx, run); err != nil {
		return stack.Outputs{}, err
	}
	working, err := s.groupsWithNodes(ctx, run)
	if err != nil {
		return stack.Outputs{}, err
	}
	for {
		j, err := s.update(ctx, run)
		if err == nil {
			return s.Outputs(ctx)
		}
		if ctx.Err() != nil {
			return stack.Outputs{}, fmt.Errorf("up was stopped: %w", context.Cause(ctx))
		}
		for _, change := range j.changes {
			if change.Type == drainType && change.Op == "replace" {
				delete(working, change.Component)
			}
		}
		s.forgetUnheld(ctx, run, err)
		if err = s.avoidFullZones(run.args.AvoidZones, working, err); err != nil {
			return stack.Outputs{}, s.stopAsking(ctx, run, explainRefusedZone(run, err))
		}
	}
}

// update runs the engine once, and notes for Teardown how that ended.
func (s *Stack) update(ctx context.Context, run *prepared) (*journal, error) {
	j, err := s.operate(run.stack, run.program, func(stream chan<- events.EngineEvent) error {
		_, err := run.stack.Up(ctx, optup.EventStreams(stream), optup.Parallel(parallel))
		return err
	})
	// An engine that never began has created nothing, whatever its error says. One that was killed may not have said.
	if j.began || s.pulumi.killed.Load() {
		s.last = &attempt{spec: run.args.Spec, recover: err != nil, stackID: j.stackID}
	}
	return j, err
}
