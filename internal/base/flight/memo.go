package flight

import (
	"context"
	"sync"
)

// memoResults bounds how many results a Memo keeps, however small.
const memoResults = 2048

// A Memo is a Group that also remembers its latest results, within a budget.
type Memo[K comparable, V any] struct {
	group  Group[K, V]
	budget int
	size   func(V) int

	mu         sync.RWMutex
	young, old map[K]V // when the young fill half the budget, they become the old
	youngSize  int
}

// NewMemo returns a Memo whose results' sizes add up to about budget at most.
func NewMemo[K comparable, V any](budget int, size func(V) int) *Memo[K, V] {
	return &Memo[K, V]{budget: budget, size: size, young: map[K]V{}}
}

// Do returns the remembered result for key, or else that of fn.
func (m *Memo[K, V]) Do(ctx context.Context, key K, fn func(context.Context) (V, error)) (V, error) {
	if value, ok := m.Recall(key); ok {
		return value, nil
	}
	return m.group.Do(ctx, key, func(ctx context.Context) (V, error) {
		if value, ok := m.Recall(key); ok { // a call ended since we looked
			return value, nil
		}
		value, err := fn(ctx)
		if err == nil {
			m.remember(key, value)
		}
		return value, err
	})
}

// Recall returns the remembered result for key. Unlike Do, it allocates nothing.
func (m *Memo[K, V]) Recall(key K) (value V, ok bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if value, ok = m.young[key]; !ok {
		value, ok = m.old[key]
	}
	return value, ok
}

func (m *Memo[K, V]) remember(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	size := max(m.size(value), m.budget/memoResults)
	if m.youngSize += size; m.youngSize > m.budget/2 {
		m.old, m.young, m.youngSize = m.young, map[K]V{}, size
	}
	m.young[key] = value
}
