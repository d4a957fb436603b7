// Command wallet moves money between accounts, and never overdraws one.
package main

import (
	"context"
	"errors"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cli"
)

type transfer struct {
	ID    string `json:"id"`
	From  string `json:"from"`
	To    string `json:"to"`
	Cents int64  `json:"cents"`
}

type account struct {
	PK    string `dynamodbav:"pk"`
	Cents int64  `dynamodbav:"cents"`
}

func transform(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	var t transfer
	if err := doc.Decode(&t); err != nil {
		return nil, err
	}
	if t.ID == "" || t.Cents <= 0 {
		return nil, errors.New("a transfer needs an id, and cents above zero")
	}
	return []sluice.Write{sluice.Transact(t.apply)}, nil
}

func (t transfer) apply(tx *sluice.Tx) error {
	receipt := sluice.Key{"pk": "TRANSFER#" + t.ID}
	repeated, err := tx.Get(receipt, nil)
	if err != nil || repeated {
		return err
	}
	tx.Write(sluice.Put(receipt))
	if err := addToBalance(tx, t.From, -t.Cents); err != nil {
		return err
	}
	return addToBalance(tx, t.To, t.Cents)
}

func addToBalance(tx *sluice.Tx, name string, cents int64) error {
	var stored account
	found, err := tx.Get(sluice.Key{"pk": "ACCOUNT#" + name}, &stored)
	switch {
	case err != nil:
		return err
	case !found:
		return errors.New("no such account")
	case stored.Cents+cents < 0:
		return errors.New("insufficient funds")
	}
	stored.Cents += cents
	tx.Write(sluice.Merge(stored)) // A put would drop the attributes that the struct lacks.
	return nil
}

func main() { cli.Main(transform) }
