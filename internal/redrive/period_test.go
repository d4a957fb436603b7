package redrive_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

func arrived(since, until time.Time) redrive.Filter {
	return redrive.Filter{Arrived: record.Period{Since: since, Until: until}}
}

// exhaustHourly makes a dead letter of each document, and returns when each arrived.
func exhaustHourly(b *Bed, documents ...string) (arrivals []time.Time) {
	for _, document := range documents {
		exhaust(b, document)
		time.Sleep(time.Hour)
	}
	for _, letter := range b.Letters() {
		arrivals = append(arrivals, letter.Source.Arrival)
	}
	slices.SortFunc(arrivals, time.Time.Compare)
	return arrivals
}

func TestPeriodHasItsStartAndNotItsEnd(t *testing.T) {
	for _, fromFile := range []bool{false, true} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			documents := Many(3, many)
			arrivals := exhaustHourly(b, documents...)
			pass := redrive.Redrive{Filter: arrived(arrivals[1], arrivals[2])}
			if fromFile {
				var lines []string
				for _, letter := range b.Letters() {
					lines = append(lines, string(Must(letter.Editable())(t)))
				}
				pass.Mended = Lines(lines...)
			}
			result := run(b, pass)
			Equal(t, "redriven, and not chosen", []int{result.Redriven, result.Filtered}, []int{1, 2})
			b.WantItems(documents[1])
			b.WantCounts("j", 1, 2)
		})
	}
}

func TestPeriodLeavesOutAnEarlierLetterAsAnIdDoes(t *testing.T) {
	for _, byID := range []bool{true, false} {
		Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
			arrivals := exhaustHourly(b, doc(`"a":1`), doc(`"a":2`))
			filter := arrived(arrivals[1], time.Time{})
			for _, letter := range b.Letters() {
				if byID && letter.Source.Arrival.Equal(arrivals[1]) {
					filter = redrive.Filter{IDs: []string{letter.ID}}
				}
			}
			Equal(t, "later letters redriven", run(b, redrive.Redrive{Filter: filter}).Redriven, 1)
			Equal(t, "earlier letters that conflict", run(b, redrive.Redrive{}).StillFailing, 1)
			b.WantItems(doc(`"a":2`))
		})
	}
}

func TestPeriodTakesABatchOnlyIfAllOfItArrivedInIt(t *testing.T) {
	Virtual(t, Options{Pipeline: deletes}, func(t *testing.T, b *Bed) {
		documents := Many(4, many)
		abandon(b, documents[0])
		time.Sleep(61 * day) // That batch is now too old to redrive, which is no concern of a redrive that does not choose it.
		straddling := b.Records(documents[1])
		time.Sleep(time.Minute)
		since := time.Now()
		Check(t, emulator.Abandon(t.Context(), b.Deployment, append(straddling, b.Records(documents[2])...)))
		abandon(b, documents[3])

		result := run(b, redrive.Redrive{Filter: arrived(since, time.Time{})})
		Equal(t, "batches", result.Batches, redrive.Batches{Redriven: 1, Records: 1, OutOfRange: 2})
		Contains(t, strings.Join(result.Warnings, ""),
			"only 1 of its 2 records; --since=2000-03-02T00:00:00Z --until=2000-03-02T00:01:01Z has them all")
		b.WantItems(documents[3])

		run(b, redrive.Redrive{Filter: arrived(since.Add(-time.Minute), since.Add(time.Second))})
		b.WantItems(documents[1:]...)
	})
}
