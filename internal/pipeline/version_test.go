package pipeline_test

import (
	"testing"

	"github.com/sluice/sluice/internal/change"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestWritesSayWhereTheirVersionIsStored(t *testing.T) {
	const (
		plain    = `{"id":"a","v":7,"at":"2026-03-01T09:30:00+01:00","secs":1800000000,"meta":{"v":7},"data":{"id":"a","v":7},"vs":[7]}`
		elements = `{"sent":7,"rows":[{"id":"a","v":7}]}`
		debezium = `{"op":"u","ts_ms":7,"source":{"lsn":7},"after":{"id":"a","v":7}}`
		dynamodb = `{"eventName":"INSERT","dynamodb":{"ApproximateCreationDateTime":1800000000,"Keys":{},` +
			`"NewImage":{"id":{"S":"a"},"v":{"N":"7"}}}}`
		routes = `
version: v
routes:
  - {when: {id: customer}, writes: [{set: {id: "CUSTOMER#{id}", seen: "{v}"}, omit: [v]}]}
  - {when: {id: copy}, writes: [{table: copies, set: {id: "ORDER#{id}", copied: "{v}"}, omit: [v]}]}
  - {when: {id: order}, writes: [{set: {id: "ORDER#{order}", changed: "{placed}"}, pick: [total], version: placed}]}
`
	)
	at := func(path ...string) change.VersionAttribute { return change.VersionAttribute{Path: path} }
	notStored, unknown := change.VersionAttribute{NotStored: true}, change.VersionAttribute{}
	for _, test := range []struct {
		file, payload string
		want          change.VersionAttribute
	}{
		{"", plain, unknown},
		{"version: v", plain, at("v")},
		{"version: meta.v", plain, at("meta", "v")},
		{"version: vs[0]", plain, at("vs", "0")},
		{"version: data.v\nitem: data", plain, at("v")},
		{"version: v\nitem: data", plain, notStored},
		{"version: v\nitem: data\nset: {rev: '{v}'}", plain, at("rev")},
		{"version: v\nset: {rev: '{v}'}", plain, at("v")},
		{"version: v\nset: {rev: '{v}'}\nomit: [v]", plain, at("rev")},
		{"version: v\nset: {rev: '{v}'}\npick: [id]", plain, at("rev")},
		{"version: v\nset: {rev: 'v{v}'}\npick: [id]", plain, at("v")},
		{"version: meta.v\nset: {m: '{meta}'}\nomit: [meta]", plain, at("m", "v")},
		{"version: at\nset: {at: '{at | iso}'}", plain, at("at")},
		{"version: at\nset: {day: '{at | date}'}\nomit: [at]", plain, at("at")},
		{"version: secs\nset: {secs: '{secs | iso}'}", plain, unknown},
		{"version: secs\nttl: {attribute: secs, after: 1d}", plain, unknown},
		{"version: v\nset: {rev: '{v}'}\nomit: [v]\ndelete_when: {id: a}", plain, at("rev")},
		{"version: v\nwrite: delete", plain, at("v")},
		{routes + `  - writes: [{write: delete, set: {id: "ORDER#{id}"}}]`, plain, at("changed")},
		{routes + `  - writes: [{write: delete, set: {id: "CUSTOMER#{id}"}}]`, plain, at("seen")},
		{routes + `  - writes: [{write: delete, table: copies}]`, plain, at("copied")},
		{"each: rows\nversion: rows.v", elements, at("v")},
		{"each: rows\nversion: sent", elements, at("sent")},
		{"format: debezium\nversion: v", debezium, at("v")},
		{"format: debezium\nversion: after.v", debezium, at("v")},
		{"format: debezium\nversion: ts_ms", debezium, notStored},
		{"format: debezium\nversion: source.lsn", debezium, notStored},
		{"format: debezium\nversion: source.lsn\nset: {lsn: '{source.lsn}'}", debezium, at("lsn")},
		{"format: debezium\nversion: source.lsn\npick: [id, source.lsn]", debezium, at("source", "lsn")},
		{"format: dynamodb", dynamodb, notStored},
		{"format: dynamodb\nversion: v", dynamodb, at("v")},
		{"format: dynamodb\nversion: dynamodb.NewImage.v", dynamodb, at("v")},
	} {
		p := Pipeline(t, test.file)
		plan := p.Plan(documents(p, test.payload)[0])
		Check(t, plan.Err)
		Equal(t, test.file, plan.Writes[0].VersionAttribute, test.want)
	}
}

func TestDeleteOfAVacatedKeyHasNoStoredVersion(t *testing.T) {
	const moved = `{"eventName":"MODIFY","dynamodb":{"ApproximateCreationDateTime":1800000000,"Keys":{},` +
		`"OldImage":{"id":{"S":"a"}},"NewImage":{"id":{"S":"b"}}}}`
	p := Pipeline(t, "format: dynamodb")
	vacated := p.Plan(documents(p, moved)[0]).Writes[0]
	Equal(t, "the kind", vacated.Op, change.Delete)
	Equal(t, "the version", vacated.VersionAttribute, change.VersionAttribute{NotStored: true})
}
