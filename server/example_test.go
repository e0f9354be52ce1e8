package server_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/embedded"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
)

// An app mounts the API under a path of its own, and lets each user read their own inbox.
func Example() {
	rdb, stop := startInboxWorker()
	defer stop()

	srv, err := server.New(rdb, server.Options{
		Authorize: func(r *http.Request, access server.Access) bool {
			user := r.Header.Get("X-User") // a real app asks its session
			return user != "" && access == server.Access{Action: server.Read, Aggregate: "inbox", Key: user}
		},
	})
	if err != nil {
		log.Panic(err)
	}
	defer srv.Close()
	mux := http.NewServeMux()
	mux.Handle("/settle/", http.StripPrefix("/settle", srv))

	for _, user := range []string{"ann", "bob"} {
		request, response := httptest.NewRequest(http.MethodGet, "/settle/v1/values/inbox/ann", nil), httptest.NewRecorder()
		request.Header.Set("X-User", user)
		mux.ServeHTTP(response, request)
		fmt.Println(user, response.Code, response.Body)
	}
	// Output:
	// ann 200 {"unread":3}
	// bob 403 {"type":"urn:settle:forbidden","title":"Not allowed","status":403,"detail":"this is not allowed"}
}

// startInboxWorker runs a worker on an in-memory Redis.
func startInboxWorker() (rdb *redis.Client, stop func()) {
	memory, err := embedded.Listen("127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	rdb = redis.NewClient(&redis.Options{Addr: memory.Addr()})
	w, err := worker.New(rdb, worker.Options{})
	if err != nil {
		log.Panic(err)
	}
	w.Handle("inbox", handlers.JSON(func(context.Context, handlers.Request) (map[string]int, error) {
		return map[string]int{"unread": 3}, nil
	}))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(ctx) })
	if _, err := client.New(rdb).Get(ctx, "inbox", "ann"); err != nil { // waits for the worker to start
		log.Panic(err)
	}
	return rdb, func() {
		cancel()
		running.Wait()
		_ = rdb.Close()
		memory.Close()
	}
}
