package handlers_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	_ "modernc.org/sqlite"

	"github.com/settle/settle/handlers"
)

func ExampleJSON() {
	type Team struct {
		Name string `json:"name"`
	}
	teams := map[string]Team{"42": {Name: "Red"}}

	handler := handlers.JSON(func(_ context.Context, req handlers.Request) (Team, error) {
		team, ok := teams[req.Key]
		if !ok {
			return Team{}, handlers.ErrAbsent
		}
		return team, nil
	})

	// A worker makes this call: w.Handle("team", handler).
	result, err := handler.Rebuild(context.Background(), handlers.Request{Key: "42"})
	fmt.Println(string(result.Data), err)
	// Output: {"name":"Red"} <nil>
}

func ExampleSQL() {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	_, err = db.Exec(`create table solves (contest_id int, name text, points int);
		insert into solves values (42, 'ada', 100), (42, 'lin', 300), (42, 'ada', 50), (7, 'bo', 900)`)
	if err != nil {
		log.Fatal(err)
	}

	leaderboard, err := handlers.SQL(db, handlers.Query{
		Text: "select name, sum(points) as score from solves where contest_id = $1 group by 1 order by 2 desc, 1",
		Args: []string{"{key}"},
	})
	if err != nil {
		log.Fatal(err)
	}

	result, err := leaderboard.Rebuild(context.Background(), handlers.Request{Key: "42"})
	fmt.Println(string(result.Data), err)
	// Output: [{"name":"lin","score":300},{"name":"ada","score":150}] <nil>
}

func ExampleHTTP() {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s at fence %s", r.RequestURI, r.Header.Get("Settle-Fence"))
	}))

	report, err := handlers.HTTP(handlers.Endpoint{URL: app.URL + "/reports/{key}"})
	if err != nil {
		log.Fatal(err)
	}
	defer app.Close()

	result, err := report.Rebuild(context.Background(), handlers.Request{Key: "2026/Q1 & Q2", Fence: 17})
	fmt.Println(string(result.Data), err)
	// Output: /reports/2026%2FQ1%20%26%20Q2 at fence 17 <nil>
}
