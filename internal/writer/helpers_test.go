package writer_test

import (
	"bytes"
	"context"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// doc is a document for the item a/b, with its names in the order in which the table is printed.
func doc(fields string) string { return `{` + fields + `,"pk":"a","sk":"b"}` }

// mentions matches the calls whose request has a text.
func mentions(text string) func(front.Call) bool {
	return func(call front.Call) bool { return bytes.Contains(call.Body, []byte(text)) }
}

// firstRound gives the outcomes of documents after one round, in which none of them is settled.
func firstRound(b *Bed, documents ...string) (outcomes []change.Outcome) {
	applier := b.Worker.Appliers.Take()
	tasks := b.Tasks(applier, b.Records(documents...))
	applier.Apply(b.T.Context(), tasks, apply.Round{})
	for _, task := range tasks {
		outcomes = append(outcomes, task.Outcome)
	}
	return outcomes
}

// versionedCode puts a document with its field at as the version, or deletes its item if it has an op.
var versionedCode = &pipeline.Code{Writes: func(_ context.Context, d record.Document) ([]change.Write, error) {
	value, _, _ := item.Parse(d.Data) // The tests' documents are well formed.
	w := change.Write{Fields: item.Fields(value)}
	if w.Fields["op"] != nil {
		w.Op = change.Delete
	}
	version, err := item.Version(w.Fields["at"])
	w.Version = version.Sortable()
	return []change.Write{w}, err
}}
