package stream

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/internal/emulator/jsonrpc"
)

const minRetentionHours, maxRetentionHours = 24, 365 * 24

// horizon is the earliest arrival that the stream still keeps.
func (s *stream) horizon() instant { return now().add(-time.Duration(s.retentionHours) * time.Hour) }

// trim runs before each operation, so a longer retention brings back nothing that had expired.
func (s *stream) trim() {
	horizon := s.horizon()
	for _, each := range s.shards {
		each.trim(horizon)
	}
}

func (s *shard) trim(horizon instant) {
	old := s.countBefore(horizon)
	clear(s.records[:old]) // The array stays, and would keep their data alive.
	s.records = s.records[old:]
	if len(s.records) == 0 {
		s.records = nil
	}
	// A closed shard expires with its last record. If it never had one, it is kept for the retention period.
	if !s.isOpen() && cmp.Or(s.lastArrival, s.closedAt) < horizon {
		s.expired = true
	}
}

type retentionRequest struct {
	Address
	RetentionPeriodHours int
}

func (s *stream) increaseRetention(r *retentionRequest) (jsonrpc.None, error) {
	return s.retain(r.RetentionPeriodHours, s.retentionHours, maxRetentionHours)
}

func (s *stream) decreaseRetention(r *retentionRequest) (jsonrpc.None, error) {
	return s.retain(r.RetentionPeriodHours, minRetentionHours, s.retentionHours)
}

func (s *stream) retain(hours, least, most int) (none jsonrpc.None, _ error) {
	if hours < least || hours > most {
		return none, invalid("The retention period of stream %s must be from %d to %d hours in this call.", s.name, least, most)
	}
	s.retentionHours = hours
	return none, nil
}
