// Command bench measures Sluice beside the handlers that people write. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/pprof"
	"time"
)

var (
	chosenParts    = pattern("parts", "run only the parts whose name matches this `regexp`")
	chosenHandlers = pattern("handlers", "run only the handlers, or memory cases, whose name matches this `regexp`")
	rounds         = flag.Int("rounds", 7, "the runs of which a median is taken")
	watch          = flag.Duration("watch", 3*time.Second, "the longest that a memory case runs")
	profile        = flag.String("cpuprofile", "", "write the handlers' CPU profile here")
	page           = flag.String("page", "", "put each table in this Markdown `file`, and the chart and the costs beside it")
	serving        = flag.String("serve", "", "internal: be the AWS, under these conditions")
)

func pattern(name, usage string) *regexp.Regexp {
	chosen := new(regexp.Regexp)
	flag.TextVar(chosen, name, regexp.MustCompile(""), usage)
	return chosen
}

// part is one table of the page, which stands under a heading of the same name.
type part struct {
	name    string
	measure func(context.Context) (table, error)
	charted bool
}

var parts = []part{
	{"Distinct items", distinctItems.compareSpeed, true},
	{"Hot items", hotItems.compareSpeed, true},
	{"Hot partition", hotPartition.compare, true},
	{"Table limit", tableLimit.compare, false},
	{"First load", firstLoads, false},
	{"Noisy neighbour", noisyNeighbour, true},
	{"Every kind of write", everyKindOfWrite, false},
	{"Slow status table", statusTableLimit, false},
	{"Counters", compareCounters, true},
	{"Transactions on hot items", compareHotTransactions, true},
	{"Transactions on distinct items", compareDistinctTransactions, true},
	{"Transfers", compareTransfers, false},
	{"Batch shapes", batchShapes, false},
	{"Memory", memory, false},
	{"Redrive", redrive, false},
	{"Replay and verify", replay, false},
	{"Send", send, false},
	{costHeading, batchCosts, false},
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	run := measure
	if *serving != "" {
		run = serve
	}
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context) error {
	if *profile != "" {
		file, err := os.Create(*profile)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	var failures []error
	for _, p := range parts {
		if ctx.Err() != nil || !chosenParts.MatchString(p.name) {
			continue
		}
		if err := p.run(ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", p.name, err))
		}
	}
	return errors.Join(failures...)
}

func (p part) run(ctx context.Context) error {
	started := time.Now()
	results, err := p.measure(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\n## %s\n\n%s", p.name, results)
	log.Printf("%s took %.0f s", p.name, time.Since(started).Seconds())
	if *page == "" {
		return nil
	}
	if p.name == costHeading {
		_, err := replaceTable(filepath.Join(filepath.Dir(*page), costPage), p.name, results)
		return err
	}
	return publish(*page, p.name, results)
}
