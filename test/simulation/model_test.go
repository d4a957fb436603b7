package simulation

import (
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed"
)

func (s *simulation) readTable(name string) map[key]item.Item {
	table := map[key]item.Item{}
	for _, stored := range testbed.Must(s.DynamoDB.Scan(s.T.Context(), &dynamodb.ScanInput{TableName: &name}))(s.T).Items {
		table[key{item.Text(stored["pk"]), item.Text(stored["sk"])}] = stored
	}
	return table
}

func (s *simulation) readQueue() map[string]bool {
	queued := map[string]bool{}
	for _, letter := range s.Letters() {
		queued[letter.ID] = true
	}
	return queued
}

func rankOf(stored item.Item) int {
	text, _ := item.ScalarText(stored["rank"])
	rank, err := strconv.Atoi(text)
	if err != nil {
		return -1
	}
	return rank
}

// history is the writes and deletes of one item, in the order in which they count.
func (s *simulation) history(k key, also ...kind) []*document {
	history := slices.DeleteFunc(slices.Clone(s.documents), func(d *document) bool {
		return d.key != k || d.kind != write && d.kind != deletion && !slices.Contains(also, d.kind)
	})
	slices.SortFunc(history, func(a, b *document) int { return a.rank - b.rank })
	return history
}

// reflects reports whether the stored item shows a document, or a later one that stands for it.
func (s *simulation) reflects(stored item.Item, d *document) bool {
	switch d.kind {
	case skipped, tally:
		return true
	case invalid, breaking:
		return false
	default:
	}
	history := s.history(d.key)
	// A delete's tombstone stands for earlier writes even while the delete itself is a dead letter.
	replaced := slices.ContainsFunc(history, func(e *document) bool {
		return e.rank > d.rank && (e.kind == deletion && e.delivered || !e.merge && stored[e.field()] != nil)
	})
	if d.kind == deletion {
		return replaced || d.kept || !slices.ContainsFunc(history, func(e *document) bool { return e.rank < d.rank && stored[e.field()] != nil })
	}
	return replaced || stored[d.field()] != nil
}

// checkNothingLost holds after every step: what is checkpointed is applied, superseded, parked or dead-lettered.
func (s *simulation) checkNothingLost() {
	table, parked := s.readTable(s.Table), s.readParked()
	for _, d := range s.documents {
		// Unguarded, a redelivery takes the table back for a while.
		if d.copies > 0 || d.in(s.queued) || d.in(parked) || s.reflects(table[d.key], d) || s.mode == unguarded && d.kind != invalid {
			continue
		}
		if s.queued = s.readQueue(); !d.in(s.queued) {
			s.T.Fatalf("lost: %v is checkpointed, and neither in the table nor in the queue; the item has rank %d", d, rankOf(table[d.key]))
		}
	}
	s.checkNothingReturns(table)
	s.checkNoMergePassesParked(table, parked)
}

// checkNothingReturns holds after every step too: once a delete has removed an item, nothing older is seen again.
func (s *simulation) checkNothingReturns(table map[key]item.Item) {
	for _, k := range s.keys {
		rank := rankOf(table[k])
		if rank >= 0 && rank < s.highest[k] && s.mode != unguarded {
			s.T.Fatalf("backwards: %v has gone from %d to %d", k, s.highest[k], rank)
		}
		// An item that was there and is gone has been deleted, by a delete that is later than what it held.
		if before, seen := s.highest[k]; rank < 0 && seen && s.present[k] {
			s.highest[k] = before + 1
		}
		if s.present[k] = rank >= 0; rank >= 0 {
			s.highest[k] = rank
		}
	}
}

// checkTables compares the final tables with the documents applied one by one. A document that is
// still a dead letter may or may not have been applied, because a failed call can take effect.
func (s *simulation) checkTables() {
	main := s.readTable(s.Table)
	for _, k := range s.keys {
		s.checkItem(k, main[k], s.history(k), func(d *document) bool { return d.merge && d.kind != deletion })
	}
	if s.form == flat {
		return
	}
	// The second table takes what the first refuses.
	copies := s.readTable(s.copies)
	for _, k := range s.keys {
		s.checkItem(k, copies[k], s.history(k, poison), func(*document) bool { return false })
	}
}

func (s *simulation) checkItem(k key, stored item.Item, history []*document, merges func(*document) bool) {
	var required, allowed []*document
	for i, d := range history {
		// A put or delete that was given up on may have stood for this one.
		kept := slices.ContainsFunc(history[i:], func(e *document) bool { return e.kept })
		dead := d.in(s.queued) && s.mode == unguarded
		if d.in(s.queued) && d.kind != poison && !dead {
			s.T.Fatalf("table: %v is good, and still a dead letter after a redrive", d)
		}
		if !merges(d) {
			if required = nil; !dead && !kept {
				allowed = nil
			}
		}
		if d.kind != deletion {
			if allowed = append(allowed, d); !dead {
				required = append(required, d)
			}
		}
	}
	for _, d := range required {
		if stored[d.field()] == nil {
			s.T.Fatalf("table: %v is missing; the item has rank %d", d, rankOf(stored))
		}
	}
	latest := -1
	for _, d := range s.documents {
		if d.key == k && stored[d.field()] != nil {
			if latest = max(latest, d.rank); !slices.Contains(allowed, d) {
				s.T.Fatalf("table: %v should be gone", d)
			}
		}
	}
	if rankOf(stored) != latest {
		s.T.Fatalf("table: %v has the shared field of %d, and its latest write is %d", k, rankOf(stored), latest)
	}
}

// openFailures reads the failures that count against their jobs, by id.
func (s *simulation) openFailures() map[string]jobstatus.Failure {
	open := map[string]jobstatus.Failure{}
	for _, job := range append([]string{record.Unassigned}, jobs...) {
		for failure, err := range s.Status().Failures(s.T.Context(), job) {
			if testbed.Check(s.T, err); failure.Resolution == jobstatus.Open {
				open[failure.ID] = failure
			}
		}
	}
	return open
}

func (d *document) failure(open map[string]jobstatus.Failure) (jobstatus.Failure, bool) {
	for _, id := range d.ids {
		if failure, failed := open[id]; failed {
			return failure, true
		}
	}
	return jobstatus.Failure{}, false
}

// checkCounts wants each document counted once, and as failed exactly if a dead letter waits for it.
func (s *simulation) checkCounts() map[string]jobstatus.Failure {
	open, want := s.openFailures(), map[string]jobstatus.Counts{}
	for _, d := range s.documents {
		failure, failed := d.failure(open)
		// A redelivery after a crash may do better than the attempt that left a letter.
		stray := d.in(s.queued) && (d.kind == poison || s.mode == unguarded && d.kind != invalid)
		if failed && !s.queued[failure.ID] || !failed && d.in(s.queued) && !stray {
			s.T.Fatalf("counts: %v is an open failure: %t, and in the queue: %t", d, failed, d.in(s.queued))
		}
		counts := want[d.job]
		if failed {
			counts.Failed++
		} else {
			counts.Succeeded++
		}
		want[d.job] = counts
	}
	for job, counts := range want {
		if got := s.Counts(job); got != counts {
			s.T.Fatalf("counts: job %s has %+v, want %+v", job, got, counts)
		}
	}
	return open
}
