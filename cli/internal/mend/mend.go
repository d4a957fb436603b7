// Package mend takes a spreadsheet's failed rows back to a spreadsheet, and reads them again once corrected.
package mend

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/cli/internal/input"
	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
)

// The columns that follow the user's own. They are a stored format: see docs/formats.md.
const rowColumn, errorColumn, letterColumn, needsChangeColumn = "_sluiceRow", "_sluiceError", input.LetterColumn, "_sluiceNeedsChange"

// ownColumns has them in their order. A new one goes last, because a program may find the others by their place.
var ownColumns = []string{rowColumn, errorColumn, letterColumn, needsChangeColumn}

// Writer writes dead letters as the rows that they came from.
type Writer struct {
	Out   io.Writer
	Sheet jobstatus.Sheet
	rows  *csv.Writer
}

// Write writes one letter, and before the first the header. It fails with redrive.ErrLeftOut for a letter
// that is not a row of the sheet.
func (w *Writer) Write(letter dlq.Letter) error {
	cells, ok := w.cellsOf(letter)
	if !ok {
		return fmt.Errorf("%w: it is not a row of the job's spreadsheet, so export it without --format csv", redrive.ErrLeftOut)
	}
	if w.rows == nil {
		w.rows = csv.NewWriter(w.Out)
		w.rows.Comma, _ = utf8.DecodeRuneInString(w.Sheet.Delimiter)
		// Without a byte order mark, Excel does not take the file for UTF-8.
		if _, err := io.WriteString(w.Out, "\uFEFF"); err != nil {
			return err
		}
		if err := w.write(slices.Concat(w.Sheet.Columns, ownColumns)); err != nil {
			return err
		}
	}
	number, why, needsChange := strconv.Itoa(letter.Source.Line), letter.Error, "no"
	if report.NeedsChange(letter.Reason, letter.Error) {
		needsChange = "yes"
	}
	letter.Data, letter.DataRef, letter.Error = []byte{}, nil, ""
	body, err := letter.Encode()
	if err != nil {
		return err
	}
	// Cells that had no column stay without one, so that the row is refused again until they are dealt with.
	return w.write(slices.Insert(cells, len(w.Sheet.Columns), number, why, base64.RawURLEncoding.EncodeToString([]byte(body)), needsChange))
}

func (w *Writer) write(cells []string) error {
	for i, cell := range cells {
		cells[i] = protect(cell, w.rows.Comma)
	}
	return w.rows.WriteAll([][]string{cells})
}

// cellsOf gives at least a cell for each column.
func (w *Writer) cellsOf(letter dlq.Letter) (_ []string, ok bool) {
	cells := make([]string, len(w.Sheet.Columns))
	if text, refused := bytes.CutPrefix(letter.Data, []byte(input.RefusedRow+",")); refused {
		found, err := csv.NewReader(bytes.NewReader(text)).Read()
		return append(found, cells[min(len(found), len(cells)):]...), err == nil && len(found) >= len(cells)
	}
	var fields map[string]string
	if json.Unmarshal(letter.Data, &fields) != nil || letter.Parent != nil {
		return nil, false
	}
	delete(fields, record.JobField)
	for i, column := range w.Sheet.Columns {
		cells[i] = fields[column]
		delete(fields, column)
	}
	return cells, len(fields) == 0
}

// Letters reads corrected rows as the lines that a JSON export would have. Other files pass as they are.
func Letters(file input.File) (record.Lines, error) {
	if file.Sheet == nil {
		return file.Lines, nil
	}
	if !slices.Contains(file.Sheet.Columns, letterColumn) {
		return nil, fmt.Errorf("the table has no column %s: "+
			"correct the file that sluice dlq export --format csv writes, and keep that column", letterColumn)
	}
	return func(yield func(record.Line, error) bool) {
		for line, err := range file.Lines {
			if err == nil && line.Refusal == "" {
				var unusable error
				line.Data, unusable = letterOf(line.Data, file.Sheet.Columns)
				if unusable != nil {
					line.Refusal = unusable.Error()
				}
			}
			if !yield(line, err) {
				return
			}
		}
	}, nil
}

func letterOf(row []byte, columns []string) ([]byte, error) {
	var fields map[string]string
	if err := json.Unmarshal(row, &fields); err != nil {
		return nil, err
	}
	body, err := base64.RawURLEncoding.DecodeString(strings.TrimSpace(fields[letterColumn]))
	letter, notLetter := dlq.Decode(body)
	if err != nil || notLetter != nil {
		return nil, errors.New("its cell in the column " + letterColumn + " is missing or changed; a new row must be sent with sluice send")
	}
	var members [][]byte
	for _, column := range columns {
		if cell := unprotect(fields[column]); cell != "" && !slices.Contains(ownColumns, column) {
			if input.IsStillBad(cell, fields[errorColumn]) {
				return nil, fmt.Errorf("its cell in the column %s still has the error %s: correct or clear it", column, cell)
			}
			name, nameErr := jsontext.AppendQuote(nil, unprotect(column))
			member, cellErr := jsontext.AppendQuote(append(name, ':'), cell)
			if nameErr != nil || cellErr != nil {
				return nil, fmt.Errorf("its cell in the column %s has escape codes for bytes that are not UTF-8: "+
					"type the right characters in their place", column)
			}
			members = append(members, member)
		}
	}
	letter.Data = fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
	return letter.Editable()
}
