package tests

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/efatest"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

// outcomeRecorder records the message that would have failed or skipped a test.
type outcomeRecorder struct {
	testing.TB
	text string
}

func (v *outcomeRecorder) Fatalf(format string, args ...any) {
	v.end("fail: " + fmt.Sprintf(format, args...))
}
func (v *outcomeRecorder) Skip(args ...any) { v.end("skip: " + fmt.Sprint(args...)) }

func (v *outcomeRecorder) end(text string) {
	v.text = text
	runtime.Goexit()
}

func outcomeOf(t *testing.T, check func(testing.TB)) string {
	v, done := &outcomeRecorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		check(v)
	}()
	<-done
	return v.text
}

func TestEachKindOfNodeJoinsAndOffersItsDevices(t *testing.T) {
	taints := []spec.Taint{{Key: "team", Value: "ml"}}
	c := staged(t, sandbox.Options{}).Up(t, spec.Spec{NodeGroups: []spec.NodeGroup{
		{Name: "gpu", InstanceType: "p5.48xlarge", Count: 2, Taints: taints},
		{Name: "rocket", InstanceType: "g6e.12xlarge", Taints: taints, Image: spec.Image{Family: spec.Bottlerocket}},
		{Name: "managed", InstanceType: "trn1.32xlarge", Taints: taints, Managed: true},
	}})
	c.RequireFabric(t)

	sh := shellOf(t, c)
	sh.write(t, "kubeconfig", sh.must(t, "efastack", "kubeconfig", "--stack", c.Stack).stdout)
	listed := sh.must(t, "kubectl", "--kubeconfig", "kubeconfig", "--cache-dir", sh.dir, "get", "nodes").stdout
	assert.Equal(t, 4, strings.Count(listed, " Ready "), listed)

	// A plugin's pod is on each node that needs it, but for Bottlerocket's own NVIDIA plugin.
	plugins := sh.must(t, "kubectl", "--kubeconfig", "kubeconfig", "--cache-dir", sh.dir, "get", "pods", "--namespace", "kube-system").stdout
	for plugin, nodes := range map[string]int{"efa": 4, "nvidia": 2, "neuron": 1} {
		assert.Len(t, regexp.MustCompile(`efastack-`+plugin+`-device-plugin-\w+ +1/1 +Running`).FindAllString(plugins, -1), nodes, plugins)
	}

	nodesOf := func(o driver.Overview) (lines []string) {
		for _, g := range o.NodeGroups {
			for _, n := range g.Nodes {
				lines = append(lines, fmt.Sprintf("%s ready=%t gpus=%d/%d neuron=%d/%d efas=%d/%d", g.Name, *n.Ready,
					*n.GPUs.Offered, *n.GPUs.Expected, *n.NeuronDevices.Offered, *n.NeuronDevices.Expected, *n.EFAs.Offered, *n.EFAs.Expected))
				assert.Contains(t, listed, n.Name)
			}
		}
		return lines
	}
	status := func() driver.Overview {
		o := decode[driver.Overview](t, sh.must(t, "efastack", "status", "--stack", c.Stack, "--json").stdout)
		require.Zero(t, o.Unknown)
		return o
	}
	before, whole := len(writes(c)), status()
	assert.Len(t, writes(c), before, "status changes nothing")
	assert.Equal(t, []string{
		"gpu ready=true gpus=8/8 neuron=0/0 efas=32/32", "gpu ready=true gpus=8/8 neuron=0/0 efas=32/32",
		"managed ready=true gpus=0/0 neuron=16/16 efas=8/8", "rocket ready=true gpus=4/4 neuron=0/0 efas=1/1",
	}, nodesOf(whole))
	assert.Equal(t, c.Outputs.ClusterName, whole.Outputs["clusterName"])
	require.NotNil(t, whole.Cost.Hourly, whole.Cost.Unknown)
	assert.Greater(t, *whole.Cost.Hourly, 2*55.04)
	assert.Equal(t, whole.Cost, stacksOf(t, sh.must(t, "efastack", "list", "--json"))[c.Stack].Cost)
	assert.Contains(t, sh.exits(t, 2, "efastack", "status", "--stack", "other").stderr, "no such stack: other")

	allReduce := func(group string) string {
		return outcomeOf(t, func(t testing.TB) {
			c.AllReduce(t, efatest.AllReduceOptions{Image: "example.invalid/nccl", NodeGroup: group})
		})
	}
	assert.Contains(t, allReduce("gpu"), "skip: efatest: the sandbox has no GPUs")
	assert.Contains(t, allReduce("managed"), "fail: efatest: no GPUs")
	assert.Contains(t, allReduce(""), "fits 3 groups")

	id := &c.Outputs.ClusterSecurityGroupID
	_, err := ec2.NewFromConfig(c.AWS).RevokeSecurityGroupEgress(t.Context(), &ec2.RevokeSecurityGroupEgressInput{
		GroupId: id, IpPermissions: []ec2types.IpPermission{{IpProtocol: new("-1"), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: id}}}},
	})
	require.NoError(t, err)
	sh.must(t, "kubectl", "--kubeconfig", "kubeconfig", "--cache-dir", sh.dir, "delete", "nodes", "--selector", spec.LabelNodeGroup+"=rocket")
	broken := outcomeOf(t, c.RequireFabric)
	assert.Contains(t, broken, "lacks EFA's rule for all traffic to itself")
	assert.Contains(t, broken, "node group rocket: of 1 nodes, 1 are in service, 0 have joined")
	assert.NotContains(t, broken, "node group gpu")
	assert.Contains(t, nodesOf(status()), "rocket ready=false gpus=0/4 neuron=0/0 efas=0/1")

	destroyed(t, c)
}
