package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/usage"
)

func init() { commands = append(commands, statusCommand) }

func statusCommand(a *app) *cobra.Command {
	var flags stackFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a stack's expiry, cost, outputs, reservations, and nodes with their devices",
		Long: "Show what exists of a stack now, from its state, AWS and its Kubernetes API. It changes nothing.\n" +
			"What cannot be read is shown as unknown, with the reason, and is no failure.",
		Example: "  efastack status\n  efastack status --pr 12 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := flags.open(cmd.Context(), a)
			if err != nil {
				return err
			}
			defer func() { _ = s.Close() }()
			// The config only says where to look for a stack that has no state, so its mistakes do not matter.
			config, _, _ := flags.readFile(a)
			o, err := s.Overview(cmd.Context(), driver.OverviewOptions{Spec: flags.inRegion(config), Devices: true})
			switch {
			case err != nil:
				return err
			case o.Status == driver.StatusLost:
				return lostError(o)
			case asJSON:
				return a.printJSON(o)
			}
			return writeStatus(a.stdout, o, time.Now())
		},
	}
	flags.addNames(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the status as JSON")
	return cmd
}

func lostError(o driver.Overview) error {
	return fmt.Errorf("%w: this backend has no state for %s, but account %s has a stack of that name in %s (cost: %s): "+
		"see `efastack list`; if its state is lost, `efastack destroy --recover --stack %[2]s --region %[4]s` deletes it",
		driver.ErrNoStack, o.Name, o.Account, o.Region, pricing.Hourly(o.Cost))
}

// escaped keeps text from tags, outputs and errors to one line, and from commanding a terminal.
func escaped(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}

// statusPage is the text of a status. Adjacent lines with several cells make a table.
type statusPage struct {
	*tabwriter.Writer
	now time.Time
}

func (p statusPage) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = escaped(cell)
	}
	_, _ = fmt.Fprintln(p, strings.Join(cells, "\t"))
}

func writeStatus(to io.Writer, o driver.Overview, now time.Time) error {
	p := statusPage{tabwriter.NewWriter(to, 0, 0, 2, ' ', 0), now}
	for i, part := range append([]driver.Overview{o}, o.Others...) {
		if i > 0 {
			p.row()
		}
		p.stack(part)
		for _, g := range part.NodeGroups {
			p.row()
			p.group(g, part)
		}
		p.notes(part)
	}
	p.outputs(o.Outputs)
	return p.Flush()
}

func (p statusPage) stack(o driver.Overview) {
	name := shownName(driver.Summary{Name: o.Name, Part: o.Part})
	if !o.Created.IsZero() {
		name += ", " + roughly(p.now.Sub(o.Created)) + " old"
	}
	p.row("Stack", name)
	p.row("Account", o.Account)
	p.row("Region", o.Region)
	cluster := "none"
	if c := o.Cluster; c != nil {
		cluster = fmt.Sprintf("%s, %s, Kubernetes %s", c.Name, c.Status, c.KubernetesVersion)
	} else if o.Unknown.Cluster != "" {
		cluster = "unknown"
	}
	if o.GuestOf != "" {
		cluster += " (the stack is a guest of " + o.GuestOf + ")"
	}
	p.row("Cluster", cluster)
	cost := pricing.Hourly(o.Cost)
	if o.CostUntilExpiry != nil {
		cost += ", " + pricing.Money(o.CostUntilExpiry, o.Cost.Currency) + " until it expires"
	}
	switch {
	case o.Unknown.Expiry != "":
		p.row("Expires", "unknown")
	case o.Status == driver.StatusEmpty:
	case o.Keep != "":
		p.row("Expires", "never, while "+o.Keep+" has the tag efastack:keep")
	case o.Expires.IsZero():
		p.row("Expires", "never")
	case o.Expires.After(p.now):
		p.row("Expires", p.when(o.Expires))
	default:
		p.row("Expired", p.when(o.Expires)+"; it runs until `efastack reap` or `efastack destroy`")
	}
	p.row("Cost", cost)
}

// when words a time as "in 2h5m (2026-03-01 09:30 UTC)", or "2h5m ago (...)".
func (p statusPage) when(t time.Time) string {
	if t.After(p.now) {
		return fmt.Sprintf("in %s (%s)", roughly(t.Sub(p.now)), capacity.FormatTime(t))
	}
	return fmt.Sprintf("%s ago (%s)", roughly(p.now.Sub(t)), capacity.FormatTime(t))
}

func (p statusPage) group(g driver.GroupStatus, o driver.Overview) {
	running := strconv.Itoa(g.Running())
	if g.Nodes == nil {
		running = "?"
	}
	if g.Size != nil && !g.Paused {
		running += " of " + strconv.Itoa(g.Size.Desired)
	}
	facts := []string{strings.TrimSpace(running + " " + strings.Join(g.InstanceTypes, " or "))}
	if len(g.Zones) > 0 {
		facts[0] += " in " + strings.Join(g.Zones, ", ")
	}
	switch {
	case g.Paused:
		facts = append(facts, "paused")
	case g.Size == nil && o.Unknown.Sizes == "":
		facts = append(facts, "no Auto Scaling group")
	case g.Size != nil && g.Size.Min < g.Size.Max:
		facts = append(facts, fmt.Sprintf("autoscaled from %d to %d", g.Size.Min, g.Size.Max))
	}
	if g.Capacity != "" {
		facts = append(facts, pricing.Label(g.Capacity))
	}
	if cost := pricing.OfGroup(o.Cost, g.Name); cost.Hourly == nil {
		facts = append(facts, "cost unknown")
	} else {
		facts = append(facts, pricing.Hourly(cost))
	}
	p.row("Node group " + g.Name + ": " + strings.Join(facts, ", "))
	for _, r := range g.Reservations {
		p.reservation(r)
	}
	p.nodes(g.Nodes)
}

func (p statusPage) reservation(r driver.ReservationStatus) {
	kind := cmp.Or(map[pricing.Capacity]string{pricing.Held: "Hold", pricing.CapacityBlock: "Capacity Block"}[r.Capacity], "Reservation")
	facts := []string{r.State}
	if r.Total != nil {
		facts = append(facts, fmt.Sprintf("%d of %d used", *r.Used, *r.Total))
	}
	if r.Start.After(p.now) {
		facts = append(facts, "starts "+p.when(r.Start))
	}
	over := r.Total == nil && !r.Start.After(p.now)
	switch {
	case !r.End.IsZero() && !r.End.After(p.now):
		facts = append(facts, "ended "+p.when(r.End))
	case over:
	case r.End.IsZero():
		facts = append(facts, "no end date")
	default:
		facts = append(facts, "ends "+p.when(r.End))
	}
	p.row("  " + kind + " " + r.ID + ": " + strings.Join(facts, ", "))
	switch {
	case over || r.Reclaimed.IsZero():
	case r.Reclaimed.After(p.now):
		p.row("  EC2 starts to terminate its instances " + p.when(r.Reclaimed))
	default:
		p.row("  EC2 started to terminate its instances " + p.when(r.Reclaimed))
	}
}

// nodes has a column for each kind of device that a node has, or may have.
func (p statusPage) nodes(nodes []driver.NodeStatus) {
	if len(nodes) == 0 {
		return
	}
	rows := [][]string{{"  INSTANCE", "STATE", "NODE", "READY"}}
	for _, n := range nodes {
		name, ready := "?", "?"
		if n.Ready != nil {
			name, ready = cmp.Or(n.Name, "not joined"), map[bool]string{true: "yes", false: "no"}[*n.Ready]
		}
		rows = append(rows, []string{"  " + n.InstanceID, n.State, name, ready})
	}
	column := func(title string, of func(driver.NodeStatus) usage.Devices) {
		cells, wanted := []string{title}, false
		for _, n := range nodes {
			devices := of(n)
			cells = append(cells, countOrUnknown(devices.Offered)+"/"+countOrUnknown(devices.Expected))
			wanted = wanted || devices.Expected == nil || *devices.Expected > 0
		}
		for i := range rows {
			if wanted {
				rows[i] = append(rows[i], cells[i])
			}
		}
	}
	column("GPUS", func(n driver.NodeStatus) usage.Devices { return n.GPUs })
	column("NEURON", func(n driver.NodeStatus) usage.Devices { return n.NeuronDevices })
	column("EFAS", func(n driver.NodeStatus) usage.Devices { return n.EFAs })
	for _, row := range rows {
		p.row(row...)
	}
}

func countOrUnknown(n *int) string {
	if n == nil {
		return "?"
	}
	return strconv.Itoa(*n)
}

func (p statusPage) notes(o driver.Overview) {
	var notes []string
	switch {
	case o.Status == driver.StatusEmpty:
		notes = append(notes, "The account has nothing of this stack. `efastack destroy` removes its state.")
	case o.Interrupted:
		notes = append(notes, "An operation is in flight, or was killed. After a kill, run `efastack destroy --recover`.")
	case o.Unfinished:
		notes = append(notes, "Its last up is still running, or did not succeed.")
	}
	notes = append(notes, pricing.Notes(o.Cost)...)
	u := o.Unknown
	for _, part := range [][2]string{
		{"the expiry", u.Expiry}, {"the cluster", u.Cluster}, {"NAT gateways", u.NATGateways}, {"the nodes", u.Nodes}, {"the groups' sizes", u.Sizes},
		{"reservations", u.Reservations}, {"what the nodes offer", u.Kubernetes}, {"which devices the nodes have", u.Hardware},
	} {
		if part[1] != "" {
			notes = append(notes, "Could not read "+part[0]+": "+part[1]+".")
		}
	}
	if len(notes) > 0 {
		p.row()
	}
	for _, note := range notes {
		p.row(note)
	}
}

func (p statusPage) outputs(outputs map[string]any) {
	p.row()
	if len(outputs) == 0 {
		p.row("No outputs: a stack has them once an up has succeeded.")
		return
	}
	p.row("Outputs")
	for _, key := range slices.Sorted(maps.Keys(outputs)) {
		p.output(key, outputs[key])
	}
}

// output writes a line for each value that is not empty, under its path.
func (p statusPage) output(path string, value any) {
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			p.output(path+"."+key, v[key])
		}
	case string:
		if lines := strings.Count(strings.TrimSpace(v), "\n") + 1; lines > 1 {
			v = fmt.Sprintf("(%d lines; see --json)", lines)
		}
		if v != "" {
			p.row("  "+path, v)
		}
	default:
		if text, err := json.Marshal(v); err == nil && string(text) != "[]" {
			p.row("  "+path, string(text))
		}
	}
}
