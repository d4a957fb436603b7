package simulation

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/internal/testbed"
)

// mode is how documents write to the main table.
type mode string

const (
	puts      mode = "puts"
	merges    mode = "merges"
	mixed     mode = "mixed" // each document puts or merges
	versions  mode = "versions"
	unguarded mode = "unguarded"
)

// form is how the transform is written.
type form string

const (
	flat   form = "flat"   // the pipeline's own keys: one write
	routed form = "routed" // routes, with writes to other tables too
	coded  form = "coded"  // the same writes from Go code, which fails at random
)

const attempts = 4

// design is what a seed deploys, and which kinds of document it sends.
type design struct {
	mode                   mode
	form                   form
	service, each, parking bool
	// fanOut has Lambda unpack most aggregates.
	fanOut bool
	// mostlyPuts makes rare the writes that must follow parked ones, so that many writes pass a parcel.
	mostlyPuts bool
	// rate gives the pipeline one.
	rate bool
	hold time.Duration
	// window is the most documents in a window, or zero for the default, which no batch here reaches.
	window int

	// copies makes each put and merge also put to a second table, and each delete also delete there.
	copies bool
	// counters makes documents add to totals in a third table.
	counters bool
	// sharedItems sends updates to the main table's items, which get puts, merges and deletes too.
	sharedItems bool
	// conditions gives some puts and merges `if: exists`.
	conditions bool
	// repeats gives documents ids for dedupe, and sends exact repeats and corrected copies.
	repeats bool
	// expiry gives some of the main table's items a time to live.
	expiry bool

	// first is the pipeline's revision at the start. If second differs, it is deployed in mid-run.
	first, second revision

	copiesTable, totalsTable string
}

// revision is the part of the pipeline that can change in mid-run.
type revision struct {
	guard bool
	// Without deletes or updates, the pipeline leaves those writes out.
	deletes, updates bool
	// extra makes each put and merge of the main table set one more attribute.
	extra bool
}

func newDesign(random *rand.Rand) design {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	d := design{
		mode:   pick(random, puts, puts, puts, merges, merges, mixed, mixed, mixed, versions, versions, unguarded),
		form:   pick(random, flat, routed, routed, coded, coded),
		each:   oneIn(4),
		hold:   pick(random, 0, 0, 4*time.Second, 3*time.Minute),
		window: pick(random, 0, 0, 1, 2, 3, 7),
		expiry: oneIn(4),

		copiesTable: testbed.Name(), totalsTable: testbed.Name(),
	}
	if d.mode == mixed && d.form == flat {
		d.form = routed
	}
	d.service = d.form != coded && oneIn(3)
	d.parking, d.rate = oneIn(2), oneIn(8)
	d.mostlyPuts = d.parking && oneIn(4)
	d.copies = d.form != flat && !oneIn(3)
	d.first = revision{guard: d.mode != unguarded, deletes: true, updates: true}
	d.second = d.first
	if d.mode == puts && oneIn(4) {
		d.second.guard = false
	}
	// Without the guard, a pipeline has only plain puts and deletes.
	if d.second.guard {
		d.counters = d.form != flat && !oneIn(3)
		d.sharedItems = d.form != flat && d.mode != versions && oneIn(3)
		d.conditions = d.form != flat && (oneIn(3) || d.parking && oneIn(3))
		d.repeats = oneIn(3)
	}
	if d.first == d.second && oneIn(3) {
		d.revise(random)
	}
	d.fanOut = !d.each && oneIn(5)
	return d
}

// revise makes the two revisions differ. Mostly the second takes something away.
func (d *design) revise(random *rand.Rand) {
	switch roll := random.IntN(5); {
	case roll < 2 && (d.counters || d.sharedItems):
		d.second.updates = false
	case roll < 4:
		d.second.deletes = false
	default:
		d.second.extra = true
	}
	if random.IntN(4) == 0 {
		d.first, d.second = d.second, d.first
	}
}

// calls reports whether each document needs a call that can fail, before its writes.
func (d design) calls() bool { return d.service || d.form == coded }

// alwaysGuarded reports whether both revisions have the guard.
func (d design) alwaysGuarded() bool { return d.first.guard && d.second.guard }

// needsOrder reports whether an item's documents must be delivered in order. Only guarded puts, merges and
// deletes are ordered across shards.
func (d design) needsOrder() bool {
	return !d.alwaysGuarded() || d.sharedItems || d.conditions || d.repeats
}

func (d design) String() string {
	text := fmt.Sprintf("%s, %s, hold %s, window %d", d.mode, d.form, d.hold, d.window)
	for _, feature := range []struct {
		name string
		on   bool
	}{
		{"service", d.service}, {"each", d.each}, {"parking", d.parking}, {"mostly puts", d.mostlyPuts}, {"rate", d.rate},
		{"fan-out", d.fanOut}, {"copies", d.copies}, {"counters", d.counters},
		{"shared items", d.sharedItems}, {"conditions", d.conditions}, {"repeats", d.repeats}, {"expiry", d.expiry},
		{fmt.Sprintf("from %+v to %+v", d.first, d.second), d.first != d.second},
	} {
		if feature.on {
			text += ", " + feature.name
		}
	}
	return text
}

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }
