package format

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// decodeDebezium reads a change event or a flattened one, with or without Kafka Connect's envelope of schema and payload.
func decodeDebezium(message item.Value) (r Row, err error) {
	var schema item.Value
	if isWrapped(item.Fields(message)) {
		message, schema, r.At.Envelope = item.Fields(message)["payload"], item.Fields(message)["schema"], field.Path{"payload"}
	}
	event, schemas := item.Fields(message), fieldSchemas(schema)
	switch {
	case item.IsNull(message) || isDebeziumNotice(event):
		return Row{}, ErrNoRow
	case event == nil:
		return r, fmt.Errorf("the document is %s, and not a Debezium change event", item.Kind(message))
	case !isChangeEvent(event):
		event, schemas, r.isFlattened = unflatten(event), item.Item{"before": schema, "after": schema}, true
	}
	r.Envelope, r.connector = item.Object(event), item.Text(item.Fields(event["source"])["connector"])
	image, err := r.findImage(event)
	if err != nil {
		return r, err
	}
	r.At.Fields, r.At.Before = r.At.Envelope.Child(image), r.At.Envelope.Child("before")
	if r.isFlattened {
		r.At.Fields = r.At.Envelope
	}
	if err := r.decodeImages(event, schemas); err != nil {
		return r, err
	}
	if item.Fields(event[image]) == nil {
		return r, r.missingImage(image, event[image])
	}
	r.Fields, r.lacksSchema = event[image], item.Fields(schema) == nil && r.connector != mongoDB
	r.dropPlaceholders(item.Fields(event["before"]))
	switch op := item.Text(event["op"]); op {
	case "d":
		r.logged = item.Fields(r.Fields)
	case "u":
		r.logged = item.Fields(event["before"])
		r.Before = r.rowBeforeUpdate()
	}
	return r, nil
}

// The connectors that need more than the others.
const mongoDB, sqlServer = "mongodb", "sqlserver"

// isWrapped tells Kafka Connect's envelope from a flattened row that has a column called payload.
func isWrapped(message item.Item) bool {
	hasNoOthers := len(message) == 1 || len(message) == 2 && message["schema"] != nil
	return message["payload"] != nil && message["op"] == nil && (hasNoOthers || isChangeEvent(item.Fields(message["payload"])))
}

func isChangeEvent(event item.Item) bool {
	hasParts := event["after"] != nil || event["before"] != nil || item.Fields(event["source"]) != nil
	return item.Text(event["op"]) != "" && hasParts && event["__deleted"] == nil
}

// isDebeziumNotice recognises a logical decoding message, a schema change, a transaction's boundary and a heartbeat.
func isDebeziumNotice(event item.Item) bool {
	hasOnly := func(names ...string) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Keys(event)), func(name string) bool { return !slices.Contains(names, name) })
	}
	switch status := item.Text(event["status"]); {
	case event["op"] != nil:
		return item.Text(event["op"]) == "m" && item.Fields(event["message"]) != nil
	case status == "BEGIN" || status == "END":
		isOfTransaction := event["event_count"] != nil || strings.Contains(item.Text(event["id"]), ":")
		return isOfTransaction && hasOnly("status", "id", "ts_ms", "event_count", "data_collections")
	case event["ddl"] != nil || event["tableChanges"] != nil:
		return item.Fields(event["source"]) != nil
	default:
		return len(event) == 1 && event["ts_ms"] != nil
	}
}

// findImage names the event's member that has the document.
func (r *Row) findImage(event item.Item) (string, error) {
	switch item.Text(event["op"]) {
	case "c", "r", "u":
		return "after", nil
	case "d":
		r.State = Deleted
		return "before", nil
	case "t":
		return "", emptiedError("truncated", "{op: t}")
	default:
		return "", field.Errorf(field.Path{"op"}, "is %s, and a Debezium change event has c, r, u or d there", field.Quote(event["op"]))
	}
}

func (r *Row) decodeImages(event, schemas item.Item) (err error) {
	for _, name := range []string{"before", "after"} {
		at, decoded := field.Path{name}, event[name]
		if r.isFlattened {
			at = nil
		}
		switch {
		case decoded == nil:
			continue
		case item.Text(decoded) != "":
			r.connector = mongoDB
			decoded, err = decodeMongoDB(decoded, at)
		default:
			decoded, err = connect{fromSQLServer: r.connector == sqlServer}.decode(decoded, schemas[name], at)
		}
		if err != nil {
			return err
		}
		event[name] = decoded
	}
	return nil
}

func (r *Row) missingImage(image string, found item.Value) error {
	err := field.Errorf(field.Path{image}, "is %s, and a Debezium event of this kind has its row there", field.Quote(found))
	switch {
	case r.State == Deleted:
		return fmt.Errorf("%w; %s", err, r.Remedy())
	case r.connector == mongoDB:
		return fmt.Errorf("%w; set the MongoDB connector's capture.mode to change_streams_update_full", err)
	default:
		return err
	}
}

// dropPlaceholders takes out of both rows what stands for a large column that the database has not logged.
func (r *Row) dropPlaceholders(before item.Item) {
	columns := item.Fields(r.Fields)
	for name, value := range columns {
		if !isUnavailable(value) {
			continue
		}
		// The column did not change. A null in the row from before may only mean that it was not logged.
		if earlier := before[name]; earlier != nil && !item.IsNull(earlier) && !isUnavailable(earlier) {
			columns[name] = earlier
		} else {
			delete(columns, name)
			r.State, r.Unlogged = max(r.State, Partial), append(r.Unlogged, name)
		}
	}
	slices.Sort(r.Unlogged)
	maps.DeleteFunc(before, func(_ string, value item.Value) bool { return isUnavailable(value) })
}

// rowBeforeUpdate takes the columns that were not logged to be unchanged.
func (r *Row) rowBeforeUpdate() item.Value {
	if r.connector == mongoDB && r.logged != nil {
		return item.Object(maps.Clone(r.logged))
	}
	logged := maps.Clone(r.logged)
	if isKeyOnly(logged, item.IsNull) {
		maps.DeleteFunc(logged, func(_ string, value item.Value) bool { return item.IsNull(value) })
	}
	return overlay(r.Fields, logged)
}
