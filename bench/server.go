package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
)

const (
	latency        = 5 * time.Millisecond
	partitionUnits = 1000
	stackName      = "bench"
	targetTable    = stackName + "-items"
	statusTable    = stackName + "-status"

	otherTable = stackName + "-copies"

	meterPath = "/bench/meter"
)

// conditions are what differs between the AWS of one trial and another's. A limit of zero is none.
type conditions struct {
	PartitionUnits, TableUnits int
	// Partitions is how many the keys share. With none, each key has a limit of its own.
	Partitions  int
	HideReasons bool
	// StatusUnits limits the status table, in place of the others.
	StatusUnits int
	Shards      int32
	// Indexed gives the table an index on the attribute owner.
	Indexed bool
	// Live applies each put as it comes, and notes when each partition key was last written.
	Live bool
	// UnlimitedStream lets a shard take records at any rate.
	UnlimitedStream bool
	// FailedEntries is the share of PutRecords entries that fail.
	FailedEntries float64
	// ForgetPuts is for trials that write more than is worth keeping.
	ForgetPuts bool
	// AllowConflicts lets through the writes that DynamoDB refuses because a transaction holds their item.
	AllowConflicts bool
	// CancelConflicts has a transaction that conflicts cancelled with a reason for each action, and charged for.
	// Without it, the call is refused whole and costs nothing.
	CancelConflicts bool
	// NoProgress refuses the read with which a batch that takes over a second begins to store its progress.
	// Otherwise a busy machine would count more calls than an idle one.
	NoProgress bool
}

// meter is what the tables have served so far.
type meter struct {
	Table, Status front.Usage
	Requests      requests
	Conflicts     int
	// WrittenAt has each partition key's last write, in any table. It is filled only under Live.
	WrittenAt map[string]time.Time
	// Commits is filled only under Live.
	Commits commits
}

// serve runs the local AWS. It is a process of its own, so that it shares neither a heap nor a profile with what is measured.
func serve(ctx context.Context) error {
	var c conditions
	if err := json.Unmarshal([]byte(*serving), &c); err != nil {
		return err
	}
	debug.SetGCPercent(400)
	local := newServer(c, emulator.Embedded())
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == meterPath {
			_ = json.NewEncoder(w).Encode(local.meter()) // The reader reports a bad answer.
		} else {
			local.ServeHTTP(w, r)
		}
	}))
	fmt.Println(listening.URL)
	<-ctx.Done()
	return nil
}

// server is an emulator under some conditions.
type server struct {
	*front.Front
	overlaps *conflicts

	mu        sync.Mutex
	writtenAt map[string]time.Time
	commits   commits
	requests  requests
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Front.ServeHTTP(w, cancellable(r))
}

func newServer(c conditions, backend http.Handler) *server {
	if !c.Live {
		backend = &journal{emulator: backend, forget: c.ForgetPuts}
	}
	s := &server{Front: front.New(cancelling(backend)), overlaps: newConflicts(), writtenAt: map[string]time.Time{}, commits: commits{}}
	limits := front.Conditions{
		Latency: latency, Table: targetTable, OtherTables: []string{otherTable}, ShardLimits: !c.UnlimitedStream,
		PartitionUnits: c.PartitionUnits, TableUnits: c.TableUnits, Partitions: c.Partitions, HideReasons: c.HideReasons,
		Script: func(ctx context.Context, call front.Call) (fault front.Fault) {
			if c.NoProgress && call.Operation == "GetItem" && strings.HasPrefix(call.Actions[0].Partition, "job#") {
				return front.Fault{Code: "InternalServerError"}
			}
			s.noteRequest(call)
			switch conflicting := s.overlaps.note(call, time.Now()); {
			case len(conflicting) == 0 || c.AllowConflicts:
			case c.CancelConflicts && call.Operation == "TransactWriteItems":
				cancel(ctx, len(call.Actions), conflicting)
			default:
				fault.Code = "TransactionConflictException"
			}
			if call.Operation == "PutRecords" {
				fault.Entry = func(int) bool { return rand.Float64() < c.FailedEntries }
			}
			return fault
		},
	}
	if c.StatusUnits > 0 {
		limits.Table, limits.OtherTables, limits.TableUnits = statusTable, nil, c.StatusUnits
	}
	s.Set(limits)
	if c.Live {
		s.OnWrite(targetTable, s.noteWrite)
		s.OnWrite(otherTable, s.noteWrite)
		s.OnWrite(statusTable, s.noteCommit)
	}
	return s
}

func (s *server) noteRequest(call front.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests.note(call)
}

func (s *server) noteWrite(action front.Action) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writtenAt[action.Partition] = time.Now()
}

func (s *server) noteCommit(action front.Action) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commits.note(action, time.Now())
}

func (s *server) meter() meter {
	s.mu.Lock()
	defer s.mu.Unlock()
	return meter{s.Usage(targetTable), s.Usage(statusTable), s.requests, s.overlaps.total(), maps.Clone(s.writtenAt), maps.Clone(s.commits)}
}
