package record

import "time"

// Period is a range of time. A zero end is open.
type Period struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// IsZero reports whether the period is all of time.
func (p Period) IsZero() bool { return p.Since.IsZero() && p.Until.IsZero() }

// Contains reports whether a moment is no earlier than Since, and earlier than Until. So two periods that meet share nothing.
func (p Period) Contains(t time.Time) bool { return !t.Before(p.Since) && !p.EndsBefore(t) }

// EndsBefore reports whether the period is over at a moment.
func (p Period) EndsBefore(t time.Time) bool { return !p.Until.IsZero() && !t.Before(p.Until) }
