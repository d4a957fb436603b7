package transact

import (
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer"
)

// Action is what a commit does to one item.
type Action struct {
	Address
	types.TransactWriteItem
	// Units is its cost in write units.
	Units int
}

// Actions stores what the first effects leave, on condition that nothing which they have read has changed.
func (d *Draft) Actions(effects int, statusTable string) []Action {
	var order []*touchedItem
	byAddress := map[Address]*touchedItem{}
	for _, e := range d.Effects[:effects] {
		for _, t := range e.touched {
			whole := byAddress[t.Address]
			if whole == nil {
				whole = &touchedItem{Address: t.Address, key: t.key, before: t.before}
				byAddress[t.Address], order = whole, append(order, whole)
			}
			whole.after, whole.expected = t.after, append(whole.expected, t.expected...)
		}
	}
	actions := make([]Action, len(order))
	for i, t := range order {
		table := t.Table
		if t.Tombstone {
			table = statusTable
		}
		actions[i] = Action{t.Address, t.rewrite(table).Action(), unitsOf(item.Size(t.before), item.Size(t.after))}
	}
	return actions
}

func differences(before, after item.Item) (sets, removals []string) {
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if before[name] == nil || !item.Equal(before[name], after[name]) {
			sets = append(sets, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if after[name] == nil {
			removals = append(removals, name)
		}
	}
	return sets, removals
}

// rewrite compares all that was read, and what the documents set or have looked for. A very wide item does not fit, so the
// attributes that matter most come first: those that show Sluice's own writes, and those whose change would be lost.
func (t *touchedItem) rewrite(table string) Rewrite {
	others := slices.Concat(Changed(t.before, t.after), writer.CounterNames(t.before), t.expected, slices.Sorted(maps.Keys(t.before)))
	compared := append(writer.ChangeMarkers(), slices.DeleteFunc(others, item.IsReserved)...)
	return Rewrite{Table: table, Key: t.key, Before: t.before, After: t.after, Compared: compared}
}
