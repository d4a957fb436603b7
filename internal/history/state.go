package history

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transact"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

// Rules are what all the states of one command share.
type Rules struct {
	Traits transform.Traits
	// Snapshot says which shards are in order with each other.
	Snapshot *Snapshot
	// StartsEmpty lets a transaction be made on an item that no put has reached, as if the item had nothing before the first step.
	StartsEmpty bool
}

// Existence is whether an item should be stored.
type Existence int

// The kinds of existence.
const (
	Unseen  Existence = iota // No step has decided it, so it is as it was before them.
	Present                  // It should be stored.
	Absent                   // It has been deleted.
)

// The reasons why a value cannot be told.
const (
	FromTransaction = "a transaction has written it"
	fromReply       = "part of it comes from the service's reply"
	fromShards      = "updates from several shards set it, and any of their values may remain"
)

// State is what one item should be after some steps. What the item had before the first of them is not known.
type State struct {
	// Slot is the item as if it had been missing before the first step.
	transact.Slot
	Existence Existence
	// Replacement is the last put or delete that was made, or nil. After one, nothing depends on what came before the steps.
	Replacement *change.Change
	// ReplacedBy is that write's document, and Last the last document that changed anything.
	ReplacedBy, Last record.Position
	// Obscured, if not empty, says why it is not known what last replaced the item.
	Obscured string
	// Assumed says that a transaction has been made on the assumption of Rules.StartsEmpty.
	Assumed bool
	// TakenToExist says that a write with if: exists has been made, since the last sure put or delete, as if the item had been there.
	TakenToExist bool
	// MayHaveExpired says that a merge or an update came when the item's time to live may have ended, and so may have found nothing.
	MayHaveExpired bool
	// Doubts is about the steps that may or may not have been made.
	Doubts Doubts

	item       Item
	rules      *Rules
	attributes map[string]Attribute
	// needsItem says that Replacement was made only if the item was there before the steps.
	needsItem bool
	// lostToMerge says that a put or a delete has lost to the version attribute that a merge has set. It would not have if an
	// earlier put had given the item a version.
	lostToMerge bool
	// hasFunction says that Go code has had the item since then, and may have set any attribute.
	hasFunction bool
}

// NewState is the state before the first step.
func NewState(it Item, rules *Rules) *State { return &State{item: it, rules: rules} }

// Clone returns a state that can take other steps than this one.
func (s *State) Clone() *State {
	clone := *s
	clone.attributes, clone.Doubts = maps.Clone(s.attributes), s.Doubts.clone()
	for name, a := range clone.attributes {
		a.Added = maps.Clone(a.Added)
		clone.attributes[name] = a
	}
	return &clone
}

// IsWhole reports whether all of the item is known, as a put or a delete is among its steps.
func (s *State) IsWhole() bool { return s.Replacement != nil }

// Take applies one document's writes, and returns the result of the last. A counter's adds are also summed under tally, unless
// that is empty. The result is pending if the steps so far cannot tell it.
func (s *State) Take(at record.Position, fate Fate, writes Writes, tally string) (result change.Result) {
	switch {
	case fate == Duplicate || writes.IsEmpty():
		return change.SkippedFor(change.NotSkipped)
	case fate.IsUnsure():
		s.Doubts.note(at, fate, writes, s.item.Table.Schema)
		return result
	}
	for _, w := range writes.List {
		c := s.changeOf(w, at)
		meetsUnknownVersion := s.Obscured != "" && c.Stamp.Version != "" && (c.Op == change.Put || c.Op == change.Delete)
		if meetsUnknownVersion || c.Dependence != nil && !s.canTransact(at, fate) {
			s.obscure(&c, at)
			result = change.Result{}
		} else {
			result = s.make(c, at, tally)
		}
	}
	if result.Outcome == change.Written {
		s.setUnknown(writes.FromReply, at, fromReply)
	}
	if writes.Function {
		s.mayReplace(at, nil)
		s.hasFunction, result = true, change.Result{}
	}
	return result
}

func (s *State) changeOf(w change.Write, at record.Position) change.Change {
	return change.Change{
		Op: w.Op, Table: s.item.Target.Table, Key: s.item.Target.Key, Fields: w.Fields, Remove: w.Remove, Counters: w.Counters,
		Stamp: guard.At(at, w.Version), VersionAttribute: w.VersionAttribute, IfExists: w.IfExists, MissFails: w.MissFails,
		Dependence: w.Dependence,
	}
}

// canTransact reports whether the state has all that a transaction saw. Shards that are open together take turns in any order,
// and a redrive runs a transaction against the item as it is by then.
func (s *State) canTransact(at record.Position, fate Fate) bool {
	inOrder := fate == Applied && (s.Last.Shard == "" || s.rules.Snapshot.Descends(at.Shard, s.Last.Shard))
	hasUnknown := slices.ContainsFunc(slices.Collect(maps.Values(s.attributes)), func(a Attribute) bool { return a.Unknown != "" })
	return (s.IsWhole() || s.rules.StartsEmpty) && inOrder && s.Obscured == "" && !hasUnknown && !s.Doubts.exist()
}

// obscure takes in a write that depends on what is stored, where that is not known.
func (s *State) obscure(c *change.Change, at record.Position) {
	if c.Op == change.Put || c.Op == change.Delete {
		s.mayReplace(at, c.Attributes(s.item.Table.Schema))
		return
	}
	s.Last = at
	s.setUnknown(append(c.Attributes(s.item.Table.Schema), onceAndAppended(c.Dependence)...), at, FromTransaction)
	if c.Dependence.If == nil && !c.IfExists {
		s.Existence = Present
	} else if s.Existence == Absent {
		s.Existence = Unseen
	}
}

// mayReplace takes in a write that may or may not have replaced the item, with one that has the given attributes.
func (s *State) mayReplace(at record.Position, names []string) {
	s.setUnknown(append(s.Names(), names...), at, FromTransaction)
	s.Obscured, s.Existence, s.Last, s.Replacement = FromTransaction, Unseen, at, nil
}

func (s *State) make(c change.Change, at record.Position, tally string) change.Result {
	// Whether the item was there before the steps is not known. Make the write, and let its attributes say that it needed the item.
	ifExisted := c.IfExists && s.Existence == Unseen && c.Dependence == nil
	if ifExisted {
		c.IfExists, c.MissFails = false, false
	}
	s.Assumed = s.Assumed || c.Dependence != nil && !s.IsWhole()
	before := s.Item
	result := s.Make(c, s.item.Table.Table, s.rules.Traits)
	if result.Outcome != change.Written {
		s.lostToMerge = s.lostToMerge || c.Stamp.Version != "" && !s.IsWhole()
		return result
	}
	s.Last, s.TakenToExist = at, s.TakenToExist || ifExisted
	if c.Op == change.Put || c.Op == change.Delete {
		s.replace(&c, at, ifExisted)
	} else {
		s.MayHaveExpired = s.MayHaveExpired || s.item.Table.HasExpired(before)
		s.noteAttributes(&c, at, before, ifExisted, tally)
	}
	s.Doubts.settle(&c, s.item.Table.Schema, ifExisted)
	switch {
	case ifExisted:
	case s.Item == nil:
		s.Existence = Absent
	default:
		s.Existence = Present
	}
	return result
}

func (s *State) replace(c *change.Change, at record.Position, ifExisted bool) {
	s.Replacement, s.ReplacedBy, s.needsItem, s.attributes = c, at, ifExisted, nil
	s.MayHaveExpired = false
	if !ifExisted && c.Stamp.Version == "" {
		s.TakenToExist, s.lostToMerge = false, false
	}
	if c.Dependence == nil {
		s.Obscured, s.Assumed, s.hasFunction = "", false, false
	}
}

// Names lists the attributes of which the steps say anything, but for the key and Sluice's own.
func (s *State) Names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.Item)), maps.Keys(s.attributes))
	return s.item.Own(names)
}

// Own sorts names, and leaves out repeats, the key's and Sluice's own.
func (it Item) Own(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return item.IsReserved(name) || it.Key[name] != nil })
}

// IsOutranked reports whether a stored item or a tombstone has a higher version than the last put or delete. That version is
// from before the steps, or from after them.
func (s *State) IsOutranked(stored item.Item) bool {
	if s.Replacement == nil || s.Replacement.Stamp.Version == "" {
		return false
	}
	if guard.HasVersion(stored) {
		return s.Replacement.Stamp.Outranked(stored)
	}
	// The item's own version attribute decides, unless a later merge has set that.
	others := maps.Clone(stored)
	maps.DeleteFunc(others, func(name string, _ item.Value) bool { return s.attributes[name].IsSet })
	outranked, err := writer.OutrankedByOwnVersion(s.Replacement, others, change.Leave)
	return outranked && err == nil
}

// NeedsEarlierVersion reports whether a version from before the steps may have decided a put otherwise than the state has. That
// can be hidden where merges set the item's own version attribute.
func (s *State) NeedsEarlierVersion(stored item.Item) bool {
	put := s.Replacement
	if s.lostToMerge && guard.HasVersion(stored) && guard.VersionOf(stored) != guard.VersionOf(s.Item) {
		return true
	}
	if put == nil || put.Stamp.Version == "" || guard.HasVersion(stored) || !guard.Stamped(stored) {
		return false
	}
	path := put.VersionAttribute.Path
	return len(path) > 0 && s.attributes[path[0]].IsSet && !put.Stamp.StartedSince(stored)
}
