package redrive_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

func versionOf(b *Bed) string { return b.Worker.Appliers.Take().Traits.Version }

func TestRedrivenFailureSaysWhichPipelineMadeItsWrites(t *testing.T) {
	for _, pipeline := range []string{"omit: other", "write: update\npick: [pk, sk]\nadd: {n: 1}", "write: merge\nonce: {first: 1}"} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"a":1`))
			letter := b.Letters()[0]
			b.Deploy(pipeline)
			run(b, redrive.Redrive{Force: true})
			failure := Must(b.Status().Failure(t.Context(), "j", letter.ID))(t)
			Equal(t, "the version", failure.RedrivenBy, versionOf(b))
			Equal(t, "it is the letter's version, or edited", failure.RedrivenBy == letter.Pipeline || failure.Edited, false)
		})
	}
}

func TestRedrivenFailureSaysWhetherItWasEdited(t *testing.T) {
	for name, test := range map[string]struct {
		values         []string // of a, in each line of the file
		hidden, edited bool
	}{
		"unchanged":              {values: []string{"1"}},
		"changed":                {values: []string{"2"}, edited: true},
		"changed, twice":         {values: []string{"2", "2"}, edited: true},
		"changed, then restored": {values: []string{"2", "1"}},
		"with no original":       {values: []string{"1"}, hidden: true, edited: true},
	} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"a":1`))
			letter := b.Letters()[0]
			var lines []string
			for _, value := range test.values {
				lines = append(lines, strings.Replace(string(Must(letter.Editable())(t)), `"a":1`, `"a":`+value, 1))
			}
			if test.hidden {
				received := Must(b.Queue().ReceiveAll(t.Context(), nil))(t)
				defer func() { Check(t, received.Release(t.Context())) }()
			}
			Equal(t, name+": redriven", run(b, redrive.Redrive{Mended: Lines(lines...)}).Redriven, 1)
			Equal(t, name+": edited", Must(b.Status().Failure(t.Context(), "j", letter.ID))(t).Edited, test.edited)
		})
	}
}

func redrivenBatches(b *Bed, shard record.Position) []ledger.RedrivenBatch {
	return Must(Must(b.Ledgers().OpenShard(b.T.Context(), shard))(b.T).RedrivenBatches(b.T.Context()))(b.T)
}

func TestBatchSaysWhichPipelineRedroveIt(t *testing.T) {
	for name, test := range map[string]struct {
		killedUnder []string
		known       bool
	}{
		"at once":                 {known: true},
		"after a kill":            {killedUnder: []string{"omit: x"}, known: true},
		"begun by another":        {killedUnder: []string{"omit: y"}},
		"with another in between": {killedUnder: []string{"omit: x", "omit: y"}},
	} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			records := b.Records(doc(`"a":1`), doc(`"a":2`))
			Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
			want := ledger.RedrivenBatch{From: records[0].Position, Through: records[1].Position}
			want.Through.Index = record.MaxDocuments
			run(b, redrive.Redrive{DryRun: true})
			Equal(t, "batches after a dry run", len(redrivenBatches(b, want.From)), 0)
			for _, pipeline := range test.killedUnder {
				b.Deploy(pipeline)
				b.Fail(b.Writes, front.Fault{Code: front.Denied})
				_, err := b.Redrive(redrive.Redrive{Force: true})
				Refused(t, err, "redriving s3://")
				b.Calm()
				time.Sleep(dlq.HiddenFor)
			}
			b.Deploy("omit: x")
			run(b, redrive.Redrive{Force: true})
			if test.known {
				want.Version = versionOf(b)
			}
			Equal(t, name, redrivenBatches(b, want.From), []ledger.RedrivenBatch{want})
		})
	}
}

func TestRedrivenBatchOfARecreatedStreamHasItsGeneration(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		old := b.Records(doc(`"a":1`))
		b.Process(old)
		time.Sleep(time.Hour)
		recreated := b.Records(doc(`"a":2`))
		recreated[0].Position.Sequence = old[0].Position.Sequence
		Check(t, emulator.Abandon(t.Context(), b.Deployment, recreated))
		run(b, redrive.Redrive{})
		batch, generation := redrivenBatches(b, old[0].Position)[0], old[0].Position.Arrival.UnixMilli()
		Equal(t, "generations", []int64{batch.From.Generation, batch.Through.Generation}, []int64{generation, generation})
	})
}
