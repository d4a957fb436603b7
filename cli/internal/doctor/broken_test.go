package doctor

import (
	"debug/elf"
	"os"

	alarmtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator/account"
	. "github.com/sluice/sluice/internal/testbed"
)

// broken is a deployment with one thing wrong.
type broken struct {
	name string
	// want is "verdict: check", and then parts of the finding's text, with " | " between them.
	want string
	// read is the call without which the check must be "not checked".
	read  string
	spoil func(*patient)
	// also lists the other checks that have a fault or a warning.
	also string
	// partly says that the check looks at other things too, which are ok.
	partly bool
}

func breaks(name, want, read string, spoil func(*patient)) broken {
	return broken{name: name, want: want, read: read, spoil: spoil}
}

func (b broken) and(also string) broken { b.also = also; return b }
func (b broken) amongOthers() broken    { b.partly = true; return b }

const (
	listMappings   = "lambda:ListEventSourceMappings"
	getWorker      = "lambda:GetFunction worker"
	download       = "download"
	describeStream = "kinesis:DescribeStreamSummary"
	describeTable  = "dynamodb:DescribeTable"
	describeTTL    = "dynamodb:DescribeTimeToLive"
	getQueue       = "sqs:GetQueueAttributes"
	listBucket     = "s3:ListBucket"
	describeSecret = "secretsmanager:DescribeSecret"
	describeBus    = "events:DescribeEventBus"
	simulateRole   = "iam:SimulatePrincipalPolicy"
	describeAlarms = "cloudwatch:DescribeAlarms"
	getTopic       = "sns:GetTopicAttributes"

	toOther = `table: "${env:DOCTORS_TABLE}"` + "\n"
	withTTL = "ttl: {attribute: until, after: 1h}"
)

func writeUnits(units int) members {
	return members{"ProvisionedThroughput": members{"WriteCapacityUnits": units}}
}

// oldHandler moves the neighbour to the worker's stream, and gives it a variable.
func (p *patient) oldHandler(variable, value string) {
	p.theirs.EventSourceArn, p.neighbour.variables = new(*p.mapping.EventSourceArn), map[string]string{variable: value}
}

var brokenMappings = []broken{
	breaks("no mapping at all", "fault: one mapping | check the region | CreateMapping=true", listMappings,
		func(p *patient) { p.mapping.EventSourceArn, p.parked.EventSourceArn = nil, nil }),
	breaks("no stream mapping", "fault: one mapping | function worker has no mapping | CreateMapping=true", listMappings,
		func(p *patient) { p.mapping.EventSourceArn, p.denied = nil, "lambda:GetFunction neighbour" }),
	breaks("an alias that may not be read", "not_checked: one mapping | worker:live", listMappings,
		func(p *patient) { p.mapping.FunctionArn, p.denied = new(functionARN+"worker:live"), getWorker+":live" }),
	breaks("the function is deleted", "fault: one mapping", getWorker, func(p *patient) { delete(p.functions, "worker") }),
	breaks("another stream", "fault: settings | --stream arn:", getWorker, func(p *patient) { p.Stream = "elsewhere" }),
	breaks("paused", "fault: mapping state | sluice resume | uuid-worker --enabled", listMappings,
		func(p *patient) { p.mapping.State = new("Disabled") }),
	breaks("being deleted", "fault: mapping state | being deleted", listMappings, func(p *patient) { p.mapping.State = new("Deleting") }),
	breaks("being created", "warning: mapping state | Creating", listMappings, func(p *patient) { p.mapping.State = new("Creating") }),
	breaks("failing", "fault: mapping state | PROBLEM: KMS", listMappings,
		func(p *patient) { p.mapping.LastProcessingResult = new("PROBLEM: KMS") }),
	breaks("no partial responses", "fault: partial responses | --uuid uuid-worker --function-response-types", listMappings,
		func(p *patient) { p.mapping.FunctionResponseTypes = nil }),
	breaks("parallel", "fault: parallelization | --parallelization-factor 1", listMappings,
		func(p *patient) { p.mapping.ParallelizationFactor = new(int32(2)) }),
	breaks("bisecting", "warning: bisection | --no-bisect-batch-on-function-error", listMappings,
		func(p *patient) { p.mapping.BisectBatchOnFunctionError = new(true) }),
	breaks("no destination", "fault: on-failure destination | has none", listMappings, func(p *patient) { p.mapping.DestinationConfig = nil }),
	breaks("a queue as destination", "fault: on-failure destination | only its sequence numbers", listMappings,
		func(p *patient) { p.mapping.DestinationConfig.OnFailure.Destination = queueARN("q") }),
	breaks("another bucket as destination", "warning: on-failure destination | does not look", listMappings,
		func(p *patient) { *p.mapping.DestinationConfig.OnFailure.Destination += "2" }),
	breaks("a maximum age", "warning: delivery | older than 60 s", listMappings,
		func(p *patient) { p.mapping.MaximumRecordAgeInSeconds = new(int32(60)) }),
	breaks("a filter", "warning: delivery | has a filter", listMappings, func(p *patient) { p.mapping.FilterCriteria = aFilter }),
	breaks("fan-out", "warning: delivery | --no-aggregate", listMappings, func(p *patient) { *p.mapping.EventSourceArn += "/consumer/c:1" }),
	breaks("LATEST", "warning: delivery | LATEST", listMappings,
		func(p *patient) { p.mapping.StartingPosition = types.EventSourcePositionLatest }),
	breaks("endless retries", "fault: stream retention | --maximum-retry-attempts 648", describeStream,
		func(p *patient) { p.mapping.MaximumRetryAttempts = new(int32(-1)) }),
	breaks("too many retries", "warning: stream retention | 24 hours is short for 1300", describeStream,
		func(p *patient) { p.mapping.MaximumRetryAttempts = new(int32(1300)) }),
	breaks("too few retries", "warning: stream retention | only 2 retries", describeStream,
		func(p *patient) { p.mapping.MaximumRetryAttempts = new(int32(2)) }),

	breaks("no parking mapping", "fault: parking | never written | create-event-source-mapping", listMappings,
		func(p *patient) { p.parked.EventSourceArn = nil }),
	breaks("parking is paused", "fault: parking | sluice resume | uuid-parked --enabled", listMappings,
		func(p *patient) { p.parked.State = new("Disabled") }),
	breaks("parking has no partial responses", "fault: parking | uuid-parked --function-response-types", listMappings,
		func(p *patient) { p.parked.FunctionResponseTypes = nil }),
	breaks("parking has a filter", "fault: parking | deletes each parcel", listMappings,
		func(p *patient) { p.parked.FilterCriteria = aFilter }),
	breaks("parking has batches", "warning: parking | --batch-size 1", listMappings, func(p *patient) { p.parked.BatchSize = new(int32(10)) }),
	breaks("parking has no bound", "warning: parking | MaximumConcurrency=4", listMappings, func(p *patient) { p.parked.ScalingConfig = nil }),

	breaks("no status stream", "fault: job events | has no stream", describeTable, func(p *patient) { delete(p.described, p.StatusTable) }),
	breaks("a new status stream", "fault: job events | no event is sent | stream/2", describeTable,
		func(p *patient) { p.described[p.StatusTable]["LatestStreamArn"] = "stream/2" }),
	breaks("events are paused", "fault: job events | uuid-jobs --enabled", listMappings, func(p *patient) { p.jobs.State = new("Disabled") }),
	breaks("events fail", "fault: job events | PROBLEM: denied", listMappings,
		func(p *patient) { p.jobs.LastProcessingResult = new("PROBLEM: denied") }),
	breaks("events have no partial responses", "fault: job events | uuid-jobs --function-response-types", listMappings,
		func(p *patient) { p.jobs.FunctionResponseTypes = nil }),
	breaks("events have no filter", "warning: job events | has no filter", listMappings, func(p *patient) { p.jobs.FilterCriteria = nil }),
	breaks("no bus", "fault: job events | event bus absent does not exist", describeBus,
		func(p *patient) { p.variables["EVENT_BUS_NAME"] = "absent" }),
}

var brokenNeighbours = []broken{
	breaks("a writer on another stream", "fault: one mapping | function neighbour (mapping uuid-neighbour)", "lambda:GetFunction neighbour",
		func(p *patient) { p.neighbour.variables["TABLE_NAME"] = p.Table }),
	breaks("a writer beside a paused worker", "warning: one mapping | before you resume", "lambda:GetFunction neighbour",
		func(p *patient) { p.neighbour.variables["TABLE_NAME"], p.mapping.State = p.Table, new("Disabled") }).and("fault: mapping state"),
	breaks("the old handler has TABLE_NAME", "fault: other readers | variable TABLE_NAME | uuid-neighbour --no-enabled", listMappings,
		func(p *patient) { p.oldHandler("TABLE_NAME", p.Table) }).and("fault: one mapping"),
	breaks("the old handler has another variable", "fault: other readers | variable CONFIG | uuid-neighbour --no-enabled", listMappings,
		func(p *patient) { p.oldHandler("CONFIG", `{"table":"`+p.Table+`"}`) }),
	breaks("the old handler names no table", "warning: other readers | function neighbour | leave it", listMappings,
		func(p *patient) { p.oldHandler("ORDERS", p.Table+"-archive") }),
	breaks("the old handler may not be read", "warning: other readers | function neighbour | cannot tell", listMappings, func(p *patient) {
		p.oldHandler("ORDERS", p.Table)
		p.denied = "lambda:GetFunction neighbour"
	}),
	breaks("the old handler has a consumer", "fault: other readers | variable ORDERS", listMappings, func(p *patient) {
		p.oldHandler("ORDERS", p.Table)
		*p.theirs.EventSourceArn += "/consumer/old:1"
	}),
	breaks("a reader of the dead letters", "fault: other readers | reads the dead-letter queue | uuid-neighbour --no-enabled", listMappings,
		func(p *patient) { p.theirs.EventSourceArn = queueARN(p.QueueURL) }),
	breaks("a reader of the parcels", "fault: other readers | reads the parking queue", listMappings,
		func(p *patient) { p.theirs.EventSourceArn = queueARN(p.ParkQueueURL) }),
}

var brokenFunctions = []broken{
	breaks("a lost variable", "fault: settings | has no STATUS_TABLE_NAME", getWorker,
		func(p *patient) { delete(p.variables, "STATUS_TABLE_NAME") }),
	breaks("a timeout of 1 s", "fault: function | the timeout is 1 s | --timeout 60", getWorker,
		func(p *patient) { p.Timeout = new(int32(1)) }),
	breaks("a timeout of 10 s", "warning: function | the timeout is 10 s", getWorker, func(p *patient) { p.Timeout = new(int32(10)) }),
	breaks("little memory", "warning: function | 128 MB", getWorker, func(p *patient) { p.MemorySize = new(int32(128)) }),
	breaks("another runtime", "fault: function | python3.12", getWorker, func(p *patient) { p.Runtime = types.RuntimePython312 }),
	breaks("a failed function", "fault: function | no subnet", getWorker,
		func(p *patient) { p.State, p.StateReason = types.StateFailed, new("no subnet") }),
	breaks("an inactive function", "warning: function | Inactive", getWorker, func(p *patient) { p.State = types.StateInactive }),
	breaks("a failed update", "warning: function | last update", getWorker,
		func(p *patient) { p.LastUpdateStatus = types.LastUpdateStatusFailed }),
	breaks("no concurrency", "fault: concurrency | on purpose | delete-function-concurrency", getWorker,
		func(p *patient) { p.reserved = new(int32(0)) }),
	breaks("no concurrency behind an alias", "fault: concurrency | is 0", getWorker, func(p *patient) {
		p.reserved = new(int32(0))
		*p.mapping.FunctionArn += ":live"
	}),
	breaks("little concurrency", "warning: concurrency | --reserved-concurrent-executions 6", describeStream,
		func(p *patient) { p.reserved = new(int32(5)) }),
	breaks("no bootstrap", "fault: worker code | has no bootstrap", download, func(p *patient) { delete(p.files, "bootstrap") }),
	breaks("bootstrap in a folder", "fault: worker code | has build/bootstrap", download, func(p *patient) {
		p.files["build/bootstrap"] = p.files["bootstrap"]
		delete(p.files, "bootstrap")
	}),
	breaks("bootstrap for x86", "fault: worker code | runs on arm64 | built for x86_64 | WORKER_ARCH=arm64", download,
		func(p *patient) { p.files["bootstrap"] = program(elf.EM_X86_64) }),
	breaks("bootstrap for ARM", "fault: worker code | runs on x86_64 | WORKER_ARCH=amd64", download,
		func(p *patient) { p.Architectures = nil }),
	breaks("bootstrap for macOS", "fault: worker code | not a Linux program", download,
		func(p *patient) { p.files["bootstrap"] = "\xcf\xfa\xed\xfe" }),
	breaks("bootstrap is not executable", "warning: worker code | chmod", download, func(p *patient) { p.mode = 0o644 }),
	breaks("bootstrap is a script", "not_checked: worker code | script", download, func(p *patient) { p.files["bootstrap"] = "#!/bin/sh" }),
	breaks("bootstrap may be in a layer", "not_checked: worker code | layers", download, func(p *patient) {
		delete(p.files, "bootstrap")
		p.Layers = []types.Layer{{}}
	}),
	breaks("an image", "not_checked: worker code | container image", download,
		func(p *patient) { p.files, p.PackageType, p.Runtime = nil, types.PackageTypeImage, "" }),
}

var brokenPipelines = []broken{
	breaks("the pipeline is not in the zip", "fault: deployed pipeline | open pipeline/p.yaml", download,
		func(p *patient) { delete(p.files, "pipeline/p.yaml") }),
	breaks("a table's variable is only in the shell", "fault: deployed pipeline | DOCTORS_TABLE is not set", download, func(p *patient) {
		p.deploy(toOther + "set: {id: 1}")
		delete(p.variables, "DOCTORS_TABLE")
		Check(p.T, os.Setenv("DOCTORS_TABLE", p.other))
	}).and("fault: local pipeline"),
	breaks("a header's variable is only in the shell", "fault: deployed pipeline | needs the variable DOCTORS_TOKEN", download,
		func(p *patient) {
			p.callWith("${env:DOCTORS_TOKEN}")
			Check(p.T, os.Setenv("DOCTORS_TOKEN", "t"))
		}),
	breaks("the copy differs", "fault: local pipeline | makes other items", download,
		func(p *patient) { p.edit(`set: {pk: "B#{id}", sk: S}`) }),
	breaks("the copy's text differs", "warning: local pipeline | its text differs", download,
		func(p *patient) { p.edit(p.files["pipeline/p.yaml"] + "\nretry: {attempts: 3}") }),
	breaks("there is no copy", "not_checked: local pipeline | give --pipeline", download, func(p *patient) { p.PipelineFile = "" }),
	breaks("no sort key", "fault: table key | neither sets nor copies sk", describeTable, func(p *patient) { p.deploy("pick: [pk, n]") }),
	breaks("text for a number", "fault: table key | never a number", describeTable,
		func(p *patient) { p.deploy(toOther + `set: {id: "A#{id}"}`) }).amongOthers(),
	breaks("another key", "warning: table key | sets pk and leaves id", describeTable,
		func(p *patient) { p.deploy(toOther + `set: {pk: "A#{id}"}`) }).amongOthers(),
	breaks("no other table", "fault: table key | table absent does not exist", describeTable,
		func(p *patient) { p.deploy("table: absent") }).amongOthers(),
	breaks("no TTL", "fault: table TTL | has no TTL | deletes every item whose until", describeTTL, func(p *patient) { p.deploy(withTTL) }),
	breaks("another TTL", "fault: table TTL | on ends, but Sluice writes until | attribute to ends", describeTTL, func(p *patient) {
		p.deploy(withTTL)
		p.expire(p.Table, "ends")
	}),
	breaks("no secret", "fault: secrets | secret absent does not exist", describeSecret, func(p *patient) { p.callWith("${secret:absent}") }),
	breaks("a deleted secret", "fault: secrets | scheduled for deletion", describeSecret,
		func(p *patient) { p.described[p.useSecret()] = members{"DeletedDate": 1} }),
}

func deleteBucket(p *patient) {
	Must(p.S3.DeleteBucket(p.T.Context(), &s3.DeleteBucketInput{Bucket: &p.Bucket}))(p.T)
}

func (p *patient) deleteTable(table string) {
	Must(p.DynamoDB.DeleteTable(p.T.Context(), &dynamodb.DeleteTableInput{TableName: &table}))(p.T)
}

var brokenStorage = []broken{
	breaks("no bucket", "fault: bucket | does not exist", listBucket, deleteBucket).and("fault: on-failure destination"),
	breaks("no bucket as destination", "fault: on-failure destination | does not exist", listBucket, deleteBucket).and("fault: bucket"),
	breaks("no stream", "fault: stream order | does not exist", describeStream, func(p *patient) {
		Must(kinesis.NewFromConfig(p.AWS).DeleteStream(p.T.Context(), &kinesis.DeleteStreamInput{StreamName: &p.Stream}))(p.T)
	}),
	breaks("a stream without order", "warning: stream order | AUTO", describeStream,
		func(p *patient) { p.described[p.Stream] = members{"RecordDistributionStrategy": "AUTO"} }),
	breaks("no table", "fault: table key | does not exist", describeTable, func(p *patient) { p.deleteTable(p.Table) }),
	breaks("one write unit", "warning: table capacity | only 1 write unit a second", describeTable,
		func(p *patient) { p.described[p.Table] = writeUnits(1) }),
	breaks("a low maximum", "warning: table capacity | only 5 write units", describeTable,
		func(p *patient) {
			p.described[p.Table] = members{"OnDemandThroughput": members{"MaxWriteRequestUnits": 5}}
		}),
	breaks("an index with one write unit", "warning: table capacity | index by-day of table", describeTable, func(p *patient) {
		index := writeUnits(1)
		index["IndexName"], p.described[p.Table] = "by-day", writeUnits(1000)
		p.described[p.Table]["GlobalSecondaryIndexes"] = []members{index}
	}),
	breaks("the table's key is disabled", "fault: table capacity | KMS key", describeTable,
		func(p *patient) { p.described[p.Table] = members{"TableStatus": "INACCESSIBLE_ENCRYPTION_CREDENTIALS"} }),
	breaks("an archived table", "fault: table capacity | ARCHIVED", describeTable,
		func(p *patient) { p.described[p.Table] = members{"TableStatus": "ARCHIVED"} }),
	breaks("no status table", "fault: status table key | does not exist", describeTable, func(p *patient) { p.deleteTable(p.StatusTable) }),
	breaks("the status table is the table", "fault: status table key | is both | do not turn on TTL", getWorker,
		func(p *patient) { p.variables["STATUS_TABLE_NAME"], p.StatusTable = p.Table, "" }),
	breaks("the status table is the table's ARN", "fault: status table key | is both", getWorker,
		func(p *patient) {
			p.variables["STATUS_TABLE_NAME"], p.StatusTable = "arn:aws:dynamodb:us-east-1:000000000000:table/"+p.Table, ""
		}),
	breaks("the pipeline writes to the status table", "fault: status table key | is both", "*", func(p *patient) {
		p.deploy("table: " + p.StatusTable)
		p.PipelineFile = ""
	}),
	breaks("the status table has another key", "fault: status table key | has the key id:N", describeTable,
		func(p *patient) { p.configure(deployment.StatusTable, p.other) }),
	breaks("the status table has no TTL", "fault: status table TTL | AttributeName=expiresAt", describeTTL,
		func(p *patient) { p.expire(p.StatusTable, "none") }),
	breaks("the status table has one write unit", "warning: status table capacity | only 1 write unit", describeTable,
		func(p *patient) {
			p.described[p.StatusTable]["ProvisionedThroughput"] = members{"WriteCapacityUnits": 1}
		}),
	breaks("no dead-letter queue", "fault: dead-letter queue | does not exist", getQueue,
		func(p *patient) { p.configure(deployment.Queue, p.QueueURL+"x") }),
	breaks("dead letters expire early", "warning: dead-letter queue | after 96 hours", getQueue,
		func(p *patient) { p.setQueue(p.QueueURL, "MessageRetentionPeriod", "345600") }),
	breaks("no parking queue", "fault: parking | does not exist", getQueue, func(p *patient) { p.variables["PARK_QUEUE_URL"] += "x" }),
	breaks("one queue for both", "fault: parking | a queue of its own", getWorker,
		func(p *patient) { p.variables["PARK_QUEUE_URL"] = p.QueueURL }),
	breaks("parcels expire early", "fault: parking | after 96 hours", getQueue,
		func(p *patient) { p.setQueue(p.ParkQueueURL, "MessageRetentionPeriod", "345600") }),
	breaks("parcels are redriven", "fault: parking | redrive policy", getQueue,
		func(p *patient) { p.setQueue(p.ParkQueueURL, "RedrivePolicy", "{}") }),
	breaks("parcels come again early", "warning: parking | VisibilityTimeout=60", getQueue,
		func(p *patient) { p.setQueue(p.ParkQueueURL, "VisibilityTimeout", "30") }),
}

func forbidding(text string) func(*patient) {
	return func(p *patient) { p.forbid(text, account.Decision{}) }
}

// foreignStream describes another account's stream.
func foreignStream(key string) func(*patient) {
	return func(p *patient) {
		p.described[p.Stream] = members{"StreamARN": "arn:aws:kinesis:us-east-1:111111111111:stream/" + p.Stream, "KeyId": key}
	}
}

var brokenRoles = []broken{
	breaks("another account's stream has AWS's key", "fault: encryption keys | no other account may use | OtherKmsKeyArns", describeStream,
		foreignStream("alias/aws/kinesis")),
	breaks("another account's stream names its key by id", "not_checked: encryption keys | another account", describeStream,
		foreignStream("1234abcd-12ab-34cd-56ef-1234567890ab")),
	breaks("no role", "fault: role | role worker-role does not exist", simulateRole, func(p *patient) { p.account.Role = "another" }),
	breaks("no policy", "fault: role | on the stream | on the status table | on the dead-letter queue | on the event bus", simulateRole,
		forbidding("")).and("warning: role"),
	breaks("the role lacks a table", "fault: role | dynamodb:PutItem | OtherTableNames", simulateRole, func(p *patient) {
		p.deploy(toOther + "set: {id: 1}")
		p.forbid("table/"+p.other, account.Decision{})
	}),
	breaks("the role lacks one action", "fault: role | may not call dynamodb:BatchWriteItem on table", simulateRole,
		forbidding("BatchWriteItem")),
	breaks("the role lacks a secret", "fault: role | secretsmanager:GetSecretValue | SecretArns", describeSecret,
		func(p *patient) { p.forbid(":secret:"+p.useSecret(), account.Decision{}) }),
	breaks("the role lacks the destination", "fault: role | abandoned batches", simulateRole, forbidding("/aws/lambda/*")),
	breaks("the role lacks the consumer", "fault: role | kinesis:SubscribeToShard", simulateRole, func(p *patient) {
		*p.mapping.EventSourceArn += "/consumer/c:1"
		p.forbid("/consumer/c:1", account.Decision{})
	}).and("warning: delivery"),
	breaks("the role lacks the status stream", "fault: role | the status table's stream", simulateRole, forbidding(statusStream)),
	breaks("the role lacks the log", "warning: role | log-group:/aws/lambda/worker:", simulateRole, forbidding("logs:")),
	breaks("a condition that doctor cannot meet", "not_checked: role | aws:SourceVpce", simulateRole,
		func(p *patient) { p.forbid("sqs:", account.Decision{Missing: []string{"aws:SourceVpce"}}) }),
	breaks("a service control policy", "not_checked: role | service control policy", simulateRole,
		func(p *patient) { p.forbid("sqs:", account.Decision{DeniedByOrganization: true}) }),
	breaks("another account's stream", "not_checked: role | the stream is in another account", simulateRole, func(p *patient) {
		p.mapping.EventSourceArn = new("arn:aws:kinesis:us-east-1:111111111111:stream/" + p.Stream)
		p.forbid("kinesis:", account.Decision{})
	}),
	breaks("the role lacks the stream's key", "warning: encryption keys | kms:Decrypt | OtherKmsKeyArns", describeStream, func(p *patient) {
		p.described[p.Stream] = members{"KeyId": "ours"}
		p.forbid(customerKey, account.Decision{})
	}),
	breaks("the role lacks a queue's key", "warning: encryption keys | GenerateDataKey | dead-letter", simulateRole, func(p *patient) {
		p.setQueue(p.QueueURL, "KmsMasterKeyId", customerKey)
		p.forbid("GenerateDataKey", account.Decision{})
	}),
	breaks("the role lacks a table's key", "not_checked: encryption keys | DynamoDB's own key", describeTable, func(p *patient) {
		p.described[p.Table] = members{"SSEDescription": members{"KMSMasterKeyArn": customerKey}}
		p.forbid(customerKey, account.Decision{})
	}),
	breaks("a key by its alias", "not_checked: encryption keys | alias/ours", describeStream,
		func(p *patient) { p.described[p.Stream] = members{"KeyId": "alias/ours"} }),
}

func inEachAlarm(change func(*alarmtypes.MetricAlarm)) func(*patient) {
	return func(p *patient) { p.eachAlarm(change) }
}

var brokenAlarms = []broken{
	breaks("no alarms", "warning: alarms | no alarm watches", describeAlarms, func(p *patient) { p.account.Alarms = p.account.Alarms[:1] }),
	breaks("only the alarms of an earlier release", "warning: alarms | stops invoking the worker | StalledAlarm", describeAlarms,
		func(p *patient) { p.account.Alarms = p.account.Alarms[:3] }).amongOthers(),
	breaks("no actions", "warning: alarms | each of the 3 alarms reaches nobody | no action | AlarmTopicArn", describeAlarms,
		inEachAlarm(func(a *alarmtypes.MetricAlarm) { a.AlarmActions = nil })),
	breaks("disabled actions", "warning: alarms | each of the 3 alarms reaches nobody | are disabled", describeAlarms,
		inEachAlarm(func(a *alarmtypes.MetricAlarm) { a.ActionsEnabled = new(false) })),
	breaks("a silent alarm with metric math", "warning: alarms | alarm stalled reaches nobody", describeAlarms,
		func(p *patient) { p.account.Alarms[3].AlarmActions = nil }).amongOthers(),
	breaks("no confirmed subscription", "warning: alarms | no confirmed subscription", getTopic,
		func(p *patient) {
			p.account.Topics[topic] = map[string]string{"SubscriptionsConfirmed": "0", "SubscriptionsPending": "1"}
		}),
	breaks("no topic", "warning: alarms | does not exist", getTopic, func(p *patient) { clear(p.account.Topics) }),
	breaks("a topic with AWS's key", "warning: alarms | alias/aws/sns", getTopic,
		func(p *patient) { p.account.Topics[topic]["KmsMasterKeyId"] = "alias/aws/sns" }),
	breaks("an action that is no topic", "not_checked: alarms | function:pager", describeAlarms,
		inEachAlarm(func(a *alarmtypes.MetricAlarm) { a.AlarmActions = []string{functionARN + "pager"} })),
	breaks("only a composite alarm", "not_checked: alarms | composite alarm all", describeAlarms, func(p *patient) {
		p.eachAlarm(func(a *alarmtypes.MetricAlarm) { a.AlarmActions = nil })
		rule := "ALARM(errors) OR ALARM(dead) OR ALARM(stalled)"
		p.account.Composites = []alarmtypes.CompositeAlarm{{AlarmName: new("all"), AlarmRule: &rule}}
	}),
	breaks("an alarm is ringing", "warning: alarms | ALARM now: errors", describeAlarms,
		func(p *patient) { p.account.Alarms[1].StateValue = alarmtypes.StateValueAlarm }).amongOthers(),
}
