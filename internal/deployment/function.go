package deployment

import (
	"context"
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/announce"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/record"
)

// Function is the Lambda function: it gives each event to the part that serves its source.
type Function struct {
	Consumer *consumer.Consumer
	// announcer is nil without an event bus.
	announcer *announce.Announcer
}

// Function returns one instance of the function.
func (d *Deployment) Function(log *slog.Logger) (*Function, error) {
	worker, err := d.Consumer(log)
	if err != nil {
		return nil, err
	}
	f := &Function{Consumer: worker}
	if d.EventBus != "" {
		bus := announce.Bus{Client: eventbridge.NewFromConfig(d.AWS), Name: d.EventBus, Retry: d.Pipeline.Retry}
		f.announcer = &announce.Announcer{Status: d.Status(), Bus: bus, Table: d.Table, Log: log}
	}
	return f, nil
}

// Invoke takes the event as bytes, which spares a 6 MB batch two passes and a copy.
func (f *Function) Invoke(ctx context.Context, event []byte) ([]byte, error) {
	switch source := sourceOf(event); {
	case source == announce.StreamSource && f.announcer != nil:
		return encode(f.announcer.Handle(ctx, event))
	case source == "aws:sqs":
		return encode(f.Consumer.HandleParcels(ctx, event))
	default: // The consumer says what is wrong with an event that is not from Kinesis.
		return encode(f.Consumer.Handle(ctx, event))
	}
}

func encode[Response any](response Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(response)
}

// sourceOf is empty for an event that has no record, or is damaged.
func sourceOf(event []byte) string {
	var first struct {
		Source string `json:"eventSource"`
	}
	_ = json.Unmarshal(record.FirstOf(event), &first, jsontext.AllowInvalidUTF8(true)) // Whoever handles the event reports its damage.
	return first.Source
}
