package routes

import (
	"cmp"
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/settle/settle/internal/store/fleet"
)

// A Source is where a route's messages come from.
type Source struct {
	kind, topic string
	// open subscribes until ctx ends. It calls broken if the subscription fails later.
	open func(ctx context.Context, r *route, broken func(error)) (subscription, error)
	// measure, if set, fills in how far behind the route is.
	measure func(ctx context.Context, r *route, feed *fleet.Feed) error
	// catchUp returns once the messages that are there now have been passed on.
	catchUp func(ctx context.Context, r *route) error
	// hasEnd says that catchUp is exact, as a settled read needs.
	hasEnd bool
	// leave, if set, tidies up after the last subscription.
	leave func(ctx context.Context, r *route) error
}

type subscription struct {
	channels []<-chan *message.Message // closed once it has ended
	release  func()                    // if set, waits for that and frees what is left
}

// Topic is a topic of any Watermill subscriber, such as Kafka's or AMQP's.
// The route subscribes again if the subscription ends, and never closes sub.
// Routes on one topic need subscribers that each get every message.
func Topic(sub message.Subscriber, topic string) Source {
	if sub == nil {
		return Source{}
	}
	open := func(ctx context.Context, _ *route, _ func(error)) (subscription, error) {
		messages, err := sub.Subscribe(ctx, topic)
		return subscription{channels: []<-chan *message.Message{messages}}, err
	}
	// A Subscriber does not tell what waits for it. All that is known is that the route is not stalled.
	catchUp := func(_ context.Context, r *route) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		return cmp.Or(r.readErr, r.sendErr)
	}
	return Source{kind: "topic", topic: topic, open: open, catchUp: catchUp}
}

// subscribed hands a Router a subscription that is already open. A Router whose
// own Subscribe fails leaks a goroutine, and one that ends closes its subscriber.
type subscribed <-chan *message.Message

func (s subscribed) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	return s, nil
}

func (subscribed) Close() error { return nil }
