package guard

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// A merge replaces the stamp of the put beneath it. So the first merge after a put keeps that stamp as the item's
// base, and a write that comes late can be placed on either side of it.
const (
	baseTime     = item.ReservedPrefix + "BaseAt"
	baseSequence = item.ReservedPrefix + "BaseSeq"
	// baseMerged is true if no put lies beneath the merges: the base is then an earlier merge's stamp, or unknownBase.
	baseMerged = item.ReservedPrefix + "BaseMerged"
	// firstMerge starts the base of an item that a merge created. The rest of the base is that merge's own stamp.
	firstMerge = "m"
	// unknownBase is the base of an item that an update or another program created. It sorts before every stamp.
	unknownBase = "0"
)

// Found is the state in which a merge expects to find an item that has no base yet. An expression cannot copy an
// attribute that may be missing, so each state needs an expression of its own. An item that has a base suits them all.
type Found int32

// The states.
const (
	NoItem     Found = iota
	AfterPut         // Its stamp is a put's.
	AfterMerge       // Its stamp is that of a merge from a pipeline that kept no base.
	Unstamped        // An update or another program created it.
)

// For returns a state that suits the stored item. That is f, if f does.
func (f Found) For(stored item.Item) Found {
	switch {
	case stored == nil:
		return NoItem
	case stored[baseTime] != nil:
		return f
	case !Stamped(stored):
		return Unstamped
	case Merged(stored):
		return AfterMerge
	default:
		return AfterPut
	}
}

// Base returns the SET actions that keep the base, and adds to the condition that the item is in the expected state.
// key is any attribute of the item's key.
func (s Stamp) Base(c *Condition, expected Found, key string) []string {
	c.Names["#BT"], c.Names["#BS"], c.Names["#BM"] = baseTime, baseSequence, baseMerged
	c.Values[":BM"] = item.Bool(expected == AfterMerge || expected == Unstamped)
	at, sequence := "#T", "#S"
	switch expected {
	case NoItem:
		at, sequence = ":BT", ":BS"
		c.Names["#K"], c.Values[at], c.Values[sequence] = key, item.String(firstMerge+s.time), item.String(s.sequence)
		c.And("(attribute_exists(#BT) OR attribute_not_exists(#K))")
	case Unstamped:
		at, sequence = ":BT", ":BT"
		c.Names["#K"], c.Values[at] = key, item.String(unknownBase)
		c.And("(attribute_exists(#BT) OR (attribute_exists(#K) AND attribute_not_exists(#T)))")
	case AfterPut:
		c.Names["#M"] = mergedAttribute
		c.And("(attribute_exists(#BT) OR (attribute_exists(#T) AND attribute_not_exists(#M)))")
	case AfterMerge:
		c.Names["#M"] = mergedAttribute
		c.And("attribute_exists(#M)")
	}
	return []string{"#BT=if_not_exists(#BT," + at + ")", "#BS=if_not_exists(#BS," + sequence + ")", "#BM=if_not_exists(#BM,:BM)"}
}

// AndNotAfterPut adds the clause that the item's stamp, if it has one, is a merge's. Only then can a merge do without a base.
func (c *Condition) AndNotAfterPut() {
	c.Names["#M"] = mergedAttribute
	c.And("(attribute_not_exists(#T) OR attribute_exists(#M))")
}

// IntoBase makes the stamp the base, for a put that is applied beneath later merges.
func (s Stamp) IntoBase(attributes item.Item) {
	attributes[baseTime], attributes[baseSequence] = item.String(s.time), item.String(s.sequence)
	attributes[baseMerged] = item.Bool(false)
	if s.Version != "" {
		attributes[versionAttribute] = item.String(s.Version)
	}
}

// IntoStart makes the stamp the item's first write, for a late merge that is older than the merge that created the item.
func (s Stamp) IntoStart(attributes item.Item) {
	attributes[baseTime], attributes[baseSequence] = item.String(firstMerge+s.time), item.String(s.sequence)
}

// ReplacedSince reports whether a put lies beneath the stored item's merges that is later than the stamp, and has no lower version.
func (s Stamp) ReplacedSince(stored item.Item) bool {
	at := item.Text(stored[baseTime])
	merged, _ := stored[baseMerged].(*types.AttributeValueMemberBOOL)
	isPut := merged != nil && !merged.Value && !strings.HasPrefix(at, firstMerge)
	return isPut && s.precedes(at, item.Text(stored[baseSequence])) && !s.outranks(stored)
}

// StartedSince reports whether the stored item's first write was a merge later than the stamp.
func (s Stamp) StartedSince(stored item.Item) bool {
	at, first := strings.CutPrefix(item.Text(stored[baseTime]), firstMerge)
	return first && s.precedes(at, item.Text(stored[baseSequence]))
}

// Follows reports whether the stored item shows a put or a merge that is no later than the stamp. The item then existed at
// the stamp's position.
func (s Stamp) Follows(stored item.Item) bool {
	base := strings.TrimPrefix(item.Text(stored[baseTime]), firstMerge)
	baseIsEarlier := base != "" && base != unknownBase && !s.precedes(base, item.Text(stored[baseSequence]))
	return baseIsEarlier || Stamped(stored) && !s.Precedes(stored)
}

// IsBase reports whether the stamp is the stored item's base: its put was applied, and merges followed.
func (s Stamp) IsBase(stored item.Item) bool { return item.Text(stored[baseTime]) == s.time }
