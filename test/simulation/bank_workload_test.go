package simulation

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/model"
)

// bank is one seed's run of TestTransactions. Any shard may use any account. Each of the simulation's keys is a profile,
// which belongs to one shard at a time, and gets plain writes too.
type bank struct {
	*simulation
	habits
	accounts []key
	// deeds are by number, and lanes has each shard's in order.
	deeds    []*deed
	lanes    map[*shard][]*deed
	deposits []deposit
	repaired bool
	// reads has the items that each run of a function began with, by its receipt and its digest. They only guide the search.
	reads sync.Map
	// sent has the plain documents whose write may have reached the table.
	sent sync.Map
	// stillFails has what the latest redrive said of each letter, by its id.
	stillFails sync.Map
}

// habits is what a seed does beside transactions.
type habits struct {
	// plainPercent of the documents are no transactions.
	plainPercent int
	// redrivesEarly runs redrives beside the shards, and abandons gives up on batches.
	redrivesEarly, abandons bool
}

// deed is one document.
type deed struct {
	position  record.Position
	job, text string
	writes    []model.Write
	// receipt is an item that only its transaction writes, and so shows whether that was committed.
	receipt model.Key
	// profile is set if it may write to that, and reads nothing else.
	profile model.Key
	// repeats says that it is a producer's exact repeat of an earlier one.
	repeats, abandoned bool
}

func (d *deed) String() string { return d.position.ID() + " " + d.text }

// deposit is a cent that the application has added to an account, which was then as before says.
type deposit struct {
	to     model.Key
	before model.Item
}

const (
	transactionsJob, plainJob = "a", "b"
	openingCents              = 40
)

func newBank(random *rand.Rand) *bank {
	w := &workload{Rand: random, home: map[key]*shard{}, clock: bubbleStart, eras: []time.Time{bubbleStart}}
	w.onStream = map[string]record.Record{}
	w.design = design{
		mode: mixed, form: pick(random, coded, coded, routed), copies: true, counters: true,
		hold: pick(random, 0, 0, 4*time.Second, 3*time.Minute), window: pick(random, 0, 0, 0, 1, 3, 7),
		rate: w.oneIn(8), repeats: w.oneIn(4),
		first: revision{guard: true}, second: revision{guard: true}, copiesTable: testbed.Name(), totalsTable: testbed.Name(),
	}
	b := &bank{simulation: &simulation{workload: w, usage: new(usage), warned: map[key]bool{}}, lanes: map[*shard][]*deed{}}
	b.plainPercent = pick(random, 0, 0, 20, 50, 90)
	b.parking = b.plainPercent > 20 && w.oneIn(2)
	// A transaction that is redriven beside plain writes could see any part of a round, which no order of documents gives.
	b.redrivesEarly = b.plainPercent == 0 && b.form == coded
	b.abandons = !b.repeats // A repeat would take the id of an abandoned document: see docs/rare-cases.md.
	for range 1 + w.IntN(3) {
		w.addShard(nil)
	}
	w.addKeys()
	for i := range 2 + w.IntN(5) {
		b.accounts = append(b.accounts, key{pick(random, "hot", "bank"), fmt.Sprint("account", i)})
	}
	records := 8 + w.IntN(16)
	reshardAt := w.IntN(records * 3 / 2)
	for i := range records {
		if i == reshardAt {
			w.reshard(w.home[w.keys[0]], w.home[w.keys[1]])
		}
		b.addRecord(w.home[pick(random, w.keys...)])
	}
	return b
}

func (b *bank) addRecord(to *shard) {
	var profiles []key
	for _, k := range b.keys {
		if b.home[k] == to {
			profiles = append(profiles, k)
		}
	}
	size := pick(b.Rand, 1, 1, 1, 2, 5)
	if b.parking {
		size = pick(b.Rand, 1, 2, 5, mostInRecord)
	}
	position, texts := b.nextPosition(to), make([]string, size)
	for i := range texts {
		d := b.newDeed(pick(b.Rand, profiles...))
		if earlier := b.lanes[to]; b.repeats && len(earlier) > 0 && b.oneIn(5) {
			*d = *pick(b.Rand, earlier...)
			d.repeats = true
		}
		d.position, texts[i] = position, d.text
		d.position.Index = i
		b.deeds, b.lanes[to] = append(b.deeds, d), append(b.lanes[to], d)
	}
	to.add(&kinesisRecord{Record: record.Record{Position: position, PartitionKey: "key", Data: []byte(strings.Join(texts, "\n"))}})
}

func (b *bank) newDeed(profile key) *deed {
	number := len(b.deeds)
	d, route := &deed{job: transactionsJob, receipt: key{fmt.Sprint("receipt", number), "receipt"}.in(mainTable)}, route{}
	switch {
	case b.IntN(100) < b.plainPercent:
		d.job, route = plainJob, pick(b.Rand, plainRoutes...)
	case b.form == routed:
		route = pick(b.Rand, dependentRoutes...)
	}
	fields := routeFields{profile: profile, number: number, version: 1 + number + 1000*b.IntN(5), state: b.newState(2)}
	if route.writes == nil {
		route.name, d.writes = b.newFunction(d, profile, number)
	} else {
		d.writes = route.writes(fields)
	}
	if route.writes != nil || strings.HasPrefix(route.name, "edit") {
		d.profile = profile.in(mainTable)
	}
	if d.job == transactionsJob && b.form == routed {
		d.writes = append(d.writes, model.Write{Kind: model.Put, Key: d.receipt})
	}
	if d.job == transactionsJob || route.counts {
		d.writes = append(d.writes, count(total(profile.sk)), count(total("all")))
	}
	const text = `{"jobId":%q,"op":%q,"number":%d,"pk":%q,"sk":%q,"version":%d,"state":%s}`
	d.text = fmt.Sprintf(text, d.job, route.name, number, profile.pk, profile.sk, fields.version, jsonOf(fields.state))
	return d
}

func count(k model.Key) model.Write {
	return model.Write{Kind: model.Update, Key: k, Add: map[string]int64{"n": 1}}
}

// newState is a partial update of a device. Its few names are now maps and now numbers.
func (b *bank) newState(depth int) model.Item {
	state := model.Item{}
	for range b.IntN(3) {
		name := pick(b.Rand, "x", "y/z", "~")
		state[name] = model.Number(b.IntN(100))
		if depth > 0 && b.oneIn(2) {
			state[name] = b.newState(depth - 1)
		}
	}
	return state
}
