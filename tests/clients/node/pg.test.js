// node-postgres, which sends every parameter as text of no declared type.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { after, beforeEach, test } from 'node:test';
import pg from 'pg';
import copyStreams from 'pg-copy-streams';
import Cursor from 'pg-cursor';

const db = new pg.Client({
  application_name: 'chandler',
  statement_timeout: 90_000,
  lock_timeout: 60_000,
  options: '-c TimeZone=Asia/Kolkata --search-path=public',
});
await db.connect();
after(() => db.end());

beforeEach(() =>
  db.query(`
    DROP TABLE IF EXISTS stores;
    CREATE TABLE stores (
      id serial PRIMARY KEY, item text UNIQUE, stock int CHECK (stock >= 0), price numeric(6,2),
      sold boolean, added timestamptz, tags text[], details jsonb, label bytea)`),
);

/** @type {(text: string, ...values: unknown[]) => Promise<unknown[]>} */
const firstRow = async (text, ...values) => (await db.query({ text, values, rowMode: 'array' })).rows[0];

test('settings come in the start-up packet, and are what RESET goes back to', async () => {
  await db.query("SET statement_timeout = 0; SET TIME ZONE 'UTC'; RESET ALL");
  const names = ['application_name', 'statement_timeout', 'lock_timeout', 'TimeZone', 'search_path'];
  const [values] = await firstRow('SELECT array(SELECT current_setting(unnest($1::text[])))', names);
  assert.deepEqual(values, ['chandler', '90s', '1min', 'Asia/Kolkata', 'public']);
});

test('parameters take the types of their columns', async () => {
  const row = {
    id: 7,
    item: "bosun's chair",
    stock: 3,
    price: '19.90',
    sold: false,
    added: new Date('2025-03-30T01:02:03.456Z'),
    tags: ['rope', 'a "b"', null],
    details: { load: [120, 'kg'] },
    label: Buffer.from([0, 92, 255]),
  };
  const insert = 'INSERT INTO stores VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING *';
  assert.deepEqual((await db.query(insert, Object.values(row))).rows, [row]);
  const search = `SELECT count(*), max(added) - $1 FROM stores
    WHERE id = ANY($2) AND price < $3 AND details @> $4 AND $5 = ANY(tags) AND NOT $6 LIMIT $7`;
  const [count, age] = await firstRow(search, new Date('2025-03-28Z'), [7, 8], 20, { load: [120] }, 'rope', false, 1);
  assert.deepEqual([count, age.toISO()], ['1', 'P0Y0M2DT1H2M3.456S']);
});

test('a named statement is kept, and errors have fields', async () => {
  const add = (/** @type {unknown[]} */ ...values) =>
    db.query({ name: 'add', text: 'INSERT INTO stores (item, stock) VALUES ($1, $2)', values });
  assert.equal((await add('tar', 1)).rowCount, 1);
  await assert.rejects(add('tar', 2), { code: '23505', table: 'stores', constraint: 'stores_item_key' });
  await assert.rejects(add('oakum', 'lots'), { code: '22P02' });
  await assert.rejects(db.query('SELECT item, weight FROM stores'), { code: '42703', position: '14' });
  await add('oakum', 2);
  assert.deepEqual(await firstRow('SELECT sum(stock) FROM stores'), ['3']);
});

test('a cursor reads with Flush and no Sync', async () => {
  const cursor = db.query(new Cursor('SELECT n FROM generate_series(1, $1::int) n', [25]));
  const sizes = [];
  for (let rows; (rows = await cursor.read(10)).length > 0; ) sizes.push(rows.length);
  assert.deepEqual(sizes, [10, 10, 5]);

  const abandoned = db.query(new Cursor('SELECT 6 / n AS share FROM generate_series(3, 0, -1) n'));
  assert.deepEqual(await abandoned.read(2), [{ share: 2 }, { share: 3 }]);
  await abandoned.close();
  assert.deepEqual(await firstRow('SELECT 1'), [1]);
});

test('COPY streams in pieces that end anywhere', async () => {
  const csv = 'item,stock\n"twine, waxed",4\n"två\nrader",\n';
  const bytes = [...Buffer.from(csv)].map((byte) => Buffer.from([byte]));
  await pipeline(Readable.from(bytes), db.query(copyStreams.from('COPY stores (item, stock) FROM STDIN CSV HEADER')));
  assert.equal(await text(db.query(copyStreams.to('COPY stores (item, stock) TO STDOUT CSV HEADER'))), csv);
});

test('a pool sells no more than there is', async () => {
  await db.query("INSERT INTO stores (item, stock) VALUES ('lamp', 25); LISTEN sold_out");
  const soldOut = once(db, 'notification');
  const pool = new pg.Pool({ max: 5 });
  const sell = `WITH sale AS (UPDATE stores SET stock = stock - 1 WHERE item = $1 RETURNING *)
    SELECT pg_notify('sold_out', item) FROM sale WHERE stock = 0`;
  const sales = await Promise.allSettled(Array.from({ length: 40 }, () => pool.query(sell, ['lamp'])));
  await pool.end();
  const refusals = sales.flatMap((sale) => (sale.status === 'rejected' ? [sale.reason.code] : []));
  assert.deepEqual(refusals, Array(15).fill('23514'));
  assert.equal((await soldOut)[0].payload, 'lamp');
});
