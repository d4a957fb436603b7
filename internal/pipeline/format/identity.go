package format

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// unsteadySource has the members of Debezium's source block that can differ when a connector sends a change again.
// PostgreSQL's sequence has the connector's own last commit beside the change's lsn.
var unsteadySource = []string{"version", "snapshot", "sequence", "xmin", "thread", "query"}

var errNoPosition = errors.New("the event's source has no position, such as lsn or pos, so a repeat could not be told from a new change; " +
	"keep the source block whole, or give the pipeline a dedupe")

var errNoDMSPosition = errors.New("the record's metadata has no position, so a repeat could not be told from a new change; " +
	"set the DMS endpoint's IncludeTransactionDetails, or give the pipeline a dedupe")

// Identity is a digest that a change shares with its repeats, and with no other change. Claims store it, so it must not change.
func (f Format) Identity(r Row) (string, error) {
	parts := item.Item{"table": item.Object(f.tableOf(r.Envelope)), "row": r.Fields}
	envelope := item.Fields(r.Envelope)
	switch {
	case f == DynamoDB:
		change := item.Fields(cmp.Or(envelope["dynamodb"], r.Envelope))
		parts["time"], parts["sequence"] = item.Number(r.Version.String()), change["SequenceNumber"]
		parts["kind"], parts["old"] = envelope["eventName"], change["OldImage"]
	case f == DMS:
		metadata := item.Fields(envelope["metadata"])
		parts["kind"] = metadata["operation"]
		if item.Text(parts["kind"]) == "load" {
			break // It goes by its content, as a snapshot's row does.
		}
		if metadata["transaction-record-id"] == nil && metadata["stream-position"] == nil {
			return "", errNoDMSPosition
		}
		for _, name := range []string{"transaction-id", "transaction-record-id", "stream-position"} {
			parts[name] = metadata[name]
		}
	case item.Text(envelope["op"]) == "r":
		// A snapshot that starts again reads its rows at another position, so they go by their content alone.
		parts["kind"] = envelope["op"]
	default:
		position := f.positionOf(envelope["source"])
		if len(position) == 0 {
			return "", errNoPosition
		}
		parts["position"], parts["kind"], parts["old"] = item.Object(position), envelope["op"], envelope["before"]
	}
	maps.DeleteFunc(parts, func(_ string, value item.Value) bool { return value == nil })
	text, err := item.TypedJSON(parts)
	sum := sha256.Sum256(text)
	return "change:" + hex.EncodeToString(sum[:16]), err
}

// positionOf keeps the members of a source block that say where in the database's log a change lies. Each connector has its own.
func (f Format) positionOf(source item.Value) item.Item {
	position := maps.Clone(item.Fields(source))
	maps.DeleteFunc(position, func(name string, value item.Value) bool {
		return item.IsNull(value) || slices.Contains(unsteadySource, name) || f.NamesTable(field.Path{"source", name})
	})
	return position
}

// IsIncrementalSnapshot reports whether a Debezium event is a row that was read while the table's changes went on being sent.
func (r Row) IsIncrementalSnapshot() bool {
	event := item.Fields(r.Envelope)
	return item.Text(event["op"]) == "r" && item.Text(item.Fields(event["source"])["snapshot"]) == "incremental"
}
