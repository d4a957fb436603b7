package brake

import (
	"context"
	"encoding/json"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/emulator/jsonrpc"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
)

// region has a Lambda whose mappings take 30 s to change, and refuse an update meanwhile.
type region struct {
	*Bed
	brake          Brake
	stream, parked *function.Deployed
	functions      []*function.Deployed
	// refusals are error codes, by a part of a call's operation or path.
	refusals map[string]string

	mu      sync.Mutex
	updated []string
	// settled has the state that each changing mapping will reach, and when.
	settled map[*function.Deployed]transition
}

type transition struct {
	state string
	at    time.Time
}

func inRegion(t *testing.T, test func(*testing.T, *region)) {
	Virtual(t, Options{Parking: true, Pipeline: "park_after: 100ms"}, func(t *testing.T, b *Bed) {
		r := &region{Bed: b, refusals: map[string]string{}, settled: map[*function.Deployed]transition{}}
		r.add("unreadable", deployment.Settings{Stream: b.Stream})
		r.add("older-handler", deployment.Settings{Stream: b.Stream, Table: b.Table})
		r.add("other-table", deployment.Settings{Stream: b.Stream, Table: "theirs", StatusTable: b.StatusTable})
		r.add("other-stream", deployment.Settings{Stream: b.Stream + "2", Table: b.Table, StatusTable: b.StatusTable})
		r.refusals["functions/unreadable"] = front.Denied
		r.stream = r.add("worker", b.Settings)
		parkQueue := "arn:aws:sqs:us-east-1:000000000000:" + path.Base(b.ParkQueueURL)
		r.parked = r.addMapping("worker", "parked", parkQueue)
		r.addMapping("worker", "jobs", "arn:aws:dynamodb:us-east-1:000000000000:table/status/stream/1")
		r.addMapping("worker", "other-queue", parkQueue+"2")
		r.addMapping("older-handler", "other-drain", parkQueue)
		cloud := emulator.New(http.HandlerFunc(r.serve))
		cloud.Set(front.Conditions{Script: func(_ context.Context, call front.Call) (fault front.Fault) {
			r.mu.Lock()
			defer r.mu.Unlock()
			for part, code := range r.refusals {
				if strings.Contains(call.Operation+call.Path, part) {
					fault.Code = code
				}
			}
			return fault
		}})
		r.brake = Brake{Deployment: deployment.New(cloud.Config(), b.Settings, b.Pipeline), Timeout: 5 * time.Minute}
		test(t, r)
	})
}

func (r *region) add(name string, settings deployment.Settings) *function.Deployed {
	r.functions = append(r.functions, function.AsTemplate(name, settings))
	return r.functions[len(r.functions)-1]
}

func (r *region) addMapping(name, id, source string) *function.Deployed {
	added := r.add(name, deployment.Settings{})
	added.Mapping.UUID, added.Mapping.EventSourceArn = new("uuid-"+id), &source
	return added
}

func (r *region) serve(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.functions {
		if next, changing := r.settled[f]; changing && !time.Now().Before(next.at) {
			f.Mapping.State = &next.state
			delete(r.settled, f)
		}
		if request.Method == http.MethodPut && *f.Mapping.UUID == path.Base(request.URL.Path) {
			r.update(w, request, f)
			return
		}
	}
	function.Control(r.functions, r.Bed).ServeHTTP(w, request)
}

func (r *region) update(w http.ResponseWriter, request *http.Request, f *function.Deployed) {
	if _, changing := r.settled[f]; changing {
		jsonrpc.Reply(w, http.StatusBadRequest, jsonrpc.Errorf("ResourceInUseException", "in use"))
		return
	}
	var update struct{ Enabled bool }
	Check(r.T, json.NewDecoder(request.Body).Decode(&update))
	stem := map[bool]string{true: "Enabl", false: "Disabl"}[update.Enabled]
	r.change(f, stem+"ing", stem+"ed")
	r.updated = append(r.updated, *f.Mapping.UUID)
	jsonrpc.Reply(w, http.StatusAccepted, jsonrpc.None{})
}

func (r *region) change(f *function.Deployed, now, later string) {
	f.Mapping.State, r.settled[f] = &now, transition{later, time.Now().Add(30 * time.Second)}
}

// disabled lists the mappings that are not enabled, with their states.
func (r *region) disabled() (states []string) {
	for _, f := range r.functions {
		if *f.Mapping.State != "Enabled" {
			states = append(states, *f.Mapping.UUID+" "+*f.Mapping.State)
		}
	}
	return states
}

func (r *region) pause() (Result, string) {
	result := Must(r.brake.Pause(r.T.Context()))(r.T)
	var text strings.Builder
	result.Print(&terminal.Page{Out: &text})
	return result, text.String() + strings.Join(result.Warnings, "\n")
}

var bothDisabled = []string{"uuid-worker Disabled", "uuid-parked Disabled"}

func TestOnlyTheWorkersTwoMappingsChangeAndOnlyOnce(t *testing.T) {
	for _, consumer := range []string{"", "/consumer/c:1"} {
		inRegion(t, func(t *testing.T, r *region) {
			*r.stream.Mapping.EventSourceArn += consumer
			for _, want := range []string{"is now disabled", "was already disabled"} {
				_, text := r.pause()
				Contains(t, text, "Paused.", "the stream's mapping "+want, "the parking queue's mapping "+want, "for 24 hours", "in 24h00m")
				Equal(t, "disabled", r.disabled(), bothDisabled)
			}
			for range 2 {
				Equal(t, "done", Must(r.brake.Resume(t.Context()))(t).Done, true)
				Equal(t, "disabled", r.disabled(), nil)
			}
			Equal(t, "updates", len(r.updated), 4)
		})
	}
}

func TestAChangeThatIsUnderWayIsWaitedFor(t *testing.T) {
	// In the last, the list does not yet show the change, and so the update is refused.
	for _, shown := range []string{"Updating", "Enabling", "Creating", "Enabled"} {
		inRegion(t, func(t *testing.T, r *region) {
			r.change(r.stream, shown, "Enabled")
			r.change(r.parked, "Disabling", "Disabled")
			result, _ := r.pause()
			Check(t, result.Err())
			Equal(t, "disabled", r.disabled(), bothDisabled)
			Equal(t, "updated", r.updated, []string{"uuid-worker"})
		})
	}
}

func TestARefusalOfOneMappingLeavesTheOtherChanged(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		r.refusals["uuid-worker"] = front.Denied
		result, text := r.pause()
		Refused(t, result.Err(), "the stream's mapping", "AccessDenied")
		Equal(t, "done", result.Done, false)
		Contains(t, text, "Only partly paused", "the stream's mapping was last seen enabled: Lambda UpdateEventSourceMapping: AccessDenied",
			"the parking queue's mapping is now disabled", "the stream's mapping is enabled and the parking queue's is not")
		delete(r.refusals, "uuid-worker")
		r.pause()
		Equal(t, "disabled", r.disabled(), bothDisabled)
	})
}

func TestAWaitThatRunsOutIsNotARefusal(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		r.brake.Timeout, r.refusals["uuid-parked"] = 10*time.Second, "TooManyRequestsException"
		result, text := r.pause()
		Check(t, result.Err())
		Contains(t, text, "Not paused yet", "stream's mapping was still disabling", "queue's mapping was still enabled")
	})
}

func TestResumeNeverStartsTwoMappingsFromTheStream(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		r.addMapping("worker", "spare", *r.stream.Mapping.EventSourceArn+"/consumer/c:1")
		r.pause()
		_, err := r.brake.Resume(t.Context())
		Refused(t, err, "uuid-worker, uuid-spare")
		r.stream.Mapping.State = new("Enabled")
		Must(r.brake.Resume(t.Context()))(t)
		Equal(t, "disabled", r.disabled(), []string{"uuid-spare Disabled"})
	})
}

func TestAWorkerThatIsNotFoundChangesNothing(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		r.stream.Variables["STATUS_TABLE_NAME"] = "another"
		_, err := r.brake.Pause(t.Context())
		Refused(t, err, "reading function unreadable", "AccessDenied")
		clear(r.refusals)
		_, err = r.brake.Pause(t.Context())
		Refused(t, err, "no function on stream", "sluice doctor")
		Equal(t, "updated", r.updated, nil)
	})
}

func TestWhatShortensAPauseIsNamed(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		r.stream.Mapping.MaximumRecordAgeInSeconds, r.stream.Mapping.StartingPosition = new(int32(3600)), types.EventSourcePositionLatest
		r.Fail(r.WritesWith("slow"), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
		r.Deliver(append([]string{`{"pk":"hot","sk":"s"}`}, Many(9, `{"pk":"hot","sk":"slow%d"}`)...)...)
		time.Sleep(48 * time.Hour)
		_, text := r.pause()
		Contains(t, text, "give up on one after 3,600 s", "in 1h00m", "starts at LATEST", "dead letters after 3 days", "2000-01-04 00:00 UTC")
	})
}

func TestAPauseHoldsEvenIfItsDeadlineIsUnknown(t *testing.T) {
	for _, operation := range []string{"DescribeStreamSummary", "GetRecords"} {
		inRegion(t, func(t *testing.T, r *region) {
			r.refusals[operation] = front.Denied
			result, text := r.pause()
			Contains(t, text, "Paused.", "is not known", operation)
			Equal(t, "expires", result.Expires, nil)
		})
	}
}
