package contracts

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	alarmtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/account"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
)

func TestPolicyGrantsExactlyTheOperatorsCalls(t *testing.T) {
	policy := stackOf(t, parameters{"SecretArns": "secrets", "EventBusName": bus, "AlarmTopicArn": topic}).Policies()["OperatorPolicy"]
	calls := callLog{needed: map[string]bool{}}
	calls.operate(t)
	calls.work(t) // A redrive makes the worker's calls, with the operator's permissions.
	delete(calls.needed, "s3:PutObject on payloads")
	calls.needed["s3:PutObject on bucket"] = true
	Equal(t, "what is granted, against what is called", grants(policy), slices.Sorted(maps.Keys(calls.needed)))
}

// operate runs every command that reaches a deployment.
func (l *callLog) operate(t *testing.T) {
	b := Live(t, Options{Parking: true})
	b.EventBus = bus
	var asked askedOfRole
	sluice := l.command(t, b, &asked)
	sluice("", "top")
	sluice(`{"pk":"a","unsorted":"s"}`+"\n"+strings.Repeat("!", 900<<10), "send - --job j")
	sluice(`{"pk":"b","sk":"s"}`, "send - --job j --reuse")
	b.Drain(b.NewHandler)
	Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Records(Aggregate(record.Label{Job: "k"}, `{"pk":"c","sk":"s"}`, "{"))))
	sluice(strings.ReplaceAll(sluice("", "dlq export"), `"unsorted":`, `"sk":`), "redrive --from -")
	for _, arguments := range []string{
		"check -",
		"status",
		"status k --total 2",
		"report j",
		"redrive",
		"check --since 1h --read-limit off",
		"verify --read-limit off",
		"explain b --since 1h --read-limit off",
		"dlq drop --all --yes",
		"doctor --probe --timeout 1ms",
	} {
		sluice(`{"pk":"a","sk":"s"}`, arguments)
	}
	undo(b, sluice)
	Contains(t, sluice("", "pause --json"), `"done": true`, `"state": "Disabled"`, `"retentionHours": 24`)
	Contains(t, sluice("", "resume"), "Resumed.")
	leaveUnfinished(b)
	Contains(t, sluice("", "doctor --pipeline "+pipelineWithSecret(b)), "alarm errors goes to topic", "its value was not read")
	asked.matchesTheTemplate(t)
	Contains(t, sluice("", "write-off --parcels --yes"), "Not written off: 1 parcel")
	Contains(t, sluice("", "write-off --parcels --before 0s --yes"), "Wrote off 1 parcel")
	Contains(t, sluice("", "write-off --yes --debts-to "+b.Table), "Wrote off 1 debt")
}

// command deploys the bed's worker, with a role and an alarm, and returns what runs the built command on that.
func (l *callLog) command(t *testing.T, b *Bed, asked *askedOfRole) func(stdin, arguments string) string {
	const role = "arn:aws:iam::000000000000:role/worker"
	alarm := alarmtypes.MetricAlarm{
		AlarmName: new("errors"), Dimensions: []alarmtypes.Dimension{{Name: new("FunctionName"), Value: new("worker")}},
		ActionsEnabled: new(true), AlarmActions: []string{topic},
	}
	lambda := &emulator.Lambda{Role: new(role), Others: &account.Account{
		Others: withStack(b), Role: role, Decide: asked.allow,
		Alarms: []alarmtypes.MetricAlarm{alarm}, Topics: map[string]map[string]string{topic: {"SubscriptionsConfirmed": "1"}},
	}}
	settings := b.Settings
	settings.PipelineFile = "pipeline/p.yaml" // The function has no zip, so doctor takes the names of secrets from the operator's copy.
	lambda.Deploy("worker", settings, 640)
	cloud := emulator.New(lambda)
	cloud.Set(front.Conditions{Script: l.script(func(call front.Call) []string { return operatorNeeds(b, call) })})
	Check(t, cloud.Listen(t.Context(), 0))
	binary := Must(function.Build(t.Context(), "sluice", t.TempDir()))(t)
	return func(stdin, arguments string) string {
		command := exec.CommandContext(t.Context(), binary, strings.Fields(arguments+" --stack sluice")...)
		var stderr strings.Builder
		command.Env = function.Environment(cloud.Environment(deployment.Settings{}))
		command.Stdin, command.Stderr = strings.NewReader(stdin), &stderr
		out, _ := command.Output()
		if code := command.ProcessState.ExitCode(); code != 0 && code != 3 {
			t.Fatalf("sluice %s: exit code %d: %s", arguments, code, &stderr)
		}
		return string(out)
	}
}

const topic = "arn:aws:sns:us-east-1:000000000000:alarms"

func pipelineWithSecret(b *Bed) (file string) {
	secret := Name()
	request := &secretsmanager.CreateSecretInput{Name: &secret, SecretString: &secret}
	Must(secretsmanager.NewFromConfig(b.AWS).CreateSecret(b.T.Context(), request))(b.T)
	file = filepath.Join(b.T.TempDir(), "p.yaml")
	Check(b.T, os.WriteFile(file, []byte(`service: {url: "http://127.0.0.1/", headers: {A: "${secret:`+secret+`}"}}`), 0o600))
	return file
}

// askedOfRole is what doctor has asked the policy simulator.
type askedOfRole struct {
	mu        sync.Mutex
	questions []account.Question
}

func (a *askedOfRole) allow(q account.Question) account.Decision {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.questions = append(a.questions, q)
	return account.Decision{Allowed: true}
}

// matchesTheTemplate checks that doctor asks for every call of the worker's own, and for none that the template's role lacks.
func (a *askedOfRole) matchesTheTemplate(t *testing.T) {
	a.mu.Lock()
	defer a.mu.Unlock()
	policies := stackOf(t, parameters{"EventBusName": bus, "OtherTableNames": "other", "SubnetIds": "subnet"}).Policies()
	asked, granted := map[string]bool{}, map[string]bool{}
	for _, q := range a.questions {
		asked[q.Action] = true
	}
	for _, name := range []string{"worker", "platform"} {
		for _, statement := range policies[name].Statement {
			for _, action := range statement.Action {
				granted[action] = true
				Equal(t, "doctor asks about "+action, asked[action] || name == "platform", true)
			}
			for _, condition := range statement.Condition {
				for key := range condition {
					Equal(t, "doctor gives the simulator "+key, a.questions[0].Context[key] != "", true)
				}
			}
		}
	}
	for action := range asked {
		Equal(t, "the template grants "+action, granted[action], true)
	}
}

// undo replays a pipeline that has put a wrong item, added to a counter, and deleted an item.
func undo(b *Bed, sluice func(stdin, arguments string) string) {
	const wrong = `routes: [{writes: [{set: {pk: wrong}}, {write: update, set: {pk: total, sk: s}, add: {n: 1}}, {write: delete}]}]`
	file := filepath.Join(b.T.TempDir(), "wrong.yaml")
	Check(b.T, os.WriteFile(file, []byte(wrong), 0o600))
	b.Deploy(wrong)
	b.Process(b.Put("key", `{"pk":"undone","sk":"s"}`))
	Contains(b.T, sluice("", "replay --json --read-limit off --was "+file), `"created": 1`, `"deleted": 2`)
}

// leaveUnfinished leaves a parcel whose message is lost, and a debt to the table, which it then deletes.
func leaveUnfinished(b *Bed) {
	b.Pipeline = Pipeline(b.T, "park_after: 100ms")
	b.Restart()
	b.Fail(b.WritesWith("slow"), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
	b.Deliver(append([]string{`{"pk":"hot","sk":"s"}`}, Many(9, `{"pk":"hot","sk":"slow%d"}`)...)...)
	b.TakeParcels()
	b.Pipeline = Pipeline(b.T, "{write: update, set: {pk: total, sk: s}, add: {n: 1}}")
	b.Restart()
	b.Fail(b.Writes, front.Fault{Code: front.Denied})
	b.Process(b.Records("{}"))
	b.Calm()
	Must(b.DynamoDB.DeleteTable(b.T.Context(), &dynamodb.DeleteTableInput{TableName: &b.Table}))(b.T)
}

// withStack answers CloudFormation with the bed's outputs.
func withStack(b *Bed) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/cloudformation/") {
			b.ServeHTTP(w, r)
			return
		}
		var outputs strings.Builder
		for _, setting := range deployment.All {
			fmt.Fprintf(&outputs, "<member><OutputKey>%s</OutputKey><OutputValue>%s</OutputValue></member>",
				setting.Output, *setting.Field(&b.Settings))
		}
		_, _ = fmt.Fprintf(w, "<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs>%s</Outputs></member>"+
			"</Stacks></DescribeStacksResult></DescribeStacksResponse>", &outputs)
	}
}

const (
	mappingARN   = "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:event-source-mapping:"
	bothMappings = mappingARN + "${Mapping} " + mappingARN + "${ParkMapping}"
)

func operatorNeeds(b *Bed, call front.Call) []string {
	switch {
	case call.Service == "cloudformation":
		return []string{"cloudformation:" + Must(url.ParseQuery(string(call.Body)))(b.T).Get("Action") + " on ${AWS::StackId}"}
	case call.Service == "iam":
		return []string{"iam:" + Must(url.ParseQuery(string(call.Body)))(b.T).Get("Action") + " on ${Role.Arn}"}
	case call.Service == "sns":
		return []string{"sns:" + Must(url.ParseQuery(string(call.Body)))(b.T).Get("Action") + " on " + topic}
	case call.Service == "monitoring":
		return []string{"cloudwatch:" + path.Base(call.Path) + " on *"}
	case call.Service == "kinesis":
		return []string{"kinesis:" + call.Operation + " on stream"}
	case call.Service == "s3" && call.Operation == "":
		return []string{"s3:ListBucket on bucket"}
	case call.Service == "s3":
		return []string{"s3:" + call.Operation + " on bucket"}
	case strings.HasSuffix(call.Path, "/event-source-mappings"):
		return []string{"lambda:ListEventSourceMappings on *"}
	case strings.Contains(call.Path, "/event-source-mappings/") && len(call.Body) > 0:
		return []string{"lambda:UpdateEventSourceMapping on " + bothMappings}
	case strings.HasSuffix(call.Path, ":function:worker"):
		return []string{"lambda:GetFunction on worker"}
	default:
		return needs(b, call)
	}
}
