package policy

import (
	"encoding"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/ruleset"
)

// field is a field of Policy, at any depth, that holds values and no further keys.
type field struct {
	name string
	path []reflect.StructField
}

func policyFields() []field { return fieldsUnder(field{}, reflect.TypeFor[Policy]()) }

func fieldsUnder(parent field, typ reflect.Type) []field {
	for typ.Kind() == reflect.Slice || typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	// A struct that is written as text, such as a host or a range, is one value.
	isText := typ.Implements(reflect.TypeFor[encoding.TextMarshaler]())
	if typ.Kind() != reflect.Struct || isText || keys[parent.name].isWhole {
		return []field{parent}
	}
	var fields []field
	for member := range typ.Fields() {
		if !member.IsExported() {
			continue
		}
		child := field{
			name: strings.TrimPrefix(parent.name+"."+member.Name, "."),
			path: append(slices.Clone(parent.path), member),
		}
		fields = append(fields, fieldsUnder(child, member.Type)...)
	}
	return fields
}

// valuesIn returns the field's values that are set, from every item of the lists on the way to it.
func (f field) valuesIn(p Policy) []reflect.Value {
	values := []reflect.Value{reflect.ValueOf(p)}
	for _, step := range f.path {
		var members []reflect.Value
		for _, value := range values {
			for _, owner := range structsIn(value) {
				members = append(members, owner.FieldByIndex(step.Index))
			}
		}
		values = slices.DeleteFunc(members, reflect.Value.IsZero)
	}
	return values
}

func structsIn(value reflect.Value) []reflect.Value {
	if value.Kind() != reflect.Slice {
		return []reflect.Value{reflect.Indirect(value)}
	}
	var items []reflect.Value
	for _, item := range value.Seq2() {
		items = append(items, reflect.Indirect(item))
	}
	return items
}

// examples returns two small policies that differ in this field alone. They are
// not parsed, so that each test fails for its own part and not for the parser's.
func (f field) examples(t *testing.T) (without, with Policy) {
	f.reach(t, &without)
	setExample(t, f.reach(t, &with))
	return without, with
}

// reach makes the rule, credential or other struct that holds the field, and returns the field.
func (f field) reach(t *testing.T, p *Policy) reflect.Value {
	value := reflect.ValueOf(p)
	for _, step := range f.path {
		for value.Kind() != reflect.Struct {
			value = firstItem(value)
		}
		identify(t, value)
		value = value.FieldByIndex(step.Index)
	}
	return value
}

// firstItem gives an empty slice or pointer something to hold, and returns that.
func firstItem(value reflect.Value) reflect.Value {
	if value.Kind() == reflect.Slice {
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		return value.Index(0)
	}
	if value.IsNil() {
		value.Set(reflect.New(value.Type().Elem()))
	}
	return value.Elem()
}

// identify sets the fields without which a struct means nothing.
func identify(t *testing.T, value reflect.Value) {
	switch owner := value.Addr().Interface().(type) {
	case *ruleset.Rule:
		owner.Pattern = pattern(t, "a.test")
	case *UpstreamProxy:
		owner.Address = "a.test:3128"
	case *Credential:
		owner.Env = "A"
		owner.From.Env = []string{"A"}
	case *Tool:
		owner.Name = "a"
	case *Endpoint:
		owner.Host = pattern(t, "a.test")
	}
}

func setExample(t *testing.T, value reflect.Value) {
	switch typed := value.Addr().Interface().(type) {
	case *ruleset.Pattern:
		*typed = pattern(t, "example.test")
		return
	case *netip.Prefix:
		*typed = netip.MustParsePrefix("10.0.0.0/8")
		return
	case *Login:
		typed.Secret = "example"
		return
	case *Egress:
		*typed = EgressLocal
		return
	}
	switch kind := value.Kind(); {
	case kind == reflect.String:
		value.SetString("example")
	case kind == reflect.Bool:
		value.SetBool(true)
	case value.CanFloat():
		value.SetFloat(7)
	case value.CanInt():
		value.SetInt(7)
	case value.CanUint():
		value.SetUint(7)
	case kind == reflect.Slice, kind == reflect.Pointer:
		setExample(t, firstItem(value))
	case kind == reflect.Struct:
		setExample(t, value.Field(0))
	case kind == reflect.Map:
		name := reflect.New(value.Type().Key()).Elem()
		item := reflect.New(value.Type().Elem()).Elem()
		setExample(t, name)
		setExample(t, item)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(name, item)
	default:
		t.Fatalf("setExample needs a case for %s", value.Type())
	}
}

func pattern(t *testing.T, text string) ruleset.Pattern {
	parsed, err := ruleset.ParsePattern(text)
	must(t, err)
	return parsed
}
