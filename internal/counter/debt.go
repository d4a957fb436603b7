package counter

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

// digestBytes is enough to tell the documents of one debt apart: two collide once in millions of the largest debts.
const digestBytes = 6

func digestOf(id string) []byte {
	sum := sha256.Sum256([]byte(id))
	return sum[:digestBytes]
}

// Debt is sums that are owed to their items, with the documents that are counted once those are paid. Once it is
// stored it is never computed again, whatever another delivery would make of those documents.
// It is a stored format: see docs/formats.md.
type Debt struct {
	Sums []Owed `json:"sums"`
	// For each document, Digests has a digest of its position, JobOf its job's index in Jobs, and Notes its Notes.
	Digests []byte   `json:"digests"`
	JobOf   []int    `json:"jobOf"`
	Notes   []byte   `json:"notes,omitempty"`
	Jobs    []string `json:"jobs"`
	// Pipeline is the version that made the documents' writes. Format 2 has none.
	Pipeline string `json:"pipeline,omitempty"`
	// Letters is set in the debt of a redrive, whose documents are dead letters. It has one for each.
	Letters []Letter `json:"letters,omitempty"`
}

// Notes is what a debt remembers of a document's other writes. Each is a bit.
type Notes byte

const (
	// Missed says that one of them was skipped because its item did not exist.
	Missed Notes = 1 << iota
	// OnlyUpdates says that the document has made no put, merge or delete.
	OnlyUpdates
	// Invalid says that its dead letter's reason is invalid. Otherwise that is rejected.
	Invalid
)

// Letter is a dead letter whose updates a redrive's debt has.
type Letter struct {
	ID string `json:"id"`
	// Digest is that of its bytes, and Added names the counters that had its adds before this debt.
	Digest string   `json:"digest"`
	Added  []string `json:"added,omitempty"`
}

// Owed is one item's sum.
type Owed struct {
	Update change.Change `json:"update"`
	// Documents are the indexes of those that have a share in it.
	Documents []int `json:"documents"`
	// Refusal is why DynamoDB refused it for good, or why its document's transaction failed.
	// Added says that its adds were made all the same.
	Refusal string `json:"refusal,omitempty"`
	Added   bool   `json:"added,omitzero"`
}

// WithoutAmounts is a copy that says only what became of each document.
func (d *Debt) WithoutAmounts() *Debt {
	bare := *d
	bare.Sums = slices.Clone(d.Sums)
	for i, sum := range d.Sums {
		bare.Sums[i].Update = change.Change{Table: sum.Update.Table, Key: sum.Update.Key}
	}
	return &bare
}

// Fate is what became of one document of a debt whose sums are all paid or refused.
type Fate struct {
	Job, Pipeline string
	Notes         Notes
	// Refusal is why the first of its sums that failed was refused, and Table and Key are that sum's. Refusal is empty if none failed.
	Refusal string
	Table   string
	Key     item.Key
	// Added names the counters that got its adds.
	Added []string
}

// OfSum reports whether the refusal is that of a counter's sum. A failed transaction is stored with no table.
func (f Fate) OfSum() bool { return f.Table != "" }

// Fates has one for each document.
func (d *Debt) Fates() []Fate {
	fates := make([]Fate, len(d.JobOf))
	for i, job := range d.JobOf {
		fates[i].Job, fates[i].Pipeline = d.Jobs[job], d.Pipeline
		if i < len(d.Notes) { // Format 2 has none.
			fates[i].Notes = Notes(d.Notes[i])
		}
	}
	for _, sum := range d.Sums {
		name := Name(sum.Update.Target())
		for _, document := range sum.Documents {
			fate := &fates[document]
			if sum.Refusal != "" && fate.Refusal == "" {
				fate.Refusal, fate.Table, fate.Key = sum.Refusal, sum.Update.Table, sum.Update.Key
			}
			if sum.Refusal == "" || sum.Added {
				fate.Added = append(fate.Added, name)
			}
		}
	}
	return fates
}

// Refusals finds the documents of a debt that failed, by their position.
type Refusals map[string]*Fate

// Refusals gives the fates that have a refusal.
func (d *Debt) Refusals() Refusals {
	refusals := Refusals{}
	for i, fate := range d.Fates() {
		if fate.Refusal != "" {
			refusals[string(d.Digests[i*digestBytes:][:digestBytes])] = &fate
		}
	}
	return refusals
}

// Of returns the fate of a document that failed, or nil.
func (r Refusals) Of(p record.Position) *Fate { return r[string(digestOf(p.ID()))] }

// Forget takes out the document that has an id, if it is among them.
func (r Refusals) Forget(id string) { delete(r, string(digestOf(id))) }

// Name is a short name for a counter's item.
func Name(target change.Target) string {
	sum := target.SHA256()
	return hex.EncodeToString(sum[:8])
}
