package routes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rs/zerolog"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
)

const (
	retryInterval  = 500 * time.Millisecond
	reportInterval = fleet.ReportEvery
	leaveTimeout   = time.Second
)

// A route is a checked Route, and its state while it runs.
type route struct {
	name       string
	source     Source
	when       []condition
	targets    []template.Target
	client     *client.Client
	store      *store.Store
	sender     *delivery.Sender
	finder     event.Finder
	answerer   proof.Answerer
	aggregates []string      // of its targets, each once
	shared     *sharedSource // nil if no replica with another definition would take its messages
	log        zerolog.Logger
	consumer   string // this process's name in a stream's consumer group
	oldRows    oldRows
	listener   atomic.Pointer[listener] // of a channel, while it is subscribed

	mu         sync.Mutex
	readErr    error // why there is no subscription
	sendErr    error // why the last message could not be passed on
	lookupErr  error // of the last lookup
	stalled    bool  // as last logged
	rejections int   // not yet logged
}

// supervise keeps the route subscribed until ctx ends.
func (r *route) supervise(ctx context.Context) {
	r.consumer = newConsumerName()
	for ctx.Err() == nil {
		if err := r.subscribe(ctx); ctx.Err() == nil {
			r.note(&r.readErr, err)
			wake.Sleep(ctx, retryInterval)
		}
	}
	if r.source.leave != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer cancel()
		if err := r.source.leave(ctx, r); err != nil {
			r.log.Debug().Err(err).Msg("consumer left in its group")
		}
	}
}

// subscribe runs one subscription on a new Router, since a Router runs only
// once, and returns why it ended.
func (r *route) subscribe(ctx context.Context) error {
	// Before it takes a message that a replica with other targets would need.
	if err := r.rewire(ctx); store.IsOutage(err) && !r.store.Sharded() {
		return fmt.Errorf("subscribing: %w", err)
	}
	ctx, end := context.WithCancelCause(ctx)
	sub, err := r.source.open(ctx, r, end)
	if sub.release != nil {
		defer sub.release()
	}
	defer end(nil)
	if err != nil {
		return fmt.Errorf("subscribing: %w", err)
	}
	r.note(&r.readErr, nil)

	router := message.NewDefaultRouter(watermillLog{r.log})
	for i, messages := range sub.channels {
		router.AddConsumerHandler(strconv.Itoa(i), r.source.topic, subscribed(messages), func(msg *message.Message) error {
			return r.handle(ctx, msg)
		})
	}
	return cmp.Or(router.Run(ctx), context.Cause(ctx), errors.New("the subscription ended"))
}

// note records the outcome of reading or of sending. It logs the start of an
// outage; reportLag logs its end, so a flapping fault cannot flood the log.
func (r *route) note(last *error, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*last = err
	if err != nil && !r.stalled {
		r.stalled = true
		r.log.Error().Err(err).Msg("route stalled; retrying")
	}
}

// reportLag tells the fleet how the route is doing until ctx ends.
func (r *route) reportLag(ctx context.Context) {
	reporter := fleet.NewReporter(r.store)
	for range wake.Every(ctx, reportInterval) {
		feed := fleet.Feed{Kind: fleet.RouteDependency, Name: r.name, Warnings: r.oldRows.warnings()}
		var err error
		if r.source.measure != nil {
			err = r.source.measure(ctx, r, &feed)
			feed.Unmeasured = err != nil
		}
		if err = cmp.Or(r.review(), r.sender.Err(), err, r.answerer.Err()); err != nil {
			feed.Error = err.Error()
		}
		if err := r.rewire(ctx); err != nil {
			r.log.Debug().Err(err).Msg("route not compared with other replicas'")
		}
		if err := reporter.Report(ctx, feed); err != nil {
			r.log.Debug().Err(err).Msg("route lag not reported")
		}
	}
}

// review logs what has happened since it last ran, and returns the present fault.
func (r *route) review() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := cmp.Or(r.readErr, r.sendErr, r.lookupErr)
	if r.stalled && err == nil {
		r.stalled = false
		r.log.Info().Msg("route flows again")
	}
	if r.rejections > 0 {
		r.log.Warn().Int("rejected", r.rejections).Msg("route rejected messages; see `settle rejected`")
		r.rejections = 0
	}
	return err
}
