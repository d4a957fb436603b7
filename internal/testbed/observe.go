package testbed

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
)

// Items is the target table as JSON in key order, without Sluice's attributes.
func (b *Bed) Items() (items []string) {
	b.T.Helper()
	for _, stored := range Must(emulator.Items(b.T.Context(), b.Deployment))(b.T) {
		items = append(items, string(Must(item.JSON(stored))(b.T)))
	}
	return items
}

// WantItems fails the test unless the table has exactly these items.
func (b *Bed) WantItems(items ...string) {
	b.T.Helper()
	Equal(b.T, "the table", b.Items(), items)
}

// Letters is the queue's dead letters with their data, in the order of the stream. They stay in the queue.
func (b *Bed) Letters() (letters []dlq.Letter) {
	b.T.Helper()
	ctx, queue := b.T.Context(), b.Queue()
	time.Sleep(time.Millisecond) // The embedded queue shows a message only after the instant that it is given back.
	received := Must(queue.ReceiveAll(ctx, nil))(b.T)
	for _, waiting := range received.Letters {
		letter := Must(received.Read(waiting))(b.T)
		Check(b.T, queue.Fill(ctx, &letter))
		letters = append(letters, letter)
	}
	Check(b.T, received.Release(ctx))
	time.Sleep(time.Millisecond)
	slices.SortFunc(letters, func(a, b dlq.Letter) int { return a.Source.Compare(b.Source.Position) })
	return letters
}

// WantLetters fails the test unless the queue has one letter for each text, with that text in
// its "reason: error". It returns the letters.
func (b *Bed) WantLetters(texts ...string) []dlq.Letter {
	b.T.Helper()
	letters := b.Letters()
	var got []string
	for _, letter := range letters {
		got = append(got, letter.Reason+": "+letter.Error)
	}
	if len(got) != len(texts) {
		b.T.Fatalf("got %d dead letters, want %d: %.2000q", len(got), len(texts), got)
	}
	for i, text := range texts {
		Contains(b.T, got[i], text)
	}
	return letters
}

// Counts is a job's counts, which are zero if it has not been seen.
func (b *Bed) Counts(job string) jobstatus.Counts {
	b.T.Helper()
	status, err := b.Status().Status(b.T.Context(), job)
	if !errors.Is(err, jobstatus.ErrNoJob) {
		Check(b.T, err)
	}
	return jobstatus.Counts{Succeeded: status.Succeeded, Failed: status.Failed}
}

// WantCounts fails the test unless a job has these counts.
func (b *Bed) WantCounts(job string, succeeded, failed int) {
	b.T.Helper()
	Equal(b.T, "the counts of "+job, b.Counts(job), jobstatus.Counts{Succeeded: int64(succeeded), Failed: int64(failed)})
}

// Log keeps what is written to it. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Logger writes JSON, as the worker's does.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewJSONHandler(l, nil)) }
