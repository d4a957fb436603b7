package stream

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/record"
)

// Lines gives the records that arrived in a period as the lines of a file. Each shard's are in order.
func (s *Stream) Lines(ctx context.Context, period record.Period) record.Lines {
	return func(yield func(record.Line, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var err error
		pages := make(chan []record.Record)
		go func() {
			defer close(pages)
			err = s.readPeriod(ctx, period, pages)
		}()
		for page := range pages {
			for _, r := range page {
				if !yield(record.Line{Data: r.Data, PartitionKey: r.PartitionKey, Position: &r.Position}, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(record.Line{}, err)
		}
	}
}

func (s *Stream) readPeriod(ctx context.Context, period record.Period, pages chan<- []record.Record) error {
	shards, err := s.Shards(ctx)
	if err != nil {
		return err
	}
	isOutside := func(r record.Record) bool { return !period.Contains(r.Position.Arrival) }
	return s.Reader(period.Since).Read(ctx, shards, cmp.Or(period.Until, time.Now()), func(ctx context.Context, page Page) (int, error) {
		select {
		case pages <- slices.DeleteFunc(slices.Clone(page.Records), isOutside):
			return len(page.Records), nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
}
