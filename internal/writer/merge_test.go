package writer_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

const putsAndMerges = "routes: [{when: {op: put}, writes: [{omit: [op]}]}, {writes: [{write: merge}]}]\n"

func TestCombinedMergesSetAndRemoveIndexKeysInOrder(t *testing.T) {
	indexed := item.Schema{Indexed: []item.KeyAttribute{{Name: "g", Type: "N"}, {Name: "h", Type: "N"}}}
	for want, merges := range map[string][]string{
		`"h":0`:       {`"g":1`, `"g":null`},
		`"g":1,"h":0`: {`"g":null`, `"g":1`},
		`"a":1,"h":0`: {`"g":null`, `"g":null`, `"a":1`},
		`"a":1`:       {`"a":1,"g":null`, `"h":null`},
	} {
		Virtual(t, Options{Pipeline: "write: merge", Schema: indexed}, func(t *testing.T, b *Bed) {
			b.Store(doc(`"g":0,"h":0`))
			before := b.Usage(b.Table).Writes
			for i := range merges {
				merges[i] = doc(merges[i])
			}
			b.Deliver(merges...)
			b.WantItems(doc(want))
			Equal(t, "writes", b.Usage(b.Table).Writes-before, 1)
		})
	}
}

func TestMergesThatAreRefusedTogetherEachGetTheirOwnAnswer(t *testing.T) {
	Virtual(t, Options{Pipeline: "write: merge"}, func(t *testing.T, b *Bed) {
		b.Fail(b.WritesWith("poison"), front.Fault{Code: front.Validation})
		b.Deliver(doc(`"a":1`), doc(`"b":"poison"`), doc(`"c":3`))
		b.WantItems(doc(`"a":1,"c":3`))
		b.WantLetters("rejected")

		// Only the order table may let a merge pass one that has failed.
		Equal(t, "outcomes of one round", firstRound(b, doc(`"a":2`), doc(`"b":"poison"`), doc(`"c":4`)),
			[]change.Outcome{change.Written, change.Rejected, change.Pending})
	})
}

func TestMergeLearnsWhatItsTablesItemsNeed(t *testing.T) {
	Virtual(t, Options{Pipeline: putsAndMerges}, func(t *testing.T, b *Bed) {
		b.Deliver(Many(3, `{"op":"put","pk":"%d","sk":"s"}`)...)
		var calls []int64
		for _, merge := range Many(3, `{"a":1,"pk":"%d","sk":"s"}`) {
			counted := b.Fail(b.Writes, front.Fault{})
			b.Deliver(merge)
			calls = append(calls, counted.Load())
		}
		Equal(t, "the calls of each merge", calls, []int64{2, 1, 1})
	})
}

func TestMergeFindsAnItemThatAnyPipelineOrProgramMade(t *testing.T) {
	Virtual(t, Options{Pipeline: "write: merge"}, func(_ *testing.T, b *Bed) {
		b.Deliver(`{"pk":"merged","sk":"s"}`)
		b.Store(`{"pk":"foreign","sk":"s"}`)
		b.Deploy(putsAndMerges)
		b.Deliver(`{"op":"put","pk":"put","sk":"s"}`)
		var want []string
		for _, key := range []string{"merged", "new", "foreign", "put"} {
			want = append(want, `{"a":1,"pk":"`+key+`","sk":"s"}`)
			b.Deliver(want[len(want)-1])
		}
		slices.Sort(want)
		b.WantItems(want...)
	})
}

func TestRedeliveredMergeThatLaterMergesHavePassedIsNoFailure(t *testing.T) {
	Virtual(t, Options{Pipeline: "write: merge"}, func(_ *testing.T, b *Bed) {
		records := b.Records(doc(`"a":1`), doc(`"a":2`))
		b.Fail(b.Commits, front.Fault{Code: front.Denied})
		b.Process(records)
		b.Calm()
		b.Process(records[:1])
		b.WantItems(doc(`"a":2`))
		b.WantCounts(record.Unassigned, 1, 0)
	})
}

func TestMergesAreCombinedUpToTheLimitOfFields(t *testing.T) {
	fields := func(prefix string, count int) string { return strings.Join(Many(count, `"`+prefix+`%d":1`), ",") }
	// Each merge has the two fields of its key as well.
	for second, want := range map[string]int64{fields("a", 200): 1, fields("b", 198): 1, fields("b", 199): 2} {
		Virtual(t, Options{Pipeline: "write: merge"}, func(t *testing.T, b *Bed) {
			calls := b.Fail(b.Writes, front.Fault{})
			b.Deliver(doc(fields("a", 200)), doc(second))
			Equal(t, "calls", calls.Load(), want)
		})
	}
}

func TestPlainMergeIsNotCombinedWithAnEarlierOneThatMayMiss(t *testing.T) {
	const pipeline = "routes: [{when: {a: 1}, writes: [{write: merge, if: exists}]}, {writes: [{write: merge}]}]"
	Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
		b.Store(doc(`"c":3`))
		calls := b.Fail(func(call front.Call) bool { return b.WritesWith(`{"N":"1"}`)(call) && mentions(`{"N":"2"}`)(call) }, front.Fault{})
		b.Deliver(doc(`"a":1`), doc(`"b":2`))
		Equal(t, "calls that make both", calls.Load(), 0)
		b.WantItems(doc(`"a":1,"b":2,"c":3`))
	})
}
