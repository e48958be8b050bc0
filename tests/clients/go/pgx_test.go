// pgx, through its own interface in each of its query modes, and through database/sql.
package clients

import (
	"context"
	"database/sql"
	"errors"
	"net/netip"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
)

var ctx = context.Background()

// must stops the program at an error that no test expects.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func sqlState(err error) string {
	var refusal *pgconn.PgError
	if errors.As(err, &refusal) {
		return refusal.Code
	}
	return ""
}

func value[T any](db *pgx.Conn, query string, args ...any) T {
	return must(pgx.CollectExactlyOneRow(must(db.Query(ctx, query, args...)), pgx.RowTo[T]))
}

func connect(t *testing.T, options string) *pgx.Conn {
	db := must(pgx.Connect(ctx, options))
	t.Cleanup(func() { db.Close(ctx) })
	must(db.Exec(ctx, `DROP TABLE IF EXISTS buoys;
		CREATE TABLE buoys (id bigint PRIMARY KEY, name text, depth numeric(6,2), lit boolean,
			seen timestamp, period interval, address inet, readings int[], notes jsonb, raw bytea)`))
	return db
}

type buoy struct {
	ID       int64
	Name     *string
	Depth    float64
	Lit      bool
	Seen     time.Time
	Period   time.Duration
	Address  netip.Prefix
	Readings []int32
	Notes    map[string]any
	Raw      []byte
}

func TestEveryQueryMode(t *testing.T) {
	want := buoy{
		1 << 40, nil, 12.25, true, time.Date(2025, 5, 17, 1, 2, 3, 4000, time.UTC), 90 * time.Second,
		netip.MustParsePrefix("192.0.2.7/24"), []int32{3, -1}, map[string]any{"colour": "grøn"}, []byte{0, '\''},
	}
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			db := connect(t, "default_query_exec_mode="+mode)
			rows := must(db.Query(ctx, "INSERT INTO buoys VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING *",
				want.ID, want.Name, want.Depth, want.Lit, want.Seen, want.Period, want.Address, want.Readings,
				`{"colour": "grøn"}`, want.Raw))
			equal(t, must(pgx.CollectRows(rows, pgx.RowToStructByName[buoy])), []buoy{want})
			equal(t, value[int](db, "SELECT count(*) FROM buoys WHERE id = ANY($1)", []int64{5, want.ID}), 1)
		})
	}
}

func TestABatchIsOneTransaction(t *testing.T) {
	db := connect(t, "")
	send := func(ids ...int) error {
		var batch pgx.Batch
		for _, id := range ids {
			batch.Queue("INSERT INTO buoys (id) VALUES ($1)", id)
		}
		return db.SendBatch(ctx, &batch).Close()
	}
	equal(t, send(1, 2), nil)
	equal(t, sqlState(send(3, 1, 4)), "23505")
	equal(t, value[[]int](db, "SELECT array_agg(id ORDER BY id) FROM buoys"), []int{1, 2})
}

func TestCopyFrom(t *testing.T) {
	db := connect(t, "")
	rows := pgx.CopyFromSlice(5000, func(n int) ([]any, error) { return []any{n, 0.25, []int{n}}, nil })
	equal(t, must(db.CopyFrom(ctx, pgx.Identifier{"buoys"}, []string{"id", "depth", "readings"}, rows)), int64(5000))
	equal(t, value[string](db, "SELECT sum(depth)::text FROM buoys WHERE readings[1] = id"), "1250.00")
}

func TestTypesAreLoadedFromTheCatalog(t *testing.T) {
	db := connect(t, "")
	must(db.Exec(ctx, "CREATE TYPE mark AS ENUM ('port', 'starboard')"))
	db.TypeMap().RegisterTypes(must(db.LoadTypes(ctx, []string{"mark", "_mark"})))
	equal(t, value[[]string](db, "SELECT $1::mark[] || 'port'::mark", []string{"starboard"}), []string{"starboard", "port"})
}

func TestSerializableTransactionsAreRetried(t *testing.T) {
	db := connect(t, "")
	pool := must(pgxpool.New(ctx, "pool_max_conns=4"))
	defer pool.Close()
	number := func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "INSERT INTO buoys (id) SELECT count(*) + 1 FROM buoys")
		return err
	}
	var workers sync.WaitGroup
	for range 20 {
		workers.Go(func() {
			for {
				err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.Serializable}, number)
				if sqlState(err) != "40001" {
					must(0, err)
					return
				}
			}
		})
	}
	workers.Wait()
	equal(t, value[int](db, "SELECT sum(id) FROM buoys"), 210)
}

func TestDatabaseSQL(t *testing.T) {
	connect(t, "")
	db := must(sql.Open("pgx", ""))
	defer db.Close()
	equal(t, db.Ping(), nil)
	insert := must(db.Prepare("INSERT INTO buoys (id, depth) VALUES ($1, $2)"))
	equal(t, must(must(insert.Exec(1, "3.456")).RowsAffected()), int64(1))

	tx := must(db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true}))
	defer tx.Rollback()
	var depth string
	var name sql.NullString
	equal(t, tx.QueryRow("SELECT depth, name FROM buoys").Scan(&depth, &name), nil)
	equal(t, []any{depth, name.Valid}, []any{"3.46", false})
	_, err := tx.Stmt(insert).Exec(2, 1)
	equal(t, sqlState(err), "25006")
}
