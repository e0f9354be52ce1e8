package state

// Await notes that a reader waits for a value that reflects the event at after, or for any value if
// that is the zero Position. It reports false if the last rebuild has failed, and none starts for now.
func (k *Key) Await(after Position) (isComing bool) {
	k.NoteRead()
	wasWaiting, wasAsked := k.Readers.Waiting, k.Readers.Asked
	if wasWaiting == 0 {
		k.Readers.Waiting = k.Now
	}
	if !k.Value.Exists() && !k.Run.Exists() && wasAsked == 0 {
		k.Readers.Asked = k.Now
	}
	// To hear the event here makes the read independent of the aggregate's reader, and of a lost event.
	// A burst that waits will cover it anyway, so a crowd with receipts writes nothing.
	if isWaiting := k.Pending.Exists() && !k.Failure.Parked; k.Value.Covers.Before(after) && !isWaiting {
		k.Hear(News{Low: after, High: after})
	}

	state, _ := k.State()
	if state != Parked && state != BackingOff {
		return true
	}
	k.seeReader()
	k.Readers.Asked = wasAsked
	if staysToWait := k.Value.Exists() && state == BackingOff; !staysToWait {
		k.Readers.Waiting = wasWaiting
	}
	return false
}

// Prolong gives a value that is being read a new life, through a rebuild, before it expires.
func (k *Key) Prolong() {
	if k.Failure.Count > 0 {
		k.seeReader()
	} else {
		k.Readers.Extend = true
	}
	if state, _ := k.State(); state != BackingOff {
		k.Ask()
	}
}

// Ask has the value rebuilt with no event, and so in the bulk lane.
func (k *Key) Ask() {
	if k.Value.Exists() && !k.IsBusy() {
		k.Readers.Asked = k.Now
	}
}

// LoseValue notes that a reader has found no value, as after an eviction.
func (k *Key) LoseValue() { k.Value = Value{} }

// seeReader keeps a failing key from being forgotten for another TTL. It is coarse, so that a crowd writes seldom.
func (k *Key) seeReader() {
	const coarsest = 1000
	if k.Now.Sub(k.Readers.Seen) > min(k.Policy.TTL/100, coarsest) {
		k.Readers.Seen = k.Now
	}
}

// Hurry cuts a retry's delay short, unless the source has asked for it.
func (k *Key) Hurry(by Time) {
	if k.Failure.Retry != 0 && !k.Failure.Asked {
		k.Failure.Retry = min(k.Failure.Retry, by)
	}
}
