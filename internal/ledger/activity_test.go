package ledger_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestMarkKeepsTheLatestPacesOfFourKeysForAMinute(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		hot := func(key string, pace int) change.HotKey {
			return change.HotKey{Table: "t", Key: key, Pace: pace, ThrottledAt: time.Now()}
		}
		first := open(b, "a")
		notePaces(first, hot("a", 1), hot("b", 1), hot("c", 1))
		commit(b, first, plain(at("a", 1)))
		time.Sleep(30 * time.Second)
		second, later := open(b, "a"), []change.HotKey{hot("d", 2), hot("e", 2), hot("a", 2)}
		notePaces(second, later...)
		commit(b, second, plain(at("a", 2)))
		known := open(b, "a").HotKeys()
		Equal(t, "the newest", known[:3], later)
		Equal(t, "how many, and the last", []any{len(known), known[3].Key}, []any{4, "b"})
		time.Sleep(30 * time.Second)
		Equal(t, "a minute after the first", open(b, "a").HotKeys(), later)
	})
}

func TestRateSettlesOnTheDocumentsASecond(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		for second := range 60 {
			l := open(b, "a")
			time.Sleep(time.Second)
			commit(b, l, plain(at("a", 2*second+1)), plain(at("a", 2*second+2)))
		}
		if rate := Must(b.Ledgers().View(t.Context(), at("a", 1)))(t).Rate; math.Abs(rate-2) > 0.02 {
			t.Errorf("two documents a second gave a rate of %v", rate)
		}
	})
}

// notePaces takes the hottest key first, as a round reports them.
func notePaces(l *ledger.Ledger, keys ...change.HotKey) {
	for _, hot := range slices.Backward(keys) {
		l.NotePace(hot, 0)
	}
}
