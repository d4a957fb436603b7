package replay_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/replay"
	. "github.com/sluice/sluice/internal/testbed"
)

// Pipelines for documents such as {"pk":"a","op":"merge","card":"4111"}.
const (
	ops = `routes:
  - {when: {op: merge}, writes: [{write: merge, set: {sk: s}, omit: [op%[1]s]}]}
  - {when: {op: delete}, writes: [{write: delete, set: {sk: s}}]}
  - writes: [{set: {sk: s}, omit: [op%[1]s]}]
`
	totalOf = `{write: update, set: {pk: total, sk: s}, add: {n: "{%s}"}}`
)

var (
	keepsCards, omitsCards = fmt.Sprintf(ops, ""), fmt.Sprintf(ops, ", card")
	addsA, addsB, addsC    = fmt.Sprintf(totalOf, "a"), fmt.Sprintf(totalOf, "b"), fmt.Sprintf(totalOf, "c")
)

const amounts = `{"a":1,"b":10,"c":100}`

func total(n int) string { return fmt.Sprintf(`{"n":%d,"pk":"total","sk":"s"}`, n) }

// attempt replays with the bed's pipeline as today's. old is empty for no --was.
func attempt(b *Bed, old string, r replay.Replay) (*replay.Result, error) {
	r.Deployment, r.Stream = b.Deployment, b.OpenStream()
	if old != "" {
		r.Old = history.NewLocal(Pipeline(b.T, old))
	}
	result, err := r.Run(b.T.Context())
	b.T.Cleanup(result.Close)
	return result, err
}

func undo(b *Bed, old string, r replay.Replay) *replay.Result {
	b.T.Helper()
	return Must(attempt(b, old, r))(b.T)
}

// wantLeft takes the start of each item's line, such as "a: it has been deleted".
func wantLeft(b *Bed, result *replay.Result, exact bool, starts ...string) {
	b.T.Helper()
	var lines []string
	for i, left := range Collect(b.T, result.Left.All()) {
		line := left.Key[0] + ": " + left.Why
		if i < len(starts) && strings.HasPrefix(line, starts[i]) {
			line = starts[i]
		}
		lines = append(lines, line)
	}
	Equal(b.T, "the items that are left", lines, starts)
	Equal(b.T, "the result is exact", result.IsExact(), exact)
}

func TestWrongItemsAreMendedBeneathLaterMerges(t *testing.T) {
	Virtual(t, Options{Pipeline: keepsCards}, func(t *testing.T, b *Bed) {
		b.Flow(`{"pk":"merged","card":"1","v":1}`, `{"pk":"put again","card":"2"}`, `{"pk":"deleted","card":"3"}`,
			`{"pk":"x","op":"merge","card":"4"}`)
		b.Deploy(omitsCards)
		b.Flow(`{"pk":"merged","op":"merge","v":2}`, `{"pk":"put again","v":3}`, `{"pk":"deleted","op":"delete"}`)
		before := b.Usage(b.Table).Writes + b.Usage(b.StatusTable).Writes

		preview := undo(b, keepsCards, replay.Replay{DryRun: true})
		Equal(t, "the preview", preview.Attributes, []replay.AttributeCount{{Attribute: "card", Removed: 2}})
		Equal(t, "its documents", preview.Documents, replay.Documents{Chosen: 4, Differing: 4})
		declined := errors.New("no")
		_, err := attempt(b, keepsCards, replay.Replay{Confirm: func(*replay.Result) error { return declined }})
		Refused(t, err, "no")
		Equal(t, "writes of a dry run, and of one that is declined", b.Usage(b.Table).Writes+b.Usage(b.StatusTable).Writes, before)

		result := undo(b, keepsCards, replay.Replay{Confirm: func(*replay.Result) error { return nil }})
		wantLeft(b, result, true)
		Equal(t, "mended", result.Mended(), 2)
		b.WantItems(`{"pk":"merged","sk":"s","v":2}`, `{"pk":"put again","sk":"s","v":3}`, `{"pk":"x","sk":"s"}`)
		Equal(t, "mended by a repeat", undo(b, keepsCards, replay.Replay{}).Mended(), 0)
	})
}

func TestWhatTheApplicationDidSinceStays(t *testing.T) {
	const wrong, right = `{pick: [pk], set: {sk: s, v: "{a}", w: "{a}"}}`, `{pick: [pk], set: {sk: s, v: "{b}", w: "{b}"}}`
	Virtual(t, Options{Pipeline: wrong}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"pk":"changed","a":1,"b":2}`, `{"pk":"deleted","a":1,"b":2}`)
		b.Store(`{"pk":"changed","sk":"s","v":7,"w":1,"note":"mine"}`)
		b.Remove("deleted", "s")
		b.Deploy(right)
		wantLeft(b, undo(b, wrong, replay.Replay{}), true, "changed: something else has changed v since", "deleted: it has been deleted since")
		b.WantItems(`{"note":"mine","pk":"changed","sk":"s","v":7,"w":2}`)
	})
}

func TestNoDifferenceIsAddedTwiceWhateverTheRanges(t *testing.T) {
	Virtual(t, Options{Pipeline: addsB}, func(_ *testing.T, b *Bed) {
		b.Flow(amounts)
		b.Deploy(addsA)
		var at []time.Time
		for range 4 {
			at = append(at, b.Flow(amounts)[0].Position.Arrival)
		}
		b.Deploy(addsB)
		b.Flow(amounts)
		for _, step := range []struct {
			period record.Period
			want   int
		}{
			{record.Period{Since: at[1], Until: at[2]}, 33}, {record.Period{Since: at[1], Until: at[2]}, 33},
			{record.Period{Since: at[3]}, 42}, {record.Period{Until: at[3]}, 60}, {record.Period{}, 60},
		} {
			undo(b, addsA, replay.Replay{Period: step.period})
			b.WantItems(total(step.want))
		}
	})
}

func TestAReplayThatWasWrongTooIsUndoneInTurn(t *testing.T) {
	Virtual(t, Options{Pipeline: addsA}, func(t *testing.T, b *Bed) {
		b.Flow(amounts, amounts)
		b.Deploy(addsB)
		b.Flow(amounts)
		b.Fail(b.Writes, front.Fault{Code: front.Denied})
		_, err := attempt(b, addsA, replay.Replay{})
		Refused(t, err, "AccessDenied")
		b.Calm()
		b.Deploy(addsC)
		_, err = attempt(b, addsB, replay.Replay{})
		Refused(t, err, "has not finished", "run that one again first")

		b.Deploy(addsB)
		undo(b, addsA, replay.Replay{})
		b.Deploy(addsC)
		Equal(t, "documents that still stand as the first made them", undo(b, addsA, replay.Replay{}).Documents.Chosen, 0)
		undo(b, addsB, replay.Replay{})
		b.WantItems(total(300))
		b.Deploy(addsA)
		undo(b, addsC, replay.Replay{})
		b.Deploy(addsB)
		undo(b, addsA, replay.Replay{})
		b.WantItems(total(30))
	})
}

func TestOnlyWhatTheOldPipelineProcessedIsTaken(t *testing.T) {
	Virtual(t, Options{Pipeline: addsA}, func(t *testing.T, b *Bed) {
		since := b.Put("key", amounts)[0].Position.Arrival // The handler before Sluice had this one.
		b.Flow(amounts)
		b.Put("key", amounts) // The worker has not come to this one.
		b.Deploy(addsB)
		result := undo(b, addsA, replay.Replay{Period: record.Period{Since: since}})
		Equal(t, "the shards that are left", result.Unsettled, []string{"shardId-000000000000"})
		b.WantItems(total(10))

		_, err := attempt(b, addsC, replay.Replay{})
		Refused(t, err, "no chosen shard has run", Pipeline(t, addsA).Hash)
		_, err = attempt(b, addsB, replay.Replay{})
		Refused(t, err, "gives the same writes as today's")
		_, err = attempt(b, addsA, replay.Replay{Shards: []string{"shard-1"}})
		Refused(t, err, `no shard "shard-1"`)
	})
}

func TestAMarkThatRemembersNoVersionNeedsTheRange(t *testing.T) {
	Virtual(t, Options{Pipeline: addsA}, func(t *testing.T, b *Bed) {
		since := b.Flow(amounts, amounts)[0].Position.Arrival
		until := time.Now()
		b.Deploy(addsB)
		b.Flow(amounts)
		b.ForgetPipelines()
		for _, period := range []record.Period{{}, {Since: since}} {
			_, err := attempt(b, addsA, replay.Replay{Period: period})
			Refused(t, err, "give --since and --until")
		}
		for range 2 {
			undo(b, addsA, replay.Replay{Period: record.Period{Since: since, Until: until}})
			b.WantItems(total(30))
		}
	})
}

func TestWhatOnlyTheOldPipelineMadeIsRemoved(t *testing.T) {
	const (
		wrong = `routes: [{writes: [{set: {pk: "ORD#{id}", sk: s}, pick: [id]},
  {write: update, set: {pk: all, sk: s, name: x}, add: {n: 1}, max: {m: 2}},
  {write: update, set: {pk: shop, sk: s}, add: {n: 1}}]}]`
		right = `{set: {pk: "{id}", sk: s}, pick: [id]}`
	)
	Virtual(t, Options{Pipeline: right}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"id":"shop"}`)
		b.Deploy(wrong)
		b.Flow(`{"id":"a"}`, `{"id":"b"}`)
		b.Deploy(right)
		wantLeft(b, undo(b, wrong, replay.Replay{}), true)
		b.WantItems(`{"id":"a","pk":"a","sk":"s"}`, `{"id":"b","pk":"b","sk":"s"}`, `{"id":"shop","pk":"shop","sk":"s"}`)
		b.Flow(`{"id":"shop"}`) // With its counter gone, the item can be put again.
		b.WantLetters()
	})
}

const byID, byCustomer = `{set: {pk: "{id}", sk: s}}`, `{set: {pk: "{customer}", sk: s}}`

func TestAnOverwrittenItemIsRestoredFromEarlierRecords(t *testing.T) {
	Virtual(t, Options{Pipeline: byID}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"id":1,"customer":9}`)
		time.Sleep(time.Hour)
		b.Deploy(byCustomer)
		b.Flow(`{"id":2,"customer":1}`, `{"id":3,"customer":7}`)
		b.Deploy(byID)
		wantLeft(b, undo(b, byCustomer, replay.Replay{}), true)
		b.WantItems(`{"customer":9,"id":1,"pk":"1","sk":"s"}`, `{"customer":1,"id":2,"pk":"2","sk":"s"}`,
			`{"customer":7,"id":3,"pk":"3","sk":"s"}`)
	})
}

func TestAnItemWhoseEarlierStateHasExpiredIsListed(t *testing.T) {
	Virtual(t, Options{Pipeline: byID}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"id":1,"customer":9}`)
		time.Sleep(25 * time.Hour)
		b.Deploy(byCustomer)
		b.Flow(`{"id":2,"customer":1}`)
		b.Deploy(byID)
		wantLeft(b, undo(b, byCustomer, replay.Replay{}), false, "1: the old pipeline overwrote it")
		b.WantItems(`{"customer":1,"id":2,"pk":"1","sk":"s"}`, `{"customer":1,"id":2,"pk":"2","sk":"s"}`)
		wantLeft(b, undo(b, byCustomer, replay.Replay{AssumeNew: true}), true)
		b.WantItems(`{"customer":1,"id":2,"pk":"2","sk":"s"}`)
	})
}

func TestExpiredRecordsOfTheOldPipelineAreReported(t *testing.T) {
	Virtual(t, Options{Pipeline: addsA}, func(t *testing.T, b *Bed) {
		b.Flow(amounts)
		time.Sleep(25 * time.Hour)
		b.Flow(amounts)
		b.Deploy(addsB)
		result := undo(b, addsA, replay.Replay{})
		wantLeft(b, result, false)
		Contains(t, fmt.Sprint(result.Warnings), "keeps records for 24 hours")
		b.WantItems(total(11))
	})
}

func TestWhatCannotBeExactIsListedAndNotGuessed(t *testing.T) {
	const stored = `{"own":1,"pk":"k","sk":"s"}`
	for name, c := range map[string]struct{ wrong, right, why, want string }{
		"a max that went too far": {
			`{write: update, set: {pk: k, sk: s}, max: {m: "{c}"}}`, `{write: update, set: {pk: k, sk: s}, max: {m: "{b}"}}`,
			"a max or min cannot be undone: the old pipeline took its m to 100", `{"m":100,"own":1,"pk":"k","sk":"s"}`,
		},
		"a member too many": {
			`{write: update, set: {pk: k, sk: s}, union: {u: "{c}"}}`, `{write: update, set: {pk: k, sk: s}, union: {u: "{b}"}}`,
			"its set u has members", `{"own":1,"pk":"k","sk":"s","u":[10,100]}`,
		},
		"a transaction": {
			`{write: merge, pick: [a], set: {pk: k, sk: s}, append: {l: "{c}"}}`,
			`{write: merge, pick: [a], set: {pk: k, sk: s}, append: {l: "{b}"}}`,
			"a transaction", `{"a":1,"l":[100],"own":1,"pk":"k","sk":"s"}`,
		},
		"a put in place of a merge": {
			`{pick: [a], set: {pk: k, sk: s}}`, `{write: merge, pick: [b], set: {pk: k, sk: s}}`,
			"the old pipeline overwrote it", `{"b":10,"pk":"k","sk":"s"}`,
		},
		"a delete in place of a merge": {
			`{write: delete, set: {pk: k, sk: s}}`, `{write: merge, pick: [b], set: {pk: k, sk: s}}`, "the old pipeline overwrote it", "",
		},
		"a document that today's refuses": {
			`{pick: [a], set: {pk: k, sk: s}}`, `{set: {pk: k, sk: "{missing}"}}`, "today's pipeline refuses", `{"a":1,"pk":"k","sk":"s"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Pipeline: c.wrong}, func(t *testing.T, b *Bed) {
				b.Store(stored)
				b.Flow(amounts)
				b.Deploy(c.right)
				for range 2 {
					wantLeft(b, undo(b, c.wrong, replay.Replay{}), false, "k: "+c.why)
					Equal(t, "the table", strings.Join(b.Items(), ""), c.want)
				}
			})
		})
	}
}

func TestAnUnchangedTransactionIsNoObstacle(t *testing.T) {
	const shape = `routes:
  - {when: {op: pay}, writes: [{write: merge, if: {status: placed}, set: {sk: s, status: paid}, pick: [pk]}]}
  - writes: [{set: {sk: s, status: %s}, omit: [%s]}]`
	keepsCard, wrongStatus, right := fmt.Sprintf(shape, "placed", "x"), fmt.Sprintf(shape, "new", "card"), fmt.Sprintf(shape, "placed", "card")
	Virtual(t, Options{Pipeline: keepsCard}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"pk":"a","card":"1"}`, `{"pk":"a","op":"pay"}`)
		b.Deploy(wrongStatus)
		b.Flow(`{"pk":"b"}`, `{"pk":"b","op":"pay"}`)
		b.Deploy(right)
		wantLeft(b, undo(b, keepsCard, replay.Replay{}), true)
		wantLeft(b, undo(b, wrongStatus, replay.Replay{}), false, "b: a transaction on it read what the old pipeline wrote")
		b.WantItems(`{"pk":"a","sk":"s","status":"paid"}`, `{"pk":"b","sk":"s","status":"new"}`)
	})
}

func TestAWrongVersionOrTombstoneNoLongerTurnsWritesAway(t *testing.T) {
	const wrong, right = "{version: c, delete_when: {a: 1}, pick: [pk, sk]}", "{version: b, pick: [pk, sk]}"
	Virtual(t, Options{Pipeline: right}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"pk":"deleted","sk":"s","b":1}`)
		b.Deploy(wrong)
		b.Flow(`{"pk":"deleted","sk":"s","a":1,"b":2,"c":100}`, `{"pk":"put","sk":"s","b":2,"c":100}`)
		b.Deploy(right)
		wantLeft(b, undo(b, wrong, replay.Replay{}), true)
		b.Deploy("{version: b}")
		b.Flow(`{"pk":"deleted","sk":"s","b":3}`, `{"pk":"put","sk":"s","b":3}`, `{"pk":"put","sk":"s","b":1}`)
		b.WantItems(`{"b":3,"pk":"deleted","sk":"s"}`, `{"b":3,"pk":"put","sk":"s"}`)
	})
}

func TestWithoutTheGuardItemsGetNoStamp(t *testing.T) {
	Virtual(t, Options{Pipeline: "{guard: false, set: {pk: wrong}}"}, func(t *testing.T, b *Bed) {
		b.Flow(`{"pk":"a","sk":"s"}`)
		b.Deploy("{guard: false}")
		wantLeft(b, undo(b, "{guard: false, set: {pk: wrong}}", replay.Replay{}), true)
		b.WantItems(`{"pk":"a","sk":"s"}`)
		Equal(t, "its attributes", len(Must(emulator.Items(t.Context(), b.Deployment))(t)[0]), 2)
	})
}

func TestAnItemThatExpiredTooSoonComesBack(t *testing.T) {
	const wrong, right = "ttl: {attribute: expires, after: 1s}", "ttl: {attribute: expires, after: 1h}"
	Virtual(t, Options{Pipeline: wrong}, func(t *testing.T, b *Bed) {
		b.ExpireBy("expires")
		arrival := b.Flow(`{"pk":"a","sk":"s"}`)[0].Position.Arrival
		b.Remove("a", "s")
		b.Deploy(right)
		wantLeft(b, undo(b, wrong, replay.Replay{}), true)
		b.WantItems(fmt.Sprintf(`{"expires":%d,"pk":"a","sk":"s"}`, arrival.Add(time.Hour).Unix()))

		time.Sleep(2 * time.Hour)
		b.Remove("a", "s")
		Equal(t, "items that come back after their time", undo(b, "", replay.Replay{}).Mended(), 0)
	})
}

func TestWithoutAnOldPipelineOnlyRepeatableWritesAreMade(t *testing.T) {
	const shop = `routes:
  - {when: {op: ship}, writes: [{write: merge, if: exists, set: {sk: s}, omit: [op]}]}
  - {when: {op: delete}, writes: [{write: delete, set: {sk: s}}]}
  - writes: [{set: {sk: s}}, {write: update, set: {pk: total, sk: s}, add: {n: 1}}]`
	Virtual(t, Options{Pipeline: shop}, func(t *testing.T, b *Bed) {
		b.Flow(`{"pk":"lost"}`, `{"pk":"deleted"}`, `{"pk":"deleted","op":"delete"}`, `{"pk":"late"}`)
		b.Remove("lost", "s")
		b.Remove("late", "s")
		b.Flow(`{"pk":"late","op":"ship","carrier":"c"}`, `{"pk":"never","op":"ship","carrier":"c"}`)
		wantLeft(b, undo(b, "", replay.Replay{}), true)
		b.WantItems(`{"carrier":"c","pk":"late","sk":"s"}`, `{"pk":"lost","sk":"s"}`, total(3))
		Equal(t, "mended by a repeat", undo(b, "", replay.Replay{}).Mended(), 0)
	})
}
