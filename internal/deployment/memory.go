package deployment

import (
	"os"
	"runtime/debug"
)

// SoftMemoryLimit is the size, in bytes, under which the collector tries to keep a worker.
const SoftMemoryLimit = 88 << 20

// TuneMemory sets the garbage collector for a worker, unless GOGC or GOMEMLIMIT does. The live heap
// is small and every SDK call makes garbage, so Go's default would collect dozens of times a batch.
func TuneMemory() { TuneMemoryFor(SoftMemoryLimit) }

// TuneMemoryFor is TuneMemory with another limit, in bytes.
func TuneMemoryFor(softLimit int64) {
	const percent = 800
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(softLimit)
	}
}
