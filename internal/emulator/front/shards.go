package front

import (
	"bytes"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"

	"github.com/go-json-experiment/json"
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

// changeShards passes a call that gives a stream other shards, and forgets what was listed before it.
func (e *exchange) changeShards(w http.ResponseWriter) {
	e.pass(w)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.shards = map[string][]openShard{}
}

// openShards asks the emulator once, and again after each change.
func (e *exchange) openShards(streamName string) []openShard {
	e.mu.Lock()
	known := e.shards
	open := known[streamName]
	e.mu.Unlock()
	if open != nil {
		return open
	}
	open = e.listOpenShards(streamName)
	e.mu.Lock()
	defer e.mu.Unlock()
	known[streamName] = open // If a change came meanwhile, this map has been replaced, and the stale answer is not kept.
	return open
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
