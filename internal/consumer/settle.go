package consumer

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/retry"
)

// settle stores the longest prefix of the window that has outcomes, chunk by chunk: first the dead
// letters, then the counts. It returns how far it got; only that may be checkpointed.
func (b *batch) settle(ctx context.Context, ledger *jobstatus.Ledger, window []entry) (settled int, err error) {
	if pending := slices.IndexFunc(window, func(e entry) bool { return e.Outcome == change.Pending }); pending >= 0 {
		window = window[:pending]
	}
	for settled < len(window) && err == nil {
		var count int
		count, err = b.settleChunk(ctx, ledger, window[settled:])
		settled += count
	}
	return settled, err
}

func (b *batch) settleChunk(ctx context.Context, ledger *jobstatus.Ledger, entries []entry) (int, error) {
	counts, letters, size := b.chunk(entries, jobstatus.MaxActions)
	queued, queueErr := b.Queue.Send(ctx, letters)
	if queued < len(letters) {
		counts, letters, size = b.chunk(entries, queued)
	}
	if size == 0 {
		return 0, queueErr
	}
	if err := ledger.Commit(ctx, counts); err != nil {
		return 0, cmp.Or(queueErr, err)
	}
	for _, e := range entries[:size] {
		b.summary.Outcomes[e.Outcome]++
	}
	for _, letter := range letters {
		b.logFailure(letter)
	}
	return size, queueErr
}

// chunk takes the first entries that fit in one transaction and have at most maxLetters dead letters.
func (b *batch) chunk(entries []entry, maxLetters int) (counts *jobstatus.Entry, letters []dlq.Letter, size int) {
	counts = new(jobstatus.Entry)
	for _, e := range entries {
		switch position := e.Document.Position; {
		case counts.Full(), e.Outcome.Failed() && len(letters) == maxLetters:
			return counts, letters, size
		case e.Outcome == change.Duplicate:
			counts.Pass(position)
		case e.Outcome.Failed():
			failure := jobstatus.FailureOf(e.Document, e.Key, e.Result)
			counts.Count(position, e.Job, e.stamp, &failure)
			letters = append(letters, b.letter(e))
		default:
			counts.Count(position, e.Job, e.stamp, nil)
		}
		size++
	}
	return counts, letters, size
}

func (b *batch) letter(e entry) dlq.Letter {
	letter := dlq.About(e.Document, retry.Message(e.Err))
	letter.Job, letter.Reason, letter.Attempts = e.Job, e.Outcome.String(), e.Attempts
	letter.Pipeline, letter.Replay = b.Applier.Pipeline.Hash, b.replay
	return letter
}
