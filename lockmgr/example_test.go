package lockmgr_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/lockmgr"
)

// connect stands in for a client of your own Redis.
func connect() (rdb *redis.Client, stop func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr()})
	return rdb, func() {
		_ = rdb.Close()
		server.Close()
	}
}

func ExampleManager_Do() {
	ctx := context.Background()
	rdb, stop := connect()
	defer stop()

	locks := lockmgr.New(rdb)
	err := locks.Do(ctx, "user:42", func(ctx context.Context, fence int64) error {
		fmt.Println("alone with user 42") // begin and commit the transaction here, with ctx
		return nil
	}, lockmgr.Wait(5*time.Second))
	if errors.Is(err, lockmgr.ErrBusy) {
		fmt.Println("try again later")
	}
	// Output: alone with user 42
}

func ExampleOnEvent() {
	ctx := context.Background()
	rdb, stop := connect()
	defer stop()

	locks := lockmgr.New(rdb, lockmgr.OnEvent(func(e lockmgr.Event) {
		fmt.Println(e.Name, e.Contended, e.Err) // e.Waited and e.Held suit a histogram
	}))

	lock, err := locks.Acquire(ctx, "report")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer lock.Release(ctx) //nolint:errcheck // the hook gets the error
	_, _ = locks.Acquire(ctx, "report")
	// Output:
	// report true lock "report": the lock is busy
	// report false <nil>
}

func ExampleManager_Middleware() {
	rdb, stop := connect()
	defer stop()
	locks, mux := lockmgr.New(rdb), http.NewServeMux()
	signUp := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(http.StatusCreated) })

	perUser := locks.Middleware(func(r *http.Request) string { return "user:" + r.PathValue("id") })
	mux.Handle("POST /users/{id}", perUser(signUp))

	post := func() {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/users/42", nil))
		fmt.Println(response.Code)
	}
	post()
	_ = locks.Do(context.Background(), "user:42", func(context.Context, int64) error {
		post()
		return nil
	})
	// Output:
	// 201
	// 409
}
