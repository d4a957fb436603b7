package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
)

func read(t *testing.T, file string) string {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestPublishingThePagesOwnTablesChangesNeitherItNorItsChart(t *testing.T) {
	text, dir := read(t, "../docs/performance.md"), t.TempDir()
	file := filepath.Join(dir, "page.md")
	if err := os.WriteFile(file, []byte(strings.ReplaceAll(text, "\n| Sluice", "\n| Stale")), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, p := range parts {
		if p.name == costHeading {
			continue
		}
		start, end, err := findTable(text, p.name)
		if err == nil {
			err = publish(file, p.name, parseTable(text[start:end]))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	Equal(t, "the page", read(t, file), text)
	Equal(t, "the chart", read(t, filepath.Join(dir, "page.svg")), read(t, "../docs/performance.svg"))
}

func TestWrongItemsAreThoseMissingOrWithOtherCents(t *testing.T) {
	twoItems := func() func(int) item.Key { return func(n int) item.Key { return distinct()(n % 2) } }
	holding := func(cents string) []item.Item {
		return []item.Item{{"pk": item.String("item-0"), "sk": item.String("state"), "cents": item.Number(cents)}}
	}
	puts, adds := workload{shards: 2, records: 2, keys: twoItems}, workload{shards: 2, records: 2, keys: twoItems, counts: true}
	got := []int{puts.wrong(holding("3"), nil), puts.wrong(holding("1"), nil), adds.wrong(holding("4"), nil), adds.wrong(holding("3"), nil)}
	Equal(t, "wrong items", got, []int{1, 2, 1, 2})
}

func TestOnlyAWriteDuringATransactionOnItsItemConflicts(t *testing.T) {
	c, now := newConflicts(), time.Now()
	call := func(operation, key string, after time.Duration) int {
		c.note(front.Call{Operation: operation, Actions: []front.Action{{Table: targetTable, Partition: key, Units: 1}}}, now.Add(after))
		return c.total()
	}
	got := []int{
		call("UpdateItem", "a", 0),
		call("TransactWriteItems", "a", 0),
		call("UpdateItem", "b", 0),
		call("UpdateItem", "a", latency/2),
		call("UpdateItem", "a", latency),
	}
	Equal(t, "conflicts so far", got, []int{0, 0, 0, 1, 1})
}

func TestEachMemoryCaseHasAPipelineThatCompiles(t *testing.T) {
	for _, c := range memoryCases {
		if _, err := pipeline.Parse([]byte(c.pipeline), ""); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}
