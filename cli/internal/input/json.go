package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/record"
)

var (
	opensValues = regexp.MustCompile(`^\s*(?:\[[ \t]*[{\]\r\n]|\{[ \t]*[\r\n])`)
	holdsRecord = regexp.MustCompile(`(?m)^\s*(?:\[\s*)?\{`)
	delimited   = regexp.MustCompile(`(?m)^\s*[^\s\[][^\n]*[,;\t|]`)
	tableName   = regexp.MustCompile(`(?i)\.(?:csv|tsv|tab)(?:\.(?:gz|zst|zz|zlib))?$`)
)

// layout is how the records of a text are found.
type layout int

const (
	byLine layout = iota
	byBrackets
	byRow
)

// layoutOf looks at the start of a text, and copies what it reads to start.
func layoutOf(name string, text io.Reader, start *bytes.Buffer) (layout, error) {
	head := io.TeeReader(io.LimitReader(text, record.MaxLineBytes), start)
	decoder := jsontext.NewDecoder(head, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	first, err := decoder.ReadValue()
	if opensValues.Match(start.Bytes()) {
		return byBrackets, nil
	}
	if err == nil && first.Kind() == '{' {
		// Objects back to back, as Firehose stores them, or cut out of an array with their commas.
		following, _ := bufio.NewReader(io.MultiReader(bytes.NewReader(decoder.UnreadBuffer()), head)).Peek(2)
		if bytes.ContainsAny(first, "\r\n") || len(following) > 0 && (following[0] == ',' || !bytes.Contains(following, []byte("\n"))) {
			return byBrackets, nil
		}
		return byLine, nil
	}
	if _, err := io.Copy(io.Discard, head); err != nil {
		return byLine, err
	}
	const sample = 1024
	switch seen := start.Bytes(); {
	case bytes.IndexByte(seen[:min(len(seen), sample)], 0) >= 0:
		return byLine, errors.New("it is not UTF-8 text: save it as JSON Lines, CSV or .xlsx, or name its encoding, as in --encoding utf-16le")
	case len(bytes.TrimSpace(seen)) == 0, holdsRecord.Match(seen) && !tableName.MatchString(name):
		return byLine, nil
	case tableName.MatchString(name), delimited.Match(seen):
		return byRow, nil
	default:
		return byLine, errors.New("it contains no JSON objects and no table: " +
			"Sluice reads JSON Lines, a JSON array, CSV, TSV and .xlsx; for CSV of one column, give --delimiter ,")
	}
}

func readJSON(text io.Reader, found layout, limit int) record.Lines {
	s := &scanner{Reader: bufio.NewReaderSize(text, bufferBytes), limit: limit, line: 1}
	next := s.nextLine
	if found == byBrackets {
		next = s.nextValue
	}
	return func(yield func(record.Line, error) bool) {
		for {
			line, err := next()
			if err != nil && !errors.Is(err, io.EOF) {
				yield(record.Line{}, fmt.Errorf("reading line %d: %w", s.line, err))
				return
			}
			if line.Data != nil && !yield(line, nil) || err != nil {
				return
			}
		}
	}
}
