// Package guard stamps an item with the position of its last write, and builds the condition that
// keeps an older write from replacing it. The attributes are a stored format: see docs/formats.md.
package guard

import (
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

const (
	timeAttribute     = item.ReservedPrefix + "At"
	sequenceAttribute = item.ReservedPrefix + "Seq"
	versionAttribute  = item.ReservedPrefix + "Ver"
	mergedAttribute   = item.ReservedPrefix + "Merged"
	// conditionalAttribute is on an item whose last put had if: exists.
	conditionalAttribute = item.ReservedPrefix + "IfExisted"

	timeDigits, shardDigits = 13, 12

	// Attributes is the most that a stamp adds to a put.
	Attributes = 4
)

// notLater is record.Position.Compare as a condition. The stored position is not later than the write's in three cases:
//   - it arrived more than ten minutes before (:E);
//   - it is of the same shard (:H), its sequence number is no higher, and it did not arrive over ten minutes after (:L);
//   - it is of another shard, and arrived no later.
//
// Equal positions pass, so a write that is repeated after a lost reply succeeds.
const (
	notLater = "#T<:E OR (#S BETWEEN :H AND :S AND #T<:L) OR (#T<=:T AND NOT begins_with(#S,:H))"

	byPosition = "attribute_not_exists(#T) OR " + notLater
	// A higher version wins at any position, unless the item's last write (#M) was a merge, which has no version to lose by.
	byVersion = "(#V<:V AND attribute_not_exists(#M)) OR ((attribute_not_exists(#V) OR #V<=:V) AND (" + byPosition + "))"
)

// Stamp is a write's place in the order of all writes to its item.
type Stamp struct {
	// Version is sortable text, or empty if the pipeline names no version.
	Version string

	arrival  time.Time
	shard    string
	time     string // arrival, then order
	sequence string // shard, then order
}

// At makes the stamp of the document at a position.
func At(p record.Position, version string) Stamp {
	digits := p.Digits()
	order := padded(int64(len(digits)), 3) + digits + padded(int64(p.Index), 5)
	if p.Part > 0 {
		order += padded(int64(p.Part), 5)
	}
	shard := p.SequenceKey()
	return Stamp{Version: version, arrival: p.Arrival, shard: shard, time: millis(p.Arrival) + order, sequence: shard + order}
}

// IsZero reports whether there is no stamp.
func (s Stamp) IsZero() bool { return s.time == "" }

// Text is the stamp's position as one string: its shard, its arrival, and its order in the shard.
func (s Stamp) Text() string { return s.shard + s.time }

// FromText reads what Text wrote. Any other text gives the zero stamp.
func FromText(text string) Stamp {
	if len(text) < shardDigits+timeDigits {
		return Stamp{}
	}
	shard, at := text[:shardDigits], text[shardDigits:]
	arrival, err := strconv.ParseInt(at[:timeDigits], 10, 64)
	if err != nil {
		return Stamp{}
	}
	return Stamp{arrival: time.UnixMilli(arrival), shard: shard, time: at, sequence: shard + at[timeDigits:]}
}

// Before reports whether the stamp's position is earlier than the other's. It is false if other is zero.
func (s Stamp) Before(other Stamp) bool { return s.precedes(other.time, other.sequence) }

func millis(t time.Time) string { return padded(max(t.UnixMilli(), 0), timeDigits) }

func padded(n int64, width int) string {
	digits := strconv.FormatInt(n, 10)
	return strings.Repeat("0", max(width-len(digits), 0)) + digits
}

// Into adds the stamp to an item that replaces what was stored.
func (s Stamp) Into(attributes item.Item) {
	attributes[timeAttribute], attributes[sequenceAttribute] = item.String(s.time), item.String(s.sequence)
	if s.Version != "" {
		attributes[versionAttribute] = item.String(s.Version)
	}
}

// ConditionalSize is the number of bytes that a put's if: exists adds.
const ConditionalSize = len(conditionalAttribute) + 1

// Conditional reports whether the stored item's last put had if: exists.
func Conditional(stored item.Item) bool { return stored[conditionalAttribute] != nil }

// IntoMerge adds the stamp to fields that are merged into what was stored.
func (s Stamp) IntoMerge(attributes item.Item) {
	s.Into(attributes)
	attributes[mergedAttribute] = &types.AttributeValueMemberBOOL{Value: true}
}

// Size is the number of bytes that the stamp adds to a put.
func (s Stamp) Size() int {
	size := len(timeAttribute) + len(s.time) + len(sequenceAttribute) + len(s.sequence)
	if s.Version != "" {
		size += len(versionAttribute) + len(s.Version)
	}
	return size
}

// MergedSize is the number of bytes that the stamp adds to a merge, with or without its base.
func (s Stamp) MergedSize(withBase bool) int {
	size := s.Size() + len(mergedAttribute) + 1
	if withBase {
		size += len(baseTime) + len(firstMerge) + len(s.time) + len(baseSequence) + len(s.sequence) + len(baseMerged) + 1
	}
	return size
}

// Condition is a DynamoDB condition. Its placeholders are upper case, so an UpdateItem can add its own in lower case.
type Condition struct {
	Expression *string
	Names      map[string]string
	Values     item.Item
}

// Condition is true unless the stored item carries a later stamp.
func (s Stamp) Condition() Condition {
	expression := byPosition
	names := map[string]string{"#T": timeAttribute, "#S": sequenceAttribute}
	values := item.Item{
		":E": item.String(millis(s.arrival.Add(-record.SameStreamWindow))),
		":L": item.String(millis(s.arrival.Add(record.SameStreamWindow + time.Millisecond))),
		":H": item.String(s.shard),
		":S": item.String(s.sequence),
		":T": item.String(s.time),
	}
	if s.Version != "" {
		expression, names["#V"], names["#M"], values[":V"] = byVersion, versionAttribute, mergedAttribute, item.String(s.Version)
	}
	return Condition{Expression: &expression, Names: names, Values: values}
}

// And adds a clause.
func (c *Condition) And(clause string) { c.Expression = new("(" + *c.Expression + ") AND " + clause) }

// AndAbsent adds the clause that the item lacks an attribute.
func (c *Condition) AndAbsent(placeholder, attribute string) {
	c.Names[placeholder] = attribute
	c.And("attribute_not_exists(" + placeholder + ")")
}

// AndVersioned adds the clause that an item, if there is one, has a version in its guard. key is any attribute of its key.
func (c *Condition) AndVersioned(key string) {
	c.Names["#K"], c.Names["#V"] = key, versionAttribute
	c.And("(attribute_exists(#V) OR attribute_not_exists(#K))")
}

// HasVersion reports whether a write with a version has stamped the stored item.
func HasVersion(stored item.Item) bool { return stored[versionAttribute] != nil }

// Stamped reports whether a guarded put or merge has reached the stored item.
func Stamped(stored item.Item) bool { return stored[sequenceAttribute] != nil }

// Precedes reports whether the stored item carries a later stamp, which is when Condition fails.
func (s Stamp) Precedes(stored item.Item) bool {
	if s.outranks(stored) && !Merged(stored) {
		return false
	}
	return s.Outranked(stored) || s.PrecedesInStream(stored)
}

// PrecedesInStream reports whether the stored item's last write is at a later position, whatever its version.
func (s Stamp) PrecedesInStream(stored item.Item) bool {
	return s.precedes(item.Text(stored[timeAttribute]), item.Text(stored[sequenceAttribute]))
}

// IsOn reports whether the stamp is the stored item's own.
func (s Stamp) IsOn(stored item.Item) bool { return item.Text(stored[sequenceAttribute]) == s.sequence }

func (s Stamp) outranks(stored item.Item) bool {
	return HasVersion(stored) && s.Version > item.Text(stored[versionAttribute])
}

// Outranked reports whether the stored item has a higher version than the stamp.
func (s Stamp) Outranked(stored item.Item) bool {
	return s.Version != "" && s.Version < item.Text(stored[versionAttribute])
}

func (s Stamp) precedes(at, sequence string) bool {
	switch {
	case at < millis(s.arrival.Add(-record.SameStreamWindow)):
		return false
	case strings.HasPrefix(sequence, s.shard):
		return sequence > s.sequence || at >= millis(s.arrival.Add(record.SameStreamWindow+time.Millisecond))
	default:
		return at > s.time
	}
}

// Unchanged is true while the item carries the stamp that it had when it was read, or still has none.
func Unchanged(stored item.Item) Condition {
	c := Condition{Expression: new("attribute_not_exists(#S)"), Names: map[string]string{"#S": sequenceAttribute}, Values: item.Item{}}
	if Stamped(stored) {
		c.Expression, c.Values[":S"] = new("#S=:S"), stored[sequenceAttribute]
	}
	return c
}

// SameShard reports whether the stored item was last written from this stamp's shard.
func (s Stamp) SameShard(stored item.Item) bool {
	return strings.HasPrefix(item.Text(stored[sequenceAttribute]), s.shard)
}

// OfShardOf reports whether two stamps are from one shard.
func (s Stamp) OfShardOf(other Stamp) bool { return s.shard == other.shard }

// Merged reports whether the stored item's last write was a merge, which leaves older fields standing.
func Merged(stored item.Item) bool { return stored[mergedAttribute] != nil }
