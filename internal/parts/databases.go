// Package parts makes what a settle.yaml describes: its databases' pools, its handlers and policies, and its outboxes.
package parts

import (
	"fmt"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/capture/relay"
	"github.com/settle/settle/internal/database"
)

// Databases are the pools of a file's databases. They connect when they are first used.
type Databases struct {
	// Primaries are for relays and lookups. Rebuilds have other pools, so that slow ones cannot starve those.
	Primaries map[string]*database.DB
	Finder    *lookup.Finder
	sources   map[string]source
	pools     []*database.DB
}

// A source is a database, as its aggregates' handlers use it.
type source struct {
	*database.DB                   // the replica, if there is one
	replica      *database.Replica // nil if there is none
}

// Open returns the pools. Close them after use.
func Open(file *config.File) (*Databases, error) {
	d := &Databases{Primaries: map[string]*database.DB{}, sources: map[string]source{}}
	for _, spec := range file.Databases {
		if err := d.add(spec); err != nil {
			d.Close()
			return nil, fmt.Errorf("databases.%s: %w", spec.Name, err)
		}
	}
	d.Finder = lookup.NewFinder(d.Primaries)
	return d, nil
}

func (d *Databases) add(spec config.Database) error {
	primary, err := database.OpenPrimary(string(spec.URL), relay.Connections)
	if err != nil {
		return err
	}
	d.Primaries[spec.Name], d.pools = primary, append(d.pools, primary)

	var s source
	if spec.Replica == "" || spec.Replica == spec.URL {
		s.DB, err = database.OpenPrimary(string(spec.URL), spec.MaxConnections)
	} else if s.DB, err = database.Open(string(spec.Replica), spec.MaxConnections); err == nil {
		s.replica = database.NewReplica(primary, s.DB)
	}
	if err == nil {
		d.sources[spec.Name], d.pools = s, append(d.pools, s.DB)
	}
	return err
}

// Close closes the connections.
func (d *Databases) Close() {
	for _, pool := range d.pools {
		_ = pool.Close()
	}
}

// Names lists file's aggregates.
func Names(file *config.File) []string {
	names := make([]string, len(file.Aggregates))
	for i, a := range file.Aggregates {
		names[i] = a.Name
	}
	return names
}
