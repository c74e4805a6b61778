package progress

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// settleTime hides the gap between one step of a part and the next.
const settleTime = time.Second

// Board keeps a row for each part that has had a step. Its methods may be called from any goroutine.
type Board struct {
	mu    sync.Mutex
	title string
	began time.Time
	rows  []*row
}

type row struct {
	part Part
	// running has the steps in flight, the oldest first.
	running []task
	failed  []Step
	ended   map[Op]int
	// word is the last that a main step said.
	word     string
	mainDone bool
	// removed counts the deletions that its steps have told of.
	removed int
	// busy is how long a step was running, up to since: the last time that one began or ended.
	busy  time.Duration
	since time.Time
}

type task struct {
	Step
	word string
	said time.Time
}

func newBoard(title string) *Board { return &Board{title: title, began: time.Now()} }

// Begin notes that a step has begun.
func (b *Board) Begin(s Step) {
	if s.part.kind == records {
		return // They take no time, and are nothing in AWS.
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	i, found := slices.BinarySearchFunc(b.rows, s.part, func(r *row, p Part) int { return r.part.Compare(p) })
	if !found {
		b.rows = slices.Insert(b.rows, i, &row{part: s.part, ended: map[Op]int{}})
	}
	r := b.rows[i]
	r.busy, r.since = r.elapsed(), time.Now()
	r.running = append(r.running, task{Step: s})
	r.failed = slices.DeleteFunc(r.failed, func(failed Step) bool { return failed == s })
	if s.main {
		r.mainDone, r.word = false, ""
	}
}

// End notes that a step has ended.
func (b *Board) End(s Step, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end(s, ok)
	if s == networkDrain {
		b.end(DeleteCluster, ok)
	}
}

func (b *Board) end(s Step, ok bool) {
	r, i := b.find(s)
	if r == nil {
		return
	}
	word := r.running[i].word
	r.busy, r.since = r.elapsed(), time.Now()
	r.running = slices.Delete(r.running, i, i+1)
	if !ok {
		r.failed = append(r.failed, s)
		return
	}
	r.ended[s.op]++
	r.mainDone = r.mainDone || s.main
	if s.main && (s.op == Create || s.op == Update) {
		r.word = word
	}
}

var (
	// passing matches the messages that the next one makes obsolete.
	passing = regexp.MustCompile(`^(\d+ of \d+ |of \d+ nodes, |waiting for |trying |reading )`)
	// removal matches what a drain says of each leak.
	removal = regexp.MustCompile(`^(deleted|terminated|removed) `)
	// clusterGone is what a drain says when EKS has deleted the cluster.
	clusterGone = regexp.MustCompile(`^cluster \S+ has gone$`)
	// nodeSummary is too long for a line of 80 columns.
	nodeSummary = regexp.MustCompile(`^of (\d+) nodes, \d+ are in service, (\d+) have joined, (\d+) are Ready and (\d+) offer their devices$`)
)

// Say makes text a running step's latest word. It reports whether the text should also stay on the screen.
func (b *Board) Say(s Step, text string) (stays bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r, i := b.find(s)
	switch {
	case r == nil:
		return true
	case s == networkDrain && clusterGone.MatchString(text):
		b.end(DeleteCluster, true)
		r.running[i].word = ""
		return false
	case removal.MatchString(text):
		r.removed++
	}
	word, _, more := strings.Cut(text, "\n")
	r.running[i].word = nodeSummary.ReplaceAllString(word, "$2 of $1 joined, $3 Ready, $4 with their devices")
	r.running[i].said = time.Now()
	return more || !passing.MatchString(text)
}

// find returns a running step's row and its place there, or nil.
func (b *Board) find(s Step) (*row, int) {
	for _, r := range b.rows {
		if i := slices.IndexFunc(r.running, func(t task) bool { return t.Step == s }); i >= 0 {
			return r, i
		}
	}
	return nil, 0
}

// elapsed leaves out the time that the part only waited for another.
func (r *row) elapsed() time.Duration {
	if len(r.running) == 0 {
		return r.busy
	}
	return r.busy + time.Since(r.since)
}

// state orders rows by their claim to a place in a short window.
type state int

const (
	failed state = iota
	working
	waiting
	finished
)

// line is a row at one moment.
type line struct {
	state      state
	name, word string
	elapsed    time.Duration
}

// lines returns the title and the rows. The outcome is working until the operation has ended.
func (b *Board) lines(outcome state) (title line, rows []line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.rows {
		l := line{state: waiting, name: r.part.String(), word: r.tally(), elapsed: r.elapsed()}
		switch {
		case outcome == finished:
			l.state = finished
		case len(r.running) > 0 && outcome == failed:
			l.word = "AWS is still " + r.running[0].name
		case len(r.running) > 0:
			l.state, l.word = working, r.latest()
		case len(r.failed) > 0 && r.failed[0].op == 0:
			l.state, l.word = failed, "something remains"
		case len(r.failed) > 0:
			l.state, l.word = failed, "did not finish "+r.failed[0].name
		case outcome == working && time.Since(r.since) < settleTime:
			l.state = working
		case r.mainDone:
			l.state = finished
		case l.word != "":
			l.word += " so far"
		}
		rows = append(rows, l)
	}
	return line{state: outcome, name: b.title, elapsed: time.Since(b.began)}, rows
}

// latest is the newest word of a running step, or else the name of the oldest, which is the slow one.
func (r *row) latest() string {
	if newest := slices.MaxFunc(r.running, func(a, b task) int { return a.said.Compare(b.said) }); newest.word != "" {
		return newest.word
	}
	if others := len(r.running) - 1; others > 0 {
		return fmt.Sprintf("%s, and %d more", r.running[0].name, others)
	}
	return r.running[0].name
}

func (r *row) tally() string {
	switch {
	case r.word != "":
		return r.word
	case r.part.kind == drain:
		return fmt.Sprintf("%d removed", r.removed)
	}
	var counts []string
	for _, op := range []Op{Create, Update, Delete} {
		if n := r.ended[op]; n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, done[op]))
		}
	}
	return strings.Join(counts, ", ")
}
