// Package format takes the row out of a change record or an export's line, in the formats that a pipeline file can name.
package format

import (
	"bytes"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/excerpt"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// Format is how a record carries its documents.
type Format string

// The formats, by their names in the pipeline file.
const (
	JSON     Format = "json"
	DynamoDB Format = "dynamodb"
	Debezium Format = "debezium"
	DMS      Format = "dms"
	CSV      Format = "csv"
	TSV      Format = "tsv"
	Raw      Format = "raw"
)

// Row is what a format finds in a message.
type Row struct {
	// Fields is the document that paths see, and Envelope the message around it.
	Fields, Envelope item.Value
	State            State
	// Version is the time of a DynamoDB change, and otherwise zero.
	Version item.Decimal
	// Before is the row that an update replaced, and otherwise nil. Where LacksOld says so, it has the new row's value.
	Before item.Value
	// Unlogged names the large columns that a Debezium event's row lacks.
	Unlogged []string
	// At is set as far as it is known, also with an error.
	At     Layout
	Format Format

	// logged is the old row as the source has sent it, or nil.
	logged item.Item
	// connector is Debezium's name for the kind of database, if the event has it.
	connector                string
	isFlattened, lacksSchema bool
}

// Layout has the paths from a message to its envelope, its row and its old row. All are empty if the message is the row.
type Layout struct{ Envelope, Fields, Before field.Path }

// Locate notes where in the message the value lies that an error of Decode is about.
func (l Layout) Locate(err error) error {
	if path, found := field.PathIn(err); found {
		return excerpt.At(excerpt.Place{Path: slices.Concat(l.Envelope, path)}, err)
	}
	return err
}

// State says how much of a row a message brings.
type State int

// The states of a row.
const (
	Whole   State = iota
	Partial       // It lacks columns that did not change.
	Deleted
)

// ErrNoRow marks a message that is about no row, such as a heartbeat. It is to be skipped, not refused.
var ErrNoRow = errors.New("the message is about no row")

// Decode finds the row in a parsed message. It changes the message in place.
func (f Format) Decode(message item.Value) (r Row, err error) {
	switch {
	case f == Debezium:
		r, err = decodeDebezium(message)
	case f == DMS:
		r, err = decodeDMS(message)
	case f == DynamoDB && item.Fields(message) != nil:
		r, err = decodeDynamoDB(message)
	default:
		r.Fields = message
	}
	r.Format = f
	return r, err
}

// Delimiter is the character between a row's cells. It is zero for a format that has no cells.
func (f Format) Delimiter() byte {
	switch f {
	case CSV:
		return ','
	case TSV:
		return '\t'
	default:
		return 0
	}
}

// IsTombstone recognises the empty message that Debezium sends after a delete, so that Kafka can forget the key.
func (f Format) IsTombstone(data []byte) bool {
	data = bytes.TrimSpace(data)
	return f == Debezium && (len(data) == 0 || string(data) == "null")
}
