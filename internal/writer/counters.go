package writer

import (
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

	// A redrive needs these three to place a late write among updates, which leave no stamp in the guard.
	// The first two name the attributes that updates have counted in, and have set. The third is the stamp of the last that set any.
	counterNamesAttribute = item.ReservedPrefix + "Counters"
	setNamesAttribute     = item.ReservedPrefix + "SetNames"
	setByAttribute        = item.ReservedPrefix + "SetBy"
)

func hasCounters(stored item.Item) bool { return stored[hasCountersAttribute] != nil }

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
