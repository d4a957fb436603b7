package excerpt_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/excerpt"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

var errBad = errors.New("bad")

func x(count int) string { return strings.Repeat("x", count) }

func at(path ...string) error { return excerpt.At(excerpt.Place{Path: path}, errBad) }

func of(data string, err error) string { return excerpt.Of(record.Document{Data: []byte(data)}, err) }

func TestExcerptIsAroundTheValue(t *testing.T) {
	between := `{"a":"` + x(500) + `","n":10,"b":"` + x(500) + `"}`
	for name, test := range map[string]struct {
		data string
		err  error
		want string
	}{
		"short":             {`{"a":1}`, at("a"), `{"a":1}`},
		"no place":          {`{"a":"` + x(500) + `"}`, errBad, `{"a":"` + x(154) + "…"},
		"no such field":     {`{"a":"` + x(500) + `"}`, at("b"), `{"a":"` + x(154) + "…"},
		"near the start":    {`{"a":"` + x(120) + `","n":10,"b":"` + x(500) + `"}`, at("n"), `{"a":"` + x(120) + `","n":10,"b":"` + x(20) + "…"},
		"in the middle":     {`{"a":"` + x(1<<20) + `","n":10,"b":"` + x(500) + `"}`, at("n"), "…" + x(75) + `","n":10,"b":"` + x(71) + "…"},
		"at the end":        {`{"a":"` + x(500) + `","n":10}`, at("n"), "…" + x(151) + `","n":10}`},
		"long":              {`{"a":"` + x(500) + `","n":"` + x(500) + `"}`, at("n"), "…" + x(22) + `","n":"` + x(131) + "…"},
		"after a mark":      {"\uFEFF" + between, at("n"), "…" + x(75) + `","n":10,"b":"` + x(71) + "…"},
		"nested, in a list": {`{"n":1,"a":["` + x(500) + `",{"\u006e":2}]}`, at("a", "1", "n"), "…" + x(144) + `",{"\u006e":2}]}`},
	} {
		Equal(t, name, of(test.data, test.err), test.want)
	}
}

func TestExcerptIsAroundTheSyntaxError(t *testing.T) {
	long := `{"a":"` + x(500) + `",`
	for data, want := range map[string]string{
		long + `"n":NaN,"b":"` + x(500) + `"}`:    "…" + x(74) + `","n":NaN,"b":"` + x(71) + "…",
		long + `"n":`:                             "…" + x(154) + `","n":`,
		long + `"n":1}]` + x(500):                 "…" + x(72) + `","n":1}]` + x(79) + "…",
		long + "\"n\":\"\xff\",\"b\":\"" + x(500): "…" + x(73) + "\",\"n\":\"\uFFFD\",\"b\":\"" + x(72) + "…",
	} {
		_, _, err := item.Parse([]byte(data))
		Equal(t, err.Error(), of(data, err), want)
	}
}

func TestExcerptCutsNoCharacter(t *testing.T) {
	for shift := range 8 {
		wide := strings.Repeat("😀", 100)
		data := fmt.Sprintf(`{"a":"%s%s","n":1,"b":"%s%s"}`, wide, x(shift/2), x(shift%4), wide)
		for _, text := range []string{of(data, at("n")), of(data, errBad)} {
			whole := utf8.ValidString(text) && strings.Contains(data, strings.Trim(text, "…"))
			Equal(t, text+" is a part of the document, of up to 160 bytes", whole && len(strings.Trim(text, "…")) <= 160, true)
		}
	}
}

func TestExcerptFindsAValueInQuotedJSON(t *testing.T) {
	escapes := strings.Repeat(`\u00e9\ud83d\ude00\\né`, 200)
	data := `{"body":"{\"a\":\"` + escapes + `\",\"n\":10,\"b\":\"` + escapes + `\"}"}`
	Equal(t, "where it starts", strings.Index(of(data, at("body", "n")), `\"n\":10,`), len("…")+76)
}
