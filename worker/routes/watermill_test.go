package routes_test

import (
	"context"
	"encoding/json"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

func TestStockPublisherFeedsEventsAndStockSubscriberReadsRebuilt(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	w, err := worker.New(server.Client(), worker.Options{})
	require.NoError(t, err)
	w.Handle("board", handlers.JSON(func(_ context.Context, req handlers.Request) (string, error) { return req.Key, nil }), worker.Debounce(0))
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, w.Run(t.Context())) })
	t.Cleanup(running.Wait)
	start(t, server.Client(), byID)

	subscriber, err := redisstream.NewSubscriber(redisstream.SubscriberConfig{Client: server.Client(), ConsumerGroup: "app"}, nil)
	require.NoError(t, err)
	defer subscriber.Close()
	rebuilt, err := subscriber.Subscribe(t.Context(), "settle:{board}:rebuilt")
	require.NoError(t, err)
	publisher, err := redisstream.NewPublisher(redisstream.PublisherConfig{Client: server.Client()}, nil)
	require.NoError(t, err)

	for _, c := range []struct{ topic, payload, key string }{
		{"settle:{board}:events", `{"key":9007199254740993,"reason":"solve"}`, "9007199254740993"},
		{"app", `{"id":"routed","reason":"solve"}`, "routed"},
	} {
		require.NoError(t, publisher.Publish(c.topic, message.NewMessage("u", []byte(c.payload))))
		msg := testenv.Receive(t, rebuilt)
		msg.Ack()
		var told event.Notification
		require.NoError(t, json.Unmarshal(msg.Payload, &told))
		require.NotEmpty(t, msg.UUID)
		require.Equal(t, []string{"board", c.key, "solve"}, []string{told.Aggregate, told.Key, told.Reason})
		require.Positive(t, told.Version)
	}
}
