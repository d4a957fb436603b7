// Package parking carries the documents of a hot key to where they can wait without delaying their shard.
// A parcel is a stored format: see docs/formats.md.
package parking

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/record"
)

// A parcel of format 2 has only guarded puts and deletes, and follows no other.
const oldestFormat, format = 2, 3

// Parcel is one message of the parking queue.
type Parcel struct {
	Format int `json:"format"`
	// Name is that of its mark in the status table.
	Name string `json:"name"`
	// First is the position of its first document.
	First record.Position `json:"first"`
	// SentFrom is the state of its shard's mark before the commit that was to open it.
	SentFrom string    `json:"sentFrom"`
	SentAt   time.Time `json:"sentAt"`
	Pipeline string    `json:"pipeline"`
	// After names parcels that must be drained first, each with all those before it in its backlog.
	After []string `json:"after,omitempty"`
	// AfterDebt says that the debt of the commit that opens it must be paid first, as that may have older updates of its items.
	AfterDebt bool `json:"afterDebt,omitzero"`
	// Documents is gzipped JSON. If that is too large for a message, DocumentsRef says where it lies in the bucket.
	Documents    []byte       `json:"documents,omitzero"`
	DocumentsRef *dlq.DataRef `json:"documentsRef,omitzero"`
}

// ErrNotParcel means that a message was not written by this or an earlier release of Sluice.
var ErrNotParcel = errors.New("not a Sluice parcel")

// Decode reads a message body.
func Decode(body string) (p Parcel, _ error) {
	if err := json.Unmarshal([]byte(body), &p); err != nil {
		return p, fmt.Errorf("%w: %w", ErrNotParcel, err)
	}
	if p.Format > format {
		return p, fmt.Errorf("%w: its format is %d, and this release reads up to %d", ErrNotParcel, p.Format, format)
	}
	if p.Format < oldestFormat || p.Name == "" || !p.First.Valid() || p.Documents == nil && p.DocumentsRef == nil {
		return p, fmt.Errorf("%w: its format, name, position or documents are missing", ErrNotParcel)
	}
	return p, nil
}

// Document is what is left to do of a parked document. Its calls are made, so it needs no transform.
type Document struct {
	Document record.Document
	Job      string
	Writes   []change.Write
	// Unguarded says that its pipeline had guard: false.
	Unguarded bool
	// Applied names its other writes, which succeeded. Missed says that one of those was skipped for a missing item.
	Applied []string
	Missed  bool
	// Identity is its dedupe id, if it has one.
	Identity string
	Label    record.Label
}

// storedDocument is a parked document as it is stored. Its stream and shard are the parcel's.
type storedDocument struct {
	Sequence     string    `json:"sequenceNumber"`
	Index        int       `json:"index"`
	Arrival      time.Time `json:"arrivalTime"`
	PartitionKey string    `json:"partitionKey"`
	Job          string    `json:"job"`
	Line         int       `json:"line,omitzero"`
	// The document's bytes are for its dead letter, should it need one.
	Data      []byte               `json:"data"`
	Parent    []byte               `json:"parent,omitzero"`
	Writes    []change.StoredWrite `json:"writes"`
	Unguarded bool                 `json:"unguarded,omitzero"`
	Applied   []string             `json:"applied,omitempty"`
	Missed    bool                 `json:"missed,omitzero"`
	Identity  []byte               `json:"identity,omitempty"`
	Lane      string               `json:"lane,omitempty"`
	Ordinal   int64                `json:"ordinal,omitzero"`
}

func pack(parked []Document) ([]byte, error) {
	documents := make([]storedDocument, len(parked))
	for i, p := range parked {
		d := p.Document
		documents[i] = storedDocument{
			Sequence: d.Position.Sequence, Index: d.Position.Index, Arrival: d.Position.Arrival,
			PartitionKey: d.PartitionKey, Job: p.Job, Line: d.Line, Data: d.Data, Parent: d.Parent,
			Applied: p.Applied, Missed: p.Missed, Identity: []byte(p.Identity), Lane: p.Label.Lane, Ordinal: p.Label.Ordinal,
			Unguarded: p.Unguarded,
		}
		for _, w := range p.Writes {
			stored, err := w.Stored()
			if err != nil {
				return nil, err
			}
			documents[i].Writes = append(documents[i].Writes, stored)
		}
	}
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // It fails only for an unknown level.
	if err := json.MarshalWrite(zipper, documents, jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, err
	}
	err := zipper.Close()
	return packed.Bytes(), err
}

func unpack(packed []byte, shard record.Position) ([]Document, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	var documents []storedDocument
	if err := json.UnmarshalRead(unzipped, &documents); err != nil {
		return nil, err
	}
	parked := make([]Document, len(documents))
	for i, d := range documents {
		position := shard
		position.Sequence, position.Index, position.Arrival = d.Sequence, d.Index, d.Arrival
		parked[i] = Document{
			Document: record.Document{Position: position, PartitionKey: d.PartitionKey, Data: d.Data, Parent: d.Parent, Line: d.Line},
			Job:      d.Job, Applied: d.Applied, Missed: d.Missed, Unguarded: d.Unguarded,
			Identity: string(d.Identity), Label: record.Label{Lane: d.Lane, Ordinal: d.Ordinal},
		}
		for _, w := range d.Writes {
			next, err := w.Write()
			if err != nil {
				return nil, err
			}
			parked[i].Writes = append(parked[i].Writes, next)
		}
	}
	return parked, nil
}
