package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bench/account"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/library"
)

var (
	hotAccounts      = postings(10_000, zipf, accounts{count: 1000})
	distinctAccounts = postings(10_000, distinct, accounts{count: 10_000})

	transacting = contestant{name: guarded.name, start: startTransacting, rival: transactedPostings.name}
)

// postings is one shard's, each to one account of about 300 bytes.
func postings(records int, keys func() func(int) item.Key, a accounts) workload {
	a.openingCents, a.noteBytes = 1, 250
	return workload{shards: 1, records: records, keys: keys, accounts: &a, conditions: conditions{Live: true, CancelConflicts: true}}
}

// transfers is four shards' among 100 accounts. Any shard may name any account.
func transfers(records, openingCents int, c conditions) workload {
	const count = 100
	uniform := func() func(int) item.Key {
		draw := rand.New(rand.NewPCG(1, 2))
		return func(int) item.Key { return distinct()(draw.IntN(count)) }
	}
	c.Live = true
	return workload{
		shards: 4, records: records, keys: uniform, conditions: c,
		accounts: &accounts{count: count, openingCents: openingCents, noteBytes: 250, transfers: true},
	}
}

func startTransacting(s site) (emulator.Handler, error) {
	coded, err := s.Pipeline.WithCode(*library.Code(sluice.Transform(account.Transform), []sluice.Option(nil)))
	if err != nil {
		return nil, err
	}
	own := *s.Deployment // The other shards' workers start from the same one.
	own.Pipeline, s.Deployment = coded, &own
	return startSluice(s)
}

func compareHotTransactions(ctx context.Context) (table, error) {
	slow := transactedPostings
	slow.once = true
	return hotAccounts.compareSpeedOf(ctx, fewRounds(), slow, transacting)
}

func compareDistinctTransactions(ctx context.Context) (table, error) {
	return distinctAccounts.compareSpeedOf(ctx, fewRounds(), transactedPostings, transacting)
}

func compareTransfers(ctx context.Context) (table, error) {
	// An account that opens with scarce cents cannot pay about one transfer in twenty.
	const records, ample, scarce = 1000, 1_000_000, 500
	t := newTable("Handler | Overlaps | Funds | Records a second | Units a record | Each shard's seconds | Longest wait, ms | " +
		"Refused | Wrong items | Against the row above")
	for _, c := range []struct {
		overlaps, funds string
		workload
	}{
		{"let through", "ample", transfers(records, ample, conditions{AllowConflicts: true})},
		{"cancelled", "ample", transfers(records, ample, conditions{CancelConflicts: true})},
		{"cancelled", "scarce", transfers(records, scarce, conditions{CancelConflicts: true})},
	} {
		results, err := c.contest(ctx, fewRounds(), chosen(transactedPostings, transacting))
		if err != nil {
			return nil, err
		}
		total := float64(c.total())
		for _, r := range results {
			t.add("%s | %s | %s | %.0f | %.2f | %s | %d | %.1f%% | %d | %s",
				r.name, c.overlaps, c.funds, total/r.seconds.median(), r.units()/total, listed(r.Commits.finishes(r.started)),
				r.Commits.longestWait(r.started).Milliseconds(), 100*float64(r.refused)/total, r.wrong, r.againstRival(results))
		}
	}
	return t, nil
}

func listed(figures []float64) string {
	texts := make([]string, len(figures))
	for i, figure := range figures {
		texts[i] = fmt.Sprintf("%.1f", figure)
	}
	return strings.Join(texts, ", ")
}
