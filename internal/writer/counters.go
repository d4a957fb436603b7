package writer

import (
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

// Updates keep these attributes in their item. They are a stored format: see docs/formats.md.
const (
	// hasCountersAttribute is on every item that an update has reached.
	hasCountersAttribute = item.ReservedPrefix + "Counted"
	// numberPrefix, with a payer, names the number of the last debt that this payer has paid to the item.
	numberPrefix = item.ReservedPrefix + "Sum"
)

// Updates leave no stamp in the guard, so a redrive needs these to place a late write among them.
const (
	// counterNamesAttribute names the attributes that updates have used as counters, each after the sign of its use: see usesOf.
	counterNamesAttribute = item.ReservedPrefix + "Counters"
	// setNamesAttribute names the attributes that updates have set or removed.
	setNamesAttribute = item.ReservedPrefix + "SetNames"
	// setByAttribute is the stamp of the last update that set any, and lastSetAttribute names those that it set.
	setByAttribute, lastSetAttribute = item.ReservedPrefix + "SetBy", item.ReservedPrefix + "LastSet"
	// oldUpdatesAttribute is true if the item had updates of format 2, which stored none of the above, and otherwise false.
	oldUpdatesAttribute = item.ReservedPrefix + "OldUpdates"
)

// HasCounters reports whether an update has reached the item.
func HasCounters(stored item.Item) bool { return stored[hasCountersAttribute] != nil }

// hadOldUpdates reports whether updates may have changed any of the item's attributes, at any position.
func hadOldUpdates(stored item.Item) bool {
	return HasCounters(stored) && !item.Same(stored[oldUpdatesAttribute], item.Bool(false))
}

// setByLaterUpdate reports whether an update that is later than the stamp may have set or removed an attribute.
func setByLaterUpdate(stored item.Item, attribute string, stamp guard.Stamp) bool {
	return hadOldUpdates(stored) || stamp.Before(LastSetBy(stored)) && slices.Contains(namesIn(stored, setNamesAttribute), attribute)
}

// usesOf names a sum's counters, each after a sign that says how it is used.
func usesOf(sum *change.Change) (uses []string) {
	for sign, amounts := range map[string]item.Item{"+": sum.Add, ">": sum.Max, "<": sum.Min, "|": sum.Union} {
		for name := range amounts {
			uses = append(uses, sign+name)
		}
	}
	slices.Sort(uses)
	return uses
}

// isCounter reports whether the item has an attribute that updates have used as a counter.
func isCounter(stored item.Item, attribute string) bool {
	isOf := func(use string) bool { return use[1:] == attribute }
	return stored[attribute] != nil && slices.ContainsFunc(namesIn(stored, counterNamesAttribute), isOf)
}

// isBeneathUpdates reports whether the item equals a put, once the attributes that updates have changed are left out.
func isBeneathUpdates(put *change.Change, stored item.Item) bool {
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(put.Fields)), maps.Keys(stored)) {
		fromPut := stored[name]
		if isCounter(stored, name) || slices.Contains(namesIn(stored, setNamesAttribute), name) {
			fromPut = nil
		}
		if !item.IsReserved(name) && !item.Same(put.Fields[name], fromPut) {
			return false
		}
	}
	return true
}

// dependsOnOrder reports whether other updates have changed one of a late sum's counters in another way, and may be later.
// Two adds give the same total in any order, but an add and a max do not, nor an add and a set.
func dependsOnOrder(sum *change.Change, stored item.Item) bool {
	return slices.ContainsFunc(usesOf(sum), func(use string) bool {
		name := use[1:]
		isOther := func(known string) bool { return known[1:] == name && known != use }
		setLater := sum.Stamp.Before(LastSetBy(stored)) && slices.Contains(namesIn(stored, setNamesAttribute), name)
		return setLater || slices.ContainsFunc(namesIn(stored, counterNamesAttribute), isOther)
	})
}

// noteCounters says that the item has counters, and whether format 2 had made any. stored is nil until the item has been read.
// Until then the sum takes it that format 2 has made none, and fails its condition if that is wrong.
func (e *expression) noteCounters(stored item.Item) {
	counted, yes := e.bind(hasCountersAttribute, item.Bool(true))
	e.sets = append(e.sets, counted+"="+yes)
	old := e.fill(oldUpdatesAttribute, item.Bool(hadOldUpdates(stored)))
	if !hadOldUpdates(stored) {
		e.require("attribute_not_exists(" + counted + ") OR attribute_exists(" + old + ")")
	}
}

// setterOf gives the attributes which say that a sum was the last to set some names. It is empty for a sum with no stamp.
func setterOf(sum *change.Change, names []string) item.Item {
	newest := newestSet(sum)
	if newest.IsZero() || len(names) == 0 {
		return nil
	}
	return item.Item{setByAttribute: item.String(newest.Text()), lastSetAttribute: &types.AttributeValueMemberSS{Value: names}}
}

// LastSetBy is the stamp of the last update that set any of the item's attributes, or zero.
func LastSetBy(stored item.Item) guard.Stamp {
	return guard.FromText(item.Text(stored[setByAttribute]))
}

func namesIn(stored item.Item, attribute string) []string {
	if names, ok := stored[attribute].(*types.AttributeValueMemberSS); ok {
		return names.Value
	}
	return nil
}

// addNames adds to one of the sets of names. DynamoDB refuses an empty set.
func (e *expression) addNames(attribute string, names []string) {
	if len(names) > 0 {
		e.add(item.Item{attribute: &types.AttributeValueMemberSS{Value: names}})
	}
}

// debtNumber reads an attribute that starts with numberPrefix. It is zero for one that is missing.
func debtNumber(value item.Value) int64 {
	text, _ := item.ScalarText(value)
	number, _ := strconv.ParseInt(text, 10, 64)
	return number
}
