package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/progress"
	"github.com/efastack/efastack/spec"
)

// What a person reads before saying yes to a change of a stack.

// confirmUp shows what an up would do, and asks. It returns the preflight's refusal without asking.
func (a *app) confirmUp(ctx context.Context, s *driver.Stack, wanted spec.Spec, question string) error {
	if err := a.mayAsk(false); err != nil {
		return err
	}
	var plan driver.Plan
	var refused error
	err := a.showProgress("Planning stack "+s.Name(), func() (err error) {
		plan, err = s.Preview(ctx, wanted)
		if slices.ContainsFunc(plan.Findings, func(f driver.Finding) bool { return f.Blocks }) {
			// A finding does not tell the exit code, which must be that of an up with --yes.
			_, refused = s.Check(ctx, wanted)
		}
		return err
	})
	if ctx.Err() != nil {
		return errNothingChanged
	}
	if err == nil {
		writeUpFacts(a.say, s.Name(), plan)
	}
	if err == nil && refused == nil {
		writeChanges(a.say, plan.Changes)
		writeLosses(a.say, plan)
		if len(plan.Changes) == 0 {
			writeField(a.say, "Changes", "none")
		}
	}
	writeFindings(a.say, slices.DeleteFunc(plan.Findings, func(f driver.Finding) bool { return f.Blocks }))
	if err := cmp.Or(refused, err); err != nil {
		return err
	}
	a.say("")
	return a.confirm(ctx, false, question)
}

// confirmDestroy shows what a destroy would delete, and asks. recovery is the plan of one with --recover.
func (a *app) confirmDestroy(ctx context.Context, s *driver.Stack, opts driver.DestroyOptions, recovery driver.RecoveryPlan) error {
	var now driver.Overview
	err := a.showProgress("Looking at stack "+s.Name(), func() (err error) {
		now, err = s.Overview(ctx, driver.OverviewOptions{Spec: opts.Spec, ID: opts.ID})
		return err
	})
	switch {
	case ctx.Err() != nil:
		return errNothingChanged
	case err != nil:
		// The destroy may work all the same, and says so itself if it cannot.
		a.say("warning: %s", awsconfig.Explain(err))
	default:
		writeExisting(a.say, now)
	}
	if opts.Recover {
		writeRecovery(a.say, recovery)
	} else {
		writeChanges(a.say, now.Resources)
	}
	a.say("")
	return a.confirm(ctx, false, "Destroy stack "+s.Name()+"?")
}

const fieldWidth = 9

// writeField writes values under each other, with the name before the first.
func writeField(line func(string, ...any), name string, values ...string) {
	for _, value := range values {
		for text := range strings.Lines(value) {
			line("%-*s%s", fieldWidth, name, strings.TrimSuffix(text, "\n"))
			name = ""
		}
	}
}

// wrapped fits sentences beside a field's name, in 80 columns.
func wrapped(sentences []string) []string {
	return []string{ansi.Wordwrap(strings.Join(sentences, "\n"), 79-fieldWidth, "")}
}

func writeUpFacts(line func(string, ...any), name string, plan driver.Plan) {
	if plan.New {
		name += " (new)"
	}
	if plan.GuestOf != "" {
		name += ", in the existing cluster " + plan.GuestOf
	}
	writeField(line, "Stack", name)
	writeField(line, "Account", plan.Account+", "+plan.Region)
	var groups []string
	for _, g := range slices.Concat(plan.NodeGroups, plan.RemovedGroups) {
		groups = append(groups, describePlannedGroup(g, plan))
	}
	if groups == nil {
		groups = []string{"none"}
	}
	writeField(line, "Groups", groups...)
	writeField(line, "Cost", pricing.Change(plan.OldCost, plan.Cost),
		cmp.Or(pricing.UntilExpiry(plan.Cost, plan.TTL.Std()), "until you destroy it: it has no ttl"))
	writeField(line, "", wrapped(pricing.Notes(plan.Cost))...)
}

// describePlannedGroup is like "gpu: 2 → 64 × p5.48xlarge, us-west-2a, held".
func describePlannedGroup(g driver.PlannedGroup, plan driver.Plan) string {
	count, types, capacity := strconv.Itoa(g.Count), strings.Join(g.InstanceTypes, " or "), pricing.Label(pricing.Capacity(g.Capacity))
	oldCount := count
	if plan.OldCost != nil {
		if oldCount = "0"; len(plan.OldCost.Items) == 0 {
			oldCount = "?"
		}
		for _, old := range plan.OldCost.Items {
			if old.Kind == pricing.Nodes && old.NodeGroup == g.Name {
				oldCount, capacity = "?", fromTo(pricing.Label(old.Capacity), capacity)
				types = fromTo(cmp.Or(strings.Join(old.InstanceTypes, " or "), types), types)
			}
		}
	}
	if g.OldCount != nil {
		oldCount = strconv.Itoa(*g.OldCount)
	}
	facts := []string{fromTo(oldCount, count) + " × " + types}
	if g.MaxCount > 0 {
		// Its count is only its first size.
		facts = []string{fmt.Sprintf("%d to %d × %s", g.MinCount, g.MaxCount, types), "autoscaled"}
		if g.OldCount != nil {
			facts[1] += ", now " + oldCount
		}
	}
	if zones := cmp.Or(strings.Join(g.Zones, " "), g.Zone); zones != "" {
		facts = append(facts, zones)
	} else if pricing.Capacity(g.Capacity) == pricing.Held && g.Count > 0 {
		facts = append(facts, "the first zone that has them")
	}
	return g.Name + ": " + strings.Join(append(facts, capacity), ", ")
}

func fromTo(before, after string) string {
	if before == after {
		return after
	}
	return before + " → " + after
}

func resourceOf(c driver.Change) progress.Resource {
	return progress.Resource{Type: c.Type, Name: c.Name, Component: c.Component}
}

// writeChanges folds the changes into a line for each part of the stack.
func writeChanges(line func(string, ...any), changes []driver.Change) {
	byPart := map[progress.Part]map[string]int{}
	for _, c := range changes {
		part := resourceOf(c).Part()
		if byPart[part] == nil {
			byPart[part] = map[string]int{}
		}
		byPart[part][c.Op]++
	}
	var folded []string
	for _, part := range slices.SortedFunc(maps.Keys(byPart), progress.Part.Compare) {
		var counts []string
		for _, op := range []string{"create", "update", "replace", "delete"} {
			if n := byPart[part][op]; n > 0 {
				counts = append(counts, fmt.Sprintf("%d to %s", n, op))
			}
		}
		folded = append(folded, fmt.Sprintf("%s: %s", part, strings.Join(counts, ", ")))
	}
	writeField(line, "Changes", folded...)
}

// writeRecovery folds what a recovery would delete by kind. It names what is blocked or kept.
func writeRecovery(line func(string, ...any), plan driver.RecoveryPlan) {
	const most = 10
	if plan.Summary != "" {
		writeField(line, "Found", plan.Summary)
	}
	writeField(line, "Deletes", wrapped([]string{cmp.Or(countByKind(plan.With(cleanup.WouldDelete)), "nothing by its tags")})...)
	blocked := plan.With(cleanup.Blocked)
	for _, item := range blocked[:min(most, len(blocked))] {
		writeField(line, "Blocked", item.String())
	}
	describeKept(line, plan.With(cleanup.Kept), most)
	line("Plan: %s. --dry-run lists each, with the reason.", tally(plan.Report))
}

func countByKind(items []cleanup.Item) string {
	byKind := map[cleanup.Kind]int{}
	for _, item := range items {
		byKind[item.Kind]++
	}
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		counts = append(counts, fmt.Sprintf("%s (%d)", strings.ReplaceAll(string(kind), "-", " "), byKind[kind]))
	}
	return strings.Join(counts, ", ")
}

// writeLosses names what the folding must not hide: nodes, a cluster or a VPC that would go, and why.
func writeLosses(line func(string, ...any), plan driver.Plan) {
	var losses []string
	// The change of a group's Drain names the inputs that differ. Its Auto Scaling group only gets a new name from that.
	ofGroup := map[string]driver.Change{}
	for _, c := range plan.Changes {
		switch r := resourceOf(c); {
		case c.Op != "replace" && c.Op != "delete":
		case r.IsVital():
			losses = append(losses, fmt.Sprintf("%s is %sd%s", c.Label(), c.Op, because(c.Properties)))
		case r.IsNodeDrain(), r.HasNodes() && ofGroup[c.Component].Op == "":
			ofGroup[c.Component] = c
		}
	}
	oldCounts := map[string]int{}
	for _, g := range slices.Concat(plan.NodeGroups, plan.RemovedGroups) {
		if g.OldCount == nil {
			continue
		}
		oldCounts[g.Name] = *g.OldCount
		if fewer := *g.OldCount - cmp.Or(g.MaxCount, g.Count); fewer > 0 && ofGroup[g.Name].Op == "" {
			losses = append(losses, fmt.Sprintf("group %s shrinks, which terminates %d of its %d nodes", g.Name, fewer, *g.OldCount))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ofGroup)) {
		c := ofGroup[name]
		cause := because(c.Properties)
		if slices.ContainsFunc(plan.RemovedGroups, func(g driver.PlannedGroup) bool { return g.Name == name }) {
			cause = " (it is not in the config)"
		}
		text := fmt.Sprintf("group %s is %sd%s", name, c.Op, cause)
		pausesHold := func(g driver.PlannedGroup) bool {
			return g.Name == name && g.Count == 0 && pricing.Capacity(g.Capacity) == pricing.Held
		}
		if slices.ContainsFunc(plan.NodeGroups, pausesHold) && oldCounts[name] > 0 {
			text = "group " + name + " is paused and gives up its hold"
		}
		if n, known := oldCounts[name]; n > 0 || !known {
			text += ", which terminates its nodes"
		}
		losses = append(losses, text)
	}
	writeField(line, "Beware", losses...)
}

func because(properties []string) string {
	if len(properties) == 0 {
		return ""
	}
	return " (" + strings.Join(properties, ", ") + ")"
}
