package pipeline

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/item"
)

// timestampLayouts are ISO 8601 as APIs and databases write it. A time with no offset is UTC.
var timestampLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05", time.DateOnly,
}

func parseTimestamp(text string) (time.Time, bool) {
	text = strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, layout := range timestampLayouts {
		if instant, err := time.Parse(layout, text); err == nil {
			return instant, true
		}
	}
	return time.Time{}, false
}

// sortableVersion reads a number, or a timestamp as its epoch milliseconds.
func sortableVersion(s scope, path Path) (string, error) {
	value, err := s.require(path, "the pipeline's version")
	if err != nil {
		return "", err
	}
	text, _ := ScalarText(value)
	number, err := item.ParseDecimal(text)
	if err != nil {
		instant, ok := parseTimestamp(text)
		if !ok {
			return "", fmt.Errorf("field %s is the version, and is neither a number nor an ISO 8601 timestamp", path)
		}
		nanos := new(big.Int).Mul(big.NewInt(instant.Unix()), big.NewInt(int64(time.Second)))
		number, err = item.ParseDecimal(nanos.Add(nanos, big.NewInt(int64(instant.Nanosecond()))).String() + "e-6")
	}
	return number.Sortable(), err
}

// expiry computes a TTL attribute.
type expiry struct {
	attribute string
	from      Path // empty means the record's arrival
	perSecond float64
	after     time.Duration
}

func (c *compiler) expiry(f *ttlFile) *expiry {
	if f == nil {
		return nil
	}
	k := key{"ttl"}
	unit := c.choice(k.child("unit"), f.Unit, "s", "ms", "us", "ns")
	e := &expiry{
		attribute: c.attributeName(k.child("attribute"), f.Attribute.text),
		from:      c.shapingPath(k.child("from"), f.From),
		perSecond: map[string]float64{"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[unit],
		after:     c.duration(k.child("after"), f.After, 0),
	}
	if !f.From.given() && !f.After.given() {
		c.fail(k, "needs from, after or both")
	}
	c.shapes(k, e.attribute, unit, e.after.String())
	return e
}

func (e *expiry) value(s scope, arrival time.Time) (item.Value, error) {
	// Past this many seconds (the year 5138) a number is surely in a smaller unit.
	const latest = 1e11
	start := arrival
	if e.from != nil {
		value, err := s.require(e.from, "the pipeline's ttl")
		if err != nil {
			return nil, err
		}
		text, _ := ScalarText(value)
		var readable bool
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			seconds := number / e.perSecond
			start, readable = time.Unix(int64(seconds), 0), seconds >= 0 && seconds < latest
		} else {
			start, readable = parseTimestamp(text)
		}
		if !readable {
			return nil, fmt.Errorf("field %s is neither an ISO 8601 timestamp nor an epoch time in the ttl's unit", e.from)
		}
	}
	return item.Number(strconv.FormatInt(start.Add(e.after).Unix(), 10)), nil
}
