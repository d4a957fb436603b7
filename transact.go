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
// If a document has a Transact, all of its writes are one transaction: they are made in order, together or not at all,
// and exactly once. It sees every earlier document of its shard, and is serializable against other shards. Do not read
// the table in any other way: a read outside Transact misses the earlier records of the same batch.
//
// The function may run several times, so it must only read and write through tx, and must not change a variable from
// outside it. In some runs Get answers "not found" for an item that has not been read yet; those runs are thrown away.
// Slow work and side effects belong in the [Transform], before it returns.
//
// Any error or panic from the function makes the document a dead letter at once, and nothing is written. [Retryable] has no
// effect here, but [Fault] still hands the batch back. A redrive runs the function against the table as it is then.
//
// One transaction may touch 40 items, and 3 MB as read and written together. It may make 100 writes, and set or remove
// 120 attributes of each stored item.
//
// An [Update] of an item that the transaction has read or otherwise written is made in the commit itself. An update of
// any other item is owed from the same commit, like any counter, and so arrives a moment later. A put of an item with
// counters is refused: merge into it.
//
// The methods of [Write] belong on the writes inside. On a Transact they make the document a dead letter.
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

// Tx reads and writes for one run of a [Transact]'s function. It is not for other goroutines, or for use after that run.
type Tx struct {
	engine change.Tx
	// err is the first read or write that failed.
	err error
}

// Get reads an item of the deployment's own table, as the earlier documents and this transaction's writes have left it.
// If there is none, into is left as it is, so it can be given defaults first.
//
// into is a pointer to a struct or a map, filled as [attributevalue.UnmarshalMap] does, or to a map of the SDK's own
// attribute values. With nil, Get only says whether the item is there. Where it fills an interface value, as in a
// map[string]any, a number is a [encoding/json.Number] and a set is a [StringSet], a [NumberSet] or a [][]byte, so the
// item loses nothing when it is put again. A struct keeps only its own fields: use [Merge] if the item may have others.
//
// After an error the transaction fails, even if the function returns nil.
//
// [attributevalue.UnmarshalMap]: https://pkg.go.dev/github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue#UnmarshalMap
func (tx *Tx) Get(key Key, into any) (found bool, err error) { return tx.GetFrom("", key, into) }

// GetFrom is [Tx.Get] for another table. The worker's role must allow it.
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

// Write adds writes to the transaction, which a later Get sees. It takes any write but another [Transact].
// If one is refused, the transaction fails, even if the function returns nil.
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
