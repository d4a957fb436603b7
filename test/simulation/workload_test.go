package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/test/internal/model"
)

// workload is a stream's contents. This file makes the documents, and stream_test.go packs them into records and shards.
type workload struct {
	*rand.Rand
	design
	shards []*shard
	// documents are in the order of the stream, and contents are by number.
	documents []*document
	contents  map[int]*content
	keys      []key
	// crossShard feeds items from any shard, and childFirst lets a child shard be read before its parent.
	crossShard, childFirst bool
	// eras are the times at which bursts of records arrive, hours or days apart. Some have no records.
	eras []time.Time
	// onStream has the records by id, as the stream has them.
	onStream map[string]record.Record
	// digits is how many have been given out.
	digits digit

	home    map[key]*shard
	numbers []int
	era     int
	clock   time.Time
}

const (
	mostInRecord = 10
	dedupeFor    = 24 * time.Hour
)

// bubbleStart is where the virtual clock starts.
var bubbleStart = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

var jobs = []string{"a", "b", "c#/ü"}

func newWorkload(random *rand.Rand) *workload {
	w := &workload{Rand: random, design: newDesign(random), contents: map[int]*content{}, home: map[key]*shard{}, clock: bubbleStart}
	w.onStream = map[string]record.Record{}
	w.crossShard = !w.needsOrder() && (w.mode == versions || w.mode == puts && w.oneIn(2))
	w.childFirst = !w.needsOrder() && !w.oneIn(3)
	for range 1 + w.IntN(3) {
		w.addShard(nil)
	}
	w.addKeys()
	w.addEras()
	records, sizes := 10+w.IntN(25), []int{1, 1, 1, 2, 5}
	if w.parking || w.fanOut {
		sizes = []int{1, 2, 5, mostInRecord}
	}
	w.numbers = w.Perm(records * mostInRecord)
	if w.mode != versions {
		slices.Sort(w.numbers)
	}
	reshardAt := w.IntN(records * 3 / 2)
	for i := range records {
		if w.era+1 < len(w.eras) && i > 0 && w.IntN(records) < len(w.eras) {
			w.era++
			w.clock = w.eras[w.era]
		}
		if i == reshardAt {
			w.reshard(w.home[w.keys[0]], w.home[w.keys[1]])
		}
		w.addRecord(pick(random, sizes...))
	}
	return w
}

func (w *workload) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *workload) addKeys() {
	items, partitions := 2+w.IntN(10), []string{"hot", "hot", "warm", "cold"}
	if w.parking {
		items, partitions = items+15, append(partitions, "hot", "hot", "hot", "hot")
	}
	for i := range items {
		k := key{pick(w.Rand, partitions...), fmt.Sprintf("item%02d", i)}
		if k.pk == "cold" {
			k.pk += strconv.Itoa(i)
		}
		w.keys, w.home[k] = append(w.keys, k), pick(w.Rand, w.shards...)
		// A key is hot only for a shard that has many of its items. The others' writes may have to follow that shard's parcels.
		if w.parking && !w.oneIn(3) {
			w.home[k] = w.shards[0]
		}
	}
}

// addEras stays within the 14 days for which the queue keeps a dead letter.
func (w *workload) addEras() {
	const day = 24 * time.Hour
	jumps := pick(w.Rand, 0, 0, 0, 1, 2, 3)
	if w.expiry {
		jumps = 1 + w.IntN(3)
	}
	w.eras = []time.Time{bubbleStart}
	for i := range jumps {
		w.eras = append(w.eras, w.eras[i].Add(pick(w.Rand, 3*time.Hour, 9*time.Hour, 2*day, 4*day)))
	}
}

// addDocument makes a document of an item: a new one, or the producer's copy of an earlier one.
func (w *workload) addDocument(s *shard, k key, job string) *document {
	// Zero is no version, and has no negative.
	d := &document{rank: w.numbers[0] + 1, shard: s, arrival: w.clock}
	w.numbers = w.numbers[1:]
	c := &content{key: k, number: d.rank, jobID: job, total: k.pk, cents: w.IntN(2000) - 500}
	w.chooseOperation(c, s)
	switch original := w.chooseOriginal(c); {
	case original == nil:
		if c.op == opTally || w.repeats && !w.oneIn(3) {
			c.event = "e" + strconv.Itoa(c.number)
		}
	case w.oneIn(2):
		d.content = original.content
	default:
		c.op, c.condition, c.event = original.op, original.condition, original.event
	}
	if d.content == nil {
		w.complete(c)
		d.content, w.contents[c.number] = c, c
	}
	if w.mode == versions {
		d.rank = d.number
	}
	d.job, w.documents = d.jobID, append(w.documents, d)
	return d
}

func (w *workload) chooseOperation(c *content, s *shard) {
	ordered := !w.mostlyPuts || w.oneIn(12)
	// Without versions, only a shard's order keeps a put from following a later delete.
	mayDelete := w.mode == versions || !w.crossShard && (s.parent == nil || !w.childFirst)
	// An item with counters refuses every put and delete from then on, so half the items never get any.
	mayUpdate := w.sharedItems && ordered && slices.Index(w.keys, c.key)%2 == 0
	switch roll := w.IntN(100); {
	case roll < 17 && mayDelete && (ordered || w.form != coded):
		c.op = opDelete
	case roll >= 17 && roll < 21:
		c.op = opSkip
	case roll >= 21 && roll < 33 && w.counters:
		c.op = opTally
	case roll >= 70 && mayUpdate && w.mode == puts:
		c.op = opUpdate
	case roll >= 70 && mayUpdate:
		c.op = pick(w.Rand, opUpdate, opUpdate, opUpdate, opMergeUpdate, opUpdateMerge)
	case w.mode == merges || w.mode == mixed && ordered && !w.oneIn(3):
		c.op = opMerge
	default:
		c.op = opPut
	}
	if w.conditions && ordered && (c.op == opPut || c.op == opMerge) {
		c.condition = pick(w.Rand, model.Always, model.Always, model.Always, model.ExistsSkip, model.ExistsFail)
	}
}

// chooseOriginal returns an earlier document whose id the next one is to have, or nil. A tally's may be in any shard.
func (w *workload) chooseOriginal(c *content) *document {
	if c.op == opTally && w.oneIn(2) || c.op != opTally && (!w.repeats || !w.oneIn(3)) {
		return nil
	}
	var originals []*document
	firstArrival := map[string]time.Time{}
	for _, d := range w.documents {
		if firstArrival[d.event].IsZero() {
			firstArrival[d.event] = d.arrival
		}
		related := d.op == opTally && c.op == opTally || d.op != opTally && c.op != opTally && d.key == c.key
		if !related || d.event == "" || w.clock.Sub(firstArrival[d.event]) > dedupeFor-time.Hour {
			continue
		}
		originals = append(originals, d)
		// Copies of documents that fail are the hard case, so those are chosen more often.
		if d.flaw != sound || d.total == brokenTotal {
			originals = append(originals, d, d)
		}
	}
	if len(originals) == 0 {
		return nil
	}
	return pick(w.Rand, originals...)
}

// complete chooses the rest of a content, and writes its text.
func (w *workload) complete(c *content) {
	plain := c.op == opPut || c.op == opMerge
	if c.op == opTally {
		c.total = "tallies"
	}
	switch roll := w.IntN(100); {
	case roll < 6 && plain:
		c.flaw = invalid
	case roll >= 6 && roll < 12 && (plain || c.op == opMergeUpdate):
		c.flaw = poison
	case roll >= 12 && roll < 17 && w.calls() && c.op != opSkip:
		c.flaw = breaking
	case roll >= 17 && roll < 22, roll >= 22 && roll < 35 && c.op == opTally:
		c.total = brokenTotal
	}
	// A late merge that shares no attribute can be applied exactly, and one that does needs the operator.
	c.shares = c.op == opPut || !w.oneIn(3)
	if w.expiry && w.oneIn(2) {
		c.expires = w.clock.Add(pick(w.Rand, time.Hour, time.Hour, 30*time.Hour, 30*24*time.Hour)).Unix()
	}
	if w.counters || c.updatesItem() {
		c.digit = w.digits
		w.digits++
	}
	c.text = w.textOf(c)
}

func (w *workload) textOf(c *content) string {
	broken := ""
	if c.flaw == invalid {
		broken = pick(w.Rand, "key", "number")
	}
	var data, members lines
	data.add(true, `"pk":%q,%q:"x"`, c.key.pk, c.field())
	data.add(broken != "key", `"sk":%q`, c.key.sk)
	data.add(broken == "number", `"huge":1e400`)
	data.add(c.shares, `"shared":%d`, c.number)
	data.add(c.flaw == poison, `"poison":%q`, poisonText)
	members.add(true, `"number":%d,"op":%q,"jobId":%q,"data":{%s}`, c.number, c.route(), c.jobID, data.inline())
	members.add(w.counters, `"total":%q,"amount":%de-2`, c.total, c.cents)
	members.add(w.counters || c.updatesItem(), `%q:%d`, c.digit.attribute(), c.digit.amount())
	members.add(c.shares && c.updatesItem(), `"sets":%d`, -c.number)
	members.add(c.event != "", `"event":%q`, c.event)
	members.add(c.expires != 0, `"until":%d`, c.expires)
	members.add(c.flaw == breaking, `"call":"%s %s"`, breakingText, pick(w.Rand, "fails", "hangs", "defers"))
	return "{" + members.inline() + "}"
}

// histories groups the documents that can affect each other: those of one item, and the tallies of one id.
// Totals join them all, but adds can be made in any order.
func (w *workload) histories() (histories [][]*document) {
	places := map[key]int{}
	for _, d := range w.documents {
		k := d.key
		if d.op == opTally {
			k = key{pk: d.event}
		}
		if _, known := places[k]; !known {
			places[k], histories = len(histories), append(histories, nil)
		}
		histories[places[k]] = append(histories[places[k]], d)
	}
	return histories
}

// history is the documents of one item, in the order of the stream.
func (w *workload) history(k key) []*document {
	return slices.DeleteFunc(slices.Clone(w.documents), func(d *document) bool { return d.key != k || d.op == opTally })
}
