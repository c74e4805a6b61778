package driver

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/sig"

	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/usage"
	"github.com/efastack/efastack/spec"
)

// decode reads a resource's properties into a struct. A secret or a value of another shape leaves its field unset.
func decode[T any](properties map[string]any) (decoded T) {
	if data, err := json.Marshal(properties); err == nil {
		_ = json.Unmarshal(data, &decoded)
	}
	return decoded
}

// stackOf returns the name in AWS of the stack that has a resource. A named cluster's prefix is on both names.
func stackOf(urn resource.URN, unprefixed string) string {
	return strings.TrimSuffix(urn.Name(), unprefixed) + urn.Stack().String()
}

// plans returns what the state says of each node group that has been placed.
func (st stored) plans() (plans []usage.Plan) {
	for _, placement := range st.deployment.Resources {
		if placement.Type != placementType || placement.Delete {
			continue
		}
		request := decode[struct{ Request capacity.Request }](placement.Inputs).Request
		placed := decode[struct{ Result capacity.Placement }](placement.Outputs).Result
		plan := usage.Plan{
			Stack: stackOf(placement.URN, request.NodeGroup), Name: request.NodeGroup, InstanceTypes: []string{request.InstanceType},
			Zones: slices.Compact(append([]string{placed.ZoneName}, placed.ZoneNames...)), Reservation: placed.ReservationID,
			Paused: request.Count == 0 && !request.Idle,
		}
		switch {
		case request.Reservation == spec.HoldReservation:
			plan.Capacity = pricing.Held
		case placed.CapacityBlock:
			plan.Capacity = pricing.CapacityBlock
		case placed.ReservationID != "":
			plan.Capacity = pricing.Reserved
		}
		for _, sibling := range st.deployment.Resources {
			if sibling.Parent == placement.Parent && !sibling.Delete {
				addToPlan(&plan, sibling)
			}
		}
		plans = append(plans, plan)
	}
	return plans
}

func addToPlan(plan *usage.Plan, r apitype.ResourceV3) {
	switch r.Type {
	case drainType:
		launch := decode[struct {
			Launch struct{ InstanceType, Spot string }
		}](r.Inputs).Launch
		if launch.InstanceType != "" {
			plan.InstanceTypes = strings.Split(launch.InstanceType, ",")
		}
		if plan.Capacity = cmp.Or(plan.Capacity, pricing.OnDemand); launch.Spot != "" {
			plan.Capacity = pricing.Spot
		}
	case "aws:autoscaling/group:Group":
		plan.AutoScalingGroup = string(r.ID)
	case managedGroupType:
		type made struct{ AutoscalingGroups []struct{ Name string } }
		for _, resources := range decode[struct{ Resources []made }](r.Outputs).Resources {
			for _, group := range resources.AutoscalingGroups {
				plan.AutoScalingGroup = group.Name
			}
		}
	}
}

// withoutKubernetes reports whether the state shows that one of its stacks has fabric.kubernetes: false.
func (st stored) withoutKubernetes(stack string) bool {
	return slices.ContainsFunc(st.deployment.Resources, func(r apitype.ResourceV3) bool {
		switch r.Type {
		case "efastack:index:Watch":
			return r.Inputs["noKubernetes"] == true && stackOf(r.URN, "cluster") == stack
		case "efastack:index:Fabric":
			group, _ := r.Inputs["nodeGroup"].(string)
			return r.Inputs["cluster"] == nil && stackOf(r.URN, group) == stack
		}
		return false
	})
}

// shownOutputs returns the program's outputs without their secrets.
func (st stored) shownOutputs() map[string]any {
	outputs := map[string]any{}
	for _, r := range st.deployment.Resources {
		if r.Type == stackType {
			for key, value := range r.Outputs {
				outputs[key] = withoutSecrets(value)
			}
		}
	}
	return outputs
}

func withoutSecrets(value any) any {
	switch v := value.(type) {
	case map[string]any:
		if v[sig.Key] == sig.Secret {
			return "[secret]"
		}
		shown := maps.Clone(v)
		for key, inner := range v {
			shown[key] = withoutSecrets(inner)
		}
		return shown
	case []any:
		shown := slices.Clone(v)
		for i, inner := range v {
			shown[i] = withoutSecrets(inner)
		}
		return shown
	}
	return value
}

// deletions returns the steps of a destroy of the state.
func (st stored) deletions() (changes []Change) {
	for _, r := range st.deployment.Resources {
		old := &apitype.StepEventStateMetadata{Custom: r.Custom, Parent: string(r.Parent)}
		if change, ok := changeOf(apitype.StepEventMetadata{Op: apitype.OpDelete, URN: string(r.URN), Type: string(r.Type), Old: old}); ok {
			changes = append(changes, change)
		}
	}
	return changes
}
