package account

import (
	"context"
	"fmt"

	"github.com/sluice/sluice"
)

// Transform makes each posting in a transaction.
func Transform(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	var p Posting
	if err := doc.Decode(&p); err != nil {
		return nil, err
	}
	return []sluice.Write{sluice.Transact(p.transact)}, nil
}

func (p Posting) transact(tx *sluice.Tx) error {
	keys := p.Keys()
	accounts := make([]Account, len(keys))
	for i, key := range keys {
		found, err := tx.Get(sluice.Key{"pk": key, "sk": SortKey}, &accounts[i])
		if err != nil {
			return err
		}
		if !found {
			return fmt.Errorf("there is no account %s", key)
		}
	}
	if err := p.Apply(accounts); err != nil {
		return err
	}
	for _, a := range accounts {
		tx.Write(sluice.Put(a))
	}
	return nil
}
