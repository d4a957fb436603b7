package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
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

	meterPath, writesPath = "/bench/meter", "/bench/writes"
)

// conditions are what differs between the AWS of one trial and another's. A limit of zero is none.
type conditions struct {
	PartitionUnits, TableUnits int
	Shards                     int32
	// FailedEntries is the share of PutRecords entries that fail.
	FailedEntries float64
	// ForgetPuts is for trials that write more than is worth keeping.
	ForgetPuts bool
	// AllowConflicts lets through the writes that DynamoDB refuses because a transaction holds their item.
	AllowConflicts bool
}

// meter is what the tables have served so far.
type meter struct {
	Table, Status front.Usage
	Conflicts     int
}

// serve runs the local AWS. It is a process of its own, so that it shares neither a heap nor a profile with what is measured.
func serve(ctx context.Context) error {
	var c conditions
	if err := json.Unmarshal([]byte(*serving), &c); err != nil {
		return err
	}
	debug.SetGCPercent(400)
	puts, overlaps := &journal{emulator: emulator.Embedded(), forget: c.ForgetPuts}, newConflicts()
	layer := front.New(puts)
	layer.Set(front.Conditions{
		Latency: latency, Table: targetTable, PartitionUnits: c.PartitionUnits, TableUnits: c.TableUnits, ShardLimits: true,
		Script: func(_ context.Context, call front.Call) (fault front.Fault) {
			if overlaps.note(call, time.Now()) && !c.AllowConflicts {
				fault.Code = "TransactionConflictException"
			}
			if call.Operation == "PutRecords" {
				fault.Entry = func(int) bool { return rand.Float64() < c.FailedEntries }
			}
			return fault
		},
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The reader reports a bad answer.
		switch r.URL.Path {
		case meterPath:
			_ = json.NewEncoder(w).Encode(meter{layer.Usage(targetTable), layer.Usage(statusTable), overlaps.total()})
		case writesPath:
			_ = json.NewEncoder(w).Encode(puts.writes())
		default:
			layer.ServeHTTP(w, r)
		}
	}))
	fmt.Println(server.URL)
	<-ctx.Done()
	return nil
}
