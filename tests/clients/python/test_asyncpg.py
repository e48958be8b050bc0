"""asyncpg, which sends every value in binary and so depends on the types that the server infers."""

import asyncio
import datetime as dt
import io
import ipaddress
import unittest
import uuid
from decimal import Decimal
from typing import Any

import asyncpg


class Asyncpg(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        asyncio.get_running_loop().set_debug(False)
        self.db = await self.connect()
        await self.db.execute("""
            DROP TABLE IF EXISTS berths;
            CREATE TABLE berths (id int PRIMARY KEY, ship varchar(20), due timestamptz, fee numeric);
            INSERT INTO berths SELECT n, 'ship ' || n, NULL, n FROM generate_series(1, 100) n""")

    async def connect(self) -> asyncpg.Connection:
        connection = await asyncpg.connect()
        self.addAsyncCleanup(connection.close)
        return connection

    async def test_parameters_have_the_types_of_their_places(self) -> None:
        cases = {
            "INSERT INTO berths VALUES ($1, $2, $3, $4)": "int4 varchar timestamptz numeric",
            "SELECT * FROM berths WHERE ship = $1 LIMIT $2 OFFSET $3": "text int8 int8",
            "SELECT * FROM berths WHERE id = ANY($1) OR fee IN ($2, $3)": "int4[] numeric numeric",
            "UPDATE berths SET due = due + $1 WHERE id BETWEEN $2 AND $3": "interval int4 int4",
            "SELECT $1, coalesce($2, 1.5), CASE WHEN $3 THEN $4 END": "text numeric bool text",
            "SELECT $1::jsonb -> $2, substr($3, $4), $5 || 'x'": "jsonb text text int4 text",
            "DELETE FROM berths WHERE (id, ship) > ($1, $2) AND ship LIKE $3": "int4 text text",
        }
        for query, expected in cases.items():
            with self.subTest(query):
                statement = await self.db.prepare(query)
                self.assertEqual([p.name for p in statement.get_parameters()], expected.split())

    async def test_values_and_arrays_of_them_come_back(self) -> None:
        values: dict[str, Any] = {
            "int2": -7,
            "int8": 2**62,
            "float8": 1e-300,
            "numeric": Decimal("10000.0001"),
            "bool": False,
            "varchar": "Cádiz",
            "bytea": b"\0\xff",
            "uuid": uuid.uuid5(uuid.NAMESPACE_DNS, "example.org"),
            "date": dt.date.max,
            "time": dt.time(4, 5, 6, 7),
            "timestamp": dt.datetime(1969, 7, 20, 20, 17),
            "timestamptz": dt.datetime(2030, 1, 1, tzinfo=dt.UTC),
            "interval": dt.timedelta(days=400, microseconds=1),
            "inet": ipaddress.ip_address("192.0.2.1"),
            "jsonb": '{"a": [1, null]}',
            "point": asyncpg.Point(1.5, -2),
            "oid": 2**32 - 1,
        }
        for name, value in values.items():
            with self.subTest(name):
                row = await self.db.fetchrow(f"SELECT $1::{name}, $2::{name}[]", value, [value, None])
                self.assertEqual(tuple(row), (value, [value, None]))

    async def test_an_enum_is_found_in_the_catalog(self) -> None:
        await self.db.execute("CREATE TYPE rig AS ENUM ('sloop', 'ketch', 'barque')")
        query = "SELECT array_agg(r ORDER BY r) FROM unnest($1::rig[]) r"
        self.assertEqual(await self.db.fetchval(query, ["barque", "sloop"]), ["sloop", "barque"])

    async def test_portals_are_suspended_side_by_side(self) -> None:
        async with self.db.transaction(isolation="repeatable_read", readonly=True):
            down = await self.db.cursor("SELECT id FROM berths ORDER BY id DESC")
            up = self.db.cursor("SELECT id FROM berths WHERE id > $1 ORDER BY id", 50, prefetch=7)
            sums = [row["id"] + (await down.fetchrow())["id"] async for row in up]
            self.assertEqual(sums, [151] * 50)
            self.assertEqual(await down.forward(48), 48)
            self.assertEqual([row["id"] for row in await down.fetch(10)], [2, 1])

    async def test_a_timeout_cancels_the_statement(self) -> None:
        holder = await self.connect()
        async with holder.transaction():
            await holder.execute("SELECT FROM berths WHERE id = 1 FOR UPDATE")
            with self.assertRaises(TimeoutError):
                await self.db.execute("UPDATE berths SET fee = $1 WHERE id = 1", 0, timeout=0.5)
            self.assertEqual(await self.db.fetchval("SELECT fee FROM berths WHERE id = 1"), 1)

    async def test_a_pool_resets_its_connections(self) -> None:
        state = """SELECT pg_backend_pid(), current_setting('lock_timeout'),
                          (SELECT count(*) FROM pg_cursors WHERE name = 'kept'),
                          (SELECT count(*) FROM pg_listening_channels()),
                          (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')"""
        async with asyncpg.create_pool(min_size=1, max_size=1) as pool:
            async with pool.acquire() as connection:
                await connection.execute("""
                    SET lock_timeout = '5s'; LISTEN tides; SELECT pg_advisory_lock(7);
                    DECLARE kept CURSOR WITH HOLD FOR SELECT 1""")
                pid, *used = await connection.fetchrow(state)
            self.assertEqual(used, ["5s", 1, 1, 1])
            self.assertEqual(tuple(await pool.fetchrow(state)), (pid, "0", 0, 0, 0))

    async def test_concurrent_transfers_keep_the_total(self) -> None:
        async def transfer(pool: asyncpg.Pool, source: int) -> None:
            async with pool.acquire() as connection, connection.transaction():
                changes = [(-1, source), (1, 100)]
                await connection.executemany("UPDATE berths SET fee = fee + $1 WHERE id = $2", changes)

        async with asyncpg.create_pool(min_size=4, max_size=4) as pool:
            await asyncio.gather(*(transfer(pool, source) for source in range(1, 41)))
        self.assertEqual(tuple(await self.db.fetchrow("SELECT sum(fee), max(fee) FROM berths")), (5050, 140))

    async def test_a_changed_result_type_is_prepared_again(self) -> None:
        query = "SELECT * FROM berths WHERE id = $1"
        self.assertEqual(len(await self.db.fetchrow(query, 1)), 4)
        await (await self.connect()).execute("ALTER TABLE berths ADD draught int DEFAULT 9")
        self.assertEqual((await self.db.fetchrow(query, 1))["draught"], 9)

    async def test_copy(self) -> None:
        records = [(101, 'the "Fram"'), (102, None)]
        status = await self.db.copy_records_to_table("berths", records=records, columns=["id", "ship"])
        self.assertEqual(status, "COPY 2")
        file = io.BytesIO()
        query = "SELECT id, ship FROM berths WHERE id > $1 ORDER BY id"
        await self.db.copy_from_query(query, 100, output=file, format="csv", header=True)
        self.assertEqual(file.getvalue(), b'id,ship\n101,"the ""Fram"""\n102,\n')
