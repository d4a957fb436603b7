// Package check says what a file would become under a pipeline, and writes nothing.
package check

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/sluice/sluice/cli/internal/check/forecast"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/preload"
	"github.com/sluice/sluice/internal/record"
)

// sampleLines is how many lines are read before the key's types are inferred.
const sampleLines = 1000

// Check is a trial of a pipeline on a file.
type Check struct {
	Pipeline *pipeline.Pipeline
	// Keys come from ParseKeys.
	Keys Keys
	// Items are what transactions find in the tables at first.
	Items preload.Tables
	// Deployed, if set, describes the deployed table of a name. It is asked for the own table, and for any other that Keys lacks.
	Deployed func(ctx context.Context, table string) (item.Schema, error)
	// Show is the number of writes to return.
	Show     int
	Progress func(documents int)
	// Traffic asks for a forecast, unless its rate is zero.
	Traffic forecast.Traffic
}

// Run reads the whole file. Its memory grows with the number of distinct keys, and with transactions it keeps their items too.
func (c Check) Run(ctx context.Context, lines record.Lines) (Result, error) {
	t := newTally(c)
	var sample []record.Line
	for line, err := range lines {
		if err == nil {
			err = ctx.Err()
		}
		sample = append(sample, line)
		if err == nil && (t.keys != nil || len(sample) == sampleLines) {
			sample, err = sample[:0], t.add(ctx, sample)
		}
		if err != nil {
			return Result{}, err
		}
	}
	if err := t.add(ctx, sample); err != nil {
		return Result{}, err
	}
	result := t.finish()
	if t.sample == nil {
		return result, nil
	}
	var err error
	t.sample.Tables = t.keys
	result.Forecast, err = t.sample.Forecast(ctx, c.Traffic)
	if err == nil {
		result.noteHotKey()
	}
	return result, err
}

// fileShard stands for the shard of a line that is not from a stream.
const fileShard = "file"

// splitter splits lines into documents, each at a later position than the one before.
type splitter struct {
	pipeline *pipeline.Pipeline
	// sequence is the line's number, unless that is not higher than the last: an array may have all its records on one line.
	sequence int
}

func (s *splitter) documentsOf(line record.Line) []record.Document {
	return s.contentsOf(line).Documents
}

// contentsOf gives a sequence number as long as a real one, which the guard stores.
func (s *splitter) contentsOf(line record.Line) record.Contents {
	const digits = "49600000000000000000000000000000000000000000000000000000"
	s.sequence = max(s.sequence+1, line.Number)
	number := strconv.Itoa(s.sequence)
	position := record.Position{Shard: fileShard, Sequence: digits[:len(digits)-len(number)] + number, Arrival: time.Now()}
	position = *cmp.Or(line.Position, &position)
	contents := s.pipeline.Split(record.Record{Position: position, PartitionKey: line.PartitionKey, Data: line.Data})
	if line.Refusal != "" {
		contents.Documents = []record.Document{{Position: position, Data: line.Data, Err: errors.New(line.Refusal)}}
	}
	for i := range contents.Documents {
		contents.Documents[i].Line = line.Number
	}
	return contents
}
