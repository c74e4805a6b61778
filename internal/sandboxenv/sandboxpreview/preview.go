// Package sandboxpreview previews a config in the sandbox, with no credentials.
package sandboxpreview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/sandboxenv"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

// Options says what to preview.
type Options struct {
	Stack string
	// Region is for a spec that names none. The default is the sandbox's.
	Region string
	Wanted spec.Spec
	// Base, if set, is brought up first.
	Base     *spec.Spec
	Progress io.Writer
}

// Preview returns what an up of Wanted would do. The caveats say where the sandbox ran on something
// other than what the config names; they come with an error too.
func Preview(ctx context.Context, opts Options) (plan driver.Plan, caveats []string, err error) {
	quick := sandbox.Delays{Cluster: -1, Boot: -1, Terminate: -1, Detach: -1, NAT: -1}
	region := cmp.Or(opts.Wanted.WithDefaults().Region, opts.Region)
	r, err := sandboxenv.Start(ctx, sandbox.Options{Region: region, Delays: quick, NoSpotPrices: true}, opts.Progress)
	if err != nil {
		return plan, nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	// Run outside any Pulumi project, because a project's settings are for real stacks.
	dir, err := os.MkdirTemp("", "efastack-preview")
	if err != nil {
		return plan, nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	s, err := driver.Open(ctx, driver.Options{Name: opts.Stack, Dir: dir, Env: r.Env})
	if err != nil {
		return plan, nil, err
	}
	defer func() { _ = s.Close() }()

	fake := newFakes(r.Sandbox)
	if opts.Base != nil {
		if err := fake.bringUp(ctx, s, &opts); err != nil {
			return plan, fake.caveats, fmt.Errorf("bring the base config up in the sandbox: %w", err)
		}
	}
	wanted, err := fake.stage(ctx, opts.Wanted)
	if err == nil {
		plan, err = s.Preview(ctx, wanted)
	}
	// A finding about a stand-in says nothing about the real resource.
	plan.Findings = slices.DeleteFunc(plan.Findings, func(f driver.Finding) bool { return fake.isStandIn(f.Value) })
	fake.ownPrices(&plan)
	plan.Account = ""
	slices.Sort(fake.caveats)
	return plan, slices.Compact(fake.caveats), err
}

// bringUp builds the base without Kubernetes, and takes that out of the wanted spec too.
func (f *fakes) bringUp(ctx context.Context, s *driver.Stack, opts *Options) error {
	base := *opts.Base
	base.MaxHourlyCost = 0 // The change may be the fix for a base that is over its limit.
	if base.Fabric != opts.Wanted.Fabric || base.Watch != opts.Wanted.Watch {
		f.note("fabric, watch: nothing is installed through Kubernetes here, so changes to these are not shown")
	}
	for _, config := range []*spec.Spec{&base, &opts.Wanted} {
		config.Fabric, config.Watch = spec.Fabric{Kubernetes: spec.Off}, spec.Watch{}
	}
	base, err := f.stage(ctx, base)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintln(opts.Progress, "bringing the base config up in the sandbox")
	_, err = s.Up(ctx, base)
	// Publish newer images, as AWS will have since the base came up, so that a new image.revision shows as a
	// replacement.
	f.publishImages()
	return err
}
