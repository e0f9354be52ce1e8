package routes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"
)

const (
	// channelInFlight bounds the messages being passed on. More wait in Redis's output buffer.
	channelInFlight = 8
	pingInterval    = 5 * time.Second
)

// Channel is a Redis Pub/Sub channel, for an app that still uses PUBLISH.
//
// It is not durable: what is published while no replica is subscribed is lost, so the first to
// return invalidates all keys of the targets. Every replica gets every message, and the debounce folds the copies.
func Channel(name string) Source {
	return Source{kind: "channel", topic: name, open: openChannel, catchUp: catchUpChannel}
}

func openChannel(ctx context.Context, r *route, broken func(error)) (subscription, error) {
	pubsub := r.client.Redis().Subscribe(ctx, r.source.topic)
	context.AfterFunc(ctx, func() { _ = pubsub.Close() }) // nothing else ends a read
	if _, err := pubsub.ReceiveTimeout(ctx, pingInterval); err != nil {
		return subscription{}, err
	}

	l := &listener{pubsub: pubsub, pongs: make(chan string, 1), isUnbroken: make(chan struct{}), ended: ctx.Done()}
	r.listener.Store(l)
	messages := make(chan *message.Message)
	var reader sync.WaitGroup
	reader.Go(func() {
		defer close(messages)
		// What was received is passed on first, as nobody will send it again.
		broken(fmt.Errorf("reading: %w", l.forward(ctx, messages)))
	})
	reader.Go(func() { r.closeGap(ctx, l) })
	return subscription{[]<-chan *message.Message{messages}, reader.Wait}, nil
}

// forward sends what is published to messages, until reading fails and all that it sent is handled.
func (l *listener) forward(ctx context.Context, messages chan<- *message.Message) error {
	var inFlight sync.WaitGroup
	defer inFlight.Wait()
	permits := make(chan struct{}, channelInFlight)
	for {
		payload, err := receive(ctx, l.pubsub, func(ping string) {
			inFlight.Wait()
			l.answer(ping)
		})
		if err != nil {
			return err
		}
		permits <- struct{}{}
		msg := message.NewMessage("", []byte(payload))
		messages <- msg // the Router reads until the channel is closed
		inFlight.Go(func() {
			select {
			case <-msg.Acked():
			case <-msg.Nacked():
			}
			<-permits
		})
	}
}

// receive returns the next payload. It pings a quiet connection, to tell it from a dead one.
func receive(ctx context.Context, pubsub *redis.PubSub, onPong func(ping string)) (string, error) {
	for pinged := false; ; {
		reply, err := pubsub.ReceiveTimeout(ctx, pingInterval)
		if published, ok := reply.(*redis.Message); ok {
			return published.Payload, nil
		}
		if pong, ok := reply.(*redis.Pong); ok {
			onPong(pong.Payload)
		}
		pinged = !pinged && errors.Is(err, os.ErrDeadlineExceeded)
		if pinged {
			err = pubsub.Ping(ctx)
		}
		if err != nil {
			return "", err
		}
	}
}
