// Command exact-visitors counts each page's different visitors, day by day, however many there are.
package main

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cli"
)

type view struct {
	Page    string    `json:"page"`
	Visitor string    `json:"visitor"`
	At      time.Time `json:"at"`
}

func transform(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	var v view
	if err := doc.Decode(&v); err != nil {
		return nil, err
	}
	if v.Page == "" || v.Visitor == "" || v.At.IsZero() {
		return nil, errors.New("a view needs page, visitor and at")
	}
	return []sluice.Write{sluice.Transact(v.count)}, nil
}

func (v view) count(tx *sluice.Tx) error {
	pageDay := v.Page + "#" + v.At.UTC().Format(time.DateOnly)
	// The visitor is in the partition key, so that a busy page's markers spread over the table.
	marker := sluice.Key{"pk": "SEEN#" + pageDay + "#" + v.Visitor}
	seen, err := tx.Get(marker, nil)
	if err != nil || seen {
		return err
	}
	tx.Write(sluice.Put(marker), sluice.Update(sluice.Key{"pk": pageDay}).Add("visitors", 1))
	return nil
}

func main() { cli.Main(transform) }
