package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/pullrequest/github/githubtest"
)

// offline is an app that has no pulumi, no repository and no token, unless env gives them.
func offline(t *testing.T, env map[string]string) (a *app, stdout, stderr *strings.Builder) {
	a = &app{dir: t.TempDir(), env: awsconfig.Env{"PATH": t.TempDir(), "GITHUB_REPOSITORY": "", "GITHUB_TOKEN": "", "GH_TOKEN": ""}}
	for key, value := range env {
		a.env[key] = value
	}
	stdout, stderr = &strings.Builder{}, &strings.Builder{}
	a.stdout, a.stderr = stdout, stderr
	return a, stdout, stderr
}

func TestBadPullRequestAndFleetFlagsExit2(t *testing.T) {
	for line, want := range map[string]string{
		"destroy --yes --pr=":                  `--pr "" is not`,
		"up --yes --pr 0":                      `--pr "0" is not`,
		"kubeconfig --pr twelve":               `--pr "twelve" is not`,
		"run --pr 1 --stack dev -- true":       "pass one",
		"destroy --yes --repo acme/widgets":    "--repo goes with --pr",
		"preview --pr 1":                       "pass --repo",
		"preview --pr 1 --repo a/$(id)":        "is not a repository",
		"preview --comment":                    "pass --pr",
		"preview --pr 1 --repo a/b --comment":  "GITHUB_TOKEN",
		"preview --sandbox --against nothing":  "no such file",
		"preview --sandbox --json --markdown":  "markdown",
		"reap":                                 "--yes",
		"reap --yes --parallel 0":              "--parallel 0",
		"reap --yes --repo widgets":            "is not a repository",
		"reap --yes --force-unlock-after=-1h":  "is negative",
		"list --region us-west-2,the-far-side": "the-far-side",
	} {
		a, _, stderr := offline(t, nil)
		assert.Equal(t, exitBadInput, a.run(t.Context(), strings.Fields(line)), line)
		assert.Contains(t, stderr.String(), want, line)
	}
}

func TestTheRepositoryIsTheFlagsThenTheWorkflowsThenTheRemotes(t *testing.T) {
	a, _, _ := offline(t, nil)
	for _, args := range []string{"init -q", "remote add origin git@git.example:From/Remote.git"} {
		git := exec.CommandContext(t.Context(), "git", strings.Fields(args)...)
		git.Dir = a.dir
		require.NoError(t, git.Run())
	}
	for _, c := range [][3]string{{"", "", "from/remote"}, {"", "from/env", "from/env"}, {"from/flag", "from/env", "from/flag"}} {
		a.env["GITHUB_REPOSITORY"] = c[1]
		got, err := a.repository(t.Context(), c[0])
		require.NoError(t, err)
		assert.Equal(t, c[2], got)
	}
}

func TestAFailedPreviewIsCommentedToo(t *testing.T) {
	github := githubtest.Start(t, "acme/widgets")
	a, stdout, _ := offline(t, github.Env())
	require.NoError(t, os.WriteFile(filepath.Join(a.dir, defaultFile), []byte(`tags: {branch: "a\"$(id)|\n# b"}`), 0o600))
	assert.Equal(t, exitBadInput, a.run(t.Context(), strings.Fields("preview --pr 1 --repo acme/widgets --sandbox --markdown --comment")))
	assert.Equal(t, []string{stdout.String()}, github.Comments())
	assert.Regexp(t, "(?m)^- `.*tags.branch: .*\\$\\(id\\)\\|\\\\n# b.*`$", stdout.String())
}

func TestReapAsksGitHubOnlyAboutTheNamedRepositories(t *testing.T) {
	github := githubtest.Start(t, "acme/widgets")
	github.Set("closed", 1)
	a, _, _ := offline(t, github.Env())
	for named, want := range map[string]bool{"Acme/Widgets": true, "acme/other": false} {
		closed, err := a.closedIn([]string{named})
		require.NoError(t, err)
		got, err := closed(t.Context(), "acme/widgets", 1)
		require.NoError(t, err)
		assert.Equal(t, want, got, named)
	}
}

func TestListShowsAgeExpiryNodesCostAndPullRequest(t *testing.T) {
	now := time.Now()
	var out strings.Builder
	require.NoError(t, writeStacks(&out, []driver.Summary{
		{Name: "dev", Status: driver.StatusEmpty, Cost: costOfLines()},
		{Name: "nightly", Status: driver.StatusLost, Region: "us-east-2",
			Created: now.Add(-50 * time.Hour), Expires: now.Add(-5 * time.Minute), Nodes: 8, Cost: &driver.Cost{Unknown: "access denied"}},
		{Name: "pr-12.acme.widgets", Status: driver.StatusLive, Region: "us-west-2",
			Created: now.Add(-40 * time.Minute), Expires: now.Add(150 * time.Minute),
			Nodes: 2, Repository: "acme/widgets", PullRequest: 12, Cost: costOfLines(nodesLine("gpu", 2, "held", 110)), CostUntilExpiry: new(275.0)},
	}, now))
	assert.Equal(t, `STACK               STATUS  REGION     AGE   EXPIRES   NODES  AN HOUR      UNTIL EXPIRY  PULL REQUEST
dev                 empty   -          -     never     0      $0           -             -
nightly             lost    us-east-2  2d2h  5m ago    8      unknown      -             -
pr-12.acme.widgets  live    us-west-2  40m   in 2h30m  2      $110 (held)  $275          acme/widgets#12

Total: at least $110 an hour, and at least $275 until expiry.
The cost of nightly is unknown: access denied.
`, out.String())
}
