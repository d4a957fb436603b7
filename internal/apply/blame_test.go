package apply_test

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestTableThatRefusesWritesIsBlamedOnADocumentOnlyIfAnotherSucceedsWithoutThatTable(t *testing.T) {
	other := Name()
	// A document is the list of the partition keys that it writes. The key "other" is in the other table.
	code := &pipeline.Code{Writes: func(_ context.Context, d record.Document) (writes []change.Write, err error) {
		var document struct{ Keys []string }
		err = json.Unmarshal(d.Data, &document)
		for _, key := range document.Keys {
			w := change.Write{Fields: item.Item{"pk": item.String(key), "sk": item.String("s")}}
			if key == "other" {
				w.Table = other
			}
			writes = append(writes, w)
		}
		return writes, err
	}}
	for neighbour, want := range map[string]change.Outcome{
		`["own"]`: change.Rejected, `["own","other"]`: change.Pending, `["poison"]`: change.Pending,
	} {
		Virtual(t, Options{Code: code, Others: map[string]item.Schema{other: emulator.StringKeys}}, func(t *testing.T, b *Bed) {
			b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
				switch {
				case b.WritesWith("poison")(call):
					return front.Fault{Code: front.Validation}
				case call.Operation == "PutItem" && !b.Writes(call):
					return front.Fault{Code: front.Denied}
				}
				return front.Fault{}
			}})
			applier := b.Worker.Appliers.Take()
			tasks := b.Tasks(applier, b.Records(`{"keys":["other"]}`, `{"keys":`+neighbour+`}`))
			stop := applier.Apply(t.Context(), tasks, apply.Round{}).Stop
			Equal(t, "the outcome beside "+neighbour, tasks[0].Outcome, want)
			Equal(t, "the round stops", stop != nil, want == change.Pending)
		})
	}
}

func TestDocumentWithNoWritesDoesNotShowThatOtherTablesAreGood(t *testing.T) {
	withCode(t, 2, func(n int) ([]change.Write, error) {
		if n == 0 {
			return nil, nil
		}
		return []change.Write{{Table: "missing", Fields: write(change.Put, "s").Fields}}, nil
	}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
		Refused(b.T, applier.Apply(b.T.Context(), tasks, apply.Round{}).Stop, "describing table missing")
		Equal(b.T, "outcomes", outcomes(tasks), []change.Outcome{change.Skipped, change.Pending})
	})
}

func TestDeclaredTableThatRefusesWritesIsAlwaysTheDeploymentsFault(t *testing.T) {
	other := Name()
	options := Options{
		Pipeline: "routes: [{when: {pk: a}, writes: [{}]}, {writes: [{table: " + other + "}]}]",
		Others:   map[string]item.Schema{other: emulator.StringKeys},
	}
	Virtual(t, options, func(t *testing.T, b *Bed) {
		records := b.Records(`{"pk":"a","sk":"s"}`, `{"pk":"b","sk":"s"}`)
		b.Fail(func(call front.Call) bool { return call.Operation == "PutItem" && !b.Writes(call) }, front.Fault{Code: front.Denied})
		time.Sleep(time.Hour)
		Equal(t, "the class of the cause", retry.Classify(b.Process(records).Cause), retry.Deployment)
		b.WantLetters()
	})
}

func TestWriteThatATableTookBeforeItRefusedIsNotBlamed(t *testing.T) {
	other := Name()
	code := &pipeline.Code{Writes: func(_ context.Context, d record.Document) ([]change.Write, error) {
		w := change.Write{Fields: item.Item{"pk": item.String(string(d.Data)), "sk": item.String("s")}}
		if !bytes.Contains(d.Data, []byte("own")) {
			w.Table = other
		}
		return []change.Write{w}, nil
	}}
	Virtual(t, Options{Code: code, Others: map[string]item.Schema{other: emulator.StringKeys}}, func(t *testing.T, b *Bed) {
		b.Fail(func(call front.Call) bool {
			refused := bytes.Contains(call.Body, []byte("refused"))
			if refused {
				time.Sleep(time.Second)
			}
			return refused
		}, front.Fault{Code: front.Denied})
		applier := b.Worker.Appliers.Take()
		tasks := b.Tasks(applier, b.Records(`{"to":"taken"}`, `{"to":"refused"}`, `{"to":"own"}`))
		Check(t, applier.Apply(t.Context(), tasks, apply.Round{}).Stop)
		Equal(t, "outcomes", outcomes(tasks), []change.Outcome{change.Written, change.Rejected, change.Written})
	})
}
