package spec

import (
	"cmp"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/efastack/efastack/internal/yamlfile"
)

// Limits that keep a few nested aliases from expanding to gigabytes.
const (
	maxValues   = 200_000
	maxText     = 8 << 20
	maxDepth    = 20
	maxProblems = 100
)

// decoder fills a Spec from a YAML tree. Unlike yaml's own decoder it goes on
// after a mistake, knows every key's path and line, and reads a scalar by the
// type that the key needs, so that 1.30 stays 1.30 and "2" is a number.
type decoder struct {
	found  Problems
	lines  map[string]int // by key path
	values int
	text   int
}

func decode(root *yaml.Node) (Spec, Problems) {
	d := decoder{lines: map[string]int{}}
	var s Spec
	d.value("", root, reflect.ValueOf(&s).Elem())
	if d.exhausted() {
		return unreadable(), Problems{{Message: "the config, with its aliases expanded, is too large", Fix: "use fewer aliases"}}
	}
	if root.Kind != yaml.MappingNode && len(d.found) > 0 {
		return unreadable(), d.found
	}
	s = s.normalized()

	unread := d.found
	for _, p := range s.problems() {
		if len(d.found) > maxProblems {
			break
		}
		// What could not be read is not reported again as missing.
		if !slices.ContainsFunc(unread, func(q Problem) bool { return within(p.Key, q.Key) }) {
			p.Line = d.lineOf(p.Key)
			d.found = append(d.found, p)
		}
	}
	slices.SortStableFunc(d.found, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	if len(d.found) > maxProblems {
		return s, append(d.found[:maxProblems], Problem{Message: "there are more problems than these"})
	}
	return s, d.found
}

func within(key, parent string) bool {
	rest, ok := strings.CutPrefix(key, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// lineOf returns the line of a key or, if it was not given, of what holds it.
func (d *decoder) lineOf(key string) int {
	for key != "" && d.lines[key] == 0 {
		key = key[:max(strings.LastIndexAny(key, ".["), 0)]
	}
	return d.lines[key]
}

func (d *decoder) exhausted() bool { return d.values > maxValues || d.text > maxText }

// visit follows an alias and charges the node to the limits.
func (d *decoder) visit(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	d.values++
	d.text += len(n.Value)
	return n
}

func (d *decoder) add(key string, n *yaml.Node, value, message, fix string) {
	if len(d.found) <= maxProblems {
		d.found = append(d.found, Problem{Key: key, Line: n.Line, Value: value, Message: message, Fix: fix})
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func isScalar(t reflect.Type) bool {
	return t.Kind() != reflect.Struct && t.Kind() != reflect.Map && t.Kind() != reflect.Slice && t.Kind() != reflect.Pointer
}

func (d *decoder) value(key string, n *yaml.Node, into reflect.Value) {
	n = d.visit(n)
	if d.exhausted() || isNull(n) || (n.Kind == yaml.ScalarNode && n.Value == "") {
		return
	}
	switch {
	case isScalar(into.Type()):
		d.scalar(key, n, into)
	case into.Kind() == reflect.Pointer:
		d.optional(key, n, into)
	case into.Kind() == reflect.Slice:
		d.list(key, n, into)
	case n.Kind == yaml.ScalarNode && shorthand(n.Value, into):
	case n.Kind != yaml.MappingNode:
		d.add(key, n, n.Value, "is not a set of keys and values", "write key: value, with a space after the colon")
	case into.Kind() == reflect.Map:
		d.dictionary(key, n, into)
	default:
		d.object(key, n, into)
	}
}

// optional reads an object that true asks for with its defaults, and false leaves out.
func (d *decoder) optional(key string, n *yaml.Node, into reflect.Value) {
	if n.Kind == yaml.ScalarNode && !d.boolean(key, n, false) {
		return
	}
	into.Set(reflect.New(into.Type().Elem()))
	if n.Kind != yaml.ScalarNode {
		d.value(key, n, into.Elem())
	}
}

// Keys whose text is taken as it is, and not trimmed.
var verbatim = []string{".userData", ".afterJoin", ".kubelet", ".containerd", ".configuration"}

func (d *decoder) scalar(key string, n *yaml.Node, into reflect.Value) {
	if n.Kind == yaml.MappingNode && (strings.HasSuffix(key, ".configuration") || strings.HasSuffix(key, ".kubelet")) {
		d.embedded(key, n, into)
		return
	}
	if n.Kind != yaml.ScalarNode {
		d.add(key, n, "", "takes one value, not a list or keys", "give just the value")
		return
	}
	text := strings.TrimSpace(n.Value)
	switch target := into.Addr().Interface().(type) {
	case *Duration:
		if target.UnmarshalText([]byte(text)) != nil {
			d.add(key, n, text, "is not a duration", "write it like 90m, 3h or 1d")
		}
	case *Switch:
		*target = switchOf(d.boolean(key, n, true))
	case *bool:
		*target = d.boolean(key, n, false)
	case *int:
		number, err := parseInt(text)
		if err != nil {
			d.add(key, n, text, "is not a whole number", "write digits alone, like 2")
			return
		}
		*target = number
	case *float64:
		d.amount(key, n, text, target)
	default:
		if slices.ContainsFunc(verbatim, func(suffix string) bool { return strings.HasSuffix(key, suffix) }) {
			text = n.Value
		}
		into.SetString(text)
	}
}

// amount reads a limit on money. A 0 would read as not set, which is the opposite of what it says.
func (d *decoder) amount(key string, n *yaml.Node, text string, into *float64) {
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || math.IsNaN(number) || math.IsInf(number, 0):
		d.add(key, n, text, "is not a number", "write the amount alone, like 100 or 2.50")
	case number == 0:
		d.add(key, n, text, "would allow nothing at all", "raise it, or leave it out for no limit")
	default:
		*into = number
	}
}

// embedded reads a mapping that efastack only passes on, such as an add-on's configuration, as JSON text.
func (d *decoder) embedded(key string, n *yaml.Node, into reflect.Value) {
	text, err := json.Marshal(d.untyped(key, n, 0))
	if err != nil {
		d.add(key, n, "", "cannot be written as JSON", "quote values such as .inf and .nan")
	}
	into.SetString(string(text))
}

// untyped turns a tree into maps, slices and scalars. It gives only the scalars to yaml's own
// decoder, which is slow on large mappings because it compares every pair of keys.
func (d *decoder) untyped(key string, n *yaml.Node, depth int) any {
	if depth > maxDepth {
		d.values = maxValues + 1
	}
	if n = d.visit(n); d.exhausted() {
		return nil
	}
	switch n.Kind {
	case yaml.MappingNode:
		values := map[string]any{}
		for _, e := range d.entries(key, n) {
			values[e.Key.Value] = d.untyped(key, e.Value, depth+1)
		}
		return values
	case yaml.SequenceNode:
		values := []any{}
		for i := 0; i < len(n.Content) && !d.exhausted(); i++ {
			values = append(values, d.untyped(key, n.Content[i], depth+1))
		}
		return values
	}
	var value any
	if n.Decode(&value) != nil {
		d.add(key, n, n.Value, "is not a "+n.ShortTag(), "remove the tag")
	}
	return value
}

// isObject reports whether text is empty, or a JSON or YAML object that has each key once.
func isObject(text string) bool {
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) != nil {
		return false
	}
	if len(document.Content) == 0 || isNull(document.Content[0]) {
		return true
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode {
		return false
	}
	var d decoder
	d.entries("", root)
	return len(d.found) == 0 && !d.exhausted()
}

func parseBool(text string) (value, ok bool) {
	switch fold(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

func (d *decoder) boolean(key string, n *yaml.Node, fallback bool) bool {
	value, ok := parseBool(n.Value)
	if !ok {
		d.add(key, n, n.Value, "is not true or false", "use one of the two")
		return fallback
	}
	return value
}

// shorthand reads the one-word forms of objects, and reports whether into has one.
func shorthand(text string, into reflect.Value) bool {
	text = strings.TrimSpace(text)
	switch target := into.Addr().Interface().(type) {
	case *EFA:
		if on, ok := parseBool(text); ok {
			target.Disabled = !on
		} else if count, err := parseInt(text); err == nil {
			target.Count, target.Disabled = count, count == 0
		} else {
			target.Type = InterfaceType(text)
		}
	case *Image:
		if strings.HasPrefix(fold(text), "ami-") {
			target.ID = text
		} else {
			target.Family = ImageFamily(text)
		}
	case *Taint:
		text, target.Effect, _ = strings.Cut(text, ":")
		target.Key, target.Value, _ = strings.Cut(text, "=")
	case *Addon:
		target.Name = text
	case *Proxy:
		target.URL = text
	default:
		return false
	}
	return true
}

func (d *decoder) list(key string, n *yaml.Node, into reflect.Value) {
	items := n.Content
	switch {
	case n.Kind == yaml.ScalarNode && isScalar(into.Type().Elem()):
		items = []*yaml.Node{n} // one value stands for a list of one
	case n.Kind != yaml.SequenceNode:
		d.add(key, n, n.Value, "is not a list", `start each entry with "- "`)
		items = nil
	}
	into.Set(reflect.MakeSlice(into.Type(), 0, 0))
	for i, child := range items {
		if d.exhausted() {
			return
		}
		into.Set(reflect.Append(into, reflect.Zero(into.Type().Elem())))
		d.lines[item(key, i)] = child.Line
		d.value(item(key, i), child, into.Index(i))
	}
}

func (d *decoder) dictionary(key string, n *yaml.Node, into reflect.Value) {
	entries := map[string]string{}
	for _, e := range d.entries(key, n) {
		path := yamlfile.Join(key, e.Key.Value)
		d.lines[path] = e.Key.Line
		value := d.visit(e.Value)
		switch {
		case value.Kind != yaml.ScalarNode:
			d.add(path, value, "", "takes one value, not a list or keys", `quote a name that has dots, as in --path 'tags["a.b"]'`)
		case isNull(value):
			entries[e.Key.Value] = ""
		default:
			entries[e.Key.Value] = value.Value
		}
	}
	if len(entries) > 0 {
		into.Set(reflect.ValueOf(entries))
	}
}

func (d *decoder) object(key string, n *yaml.Node, into reflect.Value) {
	fields := fieldsOf(into.Type())
	zeroCount := false
	for _, e := range d.entries(key, n) {
		path := yamlfile.Join(key, e.Key.Value)
		field, known := fields.byKey[e.Key.Value]
		if !known {
			// At the top, x- keys hold anchors and $schema is for editors.
			ignored := key == "" && (strings.HasPrefix(e.Key.Value, "x-") || e.Key.Value == "$schema")
			if !ignored {
				d.add(path, e.Key, "", "is an unknown key", suggestKey(e.Key.Value, fields.keys))
			}
			continue
		}
		d.lines[path] = e.Key.Line
		d.value(path, e.Value, into.FieldByIndex(field.Index))
		switch e.Key.Value {
		case "count":
			zeroCount = d.isZero(e.Value)
		case "maxCount":
			if d.isZero(e.Value) { // It would read as not set, and so start a node.
				d.add(path, e.Value, "0", "leaves an autoscaler no room", "for no nodes, set paused: true")
			}
		}
	}
	// In Go a zero count means the default. Written in a config, it means none.
	if zeroCount {
		switch target := into.Addr().Interface().(type) {
		case *NodeGroup:
			d.zeroNodes(key, n, target)
		case *EFA:
			target.Disabled = true
		}
	}
}

func (d *decoder) isZero(n *yaml.Node) bool {
	number, err := parseInt(d.visit(n).Value)
	return err == nil && number == 0
}

// zeroNodes reads count: 0. That pauses a group, unless an autoscaler is to start its nodes.
func (d *decoder) zeroNodes(key string, n *yaml.Node, g *NodeGroup) {
	switch {
	case g.MaxCount == 0:
		g.Paused = true
	case g.MinCount > 0 && !g.Paused:
		d.add(yamlfile.Join(key, "count"), n, "0", "is below minCount", "lower minCount, or set paused: true")
	}
}

func parseInt(text string) (int, error) {
	return strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(text), ".0"))
}
