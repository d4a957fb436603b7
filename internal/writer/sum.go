package writer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer/guard"
)

var (
	// ErrAdded is in the failure of a sum whose adds were made before the rest of it was refused.
	ErrAdded = errors.New("its adds were made")
	// ErrStoredValue is in the failure of a sum that was refused for what its item has, whatever the records say.
	ErrStoredValue = errors.New("the stored item is the cause")
)

// Payment is what keeps a sum from being added twice. A payer's debts have growing numbers, and an item takes a sum only
// if it has a lower number from that payer, or none.
type Payment struct {
	Payer  string
	Number int64
	// Origin is that of the delivery or redrive that pays. A redrive pays even a shard's own debt as a late write, because
	// the shard's children may have written to the item since.
	Origin change.Origin
	// OfShard is true for a shard's own debt. The shard waits until it is paid, so any later write came from another shard or a redrive.
	OfShard bool
	// Obsolete reports whether a payer will never again send the debt of that number, so that items can forget it.
	Obsolete func(ctx context.Context, payer string, number int64) bool
}

// AddSums returns the result of each sum. They must be for different items. A sum is written, rejected, or
// pending: one whose call failed may have been added, so it is never exhausted.
func (w *Writer) AddSums(ctx context.Context, schema item.Schema, sums []change.Change, payment Payment) ([]change.Result, Report) {
	results := make([]change.Result, len(sums))
	ctx, b := w.newBatch(ctx, schema, sums, payment.Origin)
	defer b.stop()
	b.fault = w.tombstones.learn(ctx, sums, payment.Origin)
	if b.fault != nil {
		return results, b.end()
	}
	b.dispatch(ctx, b.chainsOf(sums, results), func(c *chain) {
		result := c.addSum(ctx, c.links[0].Change, payment)
		if result.Outcome == change.Exhausted {
			result.Outcome = change.Pending
		}
		*c.links[0].result = result
	})
	return results, b.end()
}

// addSum makes a sum's adds once. The steps after that do no harm if they are repeated.
func (c *chain) addSum(ctx context.Context, sum *change.Change, payment Payment) change.Result {
	stored, result := c.addOnce(ctx, sum, payment)
	if !result.Outcome.Succeeded() {
		return result
	}
	// A redrive may have made the adds, and been killed before it set the other attributes. Set them now.
	setsLeft := payment.Origin.Late() || result.Outcome == change.Superseded && !setsAreMade(sum, stored, c.batch.schema)
	result = c.moveExtremes(ctx, sum, stored)
	if result.Outcome == change.Written && payment.Origin.Kind == change.FromParcel {
		result = c.setParked(ctx, sum, stored)
	} else if result.Outcome == change.Written && setsLeft {
		result = c.setLate(ctx, sum, stored, payment)
	}
	// Keep the other payers' numbers after a failure or a doubt. A repeat of this sum needs them to see that it was overtaken.
	if result.Outcome == change.Written && result.Doubt == "" {
		c.forgetPayers(ctx, sum, stored, payment)
	}
	if result.Outcome == change.Rejected {
		result.Err = fmt.Errorf("the rest of the counter's update was refused after %w: %w", ErrAdded, result.Err)
	}
	return result
}

// addOnce sends a sum and returns the item. The outcome is Written if this call added it, and Superseded if an earlier
// one did. With any other outcome the item is nil.
func (c *chain) addOnce(ctx context.Context, sum *change.Change, payment Payment) (item.Item, change.Result) {
	var before item.Item // the item as it was read after the last refusal
	for range c.batch.writer.writes.Attempts {
		stored, result := c.sendSum(ctx, sum, c.sumUpdate(sum, payment, before))
		if result.Outcome != change.Rejected {
			return stored, result
		}
		stored, err := c.read(ctx, sum.Fields)
		switch {
		case err != nil:
			return nil, change.Result{Err: err}
		case debtNumber(stored[numberPrefix+payment.Payer]) >= payment.Number:
			return stored, change.Result{Outcome: change.Superseded}
		case !worthAnotherTry(sum, before, stored, result.Err):
			result.Err = fmt.Errorf("the counter's update was refused: %w", whyRefused(sum, stored, result.Err))
			return nil, result
		}
		before = stored
	}
	return nil, change.After(errKeptChanging, 0)
}

func (c *chain) sendSum(ctx context.Context, sum *change.Change, update *types.Update) (stored item.Item, _ change.Result) {
	input := updateInput(update, c.batch.writer.returnConsumed())
	input.ReturnValues = types.ReturnValueAllNew
	result := c.paced(ctx, single, sum, func(ctx context.Context) (consumed, error) {
		out, err := c.batch.writer.config.Client.UpdateItem(ctx, input)
		if err != nil {
			return nil, err
		}
		stored = out.Attributes
		return out.ConsumedCapacity, nil
	})
	return stored, result
}

// worthAnotherTry reports whether a refused sum may only have needed rounding, or the note that its item had updates of
// format 2. before is nil after the first refusal.
func worthAnotherTry(sum *change.Change, before, stored item.Item, refusal error) bool {
	if before == nil {
		// If nothing needs rounding now, another shard may have rounded the total since the refusal.
		rounding := len(counter.RoundedTotals(sum.Add, stored)) > 0 || strings.Contains(retry.Message(refusal), " 38 ")
		return stored != nil && (rounding || hadOldUpdates(stored))
	}
	for name := range sum.Add {
		if !item.Same(before[name], stored[name]) {
			return true
		}
	}
	return false
}

// sumUpdate adds, unites and sets. It gives max and min their first value, and makes sure of their types.
// If the item is known, a total that would pass 38 digits is set to its rounded value, in place of the add.
func (c *chain) sumUpdate(sum *change.Change, payment Payment, stored item.Item) *types.Update {
	e, schema := newExpression(), c.batch.schema
	e.noteCounters(stored)
	name, number := e.bind(numberPrefix+payment.Payer, item.Number(strconv.FormatInt(payment.Number, 10)))
	e.sets = append(e.sets, name+"="+number)
	e.require("attribute_not_exists(" + name + ") OR " + name + "<" + number)

	adds := maps.Clone(sum.Add)
	for attribute, total := range counter.RoundedTotals(sum.Add, stored) {
		delete(adds, attribute)
		e.set(attribute, total)
		e.requireUnchanged(attribute, stored)
	}
	e.add(adds)
	e.add(sum.Union)
	var typeChecks []string
	for _, extremes := range []item.Item{sum.Max, sum.Min} {
		for _, attribute := range slices.Sorted(maps.Keys(extremes)) {
			name, kind := e.fill(attribute, extremes[attribute]), counter.TypeOf(extremes[attribute])
			e.Values[":"+kind] = item.String(kind)
			typeChecks = append(typeChecks, "(attribute_not_exists("+name+") OR attribute_type("+name+",:"+kind+"))")
		}
	}
	if len(typeChecks) > 0 {
		e.And(strings.Join(typeChecks, " AND "))
	}
	e.addNames(counterNamesAttribute, usesOf(sum))

	if !payment.Origin.Late() {
		e.addNames(setNamesAttribute, sum.SetAttributes(schema))
		e.setAll(setterOf(sum, sum.SetAttributes(schema)))
		return c.update(e, sum.Fields, sum.Remove)
	}
	// A late sum only fills in what is missing, because the stored values may be newer. It leaves index keys alone, as a later
	// write may have removed them. setLate sees to the rest.
	filled := slices.DeleteFunc(sum.SetAttributes(schema), func(name string) bool { return sum.Fields[name] == nil || indexed(schema, name) })
	for _, attribute := range filled {
		e.fill(attribute, sum.Fields[attribute])
	}
	e.addNames(setNamesAttribute, filled)
	return c.update(e, schema.KeyAttributes(sum.Fields), nil)
}

// setsAreMade reports whether the item shows that the sum has nothing left to set or remove.
func setsAreMade(sum *change.Change, stored item.Item, schema item.Schema) bool {
	newest := newestSet(sum)
	return len(sum.SetAttributes(schema)) == 0 || !newest.IsZero() && newest.Text() == LastSetBy(stored).Text()
}

// newestSet is the stamp of the last document in a sum that sets an attribute, or zero.
func newestSet(sum *change.Change) (newest guard.Stamp) {
	for _, stamp := range sum.SetBy {
		if newest.IsZero() || newest.Before(stamp) {
			newest = stamp
		}
	}
	return newest
}

// whyRefused names the attribute, where the item shows that one of its own values is the cause.
func whyRefused(sum *change.Change, stored item.Item, refusal error) error {
	if err := counter.CheckTypes(stored, sum.Counters); err != nil {
		return fmt.Errorf("%w; %w", err, ErrStoredValue)
	}
	for _, name := range slices.Sorted(maps.Keys(sum.Add)) {
		if counter.TooLargeToAddTo(stored[name], sum.Add[name]) {
			const problem = "is stored as a number so large that the total would need more than 38 digits before the point"
			return fmt.Errorf("%w; %w", &item.FieldError{Field: name, Problem: problem}, ErrStoredValue)
		}
	}
	if _, tooLarge := item.Measure(stored, sum.Size); tooLarge != nil {
		return fmt.Errorf("the item has no room left of its 400 KB; %w", ErrStoredValue)
	}
	return refusal
}

// moveExtremes moves each max and min that the sum goes beyond. Each needs a condition of its own, and so a call.
func (c *chain) moveExtremes(ctx context.Context, sum *change.Change, stored item.Item) change.Result {
	for _, extremes := range []struct {
		values   item.Item
		beyond   int
		operator string
	}{{sum.Max, 1, "<"}, {sum.Min, -1, ">"}} {
		for attribute, value := range extremes.values {
			if stored[attribute] != nil && item.Compare(value, stored[attribute]) != extremes.beyond {
				continue
			}
			e := newExpression()
			name, place := e.bind(attribute, value)
			e.sets, e.Expression = []string{name + "=" + place}, new(name+extremes.operator+place)
			if result := c.amend(ctx, sum, e, nil); !result.Outcome.Succeeded() {
				return result
			}
		}
	}
	return change.Result{Outcome: change.Written}
}

// amend makes a further UpdateItem on a sum's item. If its condition fails, it is superseded.
func (c *chain) amend(ctx context.Context, sum *change.Change, e *expression, remove []string) change.Result {
	action := types.TransactWriteItem{Update: c.update(e, c.batch.schema.KeyAttributes(sum.Fields), remove)}
	result := c.paced(ctx, single, sum, func(ctx context.Context) (consumed, error) { return c.batch.writer.sendAlone(ctx, action) })
	if retry.ConditionFailed(result.Err) {
		return change.Result{Outcome: change.Superseded}
	}
	return result
}

// forgetPayers removes the numbers that are no longer needed, so that an item does not grow with every reshard.
// It keeps numbers above this payment's. An old debt that is paid later needs them, to see that a newer update has reached the item.
func (c *chain) forgetPayers(ctx context.Context, sum *change.Change, stored item.Item, payment Payment) {
	const mostAtOnce = 50
	e := newExpression()
	var unchanged, remove []string
	for attribute, value := range stored {
		payer, isNumber := strings.CutPrefix(attribute, numberPrefix)
		if isNumber && debtNumber(value) < payment.Number && len(remove) < mostAtOnce && payment.Obsolete(ctx, payer, debtNumber(value)) {
			name, place := e.bind(attribute, value)
			unchanged, remove = append(unchanged, name+"="+place), append(remove, attribute)
		}
	}
	if len(remove) > 0 {
		e.require(strings.Join(unchanged, " AND "))
		c.amend(ctx, sum, e, remove) // Ignore a failure: the next sum tries again.
	}
}
