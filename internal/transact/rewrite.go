package transact

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// DynamoDB allows an expression 4 KB and 300 operators. A clause of a condition takes two, with its AND.
const maxExpressionBytes, maxClauses = 4 << 10, 150

// mostUpdated is how many attributes one update expression is sure to have room for.
const mostUpdated = 400

// Rewrite turns an item as it was read into another, on condition that it has not changed in between.
type Rewrite struct {
	Table string
	Key   item.Item
	// Before and After are nil where there is no item.
	Before, After item.Item
	// Add has numbers and sets that are added to whatever the stored item has by then. It needs both Before and After.
	Add item.Item
	// Compared names the attributes that must still be as in Before, the most important first. About 130 fit.
	Compared []string
}

// Action changes a stored item only in the attributes that differ, if those fit in an expression. No condition can notice that
// the application has added an attribute of another name, and a put would lose that one.
func (r Rewrite) Action() types.TransactWriteItem {
	const returnStored = types.ReturnValuesOnConditionCheckFailureAllOld
	var p placeholders
	sets, removals := differences(r.Before, r.After)
	condition := r.unchanged(&p)
	switch changed := len(sets) + len(removals) + len(r.Add); {
	case r.After == nil && r.Before != nil:
		return types.TransactWriteItem{Delete: &types.Delete{
			TableName: &r.Table, Key: r.Key, ConditionExpression: &condition,
			ExpressionAttributeNames: p.names, ExpressionAttributeValues: p.values, ReturnValuesOnConditionCheckFailure: returnStored,
		}}
	case r.After != nil && r.Before == nil, changed > mostUpdated && len(r.Add) == 0:
		return types.TransactWriteItem{Put: &types.Put{
			TableName: &r.Table, Item: r.After, ConditionExpression: &condition,
			ExpressionAttributeNames: p.names, ExpressionAttributeValues: p.values, ReturnValuesOnConditionCheckFailure: returnStored,
		}}
	case changed > 0:
		update := r.update(&p, sets, removals)
		return types.TransactWriteItem{Update: &types.Update{
			TableName: &r.Table, Key: r.Key, UpdateExpression: &update, ConditionExpression: &condition,
			ExpressionAttributeNames: p.names, ExpressionAttributeValues: p.values, ReturnValuesOnConditionCheckFailure: returnStored,
		}}
	default:
		return types.TransactWriteItem{ConditionCheck: &types.ConditionCheck{
			TableName: &r.Table, Key: r.Key, ConditionExpression: &condition,
			ExpressionAttributeNames: p.names, ExpressionAttributeValues: p.values, ReturnValuesOnConditionCheckFailure: returnStored,
		}}
	}
}

// Changed names the attributes in which two items differ.
func Changed(before, after item.Item) []string { return slices.Concat(differences(before, after)) }

// Units is what DynamoDB charges for it outside a transaction.
func (r Rewrite) Units() int { return item.WriteUnits(max(item.Size(r.Before), item.Size(r.After))) }

func (r Rewrite) unchanged(p *placeholders) string {
	anyOfKey := p.name(slices.Min(slices.Collect(maps.Keys(r.Key))))
	if r.Before == nil {
		return "attribute_not_exists(" + anyOfKey + ")"
	}
	condition, compared := "attribute_exists("+anyOfKey+")", map[string]bool{}
	for _, name := range r.Compared {
		const longestClause = len(" AND attribute_not_exists(#00)")
		switch {
		case compared[name] || r.Key[name] != nil:
			continue
		case len(compared)+1 == maxClauses || len(condition)+longestClause > maxExpressionBytes:
			return condition
		case r.Before[name] == nil:
			condition += " AND attribute_not_exists(" + p.name(name) + ")"
		default:
			condition += " AND " + p.name(name) + "=" + p.value(r.Before[name])
		}
		compared[name] = true
	}
	return condition
}

func (r Rewrite) update(p *placeholders, sets, removals []string) string {
	var clauses []string
	clause := func(verb string, names []string, action func(name string) string) {
		for i, name := range names {
			names[i] = action(name)
		}
		if len(names) > 0 {
			clauses = append(clauses, verb+" "+strings.Join(names, ","))
		}
	}
	clause("SET", sets, func(name string) string { return p.name(name) + "=" + p.value(r.After[name]) })
	clause("REMOVE", removals, p.name)
	clause("ADD", slices.Sorted(maps.Keys(r.Add)), func(name string) string { return p.name(name) + " " + p.value(r.Add[name]) })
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
