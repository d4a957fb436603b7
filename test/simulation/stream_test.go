package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed"
)

type kinesisRecord struct {
	record.Record
	documents []*document
	label     record.Label
	era       int
	// firstIndex is its first document's index in the stream's record. It is not 0 if fan-out has unpacked that record.
	firstIndex int
	// firstDelivery is zero until the worker has seen it.
	firstDelivery time.Time
}

type shard struct {
	name     string
	parent   *shard
	waiting  []*kinesisRecord
	sequence int
	lane     string
	ordinal  int64
	// limit is the next batch's size after a bisection, or zero.
	limit int
	// unpackedIn has the eras in which the worker has seen an unpacked aggregate.
	unpackedIn map[int]bool
}

// addShard starts its sequence numbers anywhere: they say nothing across shards.
func (w *workload) addShard(parent *shard) *shard {
	s := &shard{name: fmt.Sprintf("shardId-%012d", len(w.shards)), parent: parent, sequence: pick(w.Rand, 1, 95, 990, 99_990)}
	s.lane, s.unpackedIn, w.shards = s.name, map[int]bool{}, append(w.shards, s)
	return s
}

// reshard splits a shard, or merges two. The first child takes over the sender's lane, and may get its last put again.
func (w *workload) reshard(parent, other *shard) {
	children := []*shard{w.addShard(parent)}
	if parent == other || !w.childFirst {
		children, other = append(children, w.addShard(parent)), nil
	}
	children[0].lane, children[0].ordinal = parent.lane, parent.ordinal
	if last := len(parent.waiting) - 1; last >= 0 && !w.crossShard && parent.waiting[last].era == w.era {
		w.putAgain(parent.waiting[last], children[0])
	}
	for _, k := range w.keys {
		if w.home[k] == parent || w.home[k] == other {
			w.home[k] = pick(w.Rand, children...)
		}
	}
	for _, repeated := range children[0].waiting { // A lane's items stay with it.
		for _, d := range repeated.documents {
			if d.op != opTally {
				w.home[d.key] = children[0]
			}
		}
	}
	w.clock = w.clock.Add(time.Second)
}

func (w *workload) nextPosition(s *shard) record.Position {
	s.sequence += 1 + w.IntN(3)
	w.clock = w.clock.Add(time.Duration(1+w.IntN(20)) * time.Millisecond)
	arrival := w.clock
	if !w.crossShard && len(s.waiting) > 0 { // Arrival times step back within a shard.
		arrival = arrival.Add(-time.Duration(w.IntN(60)) * time.Millisecond)
	}
	return record.Position{Stream: "stream", Shard: s.name, Sequence: strconv.Itoa(s.sequence), Arrival: arrival}
}

func (s *shard) add(r *kinesisRecord) {
	s.waiting = append(s.waiting, r)
	for index, d := range r.documents {
		position := r.Position
		position.Index = r.firstIndex + index
		d.ids, d.unread = append(d.ids, position.ID()), d.unread+1
	}
}

// putAgain repeats an aggregate, as `sluice send` does after a lost reply.
func (w *workload) putAgain(r *kinesisRecord, to *shard) {
	// A child that is read before its parent may make a part of the repeat first, with later stamps than the whole original.
	// Only a shard's order then keeps a put from following a later delete, or one write of an item from hiding the next.
	needsOrder := slices.ContainsFunc(r.documents, func(d *document) bool {
		return d.op == opDelete || slices.ContainsFunc(r.documents, func(e *document) bool { return e != d && e.key == d.key })
	})
	if r.label.Lane == "" || needsOrder && w.childFirst && to.name != r.Position.Shard {
		return
	}
	again := *r
	again.Position = w.nextPosition(to)
	w.onStream[again.Position.ID()] = again.Record
	to.add(&again)
}

func (w *workload) addRecord(size int) {
	s := w.home[pick(w.Rand, w.keys...)]
	r := &kinesisRecord{Record: record.Record{Position: w.nextPosition(s), PartitionKey: "key"}, era: w.era}
	delivered := []*kinesisRecord{r}
	if w.oneIn(25) {
		w.damage(r)
	} else if packing := w.fill(r, s, size); packing == "unpacked" {
		delivered = r.unpack()
	}
	w.onStream[r.Position.ID()] = r.Record
	for _, part := range delivered {
		s.add(part)
	}
	if w.oneIn(4) {
		w.putAgain(r, s)
	}
}

// damage gives a record bytes that cannot be split into documents.
func (w *workload) damage(r *kinesisRecord) {
	r.Data = []byte(pick(w.Rand, "", "{", "\xff\x00", testbed.Aggregate(record.Label{}, "{}")+"x"))
	if w.oneIn(32) {
		r.Data = []byte(strings.Repeat("\xfe", 800<<10)) // Its dead letter needs the bucket.
	}
	r.documents = []*document{{content: &content{flaw: invalid}, job: record.Unassigned}}
	w.documents = append(w.documents, r.documents...)
}

func (w *workload) fill(r *kinesisRecord, s *shard, size int) (packing string) {
	keys := slices.DeleteFunc(slices.Clone(w.keys), func(k key) bool { return !w.crossShard && w.home[k] != s })
	packing = pick(w.Rand, "lines", "gzip", "kpl", "labelled", "labelled")
	if w.fanOut && !w.oneIn(4) {
		packing = "unpacked"
	}
	if packing == "labelled" {
		s.ordinal++
		r.label = record.Label{Job: pick(w.Rand, jobs...), Lane: s.lane, Ordinal: s.ordinal}
	}
	var texts []string
	for range size {
		d := w.addDocument(s, pick(w.Rand, keys...), pick(w.Rand, jobs...))
		d.job = cmp.Or(r.label.Job, d.job)
		r.documents, texts = append(r.documents, d), append(texts, d.text)
	}
	if w.each {
		texts = []string{`{"all":[` + strings.Join(texts, ",") + `]}`}
	}
	switch packing {
	case "lines":
		r.Data = []byte(strings.Join(texts, "\n"))
	case "gzip":
		r.Data = []byte(testbed.Gzip(strings.Join(texts, "\n")))
	default:
		r.Data = []byte(testbed.Aggregate(r.label, texts...))
	}
	return packing
}

// arrived is a shard's unread records up to an era.
func (s *shard) arrived(era int) []*kinesisRecord {
	if end := slices.IndexFunc(s.waiting, func(r *kinesisRecord) bool { return r.era > era }); end >= 0 {
		return s.waiting[:end]
	}
	return s.waiting
}

// ready lists the shards that have records to be read.
func (s *simulation) ready() []*shard {
	return slices.DeleteFunc(slices.Clone(s.shards), func(from *shard) bool {
		return len(from.arrived(s.now)) == 0 || !s.childFirst && from.parent != nil && len(from.parent.waiting) > 0
	})
}
