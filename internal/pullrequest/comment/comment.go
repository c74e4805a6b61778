// Package comment writes a preview as a comment for a pull request's reviewers.
//
// A comment names the properties that change, and never gives their values.
package comment

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/efastack/efastack/driver"
)

// MaxLength is GitHub's limit on a comment. It is in characters; bytes are counted here, which is safe.
const MaxLength = 65536

// Review is a preview, and how it was made.
type Review struct {
	driver.Plan
	Stack string `json:"stack"`
	// Sandbox says that the plan was made in the sandbox, and Checked that the findings are of a real account.
	Sandbox bool `json:"sandbox"`
	Checked bool `json:"checked"`
	// Against says that the plan starts from a stack built from another config, and Keys where the two differ.
	Against bool     `json:"against,omitzero"`
	Keys    []string `json:"changedKeys,omitzero"`
	// Caveats says what the sandbox could not take from the config as it is.
	Caveats []string `json:"caveats,omitzero"`
	// Err is why the preview failed. The plan then has no changes, and may be empty altogether.
	Err error `json:"-"`
	// Secrets are hidden wherever one of their lines occurs.
	Secrets []string `json:"-"`
}

// Source says in a sentence what the preview was made against. It is empty for the stack itself.
func (r Review) Source() string {
	var parts []string
	if r.Against {
		parts = append(parts, "This is what the change does to a stack built from the base config.")
	}
	switch {
	case r.Sandbox && r.Checked:
		parts = append(parts, "The changes and zones are from efastack's local imitation of AWS; the preflight and the prices are the real account's.")
	case r.Sandbox && r.Against && r.Err != nil:
		parts = append(parts, "No real account's stacks, zones, quotas or capacity were checked.")
	case r.Sandbox:
		parts = append(parts, "It ran without credentials, in efastack's local imitation of AWS. "+
			"No real account's stacks, zones, quotas or capacity were checked.")
	}
	return strings.Join(parts, " ")
}

// Markdown returns the comment. Its first line marks it as this stack's, and as a preview against a
// base or not, so that each kind can be updated in place.
func (r Review) Markdown() string {
	const shortestRow = 16
	clean := newCleaner(r.Secrets)
	r.Changes = sorted(r.Changes)
	for rows := MaxLength / shortestRow; ; rows = rows * 3 / 4 {
		p := page{Review: r, cleaner: clean, rows: rows}
		if p.write(); p.text.Len() <= MaxLength || rows == 0 {
			return p.text.String()
		}
	}
}

// page is one try at fitting a review.
type page struct {
	Review
	cleaner
	text strings.Builder
	// rows is the most that a section may have.
	rows int
}

func (p *page) line(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

// section writes as many rows as fit, and says how many did not.
func (p *page) section(head string, rows []string) {
	if len(rows) == 0 {
		return
	}
	p.line("\n%s", head)
	for _, row := range rows[:min(len(rows), p.rows)] {
		p.line("%s", row)
	}
	p.more(len(rows) - p.rows)
}

func (p *page) more(left int) {
	if left > 0 {
		p.line("\n… and %d more. `efastack preview` prints them all.", left)
	}
}

func (p *page) bullets(texts []string) []string {
	rows := make([]string, len(texts))
	for i, text := range texts {
		rows[i] = "- " + p.code(text)
	}
	return rows
}

func (p *page) write() {
	// A digest, since a name may hold the "--" that ends an HTML comment.
	p.line("<!-- efastack preview %.8x -->", sha256.Sum256(fmt.Append(nil, p.Stack, " ", p.Against)))
	title := "Preview"
	if p.Sandbox {
		title = "Sandbox preview"
	}
	p.line("## %s of %s", title, p.code(p.Stack))
	if source := p.Source(); source != "" {
		p.line("\n> [!NOTE]\n> %s", source)
	}
	if p.Err != nil {
		p.section("**The preview failed.**\n", p.bullets(explain(p.Err)))
	} else {
		p.line("\n%s", p.summary())
	}
	p.writeCost()
	p.writeReplacements()
	p.writeNodeGroups()
	p.writeFindings()
	p.writeComponents()
	p.section("### Changed config keys\n", p.bullets(p.Keys))
	p.section("### What the sandbox could not take as it is\n", p.bullets(p.Caveats))
}

// ops is in the order of what a reviewer should see first.
var ops = []string{"replace", "delete", "update", "create"}

func tally(changes []driver.Change) string {
	var parts []string
	for _, op := range ops {
		if n := len(only(changes, op)); n > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", n, op))
		}
	}
	return strings.Join(parts, ", ")
}

func only(changes []driver.Change, op string) []driver.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c driver.Change) bool { return c.Op != op })
}

// sorted orders changes, which the engine reports as they finish.
func sorted(changes []driver.Change) []driver.Change {
	return slices.SortedFunc(slices.Values(changes), func(a, b driver.Change) int {
		return cmp.Or(slices.Index(ops, a.Op)-slices.Index(ops, b.Op), cmp.Compare(a.Component, b.Component), cmp.Compare(a.Label(), b.Label()))
	})
}

func (p *page) summary() string {
	text := "**" + cmp.Or(tally(p.Changes), "No changes") + ".**"
	if p.New {
		text += " The stack does not exist yet."
	}
	if slices.ContainsFunc(p.Findings, func(f driver.Finding) bool { return f.Blocks }) {
		text += " **The preflight would refuse this `up`.**"
	}
	return text
}

func (p *page) properties(c driver.Change) string {
	const most = 8
	var cells []string
	for _, name := range c.Properties[:min(len(c.Properties), most)] {
		cells = append(cells, p.cell(name))
	}
	if left := len(c.Properties) - most; left > 0 {
		cells = append(cells, fmt.Sprintf("and %d more", left))
	}
	return strings.Join(cells, ", ")
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |" }

func header(titles ...string) string {
	return row(titles...) + "\n|" + strings.Repeat("---|", len(titles))
}

func (p *page) writeReplacements() {
	var rows []string
	for _, c := range only(p.Changes, "replace") {
		rows = append(rows, row(p.cell(c.Component), p.cell(c.Label()), cmp.Or(p.properties(c), "something that it depends on")))
	}
	p.section("### Replacements\n\n"+header("Component", "Resource", "Caused by"), rows)
}

func (p *page) writeNodeGroups() {
	var rows []string
	for _, g := range slices.Concat(p.NodeGroups, p.RemovedGroups) {
		zone := "chosen by `up`"
		if !slices.ContainsFunc(p.NodeGroups, func(kept driver.PlannedGroup) bool { return kept.Name == g.Name }) {
			zone = "removed"
		}
		if g.Zone != "" {
			zone = p.cell(cmp.Or(strings.Join(g.Zones, ", "), g.Zone))
		}
		total := func(each int) string {
			if g.MaxCount > 0 {
				return fmt.Sprintf("%d to %d", each*g.MinCount, each*g.MaxCount)
			}
			return strconv.Itoa(each * g.Count)
		}
		each := func(n int) string {
			if n == 0 {
				return "0"
			}
			return fmt.Sprintf("%s (%d per node)", total(n), n)
		}
		gpus := each(g.GPUs)
		if g.NeuronDevices > 0 {
			gpus = "Neuron: " + each(g.NeuronDevices)
		}
		nodes := total(1)
		if g.OldCount != nil && *g.OldCount != g.Count && g.MaxCount == 0 {
			nodes = fmt.Sprintf("%d → %s", *g.OldCount, nodes)
		}
		rows = append(rows, row(p.cell(g.Name), p.cell(strings.Join(g.InstanceTypes, ", ")), nodes, zone, gpus, each(g.EFAs), p.groupCost(g)))
	}
	p.section("### Node groups\n\n"+header("Group", "Type", "Nodes", "Zone", "GPUs", "EFAs", "An hour"), rows)
}

func (p *page) writeFindings() {
	var blocking, warnings []string
	for _, f := range p.Findings {
		if f.Blocks {
			blocking = append(blocking, "- **Blocks:** "+p.code(f.String()))
		} else {
			warnings = append(warnings, "- Warning: "+p.code(f.String()))
		}
	}
	if len(p.Findings) == 0 && p.Checked && p.Err == nil {
		p.line("\n### Preflight\n\nNo findings.")
	}
	p.section("### Preflight\n", append(blocking, warnings...))
}

// writeComponents lists every change by component, those with the most disruptive changes first. All components
// share one section's row limit.
func (p *page) writeComponents() {
	if len(p.Changes) == 0 {
		return
	}
	var order []string
	byComponent := map[string][]driver.Change{}
	for _, c := range p.Changes {
		if byComponent[c.Component] == nil {
			order = append(order, c.Component)
		}
		byComponent[c.Component] = append(byComponent[c.Component], c)
	}
	p.line("\n### Changes by component")
	room := p.rows
	for _, component := range order {
		if room == 0 || p.text.Len() > MaxLength {
			break
		}
		changes := byComponent[component]
		open := ""
		if changes[0].Op != "create" {
			open = " open"
		}
		// Markdown is read inside an HTML block only after a blank line.
		p.line("\n%s: %s\n\n<details%s><summary>Resources</summary>\n\n%s",
			p.code(cmp.Or(component, "stack")), tally(changes), open, header("Change", "Resource", "Properties"))
		for _, c := range changes[:min(len(changes), room)] {
			p.line("%s", row(c.Op, p.cell(c.Label()), p.properties(c)))
			room--
		}
		p.line("\n</details>")
	}
	p.more(len(p.Changes) - p.rows)
}
