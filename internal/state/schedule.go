package state

// A State is what a key is waiting for.
type State string

// The states.
const (
	Idle        State = "idle"         // nothing asks for a rebuild, or only a refresh that is yet to come
	Debouncing  State = "debouncing"   // its burst may not be over
	CoolingDown State = "cooling down" // its last rebuild was too recent
	BackingOff  State = "backing off"  // its last rebuild failed
	Runnable    State = "runnable"     // it waits only for a worker
	Running     State = "running"
	Parked      State = "parked"  // it failed for good, until its next event
	Dormant     State = "dormant" // it is stale, and waits for a reader
)

// At returns the key as it is at that time: without a value that has expired, or what else has lapsed.
func (r *Record) At(now Time, policy *Policy) Key {
	k := Key{Record: *r, Policy: policy, Now: now}
	k.dropLapsed()
	return k
}

// State returns the key's state, and when its next rebuild may start, if one is wanted.
func (k *Key) State() (state State, starts Time) {
	if k.Run.Exists() {
		return Running, 0
	}
	if k.Failure.Parked {
		return Parked, 0
	}
	if wanted := k.wantedAt(); wanted != 0 {
		starts = max(wanted, k.Failure.Retry, k.cooldownEnds())
	}
	switch {
	case k.Failure.Retry > k.Now:
		return BackingOff, starts
	case starts != 0 && starts <= k.Now:
		return Runnable, starts
	case !k.IsBusy() && k.Value.IsOutdated:
		return Dormant, 0
	case !k.IsBusy():
		return Idle, starts
	case starts == k.cooldownEnds():
		return CoolingDown, starts
	}
	return Debouncing, starts
}

// wantedAt returns from when on a rebuild is wanted, if one is.
func (k *Key) wantedAt() Time {
	switch first := k.Pending.First; {
	case k.Readers.Asked != 0:
		return Earliest(k.Readers.Asked, first)
	case first != 0 && k.Pending.Urgency != NotUrgent:
		return first
	case first != 0:
		return min(max(k.debounceEnds(), first), first.Add(k.Policy.MaxWait))
	case k.rebuildPeriod() == 0:
		return 0
	case k.Failure.Retry != 0:
		return k.Failure.Retry
	}
	return k.LastRebuild.Add(k.rebuildPeriod())
}

// rebuildPeriod is how long after its last rebuild the value gets another with no event, or 0 for never.
func (k *Key) rebuildPeriod() Millis {
	refresh, recheck := k.Policy.Refresh, k.Value.Recheck
	switch {
	case !k.Value.Exists() || k.Value.IsOutdated:
		return 0
	case refresh == 0 || recheck == 0:
		return max(refresh, recheck)
	}
	return min(refresh, recheck)
}

// WillBeRetried reports whether a key that has failed gets another try with no reader.
func (k *Key) WillBeRetried() bool { return k.Pending.Exists() || k.rebuildPeriod() != 0 }

func (k *Key) debounceEnds() Time { return waitEnds(k.LastEvent, k.Policy.Debounce) }

func (k *Key) cooldownEnds() Time { return waitEnds(k.LastRebuild, k.Policy.Cooldown) }

// waitEnds adds a millisecond, since times are rounded down and no wait may end early.
func waitEnds(began Time, wait Millis) Time {
	if began == 0 || wait == 0 {
		return 0
	}
	return began.Add(wait + 1)
}

// QuietAt says when to look again at a runnable key that may only seem quiet, since
// events from within its debounce are unmarked. It returns none if the key may start.
func (k *Key) QuietAt(oldestUnmarked Time) Time {
	const poll = 50
	isDebounced := k.Pending.Exists() && k.Pending.Urgency == NotUrgent && k.Readers.Asked == 0
	deadline := k.Pending.First.Add(k.Policy.MaxWait)
	if !isDebounced || oldestUnmarked == 0 || k.debounceEnds() <= oldestUnmarked || deadline <= k.Now {
		return 0
	}
	// To look again before marking has caught up would only get in its way.
	lag := max(k.Now.Sub(oldestUnmarked), 1)
	return min(k.Now.Add(min(lag, poll)), deadline)
}

// Settle ends a series of transitions: it drops what is no longer needed, and finds the key its place.
// A rebuild starts no sooner than notBefore, if that is given.
func (k *Key) Settle(notBefore Time) {
	k.dropLapsed()
	k.Place = Place{}
	switch state, starts := k.State(); {
	case state == Running:
	case state == Parked:
		k.tidyAt(k.abandonedAt())
	case k.IsBusy(), starts != 0 && starts == Earliest(starts, k.Value.Expires):
		k.Place = k.lane()
		k.Place.At = max(starts, notBefore, k.Readers.Waiting) // readers are served as they came
	case !k.Value.Exists():
		k.tidyAt(max(k.rememberedUntil(), k.failureLapses()))
	default:
		k.tidyAt(Earliest(k.Value.Expires, k.failureLapses()))
	}
}

func (k *Key) tidyAt(at Time) {
	if at != 0 {
		k.Place = Place{Lane: Tidy, At: at}
	}
}

func (k *Key) lane() Place {
	switch {
	case k.Readers.Waiting != 0 || k.Pending.Urgency == Now && !k.Pending.Bulk:
		return Place{Lane: Awaited}
	case k.Failure.Count > 0:
		return Place{Lane: Retries}
	case k.Pending.Bulk || !k.Pending.Exists():
		return Place{Lane: Bulk}
	}
	return Place{Lane: Events, Tenant: k.Pending.Tenant}
}

func (k *Key) dropLapsed() {
	if k.Audit.Until <= k.Now {
		k.Audit = Audit{}
	}
	if k.IsBusy() {
		return
	}
	k.Readers.Waiting = 0
	if k.isExpired() {
		k.Value = Value{}
	}
	if k.rebuildPeriod() == 0 && k.failureLapses() <= k.Now {
		k.Failure, k.Readers = Failure{}, Readers{}
	}
	if !k.Value.Exists() && k.Failure.Count == 0 && k.rememberedUntil() <= k.Now {
		k.Forget()
	}
}

func (k *Key) isExpired() bool { return k.Value.Expires != 0 && k.Value.Expires <= k.Now }

// rememberedUntil is how long the policy needs the record of a key that has no value and wants none.
func (k *Key) rememberedUntil() Time {
	if k.Policy.Leading {
		return max(k.cooldownEnds(), k.debounceEnds())
	}
	return k.cooldownEnds()
}

// failureLapses remembers a failure that nothing retries for twice its delay, so that steady readers back off further.
func (k *Key) failureLapses() Time {
	if k.Failure.Retry == 0 || k.rebuildPeriod() != 0 {
		return 0
	}
	return k.Failure.Retry.Add(k.Failure.Retry.Sub(k.LastRebuild))
}

// abandonedAt is when a failing key will have gone a whole TTL with no event and no reader.
func (k *Key) abandonedAt() Time {
	if k.Policy.TTL == 0 {
		return 0
	}
	return max(max(k.LastEvent, k.Readers.Seen).Add(k.Policy.TTL), k.Value.Expires)
}

// IsUnwanted reports whether nobody wants the key any more, though it may be owed a rebuild.
func (k *Key) IsUnwanted() bool {
	if k.Run.Exists() {
		return false
	}
	isAbandoned := k.abandonedAt() != 0 && k.abandonedAt() <= k.Now
	if keepsFailing := k.Failure.Count > 0 && k.Pending.Exists(); keepsFailing && isAbandoned {
		return true
	}
	return k.Policy.Lazy && k.isExpired() && !k.Failure.Parked && k.Readers == Readers{}
}
