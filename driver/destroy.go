package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/fleet"
	"github.com/efastack/efastack/internal/progress"
	"github.com/efastack/efastack/spec"
)

const (
	// removeTimeout covers a cluster that is still being created, then GPU nodes' slow termination, then a drain.
	removeTimeout = 90 * time.Minute
	// verifyTimeout covers the wait for a create that was cut short, and the tags of many roles.
	verifyTimeout = 15 * time.Minute
)

// NoID is the [DestroyOptions.ID] of a stack that was created before stacks had IDs.
const NoID = "none"

// DestroyOptions tunes Destroy.
type DestroyOptions struct {
	// Spec supplies the region, an existing VPC or cluster, the EKS endpoint and the cleanup settings, where the
	// state does not say. It need not be valid.
	Spec spec.Spec
	// Recover cleans up after a killed run. It breaks the stack's lock if the lock owner is provably dead. Then,
	// before the state's resources, it deletes everything tagged with the stack's ID, in the state or not. If
	// there is no state, the name must match exactly one stack, and no other state in the backend may own that
	// stack.
	Recover bool
	// ForceUnlock lets Recover break a lock whose owner may be alive.
	ForceUnlock bool
	// ID chooses among stacks with the same name, by efastack:id or [NoID]. A state with another ID is left alone.
	ID string
	// Spent, if set, is given an estimate of what the stack has cost in all, once it is gone. The estimate is read
	// beside the destroy, and cannot fail it. It is not called if nothing of the stack was running.
	Spent func(Spending)

	// onlyState forbids a search by name. It is for a caller that knows that all it created is in the state.
	onlyState bool
}

// destruction is one Destroy or PlanRecovery.
type destruction struct {
	*Stack
	stored
	opts    DestroyOptions
	account string
	// part is the state's first stack, and nearly always its only one.
	part
	others []part
}

// Destroy deletes the stack's resources, then verifies by listing the account again. The report is that listing.
// Only if nothing remains does Destroy remove the stack from the backend and return nil. Until then the state
// keeps the stack's account and ID. A resource whose name now belongs to another stack is dropped from the state,
// not deleted. Resources tagged efastack:keep stay. While other stacks have node groups in the stack's cluster, it
// deletes nothing, and returns [spec.Problems] that name them.
//
// What could not be removed is a [cleanup.LeftoversError]. Calling Destroy again resumes. A stack
// that does not exist is no error, provided that the account has nothing with its tag.
func (s *Stack) Destroy(ctx context.Context, opts DestroyOptions) (cleanup.Report, error) {
	var mended time.Time
	var err error
	if opts.Recover {
		mended, err = s.mendState()
	}
	if err != nil {
		return cleanup.Report{}, err
	}
	d, err := s.newDestruction(ctx, opts)
	if err == nil {
		err = d.begin(ctx, mended)
	}
	if err == nil && (d.hasRecord() || opts.Recover && !opts.onlyState) {
		err = d.refuseGuests(ctx)
	}
	if err != nil {
		return cleanup.Report{}, err
	}
	if opts.onlyState && !d.hasRecord() {
		return cleanup.Report{}, d.removeStack(ctx)
	}

	finishEstimate, destroyed := d.estimate(ctx), false
	defer func() { finishEstimate(destroyed) }()
	refused, failed := d.remove(ctx)
	if errors.Is(failed, ErrLocked) || errors.Is(failed, errPassphrase) {
		return cleanup.Report{}, failed
	}
	if s.last != nil && ctx.Err() != nil {
		s.last.recover = true
	}
	if failed != nil && errors.Is(ctx.Err(), context.Canceled) {
		failed, d.target.Stopped = fmt.Errorf("destroy was stopped: %w", context.Cause(ctx)), true
		for i := range d.others {
			d.others[i].target.Stopped = true
		}
	}

	// Verify even if ctx is cancelled: the list of leftovers matters most when the destroy was cut short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), verifyTimeout)
	defer cancel()
	var report cleanup.Report
	left := s.show(progress.FinalCheck, func() (err error) {
		report, err = d.verify(ctx, refused, failed == nil)
		return err
	})
	if !d.hasRecord() && opts.ID == "" {
		// With no state, only the config or the environment has said where to look. Without this hint the check is still whole.
		elsewhere, _ := fleet.InOtherRegions(ctx, d.cfg, s.Name())
		report.Items = append(report.Items, elsewhere...)
	}
	d.cleaner.ReportDeletion(ctx, s.Name(), failed != nil || left != nil)
	if err := errors.Join(failed, left); err != nil {
		return report, err
	}
	err = d.removeStack(ctx)
	destroyed = err == nil
	return report, err
}

// newDestruction reads the state, and connects to the account where the stack lives. It changes nothing.
func (s *Stack) newDestruction(ctx context.Context, opts DestroyOptions) (*destruction, error) {
	st, err := s.load(ctx)
	if err != nil {
		return nil, err
	}
	return s.destructionOf(ctx, st, opts)
}

func (s *Stack) destructionOf(ctx context.Context, st stored, opts DestroyOptions) (_ *destruction, err error) {
	d := &destruction{Stack: s, stored: st, opts: opts}
	foreign := projectOf(s.name) != spec.Project && !d.hasRecord()
	hasOtherID := d.hasRecord() && opts.ID != "" && !st.hasID(opts.ID)
	switch {
	case foreign && len(st.deployment.Resources) > 0:
		return nil, spec.Problems{{Key: "stack", Value: s.name, Message: "has none of efastack's resources",
			Fix: "destroy it with pulumi, from its own project"}}
	case len(st.urnsOfType(nodeGroupType))+len(st.urnsOfType(clusterDrainType)) > 0:
		// A ClusterDrain works only within one run of the engine, and the rest of such a program is not efastack's to verify.
		return nil, spec.Problems{{Key: "stack", Value: s.name, Message: "is a program that only uses efastack's package",
			Fix: "destroy it with pulumi, from its own project"}}
	case foreign, hasOtherID:
		// This state is not that of the stack to destroy, so go on as if there were none.
		d.stored = stored{}
	}
	if d.exists && d.record.Scope.VPC == "" {
		// An earlier destroy may have deleted the Drain, which records the settings. The last update's config
		// still has them.
		last, err := s.lastConfig(ctx)
		if err != nil {
			return nil, err
		}
		if len(last) > 0 {
			d.opts.Spec, _ = spec.FromConfig(last)
		}
	}
	account := d.record.Account
	if d.hasRecord() {
		d.cfg, err = awsconfig.LoadIn(ctx, account.ID, account.Identity, s.env)
	} else {
		d.cfg, account, err = s.connect(ctx, d.stored, d.opts.Spec)
	}
	d.account = account.ID
	d.setTarget()
	metrics := d.record.Metrics || (d.record.Scope.VPC == "" && d.opts.Spec.Cleanup.Metrics)
	d.cleaner = d.newCleaner(d.cfg, metrics)
	if err == nil {
		err = d.connectOthers(ctx)
	}
	return d, err
}

// setTarget takes the target from the state, and fills in from the options whatever the state lacks.
func (d *destruction) setTarget() {
	wanted := d.opts.Spec
	if d.target = d.record.Stack; !d.hasRecord() {
		d.target = d.targetOf(wanted, d.opts.ID)
	}
	if d.record.Scope.VPC == "" {
		settings := wanted.Cleanup
		d.target.TerminateInstances = settings.TerminateInstances
		d.target.DeleteVolumes = settings.DeleteVolumes
		d.target.DeleteSnapshots = settings.DeleteSnapshots
	}
}

// targetOf is what a config and a [DestroyOptions.ID] say of a stack that has no state.
func (s *Stack) targetOf(wanted spec.Spec, id string) cleanup.Stack {
	target := cleanup.Stack{Name: s.Name(), ID: id, VPC: wanted.VPC.ID, ExistingVPC: wanted.VPC.ID != ""}
	target.ExistingCluster = wanted.WithDefaults().Cluster.Name
	target.StandaloneIdentity = wanted.Cluster.HasStandaloneIdentity()
	if id == NoID {
		target.ID, target.Untagged = "", true
	}
	return target
}

// begin prepares the state for a destroy. If there is no state, it works out which stack the name means. If
// mendState has just replaced a truncated state, mended is when that state was last written.
func (d *destruction) begin(ctx context.Context, mended time.Time) error {
	if mended.After(d.record.Stack.CutShort) {
		d.record.Stack.CutShort = mended
	}
	var err error
	switch {
	case d.opts.Recover && d.exists:
		err = d.takeOver(ctx)
	case d.hasRecord() && (d.record.Stack.Untagged || len(d.deployment.PendingOperations) > 0):
		err = d.store(ctx)
	}
	if d.setTarget(); err == nil {
		err = d.connectOthers(ctx) // The state may have been read again.
	}
	if err != nil || d.hasRecord() || d.opts.onlyState {
		return err
	}
	if d.opts.ID != "" {
		d.say("the backend has no state for stack %s with the ID %s; looking in %s for anything with its tags", d.name, d.opts.ID, d.cfg.Region)
	} else if !d.exists {
		d.say("the backend has no state for stack %s; looking in %s for anything with its tag", d.name, d.cfg.Region)
	}
	if !d.opts.Recover {
		// Nothing will be deleted, but the final check must not advise recovering a stack that another state owns.
		if found, err := d.cleaner.Identify(ctx, d.target); err == nil {
			return d.refuseOwned(ctx, found)
		}
		return nil
	}
	d.target.CutShort = mended
	found, err := d.identify(ctx)
	if err == nil && found.Exists {
		d.say("deleting by its tags: %s", found)
	}
	return err
}

// remove deletes the stack. It returns what deletion by tag had to leave, and any other failure.
func (d *destruction) remove(ctx context.Context) (refused []cleanup.Item, err error) {
	stale := false
	if d.hasRecord() {
		if stale, err = d.forgetConflicts(ctx); err != nil {
			return nil, err
		}
	}
	// Delete by tag first, because resources that are missing from the state would block those that are in it.
	byTag := d.opts.Recover || stale
	if byTag {
		refused, err = d.removeByTag(ctx, stale || !d.hasRecord())
	}
	if !slices.ContainsFunc(d.deployment.Resources, beyondBookkeeping) || ctx.Err() != nil {
		return refused, cmp.Or(err, ctx.Err())
	}
	// Go on even if the deletion by tag failed, so that the nodes in the state do not keep running.
	if err != nil {
		d.say("could not delete by tag: %v", err)
	}
	return refused, d.destroyState(ctx)
}

// verify is the final check. It gives each leftover the reason that stopped its removal, if there was one.
func (d *destruction) verify(ctx context.Context, refused []cleanup.Item, destroyed bool) (cleanup.Report, error) {
	report, err := d.gather(ctx, (*cleanup.Cleaner).Verify)
	hasLogGroup := slices.ContainsFunc(d.deployment.Resources, func(r apitype.ResourceV3) bool { return r.Type == logGroupType })
	// Two kinds of leftover can never be in a state: a log group that EKS created again, and the extra VPC of a
	// retried CreateVpc. If only those remain and nothing blocks them, they are deleted without --recover.
	needsConsent := func(item cleanup.Item) bool {
		recorded := item.ID == d.target.VPC || slices.ContainsFunc(d.others, func(p part) bool { return item.ID == p.target.VPC })
		neverInState := (item.Kind == cleanup.VPC && !recorded) || (item.Kind == cleanup.LogGroup && hasLogGroup)
		return item.Holder != "" || !neverInState
	}
	blocked := report.With(cleanup.Blocked)
	mayDeleteAll := len(blocked) > 0 && !slices.ContainsFunc(blocked, needsConsent)
	if destroyed && d.hasRecord() && mayDeleteAll && d.refuseProtected() == nil {
		// If this fails, the second Verify reports the leftovers.
		_, _ = d.removeByTag(ctx, false)
		report, err = d.gather(ctx, (*cleanup.Cleaner).Verify)
	}
	if err != nil {
		return report, err
	}
	removable := false
	for i, item := range report.Items {
		same := func(other cleanup.Item) bool { return other.Kind == item.Kind && other.ID == item.ID }
		switch j := slices.IndexFunc(refused, same); {
		case j >= 0 && (item.Outcome == cleanup.Blocked || item.Keep):
			report.Items[i] = refused[j]
		case item.Keep && len(d.urnsOf(item)) > 0:
			report.Items[i].Outcome, report.Items[i].Fix = cleanup.Blocked, "remove the tag, and run again"
		case item.Outcome == cleanup.Blocked && item.Holder == "" && item.Kind != cleanup.Listing:
			removable = true
		}
	}
	left := report.With(cleanup.Blocked)
	switch {
	case len(left) == 0:
		return report, nil
	case removable && destroyed && !d.opts.Recover:
		return report, fmt.Errorf("%w\n`efastack destroy --recover --stack %s --dry-run` shows which of these it would delete by their tags, in %s",
			&cleanup.LeftoversError{Items: left}, d.name, d.cfg.Region)
	}
	return report, &cleanup.LeftoversError{Items: left}
}
