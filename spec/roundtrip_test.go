package spec

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless -rapid.seed says otherwise.
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.nofailfile", "true") != nil {
		os.Exit(2)
	}
	os.Exit(m.Run())
}

// Text that YAML would take for something else.
var awkward = rapid.SampledFrom([]string{"no", "null", "~", "1.10", "007", "0x1f", "1e3", "<<", "*a", "a: b", "#c", "[", "2026-01-01", "é😀"})

// fill sets any part of v, so that a key added to Spec is covered without a change here.
func fill(t *rapid.T, name string, v reflect.Value) {
	word := rapid.OneOf(awkward, rapid.StringMatching(`[a-z0-9]([ -~]{0,8}[a-z])?`))
	switch target := v.Addr().Interface().(type) {
	case *Switch:
		*target = switchOf(rapid.Bool().Draw(t, name))
	case *Duration:
		*target = Duration(rapid.Int64Range(0, 1<<60).Draw(t, name))
	case *bool:
		*target = rapid.Bool().Draw(t, name)
	case *int:
		*target = rapid.IntRange(-2, 200).Draw(t, name)
	case *float64:
		*target = rapid.Float64Range(-2, 1e22).Draw(t, name)
	case *map[string]string:
		*target = rapid.MapOfN(word, rapid.OneOf(awkward, rapid.String()), 1, 3).Draw(t, name)
	default:
		switch v.Kind() {
		case reflect.Struct:
			for field, value := range v.Fields() {
				if rapid.Bool().Draw(t, "set "+field.Name) {
					fill(t, field.Name, value)
				}
			}
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(t, name, v.Elem())
		case reflect.Slice:
			n := rapid.IntRange(0, 2).Draw(t, name)
			v.Set(reflect.MakeSlice(v.Type(), n, n))
			for i := range n {
				fill(t, name, v.Index(i))
			}
		default:
			if name == "UserData" {
				word = rapid.String()
			}
			v.SetString(word.Draw(t, name))
		}
	}
}

// blockYAML writes JSON again in YAML's block style.
func blockYAML(t *rapid.T, data []byte) []byte {
	var value any
	require.NoError(t, json.Unmarshal(data, &value))
	var node func(value any) *yaml.Node
	node = func(value any) *yaml.Node {
		n := &yaml.Node{Kind: yaml.ScalarNode}
		switch value := value.(type) {
		case map[string]any:
			n.Kind = yaml.MappingNode
			for key, child := range value {
				n.Content = append(n.Content, node(key), node(child))
			}
		case []any:
			n.Kind = yaml.SequenceNode
			for _, child := range value {
				n.Content = append(n.Content, node(child))
			}
		case string:
			n.Value, n.Style = value, yaml.DoubleQuotedStyle
		default:
			n.Value = fmt.Sprint(value)
		}
		return n
	}
	text, err := yaml.Marshal(node(value))
	require.NoError(t, err)
	return text
}

func TestSpecSurvivesBothFrontEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Spec
		fill(t, "", reflect.ValueOf(&s).Elem())
		s = s.normalized()
		valid := s.Validate() == nil
		data, err := json.Marshal(s)
		require.NoError(t, err)

		for name, read := range map[string]func() (Spec, error){
			"Pulumi config": func() (Spec, error) { return FromConfig(s.Config()) },
			"JSON":          func() (Spec, error) { return Parse("f", data) },
			"YAML":          func() (Spec, error) { return Parse("f", blockYAML(t, data)) },
		} {
			got, err := read()
			require.Equal(t, s, got, name)
			require.Equal(t, valid, err == nil, "%s: %v", name, err)
		}
		require.Equal(t, s.WithDefaults(), s.WithDefaults().WithDefaults())
	})
}
