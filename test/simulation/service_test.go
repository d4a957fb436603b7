package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/retry"
)

// answer is what the service, or the dependency of Go code, does with a document.
type answer int

const (
	fine answer = iota
	fails
	hangs
	defers // for a day
	inMaintenance
	refuses
)

// maintenanceWait is the Retry-After that every call gets during maintenance.
const maintenanceWait = 40 * time.Second

func (w *weather) answerTo(document []byte) answer {
	w.mu.Lock()
	defer w.mu.Unlock()
	for how, a := range map[string]answer{" fails": fails, " hangs": hangs, " defers": defers} {
		if bytes.Contains(document, []byte(breakingText+how)) && !w.s.callsMended.Load() {
			return a
		}
	}
	random := w.randomFor(string(document))
	switch {
	case slices.Contains(ofCalls, w.outage) && time.Now().Before(w.endsAt):
		w.downCalls++
		if w.outage == callsInMaintenance {
			w.s.askedToWaitUntil.Store(time.Now().Add(maintenanceWait).UnixMilli())
		}
		return map[outage]answer{callsHang: hangs, callsInMaintenance: inMaintenance, callsDown: fails}[w.outage]
	case random.Float64() < w.chance:
		return pick(random, fails, fails, hangs, refuses)
	}
	return fine
}

// call is the dependency of Go code.
func (s *simulation) call(ctx context.Context, document []byte) error {
	answer := s.weather.Load().answerTo(document)
	if answer != fine {
		s.failedCalls.Store(string(document), true)
	}
	switch answer {
	case fails:
		return retry.Again(errors.New("the API is busy"), 0)
	case defers:
		return retry.Again(errors.New("the API is busy"), 24*time.Hour)
	case inMaintenance:
		return retry.Again(errors.New("the API is in maintenance"), maintenanceWait)
	case hangs:
		<-ctx.Done()
		return ctx.Err()
	case refuses:
		panic("the API said no")
	default:
		return retry.Sleep(ctx, time.Duration(document[len(document)/2]%7)*time.Millisecond)
	}
}

// ServeHTTP is the pipeline's service.
func (s *simulation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	document, _ := io.ReadAll(r.Body)
	switch s.weather.Load().answerTo(document) {
	case defers:
		w.Header().Set("Retry-After", "86400")
		w.WriteHeader(http.StatusTooManyRequests)
	case inMaintenance:
		w.Header().Set("Retry-After", fmt.Sprint(maintenanceWait.Seconds()))
		w.WriteHeader(http.StatusServiceUnavailable)
	case fails:
		w.WriteHeader(http.StatusServiceUnavailable)
	case hangs:
		<-r.Context().Done()
	case refuses:
		w.WriteHeader(http.StatusConflict)
	case fine:
	}
}
