package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
)

// polls keeps each poll's votes in a Redis list, which stands in for a database.
type polls struct {
	rdb    *redis.Client
	settle *client.Client
}

// count is the expensive part. It runs once for a burst of votes, on one replica.
func (p *polls) count(ctx context.Context, req handlers.Request) (map[string]int, error) {
	votes, err := p.rdb.LRange(ctx, "votes:"+req.Key, 0, -1).Result()
	if err != nil {
		return nil, err
	}
	if len(votes) == 0 {
		return nil, handlers.ErrAbsent
	}
	totals := map[string]int{}
	for _, choice := range votes {
		totals[choice]++
	}
	return totals, nil
}

func (p *polls) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /polls/{poll}/{choice}", p.vote)
	mux.HandleFunc("GET /polls/{poll}", p.results)
	return http.TimeoutHandler(mux, 10*time.Second, "try again later")
}

// vote writes first and invalidates second. It answers with the receipt.
func (p *polls) vote(w http.ResponseWriter, r *http.Request) {
	poll := r.PathValue("poll")
	if err := p.rdb.RPush(r.Context(), "votes:"+poll, r.PathValue("choice")).Err(); err != nil {
		fail(w, err)
		return
	}
	receipt, err := p.settle.Invalidate(r.Context(), "results", poll)
	if err != nil {
		fail(w, err)
		return
	}
	fmt.Fprint(w, receipt)
}

// results answers at once with what is stored or, given a receipt, waits until that vote is counted.
func (p *polls) results(w http.ResponseWriter, r *http.Request) {
	value, err := p.settle.Get(r.Context(), "results", r.PathValue("poll"), client.After(event.Receipt(r.FormValue("after"))))
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", value.ContentType)
	_, _ = w.Write(value.Data)
}

func fail(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, client.ErrAbsent):
		http.Error(w, "nobody has voted", http.StatusNotFound)
	case errors.Is(err, event.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		log.Printf("request failed: %q", err)
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	}
}
