package ledger

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/statustable"
)

// Activity is what a worker knew of its shard when it last moved the mark. It is stored in the mark, so it costs no call.
type Activity struct {
	At time.Time `dynamodbav:"at"`
	// Rate is the documents settled a second, lately.
	Rate    float64  `dynamodbav:"rate"`
	HotKeys []HotKey `dynamodbav:"hotKeys,omitempty"`
	// Used has the write units a second that the shard has lately used of each of HotKeys, by a digest of the key. A pace is only
	// a limit: a shard that parks most of a key's documents uses far less.
	Used map[string]float64 `dynamodbav:"used,omitempty"`
}

// UnitsPerSecond is what the shard has lately used of a hot key. Of an older worker, only the pace is known.
func (a Activity) UnitsPerSecond(hot HotKey) float64 {
	if used, known := a.Used[hot.digest()]; known {
		return used
	}
	return float64(hot.Pace)
}

// HotKey is a partition key that is paced. With no key, it is a whole table.
type HotKey struct {
	Table string `dynamodbav:"table"`
	// Index is the attribute, if the key is an index's.
	Index string `dynamodbav:"index,omitempty"`
	Key   string `dynamodbav:"key,omitempty"`
	// Pace is in write units a second.
	Pace        int       `dynamodbav:"pace"`
	ThrottledAt time.Time `dynamodbav:"throttledAt,unixtime"`
}

func (h HotKey) digest() string { return keyDigest(h.Table, h.Index, h.Key) }

// These limits keep a mark within one write unit, unless its keys are long.
const keptHotKeys, keptKeyBytes, keptHotFor = 4, 200, time.Minute

func storable(hot change.HotKey) HotKey {
	hot.Key = statustable.Clip(hot.Key, keptKeyBytes)
	return HotKey(hot)
}

// HotKeys are those that were throttled lately, as far as the mark and this delivery know.
func (l *Ledger) HotKeys() (hotKeys []change.HotKey) {
	known := l.hotKeys
	if l.mark.Activity != nil {
		known = slices.Concat(known, l.mark.Activity.HotKeys)
	}
	if l.mark.Parcel != nil {
		known = append(known, l.mark.Parcel.Hot)
	}
	for _, hot := range known {
		listed := slices.ContainsFunc(hotKeys, change.HotKey(hot).Is)
		if !listed && len(hotKeys) < keptHotKeys && time.Since(hot.ThrottledAt) < keptHotFor {
			hotKeys = append(hotKeys, change.HotKey(hot))
		}
	}
	return hotKeys
}

// NotePace has the next commit store what a round has learnt of a key, and count the write units that it has used.
func (l *Ledger) NotePace(hot change.HotKey, unitsUsed int) {
	l.hotKeys = slices.Insert(l.hotKeys, 0, storable(hot))
	if l.unitsUsed == nil {
		l.unitsUsed = map[string]int{}
	}
	l.unitsUsed[l.hotKeys[0].digest()] += unitsUsed
}

// activityAfter gives the activity for a commit that settles some documents.
func (l *Ledger) activityAfter(documents int) *Activity {
	last := cmp.Or(l.mark.Activity, &Activity{At: l.readAt})
	now := time.Now().UTC().Truncate(time.Millisecond)
	next := l.withHotKeys(Activity{At: now, Rate: averaged(last.Rate, documents, now.Sub(last.At))}, func(digest string) float64 {
		return averaged(last.Used[digest], l.unitsUsed[digest], now.Sub(last.At))
	})
	return &next
}

// activityAfterPaying adds what the payment of a debt has shown. It keeps the time of the debt's commit, from which the next
// commit takes its averages.
func (l *Ledger) activityAfterPaying(last Activity) *Activity {
	next := l.withHotKeys(last, func(digest string) float64 {
		return last.Used[digest] + averaged(0, l.unitsUsed[digest], time.Since(last.At))
	})
	return &next
}

func (l *Ledger) withHotKeys(a Activity, used func(digest string) float64) Activity {
	a.HotKeys, a.Used = nil, nil
	for _, hot := range l.HotKeys() {
		if a.Used == nil {
			a.Used = map[string]float64{}
		}
		digest := HotKey(hot).digest()
		a.HotKeys, a.Used[digest] = append(a.HotKeys, HotKey(hot)), used(digest)
	}
	return a
}

// averaged takes what was done in some time into a rate that is an average over about ten seconds.
func averaged(rate float64, done int, in time.Duration) float64 {
	const memory = 10 * time.Second
	passed := max(in, time.Millisecond).Seconds()
	kept := math.Exp(-passed / memory.Seconds())
	return math.Round(1000*(kept*rate+(1-kept)*float64(done)/passed)) / 1000
}
