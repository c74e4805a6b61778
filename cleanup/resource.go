package cleanup

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/spec"
)

// pageSize is the most that EC2 returns in one page.
const pageSize = 1000

// resource is what all listed resources have in common.
type resource struct {
	id      string
	kind    Kind
	creator string    // empty if unknown
	vpc     string    // the VPC that it is in or is attached to, if any
	region  string    // for a global resource, the one that its tags name
	created time.Time // zero if AWS does not say
	ownership
	// anchor is set for the kinds by which a stack is found: its VPC, its cluster, its roles, its OIDC provider and its holds.
	anchor *anchorDetails
}

type anchorDetails struct {
	tags tags
	// uniqueID tells it from an earlier one of the same name.
	uniqueID string
}

type key struct {
	kind Kind
	id   string
}

func (r *resource) key() key { return key{r.kind, r.id} }

// listed is a resource with the details of its kind.
type listed interface{ base() *resource }

func (r *resource) base() *resource { return r }

// collection is the listed resources of one kind.
type collection interface{ all() iter.Seq[listed] }

type list[T listed] []T

func (l list[T]) all() iter.Seq[listed] {
	return func(yield func(listed) bool) {
		for _, r := range l {
			if !yield(r) {
				return
			}
		}
	}
}

// selector says whose tagged resources to list.
type selector struct {
	// stack is a stack's name, or empty for every stack.
	stack string
	// cluster is the existing cluster that has the stack's nodes, if it is a guest.
	cluster string
	// wide adds what a stack never creates itself, but a user's program may have tagged.
	wide bool
	// since is when the stack was first created, if that is known.
	since time.Time
	// standaloneIdentity and holds are as in [Stack].
	standaloneIdentity, holds bool
}

func (s selector) filter() []ec2types.Filter {
	if s.stack == "" {
		return filter("tag-key", spec.TagStack)
	}
	return filter("tag:"+spec.TagStack, s.stack)
}

func (s selector) matches(r *resource) bool {
	return r.stack != "" && (s.stack == "" || r.stack == s.stack)
}

// filteredLister lists one of EC2's kinds.
type filteredLister[T listed] func(*Cleaner, context.Context, []ec2types.Filter) (list[T], error)

// byVPC makes a row's listInScope from the name of the filter that takes a VPC's ID.
func byVPC[T listed](lister filteredLister[T], name string) func(*Cleaner, context.Context, Scope) (collection, error) {
	return func(c *Cleaner, ctx context.Context, s Scope) (collection, error) {
		return lister(c, ctx, filter(name, s.VPC))
	}
}

// byTag makes a row's listTagged.
func byTag[T listed](lister filteredLister[T], more ...ec2types.Filter) func(*Cleaner, context.Context, selector) (collection, error) {
	return func(c *Cleaner, ctx context.Context, sel selector) (collection, error) {
		return lister(c, ctx, slices.Concat(sel.filter(), more))
	}
}

// ifAllowed makes the listTagged of a kind that only a stack with a standalone identity creates. For any other stack
// a denied listing counts as empty, so that a policy without these actions does not make it indestructible.
func ifAllowed(lister func(*Cleaner, context.Context, selector) (list[*resource], error)) func(*Cleaner, context.Context, selector) (collection, error) {
	return func(c *Cleaner, ctx context.Context, sel selector) (collection, error) {
		found, err := lister(c, ctx, sel)
		if classify(err) == denied && !sel.standaloneIdentity {
			return found, nil
		}
		return found, err
	}
}

func ec2Resource(kind Kind, id, vpc *string, tagList []ec2types.Tag) *resource {
	return &resource{id: aws.ToString(id), kind: kind, vpc: aws.ToString(vpc), ownership: ec2Tags(tagList).ownership()}
}

func filter(name string, values ...string) []ec2types.Filter {
	return []ec2types.Filter{{Name: aws.String(name), Values: values}}
}

// collect reads all pages, keeping only what convert makes of each.
func collect[T, Page, Options any](ctx context.Context, p awsapi.Pager[Page, Options], convert func(*Page, func(T))) ([]T, error) {
	return awsapi.All(ctx, p, func(page *Page) (kept []T) {
		convert(page, func(t T) { kept = append(kept, t) })
		return kept
	})
}
