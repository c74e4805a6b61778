package preflight

import (
	"context"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/nodes/capacity"
)

func (p *preflight) groupChecks() []check {
	return []check{p.checkKeyPairs, p.checkIdleGuests, p.checkHolds}
}

// size is how many nodes the group has after an up, given how many it has now.
func (g plannedGroup) size(running int) int {
	if g.largest() == 0 || running == 0 {
		return g.Count
	}
	return min(max(running, g.MinCount), g.MaxCount)
}

// largest is the most nodes that an autoscaler may give the group, or 0 if none may.
func (g plannedGroup) largest() int {
	if g.Paused {
		return 0
	}
	return g.MaxCount
}

// blameSize begins an error about the key that decides the group's size.
func (g plannedGroup) blameSize(running int) Finding {
	key, value := "count", g.Count
	switch size := g.size(running); {
	case g.MaxCount == 0:
	case size == g.MinCount:
		key, value = "minCount", g.MinCount
	case running > 0:
		key, value = "maxCount", g.MaxCount
	}
	return finding(Error, g.key(key), strconv.Itoa(value), "", "")
}

// blameMax is a warning, since an up launches none of the nodes that would not fit.
func (g plannedGroup) blameMax(message, fix string) Finding {
	return finding(Warning, g.key("maxCount"), strconv.Itoa(g.MaxCount), message, fix)
}

// candidateZones are those that the group's config lets its nodes be put in, best first. In an existing VPC each has
// the subnet that they would get: the group's own, or else the stack's.
func (g plannedGroup) candidateZones() []capacity.Zone {
	return slices.DeleteFunc(slices.Clone(g.facts.Zones), func(z capacity.Zone) bool { return !g.request.Allows(z.ID) })
}

func (p *preflight) checkKeyPairs(ctx context.Context) Findings {
	return together(p.groups, func(g plannedGroup) Findings {
		if g.SSHKey == "" {
			return nil
		}
		_, err := p.ec2.DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{KeyNames: []string{g.SSHKey}})
		if awsapi.HasCode(err, "InvalidKeyPair.NotFound") {
			f := finding(Error, g.key("sshKey"), g.SSHKey, "is not a key pair in "+p.region, "check the name, or add it with `aws ec2 import-key-pair`")
			if g.Paused { // A stack can always be paused.
				f.Severity = Warning
			}
			return Findings{f}
		}
		if err != nil {
			return unchecked("key pairs", err)
		}
		return nil
	})
}

// checkIdleGuests warns of a guest's group that starts with no nodes. Which device plugins a guest must install shows
// only on a node.
func (p *preflight) checkIdleGuests(context.Context) (found Findings) {
	if !p.isGuest() || !p.spec.Fabric.Kubernetes.Enabled() {
		return nil
	}
	for _, g := range p.groups {
		if hasDevices := g.facts.Layout.EFAs() > 0 || g.facts.Accelerator != ""; !g.request.Idle || !hasDevices {
			continue
		}
		if nodes, _ := p.running(g); len(nodes) == 0 { // If they cannot be listed, the warning may still hold.
			found = append(found, finding(Warning, g.key("minCount"), "0",
				"leaves the group without nodes, and in an existing cluster up installs device plugins only for nodes that it sees",
				"unless the cluster has the plugins already, set it to 1 for one up"))
		}
	}
	return found
}
