package record

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/item"
)

// addValues adds the JSON values in d. If some lines are broken, the others still become documents.
func (s *splitter) addValues(d Document) error {
	values, err := scanValues(item.TrimBOM(d.Data))
	if err != nil {
		if errors.Is(err, errTooManyDocuments) {
			return err
		}
		if isBinary(d.Data) {
			return describeBinary(d.Data)
		}
		if isJSONLines(d.Data) {
			return s.addLines(d)
		}
		return explain(d.Data, err)
	}
	if len(values) == 1 {
		switch values[0][0] {
		case '{':
			values[0] = d.Data // A lone document keeps every byte of its record, for its dead letter.
		case '[':
		default:
			return explain(d.Data, errors.New("the record is not a JSON object"))
		}
	}
	if !slices.ContainsFunc(values, containsObject) {
		return errors.New("the record is not a JSON object, nor a list of them")
	}
	for _, value := range values {
		if err := s.addValue(d, value); err != nil {
			return err
		}
	}
	return nil
}

func (s *splitter) addLines(d Document) error {
	for line := range bytes.Lines(d.Data) {
		d.Data = bytes.TrimRight(line, "\r\n")
		if len(bytes.TrimSpace(d.Data)) > 0 {
			if err := s.unwrapOrKeep(d, maxWrappings); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *splitter) addValue(d Document, value []byte) error {
	if value[0] != '[' || !containsObject(value) {
		d.Data = value
		return s.addExpanded(d)
	}
	for element := range elements(value) {
		d.Data = element
		if err := s.addExpanded(d); err != nil {
			return err
		}
	}
	return nil
}

func containsObject(value []byte) bool {
	if value[0] != '[' {
		return bytes.HasPrefix(bytes.TrimSpace(item.TrimBOM(value)), []byte("{"))
	}
	for element := range elements(value) {
		if element[0] == '{' {
			return true
		}
	}
	return false
}

// isJSONLines tells broken JSON Lines from one broken document of many lines, whose inner objects
// must not be taken for documents.
func isJSONLines(data []byte) bool {
	whole, lines := 0, 0
	for line := range bytes.Lines(data) {
		line = bytes.TrimRight(item.TrimBOM(line), " \t\r\n")
		if len(line) == 0 {
			continue
		}
		lines++
		if lines > MaxDocuments {
			return false
		}
		if values, err := scanValues(line); err == nil && containsObject(values[0]) {
			whole++
		} else if strings.IndexByte(" \t]}", line[0]) >= 0 || line[len(line)-1] == '[' || string(line) == "{" {
			return false
		}
	}
	return whole > 0 && lines > 1
}

// scanner reads values in place. Bad UTF-8 and repeated names pass here, so that they fail only
// the document that contains them, and not its whole record.
type scanner struct {
	jsontext.Decoder
	data []byte
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(data []byte) *scanner {
	s := scanners.Get().(*scanner)
	s.data = data
	s.Reset(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return s
}

func (s *scanner) next() ([]byte, error) {
	value, err := s.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(s.InputOffset())
	return s.data[end-len(value) : end : end], nil
}

func scanValues(data []byte) ([][]byte, error) {
	s := newScanner(data)
	defer scanners.Put(s)
	var values [][]byte
	for len(values) <= MaxDocuments {
		value, err := s.next()
		switch {
		case err == nil:
			values = append(values, value)
		case !errors.Is(err, io.EOF):
			return nil, item.BadJSON(err)
		case len(values) == 0:
			return nil, errors.New("the record is empty")
		default:
			return values, nil
		}
	}
	return nil, errTooManyDocuments
}

// elements visits the elements of a well-formed array.
func elements(array []byte) func(yield func([]byte) bool) {
	return func(yield func([]byte) bool) {
		s := newScanner(array)
		defer scanners.Put(s)
		if _, err := s.ReadToken(); err != nil {
			return
		}
		for s.PeekKind() != ']' {
			if element, err := s.next(); err != nil || !yield(element) {
				return
			}
		}
	}
}

// explain replaces cause by a better one if data is a known mistake of producers.
func explain(data []byte, cause error) error {
	text := bytes.Trim(item.TrimBOM(data), "\" \r\n")
	if decoded, err := base64.StdEncoding.AppendDecode(nil, text); err == nil {
		values, err := scanValues(item.TrimBOM(decoded))
		_, compressed := CompressionOf(decoded)
		if err == nil && containsObject(values[0]) || compressed || bytes.HasPrefix(decoded, aggregateMagic) {
			return errors.New("the payload was base64-encoded twice: give the SDK the raw bytes, it encodes them itself")
		}
	}
	if bytes.HasPrefix(data, []byte(`"{`)) {
		return errors.New("the record is not a JSON object but a string that holds one: it was JSON-encoded twice")
	}
	if !bytes.ContainsAny(text[:min(len(text), 1)], "{[") && bytes.ContainsAny(text, ",\t") && !bytes.Contains(text, []byte(`{"`)) {
		return errors.New("the record is not JSON but seems to be delimited text, which format: csv or tsv reads")
	}
	return cause
}
