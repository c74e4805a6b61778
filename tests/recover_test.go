package tests

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/aws/iampolicy"
	"github.com/efastack/efastack/sandbox"
)

var (
	soak = flag.Bool("soak", false, "kill at every kind of call, not at a sample")
	seed = flag.Uint64("seed", 1, "the seed of that sample")
)

// Every kind of call that changes AWS in a plain stack's life. TestCallListsAreComplete keeps them so.
var (
	createCalls = []string{
		"AddRoleToInstanceProfile", "AllocateAddress", "AssociateRouteTable", "AttachInternetGateway", "AttachRolePolicy",
		"AuthorizeSecurityGroupEgress", "CreateAccessEntry", "CreateAddon", "CreateAutoScalingGroup", "CreateCluster",
		"CreateInstanceProfile", "CreateInternetGateway", "CreateLaunchTemplate", "CreateNatGateway", "CreatePlacementGroup",
		"CreateRole", "CreateRoute", "CreateRouteTable", "CreateSubnet", "CreateVpc", "ModifyVpcAttribute",
	}
	deleteCalls = []string{
		"DeleteAccessEntry", "DeleteAddon", "DeleteAutoScalingGroup", "DeleteCluster", "DeleteInstanceProfile",
		"DeleteInternetGateway", "DeleteLaunchTemplate", "DeleteNatGateway", "DeleteNetworkInterface", "DeletePlacementGroup",
		"DeleteRole", "DeleteRoute", "DeleteRouteTable", "DeleteSubnet", "DeleteVpc", "DetachInternetGateway",
		"DetachRolePolicy", "DisassociateRouteTable", "ReleaseAddress", "RemoveRoleFromInstanceProfile",
	}
)

func TestCallListsAreComplete(t *testing.T) {
	c := staged(t, sandbox.Options{NoSelfEgress: true}).Up(t, cheap(group("efa")))
	actions := func(calls []sandbox.Call) []string {
		var names []string
		for _, call := range calls {
			names = append(names, call.Action)
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	up := writes(c)
	// A test's stack has a ttl, whose expiry is tagged. A plain stack has none.
	assert.ElementsMatch(t, slices.Concat(createCalls, []string{"CreateTags", "TagRole"}), actions(up))
	destroyed(t, c)
	assert.Equal(t, deleteCalls, actions(writes(c)[len(up):]))
}

// family lists a process and all that descend from it, parents first.
func family(t *testing.T, pid int) []*process.Process {
	t.Helper()
	all, err := process.Processes()
	require.NoError(t, err)
	children := map[int32][]*process.Process{}
	var found []*process.Process
	for _, p := range all {
		if parent, err := p.Ppid(); err == nil {
			children[parent] = append(children[parent], p)
		}
		if int(p.Pid) == pid {
			found = append(found, p)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].Pid]...)
	}
	return found
}

func running(p *process.Process) bool {
	status, err := p.Status()
	return err == nil && !slices.Contains(status, process.Zombie)
}

// killTree sends SIGKILL to a job and to all that it started, which are in several process groups.
func killTree(t *testing.T, j *job) {
	t.Helper()
	tree := family(t, j.cmd.Process.Pid)
	// All are stopped first, so that none reacts to another's end.
	for _, p := range tree {
		_ = p.Suspend()
	}
	for _, p := range tree {
		_ = p.Kill()
	}
	eventually(t, func() bool { return !slices.ContainsFunc(tree, running) })
}

func TestRecoverLeavesNothingAfterAKill(t *testing.T) {
	sandboxOnly(t)
	options := []string{"CreateNodegroup", "CreateLogGroup", "DeleteNodegroup", "DeleteLogGroup"}
	holds := []string{"CreateCapacityReservation", "ModifyCapacityReservation", "CancelCapacityReservation"}
	points := slices.Concat(createCalls, deleteCalls, options, holds)
	if !*soak {
		random := rand.New(rand.NewPCG(*seed, 0))
		points = []string{"CreateCluster", "CreateNodegroup"}
		for _, calls := range [][]string{
			slices.DeleteFunc(slices.Clone(createCalls), func(call string) bool { return call == points[0] }), deleteCalls,
		} {
			for _, i := range random.Perm(len(calls))[:2] {
				points = append(points, calls[i])
			}
		}
	}
	for _, action := range points {
		t.Run(action, func(t *testing.T) {
			c := staged(t, sandbox.Options{NoSelfEgress: true})
			sh := shellOf(t, c)
			sh.write(t, "efastack.yaml", cheapYAML)
			if slices.Contains(options, action) {
				sh.write(t, "efastack.yaml",
					cheapYAML+"cluster: {logs: [api]}\nnodeGroups: [{name: a, instanceType: c5n.9xlarge, count: 1, managed: true}]\n")
			}
			if slices.Contains(holds, action) {
				sh.write(t, "efastack.yaml", heldYAML("3h", 1))
			}
			command := "up"
			if slices.Contains(deleteCalls, action) || strings.HasPrefix(action, "Delete") || strings.HasPrefix(action, "Cancel") {
				sh.must(t, "efastack", "up", "--yes")
				command = "destroy"
			}
			reached, release := holdAt(t, c, action)
			j, wait := startUntil(t, sh, reached, "efastack", command, "--yes")
			killTree(t, j)
			wait()
			release()
			if action == "CreateCluster" {
				// Now and then a kill lands while the backend rewrites this file.
				backend := strings.TrimPrefix(c.Env["PULUMI_BACKEND_URL"], "file://")
				require.NoError(t, os.Truncate(filepath.Join(backend, ".pulumi", "stacks", "efastack", "dev.json.attrs"), 0))
			}

			r := sh.must(t, "efastack", "destroy", "--yes", "--recover")

			assert.Contains(t, r.stderr, "breaking the lock")
			c.RequireNoLeftovers(t)
		})
	}
}

func TestLockOfALivingOwnerIsNotBroken(t *testing.T) {
	c := staged(t, sandbox.Options{})
	sh := shellOf(t, c)
	sh.write(t, "efastack.yaml", cheapYAML)
	reached, release := holdAt(t, c, "CreateVpc")
	j, wait := startUntil(t, sh, reached, "efastack", "up", "--yes")
	// The driver dies, and its pulumi child does not. It is frozen, so that it does not exit when its parent does.
	children := family(t, j.cmd.Process.Pid)[1:]
	for _, p := range children {
		require.NoError(t, p.Suspend())
		t.Cleanup(func() { _ = p.Kill() })
	}
	// The system hangs up on a stopped process group that has just lost its parent, so the driver is frozen too.
	require.NoError(t, family(t, j.cmd.Process.Pid)[0].Suspend())

	r := sh.exits(t, 1, "efastack", "destroy", "--yes", "--recover")
	assert.Contains(t, r.stderr, "may still be running")
	assert.Contains(t, sh.exits(t, 1, "efastack", "up", "--yes").stderr, "is locked by")
	assert.Empty(t, served(c, "DeleteVpc"))

	release()
	sh.must(t, "efastack", "destroy", "--yes", "--recover", "--force-unlock")
	c.RequireNoLeftovers(t)
	killTree(t, j)
	wait()
}

func TestRecoverWorksWithTheStateLostAndSparesANeighbour(t *testing.T) {
	managed := group("managed")
	managed.Managed = true
	wanted := cheap(group("efa"), managed)
	wanted.Cluster.Logs = []string{"api"}
	c := staged(t, sandbox.Options{}).Up(t, wanted)
	sh := shellOf(t, c)
	sh.write(t, "efastack.yaml", cheapYAML)
	ours := c.Sandbox.Remaining()
	sh.must(t, "efastack", "up", "--yes", "--stack", c.Stack+"-2")
	neighbour := slices.DeleteFunc(c.Sandbox.Remaining(), func(r sandbox.Resource) bool { return slices.Contains(ours, r) })

	lost := sh.with(map[string]string{"PULUMI_BACKEND_URL": "file://" + t.TempDir()})
	assert.Contains(t, lost.exits(t, 2, "efastack", "up", "--yes", "--stack", c.Stack).stderr, "belongs to a stack of that name")
	assert.Contains(t, lost.exits(t, 3, "efastack", "destroy", "--yes", "--stack", c.Stack).stderr, "--recover")
	needed := under(t, c, iampolicy.Deploy(iampolicy.Options{}), func() {
		lost.must(t, "efastack", "destroy", "--yes", "--recover", "--stack", c.Stack)
	})
	assert.Subset(t, needed, []string{"eks:DeleteNodegroup", "autoscaling:DeleteAutoScalingGroup", "logs:DeleteLogGroup", "ec2:DeleteVpc"})

	assert.ElementsMatch(t, neighbour, c.Sandbox.Remaining())
	// The state turns up again, with nothing behind it.
	sh.must(t, "efastack", "destroy", "--yes", "--recover", "--stack", c.Stack)
}

func TestRelativeBackendIsNotLostWithTheWorkspace(t *testing.T) {
	c := staged(t, sandbox.Options{})
	sh := shellOf(t, c).with(map[string]string{"PULUMI_BACKEND_URL": "file://./state"})
	require.NoError(t, os.Mkdir(filepath.Join(sh.dir, "state"), 0o700))
	sh.write(t, "efastack.yaml", cheapYAML+"nodeGroups: []\n")
	sh.must(t, "efastack", "up", "--yes")

	state, err := os.ReadFile(filepath.Join(sh.dir, "state", ".pulumi", "stacks", "efastack", "dev.json"))
	require.NoError(t, err)
	assert.Contains(t, string(state), "efastack-dev")
	assert.False(t, strings.Contains(string(state), c.Env["AWS_ACCESS_KEY_ID"]), "no key is in the state")
}
