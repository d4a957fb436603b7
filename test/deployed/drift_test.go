//go:build terraform

package deployed

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/cloudformation"
)

// plan is what tofu show -json gives.
type plan struct {
	Planned struct {
		Outputs map[string]struct{ Value map[string]string }
		Root    rootModule `json:"root_module"`
	} `json:"planned_values"`
	Prior struct {
		Values struct {
			Root rootModule `json:"root_module"`
		}
	} `json:"prior_state"`
	Configuration struct {
		Root struct {
			Calls map[string]struct {
				Module struct {
					Resources []struct {
						Type, Name  string
						Expressions map[string]any
					}
				}
			} `json:"module_calls"`
		} `json:"root_module"`
	}
}

type rootModule struct {
	Modules []struct{ Resources []planned } `json:"child_modules"`
}

// applied gives the values that one of the template's resources had before the plan.
func (p plan) applied(name string) leaves {
	values := leaves{}
	for _, resource := range p.Prior.Values.Root.Modules[0].Resources {
		if resource.owner() == name {
			values.add("", resource.Values)
		}
	}
	return values
}

type planned struct {
	Mode, Type, Name string
	Index            any
	Values           map[string]any
}

// owners gives the template's resource that each of the module's is, or is a part of.
var owners = map[string]string{
	"aws_kinesis_stream.records": "Stream", "aws_kinesis_stream_consumer.worker": "Consumer",
	"aws_dynamodb_table.items": "Table", "aws_dynamodb_table.status": "StatusTable", "aws_sqs_queue.dead_letters": "DeadLetters",
	"aws_s3_bucket.payloads":                                      "Bucket",
	"aws_s3_bucket_public_access_block.payloads":                  "Bucket",
	"aws_s3_bucket_policy.payloads":                               "BucketPolicy",
	"aws_s3_bucket_server_side_encryption_configuration.payloads": "Bucket", "aws_s3_bucket_lifecycle_configuration.payloads": "Bucket",
	"aws_iam_role.worker":             "Role",
	"aws_iam_role_policy.worker":      "Role",
	"aws_iam_role_policy.platform":    "Role",
	"aws_iam_policy.operator":         "OperatorPolicy",
	"aws_cloudwatch_log_group.worker": "Logs", "aws_lambda_function.worker": "Worker", "aws_lambda_event_source_mapping.worker": "Mapping",
	"aws_sqs_queue.parked":                   "ParkQueue",
	"aws_lambda_event_source_mapping.parked": "ParkMapping",
	"aws_lambda_event_source_mapping.jobs":   "JobsMapping",
	"aws_cloudwatch_dashboard.this":          "Dashboard",
}

func (p planned) owner() string {
	if alarm, named := p.Index.(string); named {
		return strings.ReplaceAll(cases.Title(language.English).String(alarm), "-", "") + "Alarm"
	}
	return cmp.Or(owners[p.Type+"."+p.Name], p.Type+"."+p.Name)
}

// spellings gives the module's path for each of the template's that is not the same in snake case.
var spellings = strings.NewReplacer(
	"retention_period_hours", "retention_period",
	"stream_encryption.encryption_type", "encryption_type",
	"stream_encryption.key_id", "kms_key_id",
	"attribute_definitions.attribute_", "attribute.", "time_to_live_specification", "ttl",
	"point_in_time_recovery_specification.point_in_time_recovery_", "point_in_time_recovery.",
	"ssespecification.sseenabled", "server_side_encryption.enabled", "ssespecification.kmsmaster_key_id", "server_side_encryption.kms_key_arn",
	"message_retention_period", "message_retention_seconds", "public_access_block_configuration.", "",
	"bucket_encryption.server_side_encryption_configuration", "rule",
	"server_side_encryption_by_default", "apply_server_side_encryption_by_default",
	"ssealgorithm", "sse_algorithm", "kmsmaster_key_id", "kms_master_key_id",
	"lifecycle_configuration.rules.prefix", "rule.filter.prefix",
	"lifecycle_configuration.rules.expiration_in_days", "rule.expiration.days",
	"lifecycle_configuration.rules", "rule",
	"on_failure.destination", "on_failure.destination_arn", "consumer_name", "name",
	"visibility_timeout", "visibility_timeout_seconds", "stream_specification.", "", "filter_criteria.filters", "filter_criteria.filter",
	"okactions", "ok_actions", "tracing", "tracing_config.mode",
	"metrics.metric_stat.metric.", "metric_query.metric.", "metrics.metric_stat.", "metric_query.metric.", "metrics.", "metric_query.",
)

// ownArguments are those that only the module needs: names that CloudFormation invents, the code, and
// what the provider defaults otherwise than AWS.
var ownArguments = []string{
	"name", "name_prefix", "bucket", "bucket_prefix", "function_name", "alarm_name", "role", "filename", "source_code_hash",
	"skip_destroy", "max_message_size", "stream_enabled", "policy", "assume_role_policy", "tags",
}

// matchesTheTemplate compares every property, policy and output, and returns the outputs.
func (p plan) matchesTheTemplate(t *testing.T, given parameters) map[string]string {
	module, policies := map[string]leaves{}, map[string]cloudformation.Policy{}
	for _, resource := range p.Planned.Root.Modules[0].Resources {
		if resource.Mode != "managed" {
			continue
		}
		if module[resource.owner()] == nil {
			module[resource.owner()] = leaves{}
		}
		module[resource.owner()].add("", resource.Values)
		if text, has := cmp.Or(resource.Values["assume_role_policy"], resource.Values["policy"]).(string); has && text != "" {
			name := resource.owner()
			if resource.Type == "aws_iam_role_policy" {
				name = resource.Name
			}
			policies[name] = cloudformation.Convert[cloudformation.Policy](json.RawMessage(text))
		}
	}
	for name, values := range module {
		if strings.HasSuffix(name, "Mapping") {
			function := strings.Split(values.one("function_name"), ":") // Once applied, it is an ARN.
			values["function_name"] = function[len(function)-1:]
		}
	}
	stack := Must(template(t).Resolve(given, knownValues(module)))(t)
	if dashboard, has := stack.Resources["Dashboard"]; has {
		// Terraform writes JSON without spaces, and with its members sorted.
		body := cloudformation.Convert[any](json.RawMessage(stack.Text("Dashboard", "DashboardBody")))
		dashboard.Properties["DashboardBody"] = string(Must(json.Marshal(body))(t))
	}
	Equal(t, "the resources", slices.Sorted(maps.Keys(module)), slices.Sorted(maps.Keys(stack.Resources)))

	wanted := stack.Policies()
	wanted["Role"] = cloudformation.Convert[cloudformation.Policy](stack.Resources["Role"].Properties["AssumeRolePolicyDocument"])
	readsStack := func(s cloudformation.Statement) bool { return s.Sid == "Stack" }
	wanted["OperatorPolicy"] = cloudformation.Policy{Statement: slices.DeleteFunc(wanted["OperatorPolicy"].Statement, readsStack)}
	if given["EnhancedFanOut"] == "true" {
		delete(wanted, "platform") // It names the consumer, which is only planned.
	}
	if mapping, has := module["Mapping"]; has && mapping.one("uuid") == "" {
		// The plan replaces the mapping, and so cannot know the policy that names it. Compare the one that was applied.
		policies["OperatorPolicy"] = cloudformation.Convert[cloudformation.Policy](json.RawMessage(p.applied("OperatorPolicy").one("policy")))
		mappings := wanted["OperatorPolicy"].Find("Pause").Resource
		mappings[0] = strings.Replace(mappings[0], "${Mapping}", p.applied("Mapping").one("uuid"), 1)
	}
	Equal(t, "the policies", policies, wanted)

	for name, resource := range stack.Resources {
		for path, values := range respelled(resource.Properties) {
			if !strings.Contains(values[0], "${") { // It waits for a resource that is only planned.
				Equal(t, name+" "+path, module[name].set(path), values)
			}
		}
	}
	p.hasNoOtherArguments(t)
	for name, value := range stack.Outputs {
		Equal(t, "output "+name, p.Planned.Outputs["sluice"].Value[cloudformation.SnakeCase(name)], value)
	}
	return stack.Outputs
}

// hasNoOtherArguments fails if the module sets what the template never does.
func (p plan) hasNoOtherArguments(t *testing.T) {
	properties := leaves{}
	for _, resource := range template(t).Resources {
		properties.add("", resource.Properties)
	}
	known := slices.Concat(ownArguments, []string{"hash_key", "range_key"})
	for path := range properties {
		argument, _, _ := strings.Cut(spellings.Replace(regexp.MustCompile(`\.!\w+`).ReplaceAllString(path, "")), ".")
		known = append(known, argument)
	}
	for _, resource := range p.Configuration.Root.Calls["sluice"].Module.Resources {
		for argument := range resource.Expressions {
			Equal(t, fmt.Sprintf("the template has %s of %s", argument, resource.Type), slices.Contains(known, argument), true)
		}
	}
}

// knownValues gives the template the names and ARNs that the module's resources got.
func knownValues(module map[string]leaves) map[string]string {
	known := map[string]string{"AWS::Partition": "aws", "AWS::Region": "us-east-1", "AWS::AccountId": motoAccount}
	for name, values := range module {
		known[name], known[name+".Arn"] = values.one("name"), values.one("arn")
	}
	for reference, path := range map[string]string{
		"DeadLetters": "url", "DeadLetters.QueueName": "name", "Bucket": "bucket", "Worker": "function_name",
		"Mapping": "uuid", "ParkMapping": "uuid", "OperatorPolicy": "arn", "Consumer.ConsumerARN": "arn",
		"ParkQueue": "url", "ParkQueue.QueueName": "name", "StatusTable.StreamArn": "stream_arn", "Dashboard": "dashboard_name",
	} {
		resource, _, _ := strings.Cut(reference, ".")
		known[reference] = module[resource].one(path)
	}
	known["Logs.Arn"] += ":*"
	known["AWS::StackName"] = strings.TrimSuffix(known["Worker"], "-worker")
	return known
}

// respelled gives a resource's properties as the module should have them.
func respelled(properties map[string]any) leaves {
	others, all := withDimensionsAsMaps(properties).(map[string]any), leaves{}
	for _, name := range []string{"CodeUri", "Policies", "PolicyDocument", "AssumeRolePolicyDocument", "KeySchema"} {
		delete(others, name)
	}
	for _, key := range cloudformation.Convert[[]struct{ AttributeName, KeyType string }](properties["KeySchema"]) {
		others[strings.ToLower(key.KeyType)+"_key"] = key.AttributeName
	}
	if text, has := others["AlarmDescription"].(string); has {
		others["AlarmDescription"], _, _ = strings.Cut(text, " --stack")
	}
	if seconds, err := strconv.ParseInt(fmt.Sprint(others["StartingPositionTimestamp"]), 10, 64); err == nil {
		others["StartingPositionTimestamp"] = time.Unix(seconds, 0).UTC().Format(time.RFC3339)
	}
	all.add("", others)
	delete(all, "ssespecification.ssetype") // The provider has no other.
	result := leaves{}
	for path := range all {
		if values := all.set(path); values != nil {
			result[spellings.Replace(path)] = values
		}
	}
	return result
}

// withDimensionsAsMaps copies properties, and writes each metric's dimensions as Terraform does.
func withDimensionsAsMaps(value any) any {
	switch v := value.(type) {
	case map[string]any:
		members := map[string]any{}
		for name, member := range v {
			members[name] = withDimensionsAsMaps(member)
		}
		for _, dimension := range cloudformation.Convert[[]struct{ Name, Value string }](v["Dimensions"]) {
			members["Dimensions"] = map[string]any{dimension.Name: dimension.Value}
		}
		return members
	case []any:
		elements := make([]any, len(v))
		for i, element := range v {
			elements[i] = withDimensionsAsMaps(element)
		}
		return elements
	default:
		return value
	}
}

// tagsEverything fails if a resource that can have tags lacks the given ones.
func (p plan) tagsEverything(t *testing.T, given map[string]any) {
	for _, resource := range p.Planned.Root.Modules[0].Resources {
		if tags, canHave := resource.Values["tags"]; canHave && resource.Mode == "managed" {
			Equal(t, fmt.Sprint("the tags of ", resource.Type, ".", resource.Name), tags, any(given))
		}
	}
}

// leaves holds the values under each path of names, in snake case. Lists add nothing to a path.
type leaves map[string][]string

func (l leaves) add(path string, value any) {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			l.add(strings.TrimPrefix(path+"."+cloudformation.SnakeCase(name), "."), member)
		}
	case []any:
		for _, element := range v {
			l.add(path, element)
		}
	case float64:
		l.add(path, strconv.FormatFloat(v, 'f', -1, 64))
	case nil:
	default:
		if v != "" {
			l[path] = append(l[path], fmt.Sprint(v))
		}
	}
}

func (l leaves) set(path string) []string {
	return slices.Compact(slices.Sorted(slices.Values(l[path])))
}

func (l leaves) one(path string) string { return cmp.Or(l[path]...) }
