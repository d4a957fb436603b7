package emulator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/preload"
)

// Preload stores the items that a deployment's tables start with. Call it before limits or faults are set: it does not retry.
func Preload(ctx context.Context, d *deployment.Deployment, tables preload.Tables) error {
	const itemsPerCall = 25
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		table := cmp.Or(name, d.Table)
		schema, err := apply.Describe(ctx, d.DynamoDB, table, d.Pipeline.Retry)
		if err != nil {
			return err
		}
		items, err := preload.Conform(tables[name], schema)
		if err != nil {
			return err
		}
		var puts []types.WriteRequest
		for _, attributes := range items {
			puts = append(puts, types.WriteRequest{PutRequest: &types.PutRequest{Item: attributes}})
		}
		for some := range slices.Chunk(puts, itemsPerCall) {
			batch := &dynamodb.BatchWriteItemInput{RequestItems: map[string][]types.WriteRequest{table: some}}
			if _, err := d.DynamoDB.BatchWriteItem(ctx, batch); err != nil {
				return fmt.Errorf("storing the items that table %s starts with: %w", table, err)
			}
		}
	}
	return nil
}
