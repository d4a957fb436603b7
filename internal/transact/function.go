package transact

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
)

// longestFunction is far more than a function needs, as it waits for nothing.
const longestFunction = 10 * time.Second

var (
	errHangs  = fmt.Errorf("the transaction's function did not return within %s; slow work belongs outside it", longestFunction)
	errExited = errors.New("the transaction's function exited without returning, as runtime.Goexit does")
	errClosed = errors.New("the transaction is used after its function has returned")
	errNested = errors.New("a transaction cannot write another transaction")
)

// call runs a function on a goroutine of its own, so that neither a panic nor an endless loop can take the invocation with it.
// It returns an error only if time runs out.
func (a *attempt) call(ctx context.Context, function change.Function) error {
	if ctx.Err() != nil {
		return retry.ErrOutOfTime
	}
	t, returned := &tx{attempt: a}, make(chan error, 1)
	go func() {
		err := errExited
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
			returned <- err
		}()
		err = function(t)
	}()
	var err error
	select {
	case err = <-returned:
	case <-time.After(longestFunction):
		err = errHangs
	case <-ctx.Done():
		t.close()
		return retry.ErrOutOfTime
	}
	t.close()
	a.fail(err, change.Invalid)
	return nil
}

// tx is what one call of a function is given. The function may keep it, or share it with goroutines.
type tx struct {
	mu      sync.Mutex
	attempt *attempt // nil once the call has ended
}

func (t *tx) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.attempt = nil
}

func (t *tx) Get(tableName string, key item.Item, expected []string) (item.Item, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.attempt
	if a == nil {
		return nil, errClosed
	}
	table, fields := a.table(tableName), maps.Clone(key)
	if a.failure != nil {
		return nil, a.failure
	}
	conformed, err := table.ConformKey(fields)
	if err != nil {
		a.fail(transform.InTable(tableName, fmt.Errorf("the transaction cannot read an item: %w", err)), change.Invalid)
		return nil, a.failure
	}
	target := change.Target{Table: table.Name, Key: conformed}
	a.count(target)
	if a.failure != nil {
		return nil, a.failure
	}
	read := a.item(target, fields, table)
	read.expected = append(read.expected, expected...)
	a.doubtIfOvertaken(read, table)
	return item.WithoutReserved(read.after), a.failure
}

func (t *tx) Write(w change.Write) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.attempt
	if a == nil {
		return
	}
	if w.Op == change.Transact {
		a.fail(errNested, change.Invalid)
	}
	table := a.table(w.Table)
	if a.failure != nil {
		return
	}
	c, err := a.traits.Conform(a.Position, w, table.Table)
	if err != nil {
		a.effect.Key = c.Key
		a.fail(transform.InTable(w.Table, err), change.Invalid)
		return
	}
	a.write(c, table, true)
}
