package handlers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

// An SQLBatch makes a [Query] serve many keys, which it gets as the argument "{keys}". Only
// keys for which all other arguments and the settings are the same share a query.
// The values of one query may add up to the max_size of one; past that it is split.
//
// Where one key's rows could depend on which others are in the batch, as with a LIMIT
// over them all, each key gets a query of its own.
type SQLBatch struct {
	// Size is the most keys in one query.
	Size int
	// Key names the column that says whose a row is. The row keeps it.
	Key string
	// AsJSON makes {keys} a JSON array of strings, for MySQL and SQLite. Otherwise
	// it is a PostgreSQL array, for "= any($1)".
	AsJSON bool
}

func (h *sqlHandler) checkBatch() error {
	switch names := slices.Concat(h.args...).Names(); {
	case h.Batch.Size == 0:
		return nil
	case h.Batch.Size < 0 || h.Batch.Size > MaxBatchSize:
		return fmt.Errorf("a batch has 1 to %d keys", MaxBatchSize)
	case h.Batch.Key == "" && h.Result != None:
		return errors.New("a batch needs key, the column that says whose a row is")
	case !slices.Contains(names, template.KeysName):
		return errors.New(`a batch needs the argument "{keys}"`)
	}
	return nil
}

func (h *sqlHandler) newBatch() *Batch {
	batch := &Batch{Size: h.Batch.Size, Run: h.runBatch, Group: h.groupOf, db: h.db}
	text := sqltext.Batch{Query: h.Text, KeysArgs: template.Holding(h.args, template.KeysName), KeyColumn: h.Batch.Key, IsJSON: h.Batch.AsJSON}
	if h.Result != None && text.Check() != nil {
		batch.Size, batch.Run = 1, h.runAlone
	}
	return batch
}

func (h *sqlHandler) runAlone(ctx context.Context, reqs []Request) (map[string]Answer, error) {
	answers := make(map[string]Answer, len(reqs))
	for one := range slices.Chunk(reqs, 1) {
		its, err := h.runBatch(ctx, one)
		if err != nil {
			return nil, err
		}
		maps.Copy(answers, its)
	}
	return answers, nil
}

// fillerOf fills {keys}, and all other holes from one of the requests.
func (h *sqlHandler) fillerOf(one Request, keys []string) template.Filler {
	return func(name string) (string, error) {
		if name != template.KeysName {
			return template.FromKey(one.Key, one.Groups)(name)
		}
		if h.Batch.AsJSON {
			list, err := json.Marshal(keys)
			return string(list), err
		}
		quoted := make([]string, len(keys))
		for i, key := range keys {
			quoted[i] = `"` + arrayEscape.Replace(key) + `"`
		}
		return "{" + strings.Join(quoted, ",") + "}", nil
	}
}

var arrayEscape = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (h *sqlHandler) groupOf(req Request) string {
	filled, _ := fillEach(slices.Concat(h.args, h.values), h.fillerOf(req, nil)) // runBatch reports a fault
	return fmt.Sprintf("%q", filled)
}

func (h *sqlHandler) runBatch(ctx context.Context, reqs []Request) (answers map[string]Answer, err error) {
	keys := keysOf(reqs)
	err = h.run(ctx, h.fillerOf(reqs[0], keys), reqs[0].MaxSize, func(reader *rowReader) (err error) {
		if len(keys) > 1 {
			keyColumn := reader.find(h.Batch.Key)
			answers, err = reader.readEach(keys, keyColumn, keyform.TypeOf(h.dialect(), reader.columns[keyColumn].typeName))
			return err
		}
		// All rows are this key's, however they spell it.
		result, err := reader.readOne()
		answers = map[string]Answer{keys[0]: {result, err}}
		return nil
	})
	if err == nil && h.Result == None {
		answers = answerEach(reqs, func(string) (Result, error) { return Result{Changed: true}, nil })
	}
	// In a join on the keys, one that was left out may have doubled the rows of its other spelling.
	if err == nil && len(answers) > 0 && len(answers) < len(keys) {
		isLeftOut := func(req Request) bool { _, isAnswered := answers[req.Key]; return !isAnswered }
		return h.runBatch(ctx, slices.DeleteFunc(slices.Clone(reqs), isLeftOut))
	}
	return answers, err
}

// readEach gives each row to the key that it names. The database may take 007 for 7, or
// bob for Bob, so it leaves out any key that may have lost a row to another spelling.
func (r *rowReader) readEach(keys []string, keyColumn int, keyType keyform.Type) (map[string]Answer, error) {
	drafts, alike := make(map[string]*draft, len(keys)), make(map[string][]string, len(keys))
	for _, key := range keys {
		drafts[key] = new(draft)
		normal := keyType.Kind.Normal(key)
		alike[normal] = append(alike[normal], key)
	}
	seen, isInDoubt := map[string]bool{}, map[string]bool{}
	for r.rows.Next() {
		if err := r.rows.Scan(r.targets...); err != nil {
			return nil, err
		}
		if r.cells[keyColumn] == nil {
			return nil, Permanent(errors.New("a row has NULL for its key"))
		}
		named := keyType.Text(r.cells[keyColumn])
		if !seen[named] {
			candidates := alike[keyType.Kind.Normal(named)]
			if len(candidates) == 0 {
				return nil, Permanent(fmt.Errorf("a row has the key %.80q, which was not asked for", named))
			}
			for _, key := range candidates {
				isInDoubt[key] = isInDoubt[key] || key != named
			}
			seen[named] = true
		}
		if d := drafts[named]; d != nil {
			if err := r.add(d); err != nil {
				return nil, err
			}
		}
	}

	answers := make(map[string]Answer, len(keys))
	for key, d := range drafts {
		mayBeMisspelled := d.rows == 0 && (keyType.Kind == keyform.Unknown || !keyType.Kind.IsProper(key))
		if !isInDoubt[key] && !mayBeMisspelled {
			result, err := r.finish(d)
			answers[key] = Answer{result, err}
		}
	}
	return answers, r.rows.Err()
}
