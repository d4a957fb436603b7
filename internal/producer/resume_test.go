package producer_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

var resuming = producer.Sender{Job: "j", Resume: true, Fingerprint: producer.Fingerprint{File: "file", Settings: "settings"}}

// slowly gives lines at a pace that would make a lingering lane cut its aggregates elsewhere.
func slowly(documents []string, failAt int) record.Lines {
	return func(yield func(record.Line, error) bool) {
		for line, err := range Lines(documents...) {
			time.Sleep(3 * time.Millisecond)
			if line.Number == failAt {
				yield(record.Line{}, errors.New("the disk failed"))
				return
			}
			if !yield(line, err) {
				return
			}
		}
	}
}

func TestKilledAtAnyCallThenResumed(t *testing.T) {
	documents := updates(700, 4)
	for killAt, ended := int64(1), false; !ended; killAt++ {
		Virtual(t, Options{Shards: 2}, func(t *testing.T, b *Bed) {
			var calls atomic.Int64
			b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) (fault front.Fault) {
				if call.Operation != "DescribeTable" && calls.Add(1) >= killAt {
					fault = front.Fault{Code: front.Denied, Applied: calls.Load() == killAt}
				}
				return fault
			}})
			_, err := b.SendLines(resuming, slowly(documents, 0))
			ended = err == nil
			b.Calm()
			result := Must(b.Send(resuming, documents...))(t)
			Equal(t, "the total, and both parts together", []int64{*result.Total, result.Sent + result.SentBefore}, []int64{700, 700})
			b.Drain(b.NewHandler)
			b.WantCounts("j", 700, 0)
			b.WantItems(documents[696:]...)
		})
	}
}

func TestResumeAfterAFailedReadSendsOnlyTheRest(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		documents := updates(700, 1)
		first, err := b.SendLines(resuming, slowly(documents, 400))
		Refused(t, err, "the disk failed")
		second := Must(b.Send(resuming, documents...))(t)
		Equal(t, "sent at first, left out, and sent",
			[]int64{min(first.Sent, 300), second.SentBefore, second.Sent},
			[]int64{300, first.Sent, 700 - first.Sent})
		b.Drain(b.NewHandler)
		b.WantCounts("j", 700, 0)
	})
}

func TestResumeRefusesWhatCannotBeExact(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		documents := updates(700, 1)
		_, err := b.SendLines(resuming, slowly(documents, 400))
		Refused(t, err, "the disk failed")
		puts := b.Fail(Operation("PutRecords"), front.Fault{})
		for cause, change := range map[string]func(*producer.Sender){
			"the file has changed":     func(s *producer.Sender) { s.Fingerprint.File = "edited" },
			"the flags have changed":   func(s *producer.Sender) { s.Fingerprint.Settings = "other" },
			"a pipe cannot":            func(s *producer.Sender) { s.Fingerprint.File = "" },
			"with --no-aggregate":      func(s *producer.Sender) { s.Plain = true },
			"ignores partition keys":   func(s *producer.Sender) { s.Unordered = true },
			"in use: \"j\"; its send ": func(s *producer.Sender) { s.Resume = false },
		} {
			sender := resuming
			change(&sender)
			_, err := b.Send(sender, documents...)
			Refused(t, err, cause)
		}
		for _, other := range [][]string{documents[:10], slices.Concat(documents[1:2], documents[1:])} {
			_, err = b.Send(resuming, other...)
			Refused(t, err, "differ from those")
		}
		time.Sleep(29 * 24 * time.Hour)
		_, err = b.Send(resuming, documents...)
		Refused(t, err, "28 days")
		Equal(t, "puts", puts.Load(), 0)
	})
}

func TestReuseWarnsOnlyAfterASendThatWasCutShort(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		var warnings []string
		sender := producer.Sender{Job: "j", Reuse: true, Warn: func(warning string) { warnings = append(warnings, warning) }}
		for i, failAt := range []int{0, 2, 0, 0} {
			_, err := b.SendLines(sender, slowly(updates(3, 3), failAt))
			Equal(t, "failed, and warnings", []any{err != nil, len(warnings)}, []any{failAt > 0, i / 2})
		}
		Contains(t, warnings[0], "cut short")
	})
}
