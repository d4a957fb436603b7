package pipeline_test

import (
	"testing"

	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
)

// The first release computed these. Dead letters keep them, and a redrive refuses a hash that differs.
func TestReleasedPipelinesKeepTheirHash(t *testing.T) {
	for hash, text := range map[string]string{
		"e3b0c44298fc1c14": "",
		"e95471778cd99e5c": "write: merge",
		"1e3d25b5e2b94237": "item: data\ndelete_when: {metadata.operation: delete}\nskip_when: {metadata.record-type: control}",
		"d14cec600dd638a9": "guard: false",
		"302feae817364022": "each: detail.items\nitem: data[0]\nversion: meta[a.b]",
		"438587a28f336fa2": "set: {pk: 'A#{a}', n: 7, s: '7', b: true, l: '{{x}}', bar: '{a|b}'}",
		"a7ec0958dc998828": "delete_when: {op: [d, 1, true, null]}\nskip_when: {a.b: x, c: }",
		"152b8d9136caa7da": "ttl: {attribute: e, from: at, unit: MS, after: 720h}",
		"4eaa3f8d6bb1642c": "ttl: {attribute: e, after: 90s}",
		"74710dd902383c14": "service: {url: 'https://a.example/{id}?q={q}', method: post, into: geo, headers: {X: y}, concurrency: 2}",
		"31cae5fa478b127e": "service: {url: 'https://a.example'}",
		"ecc1e7532979caa9": "retry: &r {attempts: 2}\nservice: {url: 'https://a.example', retry: {<<: *r, cap: 1s}}\n" +
			"set: &s {a: 1}\nskip_when: {<<: *s, b: 2}",
	} {
		Equal(t, text, Pipeline(t, text).Traits().Version, hash)
	}
	for example, hash := range map[string]string{
		"cloudwatch-logs": "a65589ce77e4b789", "eventbridge": "f02ba9b12d8b87bd", "single-table": "c7f3f9b08b2a7a7f",
	} {
		Equal(t, example, Must(pipeline.Load("../../examples/"+example+"/pipeline.yaml"))(t).Traits().Version, hash)
	}
}

func TestHashCoversOnlyWhatShapesAnItem(t *testing.T) {
	seen := map[string]string{}
	for _, text := range []string{
		"",
		"write: merge",
		"write: delete",
		"item: a",
		"set: {a: 1}",
		"skip_when: {a: 1}",
		"version: v",
		"format: dynamodb",
		"parse: a",
		"types: {a: number}",
		"types: {a: bool}",
		"pick: a",
		"omit: a",
		"table: abc",
		"if: exists",
		"if: absent",
		"if: {a: 1}",
		"if: {a: {above: 1}}",
		"if: {a: {below: 1}}",
		"if: {a: {above: 1, below: 2}}",
		"if: {a: [{above: 1}, {below: 2}]}",
		"when: {a: 1}",
		"when: {a: {present: true}}",
		"when: {a: {present: false}}",
		"once: {a: 1}",
		"append: {a: 1}",
		"append: {a: {b: 1}}",
		"append: {a: 1}\nkeep: 2",
		"write: merge\nremove: a",
		"write: merge\ndeep: true",
		"write: merge\nversion: v",
		"format: dynamodb\non_delete: write",
		"format: dynamodb\non_delete: skip",
		"format: dynamodb\nwrite: update\nadd: {a: 1}",
		"format: dynamodb\nwrite: update\nadd: {a: 1}\ntrack: true",
		"write: update\nadd: {a: 1}",
		"write: update\nmax: {a: 1}",
		"ttl: {attribute: e, from: a}",
		"ttl: {attribute: e, from: a, optional: true}",
		"routes: [{writes: []}]",
		"routes: [{writes: [{}]}]",
		"routes: [{writes: [{}]}]\nunmatched: skip",
		"routes: [{writes: [{}]}]\nversion: v",
		"routes: [{when: {a: 1}, writes: []}, {when: {b: 1}, writes: [{}]}]",
		"routes: [{when: {b: 1}, writes: [{}]}, {when: {a: 1}, writes: []}]",
		"service: {url: 'http://a.example', method: POST}",
		"service: {url: 'http://a.example', body: {a: 1}}",
		"service: {url: 'http://a.example', body: {a: [1]}}",
	} {
		hash := Pipeline(t, text).Traits().Version
		if other, clash := seen[hash]; clash {
			t.Errorf("%q and %q have one hash", text, other)
		}
		seen[hash] = text
	}
	for _, text := range []string{"# nothing", "write: put\nguard: true\nformat: json", "retry: {attempts: 2}\njob: x\ndedupe: {by: x}"} {
		Equal(t, text, Pipeline(t, text).Traits().Version, Pipeline(t, "").Traits().Version)
	}
	Equal(t, "days", Pipeline(t, "ttl: {attribute: e, from: at, unit: ms, after: 30d}").Traits().Version, "152b8d9136caa7da")
}
