package doctor

import (
	"archive/zip"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	alarmtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	tabletypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/account"
	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
)

// patient is a deployment that is sound until a test spoils it. The Bed's settings are the command's.
type patient struct {
	*Bed
	*fakeFunction
	account account.Account
	// neighbour is another team's function, on another stream. functions has both, by name.
	neighbour *fakeFunction
	functions map[string]*fakeFunction
	// The worker's mappings, and the neighbour's. One without an event source does not exist.
	mapping, parked, jobs, theirs types.EventSourceMappingConfiguration
	// other is a table with a number as its key.
	other string
	// described has members to put in the descriptions of tables, streams and secrets, by name.
	described map[string]members
	// denied is the action for which the command has no permission, or a prefix of it.
	denied string
	// slowScan makes a scan outlast the time that the doctor gives it.
	slowScan bool
	// calls counts the doctor's calls, by action.
	calls map[string]int
}

// members are part of a JSON object.
type members = map[string]any

type fakeFunction struct {
	types.FunctionConfiguration
	variables map[string]string
	reserved  *int32
	// files are those of its zip, which has none if files is nil. They all have the same mode.
	files map[string]string
	mode  fs.FileMode
}

const (
	topic        = "arn:aws:sns:us-east-1:000000000000:alarms"
	customerKey  = "arn:aws:kms:us-east-1:000000000000:key/ours"
	statusStream = "arn:aws:dynamodb:us-east-1:000000000000:table/status/stream/1"
	functionARN  = "arn:aws:lambda:us-east-1:000000000000:function:"
)

var (
	numberKey = item.Schema{Key: []item.KeyAttribute{{Name: "id", Type: tabletypes.ScalarAttributeTypeN}}}
	aFilter   = &types.FilterCriteria{Filters: []types.Filter{{}}}
)

// admit runs a test on a new patient, under virtual time.
func admit(t *testing.T, options Options, test func(*patient)) {
	other := Name()
	t.Setenv("DOCTORS_TABLE", "")
	t.Setenv("DOCTORS_TOKEN", "")
	options.Others = map[string]item.Schema{other: numberKey}
	Virtual(t, options, func(_ *testing.T, b *Bed) {
		p := &patient{Bed: b, other: other, described: map[string]members{}, calls: map[string]int{}}
		p.addFunctions()
		p.addParkingAndEvents()
		p.addRoleAndAlarms()
		p.expire(b.StatusTable, "expiresAt")
		p.setQueue(p.QueueURL, "MessageRetentionPeriod", "1209600")
		p.deploy(`set: {pk: "A#{id}", sk: S}`)
		test(p)
	})
}

func examine(t *testing.T, spoil func(*patient)) (report Report) {
	admit(t, Options{}, func(p *patient) {
		spoil(p)
		report, _ = p.examine()
	})
	return report
}

var onlyReads = regexp.MustCompile(`^(\w+:(Describe.*|Get.*|List.*|Simulate.*|Query|Scan)|download)$`)

// examine also returns the deployment as the doctor has completed it.
func (p *patient) examine() (Report, *deployment.Deployment) {
	d := deployment.New(emulator.New(http.HandlerFunc(p.serve)).Config(), p.Settings, p.Pipeline)
	report := Examine(p.T.Context(), d, 2*time.Second)
	for action := range p.calls {
		if !onlyReads.MatchString(action) {
			p.T.Errorf("the doctor called %s", action)
		}
	}
	d = deployment.New(p.Config(), d.Settings, p.Pipeline)
	return report, d
}

func (p *patient) addFunctions() {
	deployed := func(name string, settings deployment.Settings) (*fakeFunction, types.EventSourceMappingConfiguration) {
		template := function.AsTemplate(name, settings)
		template.Mapping.FunctionArn = new(functionARN + name)
		return &fakeFunction{
			FunctionConfiguration: types.FunctionConfiguration{
				FunctionName: &name, Timeout: new(int32(60)), MemorySize: new(int32(1769)), State: types.StateActive,
				Runtime: types.RuntimeProvidedal2023, Architectures: []types.Architecture{types.ArchitectureArm64},
				Role: new("arn:aws:iam::000000000000:role/" + name + "-role"),
			},
			variables: template.Variables, files: map[string]string{"bootstrap": program(elf.EM_AARCH64)}, mode: 0o755,
		}, template.Mapping
	}
	p.fakeFunction, p.mapping = deployed("worker", p.Settings)
	p.neighbour, p.theirs = deployed("neighbour", deployment.Settings{Stream: "theirs"})
	p.functions = map[string]*fakeFunction{"worker": p.fakeFunction, "neighbour": p.neighbour}
	p.variables["DOCTORS_TABLE"] = p.other
}

// program is the header of a Linux program.
func program(machine elf.Machine) string {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	encoded, _ := binary.Append(nil, binary.LittleEndian, header)
	return string(encoded)
}

func queueARN(url string) *string { return new("arn:aws:sqs:us-east-1:000000000000:" + path.Base(url)) }

func (p *patient) addParkingAndEvents() {
	attributes := map[string]string{"MessageRetentionPeriod": "1209600", "VisibilityTimeout": "60"}
	request := &sqs.CreateQueueInput{QueueName: new(Name()), Attributes: attributes}
	p.ParkQueueURL = *Must(p.SQS.CreateQueue(p.T.Context(), request))(p.T).QueueUrl
	p.variables["PARK_QUEUE_URL"], p.variables["EVENT_BUS_NAME"] = p.ParkQueueURL, "default"
	p.described[p.StatusTable] = members{"StreamSpecification": members{"StreamEnabled": true}, "LatestStreamArn": statusStream}
	p.parked, p.jobs = p.mapping, p.mapping
	p.parked.UUID, p.parked.EventSourceArn = new("uuid-parked"), queueARN(p.ParkQueueURL)
	p.parked.BatchSize, p.parked.ScalingConfig = new(int32(1)), &types.ScalingConfig{MaximumConcurrency: new(int32(4))}
	p.jobs.UUID, p.jobs.EventSourceArn, p.jobs.FilterCriteria = new("uuid-jobs"), new(statusStream), aFilter
}

func (p *patient) addRoleAndAlarms() {
	on := func(name, value string) []alarmtypes.Dimension {
		return []alarmtypes.Dimension{{Name: &name, Value: &value}}
	}
	math := []alarmtypes.MetricDataQuery{
		{Expression: new("FILL(invoked, 0)")},
		{MetricStat: &alarmtypes.MetricStat{Metric: &alarmtypes.Metric{
			MetricName: new("InvokedEventCount"), Dimensions: on("EventSourceMappingUUID", "uuid-worker"),
		}}},
	}
	enabled, actions := new(true), []string{topic}
	p.account = account.Account{
		Others: http.HandlerFunc(p.describe), Role: *p.Role, Topics: map[string]map[string]string{topic: {"SubscriptionsConfirmed": "1"}},
		Alarms: []alarmtypes.MetricAlarm{
			{AlarmName: new("theirs"), Dimensions: on("FunctionName", "neighbour"), StateValue: alarmtypes.StateValueAlarm},
			{AlarmName: new("errors"), Dimensions: on("FunctionName", "worker"), ActionsEnabled: enabled, AlarmActions: actions},
			{AlarmName: new("dead"), Dimensions: on("QueueName", path.Base(p.QueueURL)), ActionsEnabled: enabled, AlarmActions: actions},
			{AlarmName: new("stalled"), Metrics: math, ActionsEnabled: enabled, AlarmActions: actions},
		},
	}
	p.forbid("nothing", account.Decision{})
}

// forbid has the role allow all but the questions that contain text, as "action resource".
func (p *patient) forbid(text string, how account.Decision) {
	p.account.Decide = func(q account.Question) account.Decision {
		if strings.Contains(q.Action+" "+q.Resource, text) {
			return how
		}
		return account.Decision{Allowed: true}
	}
}

func (p *patient) eachAlarm(change func(*alarmtypes.MetricAlarm)) {
	for i := range p.account.Alarms {
		change(&p.account.Alarms[i])
	}
}

func (p *patient) serve(w http.ResponseWriter, r *http.Request) {
	action, serve := account.Action(r), p.account.ServeHTTP
	switch {
	case strings.HasSuffix(r.URL.Path, "/event-source-mappings"):
		action, serve = "lambda:ListEventSourceMappings", p.listMappings
	case strings.Contains(r.URL.Path, "/functions/"):
		action, serve = "lambda:GetFunction "+strings.TrimPrefix(path.Base(r.URL.Path), functionARN), p.getFunction
	case r.URL.Path == "/zip":
		action, serve = "download", p.sendZip
	case r.URL.Query().Has("list-type"):
		action = "s3:ListBucket"
	}
	p.calls[strings.Fields(action)[0]]++
	switch {
	case p.denied == "*", p.denied != "" && strings.HasPrefix(action, p.denied):
		account.Refuse(w, r, http.StatusForbidden, "AccessDenied")
	case p.slowScan && action == "dynamodb:Scan":
		<-r.Context().Done()
	default:
		serve(w, r)
	}
}

// listMappings gives one mapping a page.
func (p *patient) listMappings(w http.ResponseWriter, r *http.Request) {
	all, page := []types.EventSourceMappingConfiguration{p.theirs, p.mapping, p.parked, p.jobs}, members{}
	at, _ := strconv.Atoi(r.FormValue("Marker"))
	if at+1 < len(all) {
		page["NextMarker"] = strconv.Itoa(at + 1)
	}
	if all[at].EventSourceArn != nil {
		listed := struct {
			types.EventSourceMappingConfiguration
			LastModified int64 `json:",omitzero"`
		}{EventSourceMappingConfiguration: all[at]}
		if all[at].LastModified != nil {
			listed.LastModified = all[at].LastModified.Unix()
		}
		page["EventSourceMappings"] = []any{listed}
	}
	_ = json.NewEncoder(w).Encode(page)
}

func (p *patient) getFunction(w http.ResponseWriter, r *http.Request) {
	name, alias, _ := strings.Cut(strings.TrimPrefix(path.Base(r.URL.Path), functionARN), ":")
	f := p.functions[name]
	if f == nil {
		account.Refuse(w, r, http.StatusNotFound, "ResourceNotFoundException")
		return
	}
	f.Environment = &types.EnvironmentResponse{Variables: f.variables}
	reply := members{"Configuration": f.FunctionConfiguration}
	if f.files != nil {
		reply["Code"] = members{"Location": "http://" + r.Host + "/zip"}
	}
	if alias == "" {
		reply["Concurrency"] = members{"ReservedConcurrentExecutions": f.reserved}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (p *patient) sendZip(w http.ResponseWriter, _ *http.Request) {
	archive := zip.NewWriter(w)
	for name, text := range p.files {
		header := &zip.FileHeader{Name: name}
		header.SetMode(p.mode)
		_, _ = io.WriteString(Must(archive.CreateHeader(header))(p.T), text)
	}
	Check(p.T, archive.Close())
}

// describe adds to a description what the emulator leaves out.
func (p *patient) describe(w http.ResponseWriter, r *http.Request) {
	body := Must(io.ReadAll(r.Body))(p.T)
	r.Body = io.NopCloser(bytes.NewReader(body))
	for name, added := range p.described {
		within, describes := map[string]string{
			"dynamodb:DescribeTable": "Table", "kinesis:DescribeStreamSummary": "StreamDescriptionSummary", "secretsmanager:DescribeSecret": "",
		}[account.Action(r)]
		if !describes || !bytes.Contains(body, []byte(name)) {
			continue
		}
		reply, whole := httptest.NewRecorder(), members{}
		p.ServeHTTP(reply, r)
		Check(p.T, json.Unmarshal(reply.Body.Bytes(), &whole))
		part, nested := whole[within].(members)
		if !nested {
			part = whole
		}
		maps.Copy(part, added)
		w.WriteHeader(reply.Code)
		_ = json.NewEncoder(w).Encode(whole)
		return
	}
	p.ServeHTTP(w, r)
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

// configure gives the worker and the command the same setting.
func (p *patient) configure(setting deployment.Setting, value string) {
	p.variables[setting.Variable], *setting.Field(&p.Settings) = value, value
}

// deploy gives the worker and the command the same pipeline.
func (p *patient) deploy(text string) {
	p.variables["PIPELINE_FILE"], p.files["pipeline/p.yaml"] = "pipeline/p.yaml", text
	p.edit(text)
}

func (p *patient) edit(text string) {
	p.PipelineFile = filepath.Join(p.T.TempDir(), "p.yaml")
	Check(p.T, os.WriteFile(p.PipelineFile, []byte(text), 0o600))
}

// callWith deploys a pipeline whose service, which is never called, has a header.
func (p *patient) callWith(header string) {
	p.deploy(`service: {url: "http://127.0.0.1/", headers: {Version: 2, Authorization: "` + header + `"}} # not ${secret:comment}`)
}

// useSecret creates a secret, and deploys a pipeline that names it.
func (p *patient) useSecret() (name string) {
	name = Name()
	request := &secretsmanager.CreateSecretInput{Name: &name, SecretString: &name}
	Must(secretsmanager.NewFromConfig(p.AWS).CreateSecret(p.T.Context(), request))(p.T)
	p.callWith("Bearer ${secret:" + name + "#token}")
	return name
}

func line(f Finding) string {
	return string(f.Verdict) + ": " + f.Check + ": " + f.Detail + "; " + f.Remedy
}

func complaints(r Report) (lines []string) {
	for _, f := range r.Findings {
		if f.Verdict != OK {
			lines = append(lines, line(f))
		}
	}
	return lines
}
