package routes

import (
	"context"
	"embed"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/store/script"
)

// A stream's entries are each acknowledged, pending or unread. Redis counts how many it has added, and the ledger how
// many were acknowledged. If the sum falls short, some were trimmed or deleted before anyone had handled them.

//go:embed *.lua
var sources embed.FS

var (
	ackScript     = script.New(script.Files{sources}, "ack")
	balanceScript = script.New(script.Files{sources}, "balance")
	leaveScript   = script.New(script.Files{sources}, "leave")
)

func (r *route) ledgerKey() string { return r.store.Beside(r.source.topic).Named("ledger:" + r.name) }

// A countingClient is a Subscriber's. It counts each acknowledgement in the same step, so a crash cannot throw the count off.
type countingClient struct {
	redis.UniversalClient
	ledger string
}

func (c countingClient) XAck(ctx context.Context, stream, group string, ids ...string) *redis.IntCmd {
	args := []any{group}
	for _, id := range ids {
		args = append(args, id)
	}
	reply, err := ackScript.Run(ctx, c.UniversalClient, []string{stream, c.ledger}, args...)
	return redis.NewIntResult(reply.Int(), err)
}

// balance invalidates all if the ledger shows a loss, which stays there until then. With too many unread entries it cannot count.
func (r *route) balance(ctx context.Context) (isCounted bool, err error) {
	// Elsewhere the targets go back with the stream, and notice that themselves.
	var server string
	if r.store.Sharded() {
		found, err := r.store.ServerOf(ctx, r.source.topic)
		server = found.Replication
		if err != nil {
			return false, err
		}
	}
	for mended := ""; ; {
		reply, err := balanceScript.Run(ctx, r.store.Redis(), []string{r.source.topic, r.ledgerKey()}, r.group(), server, mended)
		isCounted, loss, cause := reply.Bool(), reply.Text(), reply.Text()
		if err != nil || cause == "" {
			return isCounted, err
		}
		if err := r.void(ctx, slices.Compact(slices.Sorted(slices.Values(r.answerer.Dependency.Targets))), cause); err != nil {
			return false, err
		}
		mended = loss
	}
}
