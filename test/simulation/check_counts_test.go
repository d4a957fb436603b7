package simulation

import (
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/model"
)

// checkCounts wants each document counted once, and as failed exactly if a dead letter waits for it.
func (s *simulation) checkCounts(open map[string]bool) {
	want := map[string]jobstatus.Counts{}
	for _, d := range s.documents {
		failed := d.in(open)
		if slices.ContainsFunc(d.ids, func(id string) bool { return open[id] && !s.queued[id] }) {
			s.T.Fatalf("counts: %v counts as failed, and has no dead letter", d)
		}
		// A redelivery after a crash may do better than the attempt that left a letter. A redrive removes such a letter,
		// unless the table refuses its write.
		mayStay := d.flaw == poison || !s.revision.guard && d.flaw != invalid
		if !failed && d.in(s.queued) && !mayStay {
			s.T.Fatalf("counts: %v counts as succeeded, and its dead letter stays: %s", d, d.stillFails)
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
	s.checkJobsProgress()
}

// checkJobsProgress wants a job's progress never to go back, and to reach the number of its documents only with its counts.
// The jobs have no total, so no reader's limit hides a worker that shows too much.
func (s *simulation) checkJobsProgress() {
	documents := map[string]int64{}
	for _, d := range s.documents {
		documents[d.job]++
	}
	for job, all := range documents {
		status, err := s.Status().Status(s.T.Context(), job)
		if !errors.Is(err, jobstatus.ErrNoJob) {
			testbed.Check(s.T, err)
		}
		if status.Processed < s.processed[job] || status.UnderWay > 0 && status.Processed >= all {
			s.T.Fatalf("progress: job %s has shown %d of %d, and now has %+v", job, s.processed[job], all, status)
		}
		s.processed[job] = status.Processed
	}
}

// bounds are the least and the most that a count may be.
type bounds struct{ least, most int64 }

func (b *bounds) add(certain, possible bool) {
	if certain {
		b.least++
	}
	if certain || possible {
		b.most++
	}
}

// checkSkips wants nothing to be skipped unseen. It adds up the jobs, as copies of one document may be in any of them.
func (s *simulation) checkSkips(tables tables, open map[string]bool) {
	var unmatched, byRule, missed, duplicates bounds
	// The first copy of an id that succeeds is a duplicate only if one that failed has kept the id.
	taken := map[string]bool{}
	for _, d := range s.documents {
		if d.in(open) {
			continue
		}
		if d.flaw == invalid {
			duplicates.add(true, true)
			continue
		}
		revisions := s.revisionsOf(d)
		writesNothing := func(r revision) bool { return len(s.writes(d.content, r)) == 0 }
		mayWriteNothing := slices.ContainsFunc(revisions, writesNothing)
		neverWrites := writesNothing(revisions[0]) && writesNothing(revisions[len(revisions)-1])
		if mayWriteNothing && s.mayPassAsDuplicate(d) {
			byRule.add(false, true)
			duplicates.add(false, true)
			continue
		}
		if s.form == routed && d.op != opSkip {
			unmatched.add(neverWrites, mayWriteNothing)
		} else {
			byRule.add(neverWrites, mayWriteNothing)
		}
		if d.condition == model.ExistsSkip {
			missed.add(s.certainlyMissed(tables, d), true)
		}
		if s.hasCopies(d) && !neverWrites {
			doubtful := slices.ContainsFunc(s.documents, func(e *document) bool {
				return e.event == d.event && (e.in(open) && e.flaw != invalid || len(s.revisionsOf(e)) > 1 || e.late() && s.form == coded)
			})
			duplicates.add(taken[d.event] && !doubtful, doubtful)
			taken[d.event] = true
		}
	}
	var got jobstatus.Skips
	for _, job := range jobs {
		status, err := s.Status().Status(s.T.Context(), job)
		if !errors.Is(err, jobstatus.ErrNoJob) {
			testbed.Check(s.T, err)
		}
		got.Unmatched, got.ByRule = got.Unmatched+status.Skipped.Unmatched, got.ByRule+status.Skipped.ByRule
		got.Missed, got.Duplicates = got.Missed+status.Skipped.Missed, got.Duplicates+status.Skipped.Duplicates
	}
	check := func(reason string, count int64, want bounds) {
		if count < want.least || count > want.most {
			s.T.Fatalf("counts: the jobs have %d %s, want from %d to %d", count, reason, want.least, want.most)
		}
	}
	check("unmatched", got.Unmatched, unmatched)
	check("skipped by a rule", got.ByRule, byRule)
	check("missed", got.Missed, missed)
	check("duplicates", got.Duplicates, duplicates)
}

// certainlyMissed reports whether a conditional write's item is missing, with nothing after it that could have removed it.
func (s *simulation) certainlyMissed(tables tables, d *document) bool {
	history := s.history(d.key)
	removed := slices.ContainsFunc(history, func(e *document) bool {
		return e.op == opDelete && (e.rank > d.rank || e.late() || slices.Index(history, e) > slices.Index(history, d))
	})
	return tables[d.key.in(mainTable)] == nil && !removed && d.beforeExpiry == notBegun && !s.hasCopies(d)
}
