package counter

import (
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

const (
	// maxTallyBytes leaves room in one item for one more document's updates.
	maxTallyBytes = 192 << 10
	// maxSums can be paid in one invocation, also to a slow table.
	maxSums = 1000
)

// Document is one document's part in a debt.
type Document struct {
	Position record.Position
	Job      string
	// Updates are for different items.
	Updates []change.Change
	Notes   Notes
	// Refusal is why a transaction has failed, in a commit that later documents share, and Key is the item that it concerns.
	// The debt keeps it as a sum that is refused already, so that its dead letter is sent only once that commit has succeeded.
	Refusal string
	Key     item.Key
}

// InDebt reports whether the document is counted only once its commit's debt is discharged.
func (d Document) InDebt() bool { return len(d.Updates) > 0 || d.Refusal != "" }

// Tally sums the updates of a run of documents. Its zero value is empty.
type Tally struct {
	// sums lines up with debt.Sums. A failed transaction's entry is nil.
	sums []*Sum
	// place and jobs give an item's index in sums, and a job's in the debt.
	place map[change.Target]int
	jobs  map[string]int
	debt  Debt
	size  int
}

// Takes reports whether a document can join.
func (t *Tally) Takes(document Document) bool {
	clashes := func(u change.Change) bool {
		at, known := t.place[u.Target()]
		return known && !t.sums[at].Takes(&u)
	}
	return !document.InDebt() || t.size < maxTallyBytes && len(t.sums) < maxSums && !slices.ContainsFunc(document.Updates, clashes)
}

// Add takes in a document that Takes allows.
func (t *Tally) Add(document Document) {
	const bytesForReference, bytesForSum = 4, 32
	if t.place == nil {
		t.place, t.jobs = map[change.Target]int{}, map[string]int{}
	}
	d := &t.debt
	if _, known := t.jobs[document.Job]; !known {
		t.jobs[document.Job], d.Jobs = len(d.Jobs), append(d.Jobs, document.Job)
	}
	for i := range document.Updates {
		update := &document.Updates[i]
		at, known := t.place[update.Target()]
		if !known {
			at, t.sums, d.Sums = len(t.sums), append(t.sums, new(Sum)), append(d.Sums, Owed{})
			t.place[update.Target()] = at
			t.size += bytesForSum + len(update.Key.Encoded()) + len(update.Stamp.Text())
		}
		t.size += t.sums[at].Add(update) + bytesForReference
		d.Sums[at].Documents = append(d.Sums[at].Documents, len(d.JobOf))
	}
	if document.Refusal != "" {
		refused := Owed{Update: change.Change{Key: document.Key}, Documents: []int{len(d.JobOf)}, Refusal: document.Refusal}
		t.sums, d.Sums = append(t.sums, nil), append(d.Sums, refused)
		t.size += bytesForSum + len(document.Key.Encoded()) + len(document.Refusal)
	}
	d.Digests = append(d.Digests, digestOf(document.Position.ID())...)
	d.JobOf, d.Notes = append(d.JobOf, t.jobs[document.Job]), append(d.Notes, byte(document.Notes))
	t.size += digestBytes
}

// Debt is the tally's sums, or nil if it has none.
func (t *Tally) Debt() *Debt {
	if len(t.sums) == 0 {
		return nil
	}
	for i, sum := range t.sums {
		if sum != nil {
			t.debt.Sums[i].Update = sum.Update()
		}
	}
	return &t.debt
}
