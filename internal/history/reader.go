package history

import (
	"cmp"
	"context"
	"hash/maphash"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/stream"
)

// Document is a document of the stream, with what the pipelines make of it.
type Document struct {
	Position record.Position
	// Time orders it among the documents of other shards.
	Time  time.Time
	Shard *Shard
	Label record.Label
	// Old is nil unless it was asked for. If the two split the record in different ways, one may be an empty plan.
	Today, Old *Checked

	// repeated says that the reader has met an earlier copy, and that the status table need not be asked.
	repeated bool
}

// Reader gives the documents of a stream. Each call to Read goes on where the last one stopped.
type Reader struct {
	Records *stream.Reader
	Tables  *Tables
	Today   Pipeline
	// Old, if set, also plans the records that WantsOld chooses.
	Old      Pipeline
	WantsOld func(*Shard, record.Position) bool
	// SettledOnly ends the reading of a shard at its first record that is not settled whole.
	SettledOnly bool

	stops   sync.Map
	repeats repeats
}

// Take is given documents from many goroutines, in no order.
type Take func(context.Context, *Document) error

// Read reads side by side. shards are among the snapshot's. It may give documents from after until.
func (r *Reader) Read(ctx context.Context, s *Snapshot, shards []*Shard, until time.Time, take Take) error {
	r.stops.Clear()
	listed := make([]stream.Shard, len(shards))
	for i, shard := range shards {
		listed[i] = shard.Shard
	}
	// Plans take far more memory than pages, so only a few shards have any at one time.
	planning := make(retry.Slots, min(2*runtime.GOMAXPROCS(0), 8))
	return r.Records.Read(ctx, listed, until, func(ctx context.Context, page stream.Page) (taken int, _ error) {
		slot := &retry.Slot{Of: planning}
		if slot.Take(ctx) != nil {
			return 0, ctx.Err()
		}
		defer slot.Give()
		for taken < len(page.Records) {
			end := taken + fitting(page.Records[taken:])
			documents, records, err := r.plan(ctx, s, stream.Page{Records: page.Records[taken:end], Times: page.Times[taken:end]})
			if err == nil {
				err = giveAll(ctx, documents, take)
			}
			taken += records
			if err != nil || taken < end {
				return taken, err
			}
		}
		return taken, nil
	})
}

// Stops gives the records at which the last call to Read has stopped, because they were not settled.
func (r *Reader) Stops() (stops []record.Position) {
	for _, position := range r.stops.Range {
		stops = append(stops, position.(record.Position))
	}
	return stops
}

// fitting is how many of the first records are planned together.
func fitting(records []record.Record) (count int) {
	const mostRecords, mostBytes = 500, 128 << 10
	for bytes := 0; count < min(len(records), mostRecords) && bytes < mostBytes; count++ {
		bytes += len(records[count].Data)
	}
	return count
}

// plan returns the documents of the records before the first at which the reader stops, and the number of those records.
func (r *Reader) plan(ctx context.Context, s *Snapshot, page stream.Page) (documents []*Document, taken int, _ error) {
	shard := s.byID[page.Records[0].Position.Shard]
	for i := range page.Records {
		if p := &page.Records[i].Position; shard.Ledger != nil {
			p.Generation = shard.Ledger.GenerationOfAbandoned(*p)
		}
	}
	today, err := r.Today.Plan(ctx, page.Records)
	if err != nil {
		return nil, 0, err
	}
	old, err := r.planOld(ctx, shard, page.Records)
	if err != nil {
		return nil, 0, err
	}
	todaysTraits := r.Today.Traits()
	for i, source := range page.Records {
		last, count := source.Position, max(len(today[i].Plans), len(old[i].Plans))
		last.Index = min(len(today[i].Plans), cmp.Or(len(old[i].Plans), count)) - 1
		if r.SettledOnly && !s.Settled(last) {
			r.stops.Store(last.Shard, last)
			return documents, i, nil
		}
		repeatedPut := r.repeats.isRepeatedPut(today[i].Label)
		for index := range count {
			d := &Document{Position: source.Position, Time: page.Times[i], Shard: shard, Label: today[i].Label, repeated: repeatedPut}
			d.Position.Index = index
			d.Today, err = r.Tables.check(ctx, todaysTraits, planAt(today[i], index))
			if err == nil && old[i].Plans != nil {
				d.Old, err = r.Tables.check(ctx, r.Old.Traits(), planAt(old[i], index))
			}
			if err != nil {
				return nil, 0, err
			}
			if !s.HasMarks() && !d.repeated && len(d.Today.ByItem) > 0 {
				d.repeated = r.repeats.isRepeatedID(d.Today.Identity, d.Position.Arrival, todaysTraits.DedupeFor)
			}
			documents = append(documents, d)
		}
	}
	return documents, len(page.Records), nil
}

// planAt gives a document that only the other pipeline finds a plan with no writes. It shares the fate of the last document that
// this one finds, which may be the whole record as one dead letter.
func planAt(c Contents, index int) Plan {
	if index < len(c.Plans) {
		return c.Plans[index]
	}
	last := c.Plans[len(c.Plans)-1]
	return Plan{Document: last.Document, Job: last.Job, Identity: last.Identity}
}

// planOld leaves the contents empty for the records that it is not asked about.
func (r *Reader) planOld(ctx context.Context, shard *Shard, records []record.Record) ([]Contents, error) {
	var indexes []int
	var wanted []record.Record
	contents := make([]Contents, len(records))
	for i, source := range records {
		if r.Old != nil && r.WantsOld(shard, source.Position) {
			indexes, wanted = append(indexes, i), append(wanted, source)
		}
	}
	if wanted == nil {
		return contents, nil
	}
	planned, err := r.Old.Plan(ctx, wanted)
	for at := range planned {
		contents[indexes[at]] = planned[at]
	}
	return contents, err
}

// giveAll takes documents side by side if they have dedupe ids, as the outcome of each then needs a call.
func giveAll(ctx context.Context, documents []*Document, take Take) error {
	const callsAtOnce = 32
	taking, ctx := errgroup.WithContext(ctx)
	taking.SetLimit(callsAtOnce)
	for _, d := range documents {
		if d.Today.Identity != "" || d.Old != nil && d.Old.Identity != "" {
			taking.Go(func() error { return take(ctx, d) })
		} else if err := take(ctx, d); err != nil {
			return cmp.Or(taking.Wait(), err)
		}
	}
	return taking.Wait()
}

// repeats finds the copies among what has been read. Its zero value has met nothing.
type repeats struct {
	puts sync.Map

	mu   sync.Mutex
	seed maphash.Seed
	// ids has the arrival of each id's owner, in epoch milliseconds. It is needed only where no worker has stored claims.
	ids map[uint64]int64
}

// isRepeatedPut reports whether `sluice send` has put an aggregate before. The worker counts only the first.
func (r *repeats) isRepeatedPut(label record.Label) bool {
	if label.Lane == "" {
		return false
	}
	_, met := r.puts.LoadOrStore(label, nil)
	return met
}

func (r *repeats) isRepeatedID(id string, arrival time.Time, within time.Duration) bool {
	if id == "" {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ids == nil {
		r.seed, r.ids = maphash.MakeSeed(), map[uint64]int64{}
	}
	hash := maphash.String(r.seed, id)
	if owner, met := r.ids[hash]; met && arrival.Sub(time.UnixMilli(owner)).Abs() < within {
		return true
	}
	r.ids[hash] = arrival.UnixMilli()
	return false
}
