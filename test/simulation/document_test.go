package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/test/internal/model"
)

// operation is what a document asks for. The pipeline's routes match its text.
type operation string

const (
	opPut         operation = "put"
	opMerge       operation = "merge"
	opDelete      operation = "delete"
	opUpdate      operation = "update" // of an item in the main table
	opMergeUpdate operation = "merge+update"
	opUpdateMerge operation = "update+merge"
	opTally       operation = "tally" // adds to one total, and writes nothing else
	opSkip        operation = "skip"
)

// flaw is why a document fails even when nothing else goes wrong.
type flaw string

const (
	sound    flaw = ""
	invalid  flaw = "invalid"
	poison   flaw = "poison"   // the main table refuses its write for good
	breaking flaw = "breaking" // its call fails every time, until the operator mends that
)

const (
	// The weather knows a flawed document by these texts.
	poisonText, breakingText = "POISON", "BREAKS"
	// brokenTotal refuses its adds until the operator mends it.
	brokenTotal = "broken"
)

// The names of the tables in the model.
const mainTable, copiesTable, totalsTable = "main", "copies", "totals"

type key struct{ pk, sk string }

func (k key) in(table string) model.Key { return model.Key{Table: table, Partition: k.pk, Sort: k.sk} }

func total(name string) model.Key { return key{name, "total"}.in(totalsTable) }

// content is what a document's bytes say. An exact repeat shares it with its original.
type content struct {
	op        operation
	condition model.Condition
	flaw      flaw
	key       key
	// number is unique, and is the version where the pipeline has versions.
	number int
	// event is the id for dedupe, or empty.
	event string
	// shares makes it set the attribute "shared" to its number, as other documents of its item do.
	shares bool
	// expires is its item's time to live in epoch seconds, or zero.
	expires int64
	// It adds its cents to the total of this name, and 1 to that of jobID.
	total, jobID string
	cents        int
	digit        digit
	text         string
}

// field is an attribute that only this content sets, so an item shows whether its put or merge was applied.
func (c *content) field() string { return "f" + strconv.Itoa(c.number) }

// replaces reports whether its write leaves nothing of the item's earlier attributes.
func (c *content) replaces() bool { return c.op == opPut || c.op == opDelete }

// updatesItem reports whether it has an update of its item in the main table.
func (c *content) updatesItem() bool {
	return c.op == opUpdate || c.op == opMergeUpdate || c.op == opUpdateMerge
}

// digit is one decimal place in an item's attributes n0, n1 and so on. Each content adds 1 at a place of its own,
// so an item shows how often that content's add was made, whatever Sluice says about it.
type digit int

// digitsInAttribute keeps an attribute within an int64.
const digitsInAttribute = 18

func digitAttribute(index int) string { return "n" + strconv.Itoa(index) }

func (d digit) attribute() string { return digitAttribute(int(d) / digitsInAttribute) }

func (d digit) amount() int64 {
	amount := int64(1)
	for range d % digitsInAttribute {
		amount *= 10
	}
	return amount
}

// in is how often the add was made to an item.
func (d digit) in(stored model.Item) int {
	number, _ := stored[d.attribute()].(model.Number)
	return int(int64(number) / d.amount() % 10)
}

// document is one document on the stream.
type document struct {
	*content
	// rank is its place among the writes to its item: its version, or else its place on the stream.
	rank    int
	job     string
	shard   *shard
	arrival time.Time
	// ids has one for each put of its record. Any of them may be the one that is counted.
	ids []string
	seen
}

// seen is what a user has seen of a document so far. Times are steps of the simulation, which start at 1.
type seen struct {
	// unread is the number of its records that Lambda has neither checkpointed nor abandoned.
	unread int
	// deliveredAt is when Lambda first read it, or zero, and redeliveredAt when it last did.
	deliveredAt, redeliveredAt int
	// lateUntil is the last time that it was seen as a dead letter or in the bucket, or zero.
	lateUntil int
	// parkedUntil is the last time that it was seen in an open parcel, or zero.
	parkedUntil int
	// abandoned says that Lambda put it in the bucket, and inBucket that it may still be there.
	abandoned, inBucket bool
	// heldUp says that it was in the bucket, or was a dead letter for another cause than its item's counters.
	heldUp bool
	// callFailed says that it was a dead letter because of its call.
	callFailed bool
	// stillFails is what the latest redrive said of it.
	stillFails string
	// kept says that a redrive showed how it differs from its item, and the operator kept the stored values.
	kept bool
	// beforeDeploy is how far it had come when the second revision was deployed. It is notBegun if there is none.
	beforeDeploy progress
	// beforeExpiry is how far it had come when its item last expired.
	beforeExpiry progress
}

// progress is how far a document had come at some moment.
type progress int

const (
	notBegun progress = iota
	underWay          // Any of its writes may have been made, and any may be made afterwards.
	finished
)

func (d *document) late() bool { return d.lateUntil > 0 }

func (d *document) in(ids map[string]bool) bool {
	return slices.ContainsFunc(d.ids, func(id string) bool { return ids[id] })
}

func (d *document) String() string {
	text := fmt.Sprintf("%s %d of %v", d.route(), d.number, d.key)
	if d.flaw != sound {
		text += ", " + string(d.flaw)
	}
	if d.event != "" {
		text += ", id " + d.event
	}
	return fmt.Sprintf("%s at %s", text, d.ids)
}

// route is the document's field "op", which holds its condition too.
func (c *content) route() string {
	return string(c.op) + [...]string{model.ExistsSkip: "-or-skip", model.ExistsFail: "-or-fail"}[c.condition]
}

// writes is what a document means under a revision of the pipeline. The pipeline file says the same in its own way.
func (d design) writes(c *content, r revision) (writes []model.Write) {
	if c.flaw == invalid || c.op == opDelete && !r.deletes {
		return nil
	}
	update := func(k model.Key) model.Write {
		return model.Write{Kind: model.Update, Key: k, Add: map[string]int64{c.digit.attribute(): c.digit.amount()}}
	}
	itemUpdate := update(c.key.in(mainTable))
	itemUpdate.Set = c.sharedAttributes(-c.number)
	switch c.op {
	case opSkip:
	case opTally:
		writes = append(writes, update(total(c.total)))
		writes[0].Add["sum"] = int64(c.cents)
	case opUpdate:
		writes = append(writes, itemUpdate)
	case opMergeUpdate:
		writes = append(writes, d.mainWrite(c, r), itemUpdate)
	case opUpdateMerge:
		writes = append(writes, itemUpdate, d.mainWrite(c, r))
	case opPut, opMerge, opDelete:
		writes = append(writes, d.mainWrite(c, r))
		if d.copies {
			writes = append(writes, d.copyWrite(c))
		}
	}
	if d.counters && c.op != opSkip && c.op != opTally && c.op != opDelete {
		named, ofJob := update(total(c.total)), update(total("job "+c.jobID))
		named.Add["sum"], ofJob.Add["sum"] = int64(c.cents), 100
		named.Max, named.Union = map[string]int64{"high": int64(c.number)}, map[string]string{"keys": c.key.sk}
		writes = append(writes, named, ofJob)
	}
	return slices.DeleteFunc(writes, func(w model.Write) bool { return w.Kind == model.Update && !r.updates })
}

func (d design) mainWrite(c *content, r revision) model.Write {
	w := d.copyWrite(c)
	w.Key = c.key.in(mainTable)
	if c.op == opDelete {
		return w
	}
	if c.op != opPut {
		w.Kind = model.Merge
	}
	w.If, w.Refused, w.Set = c.condition, c.flaw == poison, c.sharedAttributes(c.number)
	w.Set[c.field()] = model.Text("x")
	if r.extra {
		w.Set["extra"] = model.Text("x")
	}
	return w
}

func (d design) copyWrite(c *content) model.Write {
	w := model.Write{Kind: model.Delete, Key: c.key.in(copiesTable)}
	if d.mode == versions {
		w.Version = int64(c.number)
	}
	if c.op != opDelete {
		w.Kind, w.Set = model.Put, model.Item{c.field(): model.Text("x")}
	}
	return w
}

// sharedAttributes are those that other documents of the item set too. An update sets "shared" to its number's negative,
// so that it can be told from a merge of the same document.
func (c *content) sharedAttributes(shared int) model.Item {
	set := model.Item{}
	if c.shares {
		set["shared"] = model.Number(shared)
	}
	if c.expires != 0 {
		set["expires"] = model.Number(c.expires)
	}
	return set
}
