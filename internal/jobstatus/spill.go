package jobstatus

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// A job's counts share one partition, so that one Query reads them. When more shards count there than it can
// take, those that are throttled spill to further partitions. Counts are sums, so it does not matter where one lands.
const (
	// crowdedAt is the counts that a partition takes in a second: each costs 2 of its 1,000 write units.
	crowdedAt = 500
	// A shard belongs to the crowd for this long after its last count. Closed shards drop out of it.
	crowdMemory = time.Minute
	// recheckAfter keeps a table that is throttled for another reason from being read at each throttle.
	recheckAfter = 2 * time.Second
	// spillFor is how long a job's header allows it to spill. The header must outlive the last count that spills.
	spillFor = time.Hour

	spillPartitions         = 32
	spillInfix, spillPrefix = "#spill#", "spill#"
)

func spillPartition(job string, n int64) string { return fmt.Sprint(jobPrefix, job, spillInfix, n) }

// crowd is what was last found of a job whose count was throttled.
type crowd struct {
	spills bool
	until  time.Time
}

func (c crowd) lapsed() bool { return !time.Now().Before(c.until) }

// crowds is safe for concurrent use.
type crowds struct {
	mu    sync.Mutex
	byJob map[string]crowd
}

func (c *crowds) of(job string) crowd {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byJob[job]
}

func (c *crowds) set(job string, found crowd) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.byJob, func(_ string, known crowd) bool { return known.lapsed() })
	c.byJob[job] = found
}

// countIn recognises an action that CountActions made.
func (t *Table) countIn(action types.TransactWriteItem) (job, shardKey string, ok bool) {
	if action.Update == nil || aws.ToString(action.Update.TableName) != t.Name {
		return "", "", false
	}
	job, ofJob := strings.CutPrefix(item.Text(action.Update.Key["pk"]), jobPrefix)
	shardKey, ofShard := strings.CutPrefix(item.Text(action.Update.Key["sk"]), shardPrefix)
	return job, shardKey, ofJob && ofShard
}

// spill returns the actions, with the counts of crowded jobs moved.
func (t *Table) spill(actions []types.TransactWriteItem) []types.TransactWriteItem {
	actions = slices.Clone(actions)
	for i, action := range actions {
		job, shardKey, ok := t.countIn(action)
		if found := t.crowds.of(job); ok && found.spills && !found.lapsed() {
			moved := *action.Update
			partition := spillPartition(job, int64(crc32.ChecksumIEEE([]byte(shardKey))%spillPartitions))
			moved.Key = statustable.Key(partition, spillPrefix+shardKey)
			actions[i].Update = &moved
		}
	}
	return actions
}

// relieve finds out, if a transaction failed because a count was throttled, whether that job may spill.
func (t *Table) relieve(ctx context.Context, actions []types.TransactWriteItem, failure error) {
	if !retry.IsThrottle(failure) {
		return
	}
	// Single attempts, outside the table's health: a read that succeeds must not hide an outage of writes.
	once := New(t.Client, t.Name, t.Retry.Once())
	for i, action := range actions {
		if job, _, ok := t.countIn(action); ok && !cleared(failure, i) && t.crowds.of(job).lapsed() {
			// After an error the count stays where it is, and its next throttle asks again.
			if found, err := once.measureCrowd(ctx, job); err == nil {
				t.crowds.set(job, found)
			}
		}
	}
}

// cleared reports whether a transaction is known to have failed for other actions than this one.
func cleared(failure error, action int) bool {
	cancelled, ok := errors.AsType[*types.TransactionCanceledException](failure)
	return ok && action < len(cancelled.CancellationReasons) && aws.ToString(cancelled.CancellationReasons[action].Code) == "None"
}

// measureCrowd lets a crowded job spill only once its header says so, which readers rely on.
func (t *Table) measureCrowd(ctx context.Context, job string) (crowd, error) {
	// Once one shard of a crowd has stored its finding in the header, the others need read no more than that.
	header, err := t.Get(ctx, statustable.Key(jobPrefix+job, headerKey))
	if allowed := (crowd{true, statustable.Instant(item.Text(header["spillUntil"]))}); err != nil || !allowed.lapsed() {
		return allowed, err
	}
	shards := 0
	for stored, err := range t.Query(ctx, jobPrefix+job) {
		if err != nil {
			return crowd{}, err
		}
		countedAt := statustable.Instant(item.Text(stored["updatedAt"]))
		if strings.HasPrefix(item.Text(stored["sk"]), shardPrefix) && time.Since(countedAt) < crowdMemory {
			shards++
		}
	}
	if shards <= crowdedAt {
		return crowd{until: time.Now().Add(recheckAfter)}, nil
	}
	allowed := crowd{true, time.Now().Add(spillFor)}
	return allowed, t.updateHeader(ctx, job, &dynamodb.UpdateItemInput{
		UpdateExpression:         aws.String("SET spills = :spills, spillUntil = :until, expiresAt = :expiry, #format = :format"),
		ExpressionAttributeNames: map[string]string{"#format": "format"},
		ExpressionAttributeValues: item.Item{
			":spills": statustable.Number(spillPartitions), ":until": statustable.Timestamp(allowed.until),
			":expiry": statustable.Expiry(spillFor + Lifetime), ":format": statustable.Number(format),
		},
	})
}
