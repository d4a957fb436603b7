package contracts

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// The files in testdata/v1 are what a worker stored in format 1. They never change.

func fixture(t *testing.T, name string) []byte { return sample(t, "v1", name) }

func sample(t *testing.T, version, name string) []byte {
	return Must(os.ReadFile("testdata/" + version + "/" + name))(t)
}

// useTable gives the bed a target table with the fixtures' name, which marks and tombstones carry.
func useTable(t *testing.T, b *Bed) {
	like := Must(b.DynamoDB.DescribeTable(t.Context(), &dynamodb.DescribeTableInput{TableName: &b.Table}))(t).Table
	b.Table = "orders"
	Must(b.DynamoDB.CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: &b.Table, KeySchema: like.KeySchema, AttributeDefinitions: like.AttributeDefinitions, BillingMode: "PAY_PER_REQUEST",
	}))(t)
	b.Restart()
}

const storedPipeline = "delete_when: {op: delete}"

func withVersion1(t *testing.T, pipeline string, test func(*testing.T, *Bed)) {
	Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
		load(t, b, "v1")
		test(t, b)
	})
}

func load(t *testing.T, b *Bed, version string) {
	useTable(t, b)
	store(t, b, b.Table, sample(t, version, "items.jsonl"))
	store(t, b, b.StatusTable, sample(t, version, "status.jsonl"))
	for line := range bytes.Lines(sample(t, version, "letters.jsonl")) {
		Must(b.SQS.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: &b.QueueURL, MessageBody: new(string(line))}))(t)
	}
}

func store(t *testing.T, b *Bed, table string, items []byte) {
	for line := range bytes.Lines(items) {
		Must(b.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &table, Item: Must(attributevalue.UnmarshalMapJSON(line))(t)}))(t)
	}
}

var storedItems = []string{`{"n":2,"pk":"guarded","sk":"s"}`, `{"n":2,"pk":"merged","sk":"s"}`, `{"n":10,"pk":"versioned","sk":"s"}`}

func TestVersion1StatusOpens(t *testing.T) {
	withVersion1(t, storedPipeline, func(t *testing.T, b *Bed) {
		r := Must(b.Status().Status(t.Context(), "fixture"))(t)
		open := map[int]jobstatus.Failure{}
		for failure, err := range b.Status().Failures(t.Context(), "fixture") {
			Check(t, err)
			if failure.Resolution == jobstatus.Open {
				open[failure.Line] = failure
			}
		}
		Equal(t, "the job",
			[]any{r.State, *r.Total, r.Succeeded, r.Failed, len(open)},
			[]any{jobstatus.CompletedWithFailures, int64(6), int64(2), int64(4), 4})
		failure := open[4]
		Equal(t, "a failure", []any{failure.Reason, failure.Excerpt, failure.Line, failure.FailedAt.Year()}, []any{"invalid", `{"cut`, 4, 2026})

		// The mark recognises a redelivery, and the lane recognises a repeated put.
		records := Must(record.ParseEvent(fixture(t, "event.json")))(t)
		repeated := records[0]
		repeated.Position.Sequence += "0"
		Check(t, b.Process(append(records, repeated)).Cause)
		b.WantCounts("fixture", 2, 4)
		b.WantItems(storedItems...)
	})
}

func TestVersion1LettersRedrive(t *testing.T) {
	for _, exported := range []bool{false, true} {
		withVersion1(t, storedPipeline, func(t *testing.T, b *Bed) {
			var pass redrive.Redrive
			if exported {
				pass.Mended = Lines(string(fixture(t, "export.jsonl")))
			}
			Must(b.Redrive(pass))(t)
			b.WantItems(append([]string{`{"n":1,"pk":"fresh","sk":"s"}`}, storedItems...)...)
			b.WantCounts("fixture", 5, 1)
			Equal(t, "the bytes that remain", string(b.WantLetters("bad JSON")[0].Data), `{"cut`)
		})
	}
	large := Must(dlq.Decode(fixture(t, "letter-with-reference.json")))(t)
	Equal(t, "the reference", large.DataRef.Key[:len(dlq.PayloadPrefix)], "dead-letters/")
}

func TestVersion1GuardsHold(t *testing.T) {
	for _, test := range []struct {
		pipeline, key, n string
		after            time.Duration
		written, failed  int64
	}{
		{"", "guarded", "3", -time.Hour, 0, 0}, {"", "guarded", "3", time.Hour, 1, 0},
		{"version: n", "versioned", "9", time.Hour, 0, 0}, {"version: n", "versioned", "11", -time.Hour, 1, 0},
		{"write: merge", "merged", "3", -time.Hour, 0, 1},
	} {
		withVersion1(t, test.pipeline, func(t *testing.T, b *Bed) {
			records := b.Records(`{"jobId":"new","sk":"s","pk":"` + test.key + `","n":` + test.n + `}`)
			records[0].Position.Arrival = Must(record.ParseEvent(fixture(t, "event.json")))(t)[0].Position.Arrival.Add(test.after)
			written := b.Process(records).Outcomes[change.Written]
			Equal(t, test.key+" "+test.n, []int64{int64(written), b.Counts("new").Failed}, []int64{test.written, test.failed})
		})
	}
}
