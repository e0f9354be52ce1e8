package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

// A job is a key that has passed its checks, and all that is known of its result before the handler runs.
type job struct {
	handlers.Request
	dependents []delivery.Dependent
	tags       []string
}

func (a *aggregate) newJob(ctx context.Context, r *queue.Rebuild) (j job, err error) {
	// A reader may ask for any key, and a new pattern may not fit a stored one.
	if misfit := a.pattern.Check(r.Key); misfit != nil {
		return j, a.whyNotOurs(ctx, r.Key, misfit)
	}
	j.Request = handlers.Request{
		Aggregate: a.name, Key: r.Key, Groups: a.pattern.Groups(r.Key), Fence: r.Fence, Reason: r.Reason, Events: r.Events,
		Attempt: r.Attempt, TraceParents: r.TraceParents, MaxSize: a.maxSize,
	}
	if j.tags, err = a.vetKey(ctx, r); errors.Is(err, event.ErrInvalid) {
		return j, fmt.Errorf("%w: %w", errMisfit, err)
	} else if err != nil {
		return j, err
	}
	for _, tag := range a.tags {
		if filled, _ := tag.Fill(template.FromKey(r.Key, j.Groups)); filled != "" { // its holes were checked at the start
			j.tags = append(j.tags, filled)
		}
	}
	if j.dependents, err = a.dependentsOf(r, j.Groups); err != nil {
		return j, handlers.Permanent(err)
	}
	return j, nil
}

// accept checks what the handler has returned.
func (a *aggregate) accept(j job, result handlers.Result, err error) (*queue.Result, error) {
	built := &queue.Result{TTL: a.def.TTL.Duration(), Dependents: j.dependents}
	switch {
	case errors.Is(err, handlers.ErrAbsent):
		built.Absent, built.TTL = true, a.absentTTL.Duration()
		built.InDoubt = errors.Is(err, wire.ErrSeemsAbsent)
		if brief, ok := errors.AsType[*handlers.RetryAfterError](err); ok {
			built.TTL = min(max(brief.Delay, time.Second), cmp.Or(built.TTL, time.Hour))
		}
	case err != nil:
		return nil, err
	case len(result.Data) > a.maxSize:
		return nil, handlers.Permanent(fmt.Errorf("the value has %d bytes; the limit (max_size) is %d", len(result.Data), a.maxSize))
	case len(result.ContentType) > values.MaxContentTypeLen || strings.ContainsFunc(result.ContentType, unicode.IsControl):
		return nil, handlers.Permanent(fmt.Errorf("the content type %.80q is not one line of at most %d bytes", result.ContentType, values.MaxContentTypeLen))
	default:
		built.Data, built.Changed = result.Data, result.Changed
		built.ContentType = cmp.Or(result.ContentType, "application/octet-stream")
	}
	built.Tags, err = a.checkTags(slices.Concat(j.tags, result.Tags))
	return built, err
}

// checkTags returns those that count, each once and in order.
func (a *aggregate) checkTags(tags []string) ([]string, error) {
	if !a.def.Tags {
		tags = slices.DeleteFunc(tags, func(tag string) bool { return !strings.HasPrefix(tag, wire.OwnTag) })
	}
	slices.Sort(tags)
	tags = slices.Compact(tags)
	if len(tags) > event.MaxTags {
		return nil, handlers.Permanent(fmt.Errorf("the value has %d tags; the limit is %d", len(tags), event.MaxTags))
	}
	for _, tag := range tags {
		if err := event.CheckTag(tag); err != nil {
			return nil, handlers.Permanent(fmt.Errorf("%.40q: %w", tag, err))
		}
	}
	return tags, nil
}
