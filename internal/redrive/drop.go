package redrive

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
)

// Drop discards dead letters. They go on counting as failures of their jobs.
type Drop struct {
	Queue  *dlq.Queue
	Status *jobstatus.Table
	// Table is the target table, whose name the shards' marks carry.
	Table  string
	Filter Filter
	// Confirm is asked once, with the number of letters chosen. Its error ends the drop.
	Confirm  func(count int) error
	Progress func(messages int)
}

// Dropped is what a drop did.
type Dropped struct {
	Dropped int `json:"dropped"`
	// NotCounted letters stay: their job has not counted them yet.
	NotCounted int `json:"notCounted"`
	Untouched
}

// Run makes the drop.
func (d Drop) Run(ctx context.Context) (result Dropped, err error) {
	held, err := d.Queue.Hold(ctx, d.Progress)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, held.Release(ctx)) }()
	var letters []*dlq.HeldLetter
	if letters, result.Untouched = d.Filter.choose(held, held.Letters); len(letters) == 0 {
		return result, nil
	}
	if err := d.Confirm(len(letters)); err != nil {
		return result, err
	}
	for chunk := range slices.Chunk(letters, lettersPerChunk) {
		entries, err := lookUp(ctx, d.Status, d.Table, chunk)
		if err != nil {
			return result, err
		}
		entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.standing == notCounted })
		if err := closeEntries(ctx, d.Status, held, entries, jobstatus.Dropped); err != nil {
			return result, err
		}
		result.Dropped, result.NotCounted = result.Dropped+len(entries), result.NotCounted+len(chunk)-len(entries)
	}
	return result, nil
}
