package writer

import (
	"time"
)

// reach estimates how much of a table is throttling: all its partitions, or only the one that a hot key has filled.
// Slowing every key down helps only in the first case.
//
// An item whose write was throttled lies in a partition that is full, so second attempts show how often such a partition
// throttles. If first attempts are throttled nearly as often, most items must lie in one.
type reach struct {
	first, second tally
	throttledAt   time.Time
}

type tally struct{ answers, throttles float64 }

// note takes in an answer, and lets older ones fade.
func (t *tally) note(throttled bool, remembered float64) {
	t.answers++
	if throttled {
		t.throttles++
	}
	if t.answers > remembered {
		t.answers, t.throttles = t.answers/2, t.throttles/2
	}
}

// note takes in the answer to an item's write. earlierAnswers is the number of answers that the item has had already.
func (r *reach) note(earlierAnswers int, throttled bool) {
	const forgetAfter = 3 * time.Second
	if throttled && time.Since(r.throttledAt) > forgetAfter {
		*r = reach{}
	}
	if throttled {
		r.throttledAt = time.Now()
	}
	if earlierAnswers == 0 {
		r.first.note(throttled, 1024)
	} else {
		r.second.note(throttled, 256)
	}
}

// wide reports whether more than half of the table seems to be throttling, and often enough to be worth a pace.
func (r *reach) wide() bool {
	const leastThrottles, leastShare = 16, 0.07
	// Until second attempts show otherwise, take it that a full partition throttles every write.
	const assumed = 8
	share, whenFull := r.first.throttles/r.first.answers, (r.second.throttles+assumed)/(r.second.answers+assumed)
	return r.first.throttles >= leastThrottles && share > max(whenFull/2, leastShare)
}

// noteAnswer tells the writer's reach of the first attempt at the chain's item, and of the second if that was throttled.
// A key that has a pace is left out, as it fills its own partition. The batch's lock must be held.
func (c *chain) noteAnswer(throttled bool) {
	if c.batch.writer.throttled && !c.hasPacedKey() && (c.answers == 0 || c.answers == 1 && c.throttles == 1) {
		c.batch.writer.reach.note(c.answers, throttled)
	}
	c.answers++
	if throttled {
		c.throttles++
	}
}
