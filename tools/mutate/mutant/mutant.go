// Package mutant switches breaks on. The mutate command adds it to the module under test, through its overlay.
package mutant

import (
	"cmp"
	"fmt"
	"os"
	"runtime/metrics"
	"strconv"
	"sync"
	"time"
)

const (
	// Variable has the number of the break to switch on. Without it, the code says which breaks it reaches.
	Variable = "SLUICE_BREAK"
	// Reached is the line that says so, on stderr.
	Reached = "reached break %d"
)

var (
	chosen, _ = strconv.Atoi(os.Getenv(Variable))
	reached   sync.Map
)

func init() {
	if chosen != 0 {
		go limitMemory()
	}
}

// limitMemory ends a broken loop that would fill the machine's memory before its timeout.
func limitMemory() {
	const most = 2 << 30
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for range time.Tick(100 * time.Millisecond) {
		metrics.Read(heap)
		if heap[0].Value.Uint64() > most {
			panic("the break takes too much memory")
		}
	}
}

// On reports whether a break is switched on.
func On(number int) bool {
	if chosen != 0 {
		return number == chosen
	}
	if _, known := reached.LoadOrStore(number, true); !known {
		fmt.Fprintf(os.Stderr, "\n"+Reached+"\n", number)
	}
	return false
}

// Compare is a comparison whose break gives the other answer for equal values, as <= does in place of <.
func Compare[T cmp.Ordered](number int, a T, operator string, b T) bool {
	switch broken := On(number); {
	case a == b:
		return (operator == "<=" || operator == ">=") != broken
	case operator[0] == '<':
		return a < b
	default:
		return a > b
	}
}
