// Package retry decides which errors are worth another attempt, and whether a failure is the record's or
// its dependency's. It has the only loop that repeats a call after a listed error.
package retry

import (
	"math"
	"math/rand/v2"
	"time"
)

// Jitter is how a delay is randomised, so that callers who failed together do not return together.
type Jitter string

const (
	// Full waits anywhere between zero and the delay.
	Full Jitter = "full"
	// Proportional waits the delay plus up to 30% of it.
	Proportional Jitter = "proportional"
)

const proportionalShare = 0.3

// Policy bounds the attempts at one call and spaces them.
type Policy struct {
	Attempts   int           // calls in all, the first included; 1 means no retry
	Base       time.Duration // delay after the first failure, before jitter
	Multiplier float64       // growth of the delay with each failure
	Cap        time.Duration // longest delay, before jitter
	Jitter     Jitter
	Timeout    time.Duration // for one attempt
	// Hold is how long one batch waits for a dependency that serves nothing. Zero is the plain attempt limit.
	Hold time.Duration
	// Dependency names what is called, for people too. Without a name and a Watch, no outage is waited out.
	Dependency string
}

const defaultHold, endless = 10 * time.Minute, time.Duration(math.MaxInt64)

// For is the policy for calls to one dependency.
func (p Policy) For(dependency string) Policy {
	p.Dependency = dependency
	return p
}

// Endless is the policy for a dependency that even a dead letter needs, such as the status table. Giving records up
// would not help, so it is waited for until the deadline, if there is one.
func (p Policy) Endless(dependency string) Policy {
	if p.Hold > 0 {
		p.Hold = endless
	}
	return p.For(dependency)
}

// Once is the policy for a call that is worth one attempt. It neither waits for an outage nor tells of one.
func (p Policy) Once() Policy { return Policy{Attempts: 1, Timeout: p.Timeout} }

// ForAWS is the default for AWS calls: delays of up to 50, 100, 200 ... 3,200 ms, 6.35 s in all.
// A dependency that hangs every time costs about 30 s.
func ForAWS() Policy {
	return Policy{
		Attempts: 8, Base: 50 * time.Millisecond, Multiplier: 2, Cap: 5 * time.Second, Jitter: Full,
		Timeout: 3 * time.Second, Hold: defaultHold,
	}
}

// ForService is the default for a pipeline's HTTP service: delays of 0.5, 1 and 2 s, each plus up to 30%.
func ForService() Policy {
	return Policy{
		Attempts: 4, Base: 500 * time.Millisecond, Multiplier: 2, Cap: 10 * time.Second, Jitter: Proportional,
		Timeout: 5 * time.Second, Hold: defaultHold,
	}
}

// Delay is the jittered wait after the given number of failures, counted from 1.
func (p Policy) Delay(failures int) time.Duration {
	share := rand.Float64()
	if p.Jitter == Proportional {
		share = 1 + proportionalShare*share
	}
	return time.Duration(share * float64(p.backoff(failures)))
}

func (p Policy) backoff(failures int) time.Duration {
	return time.Duration(min(float64(p.Base)*math.Pow(p.Multiplier, float64(failures-1)), float64(p.Cap)))
}
