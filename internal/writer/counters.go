package writer

import (
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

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
	// counterNamesAttribute names the attributes that updates have used as counters.
	counterNamesAttribute = item.ReservedPrefix + "Counters"
	// setNamesAttribute names the attributes that updates have set or removed.
	setNamesAttribute = item.ReservedPrefix + "SetNames"
	// setByAttribute is the stamp of the last update that set any.
	setByAttribute = item.ReservedPrefix + "SetBy"
	// oldUpdatesAttribute is true if the item had updates of format 2, which stored none of the above, and otherwise false.
	oldUpdatesAttribute = item.ReservedPrefix + "OldUpdates"
)

func hasCounters(stored item.Item) bool { return stored[hasCountersAttribute] != nil }

// hadOldUpdates reports whether updates may have changed any of the item's attributes, at any position.
func hadOldUpdates(stored item.Item) bool {
	return hasCounters(stored) && !same(stored[oldUpdatesAttribute], item.Bool(false))
}

// setByLaterUpdate reports whether an update that is later than the stamp may have set or removed an attribute.
func setByLaterUpdate(stored item.Item, attribute string, stamp guard.Stamp) bool {
	return hadOldUpdates(stored) || stamp.Before(lastSetBy(stored)) && slices.Contains(namesIn(stored, setNamesAttribute), attribute)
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

func lastSetBy(stored item.Item) guard.Stamp {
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
