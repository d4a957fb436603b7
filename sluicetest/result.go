package sluicetest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/item"
)

// Result is what became of the records.
type Result struct {
	// Items is the table, in key order. Tables has the others, by name.
	Items  []Item
	Tables map[string][]Item
	// Succeeded counts the documents that were written, skipped, or superseded by a newer write.
	Succeeded int
	// Skipped says how many of those were skipped, and why. Missed can differ between seeds: a write whose item is not there
	// counts as superseded, and not as missed, if a later put or delete of that item is in the same batch.
	Skipped sluice.Skips
	// DeadLetters are the documents that failed, in the order of the records. Line is the record's number, from 1.
	DeadLetters []sluice.Failure
	// Warnings come from a redrive. They name the items that may be wrong, because later writes had reached them before the
	// redrive did.
	Warnings []string
}

// Item is a stored item without Sluice's own attributes. attributevalue.UnmarshalMap reads it into a struct.
type Item map[string]types.AttributeValue

// String is the item as JSON on one line, with names and sets sorted, as sluice run --dump writes it.
func (i Item) String() string {
	text, err := item.JSON(i)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (d *Deployment) result(ctx context.Context) (_ Result, err error) {
	result := Result{Tables: map[string][]Item{}}
	for name := range d.worker.Tables {
		result.Tables[name], err = itemsOf(ctx, d.resources, name)
		if err != nil {
			return Result{}, err
		}
	}
	result.Items, err = itemsOf(ctx, d.resources, d.resources.Table)
	if err != nil || d.delivered == 0 {
		return result, err
	}
	err = result.readJob(ctx, d.resources)
	return result, err
}

func itemsOf(ctx context.Context, d *deployment.Deployment, table string) ([]Item, error) {
	stored, err := emulator.ItemsOf(ctx, d, table)
	items := make([]Item, len(stored))
	for i, attributes := range stored {
		maps.DeleteFunc(attributes, func(name string, _ item.Value) bool { return item.IsReserved(name) })
		items[i] = attributes
	}
	return items, err
}

func (r *Result) readJob(ctx context.Context, d *deployment.Deployment) error {
	client, err := sluice.NewClient(d.AWS, sluice.Deployment{StatusTable: d.StatusTable})
	if err != nil {
		return err
	}
	for failure, err := range client.Failures(ctx, job) {
		if err != nil {
			return err
		}
		r.DeadLetters = append(r.DeadLetters, failure)
	}
	// The ids of one record's documents differ only in a decimal index, so a shorter id comes first.
	slices.SortFunc(r.DeadLetters, func(a, b sluice.Failure) int {
		if order := cmp.Or(a.Line-b.Line, len(a.ID)-len(b.ID)); order != 0 {
			return order
		}
		return strings.Compare(a.ID, b.ID)
	})
	status, err := client.Status(ctx, job)
	r.Succeeded, r.Skipped = int(status.Succeeded), status.Skipped
	return err
}
