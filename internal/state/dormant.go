package state

// Under DormantAfter, a key that nobody reads does without its rebuilds:
//
//	DEBOUNCING, or a refresh that is due ── Rest ──► DORMANT ── NoteRead ──► RUNNABLE

// NoteReadsEvery is how often a key's readers say that they are there.
func NoteReadsEvery(dormantAfter Millis) Millis { return dormantAfter / 4 }

// WatchLasts is how long a prefix counts as watched once a watcher has said so.
func WatchLasts(dormantAfter Millis) Millis {
	const slack = 3000 // for a watcher that looks only once a second
	return dormantAfter + slack
}

// IsUnnoted reports whether a reader should call NoteRead.
func (r *Record) IsUnnoted(now Time, dormantAfter Millis) bool {
	return r.Value.IsOutdated || dormantAfter != 0 && now.Sub(r.LastRead) > NoteReadsEvery(dormantAfter)
}

// NoteRead keeps a key from resting, and has the rebuild made up for that it has gone without.
func (k *Key) NoteRead() {
	if !k.Value.Exists() || !k.IsUnnoted(k.Now, k.Policy.DormantAfter) {
		return
	}
	if k.Now.Sub(k.LastRead) > NoteReadsEvery(k.Policy.DormantAfter) {
		k.LastRead = k.Now
	}
	if k.Value.IsOutdated && k.OwedSince() == 0 && !k.Run.Exists() {
		k.Pending, k.LastEvent = Burst{First: k.Now, Urgency: Undebounced, Reason: "read while dormant"}, k.Now
	}
}

// ShouldRest reports whether a rebuild is on the way that nobody wants.
func (k *Key) ShouldRest() bool {
	after := k.Policy.DormantAfter
	if after == 0 || !k.Value.Exists() || k.Now.Sub(k.LastRead) <= after+NoteReadsEvery(after) {
		return false
	}
	if k.Run.Exists() || k.Readers.Waiting != 0 || k.Readers.Asked != 0 {
		return false
	}
	state, _ := k.State()
	return k.Pending.Exists() || state == Runnable
}

// Rest drops that rebuild. The value is stale, but nothing waits for it.
func (k *Key) Rest() {
	k.Value.IsOutdated = true
	k.Pending, k.Readers, k.Failure = Burst{}, Readers{}, Failure{}
}
