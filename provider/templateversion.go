package provider

import (
	"context"
	"fmt"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/framework"
)

const templateVersionType = "efastack:index:TemplateVersion"

type templateVersionInputs struct {
	Account       Account `json:"account"`
	TemplateID    string  `json:"templateId"`
	SourceVersion string  `json:"sourceVersion"`
	// PlacementGroupID is empty unless the group is another account's.
	PlacementGroupID string `json:"placementGroupId"`
}

type templateVersionResult struct {
	Version string `json:"version"`
}

type templateVersionState = framework.State[templateVersionInputs, templateVersionResult]

// TemplateVersion declares the version of a launch template that launches into this placement, and returns its number.
// That is source itself, unless the reservation is in another account's placement group. EC2 knows such a group only by
// its ID, which pulumi-aws v6 cannot put in a template, so the result is then a copy of source that has it. Give that
// source a placement with only the default tenancy: the AWS provider reads the newest version, and must see no change.
func (p *Placement) TemplateVersion(
	ctx *pulumi.Context, name string, templateID, source pulumi.StringInput, opts ...pulumi.ResourceOption,
) (pulumi.StringOutput, error) {
	r, err := framework.Register(ctx, templateVersionType, name, templateVersionInputs{Account: p.account},
		pulumi.Map{"templateId": templateID, "sourceVersion": source, "placementGroupId": p.sharedGroupID}, opts)
	if err != nil {
		return pulumi.StringOutput{}, err
	}
	version := framework.Pick(r, func(v templateVersionResult) string { return v.Version })
	// The result depends on the template alone. The engine deletes in waves, by depth, so one more link would put this group's
	// nodes in a wave of their own, and every other group would run on until they had terminated.
	return source.ToStringOutput().ApplyT(func(string) (pulumi.StringOutput, error) {
		got, err := internals.UnsafeAwaitOutput(ctx.Context(), version)
		if number, _ := got.Value.(string); got.Known {
			return pulumi.String(number).ToStringOutput(), err
		}
		return pulumi.UnsafeUnknownOutput(nil).ApplyT(func(any) string { return "" }).(pulumi.StringOutput), err
	}).(pulumi.StringOutput), nil
}

// A version is deleted with its template.
var templateVersionKind = framework.Kind[templateVersionInputs, templateVersionResult]{
	Compare: func(old templateVersionState, next templateVersionInputs, changed []string) ([]string, error) {
		// After a refresh the template's newest version is this one, which needs no copy.
		if old.Inputs.SourceVersion = old.Result.Version; old.Inputs == next {
			return nil, nil
		}
		return changed, nil
	},
	Apply: func(ctx context.Context, c framework.Call, _ *templateVersionState, in templateVersionInputs) (templateVersionResult, error) {
		if in.PlacementGroupID == "" {
			return templateVersionResult{Version: in.SourceVersion}, nil
		}
		cfg, err := in.Account.connect(ctx, c)
		if err != nil {
			return templateVersionResult{}, err
		}
		out, err := awsapi.Client(cfg, ec2.NewFromConfig).CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
			LaunchTemplateId: &in.TemplateID, SourceVersion: &in.SourceVersion,
			LaunchTemplateData: &types.RequestLaunchTemplateData{
				Placement: &types.LaunchTemplatePlacementRequest{GroupId: &in.PlacementGroupID, Tenancy: types.TenancyDefault},
			},
		})
		if err != nil {
			return templateVersionResult{}, fmt.Errorf("put placement group %s in launch template %s: %w", in.PlacementGroupID, in.TemplateID, err)
		}
		return templateVersionResult{Version: strconv.FormatInt(aws.ToInt64(awsapi.OrZero(out.LaunchTemplateVersion).VersionNumber), 10)}, nil
	},
}
