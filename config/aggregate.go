package config

import (
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
)

// A keyspace says which keys an aggregate has.
type keyspace struct {
	pattern template.Pattern
	noKey   bool
	hasTags bool
	place   node // of on_change
}

var onlyEmptyKey, _ = template.ParsePattern(template.OnlyEmptyKey)

func readAggregate(n node) Aggregate {
	a := Aggregate{Name: n.name}
	if err := event.CheckAggregate(a.Name); err != nil {
		n.faultf("%v", err)
	}
	o := n.object()
	defer o.close()

	// Nothing is concluded from a pattern or a handler that has a fault, so that
	// one mistake is reported once.
	before := n.r.faultCount
	sound := func() bool { return n.r.faultCount == before }

	patternField := o.field("key_pattern")
	a.KeyPattern = patternField.nonEmpty()
	pattern, err := template.ParsePattern(a.KeyPattern)
	if err != nil {
		patternField.faultf("%s", strings.Replace(err.Error(), "error parsing regexp", "not a regular expression", 1))
	}
	if strings.HasPrefix(a.KeyPattern, "/") && strings.HasSuffix(a.KeyPattern, "/") {
		patternField.warnf("matches only keys that begin and end with a slash; write a pattern with none around it")
	}
	var fillable []string
	if sound() {
		fillable = pattern.Names()
	}
	readHandler(o, &a, fillable)

	keys := keyspace{pattern: pattern, noKey: a.NoKey && sound(), place: o.field("on_change")}
	if keys.noKey {
		keys.pattern, fillable = onlyEmptyKey, onlyEmptyKey.Names()
		if a.KeyPattern != "" {
			patternField.warnf("has no effect: the handler never uses the key, so the only key is the empty one")
		}
	}
	needsPattern := (a.SQL != nil || a.HTTP != nil || a.Code != nil) && !a.NoKey && !patternField.given()

	a.OnChange = readTargets(keys.place, fillable, keys.noKey)
	a.Policy = readPolicy(o, keys)
	a.Policy.FairBy = readFairBy(o.field("fair_by"), fillable)
	a.Policy.Tags, a.Policy.TagTemplates = readTags(o.field("tags"), fillable)
	a.Policy.Tags = a.Policy.Tags || a.SQL != nil && a.SQL.Tags != ""
	keys.hasTags = a.Policy.Tags
	n.r.aggregates[a.Name] = keys

	audit := o.field("audit")
	switch {
	case audit.given() && !strings.EqualFold(audit.text(), "off"):
		a.Policy.Audit = positive(audit, node.duration)
	case !audit.given() && a.Code != nil && a.Policy.Refresh == 0 && !a.HasNoResult():
		a.Policy.Audit = defaultCodeAudit
	}
	if a.Policy.Audit > 0 && (a.HasNoResult() || a.Policy.Refresh > 0) {
		audit.faultf("would run a handler for its side effects, or find what refresh is there to change; it goes with neither result: none nor refresh")
	}
	public := o.field("public")
	a.Policy.Public = public.boolean()
	if a.Policy.Public && needsPattern {
		public.faultf(`an aggregate that is public and has keys needs a key_pattern, or anyone could fill Redis with keys; add one such as '\d+'`)
	}
	return a
}

func readPolicy(o *object, keys keyspace) Policy {
	p := Policy{
		Debounce:     o.field("debounce").optionalDuration(),
		MaxWait:      o.field("max_wait").optionalDuration(),
		MaxLag:       positive(o.field("max_lag"), node.duration),
		Leading:      o.field("leading").boolean(),
		Cooldown:     o.field("cooldown").duration(),
		Timeout:      positive(o.field("timeout"), node.duration),
		TTL:          o.field("ttl").optionalDuration(),
		AbsentTTL:    o.field("absent_ttl").optionalDuration(),
		Lazy:         o.field("lazy").boolean(),
		Concurrency:  o.field("concurrency").count(),
		MaxRequested: positive(o.field("max_requested"), node.count),
		MaxAttempts:  o.field("max_attempts").count(),
		MaxSize:      parsed(o.field("max_size"), parseSize),
	}
	if dormant := o.field("dormant_after"); dormant.given() && !strings.EqualFold(dormant.text(), "off") {
		p.DormantAfter = dormant.duration()
		if p.DormantAfter > 0 && p.DormantAfter < time.Second {
			dormant.faultf("must be 1s or more")
		}
	}
	if refresh := o.field("refresh"); !strings.EqualFold(refresh.text(), "off") {
		p.Refresh = refresh.duration()
	}
	if warm := o.field("warm"); warm.is(yaml.MappingNode) {
		fields := warm.object()
		p.WarmQuery = &WarmQuery{Database: readDatabaseName(fields.field("database")), Query: fields.field("query").required().nonEmpty()}
		fields.close()
	} else {
		p.Warm = list(warm, func(n node) string {
			key := n.text()
			keys.check(n, key)
			return key
		})
	}
	return p
}

// readTags reads true, or a list of templates.
func readTags(n node, fillable []string) (hasTags bool, templates []string) {
	if !n.is(yaml.SequenceNode) {
		return n.boolean(), nil
	}
	return true, list(n, func(n node) string {
		source, _ := n.template(fillable)
		if source == "" {
			n.faultf("is empty")
		}
		return source
	})
}

func readFairBy(n node, fillable []string) string {
	before := n.r.faultCount
	tenant, names := n.template(fillable)
	if n.given() && len(names) == 0 && n.r.faultCount == before {
		n.faultf(`is the same for every key; name a group of the key_pattern in braces and quotes, as in "{org}"`)
	}
	return tenant
}

// check refuses a key that the aggregate does not have. It shows the key as it
// is written, with no variable filled in.
func (k keyspace) check(n node, key string) {
	switch {
	case event.CheckKey(key) != nil:
		n.faultf("a key is at most %d bytes of UTF-8", event.MaxKeyLen)
	case k.pattern.Check(key) == nil:
	case k.noKey:
		n.faultf("%.80q is not a key: the aggregate's handler never uses the key, so it has only the empty one", n.written())
	case !n.given():
		n.faultf("is missing, and the empty key does not fit the aggregate's key_pattern; give key, prefix or all: true")
	default:
		n.faultf("%.80q does not fit the aggregate's key_pattern", n.written())
	}
}
