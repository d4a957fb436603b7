package pipeline_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestMistakesFailWithTheirLine(t *testing.T) {
	for text, cause := range map[string]string{
		"job: a\nwrit: merge":                       `line 2: unknown field "writ"`,
		"job: a\nretry:\n  atempts: 3":              "line 3: unknown field",
		"job: a\njob: b":                            "line 2",
		"\n\nwrite: upsert":                         "line 3: write:",
		"retry:\n  base: 5\n":                       "line 2: retry.base:",
		"retry: {attempts: 0}":                      "line 1: retry.attempts:",
		"job: a\r\n# note\r\nguard: maybe\r\n":      "line 3: guard:",
		"set:\n  a: {b}":                            "line 2: expected a single value",
		"set:\n  a: \"{b\"":                         "line 2: set.a: a brace",
		"set:\n  a: #x":                             "line 2: set.a: has no value",
		"set: {_sluiceAt: 1}":                       "does not start with _sluice",
		"item: a..b":                                "is not a path",
		"guard: false\nversion: v":                  "cannot go with guard",
		"guard: false\nwrite: merge":                "cannot go with guard",
		"ttl: {attribute: e}":                       "needs from, after or both",
		"schema: https://example.invalid/s.json":    "local files only",
		"schema: absent.json":                       "line 1: schema:",
		`service: {url: "https://{host}/x"}`:        "fixed host",
		`service: {url: "https://a.example{path}"}`: "fixed host",
		"service: {method: GET}":                    "service.url",
		"service: {url: 'http://a.example', headers: {X: '${vault:a}'}}": "service.headers.X",
		"job: a\n---\njob: b":        "one YAML document",
		"- a":                        "line 1",
		"job: a\nversion:\n":         "line 2: version: has no value",
		"retry:\n  base:\n  cap: 1s": "line 2: retry.base: has no value",
		"job: a\nretry: 3":           "line 2",
		"job: a\ndelete_when: {}":    "line 2",
		"job: a\nset: " + strings.Repeat("[{a: ", 10_000): "line 2: values are nested",
		strings.Repeat("- ? ", 10_000):                    "line 1: values are nested",
	} {
		_, err := pipeline.Parse([]byte(text), t.TempDir())
		Refused(t, err, cause)
	}
}

func TestFileAsEditorsSaveIt(t *testing.T) {
	const clean = "# Größe\nset:\n  id: \"É#{n}\"\nwrite: merge\n"
	want := Pipeline(t, clean).Hash
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"CRLF":            crlf,
		"byte order mark": "\uFEFF" + crlf,
		"no last newline": strings.TrimSpace(clean),
		"trailing blanks": strings.ReplaceAll(clean, "\n", " \t\n"),
		"document marker": "---\n" + clean,
		"UTF-16":          Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf))(t),
	} {
		file := filepath.Join(t.TempDir(), "pipeline.yaml")
		Check(t, os.WriteFile(file, []byte(text), 0o600))
		Equal(t, name, Must(pipeline.Load(file))(t).Hash, want)
	}
}

func TestRetrySettings(t *testing.T) {
	p := Pipeline(t, "retry: {attempts: 3, base: 1s, multiplier: 1.5, cap: 9s, jitter: proportional, timeout: 2s, hold: 1d}\n"+
		"service: {url: 'http://a.example', timeout: 1s}")
	Equal(t, "for AWS", p.Retry, retry.Policy{
		Attempts:   3,
		Base:       time.Second,
		Multiplier: 1.5,
		Cap:        9 * time.Second,
		Jitter:     retry.Proportional,
		Timeout:    2 * time.Second,
		Hold:       24 * time.Hour,
	})
	Equal(t, "for the service", p.Traits().Calls.Retry, retry.Policy{
		Attempts:   4,
		Base:       500 * time.Millisecond,
		Multiplier: 2,
		Cap:        10 * time.Second,
		Jitter:     retry.Proportional,
		Timeout:    time.Second,
		Hold:       24 * time.Hour,
		Dependency: "the service",
	})
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		"set: {id: '{a}#{b[0]}'}\nversion: b.0",
		"each: b\nskip_when: {a: [1, x]}",
		"ttl: {attribute: e, from: a}",
		"a: &x [*x]",
		"routes: [{when: {a: 1}, writes: [{pick: [b], set: {id: '{a | pad 2 | or b}'}}, {write: update, add: {n: '{.}'}}]}]",
		"each: b\ntypes: {.: string}\nparse: a\nomit: [a.b]",
		"service: {url: 'http://h', body: {a: ['{b}', ~]}}",
		"service: {url: 'http://h/{a}'}",
		"when: {a: [{above: 0, below: x}, ~]}\nif: {b: {starts_with: ['{id}']}}\nonce: {c: '{a}'}\nappend: {d: {e: '{b}'}}\nkeep: 2",
		"format: debezium\nroutes: [{when: {op: d}, writes: []}, {writes: [{write: update, track: true, add: {n: '{a}'}}]}]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "schema") {
			t.Skip("it would open whatever file the fuzzer names")
		}
		if p, err := pipeline.Parse([]byte(text), ""); err == nil {
			for _, d := range documents(p, `{"id":"x","a":1,"b":[{"id":2},3]}`) {
				if err := p.Plan(d).Err; err != nil && strings.HasPrefix(err.Error(), "panic: ") {
					t.Fatal(err)
				}
				p.NewSurvey(func(string) []item.KeyAttribute { return table.Key }).Add(d)
			}
		}
	})
}
