package contracts

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/cloudformation"
)

// These tests read the module as text, and need no tool. make test-terraform compares every property of every resource.

func inModule(t *testing.T, file, pattern string) [][]string {
	t.Helper()
	return regexp.MustCompile(pattern).FindAllStringSubmatch(string(Must(os.ReadFile("../../deploy/terraform/"+file))(t)), -1)
}

func TestModuleHasTheTemplatesParametersAndOutputs(t *testing.T) {
	template := Must(cloudformation.Read("../../template.yaml"))(t)
	want, got := parameters{"variable tags": ""}, parameters{} // A stack has tags of its own, which its resources get.
	for name, parameter := range template.Parameters {
		want["variable "+cloudformation.SnakeCase(name)] = parameter.Default
	}
	for name := range template.Outputs {
		want["output "+cloudformation.SnakeCase(name)] = ""
	}
	for _, variable := range inModule(t, "variables.tf", `variable "(\w+)" \{\n.*\n.*\n +default += (.*)`) {
		got["variable "+variable[1]] = strings.Trim(variable[2], `"[]{}`)
	}
	for _, output := range inModule(t, "outputs.tf", `output "(\w+)"`) {
		got["output "+output[1]] = ""
	}
	Equal(t, "names and defaults", got, want)
}

func TestModuleGrantsTheTemplatesActions(t *testing.T) {
	policies := stackOf(t, parameters{
		"OtherTableNames": "t", "SecretArns": "s", "KmsKeyArn": "k", "OtherKmsKeyArns": "k",
		"SubnetIds": "s", "EnhancedFanOut": "true", "EventBusName": "b", "AlarmTopicArn": "t", "XRayTracing": "true",
	}).Policies()
	var want, got []string
	statements := slices.Concat(policies["worker"].Statement, policies["platform"].Statement, policies["OperatorPolicy"].Statement)
	for _, statement := range statements {
		if statement.Sid != "Stack" {
			want = append(want, statement.Sid+": "+strings.Join(statement.Action, ", "))
		}
	}
	for _, statement := range inModule(t, "access.tf", `Sid += "(\w+)"\n +Action += \[(.*)\]`) {
		got = append(got, statement[1]+": "+strings.ReplaceAll(statement[2], `"`, ""))
	}
	Equal(t, "deploy/terraform/access.tf, against template.yaml", got, want)
}
