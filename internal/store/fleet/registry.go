// Package fleet knows who runs what. Each worker and each replica of a feed has a heartbeat. Each
// aggregate and each feed has a record that outlasts them: its definition, or its dependency.
package fleet

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"time"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/lease"
	"github.com/settle/settle/internal/store/script"
)

//go:embed *.lua
var sources embed.FS

var (
	files           = script.Files{sources, lease.Lua}
	heartbeatScript = script.New(files, "heartbeat")
	membersScript   = script.New(files, "members")
	turnScript      = script.New(files, "turn")
)

// A registry holds the heartbeats of one kind of process.
type registry struct {
	name       string
	remembered time.Duration // how long a silent one is
}

var (
	workers = registry{"heartbeats:worker", 15 * time.Minute}
	feeds   = registry{"heartbeats:feed", 30 * time.Second}
)

func (r registry) keys(s *store.Store) (heard, details string) {
	return s.Fleet().Named(r.name + ":heard"), s.Fleet().Named(r.name)
}

func (r registry) beat(ctx context.Context, s *store.Store, member, details string, more ...any) (script.Reply, error) {
	heardKey, detailsKey := r.keys(s)
	keys := []string{heardKey, detailsKey, s.Fleet().Format(), s.Fleet().Named("rejoining"), s.Fleet().Absent()}
	return heartbeatScript.Run(ctx, s.Redis(), keys, append([]any{member, r.remembered.Milliseconds(), details}, more...)...)
}

// Heard says when a process last showed that it is alive.
type Heard struct {
	Seen      time.Time     `json:"-"`
	SilentFor time.Duration `json:"-"`
}

func (h *Heard) heard() *Heard { return h }

// members lists those that were heard within patience, the longest silent first.
func members[T any, P interface {
	*T
	heard() *Heard
}](ctx context.Context, s *store.Store, r registry, patience time.Duration) ([]T, error) {
	heardKey, detailsKey := r.keys(s)
	reply, err := membersScript.Run(ctx, s.Redis(), []string{heardKey, detailsKey}, patience.Milliseconds())
	found := make([]T, len(reply))
	for i := range found {
		member := reply.List()
		*P(&found[i]).heard() = Heard{Seen: state.Time(member.Int()).UTC(), SilentFor: state.Millis(member.Int()).Duration()}
		if err := json.Unmarshal([]byte(member.Text()), &found[i]); err != nil {
			return nil, fmt.Errorf("the list of %s: %w", r.name, err)
		}
	}
	return found, err
}

// TakeTurn takes or renews the named right to a job that one of the fleet should do. It ends by itself.
func TakeTurn(ctx context.Context, s *store.Store, k store.Keys, name, token string, term time.Duration) (isOurs bool, err error) {
	reply, err := turnScript.Run(ctx, s.Redis(), []string{k.Named(name), k.Absent()}, token, int64(state.ToMillis(term)))
	return reply.Bool(), err
}
