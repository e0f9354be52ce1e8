package history_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/settle/settle/test/fault/history" //nolint:revive // the histories read better
)

// A story is a hand-made history. Its times are in milliseconds.
type story struct {
	Conditions
	Key
}

func span(from, to int) Span {
	return Span{From: time.Duration(from) * time.Millisecond, To: time.Duration(to) * time.Millisecond}
}

func body(version int64) string { return fmt.Sprint("body", version) }

// sound returns the start of every story: one write, rebuilt as version 1.
func sound() *story {
	s := &story{
		Conditions{Debounce: 100 * time.Millisecond, MaxWait: 400 * time.Millisecond, MaxLag: time.Second, Lease: time.Second, TTL: time.Minute, Slack: time.Second},
		Key{Aggregate: "board", Name: "42"},
	}
	return s.write(0).build(1, 100, 110)
}

func (s *story) write(at int) *story {
	s.Writes = append(s.Writes, Write{Span: span(at, at+1), Events: 1, Accepted: true})
	return s
}

func (s *story) rebuild(fence int64, from, to int, outcome Outcome) *story {
	s.Rebuilds = append(s.Rebuilds, Rebuild{Span: span(from, to), Fence: fence, Outcome: outcome, Body: body(fence)})
	return s
}

func (s *story) commit(version int64, at int) *story {
	s.Commits = append(s.Commits, Commit{Span: span(at, at+1), Version: version})
	return s
}

func (s *story) build(version int64, from, to int) *story {
	return s.rebuild(version, from, to, Answered).commit(version, to+1)
}

func (s *story) read(version int64, at int) *story {
	s.Reads = append(s.Reads, Read{Span: span(at, at+1), Status: 200, Version: version, Body: body(version)})
	return s
}

// asOf amends the last read.
func (s *story) asOf(at int, unproved string) *story {
	r := &s.Reads[len(s.Reads)-1]
	r.AsOf, r.Unproved, r.Stale = new(span(at, at).From), unproved, unproved != ""
	return s
}

func (s *story) notice(version int64, at int) *story {
	s.Notices = append(s.Notices, Notice{Span: span(at, at), Watcher: "w", Version: version})
	return s
}

func (s *story) fault(effect Effect, from, to int) *story {
	s.Faults = append(s.Faults, Fault{Span: span(from, to), Name: "trouble", Effect: effect})
	return s
}

func (s *story) verdict() (v Verdict) {
	v.Check(&s.Conditions, &s.Key)
	v.Owed(&s.Conditions, &s.Key)
	return v
}

func TestASoundHistoryPassesEveryRule(t *testing.T) {
	s := sound().write(105).write(150).build(2, 260, 270).notice(1, 115).notice(2, 275).read(2, 280).read(2, 290)
	s.Watchers, s.Reads[1].After = []string{"w"}, &s.Writes[2]
	v := s.fault(Neighbour, 140, 200).verdict()
	require.Empty(t, v.Violations)
	for g := NoLostChange; g <= Isolation; g++ {
		require.Positive(t, v.Judged[g], g)
	}
}

func TestEachRuleCatchesItsViolationUnlessExcused(t *testing.T) {
	const anything = Delays | Freezes | Replays | Loses | RollsBack
	for _, tc := range []struct {
		breaks  Guarantee
		what    string
		tell    func(*story)
		excuses Effect // every other effect must leave it a violation
		timed   bool   // a stall excuses it too
	}{
		{NoLostChange, "no rebuild started after", func(s *story) { s.write(105) }, Loses, false},
		{NoLostChange, "no rebuild started after", func(s *story) { s.write(200).rebuild(2, 300, 310, Answered) }, Loses, false},
		{OneRebuildPerBurst, "more commits", func(s *story) { s.write(50).build(2, 200, 210) }, Loses | Replays, false},
		{OneRebuildPerBurst, "more rebuilds", func(s *story) { s.rebuild(2, 200, 210, Answered) }, anything, true},
		{BoundedWait, "long after max_wait", func(s *story) { s.write(200).build(2, 1700, 1710) }, anything, true},
		{Isolation, "long after max_wait", func(s *story) { s.write(200).build(2, 1700, 1710).fault(Neighbour, 150, 900) }, anything, true},
		{OneOwner, "ran at once", func(s *story) { s.write(200).rebuild(2, 300, 2000, Failed).build(3, 1300, 1310) }, Freezes | Loses, true},
		{OneOwner, "lost its lease", func(s *story) { s.write(200).rebuild(2, 300, 1300, Cancelled).build(3, 1400, 1410) }, anything, true},
		{FencedCommit, "never answered", func(s *story) { s.write(200).commit(7, 300) }, 0, false},
		{FencedCommit, "did not rise", func(s *story) { s.write(200).build(3, 300, 310).write(400).build(2, 500, 510) }, RollsBack, false},
		{FencedCommit, "had passed on", func(s *story) {
			s.write(200).rebuild(2, 300, 310, Answered).write(400).rebuild(3, 1300, 1400, Answered).commit(2, 1350).commit(3, 1401)
		}, RollsBack, false},
		{FencedCommit, "not those of its version", func(s *story) { s.read(1, 200).Reads[0].Body = "other" }, 0, false},
		{FencedCommit, "older version", func(s *story) { s.write(200).rebuild(2, 300, 310, Answered).read(2, 320).read(1, 330) }, RollsBack, false},
		{FencedCommit, "go down", func(s *story) { s.write(200).build(2, 300, 310).notice(2, 320).notice(1, 330) }, RollsBack, false},
		{FencedCommit, "watcher heard of", func(s *story) { s.notice(7, 200) }, 0, false},
		{ToldAfterStored, "older version", func(s *story) { s.write(200).build(2, 300, 310).read(1, 330) }, RollsBack, false},
		{ToldAfterStored, "unchanged result", func(s *story) { s.write(200).build(2, 300, 310).Rebuilds[1].Body = body(1) }, Loses, false},
		{ToldAfterStored, "never announced", func(s *story) { s.write(200).rebuild(2, 300, 310, Answered).read(2, 320) }, Loses, false},
		{ToldAfterStored, "never heard", func(s *story) { s.Watchers = []string{"w"} }, Loses, false},
		{NoStampede, "more commits", func(s *story) { s.read(1, 90).read(2, 91).build(2, 120, 130).Writes = nil }, Loses | Replays, false},
		{NoStampede, "got no value", func(s *story) { s.Reads = []Read{{Span: span(200, 201), Status: 502}} }, Loses, false},
		{NoStampede, "got no value", func(s *story) { s.Reads = []Read{{Span: span(200, 201), Status: 504}} }, anything, true},
		{NoStampede, "not marked stale", func(s *story) { s.write(200).build(2, 300, 350).read(1, 320) }, Loses, false},
		{ProvedFresh, "older than max_lag", func(s *story) { s.write(200).read(1, 1300).asOf(1299, "") }, 0, false},
		{ProvedFresh, "that it is as of", func(s *story) { s.write(200).read(1, 300).asOf(250, "") }, 0, false},
		{ProvedFresh, "more than max_lag ago", func(s *story) { s.read(1, 1300).asOf(100, "") }, 0, false},
		{ProvedFresh, "false alarm", func(s *story) { s.read(1, 1300).asOf(100, "behind") }, anything | Refuses, true},
		{ReadYourWrite, "before its receipt", func(s *story) { s.write(105).read(1, 120).Reads[0].After = &s.Writes[1] }, 0, false},
		{ReadYourWrite, "failed with no fault", func(s *story) { s.Reads = []Read{{Span: span(2, 900), Status: 504, After: &s.Writes[0]}} }, anything, true},
	} {
		t.Run(fmt.Sprint(tc.breaks, " ", tc.what), func(t *testing.T) {
			caught := func(alter func(*story)) bool {
				s := sound()
				tc.tell(s)
				alter(s)
				return slices.ContainsFunc(s.verdict().Violations, func(v Violation) bool {
					return v.Guarantee == tc.breaks && strings.Contains(v.What, tc.what)
				})
			}
			require.True(t, caught(func(*story) {}))
			for _, effect := range []Effect{Delays, Freezes, Refuses, Replays, Loses, RollsBack} {
				require.Equal(t, tc.excuses&effect == 0, caught(func(s *story) { s.fault(effect, 0, 5000) }), "effect %07b", effect)
			}
			require.True(t, caught(func(s *story) { s.fault(anything, -9000, -8000) }), "a fault that had passed")
			require.True(t, caught(func(s *story) {
				s.Faults = append(s.Faults, Fault{Span: span(0, 5000), Effect: anything, Only: "other"})
			}), "a fault elsewhere")
			require.Equal(t, !tc.timed, caught(func(s *story) { s.Stalls = []Span{span(0, 500)} }), "a long stall")
			require.True(t, caught(func(s *story) { s.Stalls = []Span{span(0, 100)} }), "a short stall")
		})
	}
}

func TestWhatSettleMayDoIsNoViolation(t *testing.T) {
	for name, tell := range map[string]func(*story){
		"drop a write that was not accepted": func(s *story) { s.write(200).Writes[1].Accepted = false },
		"keep the version of an unchanged result": func(s *story) {
			s.write(200).rebuild(2, 300, 310, Answered).read(1, 320)
			s.Rebuilds[1].Body, s.Reads[0].After = body(1), &s.Writes[1]
		},
		"wait for the running rebuild":       func(s *story) { s.write(200).build(2, 300, 3000).write(400).build(3, 3010, 3020) },
		"rebuild ahead of the ttl":           func(s *story) { s.build(2, 55_000, 55_010) },
		"split a write that was slow":        func(s *story) { s.build(2, 300, 310).Writes[0].Span = span(0, 200) },
		"repeat a version after a reconnect": func(s *story) { s.notice(1, 120).notice(1, 500) },
		"refuse a read when Redis is full": func(s *story) {
			s.fault(Refuses, 0, 50).Reads = []Read{{Span: span(2, 3), Status: 503, After: &s.Writes[0]}}
		},
		"tell a watcher to start again": func(s *story) {
			s.Watchers, s.Resets = []string{"w"}, []Notice{{Span: span(500, 500), Watcher: "w"}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := sound()
			tell(s)
			require.Empty(t, s.verdict().Violations)
		})
	}
}

func TestAViolationShowsTheOffendingEventsAmongTheOthers(t *testing.T) {
	v := sound().write(105).fault(Delays, 50, 2000).verdict()
	require.Len(t, v.Violations, 1)
	require.Equal(t, `G1 broken on board/42: no rebuild started after an accepted invalidation and committed
     0.0000s    0.0010s write   events=1 accepted=true prefix=false
     0.0500s    2.0000s fault   trouble
     0.1000s    0.1100s rebuild fence=1 worker=0 answered body1
>    0.1050s    0.1060s write   events=1 accepted=true prefix=false
     0.1110s    0.1120s commit  version=1
`, v.Violations[0].String())
}

func TestOnlyAFaultOnAStarvedMachineLetsAValueExpireBeforeItsPrefixComes(t *testing.T) {
	s := sound().write(57_000).fault(Delays, 56_000, 61_000)
	s.Writes[1].Prefix = true
	require.NotEmpty(t, s.verdict().Violations)

	s.Stalls = []Span{span(57_000, 59_000)}
	require.Empty(t, s.verdict().Violations)

	s.Writes[1].Prefix = false
	require.NotEmpty(t, s.verdict().Violations)
}
