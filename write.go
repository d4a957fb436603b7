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

// Write is one change to one item, made by [Put], [Merge], [Delete] or [Update]. It can also be a [Transact], which decides
// such changes after reading the table. Each method returns a changed copy, so use its result.
//
// Values are marshalled at once by [attributevalue.Marshal], so structs take dynamodbav tags. The SDK's own attribute
// values, and maps of them, are used as they are.
//
// The methods return no errors. If a value cannot be marshalled, or a method does not suit the kind of write, the document
// becomes a dead letter, and none of its writes is sent.
type Write struct {
	asked change.Write
	// version is kept for String, as asked has it only as sortable text.
	version item.Decimal
	err     error
}

// Key is an item's partition key, and its sort key if the table has one, by attribute name.
type Key map[string]any

// Put replaces a whole item with a struct or a map, which must contain the table's key. Any other attributes that the item
// had are gone: to keep them, use [Merge]. A put of an item that has counters (see [Update]) is a dead letter.
func Put(item any) Write { return newWrite(change.Put, item) }

// Merge sets the attributes of a struct or a map, which must contain the table's key, and keeps the item's other attributes.
// It creates the item if there is none.
//
// A merge is shallow: a nested struct or map replaces the whole stored map. Merging {"address":{"city":"Bergen"}} into
// {"address":{"city":"Oslo","zip":"0150"}} loses the zip. To change one member of a map, or to remove an attribute, read the
// item in a [Transact] and put it back.
//
// A field's zero value is written too, and nil is stored as null. Tag a field omitempty to leave its attribute as it is.
func Merge(item any) Write { return newWrite(change.Merge, item) }

// Delete deletes an item. Sluice remembers the delete for 90 days, so an older write does not bring the item back when it is
// redriven, or when Lambda sends its batch again. A delete of an item that has counters (see [Update]) is a dead letter.
func Delete(key Key) Write { return newWrite(change.Delete, key) }

// Update changes an item's counters, with [Write.Add], [Write.Max], [Write.Min] and [Write.Union]. It creates the item if
// there is none. It is not DynamoDB's UpdateItem: to change some attributes of an item, use [Merge].
//
// Each document's amounts are added exactly once, even if the worker crashes, Lambda sends the batch again, or the document
// is redriven. But an event that the producer sends twice is two documents, and is added twice, unless the pipeline file has
// dedupe.
//
// Once an item has had an Update, even one with only [Write.Set], a [Put] or a [Delete] of it is a dead letter. Either
// would erase totals that other shards are adding to. You can still merge into it.
func Update(key Key) Write { return newWrite(change.Update, key) }

// Add adds a number, which may be negative, to an attribute of an [Update]. The arithmetic is decimal, and exact to 38
// digits. A nil amount changes nothing. The same goes for nil in Max, Min and Union.
func (w Write) Add(attribute string, amount any) Write {
	w.asked.Add = w.counter(w.asked.Add, attribute, amount)
	return w
}

// Max sets an attribute of an [Update] to a number or a string, unless the stored value is higher.
func (w Write) Max(attribute string, value any) Write {
	w.asked.Max = w.counter(w.asked.Max, attribute, value)
	return w
}

// Min sets an attribute of an [Update] to a number or a string, unless the stored value is lower.
func (w Write) Min(attribute string, value any) Write {
	w.asked.Min = w.counter(w.asked.Min, attribute, value)
	return w
}

// Union adds members to a set, in an [Update]. It takes a string, a number or a []byte, or a slice of one of those. The set
// only grows: once its item reaches 400 KB, a document with a new member is a dead letter.
func (w Write) Union(attribute string, members any) Write {
	w.asked.Union = w.counter(w.asked.Union, attribute, members)
	return w
}

// Set gives a put, a merge or an update one more attribute, such as a computed key or a time to live.
//
// On an [Update], Set is not ordered across shards. If two shards set the same attribute of one item, either value may
// remain.
func (w Write) Set(attribute string, value any) Write {
	w.asked.Fields = w.with(w.asked.Fields, attribute, value)
	return w
}

// Table sends the write to the named table, in place of the stack's own. List that table in the stack's OtherTableNames, so
// that the worker may write to it.
func (w Write) Table(name string) Write {
	w.asked.Table = name
	return w
}

// Version orders a put or a delete by the producer's own version, a number or a [time.Time]. The highest version wins, in
// whatever order the writes arrive, and of two equal versions the later record wins. The write that loses is superseded: it
// is not made, and its document counts as a success.
//
// An item's version never goes down. If you switch from a time to a small revision number, every later write to the existing
// items is superseded. Give a version to all of an item's puts and deletes, or to none: a mix has no reliable order.
//
// A [Merge] or an [Update] with a Version is a dead letter.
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

// VersionIn names the attribute in which another program's items keep the value that you give to [Write.Version]. Sluice
// keeps versions in guard attributes of its own, and reads this attribute only from an item that has none, such as one that
// your old handler put. The write wins if the item lacks this attribute too.
//
// Without VersionIn, Sluice looks in the put for attributes whose value equals its version, and compares with those. If
// there is none, a write that meets another program's item is a dead letter. A delete has only its key, so it needs
// VersionIn.
func (w Write) VersionIn(attribute string) Write {
	if attribute == "" {
		w.fail("version", errors.New("VersionIn needs an attribute's name"))
	}
	w.asked.VersionAttribute = change.VersionAttribute{Path: []string{attribute}}
	return w
}

// IfExists skips a put or a merge if its item is not there. The document's other writes are still made, and the document
// succeeds, so there is no dead letter to redrive. If the item should be there, add [Write.ElseFail].
func (w Write) IfExists() Write {
	w.asked.IfExists = true
	return w
}

// ElseFail makes the document a dead letter where [Write.IfExists] would skip the write. Use it when the item should be
// there. For example, if an order is a dead letter, its shipment then becomes one too, and one redrive writes both in order.
//
// Outside a [Transact], the document's other puts, merges and deletes are still made. Its updates are not.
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
