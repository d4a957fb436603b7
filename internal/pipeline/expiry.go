package pipeline

import (
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/template"
	"github.com/sluice/sluice/internal/pipeline/timestamp"
)

type ttlFile struct {
	Attribute scalar `yaml:"attribute"`
	From      scalar `yaml:"from"`
	Unit      scalar `yaml:"unit"`
	After     scalar `yaml:"after"`
	Optional  scalar `yaml:"optional"`
}

// expiry computes a TTL attribute.
type expiry struct {
	attribute string
	from      field.Path // nil means the record's arrival
	unit      timestamp.Unit
	after     time.Duration
	optional  bool
}

func (c *compiler) expiry(k key, f *ttlFile) *expiry {
	if f == nil {
		return nil
	}
	unit := c.choice(k.child("unit"), f.Unit, "s", "ms", "us", "ns")
	e := &expiry{
		attribute: c.attributeName(k.child("attribute"), f.Attribute.text),
		from:      c.shapingPath(k.child("from"), f.From),
		unit:      timestamp.UnitNamed(unit),
		after:     c.duration(k.child("after"), f.After, 0),
		optional:  c.shapingFlag(k.child("optional"), f.Optional),
	}
	if !f.From.given() && !f.After.given() {
		c.fail(k, "needs from, after or both")
	}
	if e.optional && e.from == nil {
		c.fail(k.child("optional"), "needs from: it says that this field may be left out")
	}
	c.shapes(k, e.attribute, unit, e.after.String())
	return e
}

// value is in epoch seconds. An optional expiry is nil if its field is missing, and null if that is null, empty or 0.
func (e *expiry) value(s template.Scope, arrival time.Time) (_ item.Value, err error) {
	start := arrival
	if e.from != nil {
		value, absent := s.Require(e.from, "the pipeline's ttl")
		switch {
		case e.optional && absent != nil:
			return nil, nil //nolint:nilerr // The field may be missing.
		case e.optional && (field.IsBlank(value) || isZero(value)):
			return item.Null(), nil
		case absent != nil:
			return nil, absent
		case field.IsBlank(value):
			return nil, field.Errorf(e.from, "is null or blank, and the pipeline's ttl needs it; with optional: true that means no expiry")
		}
		start, err = e.start(value)
		if err != nil {
			return nil, err
		}
	}
	return item.Number(strconv.FormatInt(start.Add(e.after).Unix(), 10)), nil
}

func isZero(value item.Value) bool {
	text, _ := item.ScalarText(value)
	number, err := item.ParseDecimal(text)
	return err == nil && number == item.Decimal{}
}

func (e *expiry) start(value item.Value) (time.Time, error) {
	text, _ := item.ScalarText(value)
	if instant, ok := timestamp.ParseCalendar(text); ok {
		return instant, nil
	}
	if epoch, ok := timestamp.ParseEpoch(text); ok {
		if unit, ok := epoch.PlainUnit(); ok && unit != e.unit {
			return time.Time{}, field.Errorf(e.from, "is %s, which is an epoch time in %s, and the ttl's unit is %s; give the ttl unit: %[2]s",
				field.Quote(value), unit.Name, e.unit.Name)
		}
		if instant, ok := epoch.In(e.unit); ok && instant.Unix() >= 0 {
			return instant, nil
		}
	}
	return time.Time{}, field.Errorf(e.from, "is neither an ISO 8601 timestamp nor an epoch time in the ttl's unit")
}
