package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/settle/settle/internal/store/script"
)

// A roll lists members that say from time to time that they are alive: workers, or feeds.
var (
	rollReadScript   = newScript[rollArgs, rollMembers]("roll_read")
	rollReportScript = newScript[rollArgs, script.None]("roll_report")
)

type (
	rollArgs struct {
		Patience Millis `lua:"patience"`
		Member   string `lua:"member,optional"`
		Details  string `lua:"details,optional"`
	}
	rollMembers struct {
		Now     Stamp `lua:"now"`
		Members []struct {
			Heard   Stamp  `lua:"heard"`
			Details string `lua:"details"`
		} `lua:"members"`
	}
)

func (s *Store) reportToRoll(ctx context.Context, name string, patience time.Duration, member, details string) error {
	args := rollArgs{Patience: ToMillis(patience), Member: member, Details: details}
	_, err := rollReportScript.With(s.fleet().roll(name), args).Run(ctx, s.rdb)
	return err
}

func readRoll[T any](ctx context.Context, s *Store, name string, patience time.Duration, stamp func(member *T, heard time.Time, silence time.Duration)) ([]T, error) {
	roll, err := rollReadScript.With(s.fleet().roll(name), rollArgs{Patience: ToMillis(patience)}).Run(ctx, s.rdb)
	if err != nil {
		return nil, err
	}
	members := make([]T, len(roll.Members))
	for i, member := range roll.Members {
		if err := json.Unmarshal([]byte(member.Details), &members[i]); err != nil {
			return nil, fmt.Errorf("the list of %s: %w", name, err)
		}
		stamp(&members[i], member.Heard.Time(), Millis(roll.Now-member.Heard).Duration())
	}
	return members, nil
}
