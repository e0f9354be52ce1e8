package migrate

import (
	"cmp"
	"encoding/json"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/values"
)

// An object is JSON that Lua wrote. A field that is false, or of another type than is asked for, reads as zero.
type object map[string]any

func parseObject(stored string) (o object) {
	_ = json.Unmarshal([]byte(stored), &o)
	return o
}

func (o object) has(field string) bool { return o[field] != nil && o[field] != false }

func (o object) text(field string) string {
	text, _ := o[field].(string)
	return text
}

func (o object) number(field string) int {
	number, _ := o[field].(float64)
	return int(number)
}

func (o object) time(field string) state.Time {
	number, _ := o[field].(float64)
	return state.Time(number)
}

func (o object) burst() state.Burst {
	if !o.has("first") {
		return state.Burst{}
	}
	burst := state.Burst{
		First: max(o.time("first"), 1), Bulk: o.has("bulk"), Tenant: o.text("tenant"), Events: o.number("events"), Reason: o.text("reason"), Traces: o.text("traces"),
	}
	if o.text("urgent") == "now" {
		burst.Urgency = state.Now
	} else if o.has("urgent") {
		burst.Urgency = state.Undebounced
	}
	return burst
}

// convertRecord takes a key's record, if it has one, and its value, if it has one. An idle key had no record.
func convertRecord(stored string, value *values.Value, now state.Time) state.Record {
	o := parseObject(stored)
	r := state.Record{
		Pending: o.burst(), LastRebuild: o.time("ended"), Grows: o.has("grows"),
		Readers: state.Readers{Asked: o.time("asked"), Extend: o.has("extend"), Seen: o.time("read")},
		Failure: state.Failure{
			Count: o.number("failures"), Deaths: o.number("deaths"), Attempts: o.number("attempts"), Error: o.text("error"), Invalid: o.has("invalid"),
			Tried: state.ParsePosition(o.text("tried")), Retry: o.time("retry"), Asked: o.has("told_to_wait"), Parked: o.has("parked"),
		},
	}
	if isDamaged := stored != "" && o == nil; isDamaged {
		r.Pending.First = now
	}
	if run, isRunning := o["run"].(map[string]any); isRunning {
		r.Run = state.Run{Claim: state.Claim{Fence: 1}, Burst: object(run).burst()}
	}
	r.LastEvent = cmp.Or(o.time("last"), r.OwedSince())
	if value != nil {
		r.Value, r.LastRebuild = value.Header, cmp.Or(r.LastRebuild, value.Header.Fence.Time())
		r.Value.Recheck = state.Millis(o.number("recheck"))
	}
	return r
}
