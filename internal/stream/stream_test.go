package stream_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/stream"
	. "github.com/sluice/sluice/internal/testbed"
)

func dataOf(b *Bed, from *stream.Stream, period record.Period) (data []string) {
	for _, line := range Collect(b.T, from.Lines(b.T.Context(), period)) {
		data = append(data, string(line.Data))
	}
	return data
}

func TestAKeysRecordsComeInOrderThroughSplitsMergesAndEmptyPages(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		sent := Many(90, "%d")
		b.Put("key", sent[:30]...)
		b.Split("shardId-000000000000")
		time.Sleep(time.Hour)
		second := b.Put("key", sent[30:60]...)[0].Position.Arrival
		b.Merge("shardId-000000000001", "shardId-000000000002")
		time.Sleep(time.Hour)
		third := b.Put("key", sent[60:]...)[0].Position.Arrival
		b.Set(front.Conditions{EmptyPages: 3, ReadLimits: true})
		Equal(t, "all", dataOf(b, b.OpenStream(), record.Period{}), sent)
		Equal(t, "a range", dataOf(b, b.OpenStream(), record.Period{Since: second, Until: third}), sent[30:60])
	})
}

func TestShardsAreReadSideBySideWithHalfOfTheirLimits(t *testing.T) {
	for name, payloads := range map[string][]string{"bytes": slices.Repeat([]string{strings.Repeat("x", 100_000)}, 100), "calls": {"x"}} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Shards: 2}, func(t *testing.T, b *Bed) {
				b.Put("a", payloads...)
				b.Put("b", payloads...)
				b.Set(front.Conditions{ReadLimits: true, EmptyPages: map[string]int{"calls": 24}[name]})
				began := time.Now()
				Equal(t, "records", len(dataOf(b, b.OpenStream(), record.Period{})), 2*len(payloads))
				// Each shard has 10 MB, or needs 25 calls. The last read is not waited for.
				if took := time.Since(began); took < 9*time.Second || took > 12*time.Second {
					t.Errorf("it took %s, want about 10 s", took)
				}
				Equal(t, "throttled reads", b.Reads(b.Stream).Throttled, 0)
			})
		})
	}
}

func TestReadingGoesOnAfterThrottlesAndAnIteratorThatHasExpired(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		sent := Many(500, "%d")
		b.Put("key", sent...)
		unlimited := Must(stream.Open(t.Context(), kinesis.NewFromConfig(b.AWS), b.Stream, 0))(t)
		b.FailFirst(10, Operation("GetRecords"), front.Fault{Code: front.Throughput})
		var got []string
		Check(t, unlimited.Reader(time.Time{}).Read(t.Context(), Must(unlimited.Shards(t.Context()))(t), time.Now(),
			func(_ context.Context, page stream.Page) (int, error) {
				for _, r := range page.Records {
					got = append(got, string(r.Data))
				}
				time.Sleep(6 * time.Minute)
				return len(page.Records), nil
			}))
		Equal(t, "records", got, sent)
	})
}

func TestARangeThatBeginsBeforeTheOldestRecordIsReported(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		created := time.Now()
		time.Sleep(time.Hour)
		arrival := b.Put("key", "x")[0].Position.Arrival
		time.Sleep(time.Hour)
		s := b.OpenStream()
		isWhole := func(since time.Time) bool { return Must(s.IsWholeFrom(t.Context(), since))(t) }
		Contains(t, s.Gap(created.Add(-time.Second)), fmt.Sprint("created only at ", stream.Moment(created)))
		Equal(t, "the gap within the stream", s.Gap(created), "")
		Equal(t, "whole from the record, and from after it", []bool{isWhole(arrival), isWhole(time.Now())}, []bool{true, false})
		time.Sleep(24 * time.Hour)
		Contains(t, s.Gap(arrival), "keeps records for 24 hours")
		Equal(t, "whole once records have expired", isWhole(time.Time{}), false)
	})
}
