package dlq_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestBatchesAreSplitByCountAndSize(t *testing.T) {
	for size, calls := range map[int]int64{10: 3, 300_000: 13} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			sends := b.FailFirst(0, Operation("SendMessageBatch"), front.Fault{})
			b.Deliver(Many(25, "%d "+strings.Repeat("!", size))...)
			Equal(t, "calls and letters", []int64{sends.Load(), int64(len(b.Letters()))}, []int64{calls, 25})
		})
	}
}

func TestOnlyEntriesThatFailInsideA200GoAgain(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.FailFirst(2, Operation("SendMessageBatch"), front.Fault{Entry: func(index int) bool { return index%2 == 1 }})
		b.Deliver(Many(10, "bad %d")...)
		b.DelayDepth(0)
		visible, _, err := b.Queue().Depth(t.Context())
		Check(t, err)
		Equal(t, "messages and letters", []int{visible, len(b.Letters())}, []int{10, 10})
	})
}

func TestCheckpointStaysBeforeAPayloadThatTheBucketCannotTake(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Fail(Operation("PutObject"), front.Fault{Code: front.ServerError})
		Equal(t, "handed back", b.Process(b.Records("small", strings.Repeat("!", 900_000), "after")).HandedBack, 2)
		b.WantCounts(record.Unassigned, 0, 1)
	})
}

func TestQueueWithALowerSizeLimitGetsAReference(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		tooLarge := func(call front.Call) bool { return call.Service == "sqs" && len(call.Body) > 256<<10 }
		b.Fail(tooLarge, front.Fault{Code: "InvalidParameterValue"})
		b.Deliver(strings.Repeat("!", 300_000))
		letter := b.WantLetters("invalid")[0]
		Equal(t, "in the bucket, and whole", []any{letter.DataRef != nil, len(letter.Data)}, []any{true, 300_000})
	})
}

func TestParseAbandoned(t *testing.T) {
	const event = `{"Records":[{"eventSource":"aws:kinesis","eventID":"s:1","kinesis":{"sequenceNumber":"1","data":"e30="}}]}`
	for _, payload := range []string{event, fmt.Sprintf("%q", event)} {
		Equal(t, "records", len(Must(dlq.ParseAbandoned([]byte(`{"version":"1.0","payload":`+payload+`}`)))(t)), 1)
	}
	_, err := dlq.ParseAbandoned([]byte(`{"KinesisBatchInfo":{}}`))
	Refused(t, err, "contains no records")
}

// FuzzLetter wants any bytes to survive the queue and an export exactly, in a body that SQS takes.
func FuzzLetter(f *testing.F) {
	for _, seed := range []string{
		"", `{"n":1.0,"s":"\u00e9<"}`, "{ \"a\": 1 }\r\n", "\uFEFF{}", "\xff\x00\uFFFE", `{"a":1,"a":2}`,
		"null", "{\"a\":\"\u202e\"}", `{"format":1,"data":""}`,
	} {
		f.Add([]byte(seed), seed)
	}
	f.Fuzz(func(t *testing.T, data []byte, text string) {
		position := record.Position{Shard: "s", Sequence: "1", Arrival: time.Unix(1e9, 0)}
		letter := dlq.About(record.Document{Position: position, PartitionKey: text, Data: data}, text)
		letter.Job = "j"
		body := Must(letter.Encode())(t)
		forbidden := func(r rune) bool { return r < ' ' || r == 0xFFFE || r == 0xFFFF }
		if strings.ContainsFunc(body, forbidden) || body != strings.ToValidUTF8(body, "") {
			t.Fatalf("SQS would refuse %q", body)
		}
		queued := Must(dlq.Decode([]byte(body)))(t)
		line := Must(queued.Editable())(t)
		line = bytes.ReplaceAll(line, []byte("\u202e"), []byte(`\u202e`)) // as the command does
		exported := Must(dlq.ParseEditable(line))(t)
		if !bytes.Equal(queued.Data, data) || !bytes.Equal(exported.Data, data) || bytes.ContainsAny(line, "\r\n") {
			t.Fatalf("%q came back as %q, and from %s as %q", data, queued.Data, line, exported.Data)
		}
		if foreign, err := dlq.Decode(data); err == nil && foreign.Data == nil && foreign.DataRef == nil {
			t.Fatalf("%q passes for a letter", data)
		}
	})
}
