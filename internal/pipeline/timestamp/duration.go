package timestamp

import (
	"errors"
	"strings"
	"time"
)

// ParseDuration reads Go's durations, which may start with days: 30d, 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		return time.ParseDuration(text)
	}
	if strings.Trim(days, "0123456789.") != "" {
		return 0, errors.New("days come first")
	}
	// A day is 24 times its number in hours. This way the library does the arithmetic, and catches an overflow.
	return time.ParseDuration(strings.Repeat(days+"h", 24) + rest)
}
