// Package top shows a running deployment on one screen. It only reads.
package top

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Snapshot is a deployment at one moment. Each list starts with what most needs a look.
type Snapshot struct {
	At      time.Time `json:"at"`
	Stream  string    `json:"stream"`
	Table   string    `json:"table"`
	Shards  []Shard   `json:"shards"`
	HotKeys []HotKey  `json:"hotKeys"`
	// ShutOut has the keys that are parked though they are not hot, because other keys fill their partition.
	ShutOut []HotKey `json:"shutOut,omitempty"`
	Outages []Outage `json:"outages"`
	// DeadLetters is nil if the queue could not be read.
	DeadLetters *int               `json:"deadLetters"`
	Abandoned   Abandoned          `json:"abandoned"`
	Jobs        []jobstatus.Status `json:"jobs"`
	// Unassigned has the counts of the records that name no job, or is nil if none is known.
	Unassigned *jobstatus.Status `json:"unassigned"`
	// Paused names the sources whose mappings are disabled. It is nil if the mappings could not be read.
	Paused []mappings.Source `json:"paused"`
	// Problems say what could not be read.
	Problems []string `json:"problems"`
}

// State is how a shard is doing.
type State string

// The states.
const (
	Paused  State = "paused"  // records wait, and the stream's mapping is disabled
	Waiting State = "waiting" // for a dependency that is down
	Stuck   State = "stuck"   // records wait, and the mark does not move
	Unread  State = "unread"  // records wait, and there is no mark
	Unknown State = "unknown"
	Behind  State = "behind"
	Busy    State = "busy"
	Idle    State = "idle"
)

var byUrgency = []State{Paused, Waiting, Stuck, Unread, Unknown, Behind, Busy, Idle}

// Shard is one of the stream's, unless it is closed and has nothing left to write.
type Shard struct {
	ID    string `json:"shard"`
	State State  `json:"state"`
	// Lag is the age of the first record that is not settled, or nil if that is not known.
	Lag *Seconds `json:"lagSeconds"`
	// Rate is in documents a second. With RateUnknown it is zero.
	Rate        float64 `json:"rate"`
	RateUnknown bool    `json:"rateUnknown"`
	// MovedAt is when a worker last moved the mark.
	MovedAt time.Time `json:"movedAt,omitzero"`
	// Parked is zero with ParkedUnknown.
	Parked        int  `json:"parked"`
	ParkedUnknown bool `json:"parkedUnknown"`
	// SlowCounters is nil unless the shard has been changing one batch's counters for a while.
	SlowCounters *SlowCounters `json:"slowCounters,omitempty"`
}

// Seconds is a duration as JSON has it.
type Seconds float64

func secondsOf(d time.Duration) Seconds { return Seconds(max(d, 0).Round(time.Millisecond).Seconds()) }

func (s Seconds) duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// Outage is a dependency that shards or parked documents wait for.
type Outage struct {
	Dependency string `json:"dependency"`
	// Since is when the first call began that it did not serve.
	Since  time.Time `json:"since"`
	Shards int       `json:"shards"`
	Parked int       `json:"parked"`
}

// setJobs keeps the records that name no job apart. They are not a job that anyone waits for, but in a
// deployment without jobs only their counts show that documents are being skipped.
func (s *Snapshot) setJobs(running []jobstatus.Status) {
	for _, job := range running {
		if job.Job == record.Unassigned {
			s.Unassigned = &job
		} else {
			s.Jobs = append(s.Jobs, job)
		}
	}
}

// gather puts together what was read of each shard.
func (s *Snapshot) gather(readings []reading, p parked) {
	for _, r := range readings {
		s.Shards = append(s.Shards, r.Shard)
	}
	slices.SortFunc(s.Shards, func(a, b Shard) int {
		return cmp.Or(
			slices.Index(byUrgency, a.State)-slices.Index(byUrgency, b.State),
			cmp.Compare(b.lagMinutes(), a.lagMinutes()),
			cmp.Compare(a.ID, b.ID),
		)
	})
	s.gatherKeys(readings, p)
	s.gatherOutages(readings, p.backlogs(readings))
}

func (s *Snapshot) gatherOutages(readings []reading, backlogs []ledger.Backlog) {
	outages := map[string]Outage{}
	add := func(met []retry.Outage, shards, parked int) {
		for _, outage := range met {
			known, since := outages[outage.Dependency], cmp.Or(outage.FailingSince, outage.Since)
			outages[outage.Dependency] = Outage{outage.Dependency, earliest(known.Since, since), known.Shards + shards, known.Parked + parked}
		}
	}
	var lastMove time.Time
	for _, r := range readings {
		add(r.stored.Outages, 1, 0)
		if r.MovedAt.After(lastMove) {
			lastMove = r.MovedAt
		}
	}
	for _, backlog := range backlogs {
		// A parcel keeps its outage until its next commit, which can be long after the recovery. So take the outage to be over
		// if any shard has made progress since it was stored.
		if !lastMove.After(backlog.OutagesAt) && !slices.Contains(s.Paused, mappings.ParkQueue) {
			add(backlog.Outages, 0, backlog.Documents)
		}
	}
	s.Outages = slices.SortedFunc(maps.Values(outages), func(a, b Outage) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Dependency, b.Dependency))
	})
}

// lagMinutes is coarse, so that rows do not change places with each refresh.
func (s Shard) lagMinutes() time.Duration {
	if s.Lag == nil {
		return 0
	}
	return s.Lag.duration().Truncate(time.Minute)
}

// earliest returns the earlier of two times. A zero known time means that there is none yet.
func earliest(known, other time.Time) time.Time {
	if known.IsZero() || other.Before(known) {
		return other
	}
	return known
}
