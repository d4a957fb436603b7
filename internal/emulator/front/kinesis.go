package front

import (
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/internal/emulator/jsonrpc"
	"github.com/sluice/sluice/internal/emulator/stream"
)

// What a shard takes in a second.
const (
	ShardBytes   = 1_000_000
	shardRecords = 1_000
)

type recordBatch struct {
	stream.Address
	Records []recordEntry
}

type recordEntry struct {
	Data            []byte
	PartitionKey    string
	ExplicitHashKey string `json:",omitempty"`
}

type recordResults struct {
	FailedRecordCount int
	Records           []recordResult
}

type recordResult struct {
	ShardID        string `json:"ShardId,omitempty"`
	SequenceNumber string `json:",omitempty"`
	ErrorCode      string `json:",omitempty"`
	ErrorMessage   string `json:",omitempty"`
}

func (e *exchange) putRecords(w http.ResponseWriter) {
	const maxRecords, maxRecordBytes = 500, 1 << 20
	var batch recordBatch
	if json.Unmarshal(e.Body, &batch) != nil {
		e.pass(w) // CBOR, which only another emulator may take.
		return
	}
	results := recordResults{Records: make([]recordResult, len(batch.Records))}
	admitted := recordBatch{Address: batch.Address}
	for i, entry := range batch.Records {
		switch size := len(entry.Data) + len(entry.PartitionKey); {
		case size > maxRecordBytes || len(batch.Records) > maxRecords:
			e.fail(w, Validation, "a call holds 500 records of 1 MiB")
			return
		case e.entryFails(i):
			results.Records[i] = recordResult{ErrorCode: "InternalFailure", ErrorMessage: "a scripted fault"}
		case !e.shardTakes(batch.Name(), entry, size):
			results.Records[i] = recordResult{ErrorCode: Throughput, ErrorMessage: "Rate exceeded for shard"}
		default:
			admitted.Records = append(admitted.Records, entry)
		}
	}
	var stored recordResults
	results.FailedRecordCount = len(batch.Records) - len(admitted.Records)
	if results.FailedRecordCount == 0 {
		e.pass(w)
	} else if len(admitted.Records) == 0 || relay(e, w, admitted, &stored) {
		for i, result := range results.Records {
			if result.ErrorCode == "" {
				results.Records[i], stored.Records = stored.Records[0], stored.Records[1:]
			}
		}
		jsonrpc.Reply(w, http.StatusOK, results)
	}
}

// shardTakes lets through an entry that has no shard, so that the emulator can say what is wrong with it.
func (e *exchange) shardTakes(streamName string, entry recordEntry, size int) bool {
	if !e.conditions.ShardLimits {
		return true
	}
	key, err := stream.HashKey(entry.PartitionKey, entry.ExplicitHashKey)
	if err != nil {
		return true
	}
	shards := e.openShards(streamName)
	at := slices.IndexFunc(shards, func(s openShard) bool { return s.first.Cmp(key) <= 0 && key.Cmp(s.last) <= 0 })
	if at < 0 {
		return true
	}
	bytesWanted := demand{bucket: bucketName{streamName, "bytes " + shards[at].id}, perSecond: ShardBytes, amount: size}
	recordsWanted := demand{bucket: bucketName{streamName, "records " + shards[at].id}, perSecond: shardRecords, amount: 1}
	return e.take(bytesWanted, recordsWanted) < 0
}
