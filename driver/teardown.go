package driver

import (
	"context"
	"errors"
	"fmt"

	"github.com/efastack/efastack/spec"
)

// attempt is an Up that may have created something.
type attempt struct {
	spec    spec.Spec
	recover bool
	// stackID is empty if the Up did not get as far as the Home.
	stackID string
}

// UpBegan reports whether an Up of this handle got far enough to change the stack.
func (s *Stack) UpBegan() bool { return s.last != nil }

// Teardown undoes this handle's Up, however that ended. It recovers if the Up or a Destroy was cut short. It
// deletes nothing if no Up reached the engine, so it is safe to defer before Up. If an Up stopped that early and
// the stack already existed, the error says so. Give Teardown a context of its own, because Up's may be cancelled.
func (s *Stack) Teardown(ctx context.Context) error {
	if s.last == nil {
		return s.undoRefusedUp(ctx)
	}
	_, err := s.Destroy(ctx, DestroyOptions{
		Spec: s.last.spec, Recover: s.last.recover, ForceUnlock: s.pulumi.killed.Load(), ID: s.last.stackID, onlyState: s.last.stackID == "",
	})
	if err == nil {
		s.last, s.created = nil, false
	}
	return err
}

// undoRefusedUp follows an Up whose engine never began. Whatever the state holds is another run's.
func (s *Stack) undoRefusedUp(ctx context.Context) error {
	if !s.foundUp && !s.created {
		return nil
	}
	st, err := s.load(ctx)
	switch inUse := len(st.deployment.Resources) > 0; {
	case err != nil:
		return err
	case inUse && s.foundUp:
		return fmt.Errorf("stack %s was there before, and is left as it was: "+
			"unless it is in use, run `efastack destroy --recover --stack %[1]s`", s.name)
	case inUse, !st.exists, !s.created:
		return nil
	}
	// Pulumi refuses to remove a stack that has been locked or filled since.
	if err := s.explain(st.stack.Workspace().RemoveStack(ctx, s.name)); !errors.Is(err, ErrLocked) {
		return err
	}
	return nil
}
