package stream

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/retry"
)

// What Kinesis lets all the readers of one shard have in a second.
const shardCalls, shardBytes = 5, 2_000_000

// limits spaces the reads of each shard. It is safe for concurrent use.
type limits struct {
	// share is zero for no limit.
	share float64

	mu sync.Mutex
	// freeAt is, for each shard, when its last read has been paid for.
	freeAt map[string]time.Time
}

func (l *limits) wait(ctx context.Context, shard string) error {
	l.mu.Lock()
	freeAt := l.freeAt[shard]
	l.mu.Unlock()
	return retry.Sleep(ctx, time.Until(freeAt))
}

// charge has the shard's next read wait for one that began at some time. A read's size is known only once it is made.
func (l *limits) charge(shard string, began time.Time, bytes int) {
	if l.share == 0 {
		return
	}
	seconds := max(1.0/shardCalls, float64(bytes)/shardBytes) / l.share
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.freeAt == nil {
		l.freeAt = map[string]time.Time{}
	}
	l.freeAt[shard] = began.Add(time.Duration(seconds * float64(time.Second)))
}
