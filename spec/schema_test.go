package spec

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	checker "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/efastack/efastack/internal/yamlfile"
)

var update = flag.Bool("update", false, "write efastack.schema.json")

func generateSchema(t *testing.T) string {
	typed := func(name string) *jsonschema.Schema { return &jsonschema.Schema{Type: name} }
	choice := func(values []string) *jsonschema.Schema {
		s := typed("string")
		for _, v := range values {
			s.Enum = append(s.Enum, v)
		}
		return s
	}
	r := jsonschema.Reflector{Anonymous: true, ExpandedStruct: true, RequiredFromJSONSchemaTags: true, Mapper: func(t reflect.Type) *jsonschema.Schema {
		switch t {
		case reflect.TypeFor[Duration]():
			return &jsonschema.Schema{Type: "string", Pattern: `^([0-9.]+(d|h|m|s|ms))+$`}
		case reflect.TypeFor[Switch]():
			return &jsonschema.Schema{Type: "boolean", Default: true}
		case reflect.TypeFor[int]():
			return &jsonschema.Schema{Type: "integer", Minimum: "0"}
		case reflect.TypeFor[float64]():
			return &jsonschema.Schema{Type: "number", ExclusiveMinimum: "0"}
		case reflect.TypeFor[EndpointAccess]():
			return choice(endpointChoices)
		case reflect.TypeFor[ImageFamily]():
			return choice(imageFamilies)
		case reflect.TypeFor[InterfaceType]():
			return choice(interfaceTypes)
		}
		return nil
	}}
	require.NoError(t, r.AddGoComments(reflect.TypeFor[Spec]().PkgPath(), "."))
	// A Go comment starts with the field's name, which is not the key.
	r.LookupComment = func(owner reflect.Type, field string) string {
		text := r.CommentMap[owner.PkgPath()+"."+owner.Name()+"."+field]
		if field == "" || text == "" {
			return ""
		}
		f, _ := owner.FieldByName(field)
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		return strings.Replace(text, field, key, 1)
	}
	s := r.Reflect(Spec{})
	s.Title, s.Description = "efastack.yaml", ""
	s.PatternProperties = map[string]*jsonschema.Schema{`^(x-|\$schema$)`: jsonschema.TrueSchema}
	s.Properties.Value("kubernetesVersion").Type = ""
	s.Properties.Value("kubernetesVersion").AnyOf = []*jsonschema.Schema{typed("string"), typed("number")}

	defs := s.Definitions
	for _, def := range defs {
		def.Description = ""
	}
	defs["NodeGroup"].Required = []string{"name"}
	defs["Cluster"].Properties.Value("logs").Items = choice(logTypes)
	defs["Taint"].Properties.Value("effect").Enum = choice(taintEffects).Enum
	defs["EFA"].Properties.Value("type").Enum = choice(efaTypes).Enum
	defs["Addon"].Properties.Value("configuration").Type = ""
	defs["NodeGroup"].Properties.Value("kubelet").Type = ""
	zones := defs["NodeGroup"].Properties.Value("zones")
	zones.AnyOf, zones.Type, zones.Items = []*jsonschema.Schema{{Const: AllZones}, {Type: "array", Items: zones.Items}}, "", nil
	defs["PodIdentity"].Required = []string{"namespace", "serviceAccount"}
	for name, short := range map[string][]*jsonschema.Schema{
		"EFA":   {typed("boolean"), typed("integer"), choice(efaTypes)},
		"Image": {choice(imageFamilies), {Type: "string", Pattern: "^ami-"}},
		"Taint": {typed("string")},
		"Addon": {typed("string")},
		"Proxy": {typed("string")},

		"AddonIdentity": {typed("boolean")},
	} {
		defs[name] = &jsonschema.Schema{AnyOf: append(short, defs[name])}
	}
	data, err := json.MarshalIndent(s, "", "  ")
	require.NoError(t, err)
	return string(data) + "\n"
}

func TestSchemaIsInStepWithSpec(t *testing.T) {
	generated := generateSchema(t)
	if *update {
		require.NoError(t, os.WriteFile("efastack.schema.json", []byte(generated), 0o644))
		return
	}
	assert.Equal(t, generated, JSONSchema(), "run go generate ./spec")
}

func checkAgainstSchema(t *testing.T, config []byte) error {
	t.Helper()
	doc, err := checker.UnmarshalJSON(strings.NewReader(JSONSchema()))
	require.NoError(t, err)
	compiler := checker.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", doc))
	compiled, err := compiler.Compile("schema.json")
	require.NoError(t, err)
	var value any
	require.NoError(t, yaml.Unmarshal(config, &value))
	return compiled.Validate(value)
}

func TestSchemaRefusesMistakes(t *testing.T) {
	for _, config := range []string{
		"nodegroups: []", "ttl: soon", "nodeGroups: [{name: a, count: -1}]", "nodeGroups: [{name: a, efa: interface}]", "nodeGroups: [{count: 1}]",
	} {
		assert.Error(t, checkAgainstSchema(t, []byte(config)), config)
	}
}

func TestExamplesLoadAndMatchTheSchema(t *testing.T) {
	files, err := filepath.Glob("../examples/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range append(files, "../cmd/efastack/init.yaml") {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		_, err = Parse(file, data)
		assert.NoError(t, err)
		assert.NoError(t, checkAgainstSchema(t, data), file)
	}
}

// leafKeys returns the path of every key, with [] for a list's entries.
func leafKeys(prefix string, t reflect.Type) []string {
	if t.Kind() == reflect.Pointer {
		return leafKeys(prefix, t.Elem())
	}
	if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct {
		return leafKeys(prefix+"[]", t.Elem())
	}
	if t.Kind() != reflect.Struct {
		return []string{prefix}
	}
	var keys []string
	for key, field := range fieldsOf(t).byKey {
		keys = append(keys, leafKeys(yamlfile.Join(prefix, key), field.Type)...)
	}
	return keys
}

func TestDocsListEveryKeyAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../docs/config.md")
	require.NoError(t, err)
	reference, _, _ := strings.Cut(string(page), "\n## Region")
	var documented []string
	for _, section := range strings.Split(reference, "\n### ")[1:] {
		prefix := ""
		if m := regexp.MustCompile("^`(.+)`").FindStringSubmatch(section); m != nil {
			prefix = m[1]
		}
		for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\|").FindAllStringSubmatch(section, -1) {
			documented = append(documented, yamlfile.Join(prefix, row[1]))
		}
	}
	assert.ElementsMatch(t, leafKeys("", reflect.TypeFor[Spec]()), documented)

	d := Spec{}.WithDefaults()
	for key, value := range map[string]string{
		"kubernetesVersion": d.KubernetesVersion, "cidr": d.VPC.CIDR, "endpointAccess": string(d.Cluster.EndpointAccess),
		"timeout": d.Cleanup.Timeout.String(), "efa.type": string(d.NodeGroups[0].EFA.Type), "image.family": string(d.NodeGroups[0].Image.Family),
	} {
		assert.Contains(t, reference, "| `"+key+"` | `"+value+"` |")
	}
}

func TestPulumiProjectDeclaresEveryKeyWithoutChangingItsDefault(t *testing.T) {
	data, err := os.ReadFile("../Pulumi.yaml")
	require.NoError(t, err)
	var project struct {
		Config map[string]struct{ Default *string }
	}
	require.NoError(t, yaml.Unmarshal(data, &project))
	assert.ElementsMatch(t, fieldsOf(reflect.TypeFor[Spec]()).keys, append(slices.Collect(maps.Keys(project.Config)), "region"))

	config := map[string]string{}
	for key, declared := range project.Config {
		require.NotNil(t, declared.Default, "pulumi would require %s", key)
		config[configPrefix+key] = *declared.Default
	}
	s, err := FromConfig(config)
	require.NoError(t, err)
	assert.Equal(t, Spec{}, s)
}
