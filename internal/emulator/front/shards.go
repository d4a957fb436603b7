package front

import (
	"bytes"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"

	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/internal/emulator/stream"
)

// listedShard is a shard as ListShards gives it.
type listedShard struct {
	ID           string `json:"ShardId"`
	HashKeyRange struct{ StartingHashKey, EndingHashKey string }
	Sequences    struct{ EndingSequenceNumber string } `json:"SequenceNumberRange"`
}

type openShard struct {
	id          string
	first, last *big.Int
}

// changeShards passes a call that gives a stream other shards, and forgets the ones that it had.
func (e *exchange) changeShards(w http.ResponseWriter) {
	var address stream.Address
	if json.Unmarshal(e.Body, &address) != nil {
		e.pass(w)
		return
	}
	e.pass(w)
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.shards, address.Name())
}

// openShards asks the emulator once, and again after each change.
func (e *exchange) openShards(streamName string) []openShard {
	e.mu.Lock()
	defer e.mu.Unlock() // Keep the lock while asking, or an answer from before a reshard could be stored after it.
	if e.shards[streamName] == nil {
		e.shards[streamName] = e.listOpenShards(streamName)
	}
	return e.shards[streamName]
}

type shardQuery struct {
	StreamName string `json:",omitempty"`
	NextToken  string `json:",omitempty"`
}

type shardPage struct {
	Shards    []listedShard
	NextToken string
}

func (e *exchange) listOpenShards(streamName string) (open []openShard) {
	for query := (shardQuery{StreamName: streamName}); query != (shardQuery{}); {
		page := e.listShards(query)
		for _, shard := range page.Shards {
			first, firstOK := new(big.Int).SetString(shard.HashKeyRange.StartingHashKey, 10)
			last, lastOK := new(big.Int).SetString(shard.HashKeyRange.EndingHashKey, 10)
			if firstOK && lastOK && shard.Sequences.EndingSequenceNumber == "" {
				open = append(open, openShard{shard.ID, first, last})
			}
		}
		query = shardQuery{NextToken: page.NextToken}
	}
	return open
}

// listShards returns an empty page if the emulator refuses. The stream is then missing, and the caller's put will be told so.
func (e *exchange) listShards(query shardQuery) (page shardPage) {
	body, _ := json.Marshal(query) // Its strings came as JSON.
	request, reply := e.request.Clone(e.request.Context()), httptest.NewRecorder()
	request.Header.Set("X-Amz-Target", "Kinesis_20131202.ListShards")
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	e.backend.ServeHTTP(reply, request)
	_ = json.Unmarshal(reply.Body.Bytes(), &page)
	return page
}
