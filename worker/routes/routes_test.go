package routes_test

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker/routes"
)

// scripted is a Subscriber that fails, then ends after one message, then lasts.
type scripted struct {
	t     *testing.T
	calls int
}

func (s *scripted) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if s.calls++; s.calls == 1 {
		return nil, errors.New("broker down")
	}
	messages, call := make(chan *message.Message), s.calls
	go func() {
		defer close(messages)
		msg := message.NewMessage("u", []byte(`{"id":"`+topic+strconv.Itoa(call)+`"}`))
		messages <- msg
		select {
		case <-msg.Acked():
		case <-msg.Nacked():
		}
		if call > 2 {
			<-ctx.Done()
		}
	}()
	return messages, nil
}

func (s *scripted) Close() error {
	s.t.Error("the caller's subscriber was closed")
	return nil
}

func TestAnySubscriberIsSubscribedAgainAndNeverClosed(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	r := start(t, rdb, routes.Route{Source: routes.Topic(&scripted{t: t}, "call"), Invalidate: toBoard("{id}")})
	awaitKeys(t, rdb, "board", "call2", "call3")
	require.Equal(t, 1, r.logged("broker down"))
}

func TestChannelRouteResumesAfterARestart(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	rdb := server.Client()
	start(t, server.Client(), routes.Route{Source: routes.Channel("app"), Invalidate: toBoard("{id}")})
	for range 2 {
		testenv.Until(t, "the route listens", func() bool { return rdb.PubSubNumSub(t.Context(), "app").Val()["app"] == 1 })
		require.NoError(t, rdb.Publish(t.Context(), "app", "not JSON").Err())
		var ids []string
		for i := range 100 {
			ids = append(ids, strconv.Itoa(i))
			require.NoError(t, rdb.Publish(t.Context(), "app", `{"id":`+ids[i]+`}`).Err())
		}
		awaitKeys(t, rdb, "board", ids...)
		testenv.Until(t, "the bad one is rejected", func() bool { return len(rejections(t, rdb, "board")) == 1 })
		server.Kill()
		server.Start()
	}
}

func TestBadRouteIsRefusedWithAllItsFaults(t *testing.T) {
	router := routes.New(client.New(testenv.Embedded(t)), routes.Options{})
	err := router.Add(routes.Route{Name: "bad", Source: routes.Stream(""), When: map[string][]string{"reason": nil}, Invalidate: toBoard("{id")})
	for _, want := range []string{`route "bad"`, "no source", `no value for "reason"`, "opens no name"} {
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, router.Add(routes.Route{Source: routes.Channel("app")}), "invalidates nothing")
	require.NoError(t, router.Add(byID))
	require.ErrorContains(t, router.Add(byID), "given twice")
}

func TestRouterWithNoRouteStopsWithItsContext(t *testing.T) {
	router := routes.New(client.New(testenv.Embedded(t)), routes.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.NoError(t, router.Run(ctx))
	require.ErrorContains(t, router.Run(ctx), "twice")
	require.ErrorContains(t, router.Add(byID), "after Run")
}
