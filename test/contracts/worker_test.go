package contracts

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/cloudformation"
)

// grants lists a policy's actions, each with a short name for its resource.
func grants(policy cloudformation.Policy) (granted []string) {
	names := map[string]string{
		"${Table.Arn}": "table", "${StatusTable.Arn}": "status", "${DeadLetters.Arn}": "queue", "${Stream.Arn}": "stream",
		"${Bucket.Arn}/" + dlq.PayloadPrefix + "*": "payloads", "${Bucket.Arn} ${Bucket.Arn}/*": "bucket", "${Worker.Arn}": "worker",
		"${ParkQueue.Arn}": "park queue", "${Bucket.Arn}/" + parking.Prefix + "*": "parcels",
		"arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/" + bus: "bus",
	}
	for _, statement := range policy.Statement {
		resources := strings.Join(statement.Resource, " ")
		for _, action := range statement.Action {
			granted = append(granted, action+" on "+cmp.Or(names[resources], resources))
		}
	}
	slices.Sort(granted)
	return granted
}

func TestPolicyGrantsExactlyTheWorkersCalls(t *testing.T) {
	policy := stackOf(t, parameters{"SecretArns": "secrets", "EventBusName": bus}).Policies()["worker"]
	calls := callLog{needed: map[string]bool{}}
	calls.work(t)
	calls.park(t)
	calls.announce(t)
	Equal(t, "what is granted, against what is called", grants(policy), slices.Sorted(maps.Keys(calls.needed)))
}

// callLog is the permissions that calls have needed.
type callLog struct {
	mu     sync.Mutex
	needed map[string]bool
}

func (l *callLog) script(needs func(front.Call) []string) func(context.Context, front.Call) front.Fault {
	return func(_ context.Context, call front.Call) front.Fault {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, need := range needs(call) {
			l.needed[need] = true
		}
		return front.Fault{}
	}
}

func (l *callLog) worker(b *Bed) front.Conditions {
	return front.Conditions{Script: l.script(func(call front.Call) []string { return needs(b, call) })}
}

// work makes a worker take every path that calls AWS and that a redrive can take too.
func (l *callLog) work(t *testing.T) {
	l.refuse(t)
	l.transact(t)
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer api.Close()
	secret := rand.Text()
	service := fmt.Sprintf(`service: {url: %q, headers: {A: "${secret:%s}"}}`, api.URL, secret)
	for i, settings := range []string{service, "", "write: merge", "version: n", "guard: false"} {
		b := Live(t, Options{Pipeline: "delete_when: {op: delete}\n" + settings})
		if i == 0 {
			secrets := secretsmanager.NewFromConfig(b.AWS)
			Must(secrets.CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{Name: &secret, SecretString: &secret}))(t)
		}
		b.Set(l.worker(b))
		early := b.Records(`{"pk":"a","sk":"s","n":1,"early":true}`)
		early[0].Position.Shard, early[0].Position.Arrival = "other", time.Now().Add(-time.Minute)
		label := record.Label{Job: "j", Lane: "l", Ordinal: 1}
		b.Deliver(Aggregate(label, `{"pk":"a","sk":"s","n":2}`, `{"pk":"b","sk":"s","n":2,"op":"delete"}`), strings.Repeat("!", 1<<20))
		Check(t, b.Process(early).Cause)
		b.Calm()
	}
}

// refuse has a counter refuse its sum, so that the worker reads the item to say why.
func (l *callLog) refuse(t *testing.T) {
	Virtual(t, Options{Pipeline: `{write: update, set: {pk: a, sk: s}, max: {n: "{n}"}}`}, func(_ *testing.T, b *Bed) {
		b.Deliver(`{"n":"text"}`)
		b.Set(l.worker(b))
		b.Deliver(`{"n":1}`)
	})
}

// transact has a transaction create an item, change it, only read it, and delete it. Then two read their items together.
func (l *callLog) transact(t *testing.T) {
	const routes = "routes: [{when: {op: delete}, writes: [{write: delete, if: {n: 2}}]}, {writes: [{write: merge, once: {first: 1}}]}]"
	Virtual(t, Options{Pipeline: routes}, func(_ *testing.T, b *Bed) {
		b.Set(l.worker(b))
		for _, fields := range []string{`"n":1`, `"op":"delete"`, `"n":2`, `"op":"delete"`} {
			b.Deliver(`{"pk":"a","sk":"s",` + fields + `}`)
		}
		b.Deliver(Many(2, `{"pk":"%d","sk":"s"}`)...)
	})
}

// park has a parcel go through the bucket, be overtaken by a delete, run out of time, and drain.
func (l *callLog) park(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: "delete_when: {op: delete}"}, func(_ *testing.T, b *Bed) {
		hot := Many(400, `{"pk":"hot","sk":"%d","text":"?"}`)
		for i := range hot {
			noise := make([]byte, 500) // Random bytes do not compress, so the parcel needs the bucket.
			_, _ = rand.Read(noise)
			hot[i] = strings.Replace(hot[i], "?", hex.EncodeToString(noise), 1)
		}
		limited := l.worker(b)
		limited.Table, limited.PartitionUnits = b.Table, 8
		b.Set(limited)
		b.Deliver(hot...)
		b.Deliver(`{"pk":"hot","sk":"399","op":"delete"}`)
		b.Calm()
		parcels := b.TakeParcels()
		b.Set(limited)
		b.DrainParcels(parcels...)
	})
}

func (l *callLog) announce(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.EventBus = bus
		changes := b.StatusStream(b.StatusTable)
		Check(t, b.Status().Declare(t.Context(), "j", 0))
		b.Set(l.worker(b))
		Check(t, changes.Drain(t.Context(), Must(b.Function(b.Log.Logger()))(t)))
	})
}

func needs(b *Bed, call front.Call) (needed []string) {
	for _, action := range call.Actions {
		needed = append(needed, "dynamodb:"+action.Name+" on "+map[string]string{b.Table: "table", b.StatusTable: "status"}[action.Table])
	}
	resource := map[string]string{"sqs": "queue", "secretsmanager": "secrets", "events": "bus"}[call.Service]
	if strings.HasPrefix(call.Path, "/"+b.Bucket+"/"+dlq.PayloadPrefix) {
		resource = "payloads"
	}
	if strings.HasPrefix(call.Path, "/"+b.Bucket+"/"+parking.Prefix) {
		resource = "parcels"
	}
	if call.Service == "sqs" && !strings.Contains(string(call.Body), b.QueueURL) {
		resource = "park queue"
	}
	if needed == nil {
		needed = append(needed, call.Service+":"+strings.TrimSuffix(call.Operation, "Batch")+" on "+resource)
	}
	return needed
}
