package redrive_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const everyKind = NoHold + `routes:
- {when: {op: put}, writes: [{omit: [op, jobId]}]}
- {when: {op: ranked}, writes: [{version: v, omit: [op, jobId]}]}
- {when: {op: replace}, writes: [{if: exists, omit: [op, jobId]}]}
- {when: {op: merge}, writes: [{write: merge, omit: [op, jobId]}]}
- {when: {op: amend}, writes: [{write: merge, if: exists, omit: [op, jobId]}]}
- {when: {op: delete}, writes: [{write: delete}]}
- {when: {op: update}, writes: [{write: update, pick: [pk, sk, a, owner], add: {n: 1}}]}
`

// writes makes a document of each text, such as `put "a":1`.
func writes(texts ...string) (documents []string) {
	for _, text := range texts {
		op, fields, _ := strings.Cut(text, " ")
		documents = append(documents, doc(strings.TrimSuffix(`"op":"`+op+`",`+fields, ",")))
	}
	return documents
}

func TestOperatorDecidesALateWriteThatCannotBePlacedExactly(t *testing.T) {
	const gone, refused = "gone", "refused"
	for _, test := range []struct {
		before, late      string
		later             []string
		why               string
		kept, overwritten string
	}{
		{`put "a":1`, `delete`, []string{`replace "a":2`}, "a put with if: exists has replaced the item since", `"a":2`, gone},
		{`put "a":1`, `delete`, []string{`replace "a":2`, `update`}, "the item holds counters", `"a":2,"n":1`, refused},
		{`put "a":1`, `delete`, []string{`merge "b":2`}, `a (stored "1", here absent)`, `"a":1,"b":2`, gone},
		{`put "owner":"ann"`, `merge "owner":null`, []string{`merge "b":2`}, `owner (stored "ann", here absent)`, `"b":2,"owner":"ann"`, `"b":2`},
		{`put`, `merge "owner":"ann"`, []string{`merge "b":2`}, `owner (stored absent, here "ann")`, `"b":2`, `"b":2,"owner":"ann"`},
		{`put "a":0`, `merge "a":1,"n":1`, []string{`update`, `merge "a":1`}, `n (stored "1", here "1")`, `"a":1,"n":1`, `"a":1,"n":1`},
		{`put "a":0`, `merge "a":1,"owner":null`, []string{`update "owner":"bob"`}, "owner (stored", `"a":1,"n":1,"owner":"bob"`, `"a":1,"n":1`},
	} {
		for choice, want := range map[change.OnConflict]string{change.Keep: test.kept, change.Overwrite: test.overwritten} {
			Virtual(t, Options{Pipeline: everyKind, Schema: indexedByOwner}, func(t *testing.T, b *Bed) {
				b.Deliver(writes(test.before)...)
				exhaust(b, writes(test.late)...)
				b.Deliver(writes(test.later...)...)
				before := b.Items()
				Contains(t, whyNot(b, redrive.Redrive{}), test.why)
				b.WantItems(before...)
				Equal(t, "it is refused still", whyNot(b, redrive.Redrive{OnConflict: choice}) != "", want == refused)
				switch want {
				case gone:
					b.WantItems()
				case refused:
					b.WantItems(before...)
				default:
					wantBasket(b, want)
				}
			})
		}
	}
}

func TestLatePutWithAVersionGoesBeneathALaterMergeAndKeepsItsRank(t *testing.T) {
	Virtual(t, Options{Pipeline: everyKind}, func(t *testing.T, b *Bed) {
		b.Deliver(writes(`ranked "v":1`)...)
		exhaust(b, writes(`ranked "v":3`)...)
		b.Deliver(writes(`amend "carrier":"ups"`)...)
		Contains(t, whyNot(b, redrive.Redrive{}), `v (stored "1", here "3")`)
		run(b, redrive.Redrive{OnConflict: change.Overwrite})
		b.Deliver(writes(`ranked "v":2`)...)
		b.WantItems(`{"carrier":"ups","pk":"a","sk":"s","v":3}`)
	})
}

func TestLaterWriteWithNoVersionSupersedesOnlyTheLettersBeforeIt(t *testing.T) {
	Virtual(t, Options{Pipeline: everyKind}, func(t *testing.T, b *Bed) {
		exhaust(b, writes(`ranked "v":5`)...)
		b.Deliver(writes(`put "a":1`)...)
		exhaust(b, writes(`ranked "v":1`)...)
		Equal(t, "warnings", run(b, redrive.Redrive{}).Warnings, nil)
		b.WantItems(`{"pk":"a","sk":"s","v":1}`)
	})
}

func TestRedriveOfAHigherVersionWarnsOnlyIfSomeWritesHaveNone(t *testing.T) {
	for pipeline, doubtful := range map[string]int{everyKind: 1, NoHold + "version: v\nomit: [op, jobId]": 0} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			exhaust(b, writes(`ranked "v":5`)...)
			b.Deliver(writes(`ranked "v":1`)...)
			Equal(t, "doubtful items", run(b, redrive.Redrive{}).Doubtful, doubtful)
			b.WantItems(`{"pk":"a","sk":"s","v":5}`)
		})
	}
}

func TestLateMergeIsSupersededByThePutOfAPipelineThatRanInBetween(t *testing.T) {
	Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"a":1`))
		b.Deploy(NoHold)
		b.Deliver(doc(`"b":2`))
		b.Deploy(merges)
		b.Deliver(doc(`"c":3`))
		Equal(t, "still failing", whyNot(b, redrive.Redrive{}), "")
		b.WantItems(doc(`"b":2,"c":3`))
	})
}

func TestLateUpdateSaysWhenOthersUseItsCounterInAnotherWay(t *testing.T) {
	const pipeline = `routes:
- {when: {op: add}, writes: [{write: update, pick: [pk, sk], add: {n: "{n}"}}]}
- {when: {op: reset}, writes: [{write: update, pick: [pk, sk, n], add: {m: 0}}]}
- {when: {op: max}, writes: [{write: update, pick: [pk, sk], max: {n: "{n}"}}]}`
	for _, test := range []struct{ before, late, later, total, warning string }{
		{`add "n":10`, `reset "n":0`, `add "n":5`, "15", "which were kept"},
		{`add "n":0`, `reset "n":5`, `add "n":5`, "5", "which were kept"},
		{`add "n":10`, `add "n":3`, `reset "n":0`, "3", "their order may matter"},
		{`add "n":10`, `add "n":3`, `max "n":50`, "53", "their order may matter"},
		{`reset "n":10`, `add "n":3`, `add "n":5`, "18", ""},
	} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			b.Deliver(writes(test.before)...)
			abandon(b, writes(test.late)...)
			b.Deliver(writes(test.later)...)
			warnings := strings.Join(run(b, redrive.Redrive{}).Warnings, "")
			Contains(t, warnings+b.Items()[0], test.warning, `"n":`+test.total+",")
			Equal(t, "it warns", warnings != "", test.warning != "")
		})
	}
}

func TestConflictShowsItsFirstFiveAttributes(t *testing.T) {
	fields := func(count, value int) string { return strings.Join(Many(count, fmt.Sprintf(`"f%%d":%d`, value)), ",") }
	for count, ending := range map[int]string{5: `f4 (stored "2", here "1")` + "\n", 7: `f4 (stored "2", here "1"), 2 more` + "\n"} {
		Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(fields(count, 1)))
			b.Deliver(doc(fields(count, 2)))
			Contains(t, whyNot(b, redrive.Redrive{}), ending)
		})
	}
}

func TestLateWriteIsComparedAgainIfTheWorkerWritesMeanwhile(t *testing.T) {
	for races, want := range map[int]string{2: "", 100: "the item kept changing"} {
		Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"late":1`))
			b.Deliver(doc(`"a":0`))
			raced := 0
			b.Fail(func(call front.Call) bool {
				if b.WritesWith(`"late"`)(call) && raced < races {
					raced++
					b.Deliver(doc(fmt.Sprintf(`"a":%d`, raced)))
				}
				return false
			}, front.Fault{})
			why := whyNot(b, redrive.Redrive{})
			Contains(t, why, want)
			Equal(t, "it is applied, and has no failure", []bool{strings.Contains(b.Items()[0], "late"), why == ""}, []bool{want == "", want == ""})
		})
	}
}

func TestLateMergesAndAPutAfterThemKeepTheirOrder(t *testing.T) {
	Virtual(t, Options{Pipeline: everyKind}, func(t *testing.T, b *Bed) {
		b.Deliver(writes(`put "a":0`)...)
		exhaust(b, writes(`merge "b":1`)...)
		b.Deliver(writes(`merge "c":1`)...)
		exhaust(b, writes(`replace "d":1`)...)
		Equal(t, "still failing", whyNot(b, redrive.Redrive{}), "")
		wantBasket(b, `"d":1`)
	})
}

func TestLateConditionalMergeSaysWhenItsItemMayBeYounger(t *testing.T) {
	for first, doubtful := range map[string]int{`put "a":1`: 0, `update "a":1`: 0, `delete`: 1} {
		Virtual(t, Options{Pipeline: everyKind}, func(t *testing.T, b *Bed) {
			b.Deliver(writes(first)...)
			exhaust(b, writes(`amend "b":1`)...)
			b.Deliver(writes(`update`)...)
			Equal(t, "doubtful items after "+first, run(b, redrive.Redrive{}).Doubtful, doubtful)
		})
	}
}

func TestLateUpdateRemovesAnIndexKeyThatAnEarlierWriteSet(t *testing.T) {
	Virtual(t, Options{Pipeline: owners, Schema: indexedByOwner}, func(t *testing.T, b *Bed) {
		b.Deliver(doc(`"owner":"ann"`))
		exhaust(b, doc(`"owner":null`))
		Equal(t, "warnings", run(b, redrive.Redrive{}).Warnings, nil)
		wantBasket(b, `"n":2`)
	})
}

func TestEachDoubtIsToldOnceAndAWarningNamesAHundredItems(t *testing.T) {
	const pipeline = NoHold + `routes:
- {when: {op: merge}, writes: [{write: merge}]}
- writes: [{set: {pk: b, sk: s}, pick: [jobId]}, {write: update, pick: [pk, sk], add: {n: 1}}]`
	for items, ending := range map[int]string{100: `" in `, 103: ", and 3 more"} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			exhaust(b, append(Many(items, many), Many(items, many)...)...)
			b.Deliver(Many(items, `{"op":"merge","pk":"%d","sk":"s"}`)...)
			told := 0
			result := run(b, redrive.Redrive{Doubting: func(change.Doubt) { told++ }})
			Equal(t, "doubts told, doubtful items, and items named",
				[]int{told, result.Doubtful, strings.Count(result.Warnings[0], b.Table)}, []int{items, items, 100})
			Equal(t, "it says that there are more", strings.HasSuffix(result.Warnings[0], " more"), items > 100)
			Contains(t, result.Warnings[0], ending)
		})
	}
}

func TestLateWriteThatCannotBeComparedStaysInTheQueueAndChangesNothing(t *testing.T) {
	readsTarget := func(b *Bed) func(front.Call) bool {
		return func(call front.Call) bool { return call.Operation == "GetItem" && call.Actions[0].Table == b.Table }
	}
	movesStart := func(b *Bed) func(front.Call) bool {
		return func(call front.Call) bool {
			return b.Writes(call) && !bytes.Contains(call.Body, []byte("_sluiceMerged"))
		}
	}
	for late, failing := range map[string]func(*Bed) func(front.Call) bool{`ranked "v":2`: readsTarget, `merge "a":1`: movesStart} {
		Virtual(t, Options{Pipeline: everyKind}, func(t *testing.T, b *Bed) {
			exhaust(b, writes(late)...)
			b.Deliver(writes(`merge "b":2`)...)
			b.Fail(failing(b), front.Fault{Code: front.ServerError})
			Contains(t, whyNot(b, redrive.Redrive{}), "InternalServerError")
			b.Calm()
			b.WantItems(`{"b":2,"pk":"a","sk":"s"}`)
		})
	}
}

func TestHigherVersionThatBringsADeletedItemBackSaysSo(t *testing.T) {
	const pipeline = everyKind + `- {when: {op: rankedDelete}, writes: [{write: delete, version: v}]}`
	Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
		exhaust(b, writes(`ranked "v":2`)...)
		b.Deliver(writes(`rankedDelete "v":1`)...)
		Contains(t, strings.Join(run(b, redrive.Redrive{}).Warnings, ""), "may have replaced a later one that had a lower version")
		b.WantItems(`{"pk":"a","sk":"s","v":2}`)
	})
}

func TestLateWriteThatIsExactGivesNoWarning(t *testing.T) {
	for _, test := range []struct {
		late, later []string
		want        string
	}{
		{[]string{`replace "a":1`}, nil, `"a":1`},
		{[]string{`put "a":1`}, []string{`replace "a":2`}, `"a":2`},
		{[]string{`merge "a":1`}, []string{`replace "a":2`}, `"a":2`},
		{[]string{`merge "b":1`, `merge "b":2`}, []string{`merge "b":2`}, `"a":0,"b":2`},
		{[]string{`merge "b":1`, `merge "b":2`}, []string{`merge "c":3`}, `"a":0,"b":2,"c":3`},
		{[]string{`merge "b":1`, `delete`, `put "a":1`}, []string{`put "a":2`}, `"a":2`},
	} {
		Virtual(t, Options{Pipeline: everyKind}, func(t *testing.T, b *Bed) {
			b.Deliver(writes(`put "a":0`)...)
			exhaust(b, writes(test.late...)...)
			b.Deliver(writes(test.later...)...)
			Equal(t, fmt.Sprint("the result for ", test.late), run(b, redrive.Redrive{}), redrive.Result{Redriven: len(test.late)})
			b.WantItems(`{` + test.want + `,"pk":"a","sk":"s"}`)
		})
	}
}

func TestLatePutBeneathAMergeIntoAnotherProgramsItemSupersedesOlderLetters(t *testing.T) {
	Virtual(t, Options{Pipeline: everyKind}, func(t *testing.T, b *Bed) {
		b.Store(`{"pk":"a","sk":"s"}`)
		exhaust(b, writes(`merge "old":1`)...)
		exhaust(b, writes(`put "a":1`)...)
		b.Deliver(writes(`merge "b":2`)...)
		onlyThePut := redrive.Redrive{Filter: redrive.Filter{IDs: []string{b.Letters()[1].ID}}, OnConflict: change.Keep}
		Equal(t, "the put is redriven", run(b, onlyThePut).Redriven, 1)
		Equal(t, "the older merge is redriven", run(b, redrive.Redrive{}).Redriven, 1)
		b.WantItems(`{"a":1,"b":2,"pk":"a","sk":"s"}`)
	})
}
