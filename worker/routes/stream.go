package routes

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/settle/settle/internal/base/wire"
)

const (
	// A subscription hands over one message and waits for its Ack, so several run at once.
	streamReaders = 4
	// After this long, a message that another consumer has not acknowledged is taken over.
	takeoverAfter = 2 * time.Second
)

// Stream is a Redis stream of Watermill messages, plain entries, or both.
//
// Each route reads it from the start in a consumer group of its own, named
// NAMESPACE:ROUTE, which its replicas share. They take over a dead replica's
// messages within seconds. Trimming the stream is left to the app; if
// that takes a message which was never handled, all keys of the targets are invalidated.
func Stream(name string) Source {
	return Source{kind: "stream", topic: name, open: openStream, measure: measureStream, catchUp: catchUpStream, hasEnd: true, leave: leaveStream}
}

func (r *route) group() string { return r.client.Namespace() + ":" + r.name }

func newConsumerName() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s-%d-%s", host, os.Getpid(), strings.ToLower(rand.Text()[:6]))
}

func openStream(ctx context.Context, r *route, broken func(error)) (subscription, error) {
	// Subscribing would make a missing group anew, and hide that it was gone.
	if _, err := r.balance(ctx); err != nil {
		return subscription{}, err
	}
	sub, err := redisstream.NewSubscriber(redisstream.SubscriberConfig{
		Client:                        countingClient{readerClient(r.client.Redis()), r.ledgerKey()},
		Unmarshaller:                  anyEntry{},
		ConsumerGroup:                 r.group(),
		Consumer:                      r.consumer,
		BlockTime:                     2 * time.Second,
		DisableIndefiniteInitialBlock: true,
		NackResendSleep:               time.Millisecond, // handle gives up only as the subscription ends
		MaxIdleTime:                   takeoverAfter,
		ClaimInterval:                 takeoverAfter / 2,
		// Only a new subscription creates the group again after NOGROUP.
		ShouldStopOnReadErrors: func(err error) bool {
			broken(fmt.Errorf("reading: %w", err))
			return true
		},
	}, watermillLog{r.log})
	if err != nil {
		return subscription{}, err
	}
	channels := make([]<-chan *message.Message, streamReaders)
	for i := 0; i < len(channels) && err == nil; i++ {
		channels[i], err = sub.Subscribe(ctx, r.source.topic)
	}
	// Close also closes the client, which is what ends its blocked reads.
	return subscription{channels, func() { _ = sub.Close() }}, err
}

// readerClient returns a client of the same Redis with a pool of its own. In the
// shared pool, a few routes' blocked reads would keep leases from being renewed.
func readerClient(rdb redis.UniversalClient) redis.UniversalClient {
	const poolSize = 3 * streamReaders // each reads, acknowledges and takes over
	// The original client writes to its own, so it cannot be shared. A reader that is cut off subscribes again.
	noHandoffs := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch rdb := rdb.(type) {
	case *redis.Client: // also Sentinel's, whose Dialer finds the master
		options := *rdb.Options()
		options.PoolSize, options.MinIdleConns, options.MaxActiveConns = poolSize, 0, 0
		options.MaintNotificationsConfig, options.PushNotificationProcessor = noHandoffs, nil
		return redis.NewClient(&options)
	case *redis.ClusterClient:
		options := *rdb.Options()
		options.PoolSize, options.MinIdleConns, options.MaxActiveConns = poolSize, 0, 0
		options.MaintNotificationsConfig, options.PushNotificationProcessor = noHandoffs, nil
		return redis.NewClusterClient(&options)
	}
	return borrowed{rdb}
}

// borrowed keeps a Subscriber from closing a client that is not its own.
type borrowed struct{ redis.UniversalClient }

func (borrowed) Close() error { return nil }

// anyEntry reads every entry, since one error would end the subscription.
type anyEntry struct{}

func (anyEntry) Unmarshal(values map[string]any) (*message.Message, error) {
	payload, _ := values[wire.WatermillPayload].(string)
	if uuid, ok := values[wire.WatermillUUID].(string); ok {
		if msg, err := (redisstream.DefaultMarshallerUnmarshaller{}).Unmarshal(values); err == nil {
			return msg, nil
		}
		return message.NewMessage(uuid, []byte(payload)), nil // only the metadata is unreadable
	}
	msg := message.NewMessage("", []byte(payload))
	for name, value := range values {
		msg.Metadata[name], _ = value.(string)
	}
	msg.Metadata[plainEntry] = ""
	return msg, nil
}

func leaveStream(ctx context.Context, r *route) error {
	_, err := leaveScript.Run(ctx, r.client.Redis(), []string{r.source.topic}, r.group(), r.consumer)
	return err
}
