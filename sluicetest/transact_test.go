package sluicetest_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"

	"github.com/sluice/sluice"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/sluicetest"
)

type account struct {
	PK    string `dynamodbav:"pk"`
	Cents int    `dynamodbav:"cents"`
}

type transfer struct {
	From, To string
	Cents    int
}

func (t transfer) record() string {
	return fmt.Sprintf(`{"from":%q,"to":%q,"cents":%d}`, t.From, t.To, t.Cents)
}

// wallet takes a transfer from nobody for a deposit.
func wallet(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	var t transfer
	if err := doc.Decode(&t); err != nil {
		return nil, err
	}
	move := func(tx *sluice.Tx, name string, cents int) error {
		a := account{PK: name}
		if _, err := tx.Get(sluice.Key{"pk": name}, &a); err != nil {
			return err
		}
		a.Cents += cents
		tx.Write(sluice.Merge(a))
		if a.Cents < 0 {
			return errors.New("insufficient funds")
		}
		return nil
	}
	return []sluice.Write{
		sluice.Update(sluice.Key{"id": "transfers"}).Add("count", 1).Table("totals"),
		sluice.Transact(func(tx *sluice.Tx) error {
			if err := move(tx, t.To, t.Cents); err != nil || t.From == "" {
				return err
			}
			return move(tx, t.From, -t.Cents)
		}),
	}, nil
}

func walletWorker(items ...any) sluicetest.Worker {
	return sluicetest.Worker{Transform: wallet, Key: "pk", Items: items, Tables: map[string]string{"totals": "id"}}
}

func balancesOf(t *testing.T, result sluicetest.Result) map[string]int {
	t.Helper()
	balances := map[string]int{}
	for _, stored := range result.Items {
		var a account
		Check(t, attributevalue.UnmarshalMap(stored, &a))
		balances[a.PK] = a.Cents
	}
	return balances
}

func TestWalletIsExactThroughFaultsOnAnyNumberOfShards(t *testing.T) {
	random, names := rand.New(rand.NewPCG(1, 2)), []string{"a", "b", "c", "d", "e"}
	var (
		transfers []transfer
		records   []string
		accounts  []any
	)
	for range 60 {
		next := transfer{names[random.IntN(5)], names[random.IntN(5)], 1 + random.IntN(90)}
		transfers, records = append(transfers, next), append(records, next.record())
	}
	for _, name := range names {
		accounts = append(accounts, account{name, 100})
	}
	for _, shards := range []int{1, 4} {
		for seed := range uint64(6) {
			t.Run(fmt.Sprintf("%d shards, seed %d", shards, seed), func(t *testing.T) {
				t.Parallel()
				worker := walletWorker(accounts...)
				worker.Shards, worker.FaultSeed = shards, seed
				result := Must(worker.Run(t.Context(), records...))(t)
				refused, want := map[int]bool{}, map[string]int{"a": 100, "b": 100, "c": 100, "d": 100, "e": 100}
				for _, letter := range result.DeadLetters {
					Equal(t, "the cause", letter.Error, "insufficient funds")
					refused[letter.Line-1] = true
				}
				for i, next := range transfers {
					if shards == 1 {
						Equal(t, fmt.Sprint("transfer ", i, " is refused"), refused[i], next.From != next.To && want[next.From] < next.Cents)
					}
					if !refused[i] {
						want[next.From] -= next.Cents
						want[next.To] += next.Cents
					}
				}
				Equal(t, "the balances", balancesOf(t, result), want)
				for name, cents := range want {
					Equal(t, name+" is overdrawn", cents < 0, false)
				}
				Equal(t, "the documents", result.Succeeded+len(refused), len(records))
				Equal(t, "the count", fmt.Sprint(result.Tables["totals"]), fmt.Sprintf(`[{"count":%d,"id":"transfers"}]`, result.Succeeded))
			})
		}
	}
}

func TestRedriveRunsATransactionAgainstTheTableAsItIsThen(t *testing.T) {
	d := Must(walletWorker(map[string]any{"pk": "a", "cents": 10, "owner": "Ada"}).Deploy(t.Context()))(t)
	result := Must(d.Deliver(t.Context(), transfer{"a", "b", 30}.record(), transfer{"a", "b", 500}.record()))(t)
	Equal(t, "at first", fmt.Sprint(result.Items, len(result.DeadLetters)), `[{"cents":10,"owner":"Ada","pk":"a"}] 2`)
	Must(d.Deliver(t.Context(), transfer{"", "a", 25}.record()))(t)
	for range 2 {
		result = Must(d.Redrive(t.Context(), nil))(t)
		Equal(t, "the tables", fmt.Sprint(result.Items, result.Tables["totals"]),
			`[{"cents":5,"owner":"Ada","pk":"a"} {"cents":30,"pk":"b"}] [{"count":2,"id":"transfers"}]`)
		Equal(t, "succeeded, failed and which", []int{result.Succeeded, len(result.DeadLetters), result.DeadLetters[0].Line}, []int{2, 1, 2})
	}
}

func TestTransactionThatFailsWritesNothing(t *testing.T) {
	for cause, fail := range map[string]func(*sluice.Tx) error{
		"panic: a bug": func(*sluice.Tx) error { panic("a bug") },
		"busy":         func(*sluice.Tx) error { return sluice.Retryable(errors.New("busy")) },
		"pk is missing": func(tx *sluice.Tx) error {
			_, _ = tx.Get(sluice.Key{"id": "a"}, nil)
			return nil
		},
		"more than 40 items": func(tx *sluice.Tx) error {
			for i := range 40 {
				_, _ = tx.Get(sluice.Key{"pk": i}, nil)
			}
			return nil
		},
	} {
		transform := func(context.Context, sluice.Document) ([]sluice.Write, error) {
			return []sluice.Write{sluice.Put(sluice.Key{"pk": "beside"}), sluice.Transact(fail)}, nil
		}
		result := Must(sluicetest.Worker{Transform: transform, Key: "pk"}.Run(t.Context(), "{}"))(t)
		Equal(t, "the items", len(result.Items), 0)
		Contains(t, fmt.Sprint(result.DeadLetters), "invalid", cause)
	}
}
