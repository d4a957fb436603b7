package beforestart_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/beforestart"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const orders = `routes: [{writes: [{set: {pk: "{id}", sk: s}, pick: [n]}, {write: update, set: {pk: total, sk: s}, add: {n: 1}}]}]`

func search(b *Bed, since time.Time, dryRun bool) beforestart.Result {
	s := beforestart.Search{Deployment: b.Deployment, Stream: b.OpenStream(), Period: record.Period{Since: since}, DryRun: dryRun}
	return Must(s.Run(b.T.Context()))(b.T)
}

// putUnread puts records that the mapping starts after, and returns a time before them.
func putUnread(b *Bed, payloads ...string) (before time.Time) {
	before = time.Now()
	b.Put("key", payloads...)
	time.Sleep(time.Hour)
	return before
}

func TestEachRecordBeforeTheStartIsAppliedOnceAndInItsPlace(t *testing.T) {
	Virtual(t, Options{Pipeline: orders}, func(t *testing.T, b *Bed) {
		oldest := putUnread(b, `{"id":"a","n":1}`, `{"id":"b","n":1}`)
		middle := putUnread(b, Many(40, `{"id":"b","n":%d}`)...) // More than the first page of a read.
		newest := putUnread(b, `{"id":"a","n":3}`, `{"id":"c","n":3}`)
		b.Flow(`{"id":"a","n":4}`)
		want := func(total int, items ...string) {
			t.Helper()
			Must(b.Redrive(redrive.Redrive{}))(t)
			b.WantItems(append(items, fmt.Sprintf(`{"n":%d,"pk":"total","sk":"s"}`, total))...)
			b.WantCounts(record.Unassigned, total, 0)
		}
		const newestA, newestB, newestC = `{"n":4,"pk":"a","sk":"s"}`, `{"n":39,"pk":"b","sk":"s"}`, `{"n":3,"pk":"c","sk":"s"}`

		Equal(t, "a dry run", search(b, oldest, true), beforestart.Result{Records: 44})
		want(1, newestA)

		Equal(t, "the newest", search(b, newest, false).Records, 2)
		Equal(t, "a wider search before the redrive", search(b, middle, false).Records, 40)
		want(43, newestA, newestB, newestC)

		Equal(t, "a wider search after the redrive", search(b, oldest, false).Records, 2)
		want(45, newestA, newestB, newestC)
		Equal(t, "a repeated search", search(b, oldest, false).Records, 0)
	})
}

func TestAShardWithNoKnownStartIsLeftOutWithAWarning(t *testing.T) {
	Virtual(t, Options{Pipeline: orders}, func(t *testing.T, b *Bed) {
		since := putUnread(b, `{"id":"a","n":1}`)
		leavesOut := func(why string) {
			t.Helper()
			result := search(b, since, false)
			Equal(t, "records", result.Records, 0)
			Contains(t, strings.Join(result.Warnings, "\n"), "left out shardId-000000000000", why)
		}
		leavesOut("has not had a record")
		b.Flow(`{"id":"a","n":2}`)
		b.ForgetPipelines()
		leavesOut("does not remember where the worker began")
	})
}
