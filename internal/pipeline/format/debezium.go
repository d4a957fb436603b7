package format

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// decodeDebezium reads a change event, with or without Kafka Connect's envelope of schema and payload.
func decodeDebezium(message item.Value) (Row, error) {
	var (
		schema item.Value
		at     Layout
	)
	if wrapped := item.Fields(message); wrapped["payload"] != nil && wrapped["op"] == nil {
		message, schema, at.Envelope = wrapped["payload"], wrapped["schema"], field.Path{"payload"}
	}
	event := item.Fields(message)
	if item.IsNull(message) || isDebeziumNotice(event) {
		return Row{}, ErrNoRow
	}
	image, r := "after", Row{Envelope: message, At: at}
	switch op := item.Text(event["op"]); op {
	case "c", "r", "u":
	case "d":
		image, r.State = "before", Deleted
	case "t":
		return r, errors.New("the source table was truncated, and Sluice does not empty a table: delete its items yourself")
	default:
		return r, errors.New("the document is not a Debezium change event, which has op (c, r, u or d), before and after; " +
			"flattened events need no format")
	}
	if item.Fields(event[image]) == nil {
		err := field.Errorf(field.Path{image}, "is %s, and a Debezium event of this kind has its row there", field.Quote(event[image]))
		if r.State == Deleted {
			err = fmt.Errorf("%w; %s", err, wholeRowsRemedy)
		}
		return r, err
	}
	for _, name := range []string{"before", "after"} {
		if event[name] != nil {
			decoded, err := decodeConnect(event[name], fieldSchemas(schema)[name], field.Path{name})
			if err != nil {
				return r, err
			}
			event[name] = decoded
		}
	}
	r.Fields = event[image]
	r.At.Fields, r.At.Before = at.Envelope.Child(image), at.Envelope.Child("before")
	columns, before := item.Fields(r.Fields), item.Fields(event["before"])
	for name, value := range columns {
		if !isUnavailable(value) {
			continue
		}
		// The column did not change. A null in the row from before may only mean that it was not logged.
		if earlier := before[name]; earlier != nil && !item.IsNull(earlier) && !isUnavailable(earlier) {
			columns[name] = earlier
		} else {
			delete(columns, name)
			r.State, r.Unlogged = max(r.State, Partial), max(r.Unlogged, name)
		}
	}
	maps.DeleteFunc(before, func(_ string, value item.Value) bool { return isUnavailable(value) })
	return r, nil
}

// isDebeziumNotice recognises a logical decoding message, a schema change, a transaction's boundary and a heartbeat.
func isDebeziumNotice(event item.Item) bool {
	if event["op"] != nil {
		return item.Text(event["op"]) == "m"
	}
	status := item.Text(event["status"])
	return event["source"] != nil && (event["ddl"] != nil || event["tableChanges"] != nil) ||
		(status == "BEGIN" || status == "END") && event["id"] != nil ||
		len(event) == 1 && event["ts_ms"] != nil
}

// unavailable stands for a large column that did not change, and that the database therefore did not log.
const unavailable = "__debezium_unavailable_value"

var (
	unavailableBase64 = base64.StdEncoding.EncodeToString([]byte(unavailable))
	// In an array of UUIDs, Debezium gives the name-based UUID of the placeholder's bytes.
	unavailableTexts = []string{unavailable, unavailableBase64, "b68a35a7-17ad-35b3-af2a-ae46edb4545a"}
)

func isUnavailable(value item.Value) bool {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return slices.Contains(unavailableTexts, v.Value) || v.Value == `{"`+unavailable+`":"`+unavailable+`"}`
	case *types.AttributeValueMemberB:
		return bytes.Equal(v.Value, []byte(unavailable))
	case *types.AttributeValueMemberM:
		return v.Value[unavailable] != nil
	case *types.AttributeValueMemberL:
		if len(v.Value) == 1 {
			return isUnavailable(v.Value[0])
		}
		// In an array of numbers or times, Debezium spells the placeholder out, with one of its bytes in each element.
		return slices.EqualFunc(v.Value, []byte(unavailable), func(element item.Value, letter byte) bool {
			return item.Equal(element, item.Number(fmt.Sprint(letter)))
		})
	default:
		return false
	}
}
