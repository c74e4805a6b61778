package tests

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/efatest"
	"github.com/efastack/efastack/internal/aws/iampolicy"
	"github.com/efastack/efastack/internal/aws/iampolicy/iamtest"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

// under runs a job while the sandbox enforces a policy, and then has the IAM simulator evaluate every call that the job
// made. It returns the IAM actions that they needed.
func under(t *testing.T, c *efatest.Cluster, policy iampolicy.Document, job func()) []string {
	t.Helper()
	before := len(c.Sandbox.Calls())
	needed := iamtest.Record(t, c.Sandbox, func() {
		lift, err := c.Sandbox.Restrict(ok(json.Marshal(policy)))
		require.NoError(t, err)
		defer lift()
		job()
	})
	for _, call := range c.Sandbox.Calls()[before:] {
		// Some callers shrug a denial off, and would hide it.
		assert.NotRegexp(t, "Denied|Unauthorized", call.Code, "%s %s", call.Service, call.Action)
	}
	needed.AssertAllowed(t, policy)
	return needed.Actions()
}

// readOnly is what docs/pull-requests.md gives the preview role: a policy's Describe, Get and List actions.
func readOnly(policy iampolicy.Document) iampolicy.Document {
	reads, kept := regexp.MustCompile(":(Describe|Get|List)"), iampolicy.Document{Version: policy.Version}
	for _, s := range policy.Statement {
		if s.Action = slices.DeleteFunc(slices.Clone(s.Action), func(a string) bool { return !reads.MatchString(a) }); len(s.Action) > 0 {
			kept.Statement = append(kept.Statement, s)
		}
	}
	return kept
}

func TestAStacksWholeLifeFitsTheDeployPolicy(t *testing.T) {
	c := staged(t, sandbox.Options{NoSelfEgress: true})
	sh := shellOf(t, c)
	admin := addRole(t, c, "admin")
	const extra = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
	configure := func(tag, version, allowed string, count int) {
		sh.write(t, "efastack.yaml", cheapYAML+fmt.Sprintf(`
tags: {%s: x}
ttl: 3h
maxStacks: 2
kubernetesVersion: %q
cleanup: {metrics: true}
cluster: {autoMode: true, logs: [api], addons: [{name: coredns}], allowedCidrs: [%q], adminRoles: [%q], nodePolicies: [%q]}
nodeGroups:
  - {name: own, instanceType: c5n.9xlarge, count: %d}
  - {name: managed, instanceType: c5n.9xlarge, count: %[6]d, managed: true}
`, tag, version, allowed, admin, extra, count))
	}
	deploy := decode[iampolicy.Document](t, sh.must(t, "efastack", "iam-policy", "deploy", "--metrics", "--node-policy", extra).stdout)
	up := func() { sh.must(t, "efastack", "up", "--stack", c.Stack, "--yes") }

	configure("first", "1.35", "44.0.0.0/24", 1)
	assert.Subset(t, under(t, c, deploy, up), []string{"iam:PassRole", "ec2:RunInstances", "ec2:CreateTags", "eks:TagResource"})

	guestsLifeFitsItsPolicy(t, c)

	// An upgrade has the most to check.
	configure("second", "1.36", "44.0.1.0/24", 2)
	under(t, c, readOnly(deploy), func() {
		sh.must(t, "efastack", "check", "--stack", c.Stack)
		sh.must(t, "efastack", "preview", "--stack", c.Stack)
	})
	configure("second", "1.35", "44.0.1.0/24", 2)
	assert.Subset(t, under(t, c, deploy, up), []string{"autoscaling:UpdateAutoScalingGroup", "eks:UpdateClusterConfig", "eks:UntagResource"})

	// The hook for plain pulumi: it finds the VPC in the state, and takes only a terminated node's leaks.
	terminated := nodes(t, c, "own")[0]
	c.Outputs.VPCID = *terminated.VpcId
	leaks := secondaryENIs(t, c, terminated)
	require.NotEmpty(t, leaks)
	guestsLeaks := len(deletedENIs(c))
	require.NoError(t, c.Sandbox.EndInstance(*terminated.InstanceId))
	under(t, c, deploy, func() {
		drained := decode[cleanup.Report](t, sh.must(t, "efastack", "drain", "--stack", c.Stack, "--yes", "--json").stdout)
		assert.Len(t, drained.With(cleanup.Deleted), len(leaks))
		assert.ElementsMatch(t, leaks, deletedENIs(c)[guestsLeaks:])

		destroyedAndPriced(t, sh.must(t, "efastack", "destroy", "--stack", c.Stack, "--yes", "--json").stdout)
	})
	assert.NotEmpty(t, served(c, "PutMetricData"))
}

// guestsLifeFitsItsPolicy borrows a running stack's cluster, which saves bringing one up.
func guestsLifeFitsItsPolicy(t *testing.T, host *efatest.Cluster) {
	sh, cluster := shellOf(t, host), spec.ClusterName(host.Stack)
	policy := decode[iampolicy.Document](t, sh.must(t, "efastack", "iam-policy", "deploy", "--cluster", cluster).stdout)
	config := cheapYAML + fmt.Sprintf(`
ttl: 3h
maxStacks: 2
cluster: {name: %s}
nodeGroups:
  - {name: own, instanceType: p4d.24xlarge, count: 1}
  - {name: managed, instanceType: c5n.9xlarge, count: 1, managed: true}
`, cluster)
	assert.Subset(t, under(t, host, policy, func() {
		sh.up(t, config, "--stack", "guest")
		destroyedAndPriced(t, sh.must(t, "efastack", "destroy", "--stack", "guest", "--yes", "--json").stdout)
	}), []string{"eks:DescribeAddon", "eks:CreateAccessEntry", "eks:CreateNodegroup", "eks:DeleteAccessEntry"})
}

// destroyedAndPriced checks the document of a destroy: nothing is left, and the policy let it read the prices.
func destroyedAndPriced(t *testing.T, document string) {
	t.Helper()
	got := decode[struct {
		Items []cleanup.Item
		Spent struct{ Total float64 }
	}](t, document)
	assert.Equal(t, []cleanup.Item{}, got.Items)
	assert.Positive(t, got.Spent.Total, document)
}
