// Package lazy shares the answer of one call to AWS among goroutines.
//
// sync.OnceValues does the same, but its callers wait on a mutex. Virtual time stands still while a goroutine does that, so
// a test whose calls have latency would hang.
package lazy

import "sync"

// Map has a value for each key, which is made when it is first asked for. Its zero value is empty. It is safe for concurrent use.
type Map[Key comparable, Value any] struct{ entries sync.Map }

type entry[Value any] struct {
	made  chan struct{}
	value Value
	err   error
}

// Get calls fetch unless another call has done so for the key. An error is kept like a value.
func (m *Map[Key, Value]) Get(key Key, fetch func() (Value, error)) (Value, error) {
	stored, known := m.entries.Load(key)
	if !known {
		stored, known = m.entries.LoadOrStore(key, &entry[Value]{made: make(chan struct{})})
	}
	e := stored.(*entry[Value])
	if !known {
		e.value, e.err = fetch()
		close(e.made)
	}
	<-e.made
	return e.value, e.err
}
