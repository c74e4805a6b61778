package sandbox

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func init() {
	const named = "LaunchTemplateId LaunchTemplateName "
	handle(ec2Service, createLaunchTemplate, "LaunchTemplateName LaunchTemplateData VersionDescription TagSpecifications")
	handle(ec2Service, createLaunchTemplateVersion, named+"LaunchTemplateData SourceVersion VersionDescription")
	handle(ec2Service, modifyLaunchTemplate, named+"DefaultVersion")
	handle(ec2Service, describeLaunchTemplates, "LaunchTemplateIds LaunchTemplateNames"+listParams)
	handle(ec2Service, describeLaunchTemplateVersions, named+"Versions")
	handle(ec2Service, deleteLaunchTemplate, named)
}

type launchTemplate struct {
	meta
	name           string
	versions       []ec2types.LaunchTemplateVersion
	defaultVersion int64
}

var launchTemplates = newFamily[*launchTemplate](kind{
	name: "launch-template", prefix: "lt", notFound: "InvalidLaunchTemplateId.NotFound",
	missing: "The specified launch template, with template ID %s, does not exist.",
})

var launchTemplateName = regexp.MustCompile(`^[a-zA-Z0-9().\-/_]{3,128}$`)

func (t *launchTemplate) summary() string { return t.name }

func (r *region) launchTemplate(id, name *string) (*launchTemplate, error) {
	if val(id) != "" {
		return launchTemplates.get(r, *id)
	}
	if t, ok := launchTemplates.first(r, func(t *launchTemplate) bool { return t.name == val(name) }); ok {
		return t, nil
	}
	return nil, fail("InvalidLaunchTemplateName.NotFoundException", "The specified launch template, with template name %s, does not exist.", val(name))
}

// version takes a number, $Latest or $Default.
func (t *launchTemplate) version(name string) (ec2types.LaunchTemplateVersion, error) {
	n, _ := strconv.ParseInt(name, 10, 64) // What is no number is version 0, which does not exist.
	switch cmp.Or(name, "$Default") {
	case "$Default":
		n = t.defaultVersion
	case "$Latest":
		n = int64(len(t.versions))
	}
	if n < 1 || n > int64(len(t.versions)) {
		return ec2types.LaunchTemplateVersion{}, fail("InvalidLaunchTemplateId.VersionNotFound",
			"Could not find launch template version %s of %s.", name, t.id)
	}
	v := t.versions[n-1]
	v.LaunchTemplateId, v.LaunchTemplateName, v.DefaultVersion = &t.id, &t.name, new(n == t.defaultVersion)
	return v, nil
}

// addVersion checks as little as EC2 does: most mistakes in a template show only at a launch.
func (c *request) addVersion(t *launchTemplate, data *ec2types.RequestLaunchTemplateData, description *string) error {
	if _, err := decodeUserData(val(data).UserData); err != nil {
		return err
	}
	for _, spec := range val(data).TagSpecifications {
		if err := c.tag(&meta{}, fromEC2Tags(spec.Tags)); err != nil {
			return err
		}
	}
	t.versions = append(t.versions, ec2types.LaunchTemplateVersion{
		VersionNumber: new(int64(len(t.versions) + 1)), VersionDescription: description, CreateTime: new(c.now),
		CreatedBy: &c.caller.arn, LaunchTemplateData: new(recast[launchData](data)),
	})
	return nil
}

func (t *launchTemplate) view() ec2types.LaunchTemplate {
	return ec2types.LaunchTemplate{
		LaunchTemplateId: &t.id, LaunchTemplateName: &t.name, CreateTime: &t.created, Tags: t.tags.ec2(),
		DefaultVersionNumber: &t.defaultVersion, LatestVersionNumber: new(int64(len(t.versions))),
	}
}

func createLaunchTemplate(c *request, in *ec2.CreateLaunchTemplateInput) (*ec2.CreateLaunchTemplateOutput, error) {
	t := &launchTemplate{name: val(in.LaunchTemplateName), defaultVersion: 1}
	if !launchTemplateName.MatchString(t.name) {
		return nil, fail("InvalidLaunchTemplateName.MalformedException", "The launch template name %q is not valid.", t.name)
	}
	_, err := c.launchTemplate(nil, &t.name)
	if err == nil {
		return nil, fail("InvalidLaunchTemplateName.AlreadyExistsException", "Launch template name already in use.")
	}
	if t.meta, err = c.newMeta(launchTemplates.kind); err != nil {
		return nil, err
	}
	if err := c.addVersion(t, in.LaunchTemplateData, in.VersionDescription); err != nil {
		return nil, err
	}
	return &ec2.CreateLaunchTemplateOutput{LaunchTemplate: new(launchTemplates.add(c.region, t).view())}, nil
}

func createLaunchTemplateVersion(c *request, in *ec2.CreateLaunchTemplateVersionInput) (*ec2.CreateLaunchTemplateVersionOutput, error) {
	t, err := c.launchTemplate(in.LaunchTemplateId, in.LaunchTemplateName)
	if err != nil {
		return nil, err
	}
	data := val(in.LaunchTemplateData)
	if val(in.SourceVersion) != "" {
		source, err := t.version(*in.SourceVersion)
		if err != nil {
			return nil, err
		}
		inherit(&data, recast[ec2types.RequestLaunchTemplateData](source.LaunchTemplateData))
	}
	if err := c.addVersion(t, &data, in.VersionDescription); err != nil {
		return nil, err
	}
	v, err := t.version("$Latest")
	return &ec2.CreateLaunchTemplateVersionOutput{LaunchTemplateVersion: &v}, err
}

// inherit gives data each parameter of source that it does not set itself.
func inherit(data *ec2types.RequestLaunchTemplateData, source ec2types.RequestLaunchTemplateData) {
	to, from := reflect.ValueOf(data).Elem(), reflect.ValueOf(source)
	for i := range to.NumField() {
		if field := to.Field(i); field.CanSet() && field.IsZero() {
			field.Set(from.Field(i))
		}
	}
}

func modifyLaunchTemplate(c *request, in *ec2.ModifyLaunchTemplateInput) (*ec2.ModifyLaunchTemplateOutput, error) {
	t, err := c.launchTemplate(in.LaunchTemplateId, in.LaunchTemplateName)
	if err != nil {
		return nil, err
	}
	v, err := t.version(val(in.DefaultVersion))
	if err != nil {
		return nil, err
	}
	t.defaultVersion = *v.VersionNumber
	return &ec2.ModifyLaunchTemplateOutput{LaunchTemplate: new(t.view())}, nil
}

func describeLaunchTemplates(c *request, in *ec2.DescribeLaunchTemplatesInput) (*ec2.DescribeLaunchTemplatesOutput, error) {
	ids := slices.Clone(in.LaunchTemplateIds)
	for _, name := range in.LaunchTemplateNames {
		t, err := c.launchTemplate(nil, &name)
		if err != nil {
			return nil, err
		}
		ids = append(ids, t.id)
	}
	page, next, err := describe(c, launchTemplates, ids, filters[*launchTemplate]{
		"launch-template-name": func(t *launchTemplate) []string { return is(t.name) },
	}, (*launchTemplate).view)
	return &ec2.DescribeLaunchTemplatesOutput{LaunchTemplates: page, NextToken: next}, err
}

func describeLaunchTemplateVersions(
	c *request, in *ec2.DescribeLaunchTemplateVersionsInput,
) (*ec2.DescribeLaunchTemplateVersionsOutput, error) {
	numbered := func(name string) bool { return name != "$Latest" && name != "$Default" }
	if in.LaunchTemplateId == nil && in.LaunchTemplateName == nil && len(in.Versions) > 0 && !slices.ContainsFunc(in.Versions, numbered) {
		return describeVersions(in.Versions, launchTemplates.all(c.region)...)
	}
	t, err := c.launchTemplate(in.LaunchTemplateId, in.LaunchTemplateName)
	if err != nil {
		return nil, err
	}
	names := in.Versions
	if len(names) == 0 {
		names = each(t.versions, func(v ec2types.LaunchTemplateVersion) string { return strconv.FormatInt(*v.VersionNumber, 10) })
	}
	return describeVersions(names, t)
}

func describeVersions(names []string, templates ...*launchTemplate) (*ec2.DescribeLaunchTemplateVersionsOutput, error) {
	out := &ec2.DescribeLaunchTemplateVersionsOutput{}
	for _, t := range templates {
		for _, name := range names {
			v, err := t.version(name)
			if err != nil {
				return nil, err
			}
			out.LaunchTemplateVersions = append(out.LaunchTemplateVersions, v)
		}
	}
	return out, nil
}

func deleteLaunchTemplate(c *request, in *ec2.DeleteLaunchTemplateInput) (*ec2.DeleteLaunchTemplateOutput, error) {
	t, err := c.launchTemplate(in.LaunchTemplateId, in.LaunchTemplateName)
	if err != nil {
		return nil, err
	}
	launchTemplates.remove(c.region, t)
	return &ec2.DeleteLaunchTemplateOutput{LaunchTemplate: new(t.view())}, nil
}
