package simulation

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"strconv"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/test/internal/model"
)

// The bank's functions are written for the model. The worker runs the same ones, through an adapter.

// refusedText is in the error of every function that fails, followed by a digest of what it has read.
const refusedText = "the bank refuses, having read "

// teller is one run of a function. It keeps a digest of all that it has read.
type teller struct {
	model.Tx
	saw uint32
	// first has each item as it was first read.
	first tables
}

func (t *teller) Get(k model.Key) model.Item {
	stored := t.Tx.Get(k)
	if _, again := t.first[k]; !again {
		t.first[k] = stored
	}
	t.saw = crc32.Update(t.saw, crc32.IEEETable, fmt.Append(nil, k, stored == nil, stored))
	return stored
}

// pay changes an account's balance, and leaves a trail that no other history would.
func (t *teller) pay(k model.Key, cents model.Number, more model.Item) {
	account := model.Item{}
	maps.Copy(account, t.Get(k))
	maps.Copy(account, more)
	account["cents"], account["trail"] = centsOf(account)+cents, model.Number(t.saw)
	t.Write(model.Write{Kind: model.Put, Key: k, Set: account})
}

// newFunction gives a document a transaction. If that succeeds, its receipt has the digest of its reads.
func (b *bank) newFunction(d *deed, profile key, number int) (name string, _ []model.Write) {
	from, to := pick(b.Rand, b.accounts...).in(mainTable), pick(b.Rand, b.accounts...).in(mainTable)
	cents, own, receipt := model.Number(1+b.IntN(openingCents)), profile.in(mainTable), d.receipt
	functions := map[string]func(*teller) (succeeds bool){
		"transfer": func(t *teller) bool {
			t.pay(to, cents, nil) // A failure must undo this.
			t.pay(from, -cents, model.Item{"paid": model.Text(to.Partition), "paidSort": model.Text(to.Sort)})
			return centsOf(t.Get(from)) >= 0
		},
		"close": func(t *teller) bool {
			left := centsOf(t.Get(from))
			t.Write(model.Write{Kind: model.Delete, Key: from})
			t.pay(to, left, nil)
			return true
		},
		// Which item it reads second depends on the first.
		"chase": func(t *teller) bool {
			account := t.Get(from)
			if account["paid"] != nil {
				t.pay(key{string(account["paid"].(model.Text)), string(account["paidSort"].(model.Text))}.in(mainTable), 0, nil)
			}
			t.pay(from, 0, nil)
			return true
		},
		// It reads the counter that it adds to, so all shards together must not pass the limit.
		"quota": func(t *teller) bool {
			t.Get(total("quota"))
			if cents%2 == 0 {
				t.Write(count(total("quota")))
			}
			t.Write(count(total("quota")))
			return t.Get(total("quota"))["n"].(model.Number) <= 4
		},
		"edit": func(t *teller) bool {
			w := model.Write{Kind: model.Merge, Key: own, Set: model.Item{"edited": model.Number(number)}}
			if stored := t.Get(own); stored["paid"] != nil && stored["edited"] != nil {
				w = model.Write{Kind: model.Delete, Key: own}
			}
			t.Write(w)
			return true
		},
		// It reads a total that earlier documents of its shard owe their adds to.
		"audit": func(t *teller) bool { return t.Get(total(profile.sk)) != nil || t.Get(own) != nil },
	}
	name = pick(b.Rand, "transfer", "transfer", "transfer", "transfer", "close", "chase", "quota", "edit", "edit", "audit")
	if name == "audit" && (b.redrivesEarly || b.abandons) {
		name = "edit" // A redrive's function does not see a debt that is open.
	}
	function := functions[name]
	return fmt.Sprint(name, " ", from.Sort, " ", to.Sort, " ", cents), []model.Write{{Kind: model.Transact, Function: func(tx model.Tx) error {
		t := &teller{Tx: tx, first: tables{}}
		succeeds := function(t)
		b.reads.Store(fmt.Sprint(receipt, t.saw), t.first)
		if !succeeds {
			return fmt.Errorf("%s%d", refusedText, t.saw)
		}
		t.Write(model.Write{Kind: model.Put, Key: receipt, Set: model.Item{"saw": model.Number(t.saw)}})
		return nil
	}}}
}

// code is the Go transform, or nil if the pipeline file makes the writes.
func (b *bank) code() *pipeline.Code {
	if b.form != coded {
		return nil
	}
	transform := func(ctx context.Context, d record.Document) (writes []change.Write, _ error) {
		if err := b.call(ctx, d.Data); err != nil {
			return nil, err
		}
		number, _ := strconv.Atoi(string(numberOfDocument.FindSubmatch(d.Data)[1])) // It is all digits.
		for _, w := range b.deeds[number].writes {
			if w.Kind != model.Transact {
				writes = append(writes, b.asked(w))
				continue
			}
			writes = append(writes, change.Write{Op: change.Transact, Function: func(tx change.Tx) error { return w.Function(adapter{b, tx}) }})
		}
		return writes, nil
	}
	return &pipeline.Code{Writes: transform, Concurrency: 3}
}

// adapter lets a function of the model use the engine's transaction.
type adapter struct {
	bank *bank
	tx   change.Tx
}

func (a adapter) Write(w model.Write) { a.tx.Write(a.bank.asked(w)) }

// Get ignores an error, which must fail the transaction all the same.
func (a adapter) Get(k model.Key) model.Item {
	asked := a.bank.asked(model.Write{Key: k})
	stored, _ := a.tx.Get(asked.Table, asked.Fields, nil)
	if stored == nil {
		return nil
	}
	return a.bank.modelled(stored)
}
