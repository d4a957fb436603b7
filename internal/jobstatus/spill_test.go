package jobstatus_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// countOn has each shard, on an instance of its own, count one document of job j every second.
// It returns how many were counted within a second of their time in the last round.
func countOn(b *Bed, prefix string, shards, rounds int) (punctual int) {
	var running sync.WaitGroup
	var inTime atomic.Int64
	ctx := b.T.Context()
	for shard := range shards {
		running.Go(func() {
			time.Sleep(time.Duration(shard) * time.Second / time.Duration(shards))
			name, start := prefix+strconv.Itoa(shard), time.Now()
			position := record.Position{Stream: "stream", Shard: name, Arrival: start}
			l, err := b.Ledgers().OpenShard(ctx, position)
			for round := 0; round < rounds && err == nil; round++ {
				time.Sleep(time.Until(start.Add(time.Duration(round) * time.Second)))
				position.Sequence = strconv.Itoa(round + 1)
				var entry ledger.Entry
				entry.Add(ledger.Document{Document: counter.Document{Position: position, Job: "j"}})
				for l.Commit(ctx, &entry) != nil {
					time.Sleep(rand.N(time.Second)) // Lambda delivers the batch again.
				}
			}
			if time.Since(start) <= time.Duration(rounds)*time.Second {
				inTime.Add(1)
			}
		})
	}
	running.Wait()
	return int(inTime.Load())
}

// documented reads a job as the manual tells users to.
func documented(b *Bed, pk string) (succeeded int) {
	out := Must(b.DynamoDB.Query(b.T.Context(), &dynamodb.QueryInput{
		TableName: &b.StatusTable, KeyConditionExpression: aws.String("pk = :pk"), ExpressionAttributeValues: item.Item{":pk": item.String(pk)},
	}))(b.T)
	var items []struct{ Succeeded int }
	Check(b.T, attributevalue.UnmarshalListOfMaps(out.Items, &items))
	for _, stored := range items {
		succeeded += stored.Succeeded
	}
	return succeeded
}

func TestJobOnMoreShardsThanAPartitionTakesKeepsUp(t *testing.T) {
	const shards, rounds = 900, 6
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		ctx := t.Context()
		b.Set(front.Conditions{Table: b.StatusTable, PartitionUnits: 1000})
		Equal(t, "shards that kept up", countOn(b, "s", shards, rounds), shards)
		b.Calm()
		// Neither a send that joins the job nor a job that is named like a spill may hide or take its counts.
		Check(t, b.Status().Begin(ctx, "j", jobstatus.Header{Sender: "later"}, true))
		Check(t, b.Status().Declare(ctx, "j", shards*rounds))
		Check(t, b.Status().Declare(ctx, "j#spill#0", 7))
		b.WantCounts("j#spill#0", 0, 0)
		status := Must(b.Status().Status(ctx, "j"))(t)
		Equal(t, "the job", fmt.Sprint(status.State, status.Succeeded), fmt.Sprint(jobstatus.Completed, shards*rounds))
		recent := Must(b.Status().Recent(ctx))(t)
		Equal(t, "jobs", len(recent), 2)
		Equal(t, "the job as listed", recent[0], status)
		sum := documented(b, "job#j")
		for n := range 32 {
			sum += documented(b, fmt.Sprint("job#j#spill#", n))
		}
		Equal(t, "the sum of its partitions", sum, shards*rounds)
	})
}

func TestJobThatOneQueryCanReadStaysSo(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		queries := b.Fail(Operation("Query"), front.Fault{})
		countOn(b, "closed", 600, 1)
		Equal(t, "queries with no throttle", queries.Load(), 0)

		time.Sleep(time.Hour)
		var commits atomic.Int64
		b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
			if b.Commits(call) && commits.Add(1)%3 == 0 {
				return front.Fault{Code: front.Throughput, Action: 1}
			}
			return front.Fault{}
		}})
		countOn(b, "open", 10, 2)
		Equal(t, "by one Query", documented(b, "job#j"), 620)
	})
}
