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
