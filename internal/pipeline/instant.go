package pipeline

import (
	"math/big"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/item"
)

// parseCalendar also reads a date such as 20260301, which as an epoch time would lie in 1970.
func parseCalendar(text string) (time.Time, bool) {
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

// epochUnit is what an epoch time counts.
type epochUnit struct {
	name      string
	perSecond int64
}

var epochUnits = []epochUnit{{"s", 1}, {"ms", 1e3}, {"us", 1e6}, {"ns", 1e9}}

// From 1973 to 5138, an epoch time's size gives its unit away.
const earliestPlainSecond, latestPlainSecond = 1e8, 1e11

// epochTime is a number of some unit since 1970.
type epochTime struct{ count *big.Rat }

func parseEpoch(text string) (epochTime, bool) {
	number, err := item.ParseDecimal(text)
	if err != nil {
		return epochTime{}, false
	}
	count, ok := new(big.Rat).SetString(number.String())
	return epochTime{count}, ok
}

// in reads the time in a unit. It fails if that puts it thousands of years away.
func (e epochTime) in(unit epochUnit) (time.Time, bool) {
	nanos := new(big.Int).Mul(e.count.Num(), big.NewInt(int64(time.Second)/unit.perSecond))
	seconds, rest := nanos.Div(nanos, e.count.Denom()).DivMod(nanos, big.NewInt(int64(time.Second)), new(big.Int))
	const yearOne = -62135596800
	if !seconds.IsInt64() || seconds.Int64() >= latestPlainSecond || seconds.Int64() < yearOne {
		return time.Time{}, false
	}
	return time.Unix(seconds.Int64(), rest.Int64()).UTC(), true
}

// guess reads the time in the largest unit that it fits.
func (e epochTime) guess() (instant time.Time, unit epochUnit, ok bool) {
	at := slices.IndexFunc(epochUnits, func(unit epochUnit) bool {
		instant, ok = e.in(unit)
		return ok
	})
	return instant, epochUnits[max(at, 0)], ok
}

// instantOf reads a timestamp, or an epoch time in any unit.
func instantOf(value item.Value) (time.Time, bool) {
	text, _ := item.ScalarText(value)
	if instant, ok := parseCalendar(text); ok {
		return instant, true
	}
	epoch, ok := parseEpoch(text)
	if !ok {
		return time.Time{}, false
	}
	instant, _, ok := epoch.guess()
	return instant, ok
}

// formatISO gives milliseconds, so that times sort as text, and more digits only where they would be lost.
func formatISO(instant time.Time) string {
	return instant.Format("2006-01-02T" + clockLayout(instant) + "Z")
}

func clockLayout(instant time.Time) string {
	switch nanos := instant.Nanosecond(); {
	case nanos%1e6 == 0:
		return "15:04:05.000"
	case nanos%1e3 == 0:
		return "15:04:05.000000"
	default:
		return "15:04:05.000000000"
	}
}
