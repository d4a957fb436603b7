package verify

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/writer/guard"
)

// Why an item is not checked, beside the reasons that history gives.
const (
	earlierTotal   = "its counters may include records from before the range"
	earlierVersion = "it has a higher version than any in the range"
	otherNames     = "it has attributes that no record in the range gives; --ignore leaves them out"
	neededItem     = "its writes have if: exists, and it may not have existed at the time"
	expired        = "it may have expired"
	rounded        = "a total in it has been rounded"
	editedLetters  = "a redrive has applied edited documents, which may have written to it"
)

// verdict is right as its zero value.
type verdict struct {
	problem     Problem
	by          record.Position
	differences []history.Difference
	// unchecked says why the item, or some of it, cannot be judged. A problem outweighs that.
	unchecked string
}

// judge finds no problem in an item that an edited dead letter has written to. The item need not show that write: an update
// leaves no stamp, and a merge that is applied beneath a later one keeps the later stamp.
func (c *comparison) judge(stored item.Item) verdict {
	v := c.judgeByStream(stored)
	if v.problem != "" && c.edited.Has(c.item.ID) {
		return verdict{unchecked: editedLetters}
	}
	return v
}

func (c *comparison) judgeByStream(stored item.Item) verdict {
	s := c.state
	switch {
	case s.Obscured != "":
		return verdict{unchecked: s.Obscured}
	case c.rules.Traits.Code && guard.Transacted(stored): // A function may touch items that it does not in a trial.
		return verdict{unchecked: history.FromTransaction}
	case stored == nil:
		return c.judgeMissing()
	case s.IsOutranked(stored) && c.mayBeFromBefore(stored), s.NeedsEarlierVersion(stored) && !c.rules.StartsEmpty:
		return verdict{unchecked: earlierVersion}
	case s.Existence != history.Absent:
		return c.judgeAttributes(stored)
	}
	if why := cmp.Or(s.Doubts.Explain(stored), c.untraceableWrite(stored)); why != "" {
		return verdict{unchecked: why}
	}
	return verdict{problem: ShouldBeGone, by: s.ReplacedBy}
}

// mayBeFromBefore reports whether the version of a stored item or a tombstone may be from before the range.
func (c *comparison) mayBeFromBefore(stored item.Item) bool {
	return !guard.HasVersion(stored) || !c.rules.StartsEmpty && !c.state.Replacement.Stamp.IsOn(stored)
}

func (c *comparison) untraceableWrite(stored item.Item) string {
	if c.untraceable && !guard.Of(c.state.Item).IsOn(stored) {
		return editedLetters
	}
	return ""
}

func (c *comparison) judgeMissing() verdict {
	s, table := c.state, c.item.Table
	ttl := s.Attribute(table.TTL)
	unknownTTL := table.TTL != "" && (ttl.Unknown != "" || ttl.IsUntouched() && !c.rules.StartsEmpty)
	switch why := s.Doubts.Explain(nil); {
	case s.Existence == history.Absent:
		return verdict{}
	case s.Existence == history.Unseen:
		return verdict{unchecked: cmp.Or(s.Doubts.Any(), neededItem)}
	case why != "":
		return verdict{unchecked: why}
	case unknownTTL || table.HasExpired(s.Item):
		return verdict{unchecked: expired}
	}
	v := verdict{problem: Missing, by: s.Last}
	for _, name := range s.Names() {
		if a := s.Attribute(name); a.Value != nil && a.Unknown == "" {
			v.differences = append(v.differences, history.DifferenceOf(name, nil, a.Value, a.By))
		}
	}
	return v
}

// judgeDeleted looks for a delete that the range does not show, and that has rightly turned the range's writes away.
func (c *comparison) judgeDeleted(ctx context.Context, found verdict) (verdict, error) {
	tombstone, err := c.tables.Tombstone(ctx, c.item)
	switch {
	case tombstone == nil:
		return found, err
	case found.problem == Missing && c.rules.Traits.Code && guard.Transacted(tombstone):
		return verdict{unchecked: history.FromTransaction}, nil
	case c.state.IsOutranked(tombstone) && c.mayBeFromBefore(tombstone):
		return verdict{unchecked: earlierVersion}, nil
	case found.problem == Missing && c.untraceable:
		return verdict{unchecked: editedLetters}, nil
	default:
		return found, nil
	}
}

func (c *comparison) judgeAttributes(stored item.Item) (v verdict) {
	names := c.item.Own(slices.AppendSeq(c.state.Names(), maps.Keys(stored)))
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(c.Ignore, name) })
	// An item with other attributes was there before the stream's first record, whatever Rules.StartsEmpty assumes.
	hasOthers := slices.ContainsFunc(names, func(name string) bool { return c.state.Attribute(name).IsUntouched() })
	for _, name := range names {
		a := c.state.Attribute(name)
		switch why := c.cannotTell(name, a, stored); {
		case why != "":
			v.unchecked = cmp.Or(v.unchecked, why)
		case item.Same(a.Value, stored[name]):
		default:
			if why := c.excuse(name, a, stored, hasOthers); why != "" {
				v.unchecked = cmp.Or(v.unchecked, why)
			} else {
				v.problem, v.by = Differs, c.state.Last
				v.differences = append(v.differences, history.DifferenceOf(name, stored[name], a.Value, a.By))
			}
		}
	}
	if c.state.Last.Shard == "" {
		v.unchecked = cmp.Or(c.state.Doubts.Any(), neededItem)
	}
	return v
}

// cannotTell says why an attribute is not known to be right even if it has the expected value.
func (c *comparison) cannotTell(name string, a history.Attribute, stored item.Item) string {
	slack, _ := c.state.Doubts.Slack(name)
	switch {
	case a.Unknown != "":
		return a.Unknown
	case a.IsUntouched():
		return cmp.Or(c.state.Doubts.About(name, stored), slack.Fate.Reason(), otherNames)
	case !a.IsSet && !c.rules.StartsEmpty:
		return earlierTotal
	default:
		return ""
	}
}

// excuse says why an attribute may rightly differ from the expected value.
func (c *comparison) excuse(name string, a history.Attribute, stored item.Item, hasOthers bool) string {
	s, isCounter := c.state, a.Use != history.NoCounter
	slack, hasSlack := s.Doubts.Slack(name)
	switch why := s.Doubts.About(name, stored); {
	case why != "":
		return why
	case hasSlack && isBetween(stored[name], counter.Total(a.Value, slack.Down), counter.Total(a.Value, slack.Up)):
		return slack.Fate.Reason()
	case a.IfExisted && !guard.At(a.By, "").Follows(stored):
		return neededItem
	case s.MayHaveExpired:
		return expired
	case hasOthers && (s.Assumed || isCounter && !a.IsSet):
		return otherNames
	case isCounter && !a.IsSet && c.isOlderThanStream():
		return earlierTotal
	case isCounter && counter.MayBeRounded(stored[name]):
		return rounded
	case isCounter && c.untraceable:
		return editedLetters
	default:
		return c.untraceableWrite(stored)
	}
}

// isOlderThanStream reports whether the table may have had totals before the stream had records. One stack makes both in minutes.
func (c *comparison) isOlderThanStream() bool {
	return c.item.Table.Created.Add(time.Hour).Before(c.Stream.Created())
}

func isBetween(number, low, high item.Value) bool {
	return counter.TypeOf(number) == "N" && low != nil && high != nil && item.Compare(low, number) <= 0 && item.Compare(number, high) <= 0
}
