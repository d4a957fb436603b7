package sluicetest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/sluicetest"
)

// mergeRow merges a document into the table that its field "in" names.
func mergeRow(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	var row map[string]any
	err := doc.Decode(&row)
	table, _ := row["in"].(string)
	delete(row, "in")
	return []sluice.Write{sluice.Merge(row).Table(table)}, err
}

func TestTablesStartWithTheirItemsAndIndexes(t *testing.T) {
	worker := sluicetest.Worker{
		Transform: mergeRow, Key: "pk", Indexes: []string{"status,rank:N"}, Items: []any{account{"a", 5}},
		Tables:       map[string]string{"other": "id:N"},
		TableIndexes: map[string][]string{"other": {"city"}},
		TableItems:   map[string][]any{"other": {sluice.Key{"id": 7, "city": "Porto", "tags": sluice.StringSet{"x"}}}},
	}
	result := Must(worker.Run(t.Context(),
		`{"pk":"a","rank":"3"}`, `{"pk":"a","rank":"high"}`, `{"pk":"a","status":""}`, `{"in":"other","id":7,"city":null}`))(t)
	Equal(t, "the tables", fmt.Sprint(result.Items, result.Tables), `[{"cents":5,"pk":"a","rank":3}] map[other:[{"id":7,"tags":["x"]}]]`)
	Contains(t, fmt.Sprint(result.DeadLetters), "rank is an index key and must be a number", "status is an index key and is empty")

	worker.Items = []any{result.Items[0]}
	Equal(t, "an item of a result", fmt.Sprint(Must(worker.Run(t.Context()))(t).Items), fmt.Sprint(result.Items))
}

func TestUnfitWorkerIsAnError(t *testing.T) {
	for cause, worker := range map[string]sluicetest.Worker{
		"Items[1]: field sk is missing":             {Items: []any{sluice.Key{"pk": 1, "sk": 1}, sluice.Key{"pk": 2}}},
		`the key "a" is also that of Items[0]`:      {Key: "pk", Items: []any{account{PK: "a"}, account{PK: "a"}}},
		"Items[0] cannot be stored: it is a string": {Items: []any{`{"pk":"a"}`}},
		"Tables does not give its key":              {TableItems: map[string][]any{"other": nil}},
		"two types, N and S":                        {Key: "pk:N", Indexes: []string{"pk:S"}},
		"the name of one attribute":                 {Indexes: []string{"a,"}},
		"has -1 shards":                             {Shards: -1},
		"an empty key":                              {PartitionKey: func(string) string { return "" }},
	} {
		_, err := worker.Run(t.Context(), "{}")
		Refused(t, err, cause)
	}
}

func TestShardsRunAtOnceAndEachKeepsItsOrder(t *testing.T) {
	var records []string
	for i := range 40 {
		records = append(records, fmt.Sprintf(`{"pk":"%c","n":%d}`, "ab"[i%2], i))
	}
	for seed := range uint64(5) {
		// Neither key's documents pass until the other's have come, and one shard calls for one at a time.
		var both sync.WaitGroup
		both.Add(2)
		came := map[string]func(){"a": sync.OnceFunc(both.Done), "b": sync.OnceFunc(both.Done)}
		worker := sluicetest.Worker{
			Key: "pk", Shards: 2, FaultSeed: seed, Options: []sluice.Option{sluice.WithConcurrency(1)},
			PartitionKey: func(record string) string { return record[7:8] },
			Transform: func(ctx context.Context, doc sluice.Document) ([]sluice.Write, error) {
				came[doc.PartitionKey]()
				both.Wait()
				return mergeRow(ctx, doc)
			},
		}
		result := Must(worker.Run(t.Context(), records...))(t)
		Equal(t, "the result", fmt.Sprint(result.Items, result.Succeeded), `[{"n":38,"pk":"a"} {"n":39,"pk":"b"}] 40`)
	}
}

func TestRedriveWithAFixKeepsTheOriginalPosition(t *testing.T) {
	put := func(refused, why string) sluice.Transform {
		return func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
			if strings.Contains(string(doc.Data), refused) {
				return nil, errors.New(why)
			}
			var row map[string]any
			err := doc.Decode(&row)
			return []sluice.Write{sluice.Put(row)}, err
		}
	}
	d := Must(sluicetest.Worker{Transform: put("old", "a bug"), Key: "pk", FaultSeed: 3}.Deploy(t.Context()))(t)
	result := Must(d.Deliver(t.Context(), `{"pk":"a","v":"old"}`, `{"pk":"b","v":"old"}`, `{"pk":"a","v":"new"}`, `{"pk":"c","v":"older"}`))(t)
	Equal(t, "dead letters", len(result.DeadLetters), 3)
	result = Must(d.Redrive(t.Context(), put("older", "too old")))(t)
	Equal(t, "the result", fmt.Sprint(result.Items, result.Succeeded), `[{"pk":"a","v":"new"} {"pk":"b","v":"old"}] 3`)
	Equal(t, "what is left", fmt.Sprint(len(result.DeadLetters), " ", result.DeadLetters[0].Error), "1 too old")
	Equal(t, "the fix stays", Must(d.Deliver(t.Context(), `{"pk":"d","v":"old"}`))(t).Succeeded, 4)
}

func TestFaultIsAnErrorAndIsLogged(t *testing.T) {
	var log strings.Builder
	worker := sluicetest.Worker{
		Options: []sluice.Option{sluice.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))},
		Transform: func(context.Context, sluice.Document) ([]sluice.Write, error) {
			return nil, sluice.Fault(errors.New("no secret"))
		},
	}
	_, err := worker.Run(t.Context(), "{}")
	Refused(t, err, "keeps handing its records back: no secret")
	Contains(t, log.String(), "the deployment is at fault", "no secret")
}
