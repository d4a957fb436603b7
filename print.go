package sluice

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
)

// String shows the write much as the code that makes it, with names and sets sorted and numbers in their plainest form:
//
//	Update({"pk":"BOARD"}).Add("games", 1).Union("players", set["al","bo"]).Table("totals")
//
// Attributes from [Write.Set] are shown inside the item. A version that was a time is shown in epoch milliseconds.
//
// The text ends with an error if a value could not be converted, or if ElseFail, VersionIn or a Transact is misused. String does
// not find every mistake: a Merge with a Version, or a Put with an Add, prints with no error and is still a dead letter.
// To make all of the worker's checks, use package sluicetest.
func (w Write) String() string {
	var text strings.Builder
	if w.asked.Op == change.Transact {
		text.WriteString("Transact(func)")
	} else {
		kind := w.asked.Op.String()
		fmt.Fprintf(&text, "%s%s(%s)", strings.ToUpper(kind[:1]), kind[1:], show(item.Object(w.asked.Fields)))
	}
	for _, call := range w.methodCalls() {
		fmt.Fprintf(&text, ".%s(%s)", call.method, call.arguments)
	}
	if err := w.check(); err != nil {
		fmt.Fprintf(&text, " is invalid: %v", err)
	}
	return text.String()
}

// Equal reports whether two writes ask for the same change, which is when they print the same. Numbers are compared by value,
// and sets in any order. github.com/google/go-cmp uses it too.
//
// Functions cannot be compared, so a [Transact] equals nothing. Test one with package sluicetest.
func (w Write) Equal(other Write) bool {
	return w.asked.Op != change.Transact && w.String() == other.String()
}

type methodCall struct{ method, arguments string }

// methodCalls lists the methods that have changed the write, in a fixed order.
func (w Write) methodCalls() (calls []methodCall) {
	note := func(called bool, method, arguments string) {
		if called {
			calls = append(calls, methodCall{method, arguments})
		}
	}
	noteEach := func(method string, attributes item.Item, show func(item.Value) string) {
		for _, name := range slices.Sorted(maps.Keys(attributes)) {
			note(true, method, strconv.Quote(name)+", "+show(attributes[name]))
		}
	}
	asked := w.asked
	if asked.Op == change.Transact {
		noteEach("Set", asked.Fields, show)
	}
	noteEach("Add", asked.Add, show)
	noteEach("Max", asked.Max, show)
	noteEach("Min", asked.Min, show)
	noteEach("Union", asked.Union, showUnion)
	note(asked.Table != "", "Table", strconv.Quote(asked.Table))
	note(asked.Version != "", "Version", w.version.String())
	note(asked.VersionAttribute.Path != nil, "VersionIn", strconv.Quote(strings.Join(asked.VersionAttribute.Path, ".")))
	note(asked.IfExists, "IfExists", "")
	note(asked.MissFails, "ElseFail", "")
	return calls
}

// showUnion shows one member, or a list of them, as the set that it stands for.
func showUnion(members item.Value) string {
	elements := []item.Value{members}
	if list, ok := members.(*types.AttributeValueMemberL); ok {
		elements = list.Value
	}
	if set, err := item.SetOf(elements); err == nil {
		return show(set)
	}
	return show(members)
}

// show is like JSON, but gives two values the same text only if DynamoDB takes them for equal.
func show(value item.Value) string {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return strconv.Quote(v.Value)
	case *types.AttributeValueMemberN:
		if number, err := item.ParseDecimal(v.Value); err == nil {
			return number.String()
		}
		return "number(" + strconv.Quote(v.Value) + ")"
	case *types.AttributeValueMemberB:
		return "base64(" + base64.StdEncoding.EncodeToString(v.Value) + ")"
	case *types.AttributeValueMemberBOOL:
		return strconv.FormatBool(v.Value)
	case *types.AttributeValueMemberSS, *types.AttributeValueMemberNS, *types.AttributeValueMemberBS:
		return "set[" + strings.Join(mapSlice(item.Members(v), show), ",") + "]"
	case *types.AttributeValueMemberL:
		return "[" + strings.Join(mapSlice(v.Value, show), ",") + "]"
	case *types.AttributeValueMemberM:
		member := func(name string) string { return strconv.Quote(name) + ":" + show(v.Value[name]) }
		return "{" + strings.Join(mapSlice(slices.Sorted(maps.Keys(v.Value)), member), ",") + "}"
	default:
		return "null"
	}
}
