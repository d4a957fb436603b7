package producer

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/grace"
	"github.com/sluice/sluice/internal/jobstatus"
)

// A send is resumed by making the same aggregates again: a resumable one cuts them by bytes and documents, never
// by time. Those known to be on the stream are left out. The few that a kill left unconfirmed are put
// again under the same lane and ordinal, and the worker skips what it has seen.

const storeProgressEvery = time.Second

// Fingerprint tells whether two sends would make the same aggregates.
type Fingerprint struct {
	// File is a digest of the input, or empty if that cannot be read twice.
	File string
	// Settings is a digest of all else that decides a record's bytes and key.
	Settings string
}

// settingsWith is what a plan stores as its settings. A release that does not know documentsPerCall would make other
// aggregates under the same ordinals, and the worker would skip them. The suffix makes that release refuse to resume.
func (f Fingerprint) settingsWith(documentsPerCall int) string {
	if documentsPerCall == 0 {
		return f.Settings
	}
	return f.Settings + "/" + strconv.Itoa(documentsPerCall)
}

var errDiverged = errors.New("the records or their keys differ from those that the job's send began with, so it cannot be resumed")

// Unresumable says why a send could not be resumed exactly, if so.
func (s *Sender) Unresumable() error {
	switch {
	case s.Plain:
		return errors.New("with --no-aggregate, the worker cannot tell a repeated record from a new one")
	case s.Unordered:
		return errors.New("the stream ignores partition keys, so a repeated record may reach another shard")
	case s.Fingerprint.File == "":
		return errors.New("a pipe cannot be read twice, to see that it has not changed")
	}
	return nil
}

func (s *Sender) resumable() bool { return s.Unresumable() == nil }

// keepProgress stores the lanes' progress until stop is called, and once more then.
func (s *send) keepProgress(ctx context.Context, lanes []*lane) (stop func()) {
	stored := s.plan
	store := func(ctx context.Context) {
		plan := stored
		plan.Lanes = make([]jobstatus.LanePlan, len(lanes))
		for i, l := range lanes {
			plan.Lanes[i] = *l.confirmed.Load()
		}
		// Progress that is not stored costs a resumed send some repeated puts, and nothing else.
		if !slices.Equal(plan.Lanes, stored.Lanes) && s.Status.Advance(ctx, s.Job, s.id, plan) == nil {
			stored = plan
		}
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(storeProgressEvery); ; {
			select {
			case <-tick:
				store(ctx)
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
		closing, done := grace.Extend(ctx, 3*time.Second)
		defer done()
		store(closing)
	}
}
