package format

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// addedField matches what Debezium's ExtractNewRecordState adds to a row, with its default prefix.
var addedField = regexp.MustCompile(`^__(?:deleted|op|ts_[mun]s|connector|name|db|schema|table|collection|snapshot|sequence|` +
	`(?:commit_|change_)?(?:lsn|scn)|event_serial_no|txId|xmin|gtid|server_id|file|pos|row|thread|query|ord|(?:source|transaction|dbz)_.*)$`)

// unflatten puts an event back around a row from which Debezium has taken it. The added fields move from the row to the event,
// so that paths find them and no item stores them.
func unflatten(row item.Item) (event item.Item) {
	event, source := item.Item{}, item.Item{}
	for name, value := range row {
		if addedField.MatchString(name) {
			event[name] = value
			delete(row, name)
			if member := strings.TrimPrefix(name[len("__"):], "source_"); member != "op" && member != "deleted" {
				source[member] = value
			}
		}
	}
	// Only __op tells an insert from an update. Without it, assume an update, since the row may already have an item.
	op := cmp.Or(item.Text(event["__op"]), "u")
	if deleted, _ := field.ToBool(event["__deleted"]); deleted != nil && item.Equal(deleted, item.Bool(true)) {
		op = "d"
	}
	event["op"], event["source"], event["before"], event["after"] = item.String(op), item.Object(source), item.Null(), item.Object(row)
	if op == "d" {
		event["before"], event["after"] = event["after"], event["before"]
	}
	return event
}
