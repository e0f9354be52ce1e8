package sqltext_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/settle/settle/internal/database/sqltext"
)

func check(query string) error {
	return sqltext.Batch{Query: query, KeysArgs: []int{1}, KeyColumn: "c", IsJSON: strings.Contains(query, "json_")}.Check()
}

var keptApart = []string{
	"select c, p from s where c = any($1) order by p desc; -- limit 3",
	`SELECT s."C", sum(p) FROM app.s WHERE p > 0 AND (s.c = ANY ($1::bigint[])) GROUP BY 1 HAVING count(*) > 1`,
	"select * from s where c::text = any($1) and (p = 1 or p is distinct from 2)",
	"select id as c, 'limit' from s where id = any(cast($1 as int[])) and p between 1 and 2 group by c",
	"select lower(name) c, count(*) from s where lower(name) = any($1) group by lower(name)",
	"select b.c, a.p from a join b on b.c = a.c where a.c = any($1)",
	"select c, (select p from t where t.c = s.c order by 1 limit 1), (select max(p) from t) from s where c = any($1)",
	"select * from (select c, p, row_number() over (partition by c order by p) r from s where c = any($1)) x where r <= 3",
	"select c, r from (select c, rank() over (order by p) r from s) x where c = any($1)",
	"select c, sum(p) over w, rank() over (w order by p) from s where c = any($1) window w as (partition by c)",
	"select distinct on (c) c, p from s where c = any($1) order by c, p",
	"select k.c, x.p from unnest($1::int[]) as k (c) left join lateral (select p from s where s.c = k.c order by p limit 3) x on true",
	"select x.* from unnest($1::int[]) k cross join lateral (select c, p from s where c = k order by p limit 3) x",
	"select k as c, count(s.p) from unnest($1::int[]) k left join s on s.c = k group by k",
	`with spent as (select c, sum(p) as spent from s where c = any($1) group by c), seen (id, n) as (select c, count(*) from t where c = any($1) group by 1)
		select c, spent, n from spent left join seen on seen.id = spent.c`,
	"with a as (select c from s where c = any($1)), b as (select c from t where c = any($1)) select c from a join b using (c)",
	"select c from s where c = any($1) union all (select id from t where id in (select unnest($1))) order by 1",
	"with keys as (select unnest($1::int[]) as c) select c, p from keys join s using (c)",
	"select c, row_number() over (partition by c order by p) as rownum, make_interval(days := p) from s where c = any($1)",
	"select org || '/' || s.id as c, sum(p) from s where org || '/' || s.id = any($1) group by org, s.id",
	"select at::date c, count(*) from s where at::date = any($1) group by at::date",
	"select c from s where c = any($1) except select c from banned",
	"select c, max(p, 0) from s where c in (select value from json_each($1))",
	"select c, sum(p) from s where c in (select value from json_each($1)) group by c",
	"select s.c, s.p from json_each(?) k join s on s.c = k.value",
	"select c from s where c in (select k from json_table(?, '$[*]' columns (k int path '$')) as asked) # limit",
	"select `c` from json_table(?, '$[*]' columns (k int path '$')) asked join s on c = asked.k",
	"select c from s where json_contains(?, json_quote(cast(c as char)))",
}

func TestABatchThatKeepsItsKeysApartPasses(t *testing.T) {
	for _, query := range keptApart {
		assert.NoError(t, check(query), query)
	}
}

func TestWhatLetsOneKeysRowsDependOnAnothersIsNamed(t *testing.T) {
	for query, name := range map[string]string{
		"select c, p from s where c = any($1) order by p limit 3":                                                       "LIMIT",
		"select c from s where c = any($1) order by p fetch first 3 rows only":                                          "FETCH",
		"select * from (select c from s where c = any($1) offset 1) x":                                                  "OFFSET",
		"with x as (select c from s where c = any($1)) (select c from x) limit 1":                                       "LIMIT",
		"select c, rank() over (order by p) from s where c = any($1)":                                                   "window",
		"select c, p / sum(p) over () from s where c = any($1)":                                                         "window",
		"select c, sum(p) over w from s where c = any($1) window w as (partition by p)":                                 "window",
		"select c, sum(p) over w from s where c = any($1) window w as ()":                                               "window",
		"select k c, count(*) over (partition by s.id) from unnest($1) k left join s on s.id = k":                       "window",
		"select c, @n := @n + 1 from s where json_contains(?, c)":                                                       "window",
		"select distinct on (p) c, p from s where c = any($1)":                                                          "DISTINCT ON",
		"select c, sum(p) from s where c in (select value from json_each($1))":                                          "GROUP BY",
		"select c, sum(p) from s where c in (select value from json_each($1)) group by p":                               "GROUP BY",
		"select c, sum(p) from s where c = any($1) group by rollup (c)":                                                 "GROUP BY",
		"select min(id) c from s where id = any($1) group by id":                                                        "batch.key",
		"select friend c, count(*) from s where id = any($1) group by id, friend":                                       "batch.key",
		"select b.c from a join b on b.c = a.c or b.p = 1 where a.c = any($1)":                                          "batch.key",
		"select c, p from s where c = any($1) union select p, c from s where c = any($1)":                               "batch.key",
		"select x.* from unnest($1) k (c), lateral (select c from s where p = k.c) x":                                   "batch.key",
		"select c, p / (select sum(p) from s where c = any($1)) from s where c = any($1)":                               "more than choosing",
		"with x as (select c, p from s where c = any($1)) select c from x where p = (select max(p) from x)":             "more than choosing",
		"select c, cardinality($1) from s where c = any($1)":                                                            "more than choosing",
		"select c from s where c = any($1) or p = any($1)":                                                              "more than choosing",
		"select c from s where p = 1 or p = 2 and c = any($1)":                                                          "more than choosing",
		"select c from s where not c = any($1)":                                                                         "more than choosing",
		"select c, n from unnest($1) with ordinality k (c, n)":                                                          "more than choosing",
		"select k.value c, k.key from json_each($1) k":                                                                  "more than choosing",
		"select c from s where c = any($1) and p = any($1)":                                                             "twice",
		"with x as (select c, p from s where c = any($1)) select a.c from x a join x b on a.p < b.p":                    "twice",
		"with x as (select c, p from s where c = any($1)) select a.c from x a left join x b using (p)":                  "twice",
		"select c from s full join unnest($1) k on k = c":                                                               "FULL JOIN",
		"with recursive x as (select c from s where c = any($1) union select p from s, x) table x":                      "recursion",
		"select * from top_three($1)":                                                                                   "more than choosing",
		"select at c, sum(p) over (partition by at::date) from s where at = any($1)":                                    "window",
		"select org || id c, sum(p) from s where org || id in (select value from json_each($1)) group by org":           "GROUP BY",
		"select id c, sum(p) from s where id in (select value from json_each($1)) group by c":                           "GROUP BY",
		"with t as (select sum(p) from x), x as (select c, p from s, json_each($1) where c = value) select * from x, t": "recursion",
		"with x as (select c, p from s where c = any($1)) select c from x except select p from x":                       "batch.key",
		"select value c, key from json_each($1)":                                                                        "more than choosing",
		"call top_three($1)":                                                                                            "no plain SELECT",
	} {
		assert.ErrorContains(t, check(query), name, query)
	}
}

func TestNoPieceOfAQueryBreaksItsReaders(t *testing.T) {
	for _, query := range keptApart {
		words := strings.Fields(query)
		for i := range words {
			for _, piece := range []string{strings.Join(words[:i], " "), strings.Join(words[i:], " "), strings.Replace(query, words[i], "", 1)} {
				assert.NotPanics(t, func() {
					_ = check(piece)
					sqltext.ParseSQLite(piece).WithNumbers(nil)
				}, piece)
			}
		}
	}
}
