package integration

import (
	"testing"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const counting = `write: update
set: {pk: "{pk}", sk: s, name: "{name}"}
add: {sum: "{n}", count: 1}
max: {max: "{n}", last: "{name}"}
min: {min: "{n}"}
union: {names: "{name}", numbers: "{n}"}
`

func amount(name, n string) string {
	return `{"jobId":"j","pk":"a","name":"` + name + `","n":` + n + `}`
}

func TestCountersAreExactToTheDigit(t *testing.T) {
	b := setup(t, Options{Pipeline: counting})
	b.FailFirst(1, b.Writes, front.Fault{Code: front.ServerError, Applied: true})
	b.Deliver(amount("b", "0.1"), amount("c", "0.2"))
	again := b.Records(amount("a", "-0.05"), amount("a", "9007199254740993"))
	for range 2 {
		Check(t, b.Process(again).Cause)
	}
	b.WantItems(`{"count":4,"last":"c","max":9007199254740993,"min":-0.05,"name":"a","names":["a","b","c"],` +
		`"numbers":[-0.05,0.1,0.2,9007199254740993],"pk":"a","sk":"s","sum":9007199254740993.25}`)
	b.WantCounts("j", 4, 0)
}

func TestRefusedSumIsRedrivenOnce(t *testing.T) {
	b := setup(t, Options{Pipeline: "write: update\nset: {pk: a, sk: s}\nadd: {sum: \"{n}\"}"})
	b.Deliver(amount("a", "10"))
	b.Fail(b.Writes, front.Fault{Code: front.Validation})
	b.Deliver(amount("a", "1.5"), amount("b", "2"))
	b.WantLetters("the counter's update was refused", "the counter's update was refused")
	transactions := func(call front.Call) bool { return call.Operation == "TransactWriteItems" }
	b.FailFirst(1, transactions, front.Fault{Code: front.ServerError, Applied: true})
	Equal(t, "redriven", Must(b.Redrive(redrive.Redrive{}))(t).Redriven, 2)
	b.WantItems(`{"pk":"a","sk":"s","sum":13.5}`)
	b.WantCounts("j", 3, 0)
}

func TestRepeatsAreSkippedAndCorrectionsAreNot(t *testing.T) {
	b := setup(t, Options{Pipeline: "dedupe: {by: id, for: 1h}"})
	b.Deliver(doc(`"id":1,"n":1`))
	b.Fail(b.WritesWith("refused"), front.Fault{Code: front.Validation})
	b.Deliver(doc(`"id":1,"n":2`), `{"id":2,"pk":"b","sk":"s","n":"refused"}`)
	b.Deliver(`{"id":2,"n":3,"pk":"b","sk":"s"}`)
	b.WantItems(doc(`"id":1,"n":1`), `{"id":2,"n":3,"pk":"b","sk":"s"}`)
}
