package comment_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/pullrequest/comment"
	"github.com/efastack/efastack/spec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const stack = "pr-12.acme.widgets"

var groups = []driver.PlannedGroup{
	{Name: "gpu", InstanceTypes: []string{"p5.48xlarge"}, Count: 2, Zone: "us-west-2b", GPUs: 8, EFAs: 32},
	{Name: "trn", InstanceTypes: []string{"trn1.32xlarge"}, Count: 1, NeuronDevices: 16, EFAs: 8},
	{Name: "plain", InstanceTypes: []string{"m5.large", "m6i.large"}, Count: 3, Zone: "us-west-2a"},
}

var changes = []driver.Change{
	{Op: "create", Type: "aws:ec2/subnet:Subnet", Name: "vpc-private-usw2-az4", Component: "vpc"},
	{Op: "update", Type: "aws:eks/cluster:Cluster", Name: "cluster", Component: "cluster", Properties: []string{"version"}},
	{Op: "update", Type: "aws:ec2/launchTemplate:LaunchTemplate", Name: "gpu", Component: "gpu", Properties: []string{"imageId"}},
	{Op: "replace", Type: "efastack:index:Drain", Name: "gpu", Component: "gpu", Properties: []string{"launch.imageId"}},
	{Op: "replace", Type: "aws:autoscaling/group:Group", Name: "gpu", Component: "gpu", Properties: []string{"name"}},
	{Op: "delete", Type: "aws:autoscaling/group:Group", Name: "old", Component: "old"},
}

var findings = []driver.Finding{
	{Problem: spec.Problem{Key: "kubernetesVersion", Value: "1.33", Message: "is in extended support"}},
	{Problem: spec.Problem{Key: "nodeGroups[0].count", Value: "2", Message: "is over the quota", Fix: "raise it"}, Blocks: true},
}

const awkward = "a\"b' $(id) `x` ``y`` | \\| </details> <!-- @everyone #1 [l](http://x.example) **b**\n# heading\r\n\u202eend\\"

func TestCommentsMatchTheirGoldenFiles(t *testing.T) {
	for name, r := range map[string]comment.Review{
		"changed":   {Stack: stack, Checked: true, Plan: driver.Plan{Changes: changes, NodeGroups: groups, Findings: findings}},
		"priced":    priced(),
		"unchanged": {Stack: stack, Checked: true, Plan: driver.Plan{NodeGroups: groups[:1]}},
		"sandbox":   {Stack: stack, Sandbox: true, Plan: driver.Plan{New: true, Changes: changes[:1], NodeGroups: groups[:1]}},
		"against": {Stack: stack, Sandbox: true, Checked: true, Against: true, Plan: driver.Plan{Changes: changes[2:5]},
			Keys: []string{"nodeGroups.gpu.image.id"}, Caveats: []string{
				"nodeGroups.gpu.image.id: a stand-in takes the place of ami-0123456789abcdef0",
			}},
		"failed": {Stack: stack, Err: errors.Join(spec.Problems{findings[1].Problem}, errors.New("first line\nsecond line"))},
		"refused": {Stack: stack, Checked: true, Err: errors.New("Placement gpu: no capacity"),
			Plan: driver.Plan{NodeGroups: groups[1:2], Findings: findings}},
		"awkward": {Stack: stack, Keys: []string{"tags." + awkward}, Plan: driver.Plan{
			Changes:  []driver.Change{{Op: "replace", Type: "aws:ec2/vpc:Vpc", Name: awkward, Component: awkward, Properties: []string{awkward}}},
			Findings: []driver.Finding{{Problem: spec.Problem{Message: awkward}}},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join("testdata", name+".md")
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(r.Markdown()), 0o600))
			}
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, string(want), r.Markdown())
			r.Changes = slices.Clone(r.Changes)
			slices.Reverse(r.Changes)
			assert.Equal(t, string(want), r.Markdown(), "in whatever order the engine reports")
		})
	}
}

func TestOutsideTextAddsNoLineAndNoCell(t *testing.T) {
	shape := func(text string) (cells []int) {
		r := comment.Review{Stack: text, Keys: []string{text}, Caveats: []string{text}, Plan: driver.Plan{
			Changes:    []driver.Change{{Op: "replace", Name: text, Component: text, Properties: []string{text}}},
			NodeGroups: []driver.PlannedGroup{{Name: text, Zone: text, InstanceTypes: []string{text}}},
			Findings:   []driver.Finding{{Problem: spec.Problem{Key: text, Value: text, Message: text}}},
		}}
		for line := range strings.Lines(r.Markdown()) {
			bars := 0
			if strings.HasPrefix(line, "|") {
				bars = strings.Count(strings.NewReplacer(`\\`, "", `\|`, "").Replace(line), "|")
			}
			cells = append(cells, bars)
		}
		return cells
	}
	assert.Equal(t, shape("plain"), shape(awkward))
}

func TestSecretsAreHidden(t *testing.T) {
	config := spec.Spec{
		NodeGroups: []spec.NodeGroup{{UserData: "#!/bin/sh\nexport KEY=\"hunter2\"\n" + strings.Repeat("x", 200)}},
		Cluster:    spec.Cluster{Addons: []spec.Addon{{Configuration: "password: swordfish"}}},
	}
	r := comment.Review{Stack: stack, Secrets: append(comment.Secrets(config), "", "passphrase", "passphrase-longer"), Err: errors.Join(
		spec.Problems{{Key: "nodeGroups[0].userData", Value: config.NodeGroups[0].UserData, Message: "is too long"}},
		errors.New("bad password: swordfish, passphrase-longer, arn:aws:iam::999988887777:role/r, AKIA"+strings.Repeat("Q", 16)+
			", ghs_"+strings.Repeat("z", 36)+", https://me:letmein@git.example/a"),
	)}
	text := r.Markdown()
	for _, secret := range []string{"hunter2", "swordfish", "passphrase", "longer", "999988887777", "QQQQ", "zzzz", "letmein"} {
		assert.NotContains(t, text, secret)
	}
	assert.Contains(t, text, "is too long")
	assert.Contains(t, text, "https://[hidden]@git.example/a")
}

func TestAHugePlanFitsAndKeepsItsReplacements(t *testing.T) {
	for _, name := range []string{"subnet", strings.Repeat("é`|", 50)} {
		r := comment.Review{Stack: stack, Plan: driver.Plan{NodeGroups: groups, Findings: findings}}
		for i := range 3000 {
			r.Changes = append(r.Changes, driver.Change{
				Op: "create", Type: "aws:ec2/subnet:Subnet", Name: fmt.Sprint(name, i), Component: fmt.Sprint("c", i%40),
			})
		}
		r.Changes = append(r.Changes, changes...)
		text := r.Markdown()
		assert.LessOrEqual(t, len(text), comment.MaxLength)
		assert.Greater(t, len(text), comment.MaxLength/2, "it should not give up more than it must")
		assert.True(t, utf8.ValidString(text))
		assert.Equal(t, strings.Count(text, "<details"), strings.Count(text, "</details>"))
		for _, part := range []string{"3001 to create", "launch.imageId", "p5.48xlarge", "is over the quota", " more."} {
			assert.Contains(t, text, part)
		}
	}
}

func TestTheMarkerFollowsTheStackAndNotTheOutcome(t *testing.T) {
	marker := func(r comment.Review) string { return strings.SplitN(r.Markdown(), "\n", 2)[0] }
	plain := marker(comment.Review{Stack: stack})
	assert.Equal(t, plain, marker(comment.Review{Stack: stack, Err: errors.New("failed")}))
	assert.NotEqual(t, plain, marker(comment.Review{Stack: "other"}))
	assert.NotEqual(t, plain, marker(comment.Review{Stack: stack, Against: true}))
}
