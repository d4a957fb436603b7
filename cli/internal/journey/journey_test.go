// Package journey_test follows a spreadsheet from its upload to its corrected rows, under virtual time.
package journey_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/cli/internal/input"
	"github.com/sluice/sluice/cli/internal/mend"
	"github.com/sluice/sluice/internal/announce"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const (
	badRows  = 40
	job      = "shops"
	pipeline = `
types: {price: number}
set: {pk: "{id}", sk: SHOP, city: "{$reply.city}"}
service: {url: "http://127.0.0.1/zips/{zip}"}
`
)

// badRow is the number that a spreadsheet shows for one of the bad rows.
func badRow(n int) int { return 2 + n*(rows/badRows) }

// spreadsheet has four kinds of bad row: two that do not convert, one that the service refuses, and one with no key.
func spreadsheet() *bytes.Buffer {
	file := bytes.NewBufferString("id,zip,price\n")
	flawed := []string{"%s,00501,=1+1\n", "%s,00501,n/a\n", "%s,unknown,9.5\n", "%.0s,00501,9.5\n"}
	for row := 2; row < rows+2; row++ {
		format := "%s,00501,9.5\n"
		if n := (row - 2) / (rows / badRows); row == badRow(n) {
			format = flawed[n%len(flawed)]
		}
		fmt.Fprintf(file, format, fmt.Sprintf("%05d", row))
	}
	return file
}

// flaky is down for 8 s after a third of the rows, and again after two thirds.
type flaky struct {
	mu              sync.Mutex
	served, outages int
	downUntil       time.Time
}

func (f *flaky) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case time.Now().Before(f.downUntil):
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path != "/zips/00501":
		w.WriteHeader(http.StatusNotFound)
	default:
		f.served++
		if f.served == rows/3 || f.served == 2*rows/3 {
			f.outages, f.downUntil = f.outages+1, time.Now().Add(8*time.Second)
		}
		_, _ = w.Write([]byte(`{"city":"Holtsville"}`))
	}
}

// correct does what the user does in a spreadsheet.
func correct(t *testing.T, exported *bytes.Buffer) (corrected *bytes.Buffer) {
	table := Must(csv.NewReader(exported).ReadAll())(t)
	Equal(t, "the header", table[0], []string{"\uFEFFid", "zip", "price", "_sluiceRow", "_sluiceError", "_sluiceLetter", "_sluiceNeedsChange"})
	var got, want []string
	for n, cells := range table[1:] {
		got, want = append(got, cells[3]), append(want, fmt.Sprint(badRow(n)))
		if strings.HasPrefix(cells[2], "=") {
			t.Errorf("row %s has a live formula", cells[3])
		}
		cells[0], cells[1], cells[2] = fmt.Sprintf("'%05s", cells[3]), "'00501", "2"
	}
	Equal(t, "exported rows", len(got), badRows)
	Equal(t, "their numbers, in order", got, want)
	corrected = new(bytes.Buffer)
	Check(t, csv.NewWriter(corrected).WriteAll(table))
	return corrected
}

func TestSpreadsheetIsLoadedThroughOutagesAndMended(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // The SDK's garbage is a third of the test's time.
	service := new(flaky)
	Virtual(t, Options{Pipeline: pipeline, Shards: 4, Service: service}, func(t *testing.T, b *Bed) {
		ctx := t.Context()
		events := new(Log)
		b.OnEvent(func(event front.Event) {
			var d announce.Detail
			_ = json.Unmarshal([]byte(event.Detail), &d) // If this fails, so does the comparison of the events.
			_, _ = fmt.Fprintln(events, d.Job, d.State, d.Succeeded, d.Failed)
		})
		b.EventBus = "default"
		stream, function := b.StatusStream(b.StatusTable), Must(b.Function(b.Log.Logger()))(t)
		listening, stop := context.WithCancel(ctx)
		defer stop()
		go stream.Run(listening, function)

		file := Must(input.Options{}.Open("shops.csv", spreadsheet(), record.MaxLineBytes))(t)
		Must(b.SendLines(producer.Sender{Job: job, Sheet: file.Sheet}, file.Lines))(t)
		b.Drain(b.NewHandler)
		time.Sleep(time.Minute)
		ended := fmt.Sprintln("shops completed_with_failures", rows-badRows, badRows)
		Equal(t, "outages", service.outages, 2)
		Equal(t, "events", events.String(), ended)

		var exported bytes.Buffer
		writer := mend.Writer{Out: &exported, Sheet: *Must(b.Status().Header(ctx, job))(t).Sheet}
		Must(redrive.Export(ctx, b.Queue(), redrive.Filter{Job: job}, writer.Write, nil))(t)
		corrected := Must(input.Options{}.Open("failed.csv", correct(t, &exported), redrive.MaxExportedBytes))(t)
		Must(b.Redrive(redrive.Redrive{Mended: Must(mend.Letters(corrected))(t)}))(t)
		time.Sleep(time.Minute)
		Equal(t, "events", events.String(), ended+fmt.Sprintln("shops completed", rows, 0))
		b.WantLetters()

		Equal(t, "items", Must(emulator.Count(ctx, b.Deployment, b.Table))(t), rows)
		key := item.Item{"pk": item.String("00002"), "sk": item.String("SHOP")}
		mended := Must(b.DynamoDB.GetItem(ctx, &dynamodb.GetItemInput{TableName: &b.Table, Key: key}))(t)
		Equal(t, "a mended item", string(Must(item.JSON(mended.Item))(t)),
			`{"city":"Holtsville","id":"00002","pk":"00002","price":2,"sk":"SHOP","zip":"00501"}`)
	})
}
