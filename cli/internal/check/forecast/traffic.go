package forecast

import "math"

// The template's defaults. Its stream is on-demand, and such a stream starts with four shards.
const (
	DefaultWindow    = 1
	DefaultBatchSize = 1000
	defaultShards    = 4
)

// What Kinesis lets into one shard in a second, and what Lambda puts in one event.
const (
	shardRecords, shardBytes = 1000, 1 << 20
	eventBytes               = 6 << 20
)

// Traffic is a steady stream, with the settings of its mapping.
type Traffic struct {
	// Rate is in Kinesis records a second, over all shards.
	Rate float64 `json:"rate"`
	// Shards may be zero, for as many as an on-demand stream would have.
	Shards    int `json:"shards"`
	BatchSize int `json:"batchSize"`
	// Window is the batching window, in seconds.
	Window int `json:"windowSeconds"`
}

// leastShards is how many shards Kinesis needs to take the rate.
func (t Traffic) leastShards(recordBytes float64) int {
	return int(math.Ceil(t.Rate * max(1.0/shardRecords, recordBytes/shardBytes)))
}

// batching is how Lambda cuts a shard's records into batches.
type batching struct {
	// records is the mean size of a batch, and wait the seconds that its first record may have waited.
	records, wait float64
	// full says that a batch reaches its limit before its window ends.
	full bool
}

// batching takes records to arrive at random, and to spread evenly over the shards.
func (t Traffic) batching(recordBytes float64) batching {
	const base64Growth, metadataBytes = 4.0 / 3, 500
	most := max(min(float64(t.BatchSize), math.Floor(eventBytes/(recordBytes*base64Growth+metadataBytes))), 1)
	// With no window, Lambda still polls a shard only once a second.
	perSecond, seconds := t.Rate/float64(t.Shards), float64(max(t.Window, 1))
	arriving := perSecond * seconds
	// A window in which nothing arrives invokes nothing, so the others have more than the average.
	records := arriving / -math.Expm1(-arriving)
	if records >= most {
		return batching{records: most, wait: min(max((most-1)/perSecond, 1), seconds), full: true}
	}
	return batching{records: records, wait: seconds}
}
