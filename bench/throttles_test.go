package main

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice/sluice/internal/emulator"
	. "github.com/sluice/sluice/internal/testbed"
)

// These tests run the parts about throttles at a smaller size, under virtual time. Jitter is random, so their bounds leave
// room above what the benchmark measures. A worker that does not pace or park is several times beyond them.

func virtually(t *testing.T, name string, test func(*testing.T, siteMaker)) {
	t.Run(name, func(t *testing.T) {
		emulator.Embedded() // The goroutines that all emulators share must start outside the bubble.
		synctest.Test(t, func(t *testing.T) {
			test(t, func(_ context.Context, c conditions, pipelineText string, use func(site) error) error {
				local := newServer(c, emulator.Private())
				return use(siteOf(t, local, &emulator.Cloud{Front: local.Front}, c, pipelineText))
			})
		})
	})
}

// siteOf provisions a site on a server in this process.
func siteOf(t *testing.T, local *server, cloud *emulator.Cloud, c conditions, pipelineText string) site {
	ctx := t.Context()
	s := site{cloud: cloud, meter: func(context.Context) (meter, error) { return local.meter(), nil }}
	Check(t, s.provision(ctx, c, pipelineText))
	// Every emulator in a process has the same buckets.
	Must(s.S3.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &s.Bucket}))(t)
	return s
}

func wantAtMost(t *testing.T, what string, got, most float64) {
	t.Helper()
	t.Logf("%s: %.2f", what, got)
	if !(got <= most) {
		t.Errorf("%s is %.2f, want at most %.2f", what, got, most)
	}
}

func TestFirstLoadIsPacedToTheTable(t *testing.T) {
	for _, l := range loads {
		// A worker meets the limit once, whatever the size of its load. So keep its share of the records and of the limit.
		l.shards /= 4
		const units = loadUnits / 4
		for _, hidden := range reasonsFor(l.sluice) {
			virtually(t, fmt.Sprint(l.name, ", hidden ", hidden), func(t *testing.T, with siteMaker) {
				r := Must(l.measure(t.Context(), with, l.sluice, conditions{PartitionUnits: units, HideReasons: hidden}))(t)
				wantAtMost(t, "the percentage throttled", r.throttled(), 8)
				wantAtMost(t, "the percentage of the limit that is unused", 100-r.ofTheLimit(units), 15)
				Equal(t, "dead letters, wrong items and keys named hot", []int{r.deadLetters, r.wrong, r.innocentNamed}, []int{0, 0, 0})
			})
		}
	}
}

func TestNoKindOfWriteToAHotKeyDelaysItsNeighbours(t *testing.T) {
	const longestLag = 4.5
	brief := neighbours
	brief.lasts = 10 * time.Second
	for _, m := range append([]mix{putsAlone}, mixes...) {
		for _, hidden := range reasonsFor(guarded) {
			// Backoff is jittered, and a brief run's 99th percentile is its second worst key. Under one run in a hundred has two unlucky
			// keys, so only a second run can fail for its lag. A shard that the hot key delays is slow in every run.
			isSlow := true
			for run := 1; run <= 2 && isSlow; run++ {
				virtually(t, fmt.Sprint(m.name, ", hidden ", hidden), func(t *testing.T, with siteMaker) {
					n := neighbourhood{traffic: brief, mix: m, contestant: guarded, hiddenReasons: hidden}
					Check(t, n.run(t.Context(), with))
					lag := max(n.quietLag(anyKey), n.quietLag(besideHotKey))
					isSlow = !(lag <= longestLag)
					if run == 2 {
						wantAtMost(t, "the lag of quiet keys, or of those in the hot key's partition", lag, longestLag)
					}
					if m.name == putsAlone.name {
						wantAtMost(t, "the percentage of the limit that the drain leaves unused", 100-n.drainRate(), 20)
					}
					Equal(t, "dead letters, wrong items and quiet keys named hot", []int{n.deadLetters, n.wrong, n.innocentNamed}, []int{0, 0, 0})
					Equal(t, "the hot key is named", n.hotNamed, true)
				})
			}
		}
	}
}

func TestSlowStatusTableIsPaced(t *testing.T) {
	virtually(t, "dedupe", func(t *testing.T, with siteMaker) {
		r := result{contestant: deduping}
		Check(t, slowStatus.run(t.Context(), with, Must(slowStatus.events())(t), &r))
		wantAtMost(t, "the calls for each record", float64(r.Status.Calls)/float64(slowStatus.total()), 2)
		wantAtMost(t, "the seconds", r.seconds.median(), 1.2*float64(slowStatus.total()/slowStatus.conditions.StatusUnits))
		Equal(t, "dead letters and wrong items", []int{r.deadLetters, r.wrong}, []int{0, 0})
	})
}
