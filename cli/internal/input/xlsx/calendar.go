package xlsx

import (
	"fmt"
	"math"
	"strings"
	"time"
)

const timeLayout, timestampLayout = "15:04:05.999", "2006-01-02T15:04:05.999"

// calendar reads a workbook's dates and times, which are numbers of days.
type calendar struct{ from1904 bool }

func (c calendar) text(days float64, kind numberKind) (string, error) {
	const maxDays = 1e9 // Its milliseconds still fit an int64.
	switch {
	case math.IsNaN(days) || math.Abs(days) > maxDays:
		return "", notADate(days)
	case kind == clockTime && milliseconds(days) < 0:
		return "", fmt.Errorf("has %.15g, which is negative, so it is not a time of day: for a duration, give it a format such as [h]:mm", days)
	case kind == duration, kind == clockTime && days < 1:
		return elapsed(milliseconds(days)), nil
	}
	at := time.UnixMilli(c.epoch(days).UnixMilli() + milliseconds(days)).UTC()
	switch {
	case at.Year() < 1 || at.Year() > 9999:
		return "", notADate(days)
	case kind == date && days == math.Trunc(days):
		return at.Format(time.DateOnly), nil
	}
	return at.Format(timestampLayout), nil
}

func notADate(days float64) error {
	return fmt.Errorf("has %.15g, which is out of range for a date or a time: format the cell as a number", days)
}

func (c calendar) epoch(days float64) time.Time {
	// Excel takes 1900 for a leap year. Negative days come from other programs, which do not.
	const missingLeapDay = 60
	switch {
	case c.from1904:
		return time.Date(1904, time.January, 1, 0, 0, 0, 0, time.UTC)
	case days >= 0 && days < missingLeapDay:
		return time.Date(1899, time.December, 31, 0, 0, 0, 0, time.UTC)
	}
	return time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
}

func milliseconds(days float64) int64 {
	return int64(math.Round(days * float64((24 * time.Hour).Milliseconds())))
}

func elapsed(milliseconds int64) string {
	if milliseconds < 0 {
		return "-" + elapsed(-milliseconds)
	}
	return fmt.Sprintf("%02d:%s", milliseconds/time.Hour.Milliseconds(), time.UnixMilli(milliseconds).UTC().Format("04:05.999"))
}

// isoText spells a date that is stored as ISO 8601 like one that is stored as a number. A value with a zone stays as it
// is, because the zone would be lost.
func isoText(stored string, kind numberKind) string {
	if at, err := time.Parse(timeLayout, strings.TrimPrefix(stored, "T")); err == nil {
		return at.Round(time.Millisecond).Format(timeLayout)
	}
	at, err := time.Parse(timestampLayout, stored)
	if err != nil {
		return stored
	}
	at = at.Round(time.Millisecond)
	switch {
	case kind == clockTime && at.Year() == 1899 && at.Month() == time.December && at.Day() >= 30: // Writers put a bare time on day 0.
		return at.Format(timeLayout)
	case kind == date && at.Equal(at.Truncate(24*time.Hour)):
		return at.Format(time.DateOnly)
	}
	return at.Format(timestampLayout)
}
