// Command raw is a worker for Protobuf records from a producer that uses Confluent's schema registry.
package main

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/sluice/sluice"
)

// headerBytes is the size of the registry's header: a zero, the schema's id in 4 bytes, and a zero that means its first message type.
const headerBytes = 6

func transform(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	if len(doc.Data) < headerBytes || doc.Data[0] != 0 || doc.Data[headerBytes-1] != 0 {
		return nil, errors.New("the record lacks the schema registry's header")
	}
	var reading structpb.Struct // Your own generated message goes here.
	if err := proto.Unmarshal(doc.Data[headerBytes:], &reading); err != nil {
		return nil, err
	}
	return []sluice.Write{sluice.Put(reading.AsMap())}, nil
}

func main() { sluice.Start(transform) }
