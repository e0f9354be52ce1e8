package store

import (
	"context"
	"time"

	"github.com/settle/settle/internal/store/script"
)

var spellingsScript = newScript[spellingsArgs, script.None]("spellings")

type spellingsArgs struct {
	Spellings string `lua:"spellings"`
	Patience  Millis `lua:"patience"`
	Life      Millis `lua:"life,text"`
}

// ShareSpellings gives a text to every later Rebuild of the aggregate. If that is news to keys
// which were built without it, it invalidates them all. Call it again every few seconds.
//
// A text stands beside other relays' for a minute after its last call, and alone for an hour.
func (s *Store) ShareSpellings(ctx context.Context, aggregate, spellings string) error {
	args := spellingsArgs{Spellings: spellings, Patience: ToMillis(time.Minute), Life: ToMillis(time.Hour)}
	_, err := spellingsScript.With(s.keys(aggregate).script(), args).Run(ctx, s.rdb)
	return err
}
