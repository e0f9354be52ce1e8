package state

// A Policy says when an aggregate's keys are rebuilt. The package worker describes each setting.
type Policy struct {
	Debounce     Millis `json:"debounce"`
	MaxWait      Millis `json:"max_wait"`
	MaxLag       Millis `json:"max_lag,omitempty"`
	Leading      bool   `json:"leading"`
	Cooldown     Millis `json:"cooldown"`
	TTL          Millis `json:"ttl"`
	Refresh      Millis `json:"refresh"`
	Lazy         bool   `json:"lazy"`
	DormantAfter Millis `json:"dormant_after,omitempty"`
	Concurrency  int    `json:"concurrency"`
	MaxRequested int    `json:"max_requested"`
	MaxAttempts  int    `json:"max_attempts,omitempty"`
}
