package deployment

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/stream"
)

// wholeRecord reads from the stream a record that Lambda may have delivered in parts. If it has expired, the part is all there is.
func (d *Deployment) wholeRecord(ctx context.Context, part record.Record) (record.Record, error) {
	from, err := stream.Open(ctx, kinesis.NewFromConfig(d.AWS), part.Position.Stream, 0)
	var whole *record.Record
	if err == nil {
		whole, err = from.RecordAt(ctx, part.Position)
	}
	if err != nil {
		return part, fmt.Errorf("reading a record again that Lambda may have split over two batches: %w", err)
	}
	if whole != nil {
		part.Data, part.PartitionKey = record.AsUnpacked(*whole, part).Data, whole.PartitionKey
	}
	return part, nil
}
