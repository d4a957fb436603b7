package item

import (
	"errors"
	"math/big"
	"strings"
	"time"
)

// Version reads a number, or a timestamp as its epoch milliseconds.
func Version(value Value) (Decimal, error) {
	text, _ := ScalarText(value)
	if number, err := ParseDecimal(text); err == nil {
		return number, nil
	}
	instant, ok := ParseTimestamp(text)
	if !ok {
		return Decimal{}, errors.New("is neither a number nor an ISO 8601 timestamp")
	}
	nanos := new(big.Int).Mul(big.NewInt(instant.Unix()), big.NewInt(int64(time.Second)))
	return ParseDecimal(nanos.Add(nanos, big.NewInt(int64(instant.Nanosecond()))).String() + "e-6")
}

// timestampLayouts are ISO 8601 as APIs and databases write it, extended and basic. A time with no offset is UTC.
var timestampLayouts = func() (layouts []string) {
	for _, local := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", "20060102T150405", "20060102T1504"} {
		layouts = append(layouts, local+"Z07:00", local+"Z0700", local+"Z07", local)
	}
	return append(layouts, time.DateOnly)
}()

// ParseTimestamp reads an ISO 8601 time, and returns it in UTC.
func ParseTimestamp(text string) (time.Time, bool) {
	text = strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, layout := range timestampLayouts {
		if instant, err := time.Parse(layout, text); err == nil {
			return instant.UTC(), true
		}
	}
	return time.Time{}, false
}
