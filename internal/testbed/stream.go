package testbed

import (
	"math/big"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/record"
)

// Put puts each payload on the stream, and returns the records as the poller would give them to the worker.
// No limit holds it back, and Reads does not count it. Latency and scripted faults do apply.
func (b *Bed) Put(partitionKey string, payloads ...string) []record.Record {
	b.T.Helper()
	ctx, client := b.T.Context(), emulator.UnmeteredKinesis(b.AWS)
	summary := Must(client.DescribeStreamSummary(ctx, &kinesis.DescribeStreamSummaryInput{StreamName: &b.Stream}))(b.T)
	records := make([]record.Record, len(payloads))
	for i, payload := range payloads {
		request := &kinesis.PutRecordInput{StreamName: &b.Stream, PartitionKey: &partitionKey, Data: []byte(payload)}
		put := Must(client.PutRecord(ctx, request))(b.T)
		position := record.Position{Stream: *summary.StreamDescriptionSummary.StreamARN, Shard: *put.ShardId, Sequence: *put.SequenceNumber}
		records[i] = record.Record{Position: position, PartitionKey: partitionKey, Data: []byte(payload)}
	}
	b.fillArrivals(client, records)
	return records
}

// fillArrivals reads the records back, because a put is not told when its record arrived.
func (b *Bed) fillArrivals(client *kinesis.Client, records []record.Record) {
	b.T.Helper()
	arrivals := map[[2]string]time.Time{} // by shard and sequence number
	for i := range records {
		at := &records[i].Position
		if _, known := arrivals[[2]string{at.Shard, at.Sequence}]; !known {
			from := Must(client.GetShardIterator(b.T.Context(), &kinesis.GetShardIteratorInput{
				StreamName: &b.Stream, ShardId: &at.Shard,
				ShardIteratorType: types.ShardIteratorTypeAtSequenceNumber, StartingSequenceNumber: &at.Sequence,
			}))(b.T)
			for _, r := range Must(client.GetRecords(b.T.Context(), &kinesis.GetRecordsInput{ShardIterator: from.ShardIterator}))(b.T).Records {
				arrivals[[2]string{at.Shard, *r.SequenceNumber}] = r.ApproximateArrivalTimestamp.UTC()
			}
		}
		at.Arrival = arrivals[[2]string{at.Shard, at.Sequence}]
	}
}

// Split closes a shard, and gives half of its hash keys to each of two children. They get the next two ids, lower half first.
func (b *Bed) Split(shardID string) {
	b.T.Helper()
	keys := b.hashKeysOf(shardID)
	first, _ := new(big.Int).SetString(*keys.StartingHashKey, 10)
	last, _ := new(big.Int).SetString(*keys.EndingHashKey, 10)
	middle := new(big.Int).Add(first, last)
	middle.Rsh(middle, 1).Add(middle, big.NewInt(1))
	split := &kinesis.SplitShardInput{StreamName: &b.Stream, ShardToSplit: &shardID, NewStartingHashKey: aws.String(middle.String())}
	Must(kinesis.NewFromConfig(b.AWS).SplitShard(b.T.Context(), split))(b.T)
}

// Merge closes two adjacent shards, and gives their hash keys to one child, which gets the next id.
func (b *Bed) Merge(shardID, adjacentID string) {
	b.T.Helper()
	merge := &kinesis.MergeShardsInput{StreamName: &b.Stream, ShardToMerge: &shardID, AdjacentShardToMerge: &adjacentID}
	Must(kinesis.NewFromConfig(b.AWS).MergeShards(b.T.Context(), merge))(b.T)
}

func (b *Bed) hashKeysOf(shardID string) *types.HashKeyRange {
	b.T.Helper()
	listing := Must(kinesis.NewFromConfig(b.AWS).ListShards(b.T.Context(), &kinesis.ListShardsInput{StreamName: &b.Stream}))(b.T)
	for _, shard := range listing.Shards {
		if *shard.ShardId == shardID {
			return shard.HashKeyRange
		}
	}
	b.T.Fatalf("stream %s has no shard %s", b.Stream, shardID)
	return nil
}
