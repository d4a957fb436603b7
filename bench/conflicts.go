package main

import (
	"sync"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
)

// conflicts counts the writes that reach an item of the target table while a transaction on it is under way.
type conflicts struct {
	mu        sync.Mutex
	heldUntil map[item.Key]time.Time
	count     int
}

func newConflicts() *conflicts { return &conflicts{heldUntil: map[item.Key]time.Time{}} }

// note records a call, and reports whether it conflicts with a transaction.
func (c *conflicts) note(call front.Call, now time.Time) (conflicted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, action := range call.Actions {
		switch key := (item.Key{Partition: action.Partition, Sort: action.Sort}); {
		case action.Table != targetTable || action.Units == 0:
		case now.Before(c.heldUntil[key]):
			c.count, conflicted = c.count+1, true
		case call.Operation == "TransactWriteItems":
			c.heldUntil[key] = now.Add(latency)
		}
	}
	return conflicted
}

func (c *conflicts) total() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count
}
