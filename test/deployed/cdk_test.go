//go:build cdk

package deployed

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
	"github.com/sluice/sluice/test/internal/cloudformation"
)

// TestCDKRecipe runs the commands and the code of docs/cdk.md, with aws-cdk-lib from npm.
func TestCDKRecipe(t *testing.T) {
	page := string(Must(os.ReadFile("../../docs/cdk.md"))(t))
	code := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(page)[1]
	}
	w := workstation{t, t.TempDir()}
	Must(function.Build(t.Context(), "sluice", w.path("bin")))(t)
	w.sh("", code("sh"))
	Check(t, os.WriteFile(w.path("orders/cdk/app.js"), []byte(code("js")), 0o600))
	w.sh("orders/cdk", "CDK_OUTDIR=cdk.out node app.js") // cdk synth does this.

	const out = "orders/cdk/cdk.out/"
	var synthesised map[string]any
	Check(t, json.Unmarshal([]byte(w.read(out+"orders.template.json")), &synthesised))
	Equal(t, "the transform", synthesised["Transform"], any("AWS::Serverless-2016-10-31"))
	template := cloudformation.Convert[cloudformation.Template](shortForm(synthesised))
	conditions := string(Must(json.Marshal(template.Conditions))(t))
	for name := range template.Resources {
		Equal(t, "a condition refers to "+name+", which CloudFormation refuses", strings.Contains(conditions, `"!Ref":"`+name+`"`), false)
	}
	got := Must(template.Resolve(nil, nil))(t)

	asset := got.Text("Worker", "CodeUri", "Key")
	Contains(t, got.Text("Worker", "CodeUri", "Bucket"), "cdk-", "-assets-")
	Contains(t, w.read(out+"orders.assets.json"), `"objectKey": "`+asset+`"`)
	folder := out + "asset." + strings.TrimSuffix(asset, ".zip")
	Equal(t, "the worker's architecture", Must(elf.Open(w.path(folder+"/bootstrap")))(t).Machine, elf.EM_AARCH64)
	Contains(t, w.read(folder+"/"+got.Text("Worker", "Environment", "Variables", "PIPELINE_FILE")), "ORDER#")

	// Apart from its code, the stack is the one that SAM deploys with the recipe's parameters.
	want := Must(Must(cloudformation.Read("../../template.yaml"))(t).Resolve(map[string]string{
		"PipelineFile": "pipeline/pipeline.yaml", "OtherTableNames": "totals", "BatchSize": "500",
	}, nil))(t)
	got.Resources["Worker"].Properties["CodeUri"] = "."
	for name, resource := range want.Resources {
		Equal(t, name, got.Resources[name], resource)
		delete(got.Resources, name)
	}
	Equal(t, "the outputs", got.Outputs, want.Outputs)

	own := slices.Sorted(maps.Keys(got.Resources))
	if len(own) != 2 {
		t.Fatalf("the recipe's own resources are %v, want a role and its policy", own)
	}
	Contains(t, fmt.Sprint(got.Resources), "kinesis:PutRecords", "Resource:${Stream.Arn}")
}

// shortForm turns a JSON template into what cloudformation.Read makes of a YAML one.
func shortForm(value any) any {
	switch v := value.(type) {
	case map[string]any:
		members := map[string]any{}
		for name, member := range v {
			member = shortForm(member)
			if parts, isList := member.([]any); isList && name == "Fn::GetAtt" {
				member = fmt.Sprint(parts[0], ".", parts[1])
			}
			if name == "Ref" || strings.HasPrefix(name, "Fn::") {
				name = "!" + strings.TrimPrefix(name, "Fn::")
			}
			members[name] = member
		}
		return members
	case []any:
		elements := []any{}
		for _, element := range v {
			elements = append(elements, shortForm(element))
		}
		return elements
	case string:
		return v
	default:
		text, _ := json.Marshal(v) // A number or a boolean always encodes.
		return string(text)
	}
}
