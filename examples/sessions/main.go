// Command sessions groups each user's clicks into sessions, which end after 30 minutes without a click.
package main

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cli"
)

const longestGap = 30 * time.Minute

type click struct {
	User string    `json:"user"`
	At   time.Time `json:"at"`
}

type session struct {
	Start  time.Time `dynamodbav:"start"`
	End    time.Time `dynamodbav:"end"`
	Clicks int       `dynamodbav:"clicks"`
}

func transform(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	var c click
	if err := doc.Decode(&c); err != nil {
		return nil, err
	}
	if c.User == "" || c.At.IsZero() {
		return nil, errors.New("a click needs user and at")
	}
	c.At = c.At.UTC() // A session's start is its sort key, which sorts by time only within one zone.
	return []sluice.Write{sluice.Transact(c.addToSession)}, nil
}

func (c click) addToSession(tx *sluice.Tx) error {
	var latest session
	found, err := tx.Get(sluice.Key{"pk": c.User, "sk": "LATEST"}, &latest)
	if err != nil {
		return err
	}
	switch {
	case !found:
		latest = session{Start: c.At, End: c.At}
	case c.At.Before(latest.Start):
		return errors.New("the click is older than its user's latest session")
	case c.At.Sub(latest.End) > longestGap:
		tx.Write(sluice.Put(latest).Set("pk", c.User).Set("sk", latest.Start.Format(time.RFC3339)))
		latest = session{Start: c.At, End: c.At}
	case c.At.After(latest.End):
		latest.End = c.At
	}
	latest.Clicks++
	tx.Write(sluice.Put(latest).Set("pk", c.User).Set("sk", "LATEST"))
	return nil
}

func main() { cli.Main(transform) }
