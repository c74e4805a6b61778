package sandbox

import (
	"cmp"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/efastack/efastack/sandbox/internal/wire"
)

// region is one account's state in one region. The region named "" holds what is global, such as IAM.
type region struct {
	*world
	account, name string
	tables        map[*kind]*table
	buckets       map[string]*rate.Limiter
	replies       map[string]wire.Response // by action and client token
	// reservationsPend is how long a new Capacity Reservation is pending.
	reservationsPend time.Duration
}

func (w *world) region(account, name string) *region {
	for _, r := range w.regions {
		if r.account == account && r.name == name {
			return r
		}
	}
	r := &region{
		world: w, account: account, name: name,
		tables: map[*kind]*table{}, buckets: map[string]*rate.Limiter{}, replies: map[string]wire.Response{},
	}
	w.regions = append(w.regions, r)
	return r
}

func (r *region) partition() string {
	switch {
	case strings.HasPrefix(r.name, "cn-"):
		return "aws-cn"
	case strings.HasPrefix(r.name, "us-gov-"):
		return "aws-us-gov"
	default:
		return "aws"
	}
}

func (r *region) domain() string {
	if r.partition() == "aws-cn" {
		return "amazonaws.com.cn"
	}
	return "amazonaws.com"
}

func (r *region) arn(service, resource string) string {
	name := r.name
	if service == "iam" || service == "sts" {
		name = ""
	}
	return fmt.Sprintf("arn:%s:%s:%s:%s:%s", r.partition(), service, name, r.account, resource)
}

// newID makes an ID in EC2's style.
func (w *world) newID(prefix string) string {
	return fmt.Sprintf("%s-0%016x", prefix, w.random.Uint64())
}

func (w *world) newUUID() string {
	s := fmt.Sprintf("%016x%016x", w.random.Uint64(), w.random.Uint64())
	return strings.Join([]string{s[:8], s[8:12], s[12:16], s[16:20], s[20:]}, "-")
}

// meta is what every resource has. Embed it.
type meta struct {
	id      string
	tags    tags
	created time.Time
	// unlisted keeps it out of Remaining: AWS provides it, it goes with its parent, or it is terminated, deleted or failed.
	unlisted bool
	// hidden keeps it out of EC2 listings that do not ask for managed resources.
	hidden bool

	serial  int
	removed time.Time
}

func (m *meta) base() *meta { return m }
func (m *meta) gone() bool  { return !m.removed.IsZero() }

type resource interface{ base() *meta }

// blocker is a resource that keeps others, by ID, from being deleted.
type blocker interface{ blocks(id string) bool }

// summarizer is a resource with more to say in Remaining than its Name tag.
type summarizer interface{ summary() string }

func summarize(res resource) string {
	if s, ok := res.(summarizer); ok {
		return s.summary()
	}
	return res.base().tags["Name"]
}

// kind describes a family of resources.
type kind struct {
	name     string // for EC2, the resource type
	prefix   string // of EC2's IDs; other services choose their own IDs
	notFound string // the error code
	status   int    // of that error; 400 if zero
	missing  string // its message, with %s for the ID
	global   bool
}

// kinds lists every family, for what cuts across them: tags, dependencies and Remaining.
var kinds []*kind

// kindOfID finds the kind of an EC2 ID, by its prefix.
func kindOfID(id string) (*kind, bool) {
	prefix := id[:max(strings.LastIndex(id, "-"), 0)]
	i := slices.IndexFunc(kinds, func(k *kind) bool { return k.prefix != "" && k.prefix == prefix })
	if i < 0 {
		return nil, false
	}
	return kinds[i], true
}

// table keeps a family's resources in the order they were made. Removed ones stay in it for a while, which makes
// removal cheap and stale listings possible.
type table struct {
	rows    []resource
	byID    map[string]resource
	removed int // since the last compaction
}

func (r *region) table(k *kind) *table {
	if k.global && r.name != "" {
		return r.region(r.account, "").table(k)
	}
	if r.tables[k] == nil {
		r.tables[k] = &table{byID: map[string]resource{}}
	}
	return r.tables[k]
}

// everything yields the region's resources, each with the name of its kind.
func (r *region) everything() iter.Seq2[string, resource] {
	return func(yield func(string, resource) bool) {
		for _, k := range kinds {
			if r.tables[k] == nil {
				continue
			}
			for _, res := range r.tables[k].rows {
				if !res.base().gone() && !yield(k.name, res) {
					return
				}
			}
		}
	}
}

// blocked reports whether any resource keeps id from being deleted.
func (r *region) blocked(id string) bool {
	for _, res := range r.everything() {
		if b, ok := res.(blocker); ok && b.blocks(id) {
			return true
		}
	}
	return false
}

// family gives typed access to the resources of one kind.
type family[T resource] struct{ *kind }

func newFamily[T resource](k kind) family[T] {
	kinds = append(kinds, &k)
	return family[T]{&k}
}

// add stores a resource, with a new ID if it has none.
func (f family[T]) add(r *region, res T) T {
	m, t := res.base(), r.table(f.kind)
	if m.id == "" {
		m.id = r.newID(f.prefix)
	}
	if m.tags == nil {
		m.tags = tags{}
	}
	m.created, m.serial = r.now, r.nextSerial()
	t.rows = append(t.rows, res)
	t.byID[m.id] = res
	return res
}

func (f family[T]) remove(r *region, res T) {
	m, t := res.base(), r.table(f.kind)
	if m.gone() {
		return
	}
	m.removed = r.now
	delete(t.byID, m.id)
	if t.removed++; t.removed > len(t.rows)/2 {
		// A copy, since a caller may be ranging over the old rows.
		t.rows = slices.DeleteFunc(slices.Clone(t.rows), func(row resource) bool { return !r.listed(row) })
		t.removed = 0
	}
}

// listed reports whether a listing, which may be stale, shows res.
func (r *region) listed(res resource) bool {
	m := res.base()
	return !m.gone() || r.now.Sub(m.removed) < r.opts.StaleListings
}

// tooNew reports whether a listing of EC2 or the Tagging API still leaves out res.
func (r *region) tooNew(res resource) bool {
	return r.youngerThan(res, max(r.opts.SlowListings, r.opts.Propagation))
}

// youngerThan is false for an image: images are AWS's, and older than the sandbox.
func (r *region) youngerThan(res resource, age time.Duration) bool {
	_, isImage := res.(*image)
	return !isImage && r.now.Sub(res.base().created) < age
}

func (f family[T]) find(r *region, id string) (T, bool) {
	res, ok := r.table(f.kind).byID[id].(T)
	return res, ok
}

// get is find with the service's own error.
func (f family[T]) get(r *region, id string) (T, error) {
	res, ok := f.find(r, id)
	if !ok {
		return res, f.errNotFound(id)
	}
	return res, nil
}

func (f family[T]) getAll(r *region, ids []string) ([]T, error) {
	all := make([]T, len(ids))
	for i, id := range ids {
		var err error
		if all[i], err = f.get(r, id); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (k *kind) errNotFound(id string) error {
	message := cmp.Or(k.missing, "The "+k.name+" ID '%s' does not exist")
	return &Error{Status: cmp.Or(k.status, http.StatusBadRequest), Code: k.notFound, Message: fmt.Sprintf(message, id)}
}

// all returns the family's resources, oldest first.
func (f family[T]) all(r *region) []T {
	return f.where(r, func(T) bool { return true })
}

func (f family[T]) where(r *region, keep func(T) bool) []T {
	var found []T
	for _, row := range r.table(f.kind).rows {
		if res := row.(T); !row.base().gone() && keep(res) {
			found = append(found, res)
		}
	}
	return found
}

func (f family[T]) first(r *region, keep func(T) bool) (res T, ok bool) {
	if found := f.where(r, keep); len(found) > 0 {
		return found[0], true
	}
	return res, false
}

func (f family[T]) removeWhere(r *region, drop func(T) bool) {
	for _, res := range f.where(r, drop) {
		f.remove(r, res)
	}
}
