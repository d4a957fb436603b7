package doctor

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	tabletypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
)

// patient is a deployment that is sound until a test spoils it.
type patient struct {
	*Bed
	*function.Deployed
	neighbour *function.Deployed
	// parked and jobs are the worker's other mappings, and statusStream the ARN of the status table's stream.
	parked, jobs types.EventSourceMappingConfiguration
	statusStream string
	// denied is the part of a call's operation or path for which the command has no permission.
	denied string
	// slowScan makes a scan outlast the time that the doctor gives it.
	slowScan bool
}

var numberKey = item.Schema{Key: []item.KeyAttribute{{Name: "id", Type: tabletypes.ScalarAttributeTypeN}}}

var onlyReads = regexp.MustCompile(`^(Describe.*|Get.*|Query|Scan|)$`)

func examine(t *testing.T, spoil func(*patient)) (report Report) {
	other := Name()
	t.Setenv("DOCTORS_TABLE", "")
	Virtual(t, Options{Others: map[string]item.Schema{other: numberKey}}, func(t *testing.T, b *Bed) {
		p := &patient{
			Bed:       b,
			Deployed:  function.AsTemplate("worker", b.Settings),
			neighbour: function.AsTemplate("neighbour", deployment.Settings{Stream: "theirs"}),
		}
		p.Variables["DOCTORS_TABLE"] = other
		p.expire(b.StatusTable, "expiresAt")
		p.setQueue(p.QueueURL, "MessageRetentionPeriod", "1209600")
		p.addParkingAndEvents()
		p.deploy(`set: {pk: "A#{id}", sk: S}`)
		spoil(p)
		functions := []*function.Deployed{p.neighbour, p.Deployed, {Mapping: p.parked}, {Mapping: p.jobs}}
		cloud := emulator.New(function.Control(functions, p.withStatusStream()))
		cloud.Set(front.Conditions{Script: func(ctx context.Context, call front.Call) (fault front.Fault) {
			if p.slowScan && call.Operation == "Scan" {
				<-ctx.Done()
			}
			name := call.Operation + call.Path
			if !onlyReads.MatchString(call.Operation) {
				t.Errorf("the doctor called %s", name)
			} else if p.denied != "" && strings.Contains(name, p.denied) {
				fault.Code = front.Denied
			}
			return fault
		}})
		report = Examine(t.Context(), deployment.New(cloud.Config(), b.Settings, b.Pipeline), 2*time.Second)
	})
	return report
}

func (p *patient) addParkingAndEvents() {
	name := Name()
	attributes := map[string]string{"MessageRetentionPeriod": "1209600", "VisibilityTimeout": "60"}
	p.ParkQueueURL = *Must(p.SQS.CreateQueue(p.T.Context(), &sqs.CreateQueueInput{QueueName: &name, Attributes: attributes}))(p.T).QueueUrl
	p.Variables["PARK_QUEUE_URL"], p.Variables["EVENT_BUS_NAME"] = p.ParkQueueURL, "default"
	p.statusStream = "arn:aws:dynamodb:us-east-1:1:table/status/stream/1"
	p.parked, p.jobs = p.Mapping, p.Mapping
	p.parked.UUID, p.parked.EventSourceArn = new("uuid-parked"), new("arn:aws:sqs:us-east-1:000000000000:"+name)
	p.parked.BatchSize, p.parked.ScalingConfig = new(int32(1)), &types.ScalingConfig{MaximumConcurrency: new(int32(4))}
	p.jobs.UUID, p.jobs.EventSourceArn, p.jobs.FilterCriteria = new("uuid-jobs"), new(p.statusStream), aFilter
}

var aFilter = &types.FilterCriteria{Filters: []types.Filter{{}}}

// withStatusStream adds to the description of a table what the emulator leaves out.
func (p *patient) withStatusStream() http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".DescribeTable") || p.statusStream == "" {
			p.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		p.ServeHTTP(reply, r)
		w.WriteHeader(reply.Code)
		stream := fmt.Sprintf(`"StreamSpecification":{"StreamEnabled":true},"LatestStreamArn":%q,"TableName"`, p.statusStream)
		_, _ = io.WriteString(w, strings.Replace(reply.Body.String(), `"TableName"`, stream, 1))
	}
}

func (p *patient) expire(table, attribute string) {
	Must(p.DynamoDB.UpdateTimeToLive(p.T.Context(), &dynamodb.UpdateTimeToLiveInput{
		TableName:               &table,
		TimeToLiveSpecification: &tabletypes.TimeToLiveSpecification{AttributeName: &attribute, Enabled: new(attribute != "none")},
	}))(p.T)
}

func (p *patient) setQueue(url, name, value string) {
	request := &sqs.SetQueueAttributesInput{QueueUrl: &url, Attributes: map[string]string{name: value}}
	Must(p.SQS.SetQueueAttributes(p.T.Context(), request))(p.T)
}

// deploy gives the worker and the command the same pipeline.
func (p *patient) deploy(text string) {
	p.Variables["PIPELINE_FILE"], p.Files["pipeline/p.yaml"] = "pipeline/p.yaml", text
	p.edit(text)
}

func (p *patient) edit(text string) {
	p.PipelineFile = filepath.Join(p.T.TempDir(), "p.yaml")
	Check(p.T, os.WriteFile(p.PipelineFile, []byte(text), 0o600))
}

func complaints(r Report) (lines []string) {
	for _, f := range r.Findings {
		if f.Verdict != OK {
			lines = append(lines, string(f.Verdict)+": "+f.Check+": "+f.Detail+"; "+f.Remedy)
		}
	}
	return lines
}

func TestSoundDeploymentsGetNoComplaint(t *testing.T) {
	for name, change := range map[string]func(*patient){
		"as the template makes it": func(*patient) {},
		"known by its table alone": func(p *patient) { p.StatusTable, p.QueueURL, p.Bucket, p.Stream = "", "", "", "" },
		"with no pipeline":         func(p *patient) { p.PipelineFile, p.Variables["PIPELINE_FILE"] = "", "" },
		"with a TTL":               func(p *patient) { p.deploy("ttl: {attribute: until, after: 1h}"); p.expire(p.Table, "until") },
		"with another table":       func(p *patient) { p.deploy(`{table: "${env:DOCTORS_TABLE}", set: {id: "{n}00"}}`) },
		"with no parking and no events": func(p *patient) {
			p.Variables["PARK_QUEUE_URL"], p.Variables["EVENT_BUS_NAME"], p.statusStream = "", "", ""
		},
		"beside a disabled handler": func(p *patient) {
			p.neighbour.Variables["TABLE_NAME"], p.neighbour.Mapping.State = p.Table, new("Disabled")
		},
	} {
		Equal(t, name, complaints(examine(t, change)), nil)
	}
}

var unreadWork = regexp.MustCompile(`^not_checked: (open debts|open parcels|going back)`)

func TestEachFaultIsNamedAloneWithItsRemedy(t *testing.T) {
	const other = `table: "${env:DOCTORS_TABLE}"` + "\n"
	for want, spoil := range map[string]func(*patient){
		"fault: partial responses | --uuid uuid-worker --function-response-types": func(p *patient) { p.Mapping.FunctionResponseTypes = nil },
		"fault: parallelization | --parallelization-factor 1": func(p *patient) {
			p.Mapping.ParallelizationFactor = new(int32(2))
		},
		"fault: one mapping | neighbour (uuid-neighbour), worker": func(p *patient) {
			p.neighbour.Variables["TABLE_NAME"] = p.Table
		},
		"fault: mapping state | sluice resume | --enabled": func(p *patient) { p.Mapping.State = new("Disabled") },
		"fault: on-failure destination | there is none":    func(p *patient) { p.Mapping.DestinationConfig = nil },
		"fault: on-failure destination | only the position": func(p *patient) {
			p.Mapping.DestinationConfig.OnFailure.Destination = new("arn:aws:sqs:us-east-1:1:q")
		},
		"warning: delivery | older than 60 s": func(p *patient) {
			p.Mapping.MaximumRecordAgeInSeconds = new(int32(60))
		},
		"warning: delivery | has a filter": func(p *patient) { p.Mapping.FilterCriteria = aFilter },
		"warning: delivery | --no-aggregate": func(p *patient) {
			*p.Mapping.EventSourceArn += "/consumer/c:1"
		},
		"fault: stream retention | --maximum-retry-attempts 648": func(p *patient) {
			p.Mapping.MaximumRetryAttempts = new(int32(-1))
		},
		"warning: stream retention | 24 hours is short for 1300": func(p *patient) {
			p.Mapping.MaximumRetryAttempts = new(int32(1300))
		},
		"warning: dead-letter queue | after 96 hours": func(p *patient) {
			p.setQueue(p.QueueURL, "MessageRetentionPeriod", "345600")
		},
		"fault: dead-letter queue | does not exist": func(p *patient) {
			p.QueueURL += "x"
			p.Variables["DLQ_URL"] += "x"
		},
		"fault: settings | has no STATUS_TABLE_NAME":        func(p *patient) { delete(p.Variables, "STATUS_TABLE_NAME") },
		"fault: status table TTL | AttributeName=expiresAt": func(p *patient) { p.expire(p.StatusTable, "none") },
		"fault: status table key | has the key id:N": func(p *patient) {
			p.StatusTable, p.Variables["STATUS_TABLE_NAME"] = p.Variables["DOCTORS_TABLE"], p.Variables["DOCTORS_TABLE"]
			p.expire(p.StatusTable, "expiresAt")
		},
		"fault: parking | never written | create-event-source-mapping": func(p *patient) { p.parked.FunctionArn = new("neighbour") },
		"fault: parking | sluice resume | uuid-parked --enabled":       func(p *patient) { p.parked.State = new("Disabled") },
		"fault: parking | uuid-parked --function-response-types":       func(p *patient) { p.parked.FunctionResponseTypes = nil },
		"fault: parking | deletes each parcel":                         func(p *patient) { p.parked.FilterCriteria = aFilter },
		"fault: parking | after 96 hours": func(p *patient) {
			p.setQueue(p.ParkQueueURL, "MessageRetentionPeriod", "345600")
		},
		"fault: parking | redrive policy":     func(p *patient) { p.setQueue(p.ParkQueueURL, "RedrivePolicy", "{}") },
		"fault: parking | does not exist":     func(p *patient) { p.Variables["PARK_QUEUE_URL"] += "x" },
		"fault: parking | a queue of its own": func(p *patient) { p.Variables["PARK_QUEUE_URL"] = p.QueueURL },
		"warning: parking | VisibilityTimeout=60": func(p *patient) {
			p.setQueue(p.ParkQueueURL, "VisibilityTimeout", "30")
		},
		"warning: parking | --batch-size 1":                       func(p *patient) { p.parked.BatchSize = new(int32(10)) },
		"warning: parking | MaximumConcurrency=4":                 func(p *patient) { p.parked.ScalingConfig = nil },
		"fault: job events | has no stream":                       func(p *patient) { p.statusStream = "" },
		"fault: job events | no event is sent | stream/12":        func(p *patient) { p.statusStream += "2" },
		"fault: job events | uuid-jobs --enabled":                 func(p *patient) { p.jobs.State = new("Disabled") },
		"fault: job events | PROBLEM: denied":                     func(p *patient) { p.jobs.LastProcessingResult = new("PROBLEM: denied") },
		"fault: job events | uuid-jobs --function-response-types": func(p *patient) { p.jobs.FunctionResponseTypes = nil },
		"fault: job events | event bus absent does not exist":     func(p *patient) { p.Variables["EVENT_BUS_NAME"] = "absent" },
		"warning: job events | has no filter":                     func(p *patient) { p.jobs.FilterCriteria = nil },
		"fault: table TTL | has no TTL":                           func(p *patient) { p.deploy("ttl: {attribute: until, after: 1h}") },
		"fault: table TTL | on ends, and Sluice writes until": func(p *patient) {
			p.deploy("ttl: {attribute: until, after: 1h}")
			p.expire(p.Table, "ends")
		},
		"fault: table key | neither sets nor copies sk": func(p *patient) { p.deploy("pick: [pk, n]") },
		"fault: table key | never a number":             func(p *patient) { p.deploy(other + `set: {id: "A#{id}"}`) },
		"warning: table key | sets pk and leaves id":    func(p *patient) { p.deploy(other + `set: {pk: "A#{id}"}`) },
		"fault: local pipeline | makes other items":     func(p *patient) { p.edit(`set: {pk: "B#{id}", sk: S}`) },
		"warning: local pipeline | its text differs": func(p *patient) {
			p.edit(p.Files["pipeline/p.yaml"] + "\nretry: {attempts: 3}")
		},
		"not_checked: local pipeline | give --pipeline":       func(p *patient) { p.PipelineFile = "" },
		"not_checked: one mapping | allow lambda:GetFunction": func(p *patient) { p.denied = "functions/neighbour" },
		"not_checked: status table TTL | DescribeTimeToLive":  func(p *patient) { p.denied = "DescribeTimeToLive" },
	} {
		got := complaints(examine(t, spoil))
		Contains(t, strings.Join(got, "\n"), strings.Split(want, " | ")...)
		// A queue or a table that is wrong also keeps the doctor from reading what is open.
		got = slices.DeleteFunc(got, unreadWork.MatchString)
		if len(got) != 1 {
			t.Errorf("want only %q, got %q", want, got)
		}
	}
}

func TestAPipelineThatIsNotInTheZipIsAFault(t *testing.T) {
	Contains(t, complaints(examine(t, func(p *patient) { clear(p.Files) }))[0], "fault: deployed pipeline", "open pipeline/p.yaml")
}

func TestWithoutPermissionNothingIsOK(t *testing.T) {
	report := examine(t, func(p *patient) { p.denied, p.PipelineFile = "/", "" })
	Equal(t, "checks that were not made", report.Count(NotChecked), len(report.Findings))
}

func TestNoProbeIsSentDuringAPause(t *testing.T) {
	report := examine(t, func(p *patient) { p.Mapping.State = new("Disabled") })
	report.Probe(t.Context(), new(deployment.Deployment), time.Minute)
	Contains(t, complaints(report)[1], "not_checked: probe", "sluice resume")
}

func TestProbeIsCountedOnEachShardAndWritesNothing(t *testing.T) {
	for _, pipeline := range []string{"set: {pk: a, sk: s}", "each: lines"} {
		Virtual(t, Options{Shards: 3, Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			var report Report
			report.Probe(t.Context(), b.Deployment, time.Minute)
			Contains(t, complaints(report)[0], "fault: probe: after 1m0s", "0 of 3 shards")

			ctx, stop := context.WithCancel(t.Context())
			var polling sync.WaitGroup
			defer polling.Wait()
			defer stop()
			polling.Go(func() {
				time.Sleep(5 * time.Second)
				_ = emulator.Poller{Deployment: b.Deployment, NewHandler: b.NewHandler, Attempts: 10}.Run(ctx, nil) // It ends with ctx.
			})
			report.Probe(t.Context(), b.Deployment, time.Minute)
			Contains(t, report.Findings[1].Detail, "3 shards, with a record through each, counted within 5.5s")
			b.WantItems()
			b.WantLetters()
		})
	}
}
