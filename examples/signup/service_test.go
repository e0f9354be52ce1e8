package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/lockmgr"
)

const requests = 100

// replicas returns two instances of the app on one database and one Redis.
func replicas(t *testing.T, verify func(context.Context) error) (apps [2]*service, db *testenv.Database) {
	t.Helper()
	db = testenv.Postgres(t)
	db.SetMaxOpenConns(requests)
	db.MustExec(schema)
	redis := testenv.StartRedis(t)
	for i := range apps {
		apps[i] = &service{db: db.DB.DB, locks: lockmgr.New(redis.Client()), verify: verify}
	}
	return apps, db
}

// meeting holds each sign-up between its look and its insert until all of them
// are there, or for patience. It reports whether they met.
func meeting(patience time.Duration) (verify func(context.Context) error, met func() bool) {
	var inside atomic.Int32
	all, open := context.WithCancel(context.Background())
	return func(context.Context) error {
		defer inside.Add(-1)
		if inside.Add(1) == requests {
			open()
		}
		select {
		case <-all.Done():
		case <-time.After(patience):
		}
		return nil
	}, func() bool { return all.Err() != nil }
}

func signUpAtOnce(apps [2]*service, id func(i int) string) (statuses map[int]int) {
	var (
		all   sync.WaitGroup
		codes [requests]int
	)
	for i := range requests {
		all.Go(func() {
			response := httptest.NewRecorder()
			apps[i%2].routes().ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/accounts/"+id(i), nil))
			codes[i] = response.Code
		})
	}
	all.Wait()
	statuses = map[int]int{}
	for _, code := range codes {
		statuses[code]++
	}
	return statuses
}

func TestConcurrentSignUpsWithOneIDMakeOneRow(t *testing.T) {
	verify, _ := meeting(500 * time.Millisecond)
	apps, db := replicas(t, verify)
	statuses := signUpAtOnce(apps, func(int) string { return "ada" })
	require.Equal(t, map[int]int{http.StatusCreated: 1, http.StatusConflict: requests - 1}, statuses)
	require.Equal(t, 1, db.Int("select count(*) from accounts"))
}

func TestSignUpsWithDifferentIDsRunInParallel(t *testing.T) {
	verify, met := meeting(testenv.Patience)
	apps, db := replicas(t, verify)
	require.Equal(t, map[int]int{http.StatusCreated: requests}, signUpAtOnce(apps, strconv.Itoa))
	require.True(t, met(), "all held their locks at the same moment")
	require.Equal(t, requests, db.Int("select count(distinct id) from accounts"))
}

func TestWithoutTheLockOneIDMakesDuplicates(t *testing.T) {
	verify, _ := meeting(testenv.Patience)
	apps, db := replicas(t, verify)
	var all sync.WaitGroup
	for i := range requests {
		all.Go(func() { assert.NoError(t, apps[i%2].register(t.Context(), "ada")) })
	}
	all.Wait()
	require.Equal(t, requests, db.Int("select count(*) from accounts"))
}
