package producer

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// SharedKey is the partition key of records that give none. One shard keeps them all in order.
const SharedKey = "sluice"

// piece is a part of a line that has one partition key.
type piece struct {
	record.Inner
	documents int
	// object says that Data is one JSON object.
	object bool
}

// size is no less than what the piece adds to an aggregate.
func (p *piece) size() int {
	const framing = 48
	return len(p.Data) + len(p.PartitionKey) + len(p.Refusal) + framing
}

func (p *piece) memory() int64 { return int64(p.size()) + 128 }

// piecesOf splits a line as the worker would, because each of its documents may belong to another shard.
func (s *send) piecesOf(line record.Line) []*piece {
	p := &piece{
		Inner: record.Inner{
			PartitionKey: fitKey(cmp.Or(line.PartitionKey, SharedKey)),
			Data:         line.Data,
			Line:         line.Number,
			Refusal:      line.Refusal,
		},
		documents: 1,
	}
	documents := s.Transform.Split(record.Record{Data: line.Data}).Documents
	first := documents[0]
	switch {
	case line.Refusal != "" || len(documents) == 1 && first.Err != nil && !errors.Is(first.Err, record.ErrNoElements):
		s.result.Malformed++
		return []*piece{p}
	case s.Transform.Traits().Expands:
		p.documents = len(documents)
	case len(documents) > 1:
		var pieces []*piece
		for _, d := range documents {
			pieces = append(pieces, s.piecesOf(record.Line{Number: line.Number, Data: d.Data, PartitionKey: line.PartitionKey})...)
		}
		return pieces
	}
	p.object = s.Plain && jsontext.Value(p.Data).Kind() == '{' && jsontext.Value(p.Data).IsValid()
	if key := s.keyOf(line, first); key != "" {
		p.PartitionKey = fitKey(key)
	} else {
		s.result.Unkeyed += int64(p.documents)
	}
	return []*piece{p}
}

func (s *send) keyOf(line record.Line, d record.Document) string {
	if line.PartitionKey != "" {
		return line.PartitionKey
	}
	if s.PartitionKey != nil {
		if s.Transform.Traits().Expands {
			d.Data = line.Data
		}
		value, _, _ := item.Parse(d.Data) // A record that cannot be read has no key.
		key, _ := item.ScalarText(s.PartitionKey.Find(value))
		return key
	}
	traits := s.Transform.Traits()
	if traits.Expands || traits.Spreads {
		return "" // The line travels whole, and its items have many keys.
	}
	// Ignore the error: Check fails only for a table that it cannot find, and transform.Only finds every table.
	checked, _ := traits.Check(d.Position, []change.Write{s.Transform.MainItem(d)}, transform.Only(transform.Table{Schema: s.Schema}))
	return checked.Key.String()
}

func fitKey(key string) string {
	const maxKeyBytes = 256
	if len(key) <= maxKeyBytes && utf8.ValidString(key) {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// alone is the piece as a Kinesis record of its own, with the job as a field. What cannot take a field
// goes as an aggregate of one, or its failure would not count towards the job.
func (p *piece) alone(job string) []byte {
	if !p.object || bytes.Contains(p.Data, []byte(record.JobField)) {
		return record.Aggregate{Label: record.Label{Job: job}, Records: []record.Inner{p.Inner}}.Encode()
	}
	field, _ := jsontext.AppendQuote([]byte(`{"`+record.JobField+`":`), job) // A job id is valid UTF-8.
	members := bytes.TrimSpace(p.Data[1:])
	if members[0] != '}' {
		field = append(field, ',')
	}
	return slices.Concat(field, members)
}
