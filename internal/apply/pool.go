package apply

import (
	"sync"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
)

// Pool gives each batch that is under way an applier of its own. With one batch at a time there is only one,
// which keeps what it has learnt of keys and tables.
type Pool struct {
	Transform transform.Transform
	Ledgers   ledger.Store
	// Rate, if set, limits the documents a second. A round then takes only one burst of them.
	Rate *rate.Limiter

	mu   sync.Mutex
	idle []*Applier
}

// Take returns an applier that nobody else uses until it is given back.
func (p *Pool) Take() *Applier {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		a := p.idle[last]
		p.idle = p.idle[:last]
		return a
	}
	status := p.Ledgers.Jobs
	config := writer.Config{Client: status.Client, StatusTable: status.Name, Traits: p.Transform.Traits()}
	return &Applier{
		Transform: p.Transform, Traits: config.Traits, Tables: newTables(p.Ledgers.Target, config),
		ledgers: p.Ledgers, rate: p.Rate, deferrals: newDeferrals(), transactions: transactions{limit: mostInCommit},
	}
}

// Give ends the use of an applier.
func (p *Pool) Give(a *Applier) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, a)
}
