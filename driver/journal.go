package driver

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"github.com/efastack/efastack/internal/progress"
	"github.com/efastack/efastack/provider"
)

const (
	stackType        = "pulumi:pulumi:Stack"
	homeType         = "efastack:index:Home"
	logGroupType     = "aws:cloudwatch/logGroup:LogGroup"
	drainType        = "efastack:index:Drain"
	clusterDrainType = "efastack:index:ClusterDrain"
	nodeGroupType    = "efastack:index:NodeGroup"
	placementType    = "efastack:index:Placement"
	managedGroupType = "aws:eks/nodeGroup:NodeGroup"
)

// journal turns the engine's events into progress lines, a list of changes and a list of failures.
type journal struct {
	say func(format string, args ...any)
	// board is set while a terminal shows live lines, which take the place of a line for each step.
	board    *progress.Board
	running  map[string]runningStep
	changes  []Change
	failures []string
	// zones and launches let a managed group's failure be reported as a LaunchError. For such a group EKS waits
	// for the instances, so the Fabric resource never sees the failure.
	zones    map[string][]string
	launches []error
	// volumeKeys has the KMS key in each group's launch template, for such an error to name.
	volumeKeys map[string]string
	// began says that the engine got the stack's lock, and started on its steps.
	began bool
	// stackID is set once the Home is stored.
	stackID string
}

type runningStep struct {
	progress.Step
	began time.Time
}

func newJournal(say func(string, ...any), board *progress.Board) *journal {
	return &journal{say: say, board: board, running: map[string]runningStep{}, zones: map[string][]string{}, volumeKeys: map[string]string{}}
}

// follow reads until the stream is closed, or until stop for an operation that never opened it.
func (j *journal) follow(stream <-chan events.EngineEvent, stop <-chan struct{}) {
	const quiet = 20 * time.Second
	defer func() {
		// A killed engine reports no end of its steps.
		for urn := range j.running {
			j.end(urn, false)
		}
	}()
	for {
		select {
		case event, open := <-stream:
			if !open {
				return
			}
			j.note(event.EngineEvent)
		case <-time.After(quiet):
			j.remind()
		case <-stop:
			return
		}
	}
}

var pastTense = map[apitype.OpType]string{
	apitype.OpCreate: "+ created", apitype.OpCreateReplacement: "+ created",
	apitype.OpDelete: "- deleted", apitype.OpDeleteReplaced: "- deleted",
	apitype.OpUpdate: "~ updated",
}

var operations = map[apitype.OpType]progress.Op{
	apitype.OpCreate: progress.Create, apitype.OpCreateReplacement: progress.Create,
	apitype.OpDelete: progress.Delete, apitype.OpDeleteReplaced: progress.Delete,
	apitype.OpUpdate: progress.Update,
}

func (j *journal) note(event apitype.EngineEvent) {
	switch {
	case event.PreludeEvent != nil:
		j.began = true
	case event.ResourcePreEvent != nil:
		step := event.ResourcePreEvent.Metadata
		if change, ok := changeOf(step); ok {
			j.changes = append(j.changes, change)
		}
		noteCause(j.changes, step)
		if pastTense[step.Op] != "" && isReal(step) && !event.ResourcePreEvent.Planning {
			j.begin(step)
		}
	case event.ResOutputsEvent != nil:
		step := event.ResOutputsEvent.Metadata
		if step.Type == placementType && step.New != nil {
			result, _ := step.New.Outputs["result"].(map[string]any)
			j.zones[resource.URN(step.URN).Name()] = placedZones(result)
		}
		if step.Type == "aws:ec2/launchTemplate:LaunchTemplate" && step.New != nil {
			j.volumeKeys[resource.URN(step.URN).Name()] = volumeKeyOf(step.New.Inputs)
		}
		if step.Type == homeType && step.New != nil {
			result, _ := step.New.Outputs["result"].(map[string]any)
			j.stackID, _ = result["stackId"].(string)
		}
		if running, ok := j.running[step.URN]; ok && pastTense[step.Op] != "" {
			j.end(step.URN, true)
			if j.board == nil {
				j.say("%s %s (%s)", pastTense[step.Op], label(step.URN), time.Since(running.began).Round(time.Second))
			}
		}
	case event.ResOpFailedEvent != nil:
		j.end(event.ResOpFailedEvent.Metadata.URN, false)
	case event.DiagnosticEvent != nil:
		j.diagnose(event.DiagnosticEvent)
	}
}

func (j *journal) begin(step apitype.StepEventMetadata) {
	r := progress.Resource{Type: step.Type, Name: resource.URN(step.URN).Name()}
	if parent := resource.URN(cmp.Or(step.New, step.Old).Parent); parent != "" {
		r.Component = parent.Name()
	}
	running := runningStep{Step: r.Step(operations[step.Op]), began: time.Now()}
	j.running[step.URN] = running
	if j.board != nil {
		j.board.Begin(running.Step)
	}
}

func (j *journal) end(urn string, succeeded bool) {
	if running, ok := j.running[urn]; ok && j.board != nil {
		j.board.End(running.Step, succeeded)
	}
	delete(j.running, urn)
}

// placedZones reads the zone IDs from a Placement's result.
func placedZones(result map[string]any) (ids []string) {
	spanned, _ := result["zoneIds"].([]any)
	for _, zone := range append([]any{result["zoneId"]}, spanned...) {
		if id, known := zone.(string); known && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// noise matches the colour codes and boilerplate that Pulumi and the AWS provider put around a message.
var noise = regexp.MustCompile(`<\{%.*?%\}>|\x1b\[[0-9;]*m|\d+ errors? occurred:\s*\*?|` +
	`sdk-v2/provider\d*\.go:\d+:|sdk\.helper_schema:|: provider=aws@\S+`)

func (j *journal) diagnose(d *apitype.DiagnosticEvent) {
	text := strings.TrimSpace(noise.ReplaceAllString(d.Message, ""))
	message := text
	ofResource := d.URN != "" && resource.URN(d.URN).Type() != stackType
	if ofResource {
		text = label(d.URN) + ": " + text
	}
	switch {
	case d.Severity == "error":
		if urn := resource.URN(d.URN); ofResource && urn.Type() == managedGroupType {
			launch := &provider.LaunchError{
				NodeGroup: urn.Name(), ZoneID: strings.Join(j.zones[urn.Name()], ", "), Reason: text, VolumeKey: j.volumeKeys[urn.Name()],
			}
			j.launches = append(j.launches, launch)
			text = strings.TrimSpace(text + "\n" + launch.Hint())
		}
		// The engine sums up each failure again, and the program repeats it.
		isRepeat := strings.HasSuffix(text, " failed") || strings.Contains(text, "inline source runtime error")
		isFirstCause := len(j.failures) == 0 && !isRepeat
		if (ofResource || isFirstCause) && !slices.Contains(j.failures, text) {
			j.failures = append(j.failures, text)
			if j.board != nil && ofResource {
				// The whole error comes only once the other steps have ended, which may be minutes later.
				first, _, _ := strings.Cut(text, "\n")
				j.say("error: %s", first)
			}
		}
	case strings.Contains(text, "using pulumi-resource-"+provider.Name+" from $PATH"):
		// Drop this warning, which is wrong here: this process serves the provider.
	case d.Severity == "warning":
		j.say("warning: %s", text)
	case d.Severity == "info" && ofResource:
		if j.board == nil || j.board.Say(j.running[d.URN].Step, message) {
			j.say("  %s", text)
		}
	}
}

// remind names the steps that are taking long, as a cluster's creation does.
func (j *journal) remind() {
	if j.board != nil {
		return
	}
	for _, urn := range slices.Sorted(maps.Keys(j.running)) {
		j.say("  waiting for %s (%s)", label(urn), time.Since(j.running[urn].began).Round(time.Second))
	}
}

// isReal tells a resource from a component or a provider.
func isReal(step apitype.StepEventMetadata) bool {
	state := step.New
	if state == nil {
		state = step.Old
	}
	return state != nil && state.Custom && !strings.HasPrefix(step.Type, "pulumi:providers:")
}

// label is a resource's short type and its name, such as "Subnet vpc-private-usw2-az1".
func label(urn string) string {
	return resource.URN(urn).Type().Name().String() + " " + resource.URN(urn).Name()
}
