package beforestart_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/beforestart"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const orders = `routes: [{writes: [{set: {pk: "{id}", sk: s}, pick: [n]}, {write: update, set: {pk: total, sk: s}, add: {n: 1}}]}]`

func search(b *Bed, since time.Time, dryRun bool) beforestart.Result {
	return Must(newSearch(b, since, dryRun).Run(b.T.Context()))(b.T)
}

func newSearch(b *Bed, since time.Time, dryRun bool) beforestart.Search {
	return beforestart.Search{
		Deployment: b.Deployment, Stream: b.OpenStream(), Period: record.Period{Since: since}, DryRun: dryRun, Waiting: func(string) {},
	}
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
			Equal(t, "a shard is left out", result.LeftOut, true)
			Contains(t, strings.Join(result.Warnings, "\n"), "left out shardId-000000000000", why)
		}
		leavesOut("has not had a record")
		b.Flow(`{"id":"a","n":2}`)
		b.ForgetPipelines()
		leavesOut("does not remember where the worker began")
	})
}

const withDeletes = `routes:
  - {when: {op: delete}, writes: [{write: delete, set: {pk: "{id}", sk: s}}]}
  - {when: {op: merge}, writes: [{write: merge, set: {pk: "{id}", sk: s}, pick: [n, m]}]}
  - writes: [{set: {pk: "{id}", sk: s}, pick: [n]}, {write: update, set: {pk: total, sk: s}, add: {n: 1}}]`

func TestAShardThatWasSplitBeforeTheStartIsAppliedInItsPlace(t *testing.T) {
	Virtual(t, Options{Pipeline: withDeletes}, func(t *testing.T, b *Bed) {
		since := putUnread(b, `{"id":"deleted","n":1}`, `{"id":"merged","op":"merge","n":1}`, `{"id":"put","n":1}`)
		b.Split("shardId-000000000000")
		putUnread(b, `{"id":"child","n":1}`)
		b.Flow(`{"id":"deleted","op":"delete"}`, `{"id":"merged","op":"merge","m":2}`, `{"id":"put","n":2}`)

		result := search(b, since, false)
		Equal(t, "records", result.Records, 4)
		Equal(t, "the child with no records is left out", result.LeftOut, false)
		Contains(t, strings.Join(result.Warnings, "\n"), "do not give the mapping an earlier", "shardId-000000000000")
		Must(b.Redrive(redrive.Redrive{}))(t)
		b.WantItems(`{"n":1,"pk":"child","sk":"s"}`, `{"m":2,"n":1,"pk":"merged","sk":"s"}`, `{"n":2,"pk":"put","sk":"s"}`,
			`{"n":4,"pk":"total","sk":"s"}`)
		b.WantCounts(record.Unassigned, 7, 0)
		Equal(t, "a repeated search", search(b, since, false), beforestart.Result{})
	})
}

func TestTwoSearchesAtOnceSaveEachRecordOnce(t *testing.T) {
	Virtual(t, Options{Pipeline: `set: {pk: "{id}", sk: s}`}, func(t *testing.T, b *Bed) {
		starts := []time.Time{putUnread(b, `{"id":"a","n":1}`), putUnread(b, `{"id":"a","n":2}`)}
		b.Flow(`{"id":"a","n":3}`)
		b.Set(front.Conditions{Latency: time.Second / 10}) // Each search then looks in the bucket before the other has saved anything.
		var searches sync.WaitGroup
		var found [2]int
		for i, since := range starts {
			searches.Go(func() { found[i] = search(b, since, false).Records })
		}
		searches.Wait()
		Equal(t, "records saved", found[0]+found[1], 2)
		Must(b.Redrive(redrive.Redrive{}))(t)
		b.WantItems(`{"id":"a","n":3,"pk":"a","sk":"s"}`)
		b.WantCounts(record.Unassigned, 3, 0)
	})
}

func TestASearchIsRefusedOnceDeletesMayBeForgotten(t *testing.T) {
	Virtual(t, Options{Pipeline: withDeletes}, func(t *testing.T, b *Bed) {
		since := putUnread(b, `{"id":"a","n":1}`)
		b.Flow(`{"id":"a","op":"delete"}`)
		b.Wait(31 * 24 * time.Hour)
		_, err := newSearch(b, since, false).Run(t.Context())
		Refused(t, err, "more than 30 days ago", "sluice replay")
	})
}

func TestASearchWarnsOfWhatTheWorkerHasDecidedWithoutItsRecords(t *testing.T) {
	for write, advice := range map[string]string{
		`{write: merge, if: exists, set: {pk: "{id}", sk: s}}`:               "sluice replay --since 2000-01-01T00:00:00Z",
		`{write: update, if: exists, set: {pk: "{id}", sk: s}, add: {n: 1}}`: "sluice verify --since 2000-01-01T00:00:00Z",
		`{if: absent, set: {pk: "{id}", sk: s}}`:                             "sluice verify --since 2000-01-01T00:00:00Z",
	} {
		Virtual(t, Options{Pipeline: "routes: [{writes: [" + write + "]}]"}, func(t *testing.T, b *Bed) {
			since := putUnread(b, `{"id":"a"}`)
			b.Flow(`{"id":"a"}`)
			warnings := search(b, since, false).Warnings
			Equal(t, "warnings", len(warnings), 1)
			Contains(t, warnings[0], advice)
		})
	}
}
