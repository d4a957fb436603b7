// Package exampletest checks the examples of docs/patterns.md: against tables that a test has worked out by itself, and
// against what the page shows.
package exampletest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/sluicetest"
)

// Object is a record or an item, as JSON would have it.
type Object = map[string]any

// Random gives the same numbers in every run, so that a failure can be repeated.
func Random() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// Minute is the time so many minutes after the start of every workload.
func Minute(minutes int) time.Time { return time.Date(2026, time.March, 1, 0, minutes, 0, 0, time.UTC) }

// Shuffle puts the elements in a random order.
func Shuffle[Element any](random *rand.Rand, elements []Element) {
	random.Shuffle(len(elements), func(i, j int) { elements[i], elements[j] = elements[j], elements[i] })
}

// Run delivers the records without faults, and again under each of two fault seeds. Each result goes to check in a parallel subtest.
func Run(t *testing.T, worker sluicetest.Worker, records []Object, check func(*testing.T, sluicetest.Result)) {
	t.Helper()
	lines := asJSON(t, records)
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("fault seed ", seed), func(t *testing.T) {
			t.Parallel()
			faulty := worker
			faulty.FaultSeed = seed
			result, err := faulty.Run(t.Context(), lines...)
			if err != nil {
				t.Fatal(err)
			}
			if counted := result.Succeeded + len(result.DeadLetters); counted != len(records) {
				t.Errorf("%d of %d records were counted", counted, len(records))
			}
			check(t, result)
		})
	}
}

// Outcome is what a workload must leave.
type Outcome struct {
	// Items are the whole table, in any order.
	Items []Object
	// DeadLetters has the error of each record that fails, by the record's number from 1.
	DeadLetters map[int]string
}

// Check fails the test if the result is another outcome.
func (o Outcome) Check(t *testing.T, result sluicetest.Result) {
	t.Helper()
	var items []string
	for _, item := range result.Items {
		items = append(items, item.String())
	}
	slices.Sort(items)
	want := asJSON(t, o.Items)
	slices.Sort(want)
	if difference := cmp.Diff(want, items); difference != "" {
		t.Errorf("the table (-want +got):\n%s", difference)
	}
	if letters := DeadLetters(result); !maps.Equal(o.DeadLetters, letters) {
		t.Errorf("the dead letters (-want +got):\n%s", cmp.Diff(o.DeadLetters, letters))
	}
}

// DeadLetters gives the result's dead letters as [Outcome] has them.
func DeadLetters(result sluicetest.Result) map[int]string {
	letters := map[int]string{}
	for _, letter := range result.DeadLetters {
		letters[letter.Line] = letter.Error
	}
	return letters
}

func asJSON(t *testing.T, objects []Object) (lines []string) {
	t.Helper()
	for _, object := range objects {
		line, err := json.Marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, string(line))
	}
	return lines
}
