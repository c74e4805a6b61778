package driver

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/auto/optremove"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"

	"github.com/efastack/efastack/internal/nodes/hold"
	"github.com/efastack/efastack/provider"
)

// forgetUnheld removes from the backend a stack that this Up created, if it got no further than a hold that was
// refused. Nothing of it is in AWS, so it needs no destroy, which would take several times as long as the Up did.
func (s *Stack) forgetUnheld(ctx context.Context, run *prepared, failed error) {
	if _, refused := errors.AsType[*hold.RefusedError](failed); !refused || run.exists {
		return
	}
	// The state is read again, since another up may have begun. Pulumi refuses to remove a stack that is locked.
	st, err := s.export(ctx, s.name)
	pastHold := func(r apitype.ResourceV3) bool {
		return beyondBookkeeping(r) && r.Type != holdReleaseType && !strings.HasPrefix(string(r.Type), provider.Name+"-guard:")
	}
	if err == nil && (len(st.deployment.PendingOperations) > 0 || slices.ContainsFunc(st.deployment.Resources, pastHold)) {
		return
	}
	if err == nil {
		err = run.stack.Workspace().RemoveStack(ctx, s.name, optremove.Force())
	}
	if err != nil {
		s.say("warning: stack %s has nothing in AWS, but stays in the backend: %v", s.name, s.explain(err))
		return
	}
	s.last, s.created = nil, false
}

const holdReleaseType = "efastack:index:HoldRelease"
