package demo

import _ "embed" // for the queries

// The four aggregates. None has keys.
const (
	userLeaderboard = "user_leaderboard"
	userTimeline    = "user_timeline"
	teamLeaderboard = "team_leaderboard"
	teamTimeline    = "team_timeline"
)

var (
	//go:embed sql/users.sql
	usersSQL string
	//go:embed sql/teams.sql
	teamsSQL string
	//go:embed sql/standings.sql
	standingsSQL string
	//go:embed sql/leaderboard.sql
	leaderboardSQL string
	//go:embed sql/timeline.sql
	timelineSQL string
)

type aggregate struct{ name, query string }

var aggregates = []aggregate{
	{userLeaderboard, usersSQL + standingsSQL + leaderboardSQL},
	{userTimeline, usersSQL + standingsSQL + timelineSQL},
	{teamLeaderboard, teamsSQL + standingsSQL + leaderboardSQL},
	{teamTimeline, teamsSQL + standingsSQL + timelineSQL},
}

// A standing is the part of a leaderboard's row that the terminal shows.
type standing struct {
	Rank   int    `json:"rank"`
	Name   string `json:"name"`
	Score  int    `json:"score"`
	Firsts int    `json:"firsts"` // challenges that it solved before anyone else
}
