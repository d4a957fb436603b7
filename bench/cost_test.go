package main

import (
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
)

// A change that adds a call or a unit to a batch fails here, until the page says so.
func TestCostPageHasWhatABatchCosts(t *testing.T) {
	text := read(t, "../docs/"+costPage)
	start, end, err := findTable(text, costHeading)
	Check(t, err)
	virtually(t, "every row", func(t *testing.T, with siteMaker) {
		Equal(t, "the table", Must(batchCostsOn(t.Context(), with))(t).String(), text[start:end])
	})
}

func TestSlowBatchIsBilledAsAQuickOne(t *testing.T) {
	virtually(t, "puts", func(t *testing.T, with siteMaker) {
		slow := guarded
		slow.pipeline = "{rate: 5, park_after: off}"
		w := workload{shards: 1, records: 40, batch: 20, keys: distinct, conditions: conditions{NoProgress: true}}
		got := Must(w.billOf(t.Context(), with, slow))(t)
		Equal(t, "calls and status units", []int{got.Calls, got.statusWrites}, []int{22, 4})
		w.conditions.NoProgress = false
		Equal(t, "progress costs more", Must(w.billOf(t.Context(), with, slow))(t).statusWrites > 4, true)
	})
}
