package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/pipeline/timestamp"
	"github.com/sluice/sluice/internal/record"
)

// periodFlags choose records by when they arrived on the stream.
type periodFlags struct {
	Since pastTime `placeholder:"TIME" help:"${since_help}"`
	Until pastTime `placeholder:"TIME" help:"Only records that arrived before then."`
}

func (f periodFlags) period() (record.Period, error) {
	period := record.Period{Since: f.Since.at, Until: f.Until.at}
	if period.EndsBefore(period.Since) {
		return period, errors.New("--since must be earlier than --until")
	}
	return period, nil
}

// pastTime is given as a time, or as how long ago it was.
type pastTime struct{ at time.Time }

func (p *pastTime) UnmarshalText(text []byte) error {
	at, err := time.Parse(time.RFC3339, string(text))
	if ago, agoErr := timestamp.ParseDuration(string(text)); agoErr == nil {
		at, err = time.Now().Add(-ago), nil
	}
	switch {
	case err != nil || at.IsZero():
		return fmt.Errorf("%q is neither a time such as 2026-03-01T09:30:00Z nor a duration such as 90m", text)
	case at.After(time.Now()):
		return fmt.Errorf("%q is in the future", text)
	}
	p.at = at.UTC()
	return nil
}
