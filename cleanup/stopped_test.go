package cleanup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/spec"
)

func TestTheFinalCheckOfAStoppedDestroyListsOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.tag(tags{spec.TagStack: "dev", spec.TagID: "id"}, w.vpc)
		began := time.Now()

		_, err := w.cleaner().Verify(t.Context(), cleanup.Stack{Name: "dev", ID: "id", VPC: w.vpc, Stopped: true})

		assert.ErrorContains(t, err, w.vpc)
		assert.Zero(t, time.Since(began), "on virtual time")
	})
}
