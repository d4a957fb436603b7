package redrive

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/record"
)

// Filter chooses dead letters. An empty field matches all.
type Filter struct {
	Job, Reason string
	// Cause is an id from a report.
	Cause string
	IDs   []string
	// Arrived is when their records arrived on the stream.
	Arrived record.Period
}

// CoversBucket reports whether the filter can choose abandoned batches, which have no reason, cause or letter's id.
func (f Filter) CoversBucket() bool { return f.Reason == "" && f.Cause == "" && len(f.IDs) == 0 }

func (f Filter) matches(letter *dlq.ReceivedLetter) bool {
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	named := len(f.IDs) == 0 || slices.Contains(f.IDs, letter.ID)
	return named && f.hasArrivalOf(letter.Source.Position) &&
		is(f.Job, letter.Job) && is(f.Reason, letter.Reason) && is(f.Cause, letter.Cause)
}

// hasArrivalOf goes by whole milliseconds, as a failure's id does. So a filter chooses the letters that a report has counted.
func (f Filter) hasArrivalOf(p record.Position) bool {
	return f.Arrived.IsZero() || f.Arrived.Contains(p.Arrival.Truncate(time.Millisecond))
}

// Untouched is what a command left as it was.
type Untouched struct {
	// Filtered letters are outside the filter. Foreign messages are not dead letters.
	Filtered int `json:"filtered"`
	Foreign  int `json:"foreign"`
	// Unseen is about how many messages another reader has, or lie beyond what one run can receive.
	// It is zero only on evidence that no letter which waits for a redrive is among them.
	Unseen int `json:"unseen"`
}

// choose returns the candidates that match, in the order of the stream.
func (f Filter) choose(received *dlq.Received, candidates map[string]*dlq.ReceivedLetter) (chosen []*dlq.ReceivedLetter, _ Untouched) {
	for _, letter := range candidates {
		if f.matches(letter) {
			chosen = append(chosen, letter)
		}
	}
	sortByPosition(chosen, func(letter *dlq.ReceivedLetter) record.Position { return letter.Source.Position })
	return chosen, Untouched{Filtered: len(received.Letters) - len(chosen), Foreign: received.Foreign, Unseen: received.Unseen}
}

// sortByPosition keeps each shard's order, and interleaves shards by arrival. Arrival times can step
// back within a shard, so one sort by Position.Compare could swap two of its letters.
func sortByPosition[T comparable](values []T, positionOf func(T) record.Position) {
	// The sort is stable because batches that end in one unpacked aggregate have one position. The bucket lists them by time.
	slices.SortStableFunc(values, func(a, b T) int {
		p, q := positionOf(a), positionOf(b)
		return cmp.Or(compareShards(p, q), p.Compare(q))
	})
	latest := make(map[T]time.Time, len(values))
	for i, value := range values {
		p, before := positionOf(value), values[max(i-1, 0)]
		latest[value] = p.Arrival
		if compareShards(positionOf(before), p) == 0 && latest[before].After(p.Arrival) {
			latest[value] = latest[before]
		}
	}
	slices.SortStableFunc(values, func(a, b T) int {
		return cmp.Or(latest[a].Compare(latest[b]), positionOf(a).CompareSequence(positionOf(b)))
	})
}

func compareShards(p, q record.Position) int {
	return cmp.Or(cmp.Compare(p.Stream, q.Stream), cmp.Compare(p.Shard, q.Shard))
}
