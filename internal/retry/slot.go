package retry

import "context"

// Slots bounds the calls in flight.
type Slots chan struct{}

// Slot is one caller's place among Slots. It is taken for a call, and given back for a wait.
type Slot struct {
	Of    Slots
	taken bool
}

// Take waits for the slot, unless it is taken already.
func (s *Slot) Take(ctx context.Context) error {
	if s == nil || s.taken {
		return nil
	}
	select {
	case s.Of <- struct{}{}:
		s.taken = true
		return nil
	case <-ctx.Done():
		return ErrOutOfTime
	}
}

// Give gives the slot back, if it is taken.
func (s *Slot) Give() {
	if s != nil && s.taken {
		s.taken = false
		<-s.Of
	}
}
