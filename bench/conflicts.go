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

// note records a call, and returns the indexes of its actions that conflict with a transaction.
func (c *conflicts) note(call front.Call, now time.Time) (conflicting []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, action := range call.Actions {
		switch key := (item.Key{Partition: action.Partition, Sort: action.Sort}); {
		case action.Table != targetTable || action.Units == 0:
		case now.Before(c.heldUntil[key]):
			c.count, conflicting = c.count+1, append(conflicting, i)
		case call.Operation == "TransactWriteItems":
			c.heldUntil[key] = now.Add(latency)
		}
	}
	return conflicting
}

func (c *conflicts) total() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count
}
