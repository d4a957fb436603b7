// Package timestamp reads times as documents give them, in ISO 8601 or as epoch times, and writes them so that they sort.
package timestamp

import (
	"math/big"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/item"
)

// ParseCalendar reads an ISO 8601 time. It takes 20260301 for a date, because as an epoch time that would lie in 1970.
func ParseCalendar(text string) (time.Time, bool) {
	if !item.IsDigits(text) {
		return item.ParseTimestamp(text)
	}
	const layout = "20060102"
	if len(text) != len(layout) || text < "1900" || text > "2200" {
		return time.Time{}, false
	}
	day, err := time.Parse(layout, text)
	return day, err == nil
}

// IsDate reports whether text is a date with no time of day, such as 2026-03-01 or 20260301.
func IsDate(text string) bool {
	_, ok := ParseCalendar(text)
	return ok && len(text) <= len(time.DateOnly)
}

// Unit is what an epoch time counts.
type Unit struct {
	Name      string
	perSecond int64
}

var units = []Unit{{"s", 1}, {"ms", 1e3}, {"us", 1e6}, {"ns", 1e9}}

// UnitNamed returns the unit s, ms, us or ns, and seconds for any other name.
func UnitNamed(name string) Unit {
	at := slices.IndexFunc(units, func(u Unit) bool { return u.Name == name })
	return units[max(at, 0)]
}

// From 1973 to 5138, an epoch time's size gives its unit away.
const earliestPlainSecond, latestPlainSecond = 1e8, 1e11

// Epoch is a number of some unit since 1970.
type Epoch struct{ number *big.Rat }

// ParseEpoch reads a number whose unit is not yet known.
func ParseEpoch(text string) (Epoch, bool) {
	decimal, err := item.ParseDecimal(text)
	if err != nil {
		return Epoch{}, false
	}
	number, ok := new(big.Rat).SetString(decimal.String())
	return Epoch{number}, ok
}

// In reads the time in a unit. It fails if that puts it thousands of years away.
func (e Epoch) In(unit Unit) (time.Time, bool) {
	nanos := new(big.Int).Mul(e.number.Num(), big.NewInt(int64(time.Second)/unit.perSecond))
	nanos.Div(nanos, e.number.Denom())
	seconds, rest := nanos.DivMod(nanos, big.NewInt(int64(time.Second)), new(big.Int))
	const yearOne = -62135596800
	if !seconds.IsInt64() || seconds.Int64() >= latestPlainSecond || seconds.Int64() < yearOne {
		return time.Time{}, false
	}
	return time.Unix(seconds.Int64(), rest.Int64()).UTC(), true
}

// guess reads the time in the largest unit that it fits.
func (e Epoch) guess() (time.Time, Unit, bool) {
	for _, unit := range units {
		if instant, ok := e.In(unit); ok {
			return instant, unit, true
		}
	}
	return time.Time{}, Unit{}, false
}

// PlainUnit returns the unit that the number's size gives away. It reports false for a time before 1973, which fits several.
func (e Epoch) PlainUnit() (Unit, bool) {
	instant, unit, ok := e.guess()
	return unit, ok && instant.Unix() >= earliestPlainSecond
}

// Of reads a timestamp, or an epoch time in any unit.
func Of(value item.Value) (time.Time, bool) {
	text, _ := item.ScalarText(value)
	if instant, ok := ParseCalendar(text); ok {
		return instant, true
	}
	epoch, ok := ParseEpoch(text)
	if !ok {
		return time.Time{}, false
	}
	instant, _, ok := epoch.guess()
	return instant, ok
}

// ISO gives milliseconds, so that times sort as text, and more digits only where they would be lost.
func ISO(instant time.Time) string {
	return instant.Format("2006-01-02T" + ClockLayout(instant) + "Z")
}

// ClockLayout is the layout of a time of day with 3, 6 or 9 decimals: the fewest that lose nothing of this time.
func ClockLayout(instant time.Time) string {
	switch nanos := instant.Nanosecond(); {
	case nanos%1e6 == 0:
		return "15:04:05.000"
	case nanos%1e3 == 0:
		return "15:04:05.000000"
	default:
		return "15:04:05.000000000"
	}
}
