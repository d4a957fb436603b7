package main

import (
	"regexp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
)

// commits has the times of each shard's commits, in order.
type commits map[string][]time.Time

var shardID = regexp.MustCompile(`shardId-\d+`)

// note takes in a write to the status table. A commit is one of Sluice's mark, or of a baseline's dedupe item.
func (c commits) note(action front.Action, now time.Time) {
	switch action.Sort {
	case "mark":
		c[action.Partition] = append(c[action.Partition], now)
	case dedupeSortKey:
		shard := shardID.FindString(action.Partition)
		c[shard] = append(c[shard], now)
	}
}

// finishes gives the seconds from the start to each shard's last commit, lowest first.
func (c commits) finishes(started time.Time) (seconds []float64) {
	for _, times := range c {
		seconds = append(seconds, times[len(times)-1].Sub(started).Seconds())
	}
	slices.Sort(seconds)
	return seconds
}

// longestWait is the longest that any shard went without a commit, from the start until its last.
func (c commits) longestWait(started time.Time) (longest time.Duration) {
	for _, times := range c {
		previous := started
		for _, at := range times {
			longest, previous = max(longest, at.Sub(previous)), at
		}
	}
	return longest
}
