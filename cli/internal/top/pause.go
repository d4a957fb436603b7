package top

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/ledger"
)

// The whole account shares Lambda's quota for these calls. After a failure they are rarer, because one that hangs holds up the screen.
const mappingsEvery, mappingsAfterFailure = 10 * time.Second, time.Minute

// pause is what Lambda last said of the mappings.
type pause struct {
	sources  []mappings.Source
	nextRead time.Time
}

// read returns the sources that are paused, or nil if that is not known. A failure is not one of a snapshot's problems,
// because top works without any permission for Lambda.
func (p *pause) read(ctx context.Context, d *deployment.Deployment) []mappings.Source {
	if time.Now().Before(p.nextRead) {
		return p.sources
	}
	found, err := mappings.NewClient(d, brief()).Find(ctx)
	if err != nil {
		p.sources, p.nextRead = nil, time.Now().Add(mappingsAfterFailure)
		return nil
	}
	p.sources, p.nextRead = []mappings.Source{}, time.Now().Add(mappingsEvery)
	for _, source := range []mappings.Source{mappings.Stream, mappings.ParkQueue} {
		exists := slices.ContainsFunc(found, func(m mappings.Mapping) bool { return m.Source() == source })
		runs := slices.ContainsFunc(found, func(m mappings.Mapping) bool { return m.Source() == source && !m.Paused() })
		if exists && !runs {
			p.sources = append(p.sources, source)
		}
	}
	return p.sources
}

// markPaused is for a disabled mapping. Its shards are not stuck, and their marks' rates and outages are out of date.
func markPaused(readings []reading) {
	for i := range readings {
		if r := &readings[i]; r.State != Idle && r.State != Unknown {
			r.State, r.Rate, r.RateUnknown, r.stored.Activity, r.stored.Outages = Paused, 0, false, ledger.Activity{}, nil
		}
	}
}

func (s Snapshot) pausedLine() line {
	var names []string
	for _, source := range s.Paused {
		names = append(names, source.Name())
	}
	return line{text: "Paused: " + strings.Join(names, " and ") + ". To go on: sluice resume", tone: alarm, wraps: true}
}

// Unwritten is what waits for the worker.
type Unwritten struct {
	// OldestRecord and OldestParked are arrival times. Each is zero if nothing waits there.
	OldestRecord, OldestParked time.Time
}

// Retention is how long the stream keeps a record.
func (m *Monitor) Retention() time.Duration { return m.stream.retention }

// Unwritten reads only the shards. It fails if any shard's lag is not known, because that shard may have the oldest record.
func (m *Monitor) Unwritten(ctx context.Context) (u Unwritten, _ error) {
	ctx, cancel := context.WithTimeout(ctx, longestRead)
	defer cancel()
	// Each lag is measured after this moment, so no arrival is taken for later than it was.
	start := time.Now()
	readings, err := m.readShards(ctx, true)
	for _, r := range readings {
		switch {
		case r.Lag == nil:
			err = cmp.Or(err, errors.New("the search for the next record of "+r.ID+" has not ended"))
		case *r.Lag > 0:
			u.OldestRecord = earliest(u.OldestRecord, start.Add(-r.Lag.duration()))
		}
		for _, backlog := range r.stored.Backlogs {
			u.OldestParked = earliest(u.OldestParked, backlog.Oldest)
		}
	}
	return u, err
}
