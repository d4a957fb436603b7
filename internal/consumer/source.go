package consumer

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// A window is the documents that are in memory together. A plain batch fits in one.
const (
	windowDocuments = 10_000
	windowMemory    = 48 << 20
	// Service calls are slow, and what is called but not settled is called again.
	serviceWindowDocuments = 1_000
)

// entry is a task with its place in the batch.
type entry struct {
	*pipeline.Task
	record int
	stamp  record.Stamp
}

func tasksOf(window []entry) []*pipeline.Task {
	tasks := make([]*pipeline.Task, len(window))
	for i, e := range window {
		tasks[i] = e.Task
	}
	return tasks
}

// source unwraps one shard's records into windows of tasks, leaving out what is settled already.
type source struct {
	builder *pipeline.Builder
	ledger  *jobstatus.Ledger
	records []record.Record
	// settledThrough is a mark from before this batch. It is dropped at the first document beyond it.
	settledThrough *record.Position

	opened   int             // records split so far
	contents record.Contents // what is left of the last of them
}

func (b *batch) open(ctx context.Context, records []record.Record) (*source, error) {
	builder, err := b.Applier.Builder(ctx)
	if err != nil {
		return nil, err
	}
	ledger, err := b.Status.Ledger(ctx, b.Applier.Writer.Table, records[0].Position, "")
	if err != nil {
		return nil, err
	}
	s := &source{builder: builder, ledger: ledger, records: records, settledThrough: ledger.Mark()}
	if b.replay == "" {
		return s, nil
	}
	// The shard's mark speaks for an abandoned batch only while it lies inside it.
	if mark := s.settledThrough; mark != nil && !slices.ContainsFunc(records, func(r record.Record) bool { return r.Position.Sequence == mark.Sequence }) {
		s.settledThrough = nil
	}
	if s.ledger, err = b.Status.Ledger(ctx, b.Applier.Writer.Table, records[0].Position, b.replay); s.ledger.Mark() != nil {
		s.settledThrough = s.ledger.Mark()
	}
	return s, err
}

// nextWindow is empty at the end of the records, or with the error that stopped it.
func (s *source) nextWindow(ctx context.Context) (window []entry, err error) {
	limit := windowDocuments
	if s.builder.Service != nil {
		limit = serviceWindowDocuments
	}
	for memory := s.contents.Inflated; len(window) < limit && memory < windowMemory; {
		if len(s.contents.Documents) > 0 {
			if ctx.Err() != nil {
				return window, retry.ErrOutOfTime
			}
			task := s.builder.Build(s.contents.Documents[0])
			s.contents.Documents = s.contents.Documents[1:]
			window, memory = append(window, entry{Task: task, record: s.opened - 1, stamp: s.contents.Stamp}), memory+task.Memory
			continue
		}
		if s.opened == len(s.records) {
			break
		}
		repeated, err := s.openNext(ctx)
		if err != nil {
			return window, err
		}
		if repeated != nil {
			window = append(window, entry{Task: repeated, record: s.opened - 1})
		}
		memory += s.contents.Inflated
	}
	return window, nil
}

// openNext splits the next record. For a put that `sluice send` repeated, it returns one task that stands for it.
func (s *source) openNext(ctx context.Context) (repeated *pipeline.Task, err error) {
	if ctx.Err() != nil {
		return nil, retry.ErrOutOfTime
	}
	r := s.records[s.opened]
	var contents record.Contents
	if mark := s.settledThrough; mark == nil || r.Position.Sequence == mark.Sequence || !s.settled(r.Position) {
		contents = s.builder.Split(r)
	}
	for len(contents.Documents) > 0 && s.settled(contents.Documents[0].Position) {
		contents.Documents = contents.Documents[1:]
	}
	if count := len(contents.Documents); count > 0 {
		repeats, err := s.ledger.Repeats(ctx, contents.Stamp, r.Position.Sequence)
		if err != nil {
			return nil, err
		}
		if repeats {
			repeated = &pipeline.Task{Document: record.Document{Position: contents.Documents[count-1].Position}}
			repeated.Outcome, contents = change.Duplicate, record.Contents{}
		}
	}
	s.opened, s.contents = s.opened+1, contents
	return repeated, nil
}

func (s *source) settled(p record.Position) bool {
	if s.settledThrough != nil && p.Compare(*s.settledThrough) > 0 {
		s.settledThrough = nil
	}
	return s.settledThrough != nil
}

// settledRecords is the number of records that are settled whole, given what is left of the last window.
func (s *source) settledRecords(unsettled []entry) int {
	switch {
	case len(unsettled) > 0:
		return unsettled[0].record
	case len(s.contents.Documents) > 0:
		return s.opened - 1
	default:
		return s.opened
	}
}
