package redrive_test

import (
	"context"
	"testing"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// These tests are about a letter that the worker sent just before it crashed, and whose redelivery then succeeded.

// leaveOver fails the writes that have a text in a delivery that makes no commit, and then delivers the document again.
func leaveOver(b *Bed, failing, document string) {
	records := b.Records(document)
	b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
		switch {
		case b.WritesWith(failing)(call):
			return front.Fault{Code: front.ServerError}
		case b.Commits(call):
			return front.Fault{Code: front.Denied}
		}
		return front.Fault{}
	}})
	Equal(b.T, "handed back", b.Process(records).HandedBack, 1)
	b.Calm()
	Check(b.T, b.Process(records).Cause)
	b.WantLetters("exhausted")
}

func TestLeftOverLetterChangesNothingAndLeavesTheQueue(t *testing.T) {
	const mergeThenUpdate = NoHold + `routes:
- {when: {op: both}, writes: [{write: merge, set: {state: merged}}, {write: update, set: {pk: a, sk: s, state: updated}, add: {n: 1}}]}
- {writes: [{set: {pk: other}}]}`
	for name, test := range map[string]struct{ pipeline, document, later string }{
		"a merge that a later one has changed":    {everyKind, doc(`"op":"merge","a":1`), doc(`"op":"merge","a":2`)},
		"a merge that missed its item":            {everyKind, doc(`"op":"amend","a":1`), doc(`"op":"update"`)},
		"a merge that its own update has changed": {mergeThenUpdate, doc(`"op":"both"`), doc(`"op":"other"`)},
		"a put beside an add":                     {basket, add("first"), add("second")},
	} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Pipeline: test.pipeline}, func(t *testing.T, b *Bed) {
				leaveOver(b, `"sk"`, test.document)
				b.Deliver(test.later)
				before := b.Items()
				Equal(t, "the result", run(b, redrive.Redrive{}), redrive.Result{Redriven: 1})
				b.WantItems(before...)
				b.WantCounts("j", 2, 0)
				b.WantLetters()
			})
		})
	}
}

func TestLeftOverLetterWithADedupeIDMakesNoWrite(t *testing.T) {
	Virtual(t, Options{Pipeline: orders}, func(t *testing.T, b *Bed) {
		leaveOver(b, `"order"`, order)
		writes := b.Fail(b.Writes, front.Fault{})
		Equal(t, "redriven", run(b, redrive.Redrive{}).Redriven, 1)
		Equal(t, "writes", writes.Load(), 0)
	})
}
