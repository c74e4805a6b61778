package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/pullrequest/comment"
	"github.com/efastack/efastack/internal/sandboxenv/sandboxpreview"
	"github.com/efastack/efastack/spec"
)

func init() { commands = append(commands, previewCommand) }

type previewFlags struct {
	stackFlags
	against                                        string
	asJSON, markdown, comment, sandbox, expectNone bool
}

func previewCommand(a *app) *cobra.Command {
	var flags previewFlags
	cmd := &cobra.Command{
		Use:   "preview",
		Short: "Show what up would change",
		Long: "Show what up would change and what the stack would cost, with the preflight's findings.\n" +
			"It changes nothing, and leaves no stack behind.\n" +
			"With --against, the base config is brought up in the sandbox and the change is previewed there; without --sandbox,\n" +
			"the preflight and the prices are still your account's.",
		Example: "  efastack preview --stack dev\n  efastack preview --expect-no-changes\n" +
			"  efastack preview --pr 12 --comment\n  efastack preview --pr 12 --sandbox --against base.yaml --markdown",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.preview(cmd.Context(), &flags) },
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print the changes as JSON")
	cmd.Flags().BoolVar(&flags.markdown, "markdown", false, "print a review comment")
	cmd.Flags().BoolVar(&flags.comment, "comment", false, "with --pr: post the review comment, or update the last one, using GITHUB_TOKEN")
	cmd.Flags().StringVar(&flags.against, "against", "", "start from a stack built from this `FILE`, such as the base branch's config")
	cmd.Flags().BoolVar(&flags.sandbox, "sandbox", false, "preview in a local imitation of AWS, with no credentials")
	cmd.Flags().BoolVar(&flags.expectNone, "expect-no-changes", false, "exit 1 if there are changes")
	cmd.MarkFlagsMutuallyExclusive("json", "markdown")
	return cmd
}

func (a *app) preview(ctx context.Context, f *previewFlags) error {
	pr, err := f.pullRequest(ctx, a)
	switch {
	case err != nil:
		return err
	case f.comment && pr.Number == 0:
		return badInput("--comment needs a pull request: pass --pr")
	case f.comment && a.githubToken() == "":
		return badInput("--comment needs a token: set GITHUB_TOKEN or GH_TOKEN")
	}
	r := comment.Review{Stack: cmp.Or(f.name, "dev"), Sandbox: f.sandbox || f.against != "", Against: f.against != ""}
	if pr.Number != 0 {
		r.Stack = pr.Stack()
	}
	for _, key := range []string{
		"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "PULUMI_CONFIG_PASSPHRASE", "PULUMI_ACCESS_TOKEN", "GITHUB_TOKEN", "GH_TOKEN",
	} {
		r.Secrets = append(r.Secrets, a.env.Get(key))
	}
	// A failure is posted too. Otherwise the previous push's comment would seem to describe this push.
	r.Err = a.runPreview(ctx, f, &r)
	errs := []error{r.Err}
	switch {
	case f.markdown:
		_, err := io.WriteString(a.stdout, r.Markdown())
		errs = append(errs, err)
	case r.Err != nil:
		writeCaveats(a.say, r)
		writeFindings(a.say, r.Findings)
	case f.asJSON:
		errs = append(errs, a.printJSON(r))
	default:
		writeCaveats(a.say, r)
		writeFindings(a.say, r.Findings)
		writePlan(a.print, r.Plan)
		if len(r.Changes) == 0 {
			writeCost(a.say, r) // Scripts compare stdout with "No changes."
		} else {
			writeCost(a.print, r)
		}
	}
	if f.comment && ctx.Err() == nil {
		errs = append(errs, a.comment(ctx, pr, r.Markdown()))
	}
	if err := errors.Join(errs...); err != nil || !f.expectNone || len(r.Changes) == 0 {
		return err
	}
	return &exitError{code: exitFailed}
}

// runPreview runs the preview that the flags ask for.
func (a *app) runPreview(ctx context.Context, f *previewFlags, r *comment.Review) error {
	if f.sandbox {
		// With no backend to read a config from, no file means the defaults.
		wanted, found, err := f.readFile(a)
		if err != nil {
			return err
		}
		if !found {
			wanted = spec.Spec{}
		}
		if f.identity.Region, err = checkRegion(f.identity.Region); err != nil {
			return err
		}
		_, err = a.previewInSandbox(ctx, f, f.inRegion(wanted), r)
		return err
	}
	s, wanted, err := f.openWithSpec(ctx, a)
	r.Secrets = append(r.Secrets, comment.Secrets(wanted)...)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	r.Stack = s.Name()
	if f.against == "" {
		r.Plan, err = s.Preview(ctx, wanted)
		r.Checked = r.Findings != nil
		return err
	}
	findings, err := s.Check(ctx, wanted)
	if findings == nil {
		return err
	}
	base, err := a.previewInSandbox(ctx, f, wanted, r)
	if r.Cost != nil {
		r.Plan = s.Reprice(ctx, r.Plan, base, wanted)
	}
	r.Findings, r.Checked = findings, true
	return err
}

// previewInSandbox returns the base config that it started from, if any.
func (a *app) previewInSandbox(ctx context.Context, f *previewFlags, wanted spec.Spec, r *comment.Review) (*spec.Spec, error) {
	r.Secrets = append(r.Secrets, comment.Secrets(wanted)...)
	region := cmp.Or(a.env.Get("AWS_REGION"), a.env.Get("AWS_DEFAULT_REGION"))
	opts := sandboxpreview.Options{Stack: r.Stack, Region: region, Wanted: wanted, Progress: a.progress()}
	if !f.sandbox {
		opts.Wanted.MaxHourlyCost = 0 // It was checked in the real account.
	}
	if f.against != "" {
		switch base, err := spec.Load(a.path(f.against)); {
		case errors.Is(err, fs.ErrNotExist):
			return nil, badInput("--against %q: there is no such file", f.against)
		case err != nil:
			// A broken base config is no error, because the pull request may be the fix for it.
			r.Caveats = append(r.Caveats, "--against: the base config has mistakes, so this starts from no stack at all")
		default:
			base = f.inRegion(base)
			opts.Base = &base
			r.Keys = sandboxpreview.ChangedKeys(base, wanted)
			r.Secrets = append(r.Secrets, comment.Secrets(base)...)
		}
	}
	plan, caveats, err := sandboxpreview.Preview(ctx, opts)
	r.Plan, r.Caveats = plan, append(r.Caveats, caveats...)
	return opts.Base, err
}

func writeCaveats(line func(string, ...any), r comment.Review) {
	if r.Sandbox {
		line("Sandbox preview. %s", r.Source())
	}
	for _, caveat := range r.Caveats {
		line("note: %s", caveat)
	}
}

func writeFindings(line func(string, ...any), findings []driver.Finding) {
	for _, f := range findings {
		if f.Blocks {
			line("up would refuse: %s", f)
		} else {
			line("warning: %s", f)
		}
	}
}

func writePlan(line func(string, ...any), plan driver.Plan) {
	for _, change := range plan.Changes {
		because := ""
		if len(change.Properties) > 0 {
			because = " (" + strings.Join(change.Properties, ", ") + ")"
		}
		line("%-7s %s%s", change.Op, change.Label(), because)
	}
	switch len(plan.Changes) {
	case 0:
		line("No changes.")
	case 1:
		line("1 change.")
	default:
		line("%d changes.", len(plan.Changes))
	}
}

func writeCost(line func(string, ...any), r comment.Review) {
	line("%s: %s", r.CostTitle(), r.CostSummary())
	for _, note := range pricing.Notes(r.Cost) {
		line("  %s", note)
	}
}
