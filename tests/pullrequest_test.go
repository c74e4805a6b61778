package tests

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/efatest"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/internal/pullrequest/comment"
	"github.com/efastack/efastack/internal/pullrequest/github/githubtest"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

const (
	repository = "acme/widgets"
	oneNode    = cheapYAML + "nodeGroups: [{name: efa, instanceType: c5n.9xlarge}]\n"
)

func prStack(number string) string { return "pr-" + number + ".acme.widgets" }

// stacksOf reads what list or reap printed with --json, by name.
func stacksOf(t *testing.T, r result) map[string]driver.Reaped {
	t.Helper()
	stacks := map[string]driver.Reaped{}
	for _, s := range decode[struct{ Stacks []driver.Reaped }](t, r.stdout).Stacks {
		stacks[s.Name] = s
	}
	return stacks
}

func outcomes(t *testing.T, r result) map[string]driver.Outcome {
	t.Helper()
	found := map[string]driver.Outcome{}
	for name, s := range stacksOf(t, r) {
		found[name] = s.Outcome
	}
	return found
}

func listed(t *testing.T, sh shell) map[string]driver.Reaped {
	t.Helper()
	return stacksOf(t, sh.must(t, "efastack", "list", "--json"))
}

func TestOfThreePullRequestsReapLeavesExactlyTheOpenOne(t *testing.T) {
	c := staged(t, sandbox.Options{})
	github := githubtest.Start(t, repository)
	github.Set("open", 1, 2, 3)
	sh, state := onS3(t, shellOf(t, c).with(github.Env()).with(map[string]string{"GITHUB_REPOSITORY": repository}))
	reviewer := state.readOnly(t, sh)
	const limits = "ttl: 3h\nmaxStacks: 3\nmaxHourlyCost: 4.5\n"
	sh.write(t, "efastack.yaml", oneNode+limits)
	sh.write(t, "brief.yaml", oneNode+"ttl: 1s\n")
	open, closed, expired := prStack("1"), prStack("2"), prStack("3")

	reviewer.must(t, "efastack", "preview", "--pr", "1", "--comment")
	assert.Empty(t, listed(t, sh), "a preview leaves no stack behind")
	assert.Contains(t, github.Comments()[0], "The stack does not exist yet.")

	for _, j := range []*job{
		sh.start(t.Context(), t, "efastack", "up", "--yes", "--pr", "1"),
		sh.start(t.Context(), t, "efastack", "up", "--yes", "--pr", "2"),
		sh.start(t.Context(), t, "efastack", "up", "--yes", "--pr", "3", "-f", "brief.yaml"),
	} {
		r := j.wait()
		require.Zero(t, r.code, r)
	}
	first := listed(t, sh)[open]
	assert.Equal(t, driver.Summary{Name: open, ID: clusterTags(t, c, open)[idTag], Status: driver.StatusLive,
		Account: sandbox.DefaultAccount, Region: "us-west-2", Nodes: 1,
		Repository: repository, PullRequest: 1, Created: first.Created, Expires: first.Expires,
		Cost: first.Cost, CostUntilExpiry: first.CostUntilExpiry}, first.Summary)
	assert.WithinRange(t, first.Expires, first.Created.Add(3*time.Hour), time.Now().Add(3*time.Hour))

	before := len(writes(c))
	assert.Contains(t, sh.exits(t, 2, "efastack", "up", "--yes", "--pr", "1", "--repo", "acme/other").stderr, "maxStacks")
	sh.write(t, "dear.yaml", strings.Replace(oneNode, "9xlarge", "18xlarge, count: 2", 1)+limits)
	assert.Contains(t, sh.exits(t, 2, "efastack", "up", "--yes", "--pr", "1", "-f", "dear.yaml").stderr, "maxHourlyCost")
	assert.Len(t, writes(c), before, "one more stack, or a dearer one, is refused before any spend")

	sh.write(t, "efastack.yaml", strings.Replace(oneNode, "9xlarge", "9xlarge, count: 2", 1)+limits)
	reviewer.must(t, "efastack", "preview", "--pr", "1", "--comment")
	require.Len(t, github.Comments(), 1, "the comment is updated in place")
	assert.Regexp(t, "\\| `efa` \\| `c5n.9xlarge` \\| 1 → 2 \\| `us-west-2.` \\|", github.Comments()[0])
	assert.Contains(t, github.Comments()[0], "**Cost:** 1 → 2 nodes, $2.10 → $4.06 an hour; $12.18 until it expires in 3h.")
	assert.NotContains(t, github.Comments()[0], "replace")
	sh.must(t, "efastack", "up", "--yes", "--pr", "1")
	assert.Empty(t, served(c, "DeleteAutoScalingGroup"))

	github.Set("closed", 2)
	before = len(writes(c))
	assert.Equal(t, map[string]driver.Outcome{open: driver.Kept, closed: driver.WouldDestroy, expired: driver.WouldDestroy},
		outcomes(t, sh.must(t, "efastack", "reap", "--dry-run", "--json")))
	assert.Len(t, writes(c), before)
	assert.Equal(t, map[string]driver.Outcome{open: driver.Kept, closed: driver.Destroyed, expired: driver.Destroyed},
		outcomes(t, sh.must(t, "efastack", "reap", "--yes", "--json")))

	left := listed(t, sh)
	require.Equal(t, []string{open}, slices.Collect(maps.Keys(left)))
	assert.Equal(t, 2, left[open].Nodes)
	assert.True(t, left[open].Expires.After(first.Expires), "the second up renewed it")
	assert.Contains(t, state.keys(t, "stacks/"), ".pulumi/stacks/efastack/"+open+".json")
	assert.Empty(t, state.keys(t, "locks/"))

	// With its state lost, the last one goes by its tags; and then nothing of the other two may show.
	github.Set("closed", 1)
	forgetful := sh.with(map[string]string{"PULUMI_BACKEND_URL": "file://" + filepath.ToSlash(t.TempDir())})
	assert.Equal(t, driver.StatusLost, listed(t, forgetful)[open].Status)
	forgetful.must(t, "efastack", "reap", "--yes")
	assert.Empty(t, c.Sandbox.Remaining())
}

func clusterTags(t *testing.T, c *efatest.Cluster, stack string) map[string]string {
	t.Helper()
	out, err := eks.NewFromConfig(c.AWS).DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: new(spec.ClusterName(stack))})
	require.NoError(t, err)
	return out.Cluster.Tags
}

func TestPlainPulumiRenewsAnExpiryAndSeesNoChangeInIt(t *testing.T) {
	c := staged(t, sandbox.Options{})
	name := prStack("12")
	sh := projectOf(t, c).with(map[string]string{"PULUMI_STACK": name})
	sh.write(t, "efastack.yaml", oneNode+"ttl: 3h\n")
	sh.must(t, "efastack", "up", "--yes", "--pr", "12", "--repo", repository)
	first := listed(t, sh)[name]

	sh.must(t, "pulumi", "up", "--yes", "--skip-preview", "--refresh", "--expect-no-changes")
	renewed := listed(t, sh)[name]
	assert.True(t, renewed.Expires.After(first.Expires))
	assert.Subset(t, clusterTags(t, c, name), map[string]string{"efastack:repository": repository, "efastack:pull-request": "12", tagkey.TTL: "3h"})
	sh.must(t, "efastack", "preview", "--stack", name, "--expect-no-changes")
	previewed := listed(t, sh)[name]
	previewed.CostUntilExpiry = renewed.CostUntilExpiry // It falls as time passes.
	assert.Equal(t, renewed, previewed, "a preview renews nothing")

	sh.write(t, "efastack.yaml", oneNode)
	assert.Contains(t, sh.must(t, "efastack", "up", "--yes", "--stack", name).stderr, "reap will leave this stack")
	assert.Zero(t, listed(t, sh)[name].Expires)
	assert.Len(t, served(c, "CreateAutoScalingGroup"), 1)
}

func TestAKilledUpStillExpiresAndALivingOneIsLeftAlone(t *testing.T) {
	c := staged(t, sandbox.Options{})
	sh, state := onS3(t, shellOf(t, c))
	sh.write(t, "efastack.yaml", oneNode+"ttl: 1ms\n")
	reached, release := holdAt(t, c, "AllocateAddress")
	j, wait := startUntil(t, sh, reached, "efastack", "up", "--yes")

	living := stacksOf(t, sh.must(t, "efastack", "reap", "--yes", "--json"))["dev"]
	assert.Equal(t, driver.Kept, living.Outcome)
	assert.Contains(t, living.Reason, "locked")

	killTree(t, j)
	wait()
	release()
	require.Len(t, state.keys(t, "locks/"), 1)
	assert.Equal(t, map[string]driver.Outcome{"dev": driver.Destroyed}, outcomes(t, sh.must(t, "efastack", "reap", "--yes", "--json")))
	assert.Empty(t, c.Sandbox.Remaining())
	assert.Empty(t, state.keys(t, "locks/"))
	assert.NotContains(t, state.keys(t, "stacks/"), ".pulumi/stacks/efastack/dev.json")
}

func TestAForksPreviewNeedsNoCredentialsAndSaysSo(t *testing.T) {
	sandboxOnly(t)
	// Whatever reached for this account, which has no keys, would fail.
	account := ok(sandbox.Start(sandbox.Options{}))
	t.Cleanup(func() { _ = account.Close() })
	sh := newShell(t, account.Env()).with(map[string]string{"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""})
	base := `
vpc: {id: vpc-0123456789abcdef0, subnets: [subnet-0123456789abcdef0, subnet-0123456789abcdef1]}
cluster: {adminRoles: ["arn:aws:iam::999988887777:role/admin"], eksEndpoint: "` + account.URL() + `"}
nodeGroups:
  - {name: gpu, instanceType: p5.48xlarge, count: 2, capacityReservation: cr-0123456789abcdef0, image: {id: ami-0123456789abcdef0}}
  - {name: cpu, instanceType: c5n.9xlarge, securityGroups: [sg-0123456789abcdef0]}
`
	sh.write(t, "base.yaml", base)
	sh.write(t, "efastack.yaml", strings.Replace(base, "count: 2", `count: 2, userData: "echo '$(id)' | tee hunter2"`, 1))

	text := sh.must(t, "efastack", "preview", "--pr", "12", "--repo", repository, "--sandbox", "--against", "base.yaml", "--markdown").stdout

	for _, part := range []string{"Sandbox preview", "without credentials", "sandbox's prices, which may not be AWS's:** 3 nodes, $112 an hour",
		"| `gpu` | `Drain gpu` | `launch.userData` |", "| `gpu` | `Group gpu` | `name` |",
		"16 (8 per node) | 64 (32 per node)", "- `nodeGroups.gpu.userData`", "takes the place of cr-0123456789abcdef0"} {
		assert.Contains(t, text, part)
	}
	for _, part := range []string{"hunter2", "999988887777", "`cpu`:", "`vpc`:", "`cluster`:", "no default route"} {
		assert.NotContains(t, text, part)
	}
	assert.Empty(t, account.Calls())
}

func TestAPreviewAgainstABaseChecksTheRealAccount(t *testing.T) {
	c := staged(t, sandbox.Options{Quotas: map[string]float64{"L-1216C47A": 4}, Prices: map[string]float64{"c5n.9xlarge": 7}})
	sh := shellOf(t, c)
	sh.write(t, "efastack.yaml", oneNode)
	sh.write(t, "base.yaml", "nodeGroups: 7\n")

	r := decode[comment.Review](t, sh.must(t, "efastack", "preview", "--against", "base.yaml", "--json").stdout)

	assert.True(t, r.Sandbox && r.Checked && r.New)
	require.Len(t, r.Findings, 1)
	assert.Contains(t, r.Findings[0].Message, "over the quota")
	assert.Contains(t, r.Caveats[0], "the base config has mistakes")
	assert.Equal(t, new(7.0), r.Cost.Items[0].Hourly, "the price is the account's")
	assert.Empty(t, writes(c))
}

func TestAPreviewThatTheEngineFailsKeepsItsFindings(t *testing.T) {
	c := staged(t, sandbox.Options{})
	sh := shellOf(t, c)
	sh.write(t, "efastack.yaml", "nodeGroups: [{name: gpu, instanceType: p5.48xlarge, image: {id: ami-0123456789abcdef0}}]\n")
	r := sh.run(t, "efastack", "preview", "--markdown")
	assert.NotZero(t, r.code)
	for _, part := range []string{"The preview failed", "**Blocks:** `nodeGroups[0].image.id", "| `gpu` | `p5.48xlarge` |"} {
		assert.Contains(t, r.stdout, part)
	}
}

// BenchmarkWarmPreview times the command that writes a review comment for an unchanged stack of two
// p5.48xlarge nodes. Its CPU time is that of efastack and of the processes that were waited for.
func BenchmarkWarmPreview(b *testing.B) {
	require.NoError(b, build())
	wanted := cheap(spec.NodeGroup{Name: "gpu", InstanceType: "p5.48xlarge", Count: 2})
	wanted.TTL = spec.Duration(3 * time.Hour)
	c := efatest.Up(b, wanted)
	var cpu time.Duration
	for b.Loop() {
		cmd := exec.CommandContext(b.Context(), filepath.Join(binDir, "efastack"), "preview", "--stack", c.Stack, "--markdown")
		cmd.Dir, cmd.Env = b.TempDir(), awsconfig.Env(c.Env).Environ()
		out, err := cmd.Output()
		require.NoError(b, err, string(out))
		require.Contains(b, string(out), "No changes")
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
}
