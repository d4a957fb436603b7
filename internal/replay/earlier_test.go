package replay_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/replay"
	. "github.com/sluice/sluice/internal/testbed"
)

// This file has the repairs that depend on what an item had before the range.

func TestWhatAnItemHadBeforeTheRangeDecidesItsRepair(t *testing.T) {
	const (
		account   = `{write: update, set: {pk: "{%s}", sk: s, owner: "{name}"}, add: {balance: "{n}"}}`
		versioned = `routes: [{when: {op: m}, writes: [{write: merge, omit: [op]}]}, {writes: [{version: v, set: {pk: "%s{id}"}}]}]`
		ifAbsent  = `routes: [{when: {op: m}, writes: [{write: merge, omit: [op%s]}]}, {writes: [{if: absent}]}]`
	)
	for name, c := range map[string]struct {
		wrong, right         string
		before, during, want []string
	}{
		"an account that was emptied": {
			fmt.Sprintf(account, "ref"), fmt.Sprintf(account, "id"),
			[]string{`{"id":"a","name":"A","n":5}`, `{"id":"a","name":"A","n":-5}`}, []string{`{"id":"b","ref":"a","name":"B","n":7}`},
			[]string{`{"balance":0,"owner":"A","pk":"a","sk":"s"}`, `{"balance":7,"owner":"B","pk":"b","sk":"s"}`},
		},
		"a version that was left out": {
			"{}", "{version: v}", []string{`{"pk":"a","sk":"s","v":5}`}, []string{`{"pk":"a","sk":"s","v":3}`},
			[]string{`{"pk":"a","sk":"s","v":5}`},
		},
		"a higher version beneath a merge": {
			fmt.Sprintf(versioned, "X"), fmt.Sprintf(versioned, ""),
			[]string{`{"id":"a","sk":"s","v":5}`}, []string{`{"id":"a","sk":"s","v":3}`, `{"pk":"a","sk":"s","op":"m","x":1}`},
			[]string{`{"id":"a","pk":"a","sk":"s","v":5,"x":1}`},
		},
		"a max in place of an add": {
			`{write: update, set: {pk: total, sk: s}, max: {n: "{a}"}}`, addsA, []string{`{"a":100}`}, []string{`{"a":5}`}, []string{total(105)},
		},
		"a merge after a put with if: absent": {
			fmt.Sprintf(ifAbsent, ""), fmt.Sprintf(ifAbsent, ", card"),
			[]string{`{"pk":"a","sk":"s"}`}, []string{`{"pk":"a","sk":"s"}`, `{"pk":"a","sk":"s","op":"m","card":1}`},
			[]string{`{"pk":"a","sk":"s"}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Pipeline: c.right}, func(_ *testing.T, b *Bed) {
				b.Flow(c.before...)
				time.Sleep(time.Hour)
				b.Deploy(c.wrong)
				b.Flow(c.during...)
				b.Deploy(c.right)
				wantLeft(b, undo(b, c.wrong, replay.Replay{}), true)
				b.WantItems(c.want...)
			})
		})
	}
}

func TestACounterThatIsBackAtZeroStaysIfItsPastHasExpired(t *testing.T) {
	const wrong = `{write: update, set: {pk: other, sk: s}, add: {n: "{a}"}}`
	Virtual(t, Options{Pipeline: wrong}, func(_ *testing.T, b *Bed) {
		time.Sleep(25 * time.Hour)
		b.Flow(amounts)
		b.Deploy(addsA)
		wantLeft(b, undo(b, wrong, replay.Replay{}), false, "other: its counter is back at zero")
		b.WantItems(`{"n":0,"pk":"other","sk":"s"}`, total(1))
		wantLeft(b, undo(b, wrong, replay.Replay{AssumeNew: true}), true)
		b.WantItems(total(1))
	})
}

func TestALostItemGetsMoreThanTheMergesOfTheRange(t *testing.T) {
	const whole, partial = `{"pk":"a","sk":"s","v":5,"x":1}`, `{"pk":"a","sk":"s","x":1}`
	for wait, want := range map[time.Duration]string{time.Hour: whole, 25 * time.Hour: partial} {
		Virtual(t, Options{Pipeline: keepsCards}, func(t *testing.T, b *Bed) {
			b.Flow(`{"pk":"a","v":5}`)
			time.Sleep(wait)
			since := b.Flow(`{"pk":"a","op":"merge","x":1}`)[0].Position.Arrival
			b.Remove("a", "s")
			Equal(t, "the result is exact", undo(b, "", replay.Replay{Period: record.Period{Since: since}}).IsExact(), wait == time.Hour)
			b.WantItems(want)
		})
	}
}
