package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/writer/guard"
	"github.com/sluice/sluice/test/internal/model"
)

// A transaction ties items together, so no item's history can be judged alone. The bank files put transactions through the
// same weather as other writes, with shards that run at once and an application that writes too. Their oracle then looks for
// one order of all documents that gives every outcome, every read and the tables.

// TestTransactions runs the seeds.
func TestTransactions(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		b := newBank(rand.New(rand.NewPCG(seed, 1)))
		b.tell("%v, %+v", b.design, b.habits)
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("to repeat: go test ./test/simulation -run=Transactions -seed=%d -seeds=1 -count=20\n%s", seed, &b.story)
			}
		})
		options := testbed.Options{Pipeline: b.pipelineFile(), Code: b.code(), Parking: b.parking}
		options.Others = map[string]item.Schema{b.copiesTable: emulator.StringKeys, b.totalsTable: emulator.StringKeys}
		testbed.Virtual(t, options, func(_ *testing.T, bed *testbed.Bed) {
			b.start(bed)
			b.onWrite = b.noteSent
			b.openAccounts()
			b.awaitRecords()
			b.storm()
			b.readToEnd()
			b.checkSomeOrder()
			b.repair()
			b.checkRepaired()
		})
	})
}

func (b *bank) openAccounts() {
	for _, k := range b.accounts {
		b.Store(fmt.Sprintf(`{"pk":%q,"sk":%q,"cents":%d,"owner":"the application"}`, k.pk, k.sk, openingCents))
	}
}

func (b *bank) storm() {
	const steps = 16
	for range steps {
		b.step++
		switch ready, roll := b.ready(), b.IntN(20); {
		case len(ready) == 0:
			return
		case roll < 2 && b.abandons:
			b.abandon(pick(b.Rand, ready...))
		case roll < 6 && len(b.parcels) > 0:
			b.drain(pick(b.Rand, b.parcels...), b.stormy(), pick(b.Rand, time.Second, time.Minute), 1)
		default:
			b.Shuffle(len(ready), func(i, j int) { ready[i], ready[j] = ready[j], ready[i] })
			b.invokeAtOnce(ready[:1+b.IntN(len(ready))], b.stormy(), pick(b.Rand, time.Second, 3*time.Second, time.Minute, time.Minute))
		}
		b.Calm()
		b.deliverDelayed(func() bool { return rand.IntN(2) == 0 })
		b.collectParcels()
		b.checkMoney()
	}
}

// invokeAtOnce delivers a batch of each shard, while the application and perhaps a redrive go on too.
// It returns why the batches that settled nothing did not.
func (b *bank) invokeAtOnce(shards []*shard, w *weather, timeout time.Duration) (stalls []error) {
	var running sync.WaitGroup
	handled, sizes, summaries := make([]int, len(shards)), make([]int, len(shards)), make([]consumer.Summary, len(shards))
	for i, from := range shards {
		_, batch := b.take(from)
		worker := *b.Worker
		worker.Observe, sizes[i] = func(summary consumer.Summary) { summaries[i] = summary }, len(batch)
		running.Go(func() {
			handled[i] = emulator.Invoke(b.T.Context(), func(ctx context.Context, event []byte) (events.KinesisEventResponse, error) {
				response, err := worker.Handle(ctx, event)
				if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) && !w.killed() {
					b.T.Errorf("deadline: the worker used all of its %s", timeout)
				}
				return response, err
			}, batch, timeout)
			b.tell("%s: %d of %s in %s; %v; %v, %v", from.name, handled[i], span(batch), timeout, w, summaries[i].Outcomes, summaries[i].Cause)
		})
	}
	if b.form == coded {
		to, after := pick(b.Rand, b.accounts...), time.Duration(b.IntN(100))*time.Millisecond
		running.Go(func() { b.deposit(to, after) })
	}
	redrives := b.redrivesEarly && w.seed != 0 && b.oneIn(3)
	if redrives {
		running.Go(func() { _, _ = b.redriveTransactions(w) }) // What it leaves is checked, whatever it says.
	}
	running.Wait()
	if redrives {
		time.Sleep(dlq.HiddenFor + time.Second)
	}
	for i, from := range shards {
		from.limit = 0
		if w.killed() {
			from.limit = sizes[i] / 2
			continue
		}
		from.checkpoint(handled[i])
		if handled[i] == 0 && len(summaries[i].Outcomes) == 0 {
			stalls = append(stalls, summaries[i].Cause)
		}
	}
	if w.killed() {
		b.restart()
	}
	return stalls
}

var stampInRequest = regexp.MustCompile(`"S":"([0-9a-f]{12}00\d+)"`)

// noteSent notes the plain documents whose write a request may make. One for several merges has the first's stamp and the last's.
func (b *bank) noteSent(call front.Call) {
	var stamps []string
	for _, match := range stampInRequest.FindAllSubmatch(call.Body, -1) {
		stamps = append(stamps, string(match[1]))
	}
	for _, d := range b.deeds {
		if d.job != plainJob || len(stamps) == 0 || d.writes[0].Key.Sort != call.Actions[len(call.Actions)-1].Sort {
			continue
		}
		stamped := item.Item{}
		guard.At(d.position, "").Into(stamped)
		if own := item.Text(stamped["_sluiceSeq"]); slices.Min(stamps) <= own && own <= slices.Max(stamps) {
			b.sent.Store(d, true)
		}
	}
}

// applicationText is in each call of the application, which the weather spares.
const applicationText = "deposited"

func isApplication(body []byte) bool { return bytes.Contains(body, []byte(":"+applicationText)) }

// deposit is the application adding to an account. It knows nothing of Sluice.
func (b *bank) deposit(to key, after time.Duration) {
	time.Sleep(after)
	out, err := b.DynamoDB.UpdateItem(b.T.Context(), &dynamodb.UpdateItemInput{
		TableName: &b.Table, Key: item.Item{"pk": item.String(to.pk), "sk": item.String(to.sk)},
		UpdateExpression: new("ADD cents :" + applicationText), ConditionExpression: new("attribute_exists(cents)"),
		ExpressionAttributeValues: item.Item{":" + applicationText: item.Number("1")}, ReturnValues: types.ReturnValueAllOld,
	}, func(o *dynamodb.Options) { o.Retryer = aws.NopRetryer{} })
	if retry.IsThrottle(err) || retry.ConditionFailed(err) {
		return
	}
	if err != nil {
		b.T.Errorf("a deposit: %v", err)
		return
	}
	b.tell("a deposit to %v", to)
	b.deposits = append(b.deposits, deposit{to.in(mainTable), b.modelled(out.Attributes)})
}

// abandon gives up on a batch, if it has only transactions. Other writes that come late are for TestPromises.
func (b *bank) abandon(from *shard) {
	_, batch := b.take(from)
	var deeds []*deed
	for _, d := range b.lanes[from] {
		if slices.ContainsFunc(batch, func(r record.Record) bool { return r.Position.Sequence == d.position.Sequence }) {
			deeds = append(deeds, d)
		}
	}
	if slices.ContainsFunc(deeds, func(d *deed) bool { return d.job != transactionsJob }) {
		return
	}
	b.tell("%s: abandoned %s", from.name, span(batch))
	testbed.Check(b.T, emulator.Abandon(b.T.Context(), b.Deployment, batch))
	from.checkpoint(len(batch))
	for _, d := range deeds {
		d.abandoned = true
	}
}

// readToEnd wants each delivery to settle something, once nothing goes wrong and nothing is parked.
func (b *bank) readToEnd() {
	for stalled := 0; len(b.ready()) > 0; {
		b.step++
		b.drainAll()
		// A delayed commit may still have moved a mark, or a pace be left from the storm.
		if stalls := b.invokeAtOnce(b.ready(), b.calm(), time.Minute); len(stalls) > 0 {
			stalled++
			if stalled > 2 {
				b.T.Fatalf("progress: nothing was settled, and no dependency is down: %v", errors.Join(stalls...))
			}
		}
		b.collectParcels()
	}
	b.drainAll()
	b.deliverDelayed(func() bool { return true })
}

func (b *bank) redriveTransactions(w *weather) (redrive.Result, error) {
	noteWhy := func(f jobstatus.Failure) { b.stillFails.Store(f.ID, f.Error) }
	result, err := b.redrive(redrive.Redrive{Filter: redrive.Filter{Job: transactionsJob}, Failing: noteWhy})
	b.tell("redrive: %v; %+v, %v", w, result, err)
	return result, err
}

// repair redrives in bad weather, twice at once, and then in good weather until that changes nothing.
func (b *bank) repair() {
	for range b.IntN(3) {
		b.step++
		w := b.stormy()
		var running sync.WaitGroup
		for range 1 + b.IntN(2) {
			running.Go(func() { _, _ = b.redriveTransactions(w) }) // What it leaves is checked, whatever it says.
		}
		running.Wait()
		time.Sleep(dlq.HiddenFor + time.Second)
		b.Calm()
		b.deliverDelayed(func() bool { return rand.IntN(2) == 0 })
	}
	for changed := true; changed; {
		b.step++
		result, err := b.redriveTransactions(b.calm())
		if err != nil || result.Unseen+result.Batches.Left > 0 {
			b.T.Fatalf("ending: a redrive with nothing going wrong gave %+v, %v", result, err)
		}
		changed = result.Redriven+result.Batches.Redriven > 0
		time.Sleep(time.Second)
		b.drainAll() // A parcel may have waited for the debt of a batch in the bucket.
	}
	b.repaired = true
	b.deliverDelayed(func() bool { return true })
}

// checkMoney wants the accounts' sum to change only by deposits, and no balance to be negative.
func (b *bank) checkMoney() {
	sum, tables := model.Number(0), b.readTables()
	for _, k := range b.accounts {
		cents := centsOf(tables[k.in(mainTable)])
		if cents < 0 {
			b.T.Fatalf("money: %v has %d cents", k, cents)
		}
		sum += cents
	}
	if want := model.Number(len(b.accounts)*openingCents + len(b.deposits)); sum != want {
		b.T.Fatalf("money: the accounts have %d cents, and should have %d", sum, want)
	}
}

func centsOf(account model.Item) model.Number {
	return cmp.Or[model.Value](account["cents"], model.Number(0)).(model.Number)
}
