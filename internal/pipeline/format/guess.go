package format

import (
	"cmp"

	"github.com/sluice/sluice/internal/item"
)

// Guess names the format that a message seems to be in, or JSON if it looks like no other. It may change the message.
func Guess(message item.Value) Format {
	payload := item.Fields(message)["payload"]
	if event := cmp.Or(payload, message); isChangeEvent(item.Fields(event)) {
		return Debezium
	}
	if r, err := DynamoDB.Decode(message); err == nil && len(item.Fields(r.Fields)) > 0 {
		return DynamoDB
	}
	return JSON
}

func isChangeEvent(event item.Item) bool {
	return len(item.Text(event["op"])) == 1 && event["source"] != nil && (event["after"] != nil || event["before"] != nil)
}
