package main

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"

	. "github.com/sluice/sluice/examples/internal/exampletest"
	"github.com/sluice/sluice/sluicetest"
)

const accounts, openingCents = 100, 1000

func TestMain(m *testing.M) { Main(m, main) }

func TestThePageShowsWhatTheCommandPrints(t *testing.T) {
	t.Parallel()
	OnPage(t, "wallet").CheckCommand(t, "./examples/wallet")
}

func TestOneShardGivesTheResultOfOneTransferAtATime(t *testing.T) {
	t.Parallel()
	transfers := drawTransfers(400)
	// A producer's retries, some of them of transfers that were refused.
	transfers = append(transfers, transfers[300:350]...)
	want, b := Outcome{DeadLetters: map[int]string{}}, openBooks()
	for i, next := range transfers {
		_, payeeExists := b.balances[next.To]
		switch {
		case next.Cents <= 0:
			want.DeadLetters[i+1] = "a transfer needs an id, and cents above zero"
		case b.made[next.ID]:
		case b.balances[next.From] < next.Cents:
			want.DeadLetters[i+1] = "insufficient funds"
		case !payeeExists:
			want.DeadLetters[i+1] = "no such account"
		default:
			b.book(next)
		}
	}
	want.Items = b.items()
	Run(t, workerWith(1), recordsOf(transfers), want.Check)
}

// Which transfers are refused depends on the order between the shards, so the test takes that from the result.
func TestSeveralShardsNeitherMakeNorLoseMoney(t *testing.T) {
	t.Parallel()
	transfers := drawTransfers(300)
	Run(t, workerWith(4), recordsOf(transfers), func(t *testing.T, result sluicetest.Result) {
		var sum int64
		for _, item := range result.Items {
			var stored account
			if err := attributevalue.UnmarshalMap(item, &stored); err != nil {
				t.Fatal(err)
			}
			if stored.Cents < 0 {
				t.Errorf("%s is overdrawn", item)
			}
			sum += stored.Cents
		}
		if sum != accounts*openingCents {
			t.Errorf("the accounts have %d cents, want %d", sum, accounts*openingCents)
		}
		if result.Succeeded < len(transfers)/2 {
			t.Errorf("only %d of %d transfers were made", result.Succeeded, len(transfers))
		}
		refused, b := DeadLetters(result), openBooks()
		for i, next := range transfers {
			switch cause := refused[i+1]; {
			case cause == "":
				b.book(next)
			case cause != "insufficient funds" && next.Cents > 0 && next.To != "closed":
				t.Errorf("transfer %s was refused: %s", next.ID, cause)
			}
		}
		Outcome{Items: b.items(), DeadLetters: refused}.Check(t, result)
	})
}

// drawTransfers includes overdrafts, amounts below zero, payees that do not exist, and payers that pay themselves.
func drawTransfers(count int) (transfers []transfer) {
	random := Random()
	for id := range count {
		next := transfer{
			ID: fmt.Sprint(id), From: fmt.Sprint(random.IntN(accounts)), To: fmt.Sprint(random.IntN(accounts)), Cents: 100 * random.Int64N(8),
		}
		switch random.IntN(40) {
		case 0:
			next.To = "closed"
		case 1:
			next.To = next.From
		case 2:
			next.Cents = -next.Cents
		}
		transfers = append(transfers, next)
	}
	return transfers
}

func recordsOf(transfers []transfer) (records []Object) {
	for _, next := range transfers {
		records = append(records, Object{"id": next.ID, "from": next.From, "to": next.To, "cents": next.Cents})
	}
	return records
}

func workerWith(shards int) sluicetest.Worker {
	worker := sluicetest.Worker{Transform: transform, Key: "pk", Shards: shards}
	for _, item := range openBooks().items() {
		worker.Items = append(worker.Items, item)
	}
	return worker
}

// books are the test's own record of the balances, and of the transfers that were made.
type books struct {
	balances map[string]int64
	made     map[string]bool
}

func openBooks() books {
	b := books{balances: map[string]int64{}, made: map[string]bool{}}
	for name := range accounts {
		b.balances[fmt.Sprint(name)] = openingCents
	}
	return b
}

func (b books) book(made transfer) {
	b.balances[made.From] -= made.Cents
	b.balances[made.To] += made.Cents
	b.made[made.ID] = true
}

// items gives each account a plan, which the example knows nothing of and must keep.
func (b books) items() (items []Object) {
	for name, cents := range b.balances {
		items = append(items, Object{"pk": "ACCOUNT#" + name, "cents": cents, "plan": "basic"})
	}
	for id := range b.made {
		items = append(items, Object{"pk": "TRANSFER#" + id})
	}
	return items
}
