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

// Remedy says how to make the row's source send whole old rows.
func (r Row) Remedy() string {
	const inSQL = "set the table's REPLICA IDENTITY to FULL in PostgreSQL, or binlog_row_image to FULL in MySQL"
	switch {
	case r.Format == DynamoDB:
		return "set the view type of its stream or export to NEW_AND_OLD_IMAGES"
	case r.Format == DMS:
		return "enable the DMS task's BeforeImageSettings with ColumnFilter all, and its endpoint's IncludeNullAndEmpty, and " + inSQL
	case r.isFlattened && r.State != Deleted:
		return "a flattened event has no old row, so send whole events, without ExtractNewRecordState, and " + inSQL
	case r.connector == mongoDB:
		return "enable changeStreamPreAndPostImages on the MongoDB collection, " +
			"and set the connector's capture.mode to change_streams_update_full_with_pre_image"
	case r.connector == "oracle":
		return "give the Oracle table SUPPLEMENTAL LOG DATA (ALL) COLUMNS"
	default:
		return inSQL
	}
}

// overlay is a new row with the logged columns of the old one in place of its own.
func overlay(row item.Value, logged item.Item) item.Value {
	columns := maps.Clone(item.Fields(row))
	if columns != nil {
		maps.Copy(columns, logged)
	}
	return item.Object(columns)
}

// HasOld reports whether the change brings any of its old row.
func (r Row) HasOld() bool { return r.logged != nil }

// LacksOld reports whether an update or a delete does not say what a column had before it.
func (r Row) LacksOld(column string) bool {
	value, isDelete := r.logged[column], r.State == Deleted
	switch {
	case r.Before == nil && !isDelete:
		return false
	case r.Format == DynamoDB:
		change := item.Fields(cmp.Or(item.Fields(r.Envelope)["dynamodb"], r.Envelope))
		return r.logged == nil && item.Fields(change["Keys"])[column] == nil
	case r.connector == mongoDB:
		return r.logged == nil && column != "_id"
	case r.Format == DMS, isDelete && value == nil: // DMS leaves out a null just as it does a column that was not logged.
		return value == nil
	case isDelete:
		return isFiller(value) && isKeyOnly(r.logged, isFiller)
	case value == nil: // The new row shows which columns the table has.
		return item.Fields(r.Fields)[column] != nil || slices.Contains(r.Unlogged, column)
	default:
		return item.IsNull(value) && isKeyOnly(r.logged, item.IsNull)
	}
}

// FilledColumns names the columns of a Debezium old row that have more than a filler. It is empty for other sources, which leave
// out a column that they do not know.
func (r Row) FilledColumns() (filled []string) {
	for name, value := range r.logged {
		if r.Format == Debezium && r.connector != mongoDB && !isFiller(value) {
			filled = append(filled, name)
		}
	}
	return filled
}

// OldRow returns the row that a change replaced or deleted, which is nil for a new row. It fails if either row is missing or
// plainly not whole. needed names the columns that the caller reads.
func (r Row) OldRow(needed []string) (item.Value, error) {
	if err := r.checkWhole(needed); err != nil {
		return nil, fmt.Errorf("%w; %s", err, r.Remedy())
	}
	if r.logged == nil {
		return nil, nil
	}
	return item.Object(r.logged), nil
}

func (r Row) checkWhole(needed []string) error {
	oldRow := "the row in field " + r.At.Before[max(len(r.At.Before)-1, 0):].String()
	if r.Format == DMS && r.State == Deleted {
		oldRow = "the deleted row"
	}
	switch {
	case len(r.Unlogged) > 0:
		return fmt.Errorf("the database did not log the large column %s", r.Unlogged[0])
	case r.Before == nil && r.State != Deleted:
		return nil
	case r.logged == nil && r.Format == DynamoDB:
		return errors.New("the change record has no OldImage")
	case r.logged == nil && r.Format == DMS:
		return errors.New("the update has no before image")
	case r.logged == nil:
		return errors.New("the update has no row in field before")
	}
	// A delete has no new row to compare with, so it is checked only for the columns that the caller reads.
	columns := needed
	if r.State != Deleted && r.Format == Debezium {
		columns = slices.Sorted(maps.Keys(item.Fields(r.Fields)))
	}
	for _, name := range columns {
		if r.logged[name] == nil && r.LacksOld(name) {
			return fmt.Errorf("%s lacks the column %s", oldRow, name)
		}
	}
	if slices.ContainsFunc(needed, r.LacksOld) {
		return fmt.Errorf("%s has a value in at most one column, as it does when only the key is logged", oldRow)
	}
	return nil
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

// isFiller recognises what Debezium gives a column of a deleted row that was not logged: null, or its type's zero if it cannot
// be null. An update's zeros are values, because PostgreSQL by default sends no old row at all with an update.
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
