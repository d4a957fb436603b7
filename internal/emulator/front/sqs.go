package front

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/emulator/jsonrpc"
)

type messageBatch struct {
	QueueURL string `json:"QueueUrl"`
	Entries  []messageEntry
}

type messageEntry struct {
	ID          string `json:"Id"`
	MessageBody string
	Others      map[string]jsontext.Value `json:",embed"`
}

type messageFailure struct {
	ID            string `json:"Id"`
	Code, Message string
	SenderFault   bool
}

type messageResults struct {
	Successful []jsontext.Value
	Failed     []messageFailure
}

func (e *exchange) sendMessageBatch(w http.ResponseWriter) {
	const maxEntries, maxBytes = 10, 1 << 20
	var batch messageBatch
	if err := json.Unmarshal(e.Body, &batch); err != nil {
		e.fail(w, "InvalidParameterValue", err.Error())
		return
	}
	var failed []messageFailure
	entries, size := batch.Entries, 0
	batch.Entries = nil
	for i, entry := range entries {
		size += len(entry.MessageBody)
		switch {
		case strings.ContainsFunc(entry.MessageBody, forbiddenInMessage):
			failed = append(failed, messageFailure{entry.ID, "InvalidMessageContents", "the message holds a character that SQS refuses", true})
		case e.entryFails(i):
			failed = append(failed, messageFailure{entry.ID, "InternalError", "a scripted fault", false})
		default:
			batch.Entries = append(batch.Entries, entry)
		}
	}
	var results messageResults
	switch {
	case len(entries) > maxEntries:
		e.fail(w, "TooManyEntriesInBatchRequest", "a batch holds 10 messages")
	case size > maxBytes:
		e.fail(w, "BatchRequestTooLong", "a batch holds 1 MiB")
	case len(failed) == 0:
		e.pass(w)
	case len(batch.Entries) == 0 || relay(e, w, batch, &results):
		results.Failed = append(results.Failed, failed...)
		jsonrpc.Reply(w, http.StatusOK, results)
	}
}

func forbiddenInMessage(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
}
