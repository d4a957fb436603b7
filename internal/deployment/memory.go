package deployment

import (
	"os"
	"runtime/debug"
)

// TuneMemory sets the garbage collector for a worker, unless GOGC or GOMEMLIMIT does. The live heap
// is small and every SDK call makes garbage, so Go's default would collect dozens of times a batch.
func TuneMemory() {
	const percent, softLimit = 800, 88 << 20
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(softLimit)
	}
}
