package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
)

// The costs have a page of their own, beside the benchmark's.
const costPage, costHeading = "cost.md", "What a batch costs"

// requests counts the calls that read or write items, and the read units, which front.Usage leaves out.
type requests struct{ Calls, TableReads, StatusReads int }

// note takes one unit for each item that is read and for each query. That is the price of a consistent read of up to 4 KB.
func (r *requests) note(call front.Call) {
	switch call.Operation {
	case "GetItem", "BatchGetItem", "Query":
		r.Calls++
		for _, action := range call.Actions {
			if action.Table == statusTable {
				r.StatusReads++
			} else {
				r.TableReads++
			}
		}
	case "PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems":
		r.Calls++
	}
}

// bill is what one batch has cost.
type bill struct {
	requests
	tableWrites, statusWrites int
}

func (b bill) writes() int { return b.tableWrites + b.statusWrites }

func billBetween(before, after meter) bill {
	was, now := before.Requests, after.Requests
	return bill{
		requests:    requests{now.Calls - was.Calls, now.TableReads - was.TableReads, now.StatusReads - was.StatusReads},
		tableWrites: after.Table.Units - before.Table.Units, statusWrites: after.Status.Units - before.Status.Units,
	}
}

const sharedTotal = "total"

var (
	totalling = contestant{name: guarded.name, start: startSluice, pipeline: `
routes:
  - writes:
      - write: put
      - {write: update, set: {pk: ` + sharedTotal + `, sk: ` + sharedTotal + `}, add: {sum: "{cents}"}}`}
	plainTotals = contestant{name: "PutItem and ADD for each record", start: baseline(putAndTotal, tuned)}
)

// putAndTotal adds twice when Lambda sends a batch again.
func putAndTotal(ctx context.Context, client *dynamodb.Client, records []events.KinesisEventRecord) error {
	if err := putEach(ctx, client, records); err != nil {
		return err
	}
	return inParallel(records, func(r events.KinesisEventRecord) error {
		var a addition
		if err := json.Unmarshal(r.Kinesis.Data, &a); err != nil {
			return err
		}
		a.PK, a.SK = sharedTotal, sharedTotal
		return a.add(ctx, client)
	})
}

// billedBatches is how many batches a handler gets. The first also pays for starting its shard, and is left out.
const billedBatches = 2

func batchCosts(ctx context.Context) (table, error) { return batchCostsOn(ctx, withSite) }

func batchCostsOn(ctx context.Context, with siteMaker) (table, error) {
	t := newTable("Each record is | Records in the batch | Calls | Read units, your table + status | Write units, your table + status | " +
		"Write units a record | Plain handler: calls | Read units | Write units a record")
	puts := func(records int) workload { return workload{shards: 1, records: records, keys: distinct} }
	posts := func(records int) workload { return postings(records, distinct, accounts{count: records}) }
	for _, kind := range []struct {
		name          string
		workload      func(records int) workload
		sluice, plain contestant
	}{
		{"A put", puts, guarded, usualPuts},
		{"A put and a counter", puts, totalling, plainTotals},
		{"A transaction", posts, transacting, transactedPostings},
	} {
		for _, size := range []int{1, 10, 100, 1000} {
			w := kind.workload(billedBatches * size)
			w.batch, w.conditions.NoProgress = size, true
			ours, err := w.billOf(ctx, with, kind.sluice)
			if err != nil {
				return nil, err
			}
			plain, err := w.billOf(ctx, with, kind.plain)
			if err != nil {
				return nil, err
			}
			t.add("%s | %d | %d | %d + %d | %d + %d | %.2f | %d | %d | %.2f",
				kind.name, size, ours.Calls, ours.TableReads, ours.StatusReads, ours.tableWrites, ours.statusWrites,
				float64(ours.writes())/float64(size), plain.Calls, plain.TableReads+plain.StatusReads, float64(plain.writes())/float64(size))
		}
	}
	return t, nil
}

// billOf gives the cost of a workload's last batch.
func (w workload) billOf(ctx context.Context, with siteMaker, c contestant) (last bill, _ error) {
	shards, err := w.events()
	if err != nil {
		return last, err
	}
	err = with(ctx, w.conditions, c.pipeline, func(s site) error {
		if _, err := w.accounts.open(ctx, s); err != nil {
			return err
		}
		handler, err := c.start(s)
		if err != nil {
			return err
		}
		var before meter
		for _, event := range shards[0] {
			if err := invoke(ctx, handler, event); err != nil {
				return err
			}
			after, err := s.meter(ctx)
			if err != nil {
				return err
			}
			last, before = billBetween(before, after), after
		}
		stored, err := emulator.Items(ctx, s.Deployment)
		if wrong := w.wrong(stored, nil); err == nil && wrong > 0 {
			return fmt.Errorf("%s left %d wrong items, so its cost says nothing", c.name, wrong)
		}
		return err
	})
	return last, err
}
