package daemon

import (
	"github.com/settle/settle/config"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/worker"
)

func handlerOf(a config.Aggregate, databases map[string]*database.DB) (handlers.Handler, error) {
	if q := a.SQL; q != nil {
		return handlers.SQL(databases[q.Database].DB, handlers.Query{
			Text: q.Query, Args: reveal(q.Args), Result: handlers.Shape(q.Result), JSON: q.JSON,
		})
	}
	headers := map[string]string{}
	for name, value := range a.HTTP.Headers {
		headers[name] = string(value)
	}
	return handlers.HTTP(handlers.Endpoint{URL: string(a.HTTP.URL), Method: a.HTTP.Method, Headers: headers, Absent: a.HTTP.Absent})
}

// policiesOf names only what the file sets, so that the defaults stay the worker's.
func policiesOf(a config.Aggregate) []worker.Policy {
	p := a.Policy
	policies := []worker.Policy{worker.Revision(a.Revision), worker.OnChange(a.OnChange...), worker.Warm(p.Warm...)}
	add := func(set bool, policy worker.Policy) {
		if set {
			policies = append(policies, policy)
		}
	}
	add(a.NoKey, worker.NoKey())
	add(!a.NoKey && a.KeyPattern != "", worker.KeyPattern(a.KeyPattern))
	add(p.Public, worker.Public())
	add(p.Leading, worker.Leading())
	add(p.Lazy, worker.Lazy())
	add(p.Cooldown > 0, worker.Cooldown(p.Cooldown))
	add(p.Timeout > 0, worker.Timeout(p.Timeout))
	add(p.Refresh > 0, worker.Refresh(p.Refresh))
	add(p.Concurrency > 0, worker.Concurrency(p.Concurrency))
	add(p.MaxRequested > 0, worker.MaxRequested(p.MaxRequested))
	add(p.MaxSize > 0, worker.MaxSize(p.MaxSize))
	if p.Debounce != nil {
		policies = append(policies, worker.Debounce(*p.Debounce))
	}
	if p.MaxWait != nil {
		policies = append(policies, worker.MaxWait(*p.MaxWait))
	}
	if p.TTL != nil {
		policies = append(policies, worker.TTL(*p.TTL))
	}
	return policies
}

func reveal(secrets []config.Secret) (plain []string) {
	for _, secret := range secrets {
		plain = append(plain, string(secret))
	}
	return plain
}
