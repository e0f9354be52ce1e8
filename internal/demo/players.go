package demo

import (
	"context"
	"math/rand/v2"
	"time"
)

// A move is an action, done a number of times.
type move struct {
	action Action
	times  int
	name   func() string // nil if the action names nothing
}

var opening = []move{
	{addChallenge, 30, challengeName},
	{FormTeam, 50, teamName},
	{SignUp, 200, playerName},
	{JoinTeam, 180, nil},
}

// Between two bursts of solves come the next few of these, in turn, so that a
// short run has them all.
var interludes = []move{
	{SignUp, 4, playerName},
	{addChallenge, 1, challengeName},
	{ban, 2, nil},
	{FormTeam, 1, teamName},
	{JoinTeam, 4, nil},
	{rename, 2, playerName},
	{editChallenge, 1, nil},
	{changeTeam, 2, nil},
	{unban, 2, nil},
	{removeChallenge, 2, nil},
}

const interludesPerRound = 4

// play simulates the players and the organisers until ctx ends.
func (c *Contest) play(ctx context.Context) error {
	err := c.perform(ctx, opening...)
	for round := 0; err == nil; round++ {
		err = c.playRound(ctx, round)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c *Contest) playRound(ctx context.Context, round int) error {
	for range 5 + rand.N(20) {
		if err := c.perform(ctx, move{solve, 8, nil}); err != nil {
			return err
		}
		sleep(ctx, 15*time.Millisecond)
	}
	for i := range interludesPerRound {
		if err := c.perform(ctx, interludes[(round*interludesPerRound+i)%len(interludes)]); err != nil {
			return err
		}
	}
	sleep(ctx, debounce+rand.N(400*time.Millisecond))
	return nil
}

// Burst adds a challenge whose flag has leaked: every player solves it at once.
func (c *Contest) Burst(ctx context.Context) error {
	return c.perform(ctx, move{addChallenge, 1, challengeName}, move{solveLeaked, 1, nil}, move{removeChallenge, 1, nil})
}

func (c *Contest) perform(ctx context.Context, moves ...move) error {
	for _, m := range moves {
		names := make([]string, m.times)
		if m.name != nil {
			for i := range names {
				names[i] = m.name()
			}
		}
		if err := c.Do(ctx, m.action, names...); err != nil {
			return err
		}
	}
	return nil
}
