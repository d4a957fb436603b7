package record_test

import (
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

const a, b = `{"n":1}`, `{"n":2}`

func kpl(payloads ...string) string { return Aggregate(record.Label{}, payloads...) }

func zlibOf(text string) string {
	var out strings.Builder
	w := zlib.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func zstdOf(text string) string {
	var out strings.Builder
	w, _ := zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1))
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

// split gives each document's bytes, or for a refused one "! " and the cause.
func split(payload string, each ...string) (got []string) {
	for _, d := range record.Split(record.Record{Data: []byte(payload)}, each).Documents {
		if d.Err != nil {
			got = append(got, "! "+d.Err.Error())
		} else {
			got = append(got, strings.TrimSpace(string(item.TrimBOM(d.Data))))
		}
	}
	return got
}

func TestEveryPackingGivesEveryDocument(t *testing.T) {
	for name, payload := range map[string]string{
		"lines":                a + "\n" + b + "\n",
		"CRLF":                 a + "\r\n\r\n" + b + "\r\n",
		"back to back":         a + b,
		"array":                "[" + a + ",\n " + b + "]",
		"byte order mark":      "\uFEFF" + a + "\n" + b,
		"gzip":                 Gzip(a + b),
		"two gzip members":     Gzip(a) + Gzip(b),
		"gzip twice":           Gzip(Gzip(a + b)),
		"zlib":                 zlibOf(a + b),
		"two zlib streams":     zlibOf(a) + zlibOf(b),
		"zstd":                 zstdOf(a + b),
		"two zstd frames":      zstdOf(a) + zstdOf(b),
		"zlib and zstd in KPL": kpl(zlibOf(a), zstdOf(b)),
		"KPL in zstd":          zstdOf(kpl(a, b)),
		"KPL":                  kpl(a, b),
		"gzip in KPL":          kpl(Gzip(a), "\uFEFF"+b+"\n"),
		"KPL in gzip":          Gzip(kpl(a, b)),
		"array in gzip in KPL": kpl(Gzip("[" + a + "," + b + "]")),
	} {
		Equal(t, name, split(payload), []string{a, b})
	}
}

func TestDamageCostsOnlyWhatIsDamaged(t *testing.T) {
	flipped := []byte(kpl(a, b))
	flipped[12] ^= 1
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for _, test := range [][]string{
		{"", "! the record is empty"},
		{" \n", "! the record is empty"},
		{"42", "! the record is not a JSON object"},
		{"[1,2]", "! the record is not"},
		{"hello", "! bad JSON"},
		{`{"n":NaN}`, "! bad JSON in field n: NaN"},
		{`"{\"n\":1}"`, "JSON-encoded twice"},
		{encoded(a), "base64-encoded twice"},
		{encoded(Gzip(a)), "base64-encoded twice"},
		{a + "\n{broken\n" + b, a, "! bad JSON", b},
		{a + " trailing", "! bad JSON"},
		{"{\n \"list\": [\n" + a + "\n", "! bad JSON"},
		{kpl(a, "nope", b), a, "! bad JSON", b},
		{string(flipped), "! damaged KPL aggregate: its checksum"},
		{kpl(a)[:10], "! damaged KPL aggregate"},
		{Gzip(a + b)[:15], "! damaged gzip"},
		{Gzip(Gzip(Gzip(Gzip(Gzip(a))))), "wrapped more than 4 times"},
		{Gzip(strings.Repeat(" ", record.MaxInflatedBytes) + a), "inflates to more than 16 MiB"},
		{zlibOf(a + b)[:9], "! damaged zlib"},
		{zlibOf(a) + "x", "! damaged zlib"},
		{zstdOf(a + b)[:12], "! damaged zstd"},
		{"\x28\xB5\x2F\xFD\x00\x88\x01\x00\x00", "window of more than 16 MiB"},
		{a + "\n\x00\x00", a, "! the record is binary"},
		{"{\"n\":\"\x01\"}\n" + b, "! bad JSON in field n", b},
		{"Größe\n" + b, "! bad JSON", b},
		{strings.Repeat("{}", record.MaxDocuments+1), "more than 100000 documents"},
	} {
		got := split(test[0])
		if !slices.EqualFunc(got, test[1:], strings.Contains) {
			t.Errorf("%.60q gave %.200q, want %q", test[0], got, test[1:])
		}
	}
}

func TestBinaryRecordStaysWhole(t *testing.T) {
	for payload, cause := range map[string]string{
		"\x00\x00\x00\x01\n" + a:                           "Confluent's schema registry (schema 266)",
		"\x03\x00" + strings.Repeat("\xab", 15) + "\n" + a: "Glue's schema registry (schema version abababab-abab-abab-abab-ababababab0a)",
		"\x08\x01\x12\n" + a + "\n" + b:                    "binary, not JSON; format: raw",
		"\n\n" + a + "\n\n" + b + "\x10\x01":               "binary, not JSON",
		"\"\x96\x01\n" + a:                                 "binary, not JSON",
		"\xff\xfe{\x00}\x00":                               "UTF-16",
	} {
		for _, packed := range []string{payload, kpl(payload)} {
			documents := record.Split(record.Record{Data: []byte(packed)}, nil).Documents
			Equal(t, "documents and bytes", []any{len(documents), string(documents[0].Data)}, []any{1, payload})
			Refused(t, documents[0].Err, cause)
		}
	}
}

func TestRawRecordsKeepEveryByte(t *testing.T) {
	payloads := []string{"\x00\n\x01", a + "\n" + b, Gzip(a), ""}
	var got []string
	for _, packed := range append([]string{kpl(payloads...)}, payloads...) {
		for _, d := range record.SplitRaw(record.Record{Data: []byte(packed)}).Documents {
			Check(t, d.Err)
			got = append(got, string(d.Data))
		}
	}
	Equal(t, "documents", got, slices.Repeat(payloads, 2))
}

func TestRefusedBytesCountAsInflated(t *testing.T) {
	bomb := strings.Repeat(" ", record.MaxInflatedBytes) + a
	for _, payload := range []string{Gzip(bomb), zlibOf(bomb), zstdOf(bomb), kpl(zstdOf(bomb[9<<20:]), Gzip(bomb[6<<20:]))} {
		contents := record.Split(record.Record{Data: []byte(payload)}, nil)
		Refused(t, contents.Documents[0].Err, "inflates to more than 16 MiB")
		Equal(t, "counted", contents.Inflated > record.MaxInflatedBytes, true)
	}
}

func TestKeysAndTagsInsideAnAggregateAreCut(t *testing.T) {
	long := strings.Repeat("é", 600_000)
	aggregate := record.Aggregate{
		Label:   record.Label{Job: long, Lane: long},
		Records: []record.Inner{{PartitionKey: long, Data: []byte(a), Refusal: long}},
	}
	contents := record.Split(record.Record{Data: aggregate.Encode()}, nil)
	d := contents.Documents[0]
	Equal(t, "the partition key", d.PartitionKey, long[:512])
	Equal(t, "bytes of the tags", []int{len(d.Job), len(contents.Label.Lane), len(d.Err.Error())}, []int{2000, 512, 2000})
	Refused(t, record.CheckJob(d.Job), "over the limit")
}

func TestSplitKeepsBoundedMemory(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	const aDocument = 400 // its struct, and its error
	for name, payload := range map[string]string{
		"large parents":      Gzip(strings.Repeat(`{"p":"`+strings.Repeat("x", 120_000)+`","list":[`+strings.Repeat("1,", 700)+`1]}`, 130)),
		"many small streams": kpl(slices.Repeat([]string{zstdOf(`{"list":[1]}`)}, 20_000)...),
		"no arrays":          Gzip(strings.Repeat("{}", record.MaxDocuments)),
	} {
		data, before := []byte(payload), heap()
		contents := record.Split(record.Record{Data: data}, []string{"list"})
		heap() // Pools empty in two collections.
		if kept := heap() - before; kept > contents.Inflated+aDocument*len(contents.Documents) || kept > 64<<20 {
			t.Errorf("%s: %d documents keep %d bytes, and %d are counted", name, len(contents.Documents), kept, contents.Inflated)
		}
		runtime.KeepAlive(contents)
	}
}

func TestEach(t *testing.T) {
	payload := `{"x":{"list":[` + a + `,` + b + `]},"group":"g"}`
	Equal(t, "elements", split(payload, "x", "list"), []string{a, b})
	second := record.Split(record.Record{Data: []byte(payload)}, []string{"x", "list"}).Documents[1]
	Equal(t, "index and parent", fmt.Sprint(second.Position.Index, " ", string(second.Parent)), `1 {"x":{"list":[]},"group":"g"}`)
	Equal(t, "no elements", split(`{"list":[]}`, "list"), []string{"! the array is empty"})
	Contains(t, split(a, "list")[0], "field list is missing or not an array")
}

func TestCompare(t *testing.T) {
	at := func(shard, sequence string, index int, arrival time.Duration) record.Position {
		return record.Position{Shard: shard, Sequence: sequence, Index: index, Arrival: time.Unix(1e9, 0).Add(arrival)}
	}
	for name, pair := range map[string][2]record.Position{
		"by value, not by text":          {at("a", "9", 0, 0), at("a", "10", 0, 0)},
		"by index":                       {at("a", "9", 2, 0), at("a", "9", 10, 0)},
		"arrival steps back in a shard":  {at("a", "1", 0, time.Second), at("a", "2", 0, 0)},
		"across shards, by arrival":      {at("a", "99", 0, 0), at("b", "1", 0, time.Millisecond)},
		"across shards, on a tie":        {at("b", "1", 0, 0), at("a", "2", 0, 0)},
		"a recreated stream, by arrival": {at("a", "99", 0, 0), at("a", "1", 0, 11*time.Minute)},
	} {
		Equal(t, name, [2]int{pair[0].Compare(pair[1]), pair[1].Compare(pair[0])}, [2]int{-1, 1})
	}
}

func TestParseEvent(t *testing.T) {
	const event = `{"Records":[{"eventSource":"aws:kinesis","eventID":"shardId-000000000006:49",
		"eventSourceARN":"arn:aws:kinesis:r:1:stream/s/consumer/c:5",
		"kinesis":{"sequenceNumber":"49","data":"e30=","approximateArrivalTimestamp":1545084650.477}}]}`
	position := record.Position{
		Stream:   "arn:aws:kinesis:r:1:stream/s",
		Shard:    "shardId-000000000006",
		Sequence: "49",
		Arrival:  time.UnixMilli(1545084650477),
	}
	want := record.Record{Position: position, Data: []byte("{}")}
	Equal(t, "records", Must(record.ParseEvent([]byte(event)))(t), []record.Record{want})
	for other, cause := range map[string]string{
		`{"deliveryStreamArn":"arn","records":[]}`: "Firehose",
		`{"Records":[{"eventSource":"aws:sqs"}]}`:  "aws:sqs",
		`{}`:     "no Records",
		`"text"`: "",
	} {
		_, err := record.ParseEvent([]byte(other))
		Refused(t, err, "not from a Kinesis data stream", cause)
	}
}
