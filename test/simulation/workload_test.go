package simulation

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed"
)

type kind int

const (
	write kind = iota
	deletion
	skipped
	tally // adds to one counter, and may be a producer's copy of another
	invalid
	poison   // a write that the main table refuses for good
	breaking // its call fails every time
)

// The texts by which the weather knows a document, and the counter that refuses its sums until it is mended.
const poisonText, breakingText, brokenCounter = "POISON", "BREAKS", "broken"

// document is what the model knows of one document.
type document struct {
	kind  kind
	merge bool
	key   key
	job   string
	// rank is its place among the writes to its item: its version, or else its place on the stream.
	rank           int
	counter, event string
	cents          int
	// ids has one for each put of its record. Any of them may be the one that is counted.
	ids []string

	delivered bool
	// copies is the number of its records that are not checkpointed.
	copies int
	// kept says that the operator chose the stored values over it.
	kept bool
}

type key struct{ pk, sk string }

// field is set by this document alone, so it shows whether a merge was applied.
func (d *document) field() string { return "f" + strconv.Itoa(d.rank) }

func (d *document) in(ids map[string]bool) bool {
	return slices.ContainsFunc(d.ids, func(id string) bool { return ids[id] })
}

func (d *document) String() string {
	return fmt.Sprintf("%s %d of %v (merge %t, %s)", [...]string{"write", "delete", "skipped", "tally", "invalid", "poison", "breaking"}[d.kind], d.rank, d.key, d.merge, d.ids)
}

type kinesisRecord struct {
	record.Record
	documents []*document
	label     record.Label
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
}

// workload is a stream's contents.
type workload struct {
	*rand.Rand
	design
	shards    []*shard
	documents []*document
	// crossShard feeds items from any shard, and childFirst lets a child shard be read before its parent.
	crossShard, childFirst bool

	keys  []key
	home  map[key]*shard
	ranks []int
	clock time.Time
}

const mostInRecord = 10

func newWorkload(random *rand.Rand) *workload {
	w := &workload{Rand: random, design: newDesign(random), home: map[key]*shard{}, clock: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.crossShard = w.mode == versions || w.mode == puts && w.IntN(3) == 0
	w.childFirst = w.mode != unguarded && w.IntN(2) == 0
	for range 1 + w.IntN(3) {
		w.addShard(nil)
	}
	items, partitions, sizes := 2+w.IntN(10), []string{"hot", "hot", "warm", "cold"}, []int{1, 1, 1, 2, 5}
	if w.parking {
		items, partitions, sizes = items+15, append(partitions, "hot", "hot", "hot", "hot"), []int{1, 2, 5, mostInRecord}
	}
	for i := range items {
		k := key{pick(random, partitions...), strconv.Itoa(i)}
		if k.pk == "cold" {
			k.pk += k.sk
		}
		w.keys, w.home[k] = append(w.keys, k), pick(random, w.shards...)
	}
	records := 10 + w.IntN(25)
	if w.ranks = w.Perm(records * mostInRecord); w.mode != versions {
		slices.Sort(w.ranks)
	}
	reshardAt := w.IntN(records * 3 / 2)
	for i := range records {
		if i == reshardAt {
			w.reshard(w.home[w.keys[0]], w.home[w.keys[1]])
		}
		w.addRecord(pick(random, sizes...))
	}
	return w
}

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

// addShard starts its sequence numbers anywhere: they say nothing across shards.
func (w *workload) addShard(parent *shard) *shard {
	s := &shard{name: fmt.Sprintf("shardId-%012d", len(w.shards)), parent: parent, sequence: pick(w.Rand, 1, 95, 990, 99_990)}
	s.lane, w.shards = s.name, append(w.shards, s)
	return s
}

// reshard splits a shard, or merges two. The first child takes over the sender's lane, and may get its last put again.
func (w *workload) reshard(parent, other *shard) {
	children := []*shard{w.addShard(parent)}
	if parent == other || !w.childFirst {
		children, other = append(children, w.addShard(parent)), nil
	}
	children[0].lane, children[0].ordinal = parent.lane, parent.ordinal
	if count := len(parent.waiting); count > 0 && !w.crossShard {
		w.repeat(parent.waiting[count-1], children[0])
	}
	for _, k := range w.keys {
		if w.home[k] == parent || w.home[k] == other {
			w.home[k] = pick(w.Rand, children...)
		}
	}
	for _, repeated := range children[0].waiting { // A lane's items stay with it.
		for _, d := range repeated.documents {
			w.home[d.key] = children[0]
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
		position.Index = index
		d.ids, d.copies = append(d.ids, position.ID()), d.copies+1
	}
}

// repeat puts an aggregate again, as `sluice send` does after a lost reply.
func (w *workload) repeat(r *kinesisRecord, to *shard) {
	// Without versions, only a shard's order keeps a put from following a later delete.
	crosses := to.name != r.Position.Shard && w.childFirst && slices.ContainsFunc(r.documents, func(d *document) bool { return d.kind == deletion })
	if r.label.Lane != "" && !crosses {
		again := *r
		again.Position = w.nextPosition(to)
		to.add(&again)
	}
}

func (w *workload) addRecord(count int) {
	s := w.home[pick(w.Rand, w.keys...)]
	keys := slices.DeleteFunc(slices.Clone(w.keys), func(k key) bool { return !w.crossShard && w.home[k] != s })
	r := &kinesisRecord{Record: record.Record{Position: w.nextPosition(s), PartitionKey: "key"}}
	packing := pick(w.Rand, "lines", "gzip", "kpl", "labelled", "labelled")
	if packing == "labelled" {
		s.ordinal++
		r.label = record.Label{Job: w.job(), Lane: s.lane, Ordinal: s.ordinal}
	}
	var texts []string
	for range count {
		d, text := w.newDocument(s, pick(w.Rand, keys...), cmp.Or(r.label.Job, w.job()))
		r.documents, texts = append(r.documents, d), append(texts, text)
	}
	if w.each {
		texts = []string{`{"all":[` + strings.Join(texts, ",") + `]}`}
	}
	payload := strings.Join(texts, "\n")
	switch packing {
	case "gzip":
		payload = testbed.Gzip(payload)
	case "kpl", "labelled":
		payload = testbed.Aggregate(r.label, texts...)
	}
	if damage := w.IntN(800); damage < 32 {
		payload = pick(w.Rand, "", "{", "\xff\x00", testbed.Aggregate(r.label, texts...)+"x")
		if damage == 0 {
			payload = strings.Repeat("\xfe", 800<<10) // It needs the bucket.
		}
		r.documents, r.label = []*document{{kind: invalid, job: record.Unassigned}}, record.Label{}
	}
	r.Data, w.documents = []byte(payload), append(w.documents, r.documents...)
	if s.add(r); w.IntN(4) == 0 {
		w.repeat(r, s)
	}
}

var jobs = []string{"a", "b", "c#/ü"}

func (w *workload) job() string { return pick(w.Rand, jobs...) }

func (w *workload) newDocument(s *shard, k key, job string) (*document, string) {
	d := &document{key: k, job: job, rank: w.ranks[0], counter: k.pk, cents: w.IntN(2000) - 500}
	// A partition parks only in a batch where none of its writes must keep its order.
	ordered := !w.parking || w.IntN(12) == 0
	d.merge = w.mode == merges || w.mode == mixed && ordered && w.IntN(3) > 0
	w.ranks = w.ranks[1:]
	op, rest := map[bool]string{true: "merge", false: "put"}[d.merge], fmt.Sprintf(`"sk":%q,%q:true`, k.sk, d.field())
	switch roll := w.IntN(100); {
	// Without versions, only a shard's order keeps a put from following a later delete.
	case roll < 15 && (w.mode == versions || !w.crossShard && (s.parent == nil || !w.childFirst)):
		if ordered || w.form != coded {
			d.kind, op = deletion, "delete"
		}
	case roll < 19:
		d.kind, op = skipped, "skip"
	case roll < 25:
		d.kind, rest = invalid, pick(w.Rand, `"no":"sk"`, rest+`,"huge":1e400`)
	case roll < 30:
		d.kind, rest = poison, rest+fmt.Sprintf(`,"poison":{"p%d":%q}`, d.rank, poisonText)
	case roll < 33 && w.calls():
		d.kind, rest = breaking, rest+fmt.Sprintf(`,"call":"%s %s"`, breakingText, pick(w.Rand, "fails", "hangs", "defers"))
	case roll < 37 && w.counters:
		d.counter = brokenCounter
	case roll < 50 && w.counters:
		event := w.IntN(4)
		d.kind, op, d.event, d.cents = tally, "tally", strconv.Itoa(event), 1000<<event
		rest += `,"event":` + d.event
	}
	return d, fmt.Sprintf(`{"pk":%q,"jobId":%q,"rank":%d,"op":%q,"counter":%q,"amount":%de-2,%s}`, k.pk, job, d.rank, op, d.counter, d.cents, rest)
}

// ready lists the shards that have records to be read.
func (w *workload) ready() []*shard {
	return slices.DeleteFunc(slices.Clone(w.shards), func(s *shard) bool {
		return len(s.waiting) == 0 || !w.childFirst && s.parent != nil && len(s.parent.waiting) > 0
	})
}
