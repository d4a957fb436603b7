package front

import (
	"crypto/rand"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/emulator/jsonrpc"
)

// Event is one that EventBridge has taken.
type Event struct{ EventBusName, Source, DetailType, Detail string }

// OnEvent has receive called, from many goroutines, with the events of every bus. The front keeps no rules.
func (f *Front) OnEvent(receive func(Event)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.onEvent = receive
}

type eventResult struct {
	EventID                 string `json:"EventId,omitempty"`
	ErrorCode, ErrorMessage string `json:",omitempty"`
}

func (e *exchange) putEvents(w http.ResponseWriter) {
	const maxEvents = 10
	var request struct{ Entries []Event }
	if err := json.Unmarshal(e.Body, &request); err != nil || len(request.Entries) == 0 || len(request.Entries) > maxEvents {
		e.fail(w, Validation, "Entries must have 1 to 10 events")
		return
	}
	e.mu.Lock()
	receive := e.onEvent
	e.mu.Unlock()
	var reply struct {
		Entries          []eventResult
		FailedEntryCount int
	}
	for i, event := range request.Entries {
		result := e.judgeEvent(i, event)
		reply.Entries = append(reply.Entries, result)
		if result.ErrorCode != "" {
			reply.FailedEntryCount++
		} else if receive != nil {
			receive(event)
		}
	}
	jsonrpc.Reply(w, http.StatusOK, reply)
}

func (e *exchange) judgeEvent(index int, event Event) eventResult {
	switch detail := jsontext.Value(event.Detail); {
	case e.entryFails(index):
		return eventResult{ErrorCode: "InternalFailure", ErrorMessage: "a scripted fault"}
	case event.Source == "" || event.DetailType == "":
		return eventResult{ErrorCode: "InvalidArgument", ErrorMessage: "Source and DetailType are required"}
	case !detail.IsValid() || detail.Kind() != '{':
		return eventResult{ErrorCode: "MalformedDetail", ErrorMessage: "Detail is malformed"}
	default:
		return eventResult{EventID: rand.Text()}
	}
}
