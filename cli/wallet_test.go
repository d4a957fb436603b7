package cli

import (
	"context"
	"errors"

	"github.com/sluice/sluice"
)

// walletTransform opens an account with a plain put. All that a payment writes is inside its transaction, and it reaches
// the table of receipts only if it finds an account.
func walletTransform(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	type account struct {
		ID    int `dynamodbav:"id"`
		Cents int `dynamodbav:"cents"`
	}
	var event struct {
		ID, Open, Pay int
		Denied        bool
	}
	switch err := doc.Decode(&event); {
	case err != nil:
		return nil, err
	case event.Denied:
		return nil, sluice.Fault(errors.New("the role may not read the rates"))
	case event.Open > 0:
		return []sluice.Write{sluice.Put(account{event.ID, event.Open})}, nil
	}
	return []sluice.Write{sluice.Transact(func(tx *sluice.Tx) error {
		var payer account
		switch found, err := tx.Get(sluice.Key{"id": event.ID}, &payer); {
		case err != nil || event.Pay == 0:
			return err
		case !found:
			return errors.New("no such account")
		case payer.Cents < event.Pay:
			return errors.New("insufficient funds")
		}
		payer.Cents -= event.Pay
		tx.Write(sluice.Merge(payer), sluice.Update(sluice.Key{"id": event.ID}).Add("paid", event.Pay).Table("receipts"))
		return nil
	})}, nil
}
