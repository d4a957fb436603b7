package top

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/internal/ledger"
)

// KeyName is a partition key of a table or of its index, or with no key the whole table.
type KeyName struct {
	Table string `json:"table"`
	Index string `json:"index,omitempty"`
	Key   string `json:"key,omitempty"`
}

// HotKey is a key that is paced or has a backlog, summed over the shards.
type HotKey struct {
	KeyName
	// Pace is the write units a second that the shards give the key. It leaves out the drains, and is zero if no shard is pacing the key.
	Pace int `json:"pace"`
	// Units is the write units a second that the shards and the drains use together. It is nil if either part is not known.
	Units  *int `json:"unitsPerSecond"`
	Parked int  `json:"parked"`
	// Oldest is the arrival of the first document that is parked.
	Oldest time.Time `json:"oldest,omitzero"`
}

// parked is what is known of parked documents, apart from the backlogs in the shards' readings.
type parked struct {
	// ofExpiredShards has the backlogs of shards that Kinesis no longer lists. Documents can stay parked for longer than that.
	ofExpiredShards []ledger.Backlog
	// drained is nil if it could not be read.
	drained *ledger.Drained
}

func (p parked) backlogs(readings []reading) []ledger.Backlog {
	backlogs := slices.Clone(p.ofExpiredShards)
	for _, r := range readings {
		backlogs = append(backlogs, r.stored.Backlogs...)
	}
	return backlogs
}

// keyTally is what the shards say of one key.
type keyTally struct {
	HotKey
	hot, paceUnknown bool
	// usedByShards is in write units a second.
	usedByShards float64
}

// gatherKeys sets HotKeys and ShutOut. Paused must have been set.
func (s *Snapshot) gatherKeys(readings []reading, p parked) {
	tallies := map[KeyName]*keyTally{}
	tally := func(name KeyName) *keyTally {
		tallies[name] = cmp.Or(tallies[name], &keyTally{HotKey: HotKey{KeyName: name}})
		return tallies[name]
	}
	for _, r := range readings {
		for _, paced := range r.stored.HotKeys {
			k := tally(KeyName{paced.Table, paced.Index, paced.Key})
			k.hot, k.paceUnknown = true, k.paceUnknown || r.RateUnknown
			if !r.RateUnknown {
				k.Pace, k.usedByShards = k.Pace+paced.Pace, k.usedByShards+r.stored.UnitsPerSecond(paced)
			}
		}
	}
	for _, backlog := range p.backlogs(readings) {
		k := tally(KeyName{backlog.Table, backlog.Index, backlog.Key})
		k.hot, k.Parked, k.Oldest = k.hot || backlog.Hot, k.Parked+backlog.Documents, earliest(k.Oldest, backlog.Oldest)
	}
	for _, k := range slices.SortedFunc(maps.Values(tallies), mostParkedFirst) {
		k.Units = k.units(p.drained, slices.Contains(s.Paused, mappings.ParkQueue))
		if k.hot {
			s.HotKeys = append(s.HotKeys, k.HotKey)
		} else {
			s.ShutOut = append(s.ShutOut, k.HotKey)
		}
	}
}

func (k *keyTally) units(drained *ledger.Drained, drainsPaused bool) *int {
	if k.paceUnknown || drained == nil {
		return nil
	}
	ofDrains, noted := drained.Rate(k.Table, k.Index, k.Key)
	// Where notes are missing, the drains may have only just begun, or be too quick to leave one, or be those of an older worker.
	if !noted && k.Parked > 0 && !drainsPaused {
		return nil
	}
	return new(int(math.Ceil(k.usedByShards + ofDrains)))
}

func mostParkedFirst(a, b *keyTally) int {
	return cmp.Or(b.Parked-a.Parked, b.Pace-a.Pace, cmp.Compare(a.Table, b.Table), cmp.Compare(a.Index, b.Index), cmp.Compare(a.Key, b.Key))
}
