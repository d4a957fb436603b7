// Package dlq defines the dead letter's format, and sends and reads dead letters.
package dlq

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/record"
)

// A letter has the lowest format that can express it.
const firstFormat, formatWithApplied = 1, 2

// MaxErrorBytes is how much of its cause a letter keeps.
const MaxErrorBytes = 1000

// Unit says what a dead letter's data is.
type Unit string

const (
	// UnitDocument is one document, which a redrive does not unwrap again.
	UnitDocument Unit = "document"
	// UnitRecord is bytes that could not be split into documents.
	UnitRecord Unit = "record"
)

// Letter is a failed document with all that a redrive needs. It is a stored format: see docs/formats.md.
type Letter struct {
	Format   int       `json:"format"`
	ID       string    `json:"id"`
	Job      string    `json:"job"`
	Unit     Unit      `json:"unit"`
	Pipeline string    `json:"pipeline"`
	Reason   string    `json:"reason"`
	Error    string    `json:"error"`
	Attempts int       `json:"attempts"`
	FailedAt time.Time `json:"failedAt"`
	Source   Source    `json:"source"`
	// Origin names the abandoned batch or the parcel that the document was in, and is otherwise empty.
	Origin string `json:"replay,omitempty"`
	// Applied names the document's writes that succeeded, which a redrive leaves out.
	Applied []string `json:"applied,omitempty"`
	// Counter says that a counter refused its update, or that its transaction failed. Either failure comes out of a debt, and is
	// counted after its shard's mark has passed it.
	Counter bool   `json:"counter,omitzero"`
	Parent  []byte `json:"parent,omitzero"`
	// A letter has Data, even if it is empty, or else DataRef.
	Data    []byte   `json:"data,omitzero"`
	DataRef *DataRef `json:"dataRef,omitzero"`
}

// Source is where a dead letter's document came from.
type Source struct {
	record.Position
	PartitionKey string `json:"partitionKey"`
	Line         int    `json:"line,omitzero"`
}

// DataRef points to data that is too large for the queue.
type DataRef struct {
	Bucket string `json:"bucket"`
	Key    string `json:"key"`
}

// About starts the letter of a document.
func About(d record.Document, cause string, applied ...string) Letter {
	letter := Letter{
		Format: firstFormat, ID: d.Position.ID(), Unit: UnitDocument, FailedAt: time.Now().UTC().Truncate(time.Millisecond),
		Error:  strings.ToValidUTF8(cause[:min(len(cause), MaxErrorBytes)], "\uFFFD"),
		Source: Source{Position: d.Position, PartitionKey: d.PartitionKey, Line: d.Line},
		Parent: d.Parent, Data: d.Data,
	}
	if len(applied) > 0 {
		letter.Format, letter.Applied = formatWithApplied, applied
	}
	if d.Err != nil {
		letter.Unit = UnitRecord
	}
	if letter.Data == nil {
		letter.Data = []byte{}
	}
	return letter
}

// SQS refuses these two characters, which JSON allows unescaped.
var forbidden = strings.NewReplacer("\uFFFE", `\ufffe`, "\uFFFF", `\uffff`)

// Encode writes the letter as a message body.
func (l Letter) Encode() (string, error) {
	body, err := json.Marshal(l, jsontext.AllowInvalidUTF8(true))
	return forbidden.Replace(string(body)), err
}

// ErrNotLetter means that a message was not written by this or an earlier release of Sluice.
var ErrNotLetter = errors.New("not a Sluice dead letter")

// Decode reads a message body.
func Decode(body []byte) (Letter, error) {
	var letter Letter
	if err := json.Unmarshal(body, &letter); err != nil {
		return Letter{}, fmt.Errorf("%w: %w", ErrNotLetter, err)
	}
	return letter, letter.check()
}

func (l Letter) check() error {
	switch {
	case l.Format < firstFormat || l.Format > formatWithApplied:
		return fmt.Errorf("%w: its format is %d, and this release reads up to %d", ErrNotLetter, l.Format, formatWithApplied)
	case l.ID == "" || record.CheckJob(l.Job) != nil || !l.Source.Valid() || l.Unit != UnitDocument && l.Unit != UnitRecord:
		return fmt.Errorf("%w: its id, job, unit or source is missing or damaged", ErrNotLetter)
	case l.Data == nil && l.DataRef == nil:
		return fmt.Errorf("%w: it has no data", ErrNotLetter)
	}
	return nil
}
