package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
)

// checkCountersLeadCounts holds after every step: no document counts as succeeded before its adds are in the table.
func (s *simulation) checkCountersLeadCounts() {
	if !s.counters {
		return
	}
	totals, withoutAdds := s.readTable(s.totals), map[string]int64{}
	for _, d := range s.documents {
		if d.delivered && (d.kind == deletion || d.kind == skipped || d.kind == tally) {
			withoutAdds[d.job]++
		}
	}
	for _, job := range jobs {
		text, _ := item.ScalarText(totals[key{"job " + job, "total"}]["sum"])
		added, _ := strconv.ParseInt(text, 10, 64)
		if succeeded := s.Counts(job).Succeeded; succeeded-withoutAdds[job] > added {
			s.T.Fatalf("counters: job %s has %d succeeded, of which %d add nothing, and its counter has %d", job, succeeded, withoutAdds[job], added)
		}
	}
}

// checkCounters wants each total to be the sum over the documents that count as succeeded, and those whose
// failure says that it holds them.
func (s *simulation) checkCounters(open map[string]jobstatus.Failure) {
	if !s.counters {
		return
	}
	cents, high, keys, events, unsure := map[string]int{}, map[string]int{}, map[string]*item.Set{}, map[string]int{}, false
	// A redrive that is killed can leave the max and the union of a document that goes on to fail.
	perhaps := map[string]bool{}
	for _, d := range s.documents {
		failure, failed := d.failure(open)
		holds := func(name string) bool {
			return !failed || slices.Contains(failure.Added.Counters, counter.Name(change.Target{Table: s.totals, Key: item.Key{Partition: name, Sort: "total"}}))
		}
		switch d.kind {
		case tally:
			events[d.event], unsure = d.cents, unsure || failed
		// A write that the table would refuse succeeds if a later one stands for it.
		case write, poison:
			if holds("job " + d.job) {
				cents["job "+d.job] += 100
			}
			if !holds(d.counter) {
				perhaps[d.counter] = perhaps[d.counter] || s.redriveCutShort
				continue
			}
			if keys[d.counter] == nil {
				keys[d.counter] = new(item.Set)
			}
			cents[d.counter], high[d.counter] = cents[d.counter]+d.cents, max(high[d.counter], d.rank)
			keys[d.counter].Add(item.String(d.key.sk))
		default:
		}
	}
	for _, amount := range events {
		cents["events"] += amount
	}
	totals := s.readTable(s.totals)
	for k := range totals {
		cents[k.pk] += 0
	}
	for name, want := range cents {
		stored := totals[key{name, "total"}]
		if name == "events" && unsure || item.Text(stored["sum"]) != "" && want == 0 {
			continue
		}
		if !item.Equal(cmp.Or(stored["sum"], item.Number("0")), item.Number(fmt.Sprint(want, "e-2"))) {
			s.T.Fatalf("counters: %s has %v, want %d cents", name, item.Plain(stored["sum"]), want)
		}
		if keys[name] != nil && !perhaps[name] && (!item.Equal(stored["high"], item.Number(strconv.Itoa(high[name]))) || !item.Equal(stored["keys"], keys[name].Value())) {
			s.T.Fatalf("counters: %s has the max %v and the set %v, want %d and %v", name, item.Plain(stored["high"]), item.Plain(stored["keys"]), high[name], item.Plain(keys[name].Value()))
		}
	}
}
