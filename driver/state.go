package driver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/spec"
	"github.com/efastack/efastack/stack"
)

const holdType = "efastack:index:Hold"

// stored is a stack's state in the backend. It is the zero value if the backend has no such stack.
type stored struct {
	exists     bool
	stack      auto.Stack
	exported   apitype.UntypedDeployment
	deployment apitype.DeploymentV3
	// record has no account while the state is empty, and no VPC without the network Drain.
	record provider.Record
}

func (st stored) hasRecord() bool { return st.record.Account.ID != "" }

// hasID reports whether one of the state's stacks has this ID, which may be [NoID].
func (st stored) hasID(id string) bool {
	return slices.ContainsFunc(st.record.All(), func(r provider.Record) bool { return id == cmp.Or(r.Stack.ID, NoID) })
}

// load reads the stack's state. A stack that does not exist is no error.
func (s *Stack) load(ctx context.Context) (stored, error) {
	found, err := s.find(ctx)
	if errors.Is(err, ErrNoStack) {
		return stored{}, nil
	}
	if err != nil {
		if file := s.cutShortState(); file != "" {
			err = fmt.Errorf("the state in %s is cut short: restore it, or run `efastack destroy --recover --stack %s`", file, s.name)
		}
		return stored{}, err
	}
	st, err := s.export(ctx, s.name)
	st.stack = found
	return st, s.explain(err)
}

// recordOf reads the record from a state. It includes pending creates, because each may have taken effect.
func recordOf(deployment apitype.DeploymentV3) (provider.Record, error) {
	resources := slices.Clone(deployment.Resources)
	for _, operation := range deployment.PendingOperations {
		if operation.Type == apitype.OperationTypeCreating && strings.HasPrefix(string(operation.Resource.Type), "aws:") {
			resources = append(resources, operation.Resource)
		}
	}
	record, err := provider.Recorded(resources)
	// A hold may create a reservation when it is updated, too.
	holding := func(operation apitype.OperationV2) bool {
		return operation.Resource.Type == holdType && operation.Type != apitype.OperationTypeDeleting
	}
	if len(resources) > len(deployment.Resources) || slices.ContainsFunc(deployment.PendingOperations, holding) {
		record.Stack.CutShort = deployment.Manifest.Time
	}
	return record, err
}

// deployed is load, for callers that need a stack with a cluster's network.
func (s *Stack) deployed(ctx context.Context) (stored, error) {
	st, err := s.load(ctx)
	if err == nil && st.record.Scope.VPC == "" {
		err = fmt.Errorf("%w: %s is not up (see `pulumi stack ls`)", ErrNoStack, s.name)
	}
	if len(st.record.Others) > 0 && st.record.Stack.Name != s.Name() {
		err = spec.Problems{{Key: "stack", Value: s.name, Message: "has several clusters", Fix: "use the outputs that its program exports"}}
	}
	return st, err
}

// Scope returns the AWS identity and the cleanup scope that the stack recorded. It refuses
// credentials for any other account.
func (s *Stack) Scope(ctx context.Context) (aws.Config, cleanup.Scope, error) {
	st, err := s.deployed(ctx)
	if err != nil {
		return aws.Config{}, cleanup.Scope{}, err
	}
	cfg, err := awsconfig.LoadIn(ctx, st.record.Account.ID, st.record.Account.Identity, s.env)
	return cfg, st.record.Scope, err
}

// Outputs returns the outputs of the last update.
func (s *Stack) Outputs(ctx context.Context) (stack.Outputs, error) {
	st, err := s.deployed(ctx)
	if err != nil {
		return stack.Outputs{}, err
	}
	// The stack's own resource is the first that a program registers.
	for _, r := range st.deployment.Resources {
		if r.Type == stackType {
			return decodeOutputs(r.Outputs)
		}
	}
	return stack.Outputs{}, nil
}

func decodeOutputs(values map[string]any) (stack.Outputs, error) {
	var outputs stack.Outputs
	data, err := json.Marshal(values)
	if err == nil {
		err = json.Unmarshal(data, &outputs)
	}
	return outputs, err
}
