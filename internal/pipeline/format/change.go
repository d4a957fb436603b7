package format

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// layout says where a format's change records have what.
type layout struct {
	// rows are the places of the new row, the usual one first.
	rows []field.Path
	// table has the fields that name the source table, and so are the same in every change of a row.
	table []field.Path
	// change has the fields that are known to differ from one change of a row to the next.
	change []field.Path
	// kind has the fields that tell an insert, an update and a delete apart. A row's place does too, by being empty.
	kind []field.Path
	// withRow and withoutRow have a bare message for each kind of change that leaves a row, and for each that does not.
	// An insert is the first of one, and a delete the first of the other.
	withRow, withoutRow []item.Value
}

var layouts = map[Format]layout{
	Debezium: {
		rows: paths("after"),
		table: paths("source.connector", "source.name", "source.db", "source.schema", "source.table", "source.collection",
			"__connector", "__name", "__db", "__schema", "__table", "__collection"),
		change: paths("op", "__op", "__deleted", "before", "ts_ms", "ts_us", "ts_ns", "source.ts_ms", "source.ts_us", "source.ts_ns",
			"source.snapshot", "source.lsn", "source.txId", "source.sequence", "source.file", "source.pos", "source.gtid", "source.scn"),
		kind:       paths("op"),
		withRow:    messages(`{"op":%q,"after":{}}`, "c", "r", "u"),
		withoutRow: messages(`{"op":%q,"after":null}`, "d", "t"),
	},
	DMS: {
		rows:  paths("data"),
		table: paths("metadata.schema-name", "metadata.table-name", "metadata.record-type", "metadata.partition-key-type"),
		change: paths("before-image", "metadata.operation", "metadata.timestamp", "metadata.commit-timestamp", "metadata.stream-position",
			"metadata.transaction-id", "metadata.transaction-record-id"),
		kind:       paths("metadata.operation"),
		withRow:    messages(`{"metadata":{"operation":%q},"data":{}}`, "insert", "load", "update"),
		withoutRow: messages(`{"metadata":{"operation":%q},"data":{}}`, "delete"),
	},
	DynamoDB: {
		rows:  paths("dynamodb.NewImage", "NewImage"),
		table: paths("tableName", "awsRegion", "eventSource", "eventSourceARN", "dynamodb.Keys", "Keys"),
		change: paths("eventName", "eventID", "userIdentity", "OldImage", "dynamodb.OldImage", "dynamodb.ApproximateCreationDateTime",
			"dynamodb.SequenceNumber", "dynamodb.SizeBytes", "Metadata.WriteTimestampMicros"),
		kind:    paths("eventName", "userIdentity"),
		withRow: messages(`{"eventName":%q,"userIdentity":null,"dynamodb":{"NewImage":{}},"NewImage":{}}`, "INSERT", "MODIFY"),
		// Only a delete by the table's time to live has a userIdentity.
		withoutRow: messages(`{"eventName":"REMOVE","userIdentity":%s}`, "null", `{"type":"Service","principalId":"dynamodb.amazonaws.com"}`),
	},
}

func paths(texts ...string) (parsed []field.Path) {
	for _, text := range texts {
		parsed = append(parsed, strings.Split(text, "."))
	}
	return parsed
}

func messages(pattern string, kinds ...string) (parsed []item.Value) {
	for _, kind := range kinds {
		message, _, _ := item.Parse(fmt.Appendf(nil, pattern, kind))
		parsed = append(parsed, message)
	}
	return parsed
}

func leadsInto(path field.Path, places []field.Path) bool {
	return slices.ContainsFunc(places, func(place field.Path) bool {
		_, found := path.Below(place)
		return found
	})
}

// HasChanges reports whether the format carries a database's inserts, updates and deletes.
func (f Format) HasChanges() bool { return f == Debezium || f == DMS || f == DynamoDB }

// NamesTable reports whether a path leads to a field of the change record that is the same in every change of a row.
func (f Format) NamesTable(path field.Path) bool { return leadsInto(path, layouts[f].table) }

// IsAboutChange reports whether a path is known to lead to a field that differs from one change of a row to the next.
func (f Format) IsAboutChange(path field.Path) bool { return leadsInto(path, layouts[f].change) }

// Defines reports whether a path leads to a field that the format is known to put around the row.
func (f Format) Defines(path field.Path) bool { return f.NamesTable(path) || f.IsAboutChange(path) }

// TellsKind reports whether the field at a path depends only on the kind of change.
func (f Format) TellsKind(path field.Path) bool {
	isRow := slices.ContainsFunc(layouts[f].rows, func(row field.Path) bool { return slices.Equal(row, path) })
	return isRow || leadsInto(path, layouts[f].kind)
}

// KindsWithRow has a message for each kind of change that leaves a row. It has only the fields that tell its kind.
func (f Format) KindsWithRow() []item.Value { return layouts[f].withRow }

// KindsWithoutRow is like KindsWithRow, for the other kinds.
func (f Format) KindsWithoutRow() []item.Value { return layouts[f].withoutRow }

// FromMessage lengthens a path that starts at the new row to start at its change record. The format must have changes.
func (f Format) FromMessage(path field.Path) field.Path {
	return slices.Concat(layouts[f].rows[0], path)
}

// InRow shortens a path that leads from a message into its row, such as after.id, to start at the row. Others stay as they are.
func (f Format) InRow(path field.Path) field.Path {
	for _, row := range layouts[f].rows {
		if rest, found := path.Below(row); found {
			return rest
		}
	}
	return path
}

// WithRow returns a copy of a message that has other fields for its new row.
func (f Format) WithRow(message, fields item.Value) item.Value {
	copied := maps.Clone(item.Fields(message))
	for _, row := range layouts[f].rows {
		if row.Find(message) != nil {
			row.Graft(copied, fields)
		}
	}
	return item.Object(copied)
}

// Around returns a message that has fields for its new row, and of envelope only what names the source table.
func (f Format) Around(fields, envelope item.Value) item.Value {
	message := f.tableOf(envelope)
	for _, row := range layouts[f].rows {
		row.Graft(message, fields)
	}
	return item.Object(message)
}

func (f Format) tableOf(envelope item.Value) item.Item {
	table := item.Item{}
	for _, path := range layouts[f].table {
		path.Graft(table, path.Find(envelope))
	}
	return table
}
