package lookup_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

func TestALookupFindsKeysOrElseAll(t *testing.T) {
	db := testenv.SQLite(t)
	db.MustExec(`create table issues as with recursive n(i) as (select 1 union all select i + 1 from n where i <= $1)
		select cast(i as integer) as id, cast(i % 1000 as integer) as project from n`, lookup.MostKeys)
	db.MustExec("create index by_id on issues (id)")
	finder := lookup.NewFinder(map[string]*database.DB{"main": db.DB})
	find := func(query string, args ...[]string) ([]event.Invalidation, error) {
		return finder.Find(t.Context(), event.Target{Aggregate: "a", Lookup: &event.Lookup{Database: "main", Query: query, Args: []string{"{id}"}}}, args)
	}

	var runs [][]string
	for i := range 250 { // more than one query takes, and each twice
		runs = append(runs, []string{strconv.Itoa(i + 1)}, []string{strconv.Itoa(i + 1)})
	}
	found, err := find("select project from issues where id = $1", runs...)
	require.NoError(t, err)
	require.Len(t, found, 250)
	require.Contains(t, found, event.Invalidation{Aggregate: "a", Key: "250"})

	found, err = find("select id from issues where id > $1", []string{"0"})
	require.NoError(t, err)
	require.Equal(t, []event.Invalidation{{Aggregate: "a", All: true}}, found)

	_, err = find("select nothing from issues where id = $1", []string{"1"})
	require.ErrorContains(t, err, "nothing")
}
