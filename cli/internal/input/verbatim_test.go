package input_test

import (
	"bytes"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sluice/sluice/cli/internal/input"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestARecordOverTheLimitIsRefusedAtOnce(t *testing.T) {
	_, err := input.Records{Format: format.Raw}.Open("a.bin", strings.NewReader(strings.Repeat("\x00", 101)), 100)
	Refused(t, err, "a binary file is one record", "--base64")

	file := Must(input.Records{Format: format.CSV}.Open("a.csv", strings.NewReader("a\n\""+strings.Repeat("b\n", 1000)), 100))(t)
	for _, err = range file.Lines { //nolint:revive // Only the last error matters.
	}
	Refused(t, err, "line 2 is over the limit of 100 bytes")
}

func TestAnExportOfDeadLettersIsNotSentWithoutAWord(t *testing.T) {
	file := Must(input.Records{}.Open("failed.csv", strings.NewReader("sku,_sluiceLetter\n'007,x\n"), 100))(t)
	Contains(t, strings.Join(file.Warnings, ""), "sluice redrive --from")
}

// FuzzRows wants a file's rows to be those that the worker finds in the same bytes.
func FuzzRows(f *testing.F) {
	f.Add([]byte("a,\"b\n\"\"\",c\t\r\n\n5\" pipe\n\""))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) == 0 || data[0] < 'a' || data[0] > 'z' || bytes.Contains(data, []byte("\ufeff")) { // It might be no text.
			return
		}
		if _, compressed := record.CompressionOf(data); compressed {
			return
		}
		var inFile, onStream []string
		file := Must(input.Records{Format: format.CSV}.Open("a.csv", iotest.HalfReader(bytes.NewReader(data)), record.MaxLineBytes))(t)
		for _, line := range Collect(t, file.Lines) {
			inFile = append(inFile, string(line.Data))
		}
		for _, d := range record.SplitRows(record.Record{Data: data}, ',').Documents {
			onStream = append(onStream, string(d.Data))
		}
		Equal(t, "the rows", inFile, onStream)
	})
}
