package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

func readSQL(n node, a *Aggregate, fillable []string) {
	o := n.object()
	defer o.close()
	query, args, settings, batch, follows := o.field("query").required(), o.field("args"), o.field("settings"), o.field("batch"), o.field("follow")
	q := &SQL{
		Database: readDatabaseName(o.field("database")),
		Query:    query.nonEmpty(),
		Result:   o.field("result").oneOf("rows", "row", "value", "none"),
		JSON:     list(o.field("json"), node.nonEmpty),
		Tags:     o.field("tags").nonEmpty(),
		Follow:   follows.boolean(),
		Accept:   list(o.field("accept"), node.nonEmpty),
	}
	argHoles := fillable
	readSQLBatch(batch, q)
	if batch.given() && fillable != nil {
		argHoles = append(slices.Clip(fillable), template.KeysName)
	}
	var holes []string
	for _, arg := range args.items() {
		source, names := arg.template(argHoles)
		q.Args, holes = append(q.Args, Secret(source)), append(holes, names...)
	}
	if batch.given() && !slices.Contains(holes, template.KeysName) {
		args.faultf(`a batch needs the argument "{keys}", as in: where id = any($1)`)
	}
	writtenSettings, settingHoles := readSettings(settings, q, fillable)
	a.SQL, a.NoKey = q, len(holes)+len(settingHoles) == 0

	dialect := n.r.databases[q.Database].dialect()
	if isOther := dialect != "" && dialect != database.Postgres; isOther && q.Follow {
		follows.faultf("needs PostgreSQL; on this database, list the triggers under outbox")
	} else if isOther && settings.given() {
		settings.faultf("needs PostgreSQL")
	}
	checkArgs(args, q.Database, q.Query, len(q.Args))
	// '{key}' in a query runs, and matches nothing. But it may be a PostgreSQL array.
	for _, name := range fillable {
		if hole := "{" + name + "}"; a.NoKey && strings.Contains(strings.ReplaceAll(query.written(), "$"+hole, ""), hole) {
			query.warnf(`%s is not filled in here; write $1 (? on MySQL) in its place, and add args: ["%[1]s"]`, hole)
		}
	}
	isAlone := warnOfMixedKeys(batch, q, dialect)
	a.Revision = revision(slices.Concat([][]string{{"sql", strings.TrimSpace(q.Query), q.Result}, list(args, node.written), q.JSON},
		ifSet(settings.given(), writtenSettings...), ifSet(q.Tags != "", "tags", q.Tags), ifSet(batch.given(), "batch", q.BatchKey), ifSet(q.Follow, "follow"),
		ifSet(isAlone, "alone"))...)
	a.Variant = revision([]string{q.Database})
	if !a.HasNoResult() {
		a.Origin = sqlOrigin(q)
	}
}

// warnOfMixedKeys reports whether the handler will give each key of a batch a query of its own.
func warnOfMixedKeys(batch node, q *SQL, dialect database.Dialect) (isAlone bool) {
	args := make([]template.Template, len(q.Args))
	for i, arg := range q.Args {
		args[i], _ = template.Parse(string(arg)) // a fault has been reported
	}
	text := sqltext.Batch{Query: q.Query, KeysArgs: template.Holding(args, template.KeysName), KeyColumn: q.BatchKey, IsJSON: dialect != database.Postgres}
	if !batch.given() || q.Result == "none" || text.KeysArgs == nil {
		return false
	}
	err := text.Check()
	if err != nil {
		batch.warnf("has no effect, since one key's rows could depend on the others: %v", err)
	}
	return err != nil
}

func readSQLBatch(n node, q *SQL) {
	if !n.given() {
		return
	}
	o := n.object()
	defer o.close()
	key := o.field("key")
	if q.Result != "none" {
		key.required()
	}
	q.BatchKey, q.BatchSize = key.nonEmpty(), readBatchSize(o)
}

func readBatchSize(batch *object) int {
	const usual = 500
	field := batch.field("size")
	size := positive(field, node.count)
	if size > handlers.MaxBatchSize {
		field.faultf("is over the limit of %d", handlers.MaxBatchSize)
	}
	return cmp.Or(size, usual)
}

// readSettings returns them as they are written, and their holes.
func readSettings(n node, q *SQL, fillable []string) (written, holes []string) {
	for _, setting := range n.entries() {
		source, names := setting.template(fillable)
		if q.Follow && len(names) > 0 && database.DecidesNames(setting.name) {
			setting.faultf("depends on the key, so each key could read other tables; that cannot be followed")
		}
		if q.Settings == nil {
			q.Settings = map[string]Secret{}
		}
		q.Settings[setting.name] = Secret(source)
		written, holes = append(written, setting.name+"="+setting.written()), append(holes, names...)
	}
	slices.Sort(written)
	return written, holes
}
