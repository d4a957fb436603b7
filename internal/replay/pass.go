package replay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// pass is one reading of the stream, with the steps that it has found.
type pass struct {
	*run
	rules  history.Rules
	reader *history.Reader
	// shards are those that are read, by id.
	shards map[string]*shard
	// since is where reading begins. It is zero for the oldest record.
	since time.Time
	// hasReadAll says that the stream has nothing more to tell of any item, and isWhole that it never had.
	hasReadAll, isWhole bool
	// unsettled names the shards in which the old pipeline may have written beyond the mark.
	unsettled []string
	// catchingUp says that the chosen documents have been read.
	catchingUp bool

	steps history.Steps[note]
	// differing has the items for which a chosen document has other writes under today's pipeline.
	differing *history.IDs
	// wanted has the items for the next round, and mended those that have been written.
	wanted *history.IDs
	mended history.IDs
	// needsMore says that an item cannot be mended without the rest of the stream.
	needsMore atomic.Bool
	// hasGivenUp says that an item kept changing, so that the corrections are not done.
	hasGivenUp atomic.Bool
	// hasTried says that some step has the role tried.
	hasTried atomic.Bool

	mu        sync.Mutex // guards the rest
	documents Documents
	// rewritten has the values that an item was given while it was being merged into, until that has been checked.
	rewritten map[history.ID]item.Item
	// fromReply has the attributes of the chosen documents that the service gives.
	fromReply map[string]bool
	// thirdVersions has the other pipelines under which some of the documents stand.
	thirdVersions map[string]bool
}

func (r *run) newPass(ctx context.Context) (*pass, error) {
	snapshot, err := history.TakeSnapshot(ctx, r.Deployment, r.Stream)
	if err != nil {
		return nil, err
	}
	if !snapshot.HasMarks() {
		return nil, fmt.Errorf("status table %s shows no worker that has written this stream to table %s",
			r.Deployment.StatusTable, r.Deployment.Table)
	}
	p := &pass{
		run: r, rules: history.Rules{Traits: r.today.Traits(), Snapshot: snapshot},
		wanted: new(history.IDs), shards: map[string]*shard{}, rewritten: map[history.ID]item.Item{},
		fromReply: map[string]bool{}, thirdVersions: map[string]bool{},
	}
	for _, id := range r.Shards {
		if !slices.ContainsFunc(snapshot.Shards, func(s *history.Shard) bool { return s.Shard.Shard == id }) {
			return nil, fmt.Errorf("the stream has no shard %q; its first is %s", id, snapshot.Shards[0].Shard.Shard)
		}
	}
	if err := p.addShards(ctx); err != nil {
		return nil, err
	}
	if err := p.findStart(); err != nil {
		return nil, err
	}
	p.reader = &history.Reader{
		Records: r.Stream.Reader(p.since), Tables: r.tables, Today: r.today, Old: r.Old,
		WantsOld:    func(s *history.Shard, at record.Position) bool { return p.shards[at.Shard].mayBeOld(s, at) },
		SettledOnly: true,
	}
	readsEveryShard := len(p.shards) == len(snapshot.Shards)
	p.hasReadAll = readsEveryShard && p.since.IsZero()
	if readsEveryShard && !r.AssumeNew {
		p.isWhole, err = r.Stream.IsWholeFrom(ctx, p.since)
		p.hasReadAll = p.hasReadAll || p.isWhole
	}
	return p, err
}

// addShards adds those of the snapshot that are to be read: the chosen ones, and all that their items' documents may also be in.
func (p *pass) addShards(ctx context.Context) error {
	snapshot := p.rules.Snapshot
	for _, s := range snapshot.Shards {
		id := s.Shard.Shard
		related := func(chosen string) bool { return snapshot.Descends(id, chosen) || snapshot.Descends(chosen, id) }
		if p.shards[id] != nil || !p.readsAll && p.Shards != nil && !slices.ContainsFunc(p.Shards, related) {
			continue
		}
		var err error
		p.shards[id], err = p.newShard(ctx, s, !p.catchingUp && (p.Shards == nil || slices.Contains(p.Shards, id)))
		if err != nil {
			return err
		}
	}
	return nil
}

// mayMeetMended reports whether items may be as neither pipeline has left them, but as something in between.
func (p *pass) mayMeetMended() bool {
	wasReplayed := func(s *shard) bool { return len(s.stored) > 0 }
	return p.catchingUp || p.hasTried.Load() || slices.ContainsFunc(slices.Collect(maps.Values(p.shards)), wasReplayed)
}

func (p *pass) chosenShards() (count int) {
	for _, s := range p.shards {
		if s.chosen {
			count++
		}
	}
	return count
}

// findStart sets since to the arrival of the first document that may be chosen.
func (p *pass) findStart() error {
	p.since = p.Period.Since
	if p.Old != nil {
		var starts []time.Time
		for _, s := range p.shards {
			starts = append(starts, s.starts()...)
		}
		if len(starts) == 0 {
			return p.neverRan()
		}
		p.since = slices.MinFunc(starts, time.Time.Compare)
	}
	gap := p.Stream.Gap(p.Period.Since)
	p.result.Expired = !p.since.IsZero() && p.Stream.HasExpired(p.since)
	if p.result.Expired {
		gap = p.Stream.Gap(p.since)
	}
	if gap != "" {
		p.warn("%s", gap)
	}
	if p.readsAll {
		p.since = time.Time{}
	}
	return nil
}

func (p *pass) neverRan() error {
	versions := map[string]bool{}
	for _, s := range p.shards {
		for _, t := range s.first.Tenures {
			versions[t.Version] = true
		}
	}
	return fmt.Errorf("no chosen shard has run the pipeline in --was, whose version is %s; the versions on record are: %s. "+
		"If it ran under an older release of Sluice, which recorded no versions, give --since and --until",
		p.Old.Traits().Version, cmp.Or(strings.Join(slices.Sorted(maps.Keys(versions)), ", "), "none"))
}

func (p *pass) read(ctx context.Context) error {
	snapshot := p.rules.Snapshot
	shards := slices.DeleteFunc(slices.Clone(snapshot.Shards), func(s *history.Shard) bool { return p.shards[s.Shard.Shard] == nil })
	return p.reader.Read(ctx, snapshot, shards, snapshot.End(), p.take)
}

// catchUp reads on to where the worker has come. It gives the worker a few seconds to settle what has arrived by now.
func (p *pass) catchUp(ctx context.Context) (err error) {
	const mostWaits = 5
	p.catchingUp = true
	began := time.Now()
	isEarlier := func(unsettled record.Position) bool { return unsettled.Arrival.Before(began) }
	for waits := 0; err == nil && waits < mostWaits && (waits == 0 || slices.ContainsFunc(p.reader.Stops(), isEarlier)); waits++ {
		err = retry.Sleep(ctx, min(time.Duration(waits), 1)*time.Second)
		if err == nil {
			p.rules.Snapshot, err = history.TakeSnapshot(ctx, p.Deployment, p.Stream)
		}
		if err == nil {
			err = p.addShards(ctx)
		}
		if err == nil {
			err = p.read(ctx)
		}
	}
	return err
}

// report puts into the result what the reading has found.
func (p *pass) report() {
	p.result.Documents = p.documents
	for _, warning := range p.rules.Snapshot.Warnings {
		p.warn("%s", warning)
	}
	if len(p.fromReply) > 0 {
		p.warn("a replay calls no service, so it does not fix what comes from the reply: %s",
			strings.Join(slices.Sorted(maps.Keys(p.fromReply)), ", "))
	}
	if len(p.thirdVersions) > 0 {
		p.warn("a third pipeline (version %s) processed some documents, and the replay assumes that their writes are right; "+
			"if they are not, replay with that one as --was too", strings.Join(slices.Sorted(maps.Keys(p.thirdVersions)), ", "))
	}
	hasRunToday := func(s *history.Shard) bool {
		return slices.ContainsFunc(s.Tenures, func(t ledger.Tenure) bool { return t.Version == p.result.Now })
	}
	if p.Old != nil && !p.DryRun && !slices.ContainsFunc(p.rules.Snapshot.Shards, hasRunToday) {
		p.warn("no shard has run today's pipeline yet (version %s): check that it is the one that is deployed", p.result.Now)
	}
	p.result.Unsettled = p.unsettled
}

// readChosen is the pass's first reading.
func (p *pass) readChosen(ctx context.Context) error {
	err := p.read(ctx)
	p.differing, p.unsettled = p.wanted, []string{}
	for _, stop := range p.reader.Stops() {
		if p.shards[stop.Shard].awaitsWorker(stop) {
			p.unsettled = append(p.unsettled, stop.Shard)
		}
	}
	slices.Sort(p.unsettled)
	return err
}

// storeCorrections reports false if another replay has stored one first.
func (p *pass) storeCorrections(ctx context.Context) (bool, error) {
	fresh := map[*shard]ledger.Correction{}
	for _, s := range p.shards {
		if !s.takesAny {
			continue
		}
		c, err := s.toStore()
		if err != nil {
			return false, err
		}
		fresh[s] = c
	}
	for s, c := range fresh {
		if added, err := s.first.Ledger.AddCorrection(ctx, c); !added {
			return false, err
		}
	}
	return true, nil
}

// othersHaveBegun reports whether another replay has stored a correction since this pass read them. That replay may not have
// known of this one's, so an item with documents of both may need another look.
func (p *pass) othersHaveBegun(ctx context.Context) (bool, error) {
	for _, s := range p.shards {
		stored, err := s.first.Ledger.Corrections(ctx)
		if err != nil || len(stored) > 0 && stored[len(stored)-1].Number > s.lastNumber() {
			return true, err
		}
	}
	return false, nil
}

func (p *pass) finishCorrections(ctx context.Context) error {
	for _, s := range p.shards {
		for _, c := range s.taken() {
			if c.Done || p.hasGivenUp.Load() {
				continue
			}
			if err := s.first.Ledger.FinishCorrection(ctx, c.Number); err != nil {
				return err
			}
		}
	}
	return nil
}
