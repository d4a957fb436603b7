package main

import (
	"context"
	"errors"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/bench/account"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
)

// onLoopback is a siteMaker whose server is in this process.
func onLoopback(t *testing.T, prepare func(*server)) siteMaker {
	return func(_ context.Context, c conditions, pipelineText string, use func(site) error) error {
		local := newServer(c, emulator.Private())
		listening := httptest.NewServer(local)
		defer listening.Close()
		prepare(local)
		return use(siteOf(t, local, &emulator.Cloud{Endpoint: listening.URL}, c, pipelineText))
	}
}

// brokenBy is the baseline, given records that have been tampered with.
func brokenBy(name string, tamper func([]events.KinesisEventRecord)) contestant {
	return contestant{name: name, start: baseline(func(ctx context.Context, c *dynamodb.Client, records []events.KinesisEventRecord) error {
		tamper(records)
		return postEach(ctx, c, records)
	}, tuned)}
}

func TestOnlyBrokenHandlersLeaveWrongAccounts(t *testing.T) {
	oneItem, amongAccounts := postings(40, zipf, accounts{count: 1000}), transfers(20, 60, conditions{CancelConflicts: true})
	oneItem.repeatEvery, amongAccounts.repeatEvery = 2, 2
	unordered := brokenBy("out of order", slices.Reverse)
	undeduped := brokenBy("with no dedupe", func(records []events.KinesisEventRecord) {
		for i := range records {
			records[i].EventID += strconv.FormatInt(time.Now().UnixNano(), 10)
		}
	})
	for _, c := range []struct {
		contestant
		workload
		broken bool
	}{
		{transactedPostings, oneItem, false}, {transacting, oneItem, false}, {unordered, oneItem, true}, {undeduped, oneItem, true},
		{transactedPostings, amongAccounts, false}, {transacting, amongAccounts, false}, {undeduped, amongAccounts, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := result{contestant: c.contestant}
			Check(t, c.run(t.Context(), onLoopback(t, func(*server) {}), Must(c.events())(t), &r))
			t.Logf("%d wrong items, %d refused", r.wrong, r.refused)
			Equal(t, "some items are wrong", r.wrong > 0, c.broken)
			Equal(t, "some records are refused", r.refused > 0, c.accounts.transfers)
			Equal(t, "the shards with commits", len(r.Commits), c.shards)
		})
	}
}

func TestAnOverdrawnAccountIsWrongEvenIfTheTransfersAddUp(t *testing.T) {
	w := transfers(1, 0, conditions{})
	w.shards = 1
	var stored []item.Item
	for key, cents := range w.balances(nil) {
		attributes := accountKey(key.Partition)
		attributes["cents"] = item.Number(strconv.Itoa(cents))
		stored = append(stored, attributes)
	}
	Equal(t, "wrong items", w.wrong(stored, nil), 1)
}

func TestATransactionIsCancelledOnTheActionThatOverlapsAndIsChargedFor(t *testing.T) {
	holdSecond := func(s *server) {
		held := front.Action{Table: targetTable, Partition: "second", Sort: account.SortKey, Units: 2}
		s.overlaps.note(front.Call{Operation: "TransactWriteItems", Actions: []front.Action{held}}, time.Now().Add(time.Hour))
	}
	Check(t, onLoopback(t, holdSecond)(t.Context(), conditions{Live: true, CancelConflicts: true}, "", func(s site) error {
		actions := posting{id: "id"}.actions([]account.Account{{PK: "first"}, {PK: "second"}})
		client := dynamodb.NewFromConfig(emulator.Untuned(s.cloud.Endpoint), tuned)
		_, err := client.TransactWriteItems(t.Context(), &dynamodb.TransactWriteItemsInput{TransactItems: actions})
		cancelled, ok := errors.AsType[*types.TransactionCanceledException](err)
		if !ok {
			t.Fatalf("the transaction gave %v, want it cancelled", err)
		}
		var codes []string
		for _, reason := range cancelled.CancellationReasons {
			codes = append(codes, *reason.Code)
		}
		Equal(t, "the reasons", codes, []string{"None", "TransactionConflict", "None"})
		Equal(t, "the units", Must(s.meter(t.Context()))(t).units(), 6.0)
		return nil
	}))
}

func TestWorkWaitsOnlyForEarlierWorkOnItsKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys, began := [][]string{{"a", "b"}, {"b", "c"}, {"d"}, {"a"}, {"c", "a"}}, time.Now()
		starts := make([]time.Duration, len(keys))
		Check(t, inKeyOrder(t.Context(), []int{0, 1, 2, 3, 4}, func(i int) []string { return keys[i] }, func(i int) error {
			starts[i] = time.Since(began) / time.Second
			time.Sleep(time.Second)
			return nil
		}))
		Equal(t, "the second in which each starts", starts, []time.Duration{0, 1, 0, 1, 2})
	})
}

func TestAShardsWaitsRunFromTheStartToItsLastCommit(t *testing.T) {
	c, started := commits{}, time.Now()
	for _, write := range []struct {
		partition, sort string
		second          time.Duration
	}{{"a", "mark", 1}, {"a", "mark", 2}, {"b", "debt", 3}, {"b", "mark", 5}, {"b", "mark", 9}} {
		c.note(front.Action{Partition: write.partition, Sort: write.sort}, started.Add(write.second*time.Second))
	}
	Equal(t, "the finishes", c.finishes(started), []float64{2, 9})
	Equal(t, "the longest wait", c.longestWait(started), 5*time.Second)
}
