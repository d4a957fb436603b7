package record

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Record is one Kinesis record.
type Record struct {
	Position     Position
	PartitionKey string
	Data         []byte
	// Repacked says that Lambda delivered it as several records with one sequence number. Data is then an aggregate of those.
	Repacked bool `json:"-"`
}

// event is the part of Lambda's Kinesis event that Sluice reads. aws-lambda-go's own type
// truncates arrival times, which leaves half of them a millisecond early.
type event struct {
	Records []eventRecord `json:"Records"`
}

type eventRecord struct {
	Source    string `json:"eventSource"`
	SourceARN string `json:"eventSourceARN"`
	ID        string `json:"eventID"`
	Kinesis   struct {
		PartitionKey string  `json:"partitionKey"`
		Sequence     string  `json:"sequenceNumber"`
		Data         []byte  `json:"data"`
		Arrival      float64 `json:"approximateArrivalTimestamp"`
	} `json:"kinesis"`
}

const kinesisSource = "aws:kinesis"

// ErrNotKinesis means that the function was invoked by something other than a Kinesis mapping.
var ErrNotKinesis = errors.New("the event is not from a Kinesis data stream")

// ParseEvent reads the records of a Lambda event.
func ParseEvent(payload []byte) ([]Record, error) {
	var parsed struct {
		Records  []eventRecord `json:"Records"`
		Firehose string        `json:"deliveryStreamArn"`
	}
	if err := json.Unmarshal(payload, &parsed, jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotKinesis, err)
	}
	if parsed.Firehose != "" {
		return nil, fmt.Errorf("%w: it is from Firehose; map the function to the data stream itself", ErrNotKinesis)
	}
	if parsed.Records == nil {
		return nil, fmt.Errorf("%w: it has no Records list", ErrNotKinesis)
	}
	records := make([]Record, len(parsed.Records))
	for i, raw := range parsed.Records {
		if raw.Source != kinesisSource {
			return nil, fmt.Errorf("%w: record %d has eventSource %q", ErrNotKinesis, i, raw.Source)
		}
		stream, _, _ := strings.Cut(raw.SourceARN, "/consumer/") // Enhanced fan-out may name its consumer.
		shard, _, _ := strings.Cut(raw.ID, ":")
		arrival := time.UnixMilli(int64(math.Round(raw.Kinesis.Arrival * 1000))).UTC()
		position := Position{Stream: stream, Shard: shard, Sequence: raw.Kinesis.Sequence, Arrival: arrival}
		if !position.Valid() {
			return nil, fmt.Errorf("%w: record %d lacks a shard in eventID or a decimal sequenceNumber", ErrNotKinesis, i)
		}
		records[i] = Record{Position: position, PartitionKey: raw.Kinesis.PartitionKey, Data: raw.Kinesis.Data}
	}
	return repack(records), nil
}

// EncodeEvent writes records as Lambda's event source mapping would.
func EncodeEvent(records []Record) ([]byte, error) {
	encoded := event{Records: make([]eventRecord, len(records))}
	for i, r := range records {
		raw := &encoded.Records[i]
		raw.Source, raw.SourceARN, raw.ID = kinesisSource, r.Position.Stream, r.Position.Shard+":"+r.Position.Sequence
		raw.Kinesis.PartitionKey, raw.Kinesis.Sequence, raw.Kinesis.Data = r.PartitionKey, r.Position.Sequence, r.Data
		raw.Kinesis.Arrival = float64(r.Position.Arrival.UnixMilli()) / 1000
	}
	return json.Marshal(encoded)
}
