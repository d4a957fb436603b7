package format

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

var dmsOperation = field.Path{"metadata", "operation"}

// decodeDMS reads a record that AWS Database Migration Service has put on the stream.
func decodeDMS(message item.Value) (Row, error) {
	r, envelope := Row{Envelope: message}, item.Fields(message)
	operation := item.Text(dmsOperation.Find(message))
	switch {
	case !isDMSRecord(message):
		return r, errors.New("the document is not a record of AWS DMS, which has metadata with a record-type and an operation")
	case operation == "drop-table":
		return r, emptiedError("dropped", "{metadata.operation: drop-table}")
	case operation == "truncate-table" || operation == "truncate":
		return r, emptiedError("truncated", "{metadata.operation: "+operation+"}")
	case item.Text(item.Fields(envelope["metadata"])["record-type"]) != "data":
		return Row{}, ErrNoRow
	case !slices.Contains([]string{"load", "insert", "update", "delete"}, operation):
		return r, field.Errorf(dmsOperation, "is %s, and not load, insert, update or delete", field.Quote(item.String(operation)))
	case item.Fields(envelope["data"]) == nil:
		return r, field.Errorf(field.Path{"data"}, "is %s, and a record of AWS DMS has its row there", field.Quote(envelope["data"]))
	}
	r.Fields, r.At.Fields = envelope["data"], field.Path{"data"}
	switch operation {
	case "delete":
		r.State, r.logged = Deleted, item.Fields(r.Fields)
	case "update":
		image := beforeImageIn(envelope)
		r.logged, r.At.Before = item.Fields(envelope[image]), field.Path{image}
		r.Before = overlay(r.Fields, r.logged)
	}
	return r, nil
}

func isDMSRecord(message item.Value) bool {
	metadata := item.Fields(item.Fields(message)["metadata"])
	return item.Text(metadata["record-type"]) != "" && metadata["operation"] != nil
}

// beforeImageIn finds the image by its shape, because each task gives it a name of its own in BeforeImageSettings.
func beforeImageIn(envelope item.Item) string {
	for _, name := range slices.Sorted(maps.Keys(envelope)) {
		if name != "data" && name != "metadata" && item.Fields(envelope[name]) != nil {
			return name
		}
	}
	return ""
}

// emptiedError is for a source table that has lost all its rows at once. rule matches such a change.
func emptiedError(how, rule string) error {
	return fmt.Errorf("the source table was %s, and Sluice does not empty a table: delete its items yourself; skip_when: %s lets it pass",
		how, rule)
}
