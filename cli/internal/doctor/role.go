package doctor

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/parking"
)

// need is what the worker's role must allow on one resource. A test compares the actions with those of the template's role.
type need struct {
	// what is how a sentence names the resource.
	what, resource string
	actions        []string
	// parameter is the template's parameter that grants it, if one does.
	parameter string
	// harm says what goes wrong without the permission, if the worker keeps running. It is empty if the worker would stop.
	harm string
}

func actionsOf(service string, names ...string) []string {
	for i, name := range names {
		names[i] = service + ":" + name
	}
	return names
}

func (w *worker) roleName() string { return path.Base(aws.ToString(w.Role)) }

func (w *worker) isInOtherAccount(resource string) bool {
	parsed, err := arn.Parse(resource)
	return err == nil && parsed.AccountID != "" && parsed.AccountID != w.arn.AccountID
}

const tryProbe = "run sluice doctor --probe, and read the worker's log"

func (e *examination) judgeRole(ctx context.Context, w *worker) []Finding {
	if w.isLocal() {
		return []Finding{notOnLocal("IAM: its worker may do anything")}
	}
	needs, complaints := e.needsOfPipeline(ctx)
	needs = append(needs, e.needsOfPlatform(w)...)
	for _, n := range needs {
		if w.isInOtherAccount(n.resource) {
			complaints = append(complaints, unchecked("%s is in another account, whose policy doctor cannot read", n.what).fix(tryProbe))
			continue
		}
		r, err := e.simulate(ctx, w, n.resource, n.actions)
		if err != nil {
			return append(complaints, unread("role "+w.roleName(), "iam:SimulatePrincipalPolicy", err))
		}
		if len(r.denied) > 0 {
			complaints = append(complaints, n.refused(w, r.denied))
		}
		if len(r.undecided) > 0 {
			complaints = append(complaints, r.doubt(w, n.what))
		}
	}
	return orElse(complaints, ok("IAM's simulator lets role %s make the worker's calls on %s; "+
		"their own policies, and tables that only Go code names, were not read", w.roleName(), terminal.Some(len(needs), "resource")))
}

func (r ruling) doubt(w *worker, what string) Finding {
	return unchecked("doctor cannot tell whether role %s may call %s on %s, because %s",
		w.roleName(), strings.Join(r.undecided, ", "), what, r.why).fix(tryProbe)
}

func (n need) refused(w *worker, denied []string) Finding {
	remedy := "allow the role those actions on " + n.resource + ", in its policies and in any permissions boundary"
	if n.parameter != "" {
		remedy = fmt.Sprintf("add it to the stack's %s, and deploy; or %s", n.parameter, remedy)
	}
	lack := fmt.Sprintf("role %s may not call %s on %s", w.roleName(), strings.Join(denied, ", "), n.what)
	if n.harm != "" {
		return warning("%s, so %s", lack, n.harm).fix("%s", remedy)
	}
	return fault("%s, so the worker stops as soon as it needs that", lack).fix("%s", remedy)
}

// needsOfPipeline also returns a finding for each thing that it cannot name.
func (e *examination) needsOfPipeline(ctx context.Context) (needs []need, unknown []Finding) {
	for _, table := range e.dataTables() {
		n := need{what: "table " + table, resource: e.tableARN(table), actions: actionsOf("dynamodb",
			"DescribeTable", "GetItem", "PutItem", "UpdateItem", "DeleteItem", "ConditionCheckItem", "BatchGetItem", "BatchWriteItem")}
		if table != e.Table {
			n.parameter = "OtherTableNames"
		}
		needs = append(needs, n)
	}
	if e.pipeline == nil || !e.pipeline.deployed {
		return needs, []Finding{unchecked("the deployed pipeline was not read, so doctor does not know all its tables and secrets")}
	}
	for _, id := range e.pipeline.secrets {
		secret, err := e.readSecret(ctx, id)
		if err != nil { // A secret's ARN ends in random letters, so its name is not enough.
			unknown = append(unknown, unchecked("secret %s was not read, so doctor cannot ask whether the role may read it", id))
			continue
		}
		actions := actionsOf("secretsmanager", "GetSecretValue")
		needs = append(needs, need{what: "secret " + id, resource: aws.ToString(secret.ARN), actions: actions, parameter: "SecretArns"})
	}
	return needs, unknown
}

// needsOfPlatform are those of Sluice's own resources, and of the calls that Lambda makes in the worker's name.
func (e *examination) needsOfPlatform(w *worker) (needs []need) {
	add := func(what, resource, service string, names ...string) {
		needs = append(needs, need{what: what, resource: resource, actions: actionsOf(service, names...)})
	}
	if m := e.mapping; m != nil {
		add("the stream", m.stream(), "kinesis", "DescribeStreamSummary", "ListShards", "GetShardIterator", "GetRecords")
		if m.source() != m.stream() {
			add("the stream's consumer", m.source(), "kinesis", "SubscribeToShard")
		}
	}
	if e.StatusTable != "" && !e.notStatusTable {
		add("the status table", e.tableARN(e.StatusTable), "dynamodb",
			"GetItem", "Query", "PutItem", "UpdateItem", "DeleteItem", "ConditionCheckItem")
	}
	if e.QueueURL != "" {
		add("the dead-letter queue", w.queueARN(e.QueueURL), "sqs", "SendMessage")
	}
	if e.ParkQueueURL != "" {
		add("the parking queue", w.queueARN(e.ParkQueueURL), "sqs",
			"SendMessage", "ChangeMessageVisibility", "ReceiveMessage", "DeleteMessage", "GetQueueAttributes")
	}
	if e.Bucket != "" {
		bucket := arn.ARN{Partition: w.arn.Partition, Service: "s3", Resource: e.Bucket}.String()
		add("the bucket", bucket, "s3", "ListBucket")
		add("the bucket's abandoned batches", bucket+"/"+dlq.AbandonedPrefix+"*", "s3", "PutObject")
		add("the bucket's dead letters", bucket+"/"+dlq.PayloadPrefix+"*", "s3", "PutObject")
		if e.ParkQueueURL != "" {
			add("the bucket's parcels", bucket+"/"+parking.Prefix+"*", "s3", "PutObject", "GetObject")
		}
	}
	if bus := w.variables[deployment.EventBus.Variable]; bus != "" {
		if !arn.IsARN(bus) {
			bus = w.arnOf("events", "event-bus/"+bus)
		}
		add("the event bus", bus, "events", "PutEvents")
	}
	for _, m := range e.allMappings {
		if w.isTargetOf(m) && strings.Contains(m.source(), ":dynamodb:") && !m.paused() {
			add("the status table's stream", m.source(), "dynamodb", "DescribeStream", "GetShardIterator", "GetRecords")
		}
	}
	group := "/aws/lambda/" + w.name
	if w.LoggingConfig != nil && w.LoggingConfig.LogGroup != nil {
		group = *w.LoggingConfig.LogGroup
	}
	return append(needs, need{
		what: "log group " + group, resource: w.arnOf("logs", "log-group:"+group+":log-stream:*"),
		actions: actionsOf("logs", "CreateLogStream", "PutLogEvents"), harm: "the worker has no log, and alarms on its own metrics stay quiet",
	})
}

// queueARN uses the account and the name, which end a queue's URL.
func (w *worker) queueARN(url string) string {
	queue := w.arn
	queue.Service, queue.AccountID, queue.Resource = "sqs", path.Base(path.Dir(url)), path.Base(url)
	return queue.String()
}
