package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/bench/account"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
)

// accounts are the items that a workload's records read and change. The table has them before the clock starts.
type accounts struct {
	count, openingCents int
	// noteBytes is the size of an attribute that no record changes.
	noteBytes int
	// transfers says that each record moves money from its own account to another.
	transfers bool
}

func accountKey(pk string) item.Item {
	return item.Item{"pk": item.String(pk), "sk": item.String(account.SortKey)}
}

func accountName(number int) string { return distinct()(number).Partition }

// open stores the accounts as an application would, and returns what the table has served by then. With nil it does nothing.
func (a *accounts) open(ctx context.Context, s site) (front.Usage, error) {
	if a == nil {
		return front.Usage{}, nil
	}
	note, requests := item.String(strings.Repeat("x", a.noteBytes)), make([]types.WriteRequest, a.count)
	for number := range requests {
		stored := accountKey(accountName(number))
		stored["cents"], stored["note"] = item.Number(strconv.Itoa(a.openingCents)), note
		requests[number].PutRequest = &types.PutRequest{Item: stored}
	}
	err := inParallel(slices.Collect(slices.Chunk(requests, maxBatchItems)), func(chunk []types.WriteRequest) error {
		return writeBatch(ctx, s.DynamoDB, chunk)
	})
	m, meterErr := s.meter(ctx)
	return m.Table, errors.Join(err, meterErr)
}

// transferOf gives the account that record n pays, which is not its own, and an amount of 1 to 100 cents.
func (a *accounts) transferOf(from item.Key, n int) (to string, amount int) {
	draw := rand.New(rand.NewPCG(3, uint64(n)))
	for to = from.Partition; to == from.Partition; {
		to = accountName(draw.IntN(a.count))
	}
	return to, 1 + draw.IntN(100)
}

// transferDocument is as large as any other document.
func (a *accounts) transferDocument(from item.Key, n int, job string) []byte {
	to, amount := a.transferOf(from, n)
	return fmt.Appendf(nil, `{"pk":%q,"to":%q,"jobId":%q,"cents":%d,"note":%q}`, from.Partition, to, job, amount, strings.Repeat("x", 230))
}

// balances is what the accounts must hold after a workload's records, leaving out those with the refused sequence numbers.
//
// It does not use the handlers' code. Transfers commute, so the result holds for every order of the shards. The transfers
// keep the sum, so a table that has these balances has the opening sum too.
func (w workload) balances(refused map[string]bool) map[item.Key]int {
	keyOf, want := w.keys(), map[item.Key]int{}
	for number := range w.accounts.count {
		want[distinct()(number)] = w.accounts.openingCents
	}
	for n := range w.total() {
		switch key := keyOf(n); {
		case !w.accounts.transfers:
			want[key] = (want[key]*account.Factor + cents(n)) % account.Modulus
		case !refused[sequence(n)]:
			to, amount := w.accounts.transferOf(key, n)
			want[key] -= amount
			want[item.Key{Partition: to, Sort: account.SortKey}] += amount
		}
	}
	return want
}

// refusals gives the sequence numbers of the records that a handler says it has refused: in dead letters, or in dedupe items.
func (s site) refusals(ctx context.Context) (map[string]bool, error) {
	status, err := emulator.ItemsOf(ctx, s.Deployment, statusTable)
	if err != nil {
		return nil, err
	}
	refused := map[string]bool{}
	for _, stored := range status {
		if sequence := stored[refusedAttribute]; sequence != nil && item.Text(stored["sk"]) == dedupeSortKey {
			refused[item.Text(sequence)] = true
		}
	}
	letters, err := s.deadLetters(ctx)
	if err != nil || letters == 0 { // Receiving from an empty queue takes a second.
		return refused, err
	}
	received, err := s.Queue().ReceiveAll(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, letter := range received.Letters {
		refused[letter.Source.Sequence] = true
	}
	return refused, received.Release(ctx)
}
