// Command gormapp follows a handler that uses GORM, for test/follow. It is here so that Settle's own module does not need GORM.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/redis/go-redis/v9"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/settle/settle/config"
	"github.com/settle/settle/daemon"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/worker"
)

type team struct {
	ID      int
	Name    string
	Private bool
	Members []member
}

type member struct {
	ID, TeamID int
	Name       string
}

type page struct {
	Name    string   `json:"name"`
	Members []string `json:"members"`
	Badges  []string `json:"badges"`
}

func (team) TableName() string   { return "team" }
func (member) TableName() string { return "member" }

func load(db *gorm.DB, id string) (page, error) {
	var t team
	err := db.Preload("Members", func(db *gorm.DB) *gorm.DB { return db.Order("id") }).First(&t, "id = ?", id).Error
	if errors.Is(err, gorm.ErrRecordNotFound) {
		return page{}, handlers.ErrAbsent
	}
	p, ids := page{t.Name, []string{}, []string{}}, []int{}
	for _, m := range t.Members {
		p.Members, ids = append(p.Members, m.Name), append(ids, m.ID)
	}
	if err == nil && t.Private {
		err = db.Table("badge").Where("member_id in ?", ids).Order("name").Pluck("name", &p.Badges).Error
	}
	return p, err
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Its arguments are a settle.yaml and Redis's URL.
func main() {
	d := must(daemon.New(redis.NewClient(must(redis.ParseURL(os.Args[2]))), must(config.Load(os.Args[1], nil)), worker.Options{}))
	db := must(gorm.Open(postgres.New(postgres.Config{Conn: must(d.DB("main"))}), &gorm.Config{Logger: logger.Discard}))
	err := d.Follow("team", handlers.JSON(func(ctx context.Context, req handlers.Request) (page, error) {
		return load(db.WithContext(ctx), req.Key)
	}))
	if err == nil {
		err = d.Run(context.Background())
	}
	log.Fatal(err)
}
