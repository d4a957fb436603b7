// Package integration runs the worker over HTTP on the emulator that SLUICE_TEST_ENDPOINT names, or
// else on the embedded one. It covers every expression and call that an emulator could read differently.
package integration

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// setup retries quickly, and is patient with a slow emulator.
func setup(t *testing.T, options Options) *Bed {
	t.Helper()
	t.Parallel()
	options.Pipeline += "\nretry: {attempts: 3, base: 1ms, timeout: 40s, hold: 0s}"
	return Live(t, options)
}

func doc(fields string) string { return `{` + fields + `,"pk":"a","sk":"s"}` }

func TestJobFromStreamToTable(t *testing.T) {
	b := setup(t, Options{Shards: 3})
	const job = "über/#1 %s\t\"x\""
	Must(b.Send(producer.Sender{Job: job}, append(Many(20, `{"pk":"%d","sk":"s"}`), doc(`"n":1`), "{", doc(`"n":2`))...))(t)
	b.Drain(b.NewHandler)
	b.Drain(b.NewHandler)
	status := Must(b.Status().Status(t.Context(), job))(t)
	Equal(t, "the status",
		fmt.Sprint(status.State, *status.Total, status.Succeeded, status.Failed),
		fmt.Sprint(jobstatus.CompletedWithFailures, 23, 22, 1))
	Equal(t, "recent jobs", Must(b.Status().Recent(t.Context()))(t), []jobstatus.Status{status})
	Equal(t, "the last item", b.Items()[20], doc(`"n":2`))
	_, err := b.Send(producer.Sender{Job: job}, doc(`"n":3`))
	Refused(t, err, "in use")
	for _, stored := range Must(b.DynamoDB.Scan(t.Context(), &dynamodb.ScanInput{TableName: &b.StatusTable}))(t).Items {
		Equal(t, "the expiry of "+item.Text(stored["pk"]), item.Kind(stored["expiresAt"]), "a number")
	}
}

func TestValuesArriveExactly(t *testing.T) {
	b := setup(t, Options{})
	exact := doc(`"big":9007199254740993,"code":"007","digits":12345678901234567890123456789012345678,` +
		`"empty":"","list":[[],{},null,-0.5],"map":{"é":true},"none":null`)
	b.Deliver(exact)
	b.WantItems(exact)
}

func TestKeysTakeTheTablesTypes(t *testing.T) {
	b := setup(t, Options{Schema: item.Schema{
		Key:     []item.KeyAttribute{{Name: "id", Type: "S"}, {Name: "n", Type: "N", Sort: true}},
		Indexed: []item.KeyAttribute{{Name: "owner", Type: "S"}},
	}, Pipeline: "write: merge"})
	b.Deliver(`{"id":7,"n":"12","owner":"x"}`, `{"id":"8","n":1,"owner":true}`)
	b.Deliver(`{"id":"7","n":12.0,"owner":null}`)
	b.WantItems(`{"id":"7","n":12}`)
	b.WantLetters("invalid: field owner is an index key")
}

// TestGuardAgreesWithPositions offers each pair in both orders, to an item of its own.
func TestGuardAgreesWithPositions(t *testing.T) {
	b := setup(t, Options{})
	type place struct {
		shard, sequence string
		arrival         time.Duration
	}
	pairs := [][2]place{
		{{"a", "9", 0}, {"a", "10", 0}}, {{"a", "1", time.Second}, {"a", "2", 0}}, {{"a", "1", 10 * time.Minute}, {"a", "2", 0}},
		{{"a", "99", 0}, {"a", "1", 10*time.Minute + time.Millisecond}},
		{{"a", "99", 0}, {"b", "1", time.Millisecond}},
		{{"b", "9", 0}, {"a", "10", 0}},
		{{"a", strings.Repeat("9", 128), 0}, {"a", "1" + strings.Repeat("0", 128), 0}},
	}
	var want []string
	applier := b.Worker.Appliers.Take()
	for i, pair := range pairs {
		for first := range 2 {
			for _, n := range []int{first, 1 - first} {
				position := record.Position{
					Stream:   "s",
					Shard:    pair[n].shard,
					Sequence: pair[n].sequence,
					Arrival:  time.Unix(1_800_000_000, 0).Add(pair[n].arrival),
				}
				text := fmt.Sprintf(`{"n":%d,"pk":"%d","sk":"%d"}`, n, i, first)
				d := record.Document{Position: position, Data: []byte(text)}
				tasks := []apply.Task{Must(applier.Prepare(t.Context(), d, applier.Transform.Plan(d), apply.History{}))(t)}
				applier.Apply(t.Context(), tasks, apply.Round{})
				Equal(t, "succeeded", tasks[0].Outcome.Succeeded(), true)
				if n == 1 {
					want = append(want, text)
				}
			}
		}
	}
	b.WantItems(want...)
}

func TestMergeTakesAnyFieldName(t *testing.T) {
	b := setup(t, Options{Pipeline: "write: merge"})
	b.Deliver(doc(`"#T":1,":S":2,"a b, REMOVE c":3`))
	b.Deliver(doc(`"a.b":4,"name":5`), doc(`"name":6`))
	b.WantItems(doc(`"#T":1,":S":2,"a b, REMOVE c":3,"a.b":4,"name":6`))
}

func TestVersionsAndTombstones(t *testing.T) {
	b := setup(t, Options{Pipeline: "version: at\ndelete_when: {op: delete}"})
	for _, fields := range []string{`"at":10`, `"at":9`, `"at":8,"op":"delete"`} {
		b.Deliver(doc(fields))
	}
	b.WantItems(doc(`"at":10`))
	b.Deliver(doc(`"at":12,"op":"delete"`))
	b.Deliver(doc(`"at":11`))
	b.WantItems()
}

func TestUnguardedRetriesUnprocessedItems(t *testing.T) {
	b := setup(t, Options{Pipeline: "guard: false\ndelete_when: {op: delete}"})
	b.Deliver(doc(`"n":1`))
	b.Fail(Operation("BatchWriteItem"), front.Fault{Entry: func(index int) bool { return index%3 == 0 }})
	b.Deliver(append(Many(30, `{"pk":"%d","sk":"s"}`), doc(`"op":"delete"`))...)
	items := Must(emulator.Items(t.Context(), b.Deployment))(t)
	Equal(t, "items, and the attributes of one", []int{len(items), len(items[0])}, []int{30, 2})
}

func TestDeadLettersKeepTheirBytes(t *testing.T) {
	b := setup(t, Options{})
	b.FailFirst(1, Operation("SendMessageBatch"), front.Fault{Entry: func(index int) bool { return index == 1 }})
	payloads := []string{"", "\x00\xff\uFFFE", " {\"no\":\"key\"}\r\n", strings.Repeat("\xfe", 1<<20)}
	b.Deliver(payloads...)
	letters := b.WantLetters("invalid", "invalid", "invalid", "invalid")
	for i, letter := range letters {
		Equal(t, "the bytes", string(letter.Data), payloads[i])
	}
	Equal(t, "the large one is in the bucket", letters[3].DataRef != nil, true)
}

func TestLostReplyOfACommitCountsOnce(t *testing.T) {
	b := setup(t, Options{})
	b.FailFirst(1, b.Commits, front.Fault{Code: front.ServerError, Applied: true})
	b.Deliver(doc(`"n":1`), "{")
	b.WantCounts(record.Unassigned, 1, 1)
}

func TestRedriveOfQueueAndBucket(t *testing.T) {
	b := setup(t, Options{Pipeline: "delete_when: {op: delete}"})
	b.Fail(b.Writes, front.Fault{Code: front.ServerError})
	b.Deliver(doc(`"n":1`), `{"pk":"b","sk":"s"}`, "{")
	b.Calm()
	Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Records(`{"pk":"c","sk":"s"}`)))
	b.Deliver(doc(`"op":"delete"`))
	result := Must(b.Redrive(redrive.Redrive{}))(t)
	Equal(t, "redriven, still failing, and batches", []int{result.Redriven, result.StillFailing, result.Batches.Redriven}, []int{2, 1, 1})
	b.WantItems(`{"pk":"b","sk":"s"}`, `{"pk":"c","sk":"s"}`)
	b.WantCounts(record.Unassigned, 4, 1)
	b.WantLetters("bad JSON")
}

func TestMissingTableIsTheDeploymentsFault(t *testing.T) {
	b := setup(t, Options{})
	b.Table = "absent"
	b.Restart()
	Equal(t, "handed back", b.Process(b.Records(doc(`"n":1`))).HandedBack, 1)
	Contains(t, b.Log.String(), "the deployment is at fault", "ResourceNotFoundException")
}

func TestServiceWithASecret(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "[%q,%q]", r.URL.EscapedPath(), r.Header.Get("X-Key"))
	}))
	t.Cleanup(api.Close)
	name := rand.Text()
	service := fmt.Sprintf(`service: {url: "%s/v1/{place}", into: geo, headers: {X-Key: "${secret:%s#key}"}}`, api.URL, name)
	b := setup(t, Options{Pipeline: service})
	secrets := secretsmanager.NewFromConfig(b.AWS)
	Must(secrets.CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{Name: &name, SecretString: new(`{"key":"k1"}`)}))(t)
	b.Deliver(`{"pk":"a","place":"../x?","sk":"s"}`)
	b.WantItems(`{"geo":["/v1/..%2Fx%3F","k1"],"pk":"a","place":"../x?","sk":"s"}`)
}
