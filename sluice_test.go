package sluice_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/library"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/sluicetest"
)

var key = sluice.Key{"pk": "a"}

// apply gives each write a document of its own.
func apply(t *testing.T, writes ...sluice.Write) sluicetest.Result {
	t.Helper()
	transform := func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
		var number struct{ N int }
		err := doc.Decode(&number)
		return writes[number.N : number.N+1], err
	}
	worker := sluicetest.Worker{Transform: transform, Key: "pk", Tables: map[string]string{"other": "id:N"}}
	return Must(worker.Run(t.Context(), Many(len(writes), `{"n":%d}`)...))(t)
}

func TestWrites(t *testing.T) {
	noon, base := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), sluice.Update(key).Add("n", 1)
	for want, writes := range map[string][]sluice.Write{
		`[{"b":2,"c":3,"pk":"a"}]`: {sluice.Put(key).Set("a", 1), sluice.Put(key).Set("b", 2), sluice.Merge(key).Set("c", 3).IfExists()},
		`[]`:                       {sluice.Put(key), sluice.Delete(key), sluice.Merge(key).IfExists(), sluice.Put(key).IfExists()},
		`[{"at":"later","pk":"a"}]`: {
			sluice.Put(key).Set("at", "later").Version(noon.Add(1)),
			sluice.Delete(key).Version(noon),
			sluice.Put(key).Version(noon.UnixMilli()),
		},
		`[{"m":1,"n":3,"o":1,"pk":"a"}]`: {base.Add("m", 1), base.Add("o", 1), base.Add("absent", nil)},
		`[{"n":0.3,"pk":"a","s":[1,2]}]`: {
			sluice.Update(key).Add("n", 0.1).Union("s", []int{2, 1}),
			sluice.Update(key).Add("n", 0.2).Union("s", 1),
		},
		`[{"pk":"a","s":["x"]}]`: {sluice.Put(map[string]any{"pk": "a", "s": &types.AttributeValueMemberSS{Value: []string{"x"}}})},
		`[{"pk":"b"}]`:           {sluice.Put(map[string]types.AttributeValue{"pk": &types.AttributeValueMemberS{Value: "b"}})},
	} {
		result := apply(t, writes...)
		Equal(t, "the table and the dead letters", fmt.Sprint(result.Items, result.DeadLetters), want+" []")
	}
	result := apply(t, sluice.Put(sluice.Key{"id": 7}).Table("other"))
	Equal(t, "both tables", fmt.Sprint(result.Items, result.Tables), `[] map[other:[{"id":7}]]`)
}

type unmarshallable struct{}

func (unmarshallable) MarshalDynamoDBAttributeValue() (types.AttributeValue, error) {
	return nil, errors.New("not today")
}

func TestUnfitWriteIsItsDocumentsDeadLetter(t *testing.T) {
	for cause, write := range map[string]sluice.Write{
		"not today":                   sluice.Put(struct{ V unmarshallable }{}),
		"no type for a chan int":      sluice.Put(key).Set("c", make(chan int)),
		"must be a struct or a map":   sluice.Merge("text"),
		"field n":                     sluice.Put(key).Set("n", math.NaN()),
		"field m":                     sluice.Update(key).Add("m", math.Inf(1)),
		"attribute n cannot be store": sluice.Update(key).Add("n", 1).Add("n", 2),
		"needs a number":              sluice.Update(key).Add("n", "1"),
		"a put has no counters":       sluice.Put(key).Add("n", 1),
		"the put's version":           sluice.Put(key).Version("soon"),
		"ElseFail without IfExists":   sluice.Merge(key).ElseFail(),
		"delete cannot have ElseFail": sluice.Delete(key).IfExists().ElseFail(),
		"VersionIn without Version":   sluice.Put(key).VersionIn("v"),
		"VersionIn needs":             sluice.Put(key).Version(1).VersionIn(""),
		"pk is missing":               {},
	} {
		result := apply(t, write, sluice.Put(sluice.Key{"pk": "next"}))
		Equal(t, cause, fmt.Sprint(result.Items, len(result.DeadLetters)), `[{"pk":"next"}] 1`)
		Contains(t, fmt.Sprint(result.DeadLetters), "invalid", cause)
	}
}

func TestOnlyRetryableErrorsAreRetried(t *testing.T) {
	var calls [4]atomic.Int64
	transform := func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
		var number struct{ N int }
		err := doc.Decode(&number)
		switch call := calls[number.N].Add(1); {
		case number.N == 0:
			panic("a bug")
		case number.N == 1:
			return nil, os.ErrDeadlineExceeded
		case number.N == 2 && call == 1:
			return nil, fmt.Errorf("wrapped: %w", sluice.Retryable(errors.New("busy")))
		}
		return nil, sluice.Retryable(err)
	}
	result := Must(sluicetest.Worker{Transform: transform}.Run(t.Context(), Many(4, `{"n":%d}`)...))(t)
	Equal(t, "calls", []int64{calls[0].Load(), calls[1].Load(), calls[2].Load()}, []int64{1, 1, 2})
	Equal(t, "documents that succeeded", result.Succeeded, 2)
	Contains(t, fmt.Sprint(result.DeadLetters), "1 invalid panic: a bug", "2 invalid i/o timeout")
}

func TestDocumentAndOptionsReachTheEngine(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		var seen sluice.Document
		transform := sluice.Transform(func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
			time.Sleep(time.Second)
			if string(doc.Data) == `{"n":0}` {
				seen = doc
				return nil, errors.New("refused")
			}
			return nil, nil
		})
		file := filepath.Join(t.TempDir(), "pipeline.yaml")
		Check(t, os.WriteFile(file, []byte("each: all"), 0o600))
		options := []sluice.Option{sluice.WithVersion("v7"), sluice.WithConcurrency(2), {}}
		b.Pipeline = Must(library.Load(file, library.Code(transform, options)))(t)
		b.Restart()
		started := time.Now()
		b.Deliver(`{"jobId":"j","all":[` + strings.Join(Many(6, `{"n":%d}`), ",") + `]}`)
		Equal(t, "six calls, two at a time", time.Since(started), 3*time.Second)
		letter := b.WantLetters("refused")[0]
		Equal(t, "the version", letter.Pipeline, "v7")
		Equal(t, "the document", seen, sluice.Document{
			Data:         []byte(`{"n":0}`),
			Parent:       []byte(`{"jobId":"j","all":[]}`),
			ID:           letter.ID,
			Job:          "j",
			PartitionKey: "key",
			Arrival:      started,
		})
	})
}

func TestClientSendsAndFollowsAJob(t *testing.T) {
	Virtual(t, Options{Shards: 2}, func(t *testing.T, b *Bed) {
		client := Must(sluice.NewClient(b.AWS, sluice.Deployment{Stream: b.Stream, StatusTable: b.StatusTable}))(t)
		_, err := client.Status(t.Context(), "j")
		Equal(t, "no job yet", errors.Is(err, sluice.ErrNoJob), true)
		records := func(yield func(sluice.Record, error) bool) {
			var reused []byte
			for i, data := range []string{`{"pk":"a","sk":"s"}`, `{"pk":"b","sk":"s"}`, "", strings.Repeat(" ", 2<<20) + "{}", `{"pk":"c"}`} {
				reused = append(reused[:0], data...)
				if !yield(sluice.Record{PartitionKey: fmt.Sprint("key ", i), Data: reused}, nil) {
					return
				}
			}
		}
		Equal(t, "sent", Must(client.Send(t.Context(), "j", records))(t), 5)
		_, err = client.Send(t.Context(), "j", records)
		Equal(t, "the job exists", errors.Is(err, sluice.ErrJobExists), true)

		b.Drain(b.NewHandler)
		status := Must(client.Wait(t.Context(), "j"))(t)
		Equal(t, "the status", status, sluice.Status{
			Job:       "j",
			State:     sluice.CompletedWithFailures,
			Total:     new(int64(5)),
			Processed: 5,
			Succeeded: 2,
			Failed:    3,
			UpdatedAt: status.UpdatedAt,
		})
		b.WantItems(`{"pk":"a","sk":"s"}`, `{"pk":"b","sk":"s"}`)
		causes := map[int]string{}
		for failure, err := range client.Failures(t.Context(), "j") {
			Check(t, err)
			causes[failure.Line] = failure.Error
		}
		Contains(t, causes[3], "empty")
		Contains(t, causes[4], "over the limit")
		Contains(t, causes[5], "field sk is missing")
		for _, letter := range b.Letters() {
			Equal(t, "the partition key", letter.Source.PartitionKey, fmt.Sprint("key ", letter.Source.Line-1))
		}
	})
}

func TestWorkerLinksNeitherTheEmulatorNorTheCommand(t *testing.T) {
	linked := string(Must(exec.CommandContext(t.Context(), "go", "list", "-deps", "./cmd/worker").Output())(t))
	Contains(t, linked, "sluice/sluice\n", "aws-lambda-go/lambda\n")
	for _, unwanted := range []string{
		"kumo",
		"sluice/internal/emulator",
		"sluice/cli",
		"kong",
		"progressbar",
		"service/cloudformation",
		"\ntesting\n",
	} {
		Equal(t, "it links "+unwanted, strings.Contains(linked, unwanted), false)
	}
}
