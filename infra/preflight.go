package infra

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/internal/nodes/preflight"
	"github.com/efastack/efastack/spec"
)

// preflight is for a program that package driver did not start, and so did not check.
func (s *Site) preflight(ctx *pulumi.Context) error {
	wanted := s.network.withoutPlaceholders(s.given)
	// A program cannot read its own state, so the stored version is unknown.
	refused := preflight.CheckUpdate(ctx.Context(), s.cfg, s.Stack, wanted, s.survey, "")
	priced := make(chan preflight.Findings, 1)
	go func() { priced <- preflight.CheckCost(ctx.Context(), s.cfg, s.Stack, wanted, s.survey) }()
	found := append(preflight.CheckEssentials(ctx.Context(), s.cfg, s.Stack, wanted, s.survey), <-priced...)
	if err := spec.Join(refused, found.Err()); err != nil {
		return err
	}
	for _, warning := range found {
		_ = ctx.Log.Warn(warning.String(), nil) // A lost warning is no reason to stop.
	}
	return nil
}
