package record

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
)

// Limits of one Kinesis record. A record past them is refused whole.
const (
	MaxInflatedBytes = 16 << 20
	MaxDocuments     = 100_000
	maxWrappings     = 4
)

var (
	errTooLarge         = fmt.Errorf("the record inflates to more than %d MiB", MaxInflatedBytes>>20)
	errTooManyDocuments = fmt.Errorf("the record holds more than %d documents", MaxDocuments)
	gzipMagic           = []byte{0x1F, 0x8B}
)

// Document is one JSON value that may become an item, or bytes that could not be split into such values.
type Document struct {
	Position     Position
	PartitionKey string
	Data         []byte
	// Parent is the object around Data, without the array that `each` took Data from.
	Parent []byte
	// Job and Line are what `sluice send` said about the document.
	Job  string
	Line int
	// Err says why Data could not be split.
	Err error
}

// Contents is what one Kinesis record holds. There is always at least one document.
type Contents struct {
	Documents []Document
	Stamp     Stamp
	// Inflated is the memory that the documents hold on to beyond the record's own bytes.
	Inflated int
}

// Split unwraps a record: KPL aggregates, gzip and runs of JSON values, in any nesting.
// If each is not empty, it is the path of an array in every value, whose elements are the documents.
func Split(r Record, each []string) Contents {
	s := splitter{each: each}
	whole := Document{Position: r.Position, PartitionKey: r.PartitionKey, Data: r.Data}
	if err := s.unwrapOrKeep(whole, 0); err != nil {
		whole.Job, whole.Err = s.Stamp.Job, err
		return Contents{Documents: []Document{whole}, Stamp: s.Stamp}
	}
	for i := range s.Documents {
		s.Documents[i].Position.Index = i
	}
	return s.Contents
}

type splitter struct {
	Contents
	each []string
}

// unwrapOrKeep adds the documents inside d, or else d itself with the reason. It fails only past a limit.
func (s *splitter) unwrapOrKeep(d Document, depth int) error {
	err := s.unwrap(d, depth)
	if err == nil || errors.Is(err, errTooLarge) || errors.Is(err, errTooManyDocuments) {
		return err
	}
	d.Err = err
	return s.add(d)
}

func (s *splitter) unwrap(d Document, depth int) error {
	switch {
	case d.Err != nil:
		return d.Err
	case depth > maxWrappings:
		return fmt.Errorf("the record is wrapped more than %d times", maxWrappings)
	case bytes.HasPrefix(d.Data, aggregateMagic):
		return s.unwrapAggregate(d, depth)
	case bytes.HasPrefix(d.Data, gzipMagic):
		inflated, err := s.inflate(d.Data)
		if err != nil {
			return err
		}
		d.Data = inflated
		return s.unwrap(d, depth+1)
	default:
		return s.addValues(d)
	}
}

func (s *splitter) unwrapAggregate(d Document, depth int) error {
	aggregate, err := DecodeAggregate(d.Data)
	if err != nil {
		return err
	}
	if depth == 0 {
		s.Stamp = aggregate.Stamp
	}
	for _, inner := range aggregate.Records {
		packed := Document{Position: d.Position, PartitionKey: inner.PartitionKey, Data: inner.Data, Job: s.Stamp.Job, Line: inner.Line}
		if inner.Refusal != "" {
			packed.Err = errors.New(inner.Refusal)
		}
		if err := s.unwrapOrKeep(packed, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (s *splitter) inflate(data []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("damaged gzip: %w", err)
	}
	inflated, err := io.ReadAll(io.LimitReader(reader, int64(MaxInflatedBytes-s.Inflated)+1))
	if s.Inflated += len(inflated); s.Inflated > MaxInflatedBytes {
		return nil, errTooLarge
	}
	if err != nil {
		return nil, fmt.Errorf("damaged gzip: %w", err)
	}
	return inflated, nil
}

func (s *splitter) add(d Document) error {
	if len(s.Documents) == MaxDocuments {
		return errTooManyDocuments
	}
	s.Documents = append(s.Documents, d)
	return nil
}
