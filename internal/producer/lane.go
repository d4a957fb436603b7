package producer

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"math/big"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/stream"
)

const (
	// These rates are just under a shard's limits.
	bytesPerSecond, recordsPerSecond = 960_000, 950
	// One call of this size fills a shard at round trips of up to 130 ms.
	bytesPerCall, recordsPerCall = 128 << 10, 125
	// linger is how long a call waits for more records.
	linger = 20 * time.Millisecond
)

// lane feeds one shard with one call at a time, and starts the next only when every entry has been
// taken. That keeps each key's order, which PutRecords does not.
type lane struct {
	*send
	name    string
	start   *big.Int
	hashKey string // after a split, the lane stays on the one child whose range has it
	in      chan *piece
	// confirmed is read while the lane runs.
	confirmed atomic.Pointer[jobstatus.LanePlan]

	waiting              []*piece
	waitingBytes         int
	ordinal              int64
	checksum             uint32 // of the aggregates up to ordinal
	byteRate, recordRate *rate.Limiter
}

func (s *send) newLane(number int, start, end *big.Int) *lane {
	middle := new(big.Int).Add(start, end)
	l := &lane{
		send: s, name: fmt.Sprintf("%s/%d", s.id, number), start: start, hashKey: middle.Rsh(middle, 1).String(), in: make(chan *piece, 2048),
		// Two calls of burst let a lane make up for the wait before a retry.
		byteRate: rate.NewLimiter(bytesPerSecond, 2*bytesPerCall), recordRate: rate.NewLimiter(recordsPerSecond, recordsPerCall),
	}
	l.confirmed.Store(&s.plan.Lanes[number])
	return l
}

func (l *lane) run(ctx context.Context) error {
	for l.fill(ctx); len(l.waiting) > 0 && ctx.Err() == nil; l.fill(ctx) {
		if err := l.deliver(ctx, l.take()); err != nil {
			return err
		}
	}
	if ctx.Err() == nil && l.readErr == nil && l.ordinal < l.confirmed.Load().Confirmed {
		return errDiverged
	}
	return ctx.Err()
}

// deliver puts pieces on the stream, unless the send that is being resumed has already put them.
func (l *lane) deliver(ctx context.Context, pieces []*piece) error {
	documents := 0
	for _, p := range pieces {
		documents += p.documents
	}
	entries, before, counter := l.entriesOf(pieces), *l.confirmed.Load(), &l.sentBefore
	switch {
	case l.Plain || l.ordinal > before.Confirmed:
		if err := l.put(ctx, entries, documents); err != nil {
			return err
		}
		counter = &l.sent
		l.confirmed.Store(&jobstatus.LanePlan{Start: before.Start, Confirmed: l.ordinal, Checksum: l.checksum})
	case l.ordinal == before.Confirmed && l.checksum != before.Checksum:
		return errDiverged
	}
	counter.Add(int64(documents))
	if l.Progress != nil {
		l.Progress(documents)
	}
	return nil
}

// fill waits for a call's worth of pieces. A send that cannot be resumed may have a slow source, and
// waits only a little after the first.
func (l *lane) fill(ctx context.Context) {
	var lingered <-chan time.Time
	resumable := l.resumable()
	for l.waitingBytes < bytesPerCall {
		if lingered == nil && len(l.waiting) > 0 && !resumable {
			lingered = time.After(linger)
		}
		select {
		case p, open := <-l.in:
			if !open {
				if resumable && l.readErr != nil {
					l.waiting = nil // A resumed send may read further, and would make a fuller aggregate.
				}
				return
			}
			l.buffer.Release(p.memory())
			l.waiting, l.waitingBytes = append(l.waiting, p), l.waitingBytes+p.size()
		case <-lingered:
			return
		case <-ctx.Done():
			return
		}
	}
}

// take picks the pieces of the next call. Entries can fail singly, so a plain call carries no key twice.
func (l *lane) take() (taken []*piece) {
	var left []*piece
	keys, size, documents, full := map[string]bool{}, 0, 0, false
	mostDocuments := cmp.Or(l.plan.DocumentsPerCall, math.MaxInt)
	for _, p := range l.waiting {
		full = full || size > 0 && (size+p.size() > bytesPerCall || documents+p.documents > mostDocuments) || len(keys) == recordsPerCall
		if full || keys[p.PartitionKey] {
			left = append(left, p)
			continue
		}
		taken = append(taken, p)
		size, documents = size+p.size(), documents+p.documents
		if l.Plain {
			keys[p.PartitionKey] = true
		}
	}
	l.waiting, l.waitingBytes = left, l.waitingBytes-size
	return taken
}

func (l *lane) entriesOf(pieces []*piece) (entries []types.PutRecordsRequestEntry) {
	if l.Plain {
		for _, p := range pieces {
			entries = append(entries, types.PutRecordsRequestEntry{Data: p.alone(l.Job), PartitionKey: &p.PartitionKey})
		}
		return entries
	}
	l.ordinal++
	aggregate := record.Aggregate{Label: record.Label{Job: l.Job, Lane: l.name, Ordinal: l.ordinal}, HashKey: l.hashKey}
	if l.Unordered {
		aggregate.Label = record.Label{Job: l.Job}
	}
	for _, p := range pieces {
		aggregate.Records = append(aggregate.Records, p.Inner)
	}
	data := aggregate.Encode()
	l.checksum = crc32.Update(l.checksum, crc32.IEEETable, data)
	return []types.PutRecordsRequestEntry{{Data: data, PartitionKey: &pieces[0].PartitionKey, ExplicitHashKey: &l.hashKey}}
}

func (l *lane) put(ctx context.Context, entries []types.PutRecordsRequestEntry, documents int) error {
	size := 0
	for _, entry := range entries {
		size += len(entry.Data) + len(*entry.PartitionKey)
	}
	if err := l.awaitRoom(ctx, len(entries), size); err != nil {
		return err
	}
	progressed := false
	_, err := policy().Run(ctx, retry.Call{
		// Each attempt waits for the rate. Otherwise every lane's call would land at once when the stream recovers from a fault.
		Admit: func(ctx context.Context) error { return l.awaitRate(ctx, documents) },
		Try: func(ctx context.Context) (err error) {
			before := len(entries)
			entries, err = l.try(ctx, entries)
			progressed = len(entries) < before
			return err
		},
		Blame: func(error) retry.Blame {
			if progressed {
				return retry.Crowding
			}
			return retry.Record
		},
	})
	if err == nil {
		l.bytes.Add(int64(size))
	}
	return err
}

func (l *lane) awaitRoom(ctx context.Context, records, size int) error {
	if l.Unmetered {
		return nil
	}
	for ; size > 0; size -= bytesPerCall {
		if err := l.byteRate.WaitN(ctx, min(size, bytesPerCall)); err != nil {
			return err
		}
	}
	return l.recordRate.WaitN(ctx, records)
}

// try makes one call, and returns the entries that must go again.
func (l *lane) try(ctx context.Context, entries []types.PutRecordsRequestEntry) (failed []types.PutRecordsRequestEntry, err error) {
	name, arn := stream.Address(l.Stream)
	out, err := l.Client.PutRecords(ctx, &kinesis.PutRecordsInput{StreamName: name, StreamARN: arn, Records: entries})
	if err != nil {
		return entries, err
	}
	for i, result := range out.Records {
		if code := aws.ToString(result.ErrorCode); code != "" {
			failed, err = append(failed, entries[i]), &smithy.GenericAPIError{Code: code, Message: aws.ToString(result.ErrorMessage)}
		}
	}
	return failed, err
}
