// Package contracts checks the worker against what it shares with others: the template, and stored formats.
package contracts

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/deployment"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/cloudformation"
)

type parameters = map[string]string

const bus = "default"

func stackOf(t *testing.T, given parameters) cloudformation.Stack {
	t.Helper()
	return Must(Must(cloudformation.Read("../../template.yaml"))(t).Resolve(given, nil))(t)
}

func TestOtherTablesGetWhatTheTableGets(t *testing.T) {
	policies := stackOf(t, parameters{"OtherTableNames": "totals, by-day"}).Policies()
	for _, name := range []string{"worker", "OperatorPolicy"} {
		others := policies[name].Find("OtherTables")
		Equal(t, name+"'s actions", others.Action, policies[name].Find("Table").Action)
		Equal(t, name+"'s tables", others.Resource, []string{"arn:*:dynamodb:*:*:table/totals", "arn:*:dynamodb:*:*:table/by-day"})
		Equal(t, name+"'s condition", others.Condition["StringEquals"],
			parameters{"aws:ResourceAccount": "${AWS::AccountId}", "aws:RequestedRegion": "${AWS::Region}"})
	}
}

func TestTemplateGivesEverySetting(t *testing.T) {
	stack := stackOf(t, parameters{"PipelineFile": "pipeline/p.yaml", "PipelineVariables": "A=1", "EventBusName": "jobs"})
	for _, setting := range deployment.All {
		output := stack.Outputs[setting.Output]
		Equal(t, "output "+setting.Output, output != "", true)
		if setting.Variable != deployment.Stream.Variable {
			Equal(t, "variable "+setting.Variable, stack.Text("Worker", "Environment", "Variables", setting.Variable), output)
		}
	}
}

func TestMappingKeepsThePromises(t *testing.T) {
	const longestPause = 60 // Seconds between attempts. AWS does not document it.
	for _, hours := range Must(cloudformation.Read("../../template.yaml"))(t).Parameters["StreamRetentionHours"].AllowedValues {
		stack := stackOf(t, parameters{"StreamRetentionHours": hours})
		for name, want := range map[string]string{
			"FunctionResponseTypes":      "[ReportBatchItemFailures]",
			"StartingPosition":           "TRIM_HORIZON",
			"ParallelizationFactor":      "1",
			"BisectBatchOnFunctionError": "false",
		} {
			Equal(t, name, stack.Text("Mapping", name), want)
		}
		number := func(text string) float64 { return Must(strconv.ParseFloat(text, 64))(t) }
		retries, timeout := number(stack.Text("Mapping", "MaximumRetryAttempts")), number(stack.Text("Worker", "Timeout"))
		if share := retries * (timeout + longestPause) / (number(hours) * 3600); share > 0.9 || share < 0.85 && retries != 10_000 {
			t.Errorf("%v retries take %.2f of a retention of %s hours", retries, share, hours)
		}
	}
}

func TestAParcelOutlastsItsInvocationAndItsMessage(t *testing.T) {
	stack := stackOf(t, nil)
	number := func(path ...string) int { return Must(strconv.Atoi(stack.Text(path...)))(t) }
	Equal(t, "a message stays hidden while it is drained", number("ParkQueue", "VisibilityTimeout") >= number("Worker", "Timeout"), true)
	Equal(t, "a parcel that is handed back comes again", stack.Text("ParkMapping", "FunctionResponseTypes"), "[ReportBatchItemFailures]")
	type rule struct{ Prefix, ExpirationInDays string }
	for _, r := range cloudformation.Convert[struct{ Rules []rule }](stack.Resources["Bucket"].Properties["LifecycleConfiguration"]).Rules {
		lifetime := Must(strconv.Atoi(r.ExpirationInDays))(t) * 24 * 3600
		Equal(t, r.Prefix+" outlives its messages", lifetime > number("ParkQueue", "MessageRetentionPeriod"), true)
	}
}

func TestParametersReachTheirResources(t *testing.T) {
	const arn = "arn:aws:kinesis:us-east-1:111111111111:stream/theirs"
	theirConsumer := parameters{"ExistingStreamArn": arn, "ExistingConsumerArn": arn + "/consumer/c:1", "EnhancedFanOut": "true"}
	for _, c := range []struct {
		given      parameters
		path, want string
	}{
		{parameters{"SortKeyName": "none"}, "Table KeySchema", "[map[AttributeName:pk KeyType:HASH]]"},
		{parameters{"WarmThroughput": "20000"}, "Table WarmThroughput", "map[WriteUnitsPerSecond:20000]"},
		{nil, "Table WarmThroughput", ""},
		{parameters{"StartingPosition": "1790000000"}, "Mapping StartingPosition", "AT_TIMESTAMP"},
		{parameters{"StartingPosition": "1790000000"}, "Mapping StartingPositionTimestamp", "1790000000"},
		{parameters{"StartingPosition": "LATEST"}, "Mapping StartingPositionTimestamp", ""},
		{parameters{"ExistingStreamArn": arn}, "Mapping EventSourceArn", arn},
		{parameters{"ExistingStreamArn": arn}, "Stream", ""},
		{parameters{"ExistingStreamArn": arn, "EnhancedFanOut": "true"}, "Consumer StreamARN", arn},
		{parameters{"EnhancedFanOut": "true"}, "Mapping EventSourceArn", "${Consumer.ConsumerARN}"},
		{parameters{"SubnetIds": "a,b", "SecurityGroupIds": "g"}, "Worker VpcConfig", "map[SecurityGroupIds:[g] SubnetIds:[a b]]"},
		{parameters{"ParkConcurrency": "8"}, "ParkMapping ScalingConfig MaximumConcurrency", "8"},
		{parameters{"BacklogAlarmSeconds": "60"}, "BacklogAgeAlarm Threshold", "60"},
		{parameters{"BacklogAlarmSeconds": "60"}, "ParkQueueAgeAlarm Threshold", "60"},
		{parameters{"EventBusName": "jobs"}, "StatusTable StreamSpecification StreamViewType", "KEYS_ONLY"},
		{parameters{"EventBusName": "jobs"}, "JobsMapping FunctionResponseTypes", "[ReportBatchItemFailures]"},
		{nil, "JobsMapping", ""},
		{theirConsumer, "Mapping EventSourceArn", arn + "/consumer/c:1"},
		{theirConsumer, "Consumer", ""},
		{parameters{"DeletionProtection": "true"}, "Table DeletionProtectionEnabled", "true"},
		{parameters{"DeletionProtection": "true"}, "StatusTable DeletionProtectionEnabled", "true"},
		{parameters{"XRayTracing": "true"}, "Worker Tracing", "Active"},
		{nil, "Worker Tracing", "PassThrough"},
		{parameters{"CreateDashboard": "false"}, "Dashboard", ""},
		{parameters{"PermissionsBoundaryArn": "boundary"}, "Role PermissionsBoundary", "boundary"},
	} {
		Equal(t, fmt.Sprint(c.path, " of ", c.given), stackOf(t, c.given).Text(strings.Fields(c.path)...), c.want)
	}
}

// Another account's owner can name the role in the stream's policy only once it exists, and Lambda refuses the mapping until then.
func TestWithoutAMappingTheRestIsDeployed(t *testing.T) {
	const theirs = "arn:aws:kinesis:us-east-1:111111111111:stream/theirs"
	given := parameters{"ExistingStreamArn": theirs, "ExistingConsumerArn": theirs + "/consumer/c:1"}
	with := stackOf(t, given)
	given["CreateMapping"] = "false"
	without := stackOf(t, given)
	delete(with.Resources, "Mapping")
	Equal(t, "the resources", slices.Sorted(maps.Keys(without.Resources)), slices.Sorted(maps.Keys(with.Resources)))
	Equal(t, "the role", without.Resources["Role"], with.Resources["Role"])
	Equal(t, "the role's consumer", without.Policies()["platform"].Find("FanOut").Resource, []string{theirs + "/consumer/c:1"})
	Equal(t, "the output for the owner", without.Outputs["RoleArn"], "${Role.Arn}")
}

func TestUpdatingAReleasedStackReplacesNothing(t *testing.T) {
	// CloudFormation changes these in place. Any other difference may replace a resource.
	inPlace := map[string][]string{
		"Mapping": {"MaximumRetryAttempts", "Enabled", "BisectBatchOnFunctionError"}, "Bucket": {"LifecycleConfiguration"},
	}
	released := Must(cloudformation.Read("testdata/released-template.yaml"))(t)
	for _, given := range []parameters{
		{},
		{"ExistingStreamName": "orders", "ExistingTableName": "shop", "PipelineFile": "pipeline/p.yaml", "SecretArns": "a,b"},
		{
			"SortKeyName":          "",
			"TtlAttribute":         "ttl",
			"KmsKeyArn":            "key",
			"ShardCount":           "2",
			"StreamRetentionHours": "168",
			"AlarmTopicArn":        "topic",
		},
	} {
		before, after := Must(released.Resolve(given, nil))(t), stackOf(t, given)
		for _, name := range []string{"Stream", "Table", "StatusTable", "DeadLetters", "Bucket", "Logs", "Mapping"} {
			for _, property := range inPlace[name] {
				delete(before.Resources[name].Properties, property)
				delete(after.Resources[name].Properties, property)
			}
			Equal(t, fmt.Sprint(name, " of ", given), after.Resources[name].Properties, before.Resources[name].Properties)
			Equal(t, fmt.Sprint(name, "'s type"), after.Resources[name].Type, before.Resources[name].Type)
		}
		for name, value := range before.Outputs {
			Equal(t, "output "+name, after.Outputs[name], value)
		}
	}
}

func TestDeletingTheStackKeepsData(t *testing.T) {
	resources := stackOf(t, nil).Resources
	for _, name := range []string{"Stream", "Table", "StatusTable", "DeadLetters", "ParkQueue", "Bucket", "BucketPolicy", "Logs"} {
		Equal(t, name+", when the stack is deleted", resources[name].DeletionPolicy, "RetainExceptOnCreate")
		Equal(t, name+", when it is replaced", resources[name].UpdateReplacePolicy, "Retain")
	}
}
