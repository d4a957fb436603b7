package redrive_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestExportKeepsEachShardsOrderThoughArrivalsStepBack(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		// Each is a shard's name, and the second of its arrival.
		records := b.Records("a1", "a5", "a3", "a7", "b2", "b4", "b6")
		for i, r := range records {
			records[i].Position.Shard = string(r.Data[:1])
			records[i].Position.Arrival = r.Position.Arrival.Add(time.Duration(r.Data[1]-'0') * time.Second)
		}
		Check(t, b.Process(records).Cause)
		var order []string
		result := Must(redrive.Export(t.Context(), b.Queue(), redrive.Filter{}, func(letter dlq.Letter) error {
			order = append(order, string(letter.Data))
			return nil
		}, nil))(t)
		Equal(t, "the order", order, []string{"a1", "b2", "b4", "a5", "a3", "b6", "a7"})
		Equal(t, "the result", result, redrive.Exported{Exported: 7})
		Equal(t, "letters left", len(b.Letters()), 7)
	})
}

func TestExportLeavesOutWhatItCannotReadOrWriteAndSaysSo(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Deliver("first", "unfit", strings.Repeat("in the bucket ", 100_000), "last", `{"jobId":"other"}`)
		b.Fail(func(call front.Call) bool { return strings.Contains(call.Path, b.Bucket) }, front.Fault{Code: "AccessDenied"})
		var written []string
		export := func(refusal error) (redrive.Exported, error) {
			time.Sleep(time.Second)
			return redrive.Export(t.Context(), b.Queue(), redrive.Filter{Job: record.Unassigned}, func(letter dlq.Letter) error {
				if string(letter.Data) == "unfit" {
					return refusal
				}
				written = append(written, string(letter.Data))
				return nil
			}, nil)
		}
		result := Must(export(fmt.Errorf("%w: it has no row", redrive.ErrLeftOut)))(t)
		Equal(t, "written", written, []string{"first", "last"})
		Equal(t, "exported, filtered and warnings", []int{result.Exported, result.Filtered, len(result.Warnings)}, []int{2, 1, 2})
		Contains(t, strings.Join(result.Warnings, "\n"), "is left out: it has no row", "AccessDenied")
		_, err := export(errors.New("the disk is full"))
		Refused(t, err, "the disk is full")
	})
}

func TestExportGivesEachFileInTheOrderOfItsLines(t *testing.T) {
	Virtual(t, Options{Shards: 4}, func(t *testing.T, b *Bed) {
		var want []string
		for _, job := range []string{"first", "second"} {
			lines := Many(40, `{"pk":"%d","sk":"s","of":"`+job+`","n":`+strings.Repeat("1", 39)+"}")
			Must(b.Send(producer.Sender{Job: job}, lines...))(t)
			want = append(want, lines...)
			time.Sleep(time.Second)
		}
		b.Drain(b.NewHandler)
		var got []string
		shards := map[string]bool{}
		Must(redrive.Export(t.Context(), b.Queue(), redrive.Filter{}, func(letter dlq.Letter) error {
			got, shards[letter.Source.Shard] = append(got, string(letter.Data)), true
			return nil
		}, nil))(t)
		Equal(t, "several shards", len(shards) > 1, true)
		Equal(t, "the letters", got, want)
	})
}
