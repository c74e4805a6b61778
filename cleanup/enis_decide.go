package cleanup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/efastack/efastack/spec"
)

// eniEvaluation holds what is worked out once for all of a VPC's ENIs.
type eniEvaluation struct {
	*evaluation
	parents   map[string]*resource // load balancers and endpoints, by the name in their ENIs' descriptions
	ourGroups map[string]bool
	// groupOwners maps each security group that one cluster alone owns to that cluster.
	groupOwners map[string]string
	// liveNodes and liveGeneration say whether any instance, and any of the
	// scope's generation, could still attach an ENI.
	liveNodes, liveGeneration bool
}

func (e *evaluation) evaluateENIs() {
	eniEval := eniEvaluation{evaluation: e, parents: map[string]*resource{}, ourGroups: map[string]bool{}, groupOwners: map[string]string{}}
	for _, b := range e.loadBalancers() {
		eniEval.parents[parentName(&b.resource)] = &b.resource
	}
	for _, ep := range e.endpoints() {
		eniEval.parents[ep.id] = &ep.resource
	}
	for _, g := range e.groups() {
		eniEval.ourGroups[g.id] = e.decideLeak(&g.resource).leaving()
		if len(g.owners) == 1 && g.otherCluster(g.owners[0]) == "" {
			eniEval.groupOwners[g.id] = g.owners[0]
		}
	}
	maps.Copy(eniEval.groupOwners, e.clusterGroups)
	for _, i := range e.instances {
		if i.state == instanceLive {
			eniEval.liveNodes = true
			eniEval.liveGeneration = eniEval.liveGeneration || e.ofOurNodes(i.ownership)
		}
	}
	branches := map[string][]*resource{}
	for _, n := range e.enis() {
		if n.branch {
			branches[n.trunk] = append(branches[n.trunk], &n.resource)
			eniEval.add(n, eniEval.decide(n))
		}
	}
	for _, n := range e.enis() {
		if !n.branch {
			eniEval.add(n, e.afterBlockers(eniEval.decide(n), branches[n.id]))
		}
	}
}

func (e *eniEvaluation) add(n *eni, d decision) {
	f := finding{resource: &n.resource, decision: d, instance: n.instance}
	if d.act == remove {
		f.remove = n.remover(e.trunkLinks)
	}
	e.evaluation.add(f)
}

// parentName is how an ENI's description names a load balancer or endpoint.
func parentName(r *resource) string {
	if _, name, ok := strings.Cut(r.id, ":loadbalancer/"); ok {
		return name
	}
	return r.id
}

func (e *eniEvaluation) decide(n *eni) decision {
	if exclusion := n.exclusion(e.scope); exclusion != "" {
		return kept(exclusion)
	}
	if e.ciliumClusters[n.ciliumName] && n.ciliumName != e.scope.Cluster {
		return kept("tagged for cluster " + n.ciliumName)
	}
	if n.service {
		return e.decideService(n)
	}
	host := cmp.Or(e.instances[n.instance], &instance{})
	if n.creator == "" {
		hostLeaving := e.decisions[host.key()].leaving() || n.primary && e.terminating(host)
		if n.attached && host.present() && hostLeaving && !e.scope.narrow() {
			return decision{act: wait, reason: n.instance + " is " + host.going(), blocker: n.instance}
		}
		if n.attached {
			return e.inUse(n, host)
		}
		return kept("not made by EKS or Kubernetes")
	}
	if d := e.decideOwnership(n, host); d.act != remove {
		return d
	}
	if d, ok := e.unlisted(Instance); ok {
		return d
	}
	switch tagged := e.ofOurNodes(n.ownership) || e.ofOurNodes(host.ownership); {
	case e.scope.Guest && !tagged:
		return e.decideForOthers(n, host)
	case e.scope.someNodes():
		return e.decideForGeneration(n, host, tagged)
	}
	return e.decideOurs(n, host, e.cluster.state == clusterGone)
}

// decideOwnership returns remove if a node's ENI belongs to the scope, and otherwise says why it cannot go.
func (e *eniEvaluation) decideOwnership(n *eni, host *instance) decision {
	if exclusion := host.exclusion(e.scope); exclusion != "" {
		return decision{reason: fmt.Sprintf("its instance %s is %s", host.id, exclusion), blocker: host.id}
	}
	oursByCilium := n.ciliumName != "" && n.ciliumName == e.scope.Cluster
	ours := n.ownedBy(e.scope.Cluster) || host.ownedBy(e.scope.Cluster) || oursByCilium
	for _, g := range n.groups {
		switch cluster := e.groupOwners[g]; {
		case cluster == "":
		case cluster == e.scope.Cluster:
			ours = true
		case !n.ownedBy(e.scope.Cluster):
			return kept("in the security group of cluster " + cluster)
		}
	}
	if ours {
		return decision{act: remove}
	}
	return e.unowned
}

// decideOurs decides on an ENI that has both a known creator and our cluster as its owner. abandoned says that no
// new node can be about to attach it.
func (e *eniEvaluation) decideOurs(n *eni, host *instance, abandoned bool) decision {
	trunkUnknown := n.branch && n.trunk == "" && host.state == instanceUnknown
	switch {
	case e.terminating(host):
		return decision{act: wait, reason: n.instance + " is " + host.going(), blocker: n.instance}
	case host.state == instanceLive && n.detached():
		return decision{reason: n.instance + " runs, and may be about to attach it", blocker: n.instance, fix: e.decisions[host.key()].fix}
	case host.state == instanceLive:
		d := e.inUse(n, host)
		if e.cluster.state == clusterGone && !e.scope.narrow() {
			d.act = block
		}
		return d
	case trunkUnknown && !n.free() && e.liveNodes:
		return kept("it is in use, and its trunk may be a running node's")
	case !n.detached():
		return decision{
			act: wait, reason: "still being detached from " + cmp.Or(n.instance, "its instance"), blocker: n.instance,
			fix: "run again later; if EC2 never lets go, detach it with aws ec2 detach-network-interface --force",
		}
	case host.state == instanceUnknown && !abandoned && !e.old(n):
		return decision{act: wait, reason: "EC2 does not know its instance, which may be new; it is safe to delete at 5 minutes old"}
	}
	return decision{act: remove, reason: "leaked by " + cmp.Or(n.instance, "a terminated node")}
}

func (e *eniEvaluation) inUse(n *eni, host *instance) decision {
	return decision{
		reason: "in use by " + n.instance, blocker: n.instance,
		fix: cmp.Or(e.decisions[host.key()].fix, "terminate the instance "+n.instance),
	}
}

// old reports whether the ENI's grace period is over.
func (e *eniEvaluation) old(n *eni) bool {
	since := cmp.Or(n.created, e.detachedSince[n.id])
	return !since.IsZero() && e.now.Sub(since) >= grace
}

// decideForGeneration is for the drain of one node group, which waits only for that group's ENIs. Any other ENI is
// removed if it is already free and not tagged for another group.
func (e *eniEvaluation) decideForGeneration(n *eni, host *instance, tagged bool) decision {
	if !tagged && (n.generation != "" || host.generation != "") {
		return kept("it belongs to another node group")
	}
	// Once EC2 forgets an instance, its tags no longer tell its group. If no node is left to attach its ENIs, they
	// are leaks whichever group it was in.
	abandoned := !e.liveNodes || tagged && !e.liveGeneration || e.cluster.state == clusterGone
	d := e.decideOurs(n, host, abandoned)
	hostUnknown := host.state == instanceUnknown
	ours := tagged || hostUnknown && !e.liveNodes
	mayBeNewNode := hostUnknown && e.liveGeneration
	if d.act == wait && (!ours || mayBeNewNode) {
		return kept(d.reason + "; not known to be this node group's")
	}
	return d
}

// decideForOthers keeps an ENI of a guest's cluster that nothing shows to be the guest's, even if it has leaked.
func (e *eniEvaluation) decideForOthers(n *eni, host *instance) decision {
	if host.state != instanceUnknown || len(host.owners) > 0 || n.generation != "" || e.decideOurs(n, host, false).act != remove {
		return kept("it is not from one of these nodes")
	}
	return decision{
		unattributed: true, reason: "it has leaked, but EC2 has forgotten its instance, so nothing says which of the cluster's stacks it is from",
		fix: "the VPC CNI of a running node deletes such an ENI within hours; or run efastack drain --vpc " + e.scope.VPC + " --cluster " + e.scope.Cluster,
	}
}

// decideService decides on an ENI that an AWS service created. Only those of the cluster's own control plane, load
// balancers and GuardDuty endpoint are ours.
func (e *eniEvaluation) decideService(n *eni) decision {
	foreign := decision{reason: strings.TrimSpace("belongs to " + n.creator + " " + n.parent), blocker: n.parent, fix: n.fix}
	if e.scope.narrow() {
		return foreign
	}
	parent := e.parents[n.parent]
	switch {
	case n.creator == creatorEKS:
		d := e.afterCluster()
		if d.act == remove && !n.free() {
			return decision{act: wait, reason: "EKS frees the control plane's ENIs shortly after the cluster is deleted", blocker: n.parent}
		}
		return d
	case n.creator != creatorELB && n.creator != creatorEndpoint:
		return foreign
	case parent != nil:
		if other := e.decisions[parent.key()]; !other.leaving() {
			foreign.fix = cmp.Or(other.fix, foreign.fix)
			return foreign
		}
	default:
		// Its parent is not listed, so no tags say whose it was.
		d, listingFailed := e.unlisted(ClassicLoadBalancer, LoadBalancer)
		if n.creator == creatorEndpoint {
			d, listingFailed = e.unlisted(VPCEndpoint)
		}
		inOurGroup := slices.ContainsFunc(n.groups, func(g string) bool { return e.ourGroups[g] })
		mayBeOurs := inOurGroup || e.past.removed[n.parent] || e.unowned.leaving()
		switch {
		case !mayBeOurs:
			return foreign
		case listingFailed && d.act == block:
			return foreign
		case listingFailed:
			return d
		case n.free() && e.old(n) && e.cluster.state == clusterGone:
			return decision{act: remove, reason: "left by " + n.parent}
		}
	}
	return decision{act: wait, reason: "AWS frees the ENIs of " + n.parent + " some time after it is deleted", blocker: n.parent}
}

// decideENI is for an ENI that has the stack's tags and is not a leak.
func (e *stackEvaluation) decideENI(r listed) decision {
	n := r.(*eni)
	host := e.scoped.instances[n.instance]
	switch {
	case host != nil && host.keep:
		return kept("its instance " + host.id + " is tagged " + spec.TagKeep)
	case n.service:
		return reportOnly(&n.resource)
	case n.free():
		return e.removal()
	case n.attached && host != nil && host.present():
		return e.afterBlockers(decision{act: wait, reason: "attached to " + host.id, blocker: host.id}, []*resource{&host.resource})
	}
	return decision{act: wait, reason: "still being detached from " + cmp.Or(n.instance, "its instance"), blocker: n.instance}
}
