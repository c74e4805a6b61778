package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/usage"
)

func TestAdviceRepeatsTheFlagsThatNameTheStack(t *testing.T) {
	flags := stackFlags{number: "12", repository: "acme/widgets", file: "it's $HOME.yaml",
		identity: awsconfig.Identity{Region: "eu-west-1", Profile: "ml team"}}
	words, err := shellquote.Split(flags.commandLine(nil, "destroy", recoverFlags(driver.DestroyOptions{ID: "abc"})...))
	require.NoError(t, err)
	assert.Equal(t, []string{"efastack", "destroy", "--pr", "12", "--repo", "acme/widgets", "--file", "it's $HOME.yaml",
		"--region", "eu-west-1", "--profile", "ml team", "--recover", "--id", "abc"}, words)
	assert.Equal(t, "efastack up --stack acme/dev", (&stackFlags{name: "acme/dev"}).commandLine(nil, "up"))
}

func TestASignalIsAnsweredOnlyWhileTheWorkRuns(t *testing.T) {
	for signal, want := range map[os.Signal]string{os.Interrupt: "A second Ctrl-C quits", syscall.SIGTERM: "A second signal quits"} {
		var said strings.Builder
		a := &app{stderr: &said}
		ctx, cancel := context.WithCancelCause(t.Context())
		a.whenStopped(ctx, "too late", "")()
		over := a.whenStopped(ctx, awaitingSteps, "efastack destroy --recover")
		cancel(signalled{signal})
		over()
		assert.Regexp(t, "^Stopping: waiting for the steps in flight.*\n"+want+".*\n  efastack destroy --recover\n$", said.String())
	}
}

func TestAStoppedDestroyCountsTheRestAndNamesWhatIsBlocked(t *testing.T) {
	err := foldStopped(errors.Join(errors.New("destroy was stopped"), &cleanup.LeftoversError{Items: []cleanup.Item{
		{ID: "subnet-1", Kind: cleanup.Subnet}, {ID: "subnet-2", Kind: cleanup.Subnet, Holder: "eni-1", Reason: "eni-1 is in it"},
	}}))
	assert.Regexp(t, `^destroy was stopped. These remain:\n  subnet \(2\)\n  subnet subnet-2: eni-1 is in it[^\n]*$`, err.Error())
	assert.Equal(t, exitLeftovers, exitCode(err))
}

func TestWhatExistsShowsAHoldWithNoNodesAndWhatIsUnknown(t *testing.T) {
	now := driver.Overview{
		Name: "dev", Account: "123456789012", Region: "us-west-2", NATGateways: new(1), Unknown: driver.Unknown{Cluster: "denied"},
		Cost: nodesCosting(110.08, 2, "p5.48xlarge", pricing.Held),
		NodeGroups: []driver.GroupStatus{
			{Name: "gpu", InstanceTypes: []string{"p5.48xlarge"}, Zones: []string{"us-west-2a"}, Capacity: pricing.Held, Nodes: []driver.NodeStatus{},
				Size: &usage.Size{Desired: 2}, Reservations: []driver.ReservationStatus{{Capacity: pricing.Held, Total: new(2)}}},
			{Name: "released", InstanceTypes: []string{"p5.48xlarge"}, Capacity: pricing.Held, Nodes: []driver.NodeStatus{}},
			{Name: "unlisted", InstanceTypes: []string{"m5.large"}, Capacity: pricing.Spot},
		},
	}
	assert.Contains(t, written(func(line func(string, ...any)) { writeExisting(line, now) }), `
Stack    dev
Account  123456789012, us-west-2
Cluster  unknown: denied; 1 NAT gateway
Groups   gpu: 0 of 2 × p5.48xlarge, us-west-2a, 2 held
         released: 0 × p5.48xlarge, none held
         unlisted: ? × m5.large, Spot
Cost     $110 an hour
         Group gpu is held`)
}

func TestAHoldWithRoomIsNoticed(t *testing.T) {
	with := func(capacity pricing.Capacity, used int) driver.Overview {
		return driver.Overview{NodeGroups: []driver.GroupStatus{{Reservations: []driver.ReservationStatus{{Capacity: capacity, Used: &used, Total: new(4)}}}}}
	}
	assert.True(t, hasIdleHold(with(pricing.Held, 1)))
	assert.False(t, hasIdleHold(with(pricing.Held, 4)))
	assert.False(t, hasIdleHold(with(pricing.Reserved, 1)))
}
