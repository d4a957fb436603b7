//go:build terraform

package deployed

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice/sluice/internal/deployment"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
	"github.com/sluice/sluice/test/internal/cloudformation"
)

var providers = flag.String("providers", "", "a filesystem mirror that has the AWS provider")

const (
	motoAccount = "123456789012"
	motoARN     = "arn:aws:%s:us-east-1:" + motoAccount + ":%s"
)

type parameters = map[string]string

func TestTerraformWithDefaults(t *testing.T) {
	r := newRoot(t)
	r.apply("defaults", nil)
	outputs := r.plan().matchesTheTemplate(t, nil)

	var settings deployment.Settings
	for _, setting := range deployment.All {
		*setting.Field(&settings) = outputs[setting.Output]
	}
	r.Deployment = deployment.New(r.Config(), settings, r.Pipeline)
	// The policy refuses plain HTTP, which is all that moto speaks here.
	Must(r.S3.DeleteBucketPolicy(t.Context(), &s3.DeleteBucketPolicyInput{Bucket: &r.Bucket}))(t)
	poll(t, r.Bed)
	sluice := newCommand(t, r.environment, "--terraform", r.write("outputs.json", r.tofu("output", "-json")))
	t.Log(sluice.run(0, "", "doctor --probe")) // moto cannot show the zip, the role or the alarms, so --strict would fail.
	keepsThePromises(t, sluice, r.DynamoDB, r.Table, 100)
}

func TestTerraformWithEveryOption(t *testing.T) {
	r, given := newRoot(t), parameters{
		"StartingPosition": "1790000000", "PipelineFile": "pipeline/p.yaml", "AlarmTopicArn": fmt.Sprintf(motoARN, "sns", "alarms"),
		"PartitionKeyName": "id", "PartitionKeyType": "N", "SortKeyName": "none", "TtlAttribute": "until",
		"StreamRetentionHours": "168", "ShardCount": "2", "Enabled": "false", "WarmThroughput": "20000",
		"OtherTableNames":   "totals,days",
		"PipelineVariables": "TOTALS=totals",
		"SecretArns":        fmt.Sprintf(motoARN, "secretsmanager", "secret:api"),
		"KmsKeyArn":         fmt.Sprintf(motoARN, "kms", "key/ours"), "OtherKmsKeyArns": fmt.Sprintf(motoARN, "kms", "key/theirs"),
		"SubnetIds":              "subnet-1,subnet-2",
		"SecurityGroupIds":       "sg-1",
		"PermissionsBoundaryArn": "arn:aws:iam::" + motoAccount + ":policy/boundary",
		"LogRetentionDays":       "7", "BatchSize": "500", "BatchingWindowSeconds": "5", "MemorySize": "512", "Architecture": "x86_64",
		"EventBusName": "jobs", "BacklogAlarmSeconds": "300", "ParkConcurrency": "8",
		"UnmatchedAlarmPercent": "5", "MissedAlarmPercent": "2.5", "DeletionProtection": "true", "XRayTracing": "true",
	}
	r.apply("options", given)
	r.plan().matchesTheTemplate(t, given)
	given["Tags"] = "team=orders"
	r.configure("options", given)
	r.plan().tagsEverything(t, map[string]any{"team": "orders"})
}

func TestTerraformOnExistingResources(t *testing.T) {
	r := newRoot(t)
	given := parameters{"ExistingStreamArn": fmt.Sprintf(motoARN, "kinesis", "stream/"+r.Stream), "ExistingTableName": r.Table}
	r.apply("existing", given)
	r.plan().matchesTheTemplate(t, given)
	for _, more := range []parameters{ // moto cannot apply a consumer, so these are only planned.
		{"EnhancedFanOut": "true"},
		{"ExistingConsumerArn": given["ExistingStreamArn"] + "/consumer/theirs:1"},
		{"CreateMapping": "false", "CreateDashboard": "false"},
	} {
		maps.Copy(more, given)
		r.configure("existing", more)
		r.plan().matchesTheTemplate(t, more)
	}
}

// root is a user's configuration, in a folder of its own, on moto.
type root struct {
	*Bed
	dir         string
	environment []string
}

func newRoot(t *testing.T) root {
	t.Parallel()
	if os.Getenv(EndpointVariable) == "" || *providers == "" {
		t.Fatal("run this with make test-terraform")
	}
	r := root{Bed: Live(t, Options{Pipeline: patient}), dir: t.TempDir()}
	// The provider puts the account before the host of some calls. The proxy keeps those on loopback.
	r.environment = append(function.Environment(r.Environment(deployment.Settings{})),
		"HTTP_PROXY="+r.Endpoint, "HTTPS_PROXY="+r.Endpoint, "CHECKPOINT_DISABLE=1", "HOME="+r.dir)
	r.write("main.tf", Must(os.ReadFile("testdata/main.tf"))(t))
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	_, err := archive.Create("bootstrap") // moto never runs it.
	Check(t, err)
	Check(t, archive.Close())
	r.write("worker.zip", packed.Bytes())
	return r
}

func (r root) write(name string, content []byte) (file string) {
	file = filepath.Join(r.dir, name)
	Check(r.T, os.WriteFile(file, content, 0o600))
	return file
}

func (r root) tofu(arguments ...string) []byte {
	r.T.Helper()
	var stderr bytes.Buffer
	process := exec.CommandContext(r.T.Context(), "tofu", arguments...)
	process.Dir, process.Env, process.Stderr = r.dir, r.environment, &stderr
	out, err := process.Output()
	if err != nil {
		r.T.Fatalf("tofu %s: %v\n%s", arguments, err, &stderr)
	}
	return out
}

func (r root) configure(name string, given parameters) {
	source := Must(filepath.Rel(r.dir, Must(filepath.Abs("../../deploy/terraform"))(r.T)))(r.T)
	module := map[string]any{"source": source, "name": name, "worker_zip": "worker.zip"}
	for parameter, value := range given {
		variable := cloudformation.SnakeCase(parameter)
		switch name, text, assigns := strings.Cut(value, "="); {
		case template(r.T).Parameters[parameter].Type == "CommaDelimitedList":
			module[variable] = strings.Split(value, ",")
		case assigns:
			module[variable] = parameters{name: text}
		default:
			module[variable] = value
		}
	}
	r.write("module.tf.json", Must(json.Marshal(map[string]any{"module": map[string]any{"sluice": module}}))(r.T))
}

func (r root) apply(name string, given parameters) {
	r.configure(name, given)
	r.tofu("init", "-plugin-dir", *providers)
	// moto does not speak the provider's protocol for CloudWatch, so the alarms and the dashboard are only planned.
	r.tofu("apply", "-auto-approve", "-no-color",
		"-exclude=module.sluice.aws_cloudwatch_metric_alarm.this", "-exclude=module.sluice.aws_cloudwatch_dashboard.this")
}

func (r root) plan() (p plan) {
	r.tofu("plan", "-refresh=false", "-out=plan")
	Check(r.T, json.Unmarshal(r.tofu("show", "-json", "plan"), &p))
	return p
}

func template(t testing.TB) *cloudformation.Template {
	return Must(cloudformation.Read("../../template.yaml"))(t)
}
