package format

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

const wholeRowsRemedy = "set the table's REPLICA IDENTITY to FULL in PostgreSQL, or binlog_row_image to FULL in MySQL"

var errNoOldImage = errors.New("the change record has no OldImage; set the view type of its stream or export to NEW_AND_OLD_IMAGES")

// OldRow returns the row that a change replaced or deleted, which is nil for a new row. It fails if either row is missing or
// plainly not whole. needed names the columns that the caller reads.
func (f Format) OldRow(r Row, needed []string) (item.Value, error) {
	switch f {
	case DynamoDB:
		return oldImage(r)
	case Debezium:
		old, err := rowBefore(r, needed)
		if err != nil {
			return nil, fmt.Errorf("%w; %s", err, wholeRowsRemedy)
		}
		return old, nil
	default:
		return nil, nil
	}
}

func oldImage(r Row) (item.Value, error) {
	envelope := item.Fields(r.Envelope)
	old := item.Fields(cmp.Or(envelope["dynamodb"], r.Envelope))["OldImage"]
	if old == nil && (r.State == Deleted || item.Text(envelope["eventName"]) == "MODIFY") {
		return nil, errNoOldImage
	}
	return old, nil
}

func rowBefore(r Row, needed []string) (item.Value, error) {
	event := item.Fields(r.Envelope)
	before, op := item.Fields(event["before"]), item.Text(event["op"])
	switch {
	case r.Unlogged != "":
		return nil, fmt.Errorf("the database did not log the large column %s", r.Unlogged)
	case op != "u" && op != "d":
		return nil, nil
	case before == nil:
		return nil, errors.New("the update has no row in field before")
	}
	// A delete has no new row to compare with, so it is checked only for the columns that the caller reads. Its zeros are suspect:
	// by default PostgreSQL logs only a deleted row's key, and Debezium then gives a zero to each column that cannot be null.
	columns, mayBeUnlogged := needed, isFiller
	if op == "u" {
		// An update's new row shows which columns the table has. Its zeros are values: under that default it has no old row at all.
		columns, mayBeUnlogged = slices.Sorted(maps.Keys(item.Fields(event["after"]))), item.IsNull
	}
	for _, name := range columns {
		if before[name] == nil {
			return nil, fmt.Errorf("the row in field before lacks the column %s", name)
		}
	}
	if isKeyOnly(before, mayBeUnlogged) && slices.ContainsFunc(needed, func(name string) bool { return mayBeUnlogged(before[name]) }) {
		return nil, errors.New("the row in field before has a value in at most one column, as it does when only the key is logged")
	}
	return event["before"], nil
}

// isKeyOnly recognises a key of one column. An event does not say which columns are its key, so a key of several
// cannot be told from a row whose other columns are empty.
func isKeyOnly(row item.Item, mayBeUnlogged func(item.Value) bool) bool {
	filled := 0
	for _, value := range row {
		if !mayBeUnlogged(value) {
			filled++
		}
	}
	return filled <= 1
}

// isFiller recognises what Debezium gives a column that was not logged: null, or its type's zero if it cannot be null.
func isFiller(value item.Value) bool {
	switch v := value.(type) {
	case *types.AttributeValueMemberN:
		return item.Equal(v, item.Number("0"))
	case *types.AttributeValueMemberBOOL:
		return !v.Value
	case *types.AttributeValueMemberS:
		const zeroDecimal = "AA==" // in an event with no schema
		instant, isTime := item.ParseTimestamp(v.Value)
		return v.Value == zeroDecimal || strings.Trim(v.Value, "0.:-") == "" || isTime && instant.Unix() == 0
	default:
		return field.IsBlank(value)
	}
}
