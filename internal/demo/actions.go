package demo

// An Action is one thing that can happen in the contest.
type Action struct {
	reason  string   // sent with its invalidations
	affects []string // the aggregates that it can change
	// The statement may use :name and :now. It returns a line of news for each
	// change that it made, and none if it found nothing to do. The limits in the
	// statements keep a contest that runs for days small.
	statement string
}

var everything = []string{userLeaderboard, userTimeline, teamLeaderboard, teamTimeline}

var begin = Action{"begin", everything, `select 'the contest has begun'`}

// SignUp adds a player, who has no team yet.
var SignUp = Action{"sign_up", []string{userLeaderboard}, `
	insert or ignore into players (name)
	select :name where (select count(*) from players) < 400
	returning name || ' signed up'`}

var rename = Action{"rename", []string{userLeaderboard, userTimeline}, `
	update or ignore players set name = :name
	where id = (select id from players order by random() limit 1)
	returning 'a player is now called ' || name`}

// FormTeam adds a team, which is on no board until a player joins it.
var FormTeam = Action{"form_team", []string{teamLeaderboard}, `
	insert or ignore into teams (name)
	select :name where (select count(*) from teams) < 90
	returning 'team ' || name || ' was formed'`}

// JoinTeam moves a player to the smallest team. Those with no team go first.
var JoinTeam = Action{"join_team", []string{userLeaderboard, teamLeaderboard, teamTimeline}, `
	update players set team_id = (
		select t.id from teams t left join players p on p.team_id = t.id
		group by t.id order by count(p.id), random() limit 1)
	where id = (select id from players order by team_id is not null, random() limit 1)
		and exists (select 1 from teams)
	returning name || ' joined ' || (select t.name from teams t where t.id = team_id)`}

var changeTeam = Action{"change_team", JoinTeam.affects, `
	update players set team_id = (select id from teams where id != players.team_id order by random() limit 1)
	where id = (select id from players where team_id is not null order by random() limit 1)
		and (select count(*) from teams) > 1
	returning name || ' moved to ' || (select t.name from teams t where t.id = team_id)`}

var ban = Action{"ban", everything, `
	update players set banned = true
	where id = (select id from players where not banned order by random() limit 1)
		and (select count(*) from players where banned) < 10
	returning name || ' was banned'`}

var unban = Action{"unban", everything, `
	update players set banned = false
	where id = (select id from players where banned order by random() limit 1)
	returning name || ' was unbanned'`}

// A challenge that nobody has solved is on no board, but an app need not know
// that: a rebuild that changes nothing notifies nobody.
var addChallenge = Action{"add_challenge", everything, `
	insert into challenges (name) values (:name)
	returning 'challenge ' || name || ' was added'`}

var editChallenge = Action{"edit_challenge", everything, `
	update challenges set points = 300 + (points - 200) % 500
	where id = (select id from challenges order by random() limit 1)
	returning name || ' now starts at ' || points || ' points'`}

// removeChallenge removes the oldest, with its solves, once there are too many.
var removeChallenge = Action{"remove_challenge", everything, `
	delete from challenges
	where id = (select min(id) from challenges) and (select count(*) from challenges) > 30
	returning 'challenge ' || name || ' was removed'`}

const solvedNews = `
	returning (select p.name from players p where p.id = player_id) || ' solved ' ||
		(select c.name from challenges c where c.id = challenge_id)`

// In solve, the remainder gives each player a fixed knack for each challenge,
// so that the best do not all end on the same score.
var solve = Action{"solve", everything, `
	insert into solves (player_id, challenge_id, at)
	select p.id, c.id, :now
	from (select * from players where not banned order by skill * abs(random() % 100) desc
		limit 1 offset abs(random() % 100) * abs(random() % 100) / 40) p, challenges c
	where p.skill * ((p.id * p.id * 31 + p.id * c.id * 17 + c.id * 53) % 101) > c.difficulty * 100
		and not exists (select 1 from solves where player_id = p.id and challenge_id = c.id)
	order by random() limit 1` + solvedNews}

// solveLeaked has everyone solve the newest challenge at once.
var solveLeaked = Action{"solve", everything, `
	insert or ignore into solves (player_id, challenge_id, at)
	select id, (select max(id) from challenges), :now from players where not banned
	order by random()` + solvedNews}
