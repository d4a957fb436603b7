package writer

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

// expression is what an UpdateItem does, and its condition. It passes every name and value by placeholder, so that no
// text of a record is read as an expression.
type expression struct {
	guard.Condition
	sets, adds []string
	// bound is the number of placeholders so far.
	bound int
}

func newExpression() *expression {
	return &expression{Condition: guard.Condition{Names: map[string]string{}, Values: item.Item{}}}
}

// bind returns the placeholders of a name, and of its value if it has one.
func (e *expression) bind(name string, value item.Value) (namePlace, valuePlace string) {
	const base = 36
	e.bound++
	place := strconv.FormatInt(int64(base+e.bound), base) // Always two characters.
	e.Names["#"+place] = name
	if value != nil {
		e.Values[":"+place] = value
	}
	return "#" + place, ":" + place
}

// update makes an UpdateItem of an expression. It also sets the fields beside the key, and removes some.
func (c *chain) update(e *expression, fields item.Item, remove []string) *types.Update {
	key := c.batch.schema.KeyAttributes(fields)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if key[name] == nil {
			e.set(name, fields[name])
		}
	}
	var removals, clauses []string
	for _, name := range remove {
		namePlace, _ := e.bind(name, nil)
		removals = append(removals, namePlace)
	}
	for i, actions := range [][]string{e.sets, removals, e.adds} {
		if len(actions) > 0 {
			clauses = append(clauses, [...]string{"SET ", "REMOVE ", "ADD "}[i]+strings.Join(actions, ","))
		}
	}
	return &types.Update{
		TableName: &c.batch.writer.table, Key: key, UpdateExpression: new(strings.Join(clauses, " ")),
		ConditionExpression: e.Expression, ExpressionAttributeNames: e.Names, ExpressionAttributeValues: e.Values,
		ReturnValuesOnConditionCheckFailure: returnStored,
	}
}

// fill sets an attribute unless the item has it, and returns its placeholder.
func (e *expression) fill(attribute string, value item.Value) string {
	name, place := e.bind(attribute, value)
	e.sets = append(e.sets, name+"=if_not_exists("+name+","+place+")")
	return name
}

func (e *expression) set(attribute string, value item.Value) {
	name, place := e.bind(attribute, value)
	e.sets = append(e.sets, name+"="+place)
}

func (e *expression) setAll(attributes item.Item) {
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		e.set(name, attributes[name])
	}
}

// add adds numbers, or the members of sets.
func (e *expression) add(amounts item.Item) {
	for _, attribute := range slices.Sorted(maps.Keys(amounts)) {
		name, amount := e.bind(attribute, amounts[attribute])
		e.adds = append(e.adds, name+" "+amount)
	}
}

// require adds a clause to the condition, which need not have one yet.
func (e *expression) require(clause string) {
	if e.Expression == nil {
		e.Expression = &clause
	} else {
		e.And("(" + clause + ")")
	}
}

// requireUnchanged adds the clause that an attribute still has the value that it was read with, or is still missing.
func (e *expression) requireUnchanged(attribute string, stored item.Item) {
	name, value := e.bind(attribute, stored[attribute])
	if stored[attribute] == nil {
		e.require("attribute_not_exists(" + name + ")")
	} else {
		e.require(name + "=" + value)
	}
}
