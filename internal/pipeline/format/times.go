package format

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/timestamp"
)

const debeziumTime = "io.debezium.time."

// logicalTimes are the types that count units since 1970 or since midnight.
var logicalTimes = map[string]struct {
	unit   time.Duration
	format func(time.Time) string
}{
	connectData + "Date":            {24 * time.Hour, formatDate},
	debeziumTime + "Date":           {24 * time.Hour, formatDate},
	connectData + "Timestamp":       {time.Millisecond, timestamp.ISO},
	debeziumTime + "Timestamp":      {time.Millisecond, timestamp.ISO},
	debeziumTime + "MicroTimestamp": {time.Microsecond, timestamp.ISO},
	debeziumTime + "NanoTimestamp":  {time.Nanosecond, timestamp.ISO},
	connectData + "Time":            {time.Millisecond, formatClock},
	debeziumTime + "Time":           {time.Millisecond, formatClock},
	debeziumTime + "MicroTime":      {time.Microsecond, formatClock},
	debeziumTime + "NanoTime":       {time.Nanosecond, formatClock},
}

// PostgreSQL's driver gives infinity as these milliseconds, and Debezium passes them on in any unit. For a date, they are cut to
// 32 bits of days.
const (
	infiniteTime, minusInfiniteTime = 9223372036825200000, -9223372036832400000
	infiniteDate, minusInfiniteDate = -2147472692, -2147472691
)

func (c connect) decodeTime(value item.Value, unit time.Duration, format func(time.Time) string) (item.Value, error) {
	// No column has a real time so far from 1970, but some versions of Debezium give infinity as one.
	const farSeconds = 200_000 * 365 * 24 * 3600
	text, _ := item.ScalarText(value)
	units, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, errors.New("a time as a whole number")
	}
	nanos, isDate := new(big.Int).Mul(big.NewInt(units), big.NewInt(int64(unit))), unit == 24*time.Hour
	if unit == time.Nanosecond {
		nanos = c.unwrapNanos(nanos)
	}
	switch seconds, rest := nanos.DivMod(nanos, big.NewInt(int64(time.Second)), new(big.Int)); {
	case units >= infiniteTime, isDate && units == infiniteDate, seconds.Cmp(big.NewInt(farSeconds)) > 0:
		return item.String("infinity"), nil
	case units <= minusInfiniteTime, isDate && units == minusInfiniteDate, seconds.Cmp(big.NewInt(-farSeconds)) < 0:
		return item.String("-infinity"), nil
	default:
		return item.String(format(time.Unix(seconds.Int64(), rest.Int64()).UTC())), nil
	}
}

// unwrapNanos undoes an overflow. 64 bits of nanoseconds reach only from 1677 to 2262, and Debezium lets other times wrap around,
// so that 9999-12-31 comes as a day in 1816. SQL Server counts in steps of 100 ns, which only the right unwrapping keeps. Of other
// databases, only the first moment and the last day of the calendar can be recognised.
func (c connect) unwrapNanos(wrapped *big.Int) *big.Int {
	const mostWraps, tick = 14, 100
	for wraps := int64(-4); wraps <= mostWraps; wraps++ {
		nanos := new(big.Int).Add(wrapped, new(big.Int).Lsh(big.NewInt(wraps), 64))
		seconds, rest := new(big.Int).DivMod(nanos, big.NewInt(int64(time.Second)), new(big.Int))
		instant := time.Unix(seconds.Int64(), rest.Int64()).UTC()
		isOnTick := rest.Int64()%tick == 0 && instant.Year() >= 1 && instant.Year() <= 9999
		if c.fromSQLServer && isOnTick || instant.IsZero() || instant.Year() == 9999 && instant.YearDay() == 365 {
			return nanos
		}
	}
	return wrapped
}

func formatDate(instant time.Time) string { return instant.Format(time.DateOnly) }

// formatClock writes a time of day, which may go past 24 hours and below zero, as MySQL's TIME does.
func formatClock(instant time.Time) string {
	midnight, sign := time.Unix(0, 0).UTC(), ""
	elapsed := instant.Sub(midnight)
	if elapsed < 0 {
		sign = "-"
	}
	instant = midnight.Add(elapsed.Abs())
	return fmt.Sprintf("%s%02d%s", sign, elapsed.Abs()/time.Hour, instant.Format(timestamp.ClockLayout(instant))[len("15"):])
}
