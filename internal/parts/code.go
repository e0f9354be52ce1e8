package parts

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/settle/settle/config"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/reads"
	"github.com/settle/settle/internal/capture/relay"
)

// Reporting code returns its statements with its result. They are nil if it is absent and has not said why.
type Reporting func(context.Context, handlers.Request) (handlers.Result, []reads.Read, error)

// Endpoint takes the handler of one whose answer has its reads.
func Endpoint(h handlers.Handler) Reporting {
	return func(ctx context.Context, req handlers.Request) (handlers.Result, []reads.Read, error) {
		req.MaxSize *= 2 // the worker holds the value itself to the limit
		result, err := h.Rebuild(ctx, req)
		if err != nil {
			return result, nil, err
		}
		value, reported, err := reads.ParseAnswer(result.Data)
		if err == nil && string(value) == "null" {
			err = handlers.ErrAbsent
		}
		return handlers.Result{Data: value, ContentType: "application/json", Tags: result.Tags}, reported, err
	}
}

// Recorded takes a handler that reads through pools which record.
func Recorded(h handlers.Handler) Reporting {
	return func(ctx context.Context, req handlers.Request) (handlers.Result, []reads.Read, error) {
		ctx, recording := reads.Record(ctx)
		result, err := h.Rebuild(ctx, req)
		reported, tooMany := recording.Reads()
		if tooMany != nil {
			return result, nil, tooMany
		}
		if reported == nil && err == nil {
			reported = []reads.Read{}
		}
		return result, reported, err
	}
}

// Followed returns a handler whose results have the tags by which the relay's changes reach them.
func Followed(code Reporting, r *relay.Relay) handlers.Handler {
	return handlers.Func(func(ctx context.Context, req handlers.Request) (result handlers.Result, absence error) {
		tags, err := r.Follow(ctx, req.Aggregate, func(ctx context.Context) (reported []reads.Read, err error) {
			result, reported, absence = code(ctx, req)
			if !errors.Is(absence, handlers.ErrAbsent) {
				err = absence
			}
			return reported, err
		})
		if err != nil {
			return handlers.Result{}, err
		}
		result.Tags = slices.Concat(result.Tags, tags)
		return result, absence
	})
}

// CodeOf returns a followed aggregate as the package install takes it.
func CodeOf(a config.Aggregate) install.Code {
	return install.Code{Aggregate: a.Name, Accept: a.Code.Accept, Refreshes: a.Policy.Refresh > 0}
}

// explain says how the statements would be followed, once the file is installed.
func (d *Databases) explain(ctx context.Context, file *config.File, a config.Aggregate, reported []reads.Read) (forms []reads.Explanation, err error) {
	db := d.Primaries[a.Code.Database]
	spec, _, err := OutboxSpec(file, a.Code.Database)
	if err != nil {
		return nil, err
	}
	site, err := spec.SiteOf(ctx, db, CodeOf(a))
	if err != nil {
		return nil, fmt.Errorf("databases.%s: %w", a.Code.Database, err)
	}
	isListed := map[string]bool{}
	for _, s := range reads.Statements(reported) {
		if isListed[site.IDOf(s)] {
			continue
		}
		form, err := site.Derive(ctx, db.DB, s)
		if err != nil {
			return nil, err
		}
		forms, isListed[site.IDOf(s)] = append(forms, site.Explain(form)), true
	}
	return forms, nil
}
