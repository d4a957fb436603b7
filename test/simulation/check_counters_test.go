package simulation

import (
	"reflect"
	"slices"

	"github.com/sluice/sluice/test/internal/model"
)

// updatesOf is a document's updates under a revision.
func (s *simulation) updatesOf(d *document, r revision) []model.Write {
	return slices.DeleteFunc(s.writes(d.content, r), func(w model.Write) bool { return w.Kind != model.Update })
}

// everyUpdateOf is a document's updates under whichever revision has them.
func (s *simulation) everyUpdateOf(d *document) []model.Write {
	return s.updatesOf(d, revision{updates: true})
}

func (s *simulation) checkAddsAreMadeOnce(tables tables) {
	if !s.counters && !s.sharedItems {
		return
	}
	for _, d := range s.documents {
		for _, w := range s.everyUpdateOf(d) {
			if times := d.digit.in(tables[w.Key]); times > 1 {
				s.T.Fatalf("counters: %v has been added to %v %d times", d, w.Key, times)
			}
		}
	}
}

// owesNothing reports whether a document may count as succeeded, as far as its adds go.
func (s *simulation) owesNothing(tables tables, d *document) bool {
	missing := func(w model.Write) bool { return !s.shows(tables[w.Key], d, w) }
	complete := func(r revision) bool { return !slices.ContainsFunc(s.updatesOf(d, r), missing) }
	return s.hasCopies(d) || slices.ContainsFunc(s.revisionsOf(d), complete)
}

// checkAddsLeadCounts wants no document to count as succeeded before its adds are in the tables.
func (s *simulation) checkAddsLeadCounts(tables tables) {
	if !s.counters && !s.sharedItems {
		return
	}
	most := map[string]int64{}
	for _, d := range s.documents {
		if d.deliveredAt > 0 && (d.flaw != invalid || s.mayPassAsDuplicate(d)) && s.owesNothing(tables, d) {
			most[d.job]++
		}
	}
	for _, job := range jobs {
		if succeeded := s.Counts(job).Succeeded; succeeded > most[job] {
			s.T.Fatalf("counters: job %s has %d succeeded, and only %d of its documents have all their adds made", job, succeeded, most[job])
		}
	}
}

// checkAddsFollowOutcomes applies after a redrive, while the broken total still refuses its adds. A document that has
// succeeded has all its adds made. One that has failed has none, unless it failed for the broken total.
func (s *simulation) checkAddsFollowOutcomes(tables tables, open map[string]bool) {
	for _, d := range s.documents {
		made := slices.ContainsFunc(s.everyUpdateOf(d), func(w model.Write) bool { return d.digit.in(tables[w.Key]) > 0 })
		switch failed := d.in(open); {
		case !failed && !s.owesNothing(tables, d):
			s.T.Fatalf("counters: %v has succeeded, and an add of it is missing", d)
		case failed && made && d.total != brokenTotal && !s.hasCopies(d):
			s.T.Fatalf("counters: %v has failed, and an add of it is made", d)
		}
	}
}

// checkTotals wants each total to be what the model makes of the updates whose digits it shows. Whether those are the
// right ones is for the oracle to say.
func (s *simulation) checkTotals(tables tables) {
	if !s.counters {
		return
	}
	want, added := model.New(), map[*content]bool{}
	want.Items[total(brokenTotal)] = model.Item{"sum": model.Number(0)}
	if broken, isText := tables[total(brokenTotal)]["sum"].(model.Text); isText {
		want.Items[total(brokenTotal)]["sum"] = broken
	}
	for _, d := range s.documents {
		for _, w := range s.everyUpdateOf(d) {
			if w.Key.Table == totalsTable && !added[d.content] && d.digit.in(tables[w.Key]) > 0 {
				want.Apply(model.Document{Writes: []model.Write{w}})
			}
		}
		added[d.content] = true
	}
	for k := range tables {
		if k.Table == totalsTable && !reflect.DeepEqual(tables[k], want.Items[k]) {
			s.T.Fatalf("counters: %s is %v, want %v", k.Partition, tables[k], want.Items[k])
		}
	}
}
