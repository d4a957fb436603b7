package input

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/record"
)

// Records opens a file for a pipeline. If the pipeline reads bytes or rows itself, it gets them as the file has them, so that a
// file gives the same result as the stream.
type Records struct {
	Options
	Format format.Format
	// Base64 says that each line is one record, in base64.
	Base64 bool
}

// Open is like that of Options.
func (r Records) Open(name string, file io.Reader, limit int) (File, error) {
	content := bufio.NewReaderSize(file, bufferBytes)
	start, _ := content.Peek(bufferBytes) // An error comes again, when the records are read.
	delimiter, isTable := r.Format.Delimiter(), r.describeRows() || r.Sheet != "" || r.Encoding != "" || len(r.DecimalComma) > 0
	isWorkbook := bytes.HasPrefix(start, []byte(zipMagic))
	switch {
	case r.Base64 && isTable:
		return File{}, errors.New("--base64 cannot go with the flags that describe a table or an encoding")
	case r.Base64:
		return File{Lines: decodeLines(rowsIn(inflate(content), '\t', base64.StdEncoding.EncodedLen(limit)))}, nil
	case delimiter != 0 && (isTable || isWorkbook):
		return File{}, fmt.Errorf("the pipeline has format: %s, so it reads UTF-8 text by its own columns: "+
			"give no workbook, and no flag that describes a table or an encoding", r.Format)
	case delimiter != 0:
		return File{Lines: rowsIn(inflate(content), delimiter, limit)}, nil
	case r.Format == format.Raw && !isTable && !isWorkbook && !isText(start):
		return wholeFile(content, limit)
	default:
		opened, err := r.Options.Open(name, content, limit)
		if opened.Sheet != nil && slices.Contains(opened.Sheet.Columns, LetterColumn) {
			opened.Warnings = append(opened.Warnings, isExport)
		}
		return opened, err
	}
}

// LetterColumn is the column of an export that has each row's dead letter.
const LetterColumn = "_sluiceLetter"

const isExport = "the file is an export of dead letters, so give it to sluice redrive --from: " +
	"that removes the apostrophes that the export put before some cells, and counts the rows in their own job"

// isText judges a file by its start, which may be compressed, and may end within a character.
func isText(start []byte) bool {
	text, _ := io.ReadAll(io.LimitReader(inflate(bufio.NewReader(bytes.NewReader(start))), bufferBytes)) // A cut stream ends in an error.
	if len(text) == bufferBytes {
		text = bytes.TrimRightFunc(text, func(r rune) bool { return r == utf8.RuneError })
	}
	isControl := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }
	return (len(text) > 0 || len(start) == 0) && utf8.Valid(text) && !bytes.ContainsFunc(text, isControl)
}

func wholeFile(file io.Reader, limit int) (File, error) {
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return File{}, fmt.Errorf("a binary file is one record, which may have %d bytes; "+
			"for several records, give --base64 and a line of base64 for each", limit)
	}
	return File{Lines: record.LinesOf([]record.Line{{Number: 1, Data: data}})}, err
}

// rowsIn gives each row as a record, numbered as a spreadsheet shows it.
func rowsIn(text io.Reader, delimiter byte, limit int) record.Lines {
	rows := bufio.NewScanner(text)
	rows.Buffer(nil, limit+len("\r\n"))
	rows.Split(func(data []byte, atEnd bool) (int, []byte, error) {
		length, hasEnd := record.RowLength(data, delimiter)
		if length == 0 || !hasEnd && !atEnd {
			return 0, nil, nil
		}
		return length, data[:length], nil
	})
	return func(yield func(record.Line, error) bool) {
		number := 1
		for ; rows.Scan(); number++ {
			row := bytes.TrimRight(item.TrimBOM(rows.Bytes()), "\r\n")
			if len(row) > 0 && !yield(record.Line{Number: number, Data: bytes.Clone(row)}, nil) {
				return
			}
		}
		if errors.Is(rows.Err(), bufio.ErrTooLong) {
			yield(record.Line{}, fmt.Errorf("line %d is over the limit of %d bytes", number, limit))
		} else if rows.Err() != nil {
			yield(record.Line{}, fmt.Errorf("reading line %d: %w", number, rows.Err()))
		}
	}
}

func decodeLines(lines record.Lines) record.Lines {
	return func(yield func(record.Line, error) bool) {
		for line, err := range lines {
			if decoded, notBase64 := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(line.Data)); notBase64 != nil {
				line.Refusal = "the line is not base64"
			} else {
				line.Data = decoded
			}
			if !yield(line, err) {
				return
			}
		}
	}
}
