package preflight

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/spec"
)

// CheckUpdate refuses, as [spec.Problems], a change that the stack's running cluster or nodes cannot take. Unlike a
// finding, that also fails a preview. storedVersion is the Kubernetes version in the stack's state, or "" if unknown.
func CheckUpdate(ctx context.Context, cfg aws.Config, stack string, s spec.Spec, survey *capacity.Survey, storedVersion string) error {
	p := newPreflight(ctx, cfg, stack, s, survey)
	return spec.Join(p.refuseVersion(storedVersion), p.refuseExcludedZones(ctx, survey.Excluded), p.refuseSecretsKey(ctx), p.refuseClusterRole())
}

// described is the stack's own cluster. Both fields are nil if it has none.
type described struct {
	*ekstypes.Cluster
	err error
}

func (p *preflight) describeCluster(ctx context.Context) described {
	if p.isGuest() {
		return described{}
	}
	out, err := p.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: new(spec.ClusterName(p.stack))})
	if awsapi.HasCode(err, "ResourceNotFoundException") {
		err = nil
	}
	return described{awsapi.OrZero(out).Cluster, err}
}

// checkNotDeleting is for an up after a destroy that was stopped. It would pay for its holds and its network, and then fail.
func (p *preflight) checkNotDeleting(context.Context) Findings {
	if awsapi.OrZero(p.cluster().Cluster).Status != ekstypes.ClusterStatusDeleting {
		return nil
	}
	return Findings{finding(Error, "stack", p.stack, "has a cluster that EKS is deleting", "run `efastack destroy`, which waits for that, and then up")}
}

// versionSteps returns the cluster's version, and how many minor versions above it the spec's is. ok is false
// without a cluster, and for a version that Validate refuses.
func (p *preflight) versionSteps() (running string, steps int, ok bool) {
	running = aws.ToString(awsapi.OrZero(p.cluster().Cluster).Version)
	from, known := minorOf(running)
	to, valid := minorOf(p.spec.KubernetesVersion)
	return running, to - from, known && valid
}

func minorOf(version string) (int, bool) {
	digits, ok := strings.CutPrefix(version, "1.")
	minor, err := strconv.Atoi(digits)
	return minor, ok && err == nil
}

// refuseVersion mirrors the AWS provider, which asks EKS for the spec's version whenever the state has another.
func (p *preflight) refuseVersion(stored string) error {
	if stored == p.spec.KubernetesVersion {
		return nil
	}
	running, steps, ok := p.versionSteps()
	problem := spec.Problem{Key: "kubernetesVersion", Value: p.spec.KubernetesVersion}
	switch {
	case !ok:
		return nil
	case steps > 1:
		minor, _ := minorOf(running)
		problem.Message = "skips a minor version: the cluster runs " + running + ", and EKS upgrades one at a time"
		problem.Fix = fmt.Sprintf("set it to 1.%d and run up, then go on", minor+1)
	case steps < 0 && stored != "":
		// Without the stored version, the key may be unchanged and the cluster upgraded by EKS: checkUpgrade warns.
		// EKS can undo an upgrade for a week, but wants the nodes to go first. An up changes the control plane first.
		problem.Message = "is older than the cluster's " + running + ", and up does not roll a cluster back"
		problem.Fix = "set it to " + running + ", or destroy the stack first"
	default:
		return nil
	}
	return spec.Problems{problem}
}

// refuseExcludedZones keeps vpc.excludeZones from taking a zone from the control plane, which EKS refuses, and from
// moving a group that did not ask to move, which would terminate its nodes.
func (p *preflight) refuseExcludedZones(ctx context.Context, excluded []capacity.Zone) error {
	if len(excluded) == 0 {
		return nil
	}
	subnets, err := p.controlPlaneSubnets(ctx)
	if err != nil {
		return fmt.Errorf("check vpc.excludeZones against the cluster: %w", err)
	}
	nodes, err := p.liveInstances(ctx, awsapi.Filter("tag:"+spec.TagStack, p.stack))
	if err != nil {
		return fmt.Errorf("check vpc.excludeZones against the nodes: %w", err)
	}
	var problems spec.Problems
	for i, key := range p.spec.VPC.ExcludeZones {
		zone, known := capacity.FindZone(excluded, key)
		if !known {
			continue
		}
		add := func(message, fix string) {
			problems = append(problems, spec.Problem{Key: capacity.ExcludedZoneKey(i), Value: key, Message: message, Fix: fix})
		}
		if slices.ContainsFunc(subnets, func(s types.Subnet) bool { return aws.ToString(s.AvailabilityZoneId) == zone.ID }) {
			add("has the cluster's control plane, and EKS cannot take a zone from one", "remove it, or destroy the stack first")
			continue
		}
		for _, g := range p.spec.NodeGroups {
			isHere := func(node types.Instance) bool {
				return tagValue(node.Tags, spec.TagNodeGroup) == g.Name && aws.ToString(awsapi.OrZero(node.Placement).AvailabilityZone) == zone.Name
			}
			fix := "remove it, or set the group's zone to move it"
			spansAll := slices.Contains(g.Zones, spec.AllZones)
			if spansAll {
				fix = "remove it, or list the group's zones to move it"
			}
			if namesZones := g.Zone != "" || (len(g.Zones) > 0 && !spansAll); !g.Paused && !namesZones && slices.ContainsFunc(nodes, isHere) {
				add("has the nodes of group "+g.Name+", which a move would terminate", fix)
			}
		}
	}
	return problems.Err()
}

func (p *preflight) controlPlaneSubnets(ctx context.Context) ([]types.Subnet, error) {
	cluster := p.cluster()
	if cluster.Cluster == nil {
		return nil, cluster.err
	}
	return p.capacity.Subnets(ctx, awsapi.Filter("subnet-id", awsapi.OrZero(cluster.ResourcesVpcConfig).SubnetIds...))
}
