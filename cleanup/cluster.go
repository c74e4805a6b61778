package cleanup

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"golang.org/x/sync/errgroup"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/spec"
)

type clusterState int

const (
	clusterAlive clusterState = iota // also when EKS could not be asked
	clusterDeleting
	clusterGone
)

const listClustersAction = "eks:ListClusters"

type cluster struct {
	resource
	version string
	state   clusterState
	group   string // the cluster security group
	// sameName is set if a cluster of this name lives in another VPC. Resources
	// outside any VPC that are tagged with the name may then be that cluster's.
	sameName bool
}

func clusterRow() *kindRow {
	const describe = "eks:DescribeCluster"
	return &kindRow{
		kind: Cluster, place: inRegion, stage: stageCluster, anchor: true, deletedByName: true, slow: true, arn: "eks:cluster/NAME",
		idIsName: true,
		listInScope: func(c *Cleaner, ctx context.Context, s Scope) (collection, error) {
			found, err := c.describeCluster(ctx, s.Cluster, s.VPC)
			return list[*cluster]{&found}, err
		},
		drained: always,
		evaluateLeaks: func(e *evaluation) {
			if e.cluster.state == clusterDeleting {
				deleting := decision{act: wait, reason: "EKS is deleting it"}
				e.add(finding{resource: &resource{id: e.scope.Cluster, kind: Cluster}, decision: deleting})
			}
		},
		listTagged: (*Cleaner).listClusters, decideTagged: (*stackEvaluation).decideCluster,
		remove: func(c *Cleaner, ctx context.Context, r *resource) error {
			return done(c.eks.DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &r.id}))
		},
		actions: actions{
			list: []string{describe}, listTagged: []string{describe, listClustersAction}, removeTagged: []string{"eks:DeleteCluster"},
		},
		fix: command("eks delete-cluster --name %s"),
	}
}

// describeCluster finds the cluster of this name in this VPC. An empty VPC
// matches any.
func (c *Cleaner) describeCluster(ctx context.Context, name, vpc string) (cluster, error) {
	if name == "" {
		return cluster{state: clusterGone}, nil
	}
	out, err := c.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	if classify(err) == notFound {
		return cluster{state: clusterGone}, nil
	}
	if err != nil || out.Cluster == nil {
		return cluster{}, err
	}
	t := tags(out.Cluster.Tags)
	found := cluster{resource: resource{id: name, kind: Cluster, created: aws.ToTime(out.Cluster.CreatedAt), ownership: t.ownership()}}
	if config := out.Cluster.ResourcesVpcConfig; config != nil {
		// If EKS gives no VPC for the cluster, assume that it is in this one.
		if found.vpc = aws.ToString(config.VpcId); vpc != "" && found.vpc != "" && found.vpc != vpc {
			return cluster{state: clusterGone, sameName: true}, nil
		}
		found.group = aws.ToString(config.ClusterSecurityGroupId)
	}
	found.version = aws.ToString(out.Cluster.Version)
	found.anchor = &anchorDetails{tags: t, uniqueID: found.group}
	if out.Cluster.Status == ekstypes.ClusterStatusDeleting {
		found.state = clusterDeleting
	}
	return found, nil
}

// listClusters returns the cluster with the selected stack's name, whoever owns it. If no stack is selected, it
// returns every stack's cluster.
func (c *Cleaner) listClusters(ctx context.Context, sel selector) (collection, error) {
	if sel.stack != "" {
		return c.describeClusters(ctx, []string{spec.ClusterName(sel.stack)}, "")
	}
	names, err := c.listClusterNames(ctx, func(name string) bool { return strings.HasPrefix(name, spec.Project+"-") })
	if err != nil {
		return nil, err
	}
	return c.describeClusters(ctx, names, "")
}

func (c *Cleaner) listClusterNames(ctx context.Context, wanted func(string) bool) ([]string, error) {
	pages := eks.NewListClustersPaginator(c.eks, &eks.ListClustersInput{})
	names, err := awsapi.All(ctx, pages, func(page *eks.ListClustersOutput) []string { return page.Clusters })
	return slices.DeleteFunc(names, func(name string) bool { return !wanted(name) }), err
}

// describeClusters returns those of the named clusters that exist, in the VPC unless that is empty.
func (c *Cleaner) describeClusters(ctx context.Context, names []string, vpc string) (list[*cluster], error) {
	found := make(list[*cluster], len(names))
	var g errgroup.Group
	for i, name := range names {
		g.Go(func() error {
			described, err := c.describeCluster(ctx, name, vpc)
			found[i] = &described
			return err
		})
	}
	err := g.Wait()
	return slices.DeleteFunc(found, func(found *cluster) bool { return found.state == clusterGone }), err
}

func (e *stackEvaluation) decideCluster(listed) decision {
	parts := e.tagged.where(func(row *kindRow) bool { return row.kind == managedGroup || row.kind == fargateProfile })
	return e.afterBlockers(e.removal(), slices.Collect(parts))
}

// listNeighbours returns the other clusters in the scope's VPC.
func (c *Cleaner) listNeighbours(ctx context.Context, s Scope) ([]string, error) {
	names, err := c.listClusterNames(ctx, func(name string) bool { return name != s.Cluster })
	if err != nil {
		return nil, err
	}
	found, err := c.describeClusters(ctx, names, s.VPC)
	var neighbours []string
	for _, cluster := range found {
		neighbours = append(neighbours, cluster.id)
	}
	return neighbours, err
}
