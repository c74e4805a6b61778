package cleanup

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/spec"
)

// The creators, as reports name them.
const (
	// MakerCNI is the Amazon VPC CNI.
	//
	// Deprecated: it was exported only for efastack's own packages. It keeps working.
	MakerCNI = "VPC CNI"
	// MakerResourceController is the VPC resource controller, which creates trunk
	// and branch ENIs.
	//
	// Deprecated: it was exported only for efastack's own packages. It keeps working.
	MakerResourceController = "VPC resource controller"

	creatorAutoMode       = "EKS Auto Mode"
	creatorLBController   = "AWS Load Balancer Controller"
	creatorCilium         = "Cilium"
	creatorCloudProvider  = "Kubernetes cloud provider"
	creatorCSI            = "EBS CSI driver"
	creatorEKS            = "EKS"
	creatorELB            = "Elastic Load Balancing"
	creatorEndpoint       = "VPC endpoint"
	creatorGuardDuty      = "GuardDuty"
	creatorKarpenter      = "Karpenter"
	creatorLaunchTemplate = "efastack launch template"
	creatorNAT            = "NAT gateway"
)

// clusterNameTags hold the name of the cluster that owns a resource.
var clusterNameTags = []string{
	tagkey.EKSCluster, tagkey.AutoModeCluster, tagkey.NodeGroupCluster, tagkey.LBControllerCluster,
	tagkey.CSICluster, tagkey.CNICluster, tagkey.KarpenterCluster, tagkey.LegacyCluster,
}

type tags map[string]string

func (t tags) has(key string) bool {
	_, ok := t[key]
	return ok
}

// tagsOf reads any service's list of tags.
func tagsOf[T any](list []T, pair func(T) (key, value *string)) tags {
	t := make(tags, len(list))
	for _, tag := range list {
		key, value := pair(tag)
		t[aws.ToString(key)] = aws.ToString(value)
	}
	return t
}

func ec2Tags(list []ec2types.Tag) tags {
	return tagsOf(list, func(t ec2types.Tag) (*string, *string) { return t.Key, t.Value })
}

// launcher names who launched an instance, from the tags that it also puts on
// the instance's first ENIs and volumes.
func (t tags) launcher() string {
	switch {
	case t.has(spec.TagStack) && t.has(spec.TagGeneration):
		return creatorLaunchTemplate
	case t.has(tagkey.KarpenterNodePool), t.has(tagkey.KarpenterProvisioner):
		return creatorKarpenter
	case t.has(tagkey.AutoModeNodePool):
		return creatorAutoMode
	case t.has(tagkey.ManagedNodeGroup):
		return creatorEKS
	}
	return ""
}

// ownership is what a resource's tags say about whose it is.
type ownership struct {
	owners  []string // clusters that own it
	sharers []string // clusters that only use it
	// ciliumName is Cilium's name for its cluster, which need not match an EKS cluster.
	ciliumName                 string
	stack, stackID, generation string
	// stackVPC is the VPC that its stack is in. existingVPC says that the stack did not create that.
	stackVPC    string
	existingVPC bool
	// existingCluster is the cluster that its stack is a guest of.
	existingCluster string
	keep            bool
	// upgraded says that its stack was created without an ID, and got one later.
	upgraded bool
	// standaloneIdentity and holds are as in [Stack].
	standaloneIdentity, holds bool
}

func (t tags) ownership() ownership {
	o := ownership{
		ciliumName: t[tagkey.CiliumCluster], stack: t[spec.TagStack], stackID: t[spec.TagID], generation: t[spec.TagGeneration],
		stackVPC: cmp.Or(t[tagkey.ExistingVPC], t[tagkey.VPC]), existingVPC: t.has(tagkey.ExistingVPC),
		existingCluster: t[tagkey.ExistingCluster], keep: t.has(spec.TagKeep), upgraded: t.has(tagkey.Upgraded),
		standaloneIdentity: t.has(tagkey.StandaloneIdentity), holds: t.has(tagkey.HasHolds),
	}
	for key, value := range t {
		name, prefixed := strings.CutPrefix(key, tagkey.ClusterPrefix)
		switch {
		case prefixed && value == "owned":
			o.owners = append(o.owners, name)
		case prefixed:
			o.sharers = append(o.sharers, name)
		case value != "" && slices.Contains(clusterNameTags, key):
			o.owners = append(o.owners, value)
		}
	}
	slices.Sort(o.owners)
	slices.Sort(o.sharers)
	o.owners = slices.Compact(o.owners)
	return o
}

func (o ownership) ownedBy(cluster string) bool { return slices.Contains(o.owners, cluster) }

func (o ownership) clusters() []string { return slices.Concat(o.owners, o.sharers) }

// otherCluster returns a cluster that the tags name, other than the given one.
func (o ownership) otherCluster(cluster string) string {
	for _, name := range o.clusters() {
		if name != cluster {
			return name
		}
	}
	return ""
}

// exclusion says why the scope must leave the resource alone, whoever created it.
func (o ownership) exclusion(s Scope) string {
	if o.keep {
		return "tagged " + spec.TagKeep
	}
	if other := o.otherCluster(s.Cluster); other != "" {
		return "tagged for cluster " + other
	}
	if o.stack != "" && s.Stack != "" && o.stack != s.Stack {
		return "tagged for stack " + o.stack
	}
	if o.stackID != "" && s.StackID != "" && o.stackID != s.StackID {
		return "tagged for another stack of this name, with the ID " + o.stackID
	}
	return ""
}

// byClusterTag makes a row's listInScope for a kind that is in no VPC. It lists what the cluster
// owns by Kubernetes's own tag, or by one of the given keys.
func byClusterTag[T listed](lister filteredLister[T], keys ...string) func(*Cleaner, context.Context, Scope) (collection, error) {
	return func(c *Cleaner, ctx context.Context, s Scope) (collection, error) {
		// Filters are joined by AND, so each form of the tag takes a call.
		forms := [][]ec2types.Filter{filter("tag:"+tagkey.ClusterPrefix+s.Cluster, "owned")}
		for _, key := range keys {
			forms = append(forms, filter("tag:"+key, s.Cluster))
		}
		found := make([]list[T], len(forms))
		var g errgroup.Group
		for i, form := range forms {
			g.Go(func() (err error) {
				found[i], err = lister(c, ctx, form)
				return err
			})
		}
		err := g.Wait()
		all := slices.Concat(found...)
		slices.SortFunc(all, func(a, b T) int { return cmp.Compare(a.base().id, b.base().id) })
		return slices.CompactFunc(all, func(a, b T) bool { return a.base().id == b.base().id }), err
	}
}
