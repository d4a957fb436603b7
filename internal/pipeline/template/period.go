package template

import (
	"fmt"
	"time"
	_ "time/tzdata" // The machine that runs the pipeline may have no zone files.
	"unicode"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/timestamp"
)

// periodLayouts has the filters that name the period in which a time lies. They take a time zone.
var periodLayouts = map[string]string{"date": time.DateOnly, "hour": "2006-01-02T15", "month": "2006-01"}

// zoneNamed returns UTC for an empty name. It refuses Local, and files such as localtime that lie among a machine's zones,
// because check and the worker would then compute different keys. Every IANA name starts with a capital.
func zoneNamed(name string) (*time.Location, error) {
	if name == "" {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local || !unicode.IsUpper(rune(name[0])) {
		return nil, fmt.Errorf("needs an IANA time zone, such as Europe/Berlin, and %q is not one", name)
	}
	return zone, nil
}

// period gives what the zone's clocks and calendars show. When the clocks go back, two hours therefore have one name.
func period(layout string, zone *time.Location) field.Conversion {
	return func(value item.Value) (item.Value, error) {
		instant, ok := timestamp.Of(value)
		if !ok {
			return nil, errNotATime
		}
		// A date is read as midnight in UTC, which would be the day before in a zone to the west.
		if text, _ := item.ScalarText(value); !timestamp.IsDate(text) {
			instant = instant.In(zone)
		}
		return item.String(instant.Format(layout)), nil
	}
}
