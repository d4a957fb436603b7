package input_test

import (
	"bytes"
	"compress/zlib"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/cli/internal/input"
	. "github.com/sluice/sluice/internal/testbed"
)

const a, b, limit = `{"s":"é}\"{"}`, `{"n":[{},1.0]}`, 300

// read gives each record as its line number and text, compacted if it is JSON.
func read(file string) ([]string, error) { return readWith(input.Options{}, file) }

func readWith(options input.Options, text string) (records []string, _ error) {
	file, err := options.Open("-", strings.NewReader(text), limit)
	if err != nil {
		return nil, err
	}
	for line, err := range file.Lines {
		if err != nil {
			return records, err
		}
		text := string(line.Data)
		if compact := new(bytes.Buffer); json.Compact(compact, line.Data) == nil {
			text = compact.String()
		}
		if line.Refusal != "" {
			text = "! " + line.Refusal
		}
		records = append(records, fmt.Sprint(line.Number, " ", text))
	}
	return records, nil
}

func utf16(t *testing.T, order unicode.Endianness, text string) string {
	return Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text))(t)
}

func deflate(text string) string {
	var packed strings.Builder
	writer, _ := zlib.NewWriterLevel(&packed, 3) // At this level it starts with x^, as a text could.
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return packed.String()
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	for name, test := range map[string]struct {
		file          string
		first, second int
	}{
		"JSON Lines":           {a + "\n" + b + "\n", 1, 2},
		"no last newline":      {a + "\n" + b, 1, 2},
		"CRLF and blank lines": {"\r\n" + a + "\r\n \r\n" + b + "\r\n\r\n", 2, 4},
		"byte order mark":      {"\uFEFF" + a + "\n" + b, 1, 2},
		"gzip":                 {Gzip(a + "\n" + b), 1, 2},
		"back to back":         {a + b, 1, 1},
		"two zlib streams":     {deflate(a+"\n") + deflate(b), 1, 2},
		"zstd":                 {string(Must(zstd.NewWriter(nil))(t).EncodeAll([]byte(a+"\n"+b), nil)), 1, 2},
		"commas after lines":   {a + ",\n" + b + ",\n", 1, 2},
		"UTF-16LE":             {utf16(t, unicode.LittleEndian, a+"\r\n"+b+"\r\n"), 1, 2},
		"UTF-16BE, gzipped":    {Gzip(utf16(t, unicode.BigEndian, a+"\n"+b)), 1, 2},
		"an array on one line": {"[" + a + "," + b + "]", 1, 1},
		"an array of lines":    {"[\r\n  " + a + ",\r\n  " + b + "\r\n]\r\n", 2, 3},
		"pretty-printed":       {"{\n  " + a[1:] + "\n{\n  \"n\": [\n{},\n 1.0]\n}\n", 1, 3},
	} {
		Equal(t, name, Must(read(test.file))(t), []string{fmt.Sprint(test.first, " ", a), fmt.Sprint(test.second, " ", b)})
	}
}

func TestMalformedRecordCostsOnlyItself(t *testing.T) {
	for _, test := range [][]string{
		{a + "\n{\"cut\n" + b, "1 " + a, `2 {"cut`, "3 " + b},
		{"{oops\n" + b, "1 {oops", "2 " + b},
		{"\uFEFF" + a + "\n{\"s\":\"\xff\"}", "1 " + a, "2 {\"s\":\"\xff\"}"},
		{"[\n" + a + ",\n{\"cut\":[,\n" + b + "\n]", "2 " + a, "3 {\"cut\":[,\n" + b + "\n]"},
		{"[\n" + a + ",\n{\"cut\":1,\n" + b + "\n]", "2 " + a, `3 {"cut":1,`, "4 " + b},
		{"[\n" + a + ",\n", "2 " + a, "3 ! the file ends inside its array: it may be cut short"},
		{`{"s":"` + strings.Repeat("x", limit) + "\"}\n" + b, "1 ! the record is 309 bytes long, over the limit of 300", "2 " + b},
	} {
		Equal(t, test[0], Must(read(test[0]))(t), test[1:])
	}
}

func TestOtherFilesAreNamedForWhatTheyAre(t *testing.T) {
	whole := Gzip(strings.Repeat(a+"\n", 1000))
	for file, cause := range map[string]string{
		"PK\x03\x04\x00\x00": "damaged workbook",
		"\xd0\xcf\x11\xe0":   ".xls workbook",
		"PAR1\x00":           "not UTF-8 text",
		"hello":              "no JSON objects",
		whole[:len(whole)-9]: "unexpected EOF",
	} {
		_, err := read(file)
		Refused(t, err, cause)
	}
}

// FuzzOpen wants every object of a valid file back, however it is laid out.
func FuzzOpen(f *testing.F) {
	for _, seed := range []string{a, b, "{\n}", "[{", "{\"a\":[\n{}\n]}", "\xff\xfe{\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = read(text) // Any result will do, as long as the read ends.
		compact := new(bytes.Buffer)
		if json.Compact(compact, []byte(text)) != nil || compact.Bytes()[0] != '{' || len(text) > limit {
			return
		}
		for _, file := range []string{text + "\n" + text, "[" + text + "," + text + "]", "[\n" + text + ",\n" + text + "\n]"} {
			records := Must(read(file))(t)
			if len(records) != 2 || !strings.HasSuffix(records[0], " "+compact.String()) || !strings.HasSuffix(records[1], " "+compact.String()) {
				t.Fatalf("%q gave %q", file, records)
			}
		}
	})
}
