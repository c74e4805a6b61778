package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/sandboxenv"
	"github.com/efastack/efastack/internal/sandboxenv/toolcache/tooltest"
	"github.com/efastack/efastack/sandbox"
)

func TestCheck(t *testing.T) {
	tooltest.SkipIfShort(t)
	r, err := sandboxenv.Start(t.Context(), sandbox.Options{Quotas: map[string]float64{"L-417A185B": 0}}, io.Discard)
	require.NoError(t, err)
	defer func() { _ = r.Close() }()
	check := func(t *testing.T, code int, config string, flags ...string) string {
		a, stdout, stderr := offline(t, r.Env)
		require.NoError(t, os.WriteFile(a.path(defaultFile), []byte(config), 0o600))
		require.Equal(t, code, a.run(t.Context(), append([]string{"check"}, flags...)), "%s%s", stdout, stderr)
		return stdout.String()
	}

	t.Run("passes the starter config", func(t *testing.T) {
		assert.Equal(t, "Nothing stands in the way of up.\n", check(t, 0, starterConfig))
	})
	t.Run("reports the file's, the types' and the account's problems together, once each", func(t *testing.T) {
		out := check(t, exitBadInput, `colour: red
nodeGroups:
  - {name: a, instanceType: m5.large}
  - {name: b, instanceType: c5n.9xlarge, count: -1}
  - {name: c, instanceType: p5.48xlarge}
`)
		assert.Equal(t, 4, strings.Count(out, "up would refuse: "), out)
		for _, want := range []string{"efastack.yaml:1: colour", "efastack.yaml:4: nodeGroups[1].count", "has no EFA", "over the quota"} {
			assert.Contains(t, out, want)
		}
	})
	t.Run("exits 4 when only a reservation is missing", func(t *testing.T) {
		var report checkReport
		out := check(t, exitNoCapacity, "nodeGroups: [{name: a, instanceType: p5.48xlarge, capacityReservation: auto}]", "--json")
		require.NoError(t, json.Unmarshal([]byte(out), &report))
		require.Len(t, report.Findings, 1)
		assert.Equal(t, "nodeGroups[0].capacityReservation", report.Findings[0].Key)
	})
	t.Run("says why on stderr too, beside JSON", func(t *testing.T) {
		a, _, stderr := offline(t, r.Env)
		require.NoError(t, os.WriteFile(a.path(defaultFile),
			[]byte("nodeGroups: [{name: a, instanceType: p5.48xlarge, capacityReservation: auto}]"), 0o600))
		assert.Equal(t, exitNoCapacity, a.run(t.Context(), []string{"check", "--json"}))
		assert.Contains(t, stderr.String(), "finds no active reservation")
	})
	t.Run("lists the Capacity Blocks for sale, and only warns if it may not", func(t *testing.T) {
		const config = "ttl: 30h\nnodeGroups: [{name: a, instanceType: p5.48xlarge, count: 2, zone: usw2-az2, capacityReservation: auto}]"
		assert.Regexp(t, `node group a \(efastack buys none\):\n  2 p5.48xlarge in us-west-2., from \S+ 11:30 UTC for \w+: 960.00 USD up front \S+\nup would`,
			check(t, exitNoCapacity, config))
		var report checkReport
		require.NoError(t, json.Unmarshal([]byte(check(t, exitNoCapacity, config, "--json")), &report))
		require.Len(t, report.CapacityBlocks, 1)
		assert.Equal(t, 48*time.Hour, report.CapacityBlocks[0].End.Sub(report.CapacityBlocks[0].Start))

		defer r.Sandbox.Intercept(func(_ context.Context, call sandbox.Call, serve func() error) error {
			if call.Action == "DescribeCapacityBlockOfferings" {
				return &sandbox.Error{Status: 403, Code: "UnauthorizedOperation"}
			}
			return serve()
		})()
		assert.Contains(t, check(t, exitNoCapacity, config), "warning: could not list Capacity Blocks")
	})
	t.Run("checks nothing in place of a missing file", func(t *testing.T) {
		assert.Empty(t, check(t, exitBadInput, starterConfig, "-f", "missing.yaml"))
	})
	assert.Empty(t, r.Sandbox.Remaining())
}
