package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/grace"
)

// windDown is how long an interrupted command has to end by itself, or to start on its bookkeeping.
const windDown = 2 * time.Second

// interruptedBySignals returns a context that ends at the first signal. A second ends the process at once.
func interruptedBySignals() (context.Context, func()) {
	// A write to a closed pipe then fails like any other, and the command can tidy up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores the signal, and the command must then go on.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// runUntilInterrupted returns soon after an interrupt, even if the command ignores its context and still runs.
func runUntilInterrupted(ctx context.Context, command func(context.Context) error) error {
	ctx, bookkeeping := grace.With(ctx)
	ended := make(chan error, 2)
	go func() { ended <- command(ctx) }()
	defer context.AfterFunc(ctx, func() {
		bookkeeping.Wait(windDown)
		ended <- ctx.Err()
	})()
	return <-ended
}

// closedPipe reports whether the reader of a command's output has gone, as head does.
func closedPipe(err error) bool {
	write, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(write, syscall.EPIPE)
}
