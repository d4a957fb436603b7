package record

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"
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

// Contents is what one Kinesis record contains. There is always at least one document.
type Contents struct {
	Documents []Document
	Label     Label
	// Inflated is the number of bytes that splitting made beyond the record's own, also if the record was then refused.
	Inflated int
}

// Split unwraps a record: KPL aggregates, compression and runs of JSON values, in any nesting.
// If each is not empty, it is the path of an array in every value, whose elements are the documents.
func Split(r Record, each []string) Contents { return (&splitter{each: each}).split(r) }

// SplitRaw opens only a KPL aggregate. Each record in it, or else the record itself, is one document, byte for byte.
func SplitRaw(r Record) Contents { return (&splitter{raw: true}).split(r) }

type splitter struct {
	Contents
	each []string
	raw  bool
	// delimiter is zero unless the records are rows.
	delimiter byte
	// decompressed is the part of Inflated that MaxInflatedBytes limits.
	decompressed int
}

func (s *splitter) split(r Record) Contents {
	whole := Document{Position: r.Position, PartitionKey: r.PartitionKey, Data: r.Data}
	if err := s.unwrapOrKeep(whole, 0); err != nil {
		whole.Job, whole.Err = s.Label.Job, err
		s.Documents = []Document{whole}
		return s.Contents
	}
	for i := range s.Documents {
		s.Documents[i].Position.Index = i
	}
	return s.Contents
}

// unwrapOrKeep adds the documents inside d, or else d itself with the reason. It fails only if the whole record is over a limit.
func (s *splitter) unwrapOrKeep(d Document, depth int) error {
	err := s.unwrap(d, depth)
	if err == nil || errors.Is(err, errTooLarge) || errors.Is(err, errTooManyDocuments) {
		return err
	}
	d.Err = err
	return s.add(d)
}

func (s *splitter) unwrap(d Document, depth int) (err error) {
	compression, compressed := CompressionOf(d.Data)
	switch {
	case d.Err != nil:
		return d.Err
	case depth > maxWrappings:
		return fmt.Errorf("the record is wrapped more than %d times", maxWrappings)
	case bytes.HasPrefix(d.Data, aggregateMagic):
		return s.unwrapAggregate(d, depth)
	case s.raw:
		return s.add(d)
	case s.delimiter != 0 && (!compressed || utf8.Valid(d.Data)): // Words such as HK have zlib's two bytes.
		return s.addRows(d)
	case compressed:
		d.Data, err = s.inflate(compression, d.Data)
		if err != nil {
			return err
		}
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
		s.Label = aggregate.Label
		s.Label.Job, s.Label.Lane = clip(s.Label.Job, maxTagCharacters), clip(s.Label.Lane, maxKeyCharacters)
	}
	for _, inner := range aggregate.Records {
		packed := Document{
			Position:     d.Position,
			PartitionKey: clip(inner.PartitionKey, maxKeyCharacters),
			Data:         inner.Data,
			Job:          s.Label.Job,
			Line:         inner.Line,
		}
		if inner.Refusal != "" {
			packed.Err = errors.New(clip(inner.Refusal, maxTagCharacters))
		}
		if err := s.unwrapOrKeep(packed, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// Kinesis does not limit the keys and tags inside an aggregate. They are cut to these lengths, so that they fit in
// dead letters and in the status table.
const (
	maxKeyCharacters = 256 // Kinesis's own limit
	maxTagCharacters = 1000
)

func clip(text string, characters int) string {
	if len(text) <= characters {
		return text
	}
	for offset := range text {
		characters--
		if characters < 0 {
			return text[:offset]
		}
	}
	return text
}

func (s *splitter) inflate(compression Compression, data []byte) ([]byte, error) {
	inflated, err := compression.inflate(data, MaxInflatedBytes-s.decompressed+1)
	s.decompressed += len(inflated)
	s.Inflated += cap(inflated)
	if s.decompressed > MaxInflatedBytes {
		return nil, errTooLarge
	}
	if err != nil {
		return nil, fmt.Errorf("damaged %s: %w", compression, err)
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
