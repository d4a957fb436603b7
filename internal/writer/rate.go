package writer

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// A write waits for the pipeline's rate by the size of what it sends. DynamoDB charges by the larger of the old item and the
// new, so a small merge into a large item costs more. Only the answer tells how much.

// consumed is what DynamoDB says that a write has cost. It is nil unless it was asked.
type consumed = *types.ConsumedCapacity

// returnConsumed asks only if there is a rate. INDEXES has the table's own units given apart from those of its indexes.
func (w *Writer) returnConsumed() types.ReturnConsumedCapacity {
	if w.rate == nil {
		return ""
	}
	return types.ReturnConsumedCapacityIndexes
}

// chargeRest has later writes wait for what a write has cost beyond the units that it waited for.
func (w *Writer) chargeRest(capacity consumed, err error, kind callKind, waitedFor int) {
	if w.rate == nil {
		return
	}
	cost := 0
	if capacity != nil && capacity.Table != nil {
		cost = int(aws.ToFloat64(capacity.Table.CapacityUnits))
	} else if stored := storedIn(err); stored != nil { // A failed condition costs by its item too, but does not say so.
		cost = kind.units(item.Size(stored))
	}
	if cost > waitedFor {
		w.rate.Charge(cost - waitedFor)
	}
}
