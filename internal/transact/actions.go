package transact

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer"
)

// DynamoDB allows an expression 4 KB and 300 operators. A clause of a condition takes two, with its AND.
const maxExpressionBytes, maxClauses = 4 << 10, 150

// Action is what a commit does to one item.
type Action struct {
	Address
	types.TransactWriteItem
	// Units is its cost in write units.
	Units int
}

func anyOf(key item.Item) string { return slices.Min(slices.Collect(maps.Keys(key))) }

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
		actions[i] = Action{t.Address, t.action(table), unitsOf(sizeOf(t.before), sizeOf(t.after))}
	}
	return actions
}

// action changes a stored item only in the attributes that differ. No condition can notice that the application has added an
// attribute of another name, and a put would lose that one.
func (t *touchedItem) action(table string) types.TransactWriteItem {
	const returnStored = types.ReturnValuesOnConditionCheckFailureAllOld
	var p placeholders
	sets, removals := differences(t.before, t.after)
	condition := t.unchanged(&p, slices.Concat(sets, removals))
	switch changed := len(sets)+len(removals) > 0; {
	case t.after == nil && t.before != nil:
		return types.TransactWriteItem{Delete: &types.Delete{
			TableName: &table, Key: t.key, ConditionExpression: &condition,
			ExpressionAttributeNames: p.names, ExpressionAttributeValues: p.values, ReturnValuesOnConditionCheckFailure: returnStored,
		}}
	case t.after != nil && t.before == nil:
		return types.TransactWriteItem{Put: &types.Put{
			TableName: &table, Item: t.after, ConditionExpression: &condition,
			ExpressionAttributeNames: p.names, ExpressionAttributeValues: p.values, ReturnValuesOnConditionCheckFailure: returnStored,
		}}
	case changed:
		update := t.update(&p, sets, removals)
		return types.TransactWriteItem{Update: &types.Update{
			TableName: &table, Key: t.key, UpdateExpression: &update, ConditionExpression: &condition,
			ExpressionAttributeNames: p.names, ExpressionAttributeValues: p.values, ReturnValuesOnConditionCheckFailure: returnStored,
		}}
	default:
		return types.TransactWriteItem{ConditionCheck: &types.ConditionCheck{
			TableName: &table, Key: t.key, ConditionExpression: &condition,
			ExpressionAttributeNames: p.names, ExpressionAttributeValues: p.values, ReturnValuesOnConditionCheckFailure: returnStored,
		}}
	}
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

// unchanged is the condition that the item still has the values that it was read with, and still lacks the attributes that the
// documents set or have looked for. A very wide item does not fit, so the attributes that matter most come first: those that
// show Sluice's own writes, and those whose change would be lost.
func (t *touchedItem) unchanged(p *placeholders, changed []string) string {
	if t.before == nil {
		return "attribute_not_exists(" + p.name(anyOf(t.key)) + ")"
	}
	condition, compared := "attribute_exists("+p.name(anyOf(t.key))+")", map[string]bool{}
	markers := writer.ChangeMarkers()
	for _, name := range slices.Concat(markers, changed, writer.CounterNames(t.before), t.expected, slices.Sorted(maps.Keys(t.before))) {
		const longestClause = len(" AND attribute_not_exists(#00)")
		switch {
		case compared[name] || t.key[name] != nil || isReserved(name) && !slices.Contains(markers, name):
			continue
		case len(compared)+1 == maxClauses || len(condition)+longestClause > maxExpressionBytes:
			return condition
		case t.before[name] == nil:
			condition += " AND attribute_not_exists(" + p.name(name) + ")"
		default:
			condition += " AND " + p.name(name) + "=" + p.value(t.before[name])
		}
		compared[name] = true
	}
	return condition
}

func (t *touchedItem) update(p *placeholders, sets, removals []string) string {
	var clauses []string
	if len(sets) > 0 {
		for i, name := range sets {
			sets[i] = p.name(name) + "=" + p.value(t.after[name])
		}
		clauses = append(clauses, "SET "+strings.Join(sets, ","))
	}
	if len(removals) > 0 {
		for i, name := range removals {
			removals[i] = p.name(name)
		}
		clauses = append(clauses, "REMOVE "+strings.Join(removals, ","))
	}
	return strings.Join(clauses, " ")
}

// placeholders stand for every name and value, so that no text of a record is read as an expression. Each takes three bytes.
type placeholders struct {
	names  map[string]string
	values item.Item
	ofName map[string]string
}

func placeholder(sign string, number int) string {
	const base = 36
	return sign + strconv.FormatInt(int64(base+number), base)
}

func (p *placeholders) name(name string) string {
	if p.names == nil {
		p.names, p.ofName = map[string]string{}, map[string]string{}
	}
	if p.ofName[name] == "" {
		place := placeholder("#", len(p.names))
		p.names[place], p.ofName[name] = name, place
	}
	return p.ofName[name]
}

func (p *placeholders) value(value item.Value) string {
	if p.values == nil { // DynamoDB refuses an empty map.
		p.values = item.Item{}
	}
	place := placeholder(":", len(p.values))
	p.values[place] = value
	return place
}
