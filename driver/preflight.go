package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/fleet"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/nodes/preflight"
	"github.com/efastack/efastack/internal/pullrequest"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/spec"
)

// Finding is one result of the preflight.
type Finding struct {
	spec.Problem
	// Blocks says that Up would refuse to start. Any other finding is a warning.
	Blocks bool `json:"blocks"`
}

// Check runs Up's preflight, and changes nothing. The error is the one that Up would return, and
// comes with the findings unless the checks could not run.
func (s *Stack) Check(ctx context.Context, wanted spec.Spec) ([]Finding, error) {
	run, err := s.prepare(ctx, wanted)
	if _, mistakes := errors.AsType[spec.Problems](err); run == nil || (err != nil && !mistakes) {
		return nil, err
	}
	return s.check(ctx, run)
}

// preflight refuses an Up that could not work, before anything costs money. It prints a warning for what it could
// not check.
func (s *Stack) preflight(ctx context.Context, run *prepared) error {
	findings, err := s.check(ctx, run)
	for _, f := range findings {
		if !f.Blocks {
			s.say("warning: %s", f)
		}
	}
	return err
}

func (s *Stack) check(ctx context.Context, run *prepared) ([]Finding, error) {
	wanted := run.args.Spec
	admitted := make(chan error, 1)
	findings := []Finding{}
	go func() {
		taken := s.checkNameIsFree(ctx, run)
		if awsapi.Denied(taken) {
			message := "could not check that the stack's name is free: " + awsconfig.Explain(taken)
			findings = append(findings, Finding{Problem: spec.Problem{Message: message}})
			taken = nil
		}
		admitted <- errors.Join(taken, fleet.Admit(ctx, run.cfg, s.Name(), wanted.MaxStacks))
	}()
	priced := start(func() preflight.Findings { return preflight.CheckCost(ctx, run.cfg, s.Name(), wanted, run.args.Survey) })
	found := append(preflight.Check(ctx, run.cfg, s.Name(), wanted, run.args.Survey, run.surveyErr), priced()...)
	refused := spec.Join(<-admitted)

	problems, _ := errors.AsType[spec.Problems](refused)
	if refused != nil && problems == nil {
		problems = spec.Problems{{Message: refused.Error()}}
	}
	for _, p := range problems {
		findings = append(findings, Finding{Problem: p, Blocks: true})
	}
	for _, f := range found {
		findings = append(findings, Finding{Problem: f.Problem, Blocks: f.Severity == preflight.Error})
	}
	if pullrequest.Of(s.Name()).Number != 0 && wanted.TTL == 0 {
		findings = append(findings, Finding{Problem: spec.Problem{Key: "ttl",
			Message: "is not set, so reap will leave this stack even when its pull request is closed", Fix: "set one, such as 3h"}})
	}
	err := spec.Join(refused, found.Err())
	if _, full := errors.AsType[*capacity.NoCapacityError](err); full && refused == nil {
		err = &failure{text: err.Error(), causes: []error{ErrNoCapacity}}
	}
	return findings, err
}

// checkNameIsFree refuses a new stack if resources are already tagged with its name, because the two stacks'
// resource names would collide. It refuses an existing stack if another stack has since taken its name.
func (s *Stack) checkNameIsFree(ctx context.Context, run *prepared) error {
	if run.hasRecord() {
		conflicts, err := cleanup.New(run.cfg, cleanup.Options{}).Conflicts(ctx, run.record.Stack)
		return cmp.Or(err, provider.Stale(s.name, conflicts))
	}
	taken, err := cleanup.New(run.cfg, cleanup.Options{}).Tagged(ctx, s.Name())
	if len(run.args.Spec.Cluster.Logs) == 0 {
		taken = slices.DeleteFunc(taken, func(i cleanup.Item) bool { return i.Kind == cleanup.LogGroup })
	}
	if len(taken) == 0 {
		return err
	}
	fix := "use the backend that made it, or another name; if its state is lost, run `efastack destroy --recover`"
	hasCluster := slices.ContainsFunc(taken, func(i cleanup.Item) bool { return i.Kind == cleanup.Cluster })
	if hasCluster && run.args.Spec.Cluster.Name != "" {
		fix = "give this guest another name, with --stack"
	}
	return spec.Problems{{Key: "stack", Value: s.name, Fix: fix,
		Message: fmt.Sprintf("is not in this backend, but %s %s in %s belongs to a stack of that name", taken[0].Kind, taken[0].ID, run.cfg.Region)}}
}
