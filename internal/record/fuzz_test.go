package record_test

import (
	"bytes"
	"crypto/md5"
	"encoding/json"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// FuzzAggregate adds the magic bytes and the checksum itself. Otherwise no input would get past the checksum.
func FuzzAggregate(f *testing.F) {
	for _, seed := range []string{kpl(a, b), Aggregate(record.Label{Job: "j", Lane: "l", Ordinal: 7}, "", "\xff")} {
		f.Add([]byte(seed[4 : len(seed)-md5.Size]))
	}
	f.Add([]byte("\x1a\x04\x08\x05\x1a\x00"))
	f.Fuzz(func(t *testing.T, message []byte) {
		sum := md5.Sum(message)
		aggregate, err := record.DecodeAggregate(slices.Concat([]byte{0xF3, 0x89, 0x9A, 0xC2}, message, sum[:]))
		if err != nil {
			Refused(t, err, "damaged KPL aggregate")
			return
		}
		Equal(t, "the round trip", Must(record.DecodeAggregate(aggregate.Encode()))(t), aggregate)
	})
}

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{
		a + b,
		"[" + a + ",1]",
		a + "\n{\n" + b,
		Gzip(a),
		kpl(a, Gzip(b)),
		`{"list":[{},[]]}`,
		"\uFEFF" + a,
		"e30=",
		zlibOf(a),
		zstdOf(a),
		"\x00\x00\x00\x00\n" + a,
	} {
		f.Add([]byte(seed), false)
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, expand bool) {
		var each []string
		if expand {
			each = []string{"list"}
		}
		original := bytes.Clone(data)
		contents := record.Split(record.Record{Data: data}, each)
		size := 0
		for i, d := range contents.Documents {
			size += len(d.Data)
			if d.Position.Index != i || d.Err == nil && !json.Valid(item.TrimBOM(d.Data)) {
				t.Fatalf("document %d has index %d and bytes %q", i, d.Position.Index, d.Data)
			}
		}
		bounded := size <= len(data)+contents.Inflated && contents.Inflated <= 3*record.MaxInflatedBytes
		if len(contents.Documents) == 0 || !bounded || !bytes.Equal(data, original) {
			t.Fatalf("%d documents of %d bytes, from %q", len(contents.Documents), size, original)
		}
		var object map[string]json.RawMessage
		if !expand && json.Unmarshal(data, &object) == nil && object != nil {
			text := string(bytes.TrimSpace(data))
			Equal(t, "an object, packed three times", split(kpl(text, Gzip(text+text))), []string{text, text, text})
		}
	})
}
