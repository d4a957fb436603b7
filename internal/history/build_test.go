package history

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed"
)

func sampleWrites(_ context.Context, d record.Document) ([]change.Write, error) {
	key := item.Item{"pk": item.String("a")}
	if string(d.Data) == `{"id":2}` {
		return nil, errors.New("no such order")
	}
	return []change.Write{
		{Op: change.Put, Fields: key, Version: "p5011", IfExists: true, MissFails: true},
		{Op: change.Update, Table: "totals", Fields: key, Counters: change.Counters{Add: item.Item{"n": item.Number("1")}}},
		{Op: change.Transact, Function: func(tx change.Tx) error {
			_, err := tx.Get("wallets", key, nil)
			return err
		}},
	}, nil
}

// An earlier build cannot be changed, so each release must send the sample's request, and understand its answers.
func TestBuildsOfEveryReleaseUnderstandEachOther(t *testing.T) {
	local := NewLocal(testbed.Must(testbed.Pipeline(t, "dedupe: {by: id}").WithCode(pipeline.Code{Writes: sampleWrites, Version: "v41"}))(t))
	at := record.Position{Stream: "stream", Shard: "shardId-000000000000", Sequence: "7", Arrival: time.UnixMilli(1500).UTC()}
	data := testbed.Aggregate(record.Label{Job: "j", Lane: "l", Ordinal: 1}, `{"id":1}`, `{"id":2}`)
	records := []record.Record{{Position: at, PartitionKey: "k", Data: []byte(data)}}
	request := testbed.Must(json.Marshal(records, wire))(t)
	var answers bytes.Buffer
	testbed.Check(t, Serve(t.Context(), local, bytes.NewReader(request), &answers))
	sample := string(testbed.Must(os.ReadFile("testdata/plan-1.txt"))(t))
	testbed.Equal(t, "the exchange", string(request)+answers.String(), sample)

	earlier := &Build{answers: bufio.NewReader(strings.NewReader(sample))}
	testbed.Equal(t, "the greeting", testbed.Must(receive[greeting](earlier))(t), greeting{"v41", true, 24 * 60 * 60 * 1000})
	got, want := testbed.Must(receive[[]Contents](earlier))(t), testbed.Must(local.Plan(t.Context(), records))(t)
	byPosition := cmp.Transformer("position", func(d record.Document) record.Position { return d.Position })
	if diff := cmp.Diff(want, got, byPosition, cmp.Comparer(item.Same), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("the contents (-want +got):\n%s", diff)
	}
}
