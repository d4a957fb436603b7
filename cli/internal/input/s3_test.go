package input_test

import (
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice/sluice/cli/internal/input"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestObjectsPrefixesAndTableExports(t *testing.T) {
	bed := Live(t, Options{})
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	for _, v := range bed.Environment(bed.Settings) {
		t.Setenv(v.Name, v.Value)
		if v.Value == "" {
			Check(t, os.Unsetenv(v.Name))
		}
	}
	put := func(key, content string) {
		Must(bed.S3.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &bed.Bucket, Key: &key, Body: strings.NewReader(content)}))(t)
	}
	for key, content := range map[string]string{
		"long.jsonl":             a + strings.Repeat("\n"+strings.Repeat(" ", 99), 50_000) + b,
		"parts/1.csv":            "n\n1",
		"parts/2.jsonl":          b,
		"parts/_SUCCESS":         "{}",
		"parts-old/1.jsonl":      a,
		"AWSDynamoDB/1/_started": "", "AWSDynamoDB/1/manifest-summary.json": "{}", "AWSDynamoDB/1/manifest-files.md5": "x",
		"AWSDynamoDB/1/manifest-files.json": `{"dataFileS3Key":"was/data/x.json.gz"}` + "\n" +
			`{"dataFileS3Key":"was/data/empty.json.gz"}` + "\n" +
			`{"dataFileS3Key":"was/data/y.json.gz"}`,
		"AWSDynamoDB/1/data/x.json.gz": Gzip(a), "AWSDynamoDB/1/data/empty.json.gz": Gzip(""), "AWSDynamoDB/1/data/y.json.gz": Gzip(b),
		"AWSDynamoDB/2/manifest-files.json": `{"dataFileS3Key":"data/lost.json.gz"}`, "running/_started": "", "running/data/x.json.gz": Gzip(a),
	} {
		put(key, content)
	}
	locate := func(key string) (input.Source, error) { return input.Locate(t.Context(), "s3://"+bed.Bucket+"/"+key) }
	for key, want := range map[string][]string{"long.jsonl": {a, b}, "parts": {`{"n":"1"}`, b}, "AWSDynamoDB/1/": {a, b}} {
		var got []string
		for line, err := range Must(Must(locate(key))(t).Open(t.Context(), input.Options{}, limit, func(...string) {}))(t).Lines {
			Check(t, err)
			got = append(got, string(line.Data))
		}
		Equal(t, key, got, want)
	}
	for key, cause := range map[string]string{
		"absent":        "no such object",
		"AWSDynamoDB":   "contains 2 exports",
		"AWSDynamoDB/2": "lists data/lost.json.gz",
		"running/":      "has not finished",
	} {
		_, err := locate(key)
		Refused(t, err, cause)
	}

	before := Must(locate("parts"))(t)
	put("parts/1.csv", "n\n2")
	Equal(t, "the digest stays", Must(before.Digest())(t) == Must(Must(locate("parts"))(t).Digest())(t), false)
	_, err := before.Open(t.Context(), input.Options{}, limit, func(...string) {})
	Refused(t, err, "was replaced")
}
