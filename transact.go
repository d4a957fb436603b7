package sluice

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
)

// Transact makes writes that depend on what is stored. The function reads items and decides writes through tx:
//
//	sluice.Transact(func(tx *sluice.Tx) error {
//		account := Account{PK: debit.Account}
//		if _, err := tx.Get(sluice.Key{"pk": debit.Account}, &account); err != nil {
//			return err
//		}
//		if account.Cents < debit.Cents {
//			return errors.New("insufficient funds")
//		}
//		account.Cents -= debit.Cents
//		tx.Write(sluice.Put(account))
//		return nil
//	})
//
// If a document has a Transact, Sluice makes all of that document's writes or none, in order and exactly once. The function
// sees what every earlier document of its shard has written, and is serializable against other shards. Do not read the
// table in any other way: outside Transact, the earlier records of the same batch have not been written yet.
//
// The function may run several times, and only the last run counts. In the earlier runs, Get may say "not found" for an
// item that exists but has not been fetched yet. So read and write only through tx, and do not change a variable that is
// declared outside the function. Do slow work and side effects in the [Transform], before it returns.
//
// Any error or panic from the function makes the document a dead letter at once, and nothing is written. [Retryable] has no
// effect here, but [Fault] still makes Lambda send the batch again. A redrive runs the function against the table as it is
// at that time, so a debit that lacked funds can succeed days later.
//
// A transaction costs twice the write units, even for an item that it only reads. If it is throttled, its whole shard waits.
// It can touch 40 items, whose sizes before and after add up to 3 MB. It can make 100 writes, and set or remove 120
// attributes of each stored item. Beyond any of these limits, the document is a dead letter.
//
// An [Update] is made together with the other writes if the transaction reads its item, or writes to it in another way.
// Any other update is made just afterwards, still exactly once, so that shards do not conflict over a shared total.
// A [Put] of an item that has counters makes the document a dead letter: use [Merge].
//
// Call the methods of [Write] on the writes that you give to tx.Write. On a Transact itself, they make the document a dead letter.
func Transact(function func(tx *Tx) error) Write {
	w := Write{asked: change.Write{Op: change.Transact}}
	if function == nil {
		w.err = errors.New("the function given to Transact is nil")
		return w
	}
	w.asked.Function = func(engine change.Tx) error {
		tx := &Tx{engine: engine}
		err := function(tx)
		if tx.err == nil || errors.Is(err, tx.err) {
			return err
		}
		return tx.err // Whatever the function made of it, it decided on a read or a write that did not happen.
	}
	return w
}

// Tx reads and writes for one run of a [Transact]'s function. Do not use it from another goroutine, or after that run.
type Tx struct {
	engine change.Tx
	// err is the first read or write that failed.
	err error
}

// Get reads an item of the stack's own table, including what earlier documents and this transaction have written to it.
// If there is no such item, Get returns false and leaves into unchanged, so you can fill into with defaults first.
//
// into is a pointer to a struct or a map, filled as [attributevalue.UnmarshalMap] does, or to a map of the SDK's own
// attribute values. With nil, Get only says whether the item is there. Where it fills an interface value, as in a
// map[string]any, a number is a [encoding/json.Number] and a set is a [StringSet], a [NumberSet] or a [][]byte, so the
// item loses nothing when it is put again. A struct gets only its own fields: write it back with [Merge] if the item may have others.
//
// If Get returns an error, the transaction fails, even if the function returns nil.
//
// [attributevalue.UnmarshalMap]: https://pkg.go.dev/github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue#UnmarshalMap
func (tx *Tx) Get(key Key, into any) (found bool, err error) { return tx.GetFrom("", key, into) }

// GetFrom is [Tx.Get] for another table. List that table in the stack's OtherTableNames, even if you only read it.
func (tx *Tx) GetFrom(table string, key Key, into any) (found bool, err error) {
	found, err = tx.read(table, key, into)
	tx.fail(err)
	return found, err
}

func (tx *Tx) read(table string, key Key, into any) (found bool, _ error) {
	expected, err := attributesOf(into)
	if err != nil {
		return false, err
	}
	attributes, err := marshal(key)
	if err != nil {
		return false, fmt.Errorf("the key given to Get cannot be stored: %w", err)
	}
	stored, err := tx.engine.Get(table, item.Fields(attributes), expected)
	if err != nil || stored == nil {
		return false, err
	}
	if err := unmarshal(stored, into); err != nil {
		return false, fmt.Errorf("the item %s does not fit a %T: %w", show(attributes), into, err)
	}
	return true, nil
}

// Write adds writes to the transaction, and a later Get sees them. It takes any write but another [Transact]. If a write is
// invalid, the transaction fails, even if the function returns nil.
func (tx *Tx) Write(writes ...Write) {
	for _, w := range writes {
		if w.asked.Op == change.Transact {
			tx.fail(errors.New("tx.Write was given a Transact, and transactions do not nest: call its function with this tx"))
		}
		tx.fail(w.check())
		if tx.err == nil {
			tx.engine.Write(w.asked)
		}
	}
}

func (tx *Tx) fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// checkTransact refuses a Transact that has been given one of the methods of other writes.
func (w Write) checkTransact() error {
	if calls := w.methodCalls(); len(calls) > 0 {
		return fmt.Errorf("a Transact cannot have %s: call it on a write that is given to tx.Write", calls[0].method)
	}
	return w.err
}
