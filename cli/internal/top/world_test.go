package top_test

import (
	"bytes"
	"context"
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

const (
	worldShards = 4
	worldJob    = "orders"
	// hotLimit is the write units a second that the table gives each key.
	hotLimit = 20
)

// world plays the producers, Lambda and the network around real workers. It learns the truth from what it sends, from what the
// workers answer Lambda, and from the writes that the table accepts. It never reads the status table.
type world struct {
	*Bed
	workers *deployment.Deployment
	ctx     context.Context
	stop    func()
	running sync.WaitGroup

	mu        sync.Mutex // guards the rest
	documents []*document
	// waiting has each shard's records that Lambda has not yet checkpointed or abandoned.
	waiting [worldShards][]sent
	// attempts is the number of invocations without progress after which Lambda abandons a shard's batch. Zero is no limit.
	attempts  [worldShards]int
	down      bool
	firstFail time.Time
	failing   [worldShards]bool
	hotUnits  int
	hotSentAt time.Time
	abandoned []time.Time
	history   []truth
}

type kind int

const (
	ordinary kind = iota
	hot
	invalid
	unmatched
)

type document struct {
	kind    kind
	shard   int
	arrival time.Time
	// finished is when its record was checkpointed, and written when the table accepted it.
	finished, written time.Time
}

type sent struct {
	record.Record
	documents []*document
}

const worldPipeline = "{routes: [{when: {type: order}, writes: [{}]}], unmatched: skip}"

func newWorld(b *Bed) *world {
	w := &world{Bed: b}
	b.Set(front.Conditions{Table: b.Table, PartitionUnits: hotLimit})
	config := b.AWS.Copy()
	config.HTTPClient = &http.Client{Transport: front.Transport{Handler: http.HandlerFunc(w.network)}}
	w.workers = deployment.New(config, b.Settings, b.Pipeline)
	w.ctx, w.stop = context.WithCancel(b.T.Context())
	for shard := range worldShards {
		worker := w.newWorker()
		w.running.Go(func() { w.poll(shard, worker) })
	}
	parcels := emulator.Poller{Deployment: b.Deployment, Parcels: w.newWorker().HandleParcels}
	w.running.Go(func() { _ = parcels.Drain(w.ctx, nil) }) // It ends only when the world stops.
	w.running.Go(func() {
		for w.sample(); w.pause(time.Second); {
			w.sample()
		}
	})
	return w
}

func (w *world) newWorker() *consumer.Consumer { return Must(w.workers.Consumer(w.Log.Logger()))(w.T) }

// pause reports false once the world has stopped.
func (w *world) pause(d time.Duration) bool {
	select {
	case <-w.ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (w *world) end() {
	w.stop()
	w.running.Wait()
}

func (w *world) change(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

var documentNumber = regexp.MustCompile(`"S":"d(\d+)"`)

// network stands between the workers and AWS.
func (w *world) network(reply http.ResponseWriter, request *http.Request) {
	time.Sleep(5 * time.Millisecond)
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body)
	}
	request.Body = io.NopCloser(bytes.NewReader(body))
	number := documentNumber.FindSubmatch(body)
	if number == nil {
		w.ServeHTTP(reply, request)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	d := w.documents[Must(strconv.Atoi(string(number[1])))(w.T)]
	if w.down {
		if w.firstFail.IsZero() {
			w.firstFail = time.Now()
		}
		w.failing[d.shard] = w.failing[d.shard] || d.finished.IsZero()
		reply.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(reply, `{"__type":"InternalServerError"}`)
		return
	}
	answer := httptest.NewRecorder()
	w.ServeHTTP(answer, request)
	if answer.Code == http.StatusOK && d.written.IsZero() {
		d.written = time.Now()
	}
	if d.kind == hot && (answer.Code == http.StatusOK || bytes.Contains(answer.Body.Bytes(), []byte("ConditionalCheckFailed"))) {
		w.hotUnits++
	}
	for name, values := range answer.Header() {
		reply.Header()[name] = values
	}
	reply.WriteHeader(answer.Code)
	_, _ = reply.Write(answer.Body.Bytes())
}

func (w *world) setDown(down bool) {
	w.change(func() { w.down, w.firstFail, w.failing = down, time.Time{}, [worldShards]bool{} })
}

// send puts one record with so many documents on a shard.
func (w *world) send(shard int, of kind, count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if of == hot {
		w.hotSentAt = time.Now()
	}
	var s sent
	var payloads []string
	for range count {
		format := map[kind]string{
			ordinary:  `{"type":"order","pk":"k%[1]d","sk":"d%[1]d"}`,
			hot:       `{"type":"order","pk":"hot","sk":"d%d"}`,
			invalid:   `{"type":"order","sk":"%d"}`,
			unmatched: `{"type":"other","n":%d}`,
		}[of]
		d := &document{kind: of, shard: shard, arrival: time.Now()}
		payloads = append(payloads, fmt.Sprintf(format, len(w.documents)))
		w.documents, s.documents = append(w.documents, d), append(s.documents, d)
	}
	s.Record = w.Put(keyOfShard(shard), Aggregate(record.Label{Job: worldJob}, payloads...))[0]
	w.waiting[shard] = append(w.waiting[shard], s)
}

func keyOfShard(shard int) string {
	for n := 0; ; n++ {
		if key := strconv.Itoa(n); int(md5.Sum([]byte(key))[0])*worldShards/256 == shard {
			return key
		}
	}
}

// poll is the stream's mapping for one shard. It keeps a batch until all of it is checkpointed or abandoned.
func (w *world) poll(shard int, worker *consumer.Consumer) {
	var batch []record.Record
	for fruitless := 0; w.pause(250 * time.Millisecond); {
		w.change(func() {
			for _, s := range w.waiting[shard][len(batch):] {
				if fruitless == 0 {
					batch = append(batch, s.Record)
				}
			}
		})
		if len(batch) == 0 {
			continue
		}
		done := emulator.Invoke(w.ctx, worker.Handle, batch, time.Minute)
		w.change(func() {
			for _, s := range w.waiting[shard][:done] {
				for _, d := range s.documents {
					d.finished = time.Now()
				}
			}
			fruitless++
			if done == 0 && fruitless == w.attempts[shard] {
				Check(w.T, emulator.Abandon(w.ctx, w.Deployment, batch))
				done, w.abandoned, w.failing[shard] = len(batch), append(w.abandoned, time.Now()), false
			}
			if done > 0 {
				batch, w.waiting[shard], fruitless = batch[done:], w.waiting[shard][done:], 0
			}
		})
	}
}

// truth is the world at one moment.
type truth struct {
	at     time.Time
	shards [worldShards]shardTruth
	// hotUnits, and a shard's finished, are totals since the start.
	hotUnits, parked             int
	oldestParked, downFor        time.Duration
	shardsWaiting                int
	processed, failed, unmatched int
	abandoned                    int
	oldestAbandoned, jobStill    time.Duration
}

type shardTruth struct {
	lag, still       time.Duration
	finished, parked int
	// unparked is the total of parked documents that have been written.
	unparked int
	failing  bool
}

func (w *world) sample() {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := truth{at: time.Now(), hotUnits: w.hotUnits, abandoned: len(w.abandoned)}
	var moved [worldShards]time.Time
	var jobMoved time.Time
	for _, d := range w.documents {
		s, finished, written := &t.shards[d.shard], !d.finished.IsZero(), !d.written.IsZero()
		if finished {
			s.finished, moved[d.shard] = s.finished+1, d.finished
		}
		if finished && d.written.After(d.finished) {
			s.unparked++
		}
		processedAt := d.written
		switch {
		case finished && d.kind == invalid:
			t.failed, processedAt = t.failed+1, d.finished
		case finished && d.kind == unmatched:
			t.unmatched, processedAt = t.unmatched+1, d.finished
		case finished && !written:
			s.parked, t.parked, t.oldestParked = s.parked+1, t.parked+1, max(t.oldestParked, time.Since(d.arrival))
		}
		if !processedAt.IsZero() {
			t.processed++
		}
		if processedAt.After(jobMoved) {
			jobMoved = processedAt
		}
	}
	for shard := range worldShards {
		s := &t.shards[shard]
		s.still, s.failing = time.Since(moved[shard]), w.failing[shard]
		if len(w.waiting[shard]) > 0 {
			s.lag = time.Since(w.waiting[shard][0].Position.Arrival)
		}
		if s.failing {
			t.shardsWaiting++
		}
	}
	t.jobStill = time.Since(jobMoved)
	if !w.firstFail.IsZero() {
		t.downFor = time.Since(w.firstFail)
	}
	if len(w.abandoned) > 0 {
		t.oldestAbandoned = time.Since(w.abandoned[0])
	}
	w.history = append(w.history, t)
}
