package retry_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

// service is a dependency that notes each document it gets, and fails those that are called poison.
type service struct {
	ctx context.Context
	// repeatTakes is how long a witness's call is under way before the service sees it.
	repeatTakes time.Duration

	mu   sync.Mutex
	seen []string
}

func withService(t *testing.T, test func(*testing.T, *service)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, _ := retry.WithWatch(t.Context(), 0, func(retry.Outage) {})
		test(t, &service{ctx: ctx})
	})
}

func (s *service) receive(document string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if document == "poison" {
		return status(500)
	}
	s.seen = append(s.seen, document)
	return nil
}

func (s *service) send(subject, document string, witness bool) error {
	call := retry.Call{Subject: subject, Try: func(context.Context) error { return s.receive(document) }}
	if witness {
		call.Witness = func(context.Context) error {
			time.Sleep(s.repeatTakes)
			return s.receive(document)
		}
	}
	policy := retry.Policy{Attempts: 1, Timeout: time.Minute, Hold: time.Hour, Dependency: "the service"}
	_, err := policy.Run(s.ctx, call)
	return err
}

// A service that got an item's older document again would take it for the newer.
func TestWitnessEndsWithALaterCallAboutItsSubject(t *testing.T) {
	withService(t, func(t *testing.T, s *service) {
		Check(t, s.send("b", "b1", true))
		Check(t, s.send("a", "a1", true))
		Check(t, s.send("a", "a2", false))
		Refused(t, s.send("c", "poison", false), "exhausted")
		Equal(t, "the documents that the service got", s.seen, []string{"b1", "a1", "a2", "b1"})
	})
}

func TestWitnessWithoutASubjectLasts(t *testing.T) {
	withService(t, func(t *testing.T, s *service) {
		Check(t, s.send("", "harmless", true))
		started := time.Now()
		Refused(t, s.send("", "poison", false), "exhausted")
		Equal(t, "the documents that the service got", s.seen, []string{"harmless", "harmless"})
		Equal(t, "the wait", time.Since(started), 0)
	})
}

func TestLaterCallWaitsForAWitnessAboutItsSubjectThatIsUnderWay(t *testing.T) {
	withService(t, func(t *testing.T, s *service) {
		s.repeatTakes = time.Second
		Check(t, s.send("a", "a1", true))
		var failing sync.WaitGroup
		failing.Go(func() { Refused(t, s.send("c", "poison", false), "exhausted") })
		synctest.Wait()
		Check(t, s.send("b", "b1", false))
		Check(t, s.send("a", "a2", false))
		failing.Wait()
		Equal(t, "the documents that the service got", s.seen, []string{"a1", "b1", "a1", "a2"})
	})
}
