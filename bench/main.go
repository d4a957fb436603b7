// Command bench measures Sluice beside the handlers that people write. docs/performance.md gives the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"text/tabwriter"
)

var (
	parts    = flag.String("parts", "", "run only the parts whose name matches this")
	handlers = flag.String("handlers", "", "run only the handlers whose name matches this")
	profile  = flag.String("cpuprofile", "", "write the handlers' CPU profile here")
	chart    = flag.String("chart", "", "write the workloads' chart here, as SVG")
	sameGC   = flag.Bool("same-gc", false, "give the baselines the worker's garbage collector settings too")
	serving  = flag.String("serve", "", "internal: be the AWS, under these conditions")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	run := measure
	if *serving != "" {
		run = serve
	}
	err := run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

type part struct {
	name string
	run  func(context.Context, *table) error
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
	chosen, err := regexp.Compile(*parts)
	if err != nil {
		return err
	}
	fmt.Printf("%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	var all []part
	for _, w := range workloads {
		all = append(all, part{w.name, w.compare})
	}
	all = append(all, part{"Cold keys", coldKeys}, part{"Batch size", batchSizes}, part{"Jobs", manyJobs}, part{"Memory", memory}, part{"Send", send})
	for _, p := range all {
		if !chosen.MatchString(p.name) {
			continue
		}
		fmt.Printf("\n%s\n", p.name)
		out := &table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)}
		if err := p.run(ctx, out); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	if *chart != "" {
		return writeChart(*chart)
	}
	return nil
}

type table struct{ *tabwriter.Writer }

// row takes cells with tabs between them. Flush reports any error.
func (t *table) row(format string, arguments ...any) {
	_, _ = fmt.Fprintf(t, format+"\t\n", arguments...)
}
