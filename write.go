package sluice

import (
	"errors"
	"fmt"
	"maps"
	"reflect"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/library"
)

// Write is one change to one item, made by [Put], [Merge], [Delete] or [Update], or a [Transact] that decides such
// changes. Its methods return a changed copy.
//
// Values are marshalled at once by [attributevalue.Marshal], so structs take dynamodbav tags. The SDK's own
// attribute values, and maps of them, pass as they are. A value that cannot be marshalled, or a method that
// does not suit the kind of write, makes the document a dead letter before any of its writes is sent.
type Write struct {
	asked change.Write
	// version is kept for String, as asked has it only as sortable text.
	version item.Decimal
	err     error
}

// Key is an item's partition key, and its sort key if the table has one, by attribute name.
type Key map[string]any

// Put replaces an item by a struct or a map, which must contain the table's key.
func Put(item any) Write { return newWrite(change.Put, item) }

// Merge sets the attributes of a struct or a map, which must contain the table's key, and keeps the item's
// others. It creates the item if there is none. Tag a field omitempty to leave its attribute alone.
func Merge(item any) Write { return newWrite(change.Merge, item) }

// Delete removes an item. An older write that is redelivered or redriven does not bring it back.
func Delete(key Key) Write { return newWrite(change.Delete, key) }

// Update changes an item's counters, and creates the item if there is none. Each document is added exactly
// once, through any crash, redelivery and redrive. An item with counters can be merged into, but not put or deleted.
func Update(key Key) Write { return newWrite(change.Update, key) }

// Add adds a number, which may be negative, to an update's attribute. Sums are decimal, and exact to 38 digits.
// Like Max, Min and Union, it does nothing with nil.
func (w Write) Add(attribute string, amount any) Write {
	w.asked.Add = w.counter(w.asked.Add, attribute, amount)
	return w
}

// Max raises an update's attribute to a number or a string, unless it is that high already.
func (w Write) Max(attribute string, value any) Write {
	w.asked.Max = w.counter(w.asked.Max, attribute, value)
	return w
}

// Min lowers an update's attribute to a number or a string, unless it is that low already.
func (w Write) Min(attribute string, value any) Write {
	w.asked.Min = w.counter(w.asked.Min, attribute, value)
	return w
}

// Union adds to an update's set a string, a number or a []byte, or a slice of one of those.
func (w Write) Union(attribute string, members any) Write {
	w.asked.Union = w.counter(w.asked.Union, attribute, members)
	return w
}

// Set gives a put, a merge or an update one more attribute, such as a computed key or a time to live.
func (w Write) Set(attribute string, value any) Write {
	w.asked.Fields = w.with(w.asked.Fields, attribute, value)
	return w
}

// Table sends the write to another table than the deployment's own. The worker's role must allow it.
func (w Write) Table(name string) Write {
	w.asked.Table = name
	return w
}

// Version orders a put or a delete by its producer's own version, a number or a [time.Time], in place of its
// place in the stream. It is then superseded by any write to the item with a higher one.
func (w Write) Version(version any) Write {
	value, err := marshal(version)
	w.fail("version", err)
	number, err := item.Version(value)
	w.version, w.asked.Version = number, number.Sortable()
	if err != nil {
		w.fail("version", fmt.Errorf("it %w", err))
	}
	return w
}

// VersionIn names the attribute in which items store the value given to [Write.Version]. It is read only from an item
// that another program wrote, which lacks Sluice's guard attributes. Without VersionIn, a write that meets such an item
// compares with those of its own attributes that equal its version, and is a dead letter if it has none.
// A delete has only its key, so it needs VersionIn.
func (w Write) VersionIn(attribute string) Write {
	if attribute == "" {
		w.fail("version", errors.New("VersionIn needs an attribute's name"))
	}
	w.asked.VersionAttribute = change.VersionAttribute{Path: []string{attribute}}
	return w
}

// IfExists skips a put or a merge unless its item is there. The document still succeeds, unless [Write.ElseFail] is used too.
func (w Write) IfExists() Write {
	w.asked.IfExists = true
	return w
}

// ElseFail makes the document a dead letter where [Write.IfExists] would skip the write. Use it when the item should be
// there: if the document that creates it is still a dead letter, a redrive then applies both in order.
func (w Write) ElseFail() Write {
	w.asked.MissFails = true
	return w
}

// check reports the write's first error. Methods that need one another are checked only here, so that their order is free.
func (w Write) check() error {
	switch {
	case w.asked.Op == change.Transact:
		return w.checkTransact()
	case w.err != nil:
		return w.err
	case w.asked.MissFails && w.asked.Op == change.Delete:
		return errors.New("a delete cannot have ElseFail: it succeeds whether or not its item is there")
	case w.asked.MissFails && !w.asked.IfExists:
		return fmt.Errorf("the %s has ElseFail without IfExists, so it has no condition that could fail", w.asked.Op)
	case w.asked.VersionAttribute.Path != nil && w.asked.Version == "":
		return fmt.Errorf("the %s has VersionIn without Version, so it has no version to compare", w.asked.Op)
	}
	return nil
}

func newWrite(op change.Op, attributes any) Write {
	w := Write{asked: change.Write{Op: op}}
	var err error
	w.asked.Fields, err = marshalItem(attributes)
	w.fail("item", err)
	return w
}

func (w *Write) counter(counters item.Item, attribute string, value any) item.Item {
	if counters[attribute] != nil {
		w.fail("attribute "+attribute, errors.New("it is named twice"))
	}
	return w.with(counters, attribute, value)
}

// with copies attributes, which other writes may share, and adds one.
func (w *Write) with(attributes item.Item, attribute string, value any) item.Item {
	copied := make(item.Item, len(attributes)+1)
	maps.Copy(copied, attributes)
	var err error
	copied[attribute], err = marshal(value)
	w.fail("attribute "+attribute, err)
	return copied
}

// fail keeps the first error.
func (w *Write) fail(part string, err error) {
	if err != nil && w.err == nil {
		w.err = fmt.Errorf("the %s's %s cannot be stored: %w", w.asked.Op, part, err)
	}
}

func init() { library.MarshalItem = marshalItem }

func marshalItem(attributes any) (item.Item, error) {
	value, err := marshal(attributes)
	if err == nil && item.Fields(value) == nil {
		err = fmt.Errorf("it is %s, and must be a struct or a map", item.Kind(value))
	}
	return item.Fields(value), err
}

func marshal(value any) (item.Value, error) {
	switch v := value.(type) {
	case types.AttributeValue:
		return v, nil
	case Key:
		return marshal(map[string]any(v))
	case map[string]any:
		// attributevalue would take one of the SDK's values for a struct, and drop a member that it cannot marshal.
		members := make(item.Item, len(v))
		for name, member := range v {
			var err error
			members[name], err = marshal(member)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
		if v != nil {
			return item.Object(members), nil
		}
	}
	if members := reflect.ValueOf(value); value != nil && isSDKItem(members.Type()) {
		return item.Object(maps.Clone(members.Convert(sdkItemType).Interface().(item.Item))), nil
	}
	marshalled, err := attributevalue.Marshal(value)
	if err == nil && marshalled == nil {
		err = fmt.Errorf("DynamoDB has no type for a %T", value)
	}
	return marshalled, err
}
