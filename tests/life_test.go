package tests

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"

	"github.com/efastack/efastack/internal/kube"
	"github.com/efastack/efastack/internal/sandboxenv"
	"github.com/efastack/efastack/internal/sandboxenv/toolcache"
	"github.com/efastack/efastack/sandbox"
)

// The benchmarks of a stack's whole life, on the real clock. docs/performance.md has their figures.

// lifeDelays are assumed, not measured on AWS.
var lifeDelays = sandbox.Delays{Cluster: 130 * time.Second, Boot: 30 * time.Second, Terminate: 300 * time.Second, NAT: time.Minute}

// slowLeak is how long a node's last leaked ENI stays detaching.
const slowLeak = 5 * time.Second

var (
	guestFloor = lifeDelays.Boot + lifeDelays.Terminate + slowLeak
	wholeFloor = guestFloor + 2*lifeDelays.Cluster
)

const lifeGroups = "ttl: 3h\nnodeGroups:\n- {name: gpu, instanceType: p5.48xlarge, count: 2}\n- {name: system, instanceType: m5.large, efa: false}\n"

var (
	upCommand      = []string{"efastack", "up", "--yes"}
	destroyCommand = []string{"efastack", "destroy", "--yes"}
)

func BenchmarkLifeOfAWholeStack(b *testing.B) {
	ours := newRuns(b, sandbox.Options{Delays: lifeDelays, Leaks: []time.Duration{0, slowLeak}}, lifeGroups)
	for _, r := range ours {
		r.startKubernetesDuringBoot(b)
	}
	// OpenTofu would not get past a leak.
	theirs := newRuns(b, sandbox.Options{Delays: lifeDelays, Leaks: []time.Duration{}}, "")
	tofu, err := toolcache.OpenTofu(b.Context(), os.Stderr)
	require.NoError(b, err)
	for _, r := range theirs {
		r.sh = r.sh.with(tofu.Env).with(map[string]string{"PATH": filepath.Dir(tofu.Path) + string(os.PathListSeparator) + os.Getenv("PATH")})
		require.NoError(b, os.CopyFS(r.sh.dir, os.DirFS(filepath.Join("testdata", "life"))))
	}

	// The two take turns at the CPU, which each needs only in bursts.
	waitForOurs := ours.start(b, 0, upCommand, destroyCommand)
	theirs.start(b, time.Minute, []string{"tofu", "apply", "-auto-approve", "-no-color"}, tofuDestroy)()
	waitForOurs()

	ours.reportLife(b, "", wholeFloor)
	theirs.reportLife(b, "tofu-", wholeFloor-slowLeak)
	assert.LessOrEqual(b, ours.median((*run).total).Seconds(), 1.12*wholeFloor.Seconds())
	ours.requireToldToTerminate(b, 2)
	for _, r := range slices.Concat(ours, theirs) {
		assert.Empty(b, r.box.Remaining())
	}
}

func BenchmarkLifeOfAGuest(b *testing.B) {
	all := newRuns(b, sandbox.Options{Leaks: []time.Duration{0, slowLeak}}, "cluster: {name: efastack-host}\n"+lifeGroups)
	for _, r := range all {
		r.sh.write(b, "host.yaml", "nodeGroups: [{name: system, instanceType: m5.large, efa: false}]\n")
	}
	all.start(b, 0, append(upCommand, "--stack", "host", "-f", "host.yaml"))()
	before := len(all[0].box.Remaining())
	all.slowDown()

	all.start(b, 0, upCommand, destroyCommand)()

	all.reportLife(b, "", guestFloor)
	assert.LessOrEqual(b, all.median((*run).total).Seconds(), 1.15*guestFloor.Seconds())
	all.requireToldToTerminate(b, 2)
	for _, r := range all {
		assert.Len(b, r.box.Remaining(), before)
	}
}

// Every kind of group, with the add-ons that wait for nodes. Only the start of the destroy is timed.
func BenchmarkLifeEndsForEveryKindOfGroup(b *testing.B) {
	all := newRuns(b, sandbox.Options{}, lifeGroups+"- {name: managed, instanceType: c5n.9xlarge, managed: true, tags: {team: ml}}\n"+
		"- {name: held, instanceType: p4d.24xlarge, capacityReservation: hold}\n"+
		"cluster: {addons: [{name: coredns}, {name: aws-ebs-csi-driver, podIdentity: true}]}\n")
	all.start(b, 0, upCommand)()
	for _, r := range all {
		// Long enough for a group that waits for another to miss the bound.
		r.box.Configure(func(o *sandbox.Options) { o.Delays.Terminate = 30 * time.Second })
	}

	all.start(b, 0, destroyCommand)()

	b.ReportMetric(0, "ns/op")
	b.Log(all[0].trace(all[0].steps[0]))
	all.requireToldToTerminate(b, 4)
}

func BenchmarkLifeWithNoCapacity(b *testing.B) {
	all := newRuns(b, sandbox.Options{Delays: lifeDelays, NoCapacity: []string{"us-west-2a", "us-west-2b", "us-west-2c", "us-west-2d"}},
		strings.Replace(lifeGroups, "count: 2", "count: 2, capacityReservation: hold", 1))
	for _, r := range all {
		r.wantedCode = 4
	}

	all.start(b, 0, upCommand)()

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(all.median((*run).total).Seconds(), "s-to-exit")
	assert.LessOrEqual(b, all.median((*run).total), 15*time.Second)
	for _, r := range all {
		assert.Empty(b, r.box.Remaining())
	}
}

// run is a sandbox of its own, and the commands that were last timed in it.
type run struct {
	box        *sandbox.Sandbox
	sh         shell
	wantedCode int
	steps      []timedStep
}

type timedStep struct {
	began time.Time
	took  time.Duration
	result
}

func (r *run) total() (sum time.Duration) {
	for _, step := range r.steps {
		sum += step.took
	}
	return sum
}

// startKubernetesDuringBoot makes the first request, at which the sandbox starts a cluster's API. EKS's is up by then.
func (r *run) startKubernetesDuringBoot(b *testing.B) {
	first := sync.OnceFunc(func() {
		config, err := kube.Connect(b.Context(), r.box.AWSConfig(), "efastack-dev", "")
		if err == nil {
			_, err = kubernetes.NewForConfigOrDie(config).ServerVersion()
		}
		assert.NoError(b, err)
	})
	r.box.Intercept(func(_ context.Context, call sandbox.Call, serve func() error) error {
		if call.Action == "CreateAutoScalingGroup" {
			go first()
		}
		return serve()
	})
}

// writes lists the changes that a step made in AWS.
func (r *run) writes(step timedStep) []sandbox.Call {
	return slices.DeleteFunc(r.box.Calls(), func(c sandbox.Call) bool {
		return !c.Write || c.Code != "" || c.Time.Before(step.began) || c.Time.After(step.began.Add(step.took))
	})
}

// trace says when a step first made each kind of change.
func (r *run) trace(step timedStep) string {
	var seen, parts []string
	for _, call := range r.writes(step) {
		if !slices.Contains(seen, call.Action) {
			seen, parts = append(seen, call.Action), append(parts, fmt.Sprintf("%.1f %s", call.Time.Sub(step.began).Seconds(), call.Action))
		}
	}
	return strings.Join(append(parts, fmt.Sprintf("%.1f exit", step.took.Seconds())), ", ")
}

// runs go side by side.
type runs []*run

func newRuns(b *testing.B, opts sandbox.Options, config string) (all runs) {
	for range 3 {
		env, err := sandboxenv.Start(b.Context(), opts, os.Stderr)
		require.NoError(b, err)
		b.Cleanup(func() { _ = env.Close() })
		r := &run{box: env.Sandbox, sh: newShell(b, env.Env)}
		r.sh.write(b, "efastack.yaml", config)
		all = append(all, r)
	}
	return all
}

func (all runs) slowDown() {
	for _, r := range all {
		r.box.Configure(func(o *sandbox.Options) { o.Delays = lifeDelays })
	}
}

// start times the commands in turn, in every run at once, after a delay.
func (all runs) start(b *testing.B, delay time.Duration, commands ...[]string) (wait func()) {
	done := make(chan struct{}, len(all))
	for _, r := range all {
		r.steps = nil
		time.AfterFunc(delay, func() {
			defer func() { done <- struct{}{} }()
			for _, argv := range commands {
				began := time.Now()
				ended := r.sh.run(b, argv...)
				r.steps = append(r.steps, timedStep{began, time.Since(began), ended})
			}
		})
	}
	return func() {
		for range all {
			<-done
		}
		for _, r := range all {
			require.Len(b, r.steps, len(commands))
			for _, step := range r.steps {
				require.Equal(b, r.wantedCode, step.code, step.result)
			}
		}
	}
}

func (all runs) middle(by func(*run) time.Duration) *run {
	return slices.SortedFunc(slices.Values(all), func(x, y *run) int { return cmp.Compare(by(x), by(y)) })[len(all)/2]
}

func (all runs) median(of func(*run) time.Duration) time.Duration { return of(all.middle(of)) }

// reportLife gives the up and the destroy of the run whose total is the median.
func (all runs) reportLife(b *testing.B, prefix string, floor time.Duration) {
	r := all.middle((*run).total)
	b.ReportMetric(0, "ns/op")
	for i, name := range []string{"up", "destroy"} {
		b.ReportMetric(r.steps[i].took.Seconds(), prefix+name+"-s")
		b.Logf("%s%s: %s", prefix, name, r.trace(r.steps[i]))
	}
	b.ReportMetric(r.total().Seconds()/floor.Seconds(), prefix+"x-floor")
}

// requireToldToTerminate bounds the time from the start of the last step until the last group was told to go.
func (all runs) requireToldToTerminate(b *testing.B, groups int) {
	told := all.median(func(r *run) time.Duration {
		step := r.steps[len(r.steps)-1]
		calls := slices.DeleteFunc(r.writes(step), func(c sandbox.Call) bool {
			return c.Action != "DeleteAutoScalingGroup" && c.Action != "DeleteNodegroup"
		})
		require.Len(b, calls, groups)
		return calls[groups-1].Time.Sub(step.began)
	})
	b.ReportMetric(told.Seconds(), "s-to-terminate")
	assert.LessOrEqual(b, told, 10*time.Second)
}
