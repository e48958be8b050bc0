"""psycopg 3 keeps a harbour's books."""

import datetime as dt
import ipaddress
import threading
import unittest
import uuid
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import psycopg
from psycopg import errors, sql
from psycopg.types import TypeInfo
from psycopg.types.enum import EnumInfo, register_enum
from psycopg.types.json import Json, Jsonb

VALUES: list[tuple[str, Any]] = [
    ("smallint", -32768),
    ("integer", 2**31 - 1),
    ("bigint", -(2**63)),
    ("numeric", Decimal("-123456789012345678901234567890.000120")),
    ("numeric(8,2)", Decimal("0.50")),
    ("real", 1.5),
    ("double precision", 0.1),
    ("double precision", float("inf")),
    ("boolean", True),
    ("text", "Århus \N{ANCHOR} 'quoted' \\ \t\n"),
    ("varchar(5)", "Leith"),
    ("bytea", bytes(range(256))),
    ("uuid", uuid.UUID("0b0e4f0c-5a3b-4c55-8f0e-1d2c3b4a5968")),
    ("date", dt.date(1876, 8, 15)),
    ("time", dt.time(23, 59, 59, 999999)),
    ("timestamp", dt.datetime(2024, 2, 29, 6, 30, 0, 250)),
    ("timestamptz", dt.datetime(2024, 10, 27, 5, 30, tzinfo=ZoneInfo("Europe/Oslo"))),
    ("interval", dt.timedelta(days=-3, seconds=5, microseconds=7)),
    ("inet", ipaddress.ip_interface("2001:db8::1/64")),
    ("cidr", ipaddress.ip_network("192.0.2.0/24")),
    ("integer[]", [[1, None], [3, 4]]),
    ("text[]", ["a,b", "", "NULL", None, '"']),
    ("numeric[]", [Decimal("1.10"), None]),
    ("date[]", [dt.date(2000, 1, 1)]),
]


class Psycopg(unittest.TestCase):
    def setUp(self) -> None:
        self.db = self.connect()
        self.db.execute("""
            DROP TABLE IF EXISTS cargo;
            CREATE TABLE cargo (
                id int PRIMARY KEY,
                port text NOT NULL,
                tonnes numeric(8,2) CONSTRAINT has_weight CHECK (tonnes > 0))""")

    def connect(self, **options: Any) -> psycopg.Connection[Any]:
        return self.enterContext(psycopg.connect(autocommit=True, **options))

    def value(self, query: str, *params: Any) -> Any:
        return self.db.execute(query, params or None).fetchall()[0][0]

    def load(self, count: int) -> None:
        rows = [(n, f"port {n % 7}", n) for n in range(1, count + 1)]
        self.db.cursor().executemany("INSERT INTO cargo VALUES (%s, %s, %s)", rows)

    def test_values_go_both_ways_in_both_formats(self) -> None:
        for type_name, value in VALUES:
            for mark, binary in [("%t", True), ("%b", False)]:
                with self.subTest(type=type_name, parameter=mark):
                    query = f"SELECT {mark}::{type_name}"
                    self.assertEqual(self.db.execute(query, [value], binary=binary).fetchone(), (value,))
        document = {"hold": [1, 2.5, None], "name": "Søren"}
        for binary in (False, True):
            row = self.db.execute("SELECT %b, %t", [Jsonb(document), Json(document)], binary=binary)
            self.assertEqual(row.fetchone(), (document, document))
        self.assertEqual(self.db.execute("SELECT (1, 'a'::text)", binary=True).fetchone(), ((1, "a"),))

    def test_a_repeated_statement_is_prepared(self) -> None:
        self.load(10)
        query = "SELECT port FROM cargo WHERE id = %s"
        self.assertEqual([self.value(query, n) for n in range(1, 11)][6:8], ["port 0", "port 1"])
        prepared = "SELECT parameter_types::text FROM pg_prepared_statements WHERE statement LIKE %s"
        self.assertEqual(self.value(prepared, "SELECT port%"), "{smallint}")

    def test_a_pipeline_is_one_transaction_up_to_its_sync(self) -> None:
        insert = "INSERT INTO cargo VALUES (%s, 'Cork', %s)"
        with self.db.pipeline() as pipeline:
            self.db.execute(insert, [1, 10])
            pipeline.sync()
            with self.assertRaises(errors.CheckViolation):
                self.db.execute(insert, [2, 20])
                self.db.execute(insert, [3, -1])
                pipeline.sync()
            self.db.execute(insert, [4, 40])
        self.assertEqual(self.value("SELECT array_agg(id ORDER BY id) FROM cargo"), [1, 4])

    def test_copy_in_binary(self) -> None:
        types = ["int4", "text", "numeric"]
        rows = [(n, f"quay\t{n}", Decimal(n) / 4 if n % 5 else None) for n in range(1, 2001)]
        cursor = self.db.cursor()
        with cursor.copy("COPY cargo FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)
        self.assertEqual(cursor.rowcount, len(rows))
        for layout in ("binary", "text"):
            query = f"COPY (SELECT * FROM cargo ORDER BY id) TO STDOUT (FORMAT {layout})"
            with cursor.copy(query) as copy:
                copy.set_types(types)
                self.assertEqual(list(copy.rows()), rows)

    def test_an_abandoned_copy_loads_nothing(self) -> None:
        with self.assertRaises(KeyError), self.db.cursor().copy("COPY cargo FROM STDIN") as copy:
            copy.write_row((1, "Oban", 1))
            raise KeyError
        self.assertEqual(self.value("SELECT count(*) FROM cargo"), 0)

    def test_a_server_cursor_takes_parameters(self) -> None:
        self.load(100)
        with self.db.transaction(), self.db.cursor("heavy", scrollable=True) as cursor:
            cursor.execute("SELECT id FROM cargo WHERE tonnes > %s ORDER BY id", [50])
            self.assertEqual(cursor.fetchmany(2), [(51,), (52,)])
            cursor.scroll(-1)
            self.assertEqual([id for (id,) in cursor], list(range(52, 101)))
        with self.db.cursor("held", withhold=True, binary=True) as cursor:
            cursor.execute("SELECT id FROM cargo WHERE port = %s ORDER BY id", ["port 0"])
            self.db.execute("DELETE FROM cargo")
            self.assertEqual(len(cursor.fetchall()), 14)

    def test_errors_name_their_table_and_constraint(self) -> None:
        self.load(1)
        cases = [
            ((1, "Hull", 1), ("23505", "cargo_pkey", None)),
            ((2, "Hull", 0), ("23514", "has_weight", None)),
            ((2, None, 1), ("23502", None, "port")),
        ]
        for row, expected in cases:
            with self.assertRaises(errors.IntegrityError) as caught:
                self.db.execute("INSERT INTO cargo VALUES (%s, %s, %s)", row)
            fields = caught.exception.diag
            self.assertEqual((fields.sqlstate, fields.constraint_name, fields.column_name), expected)
            self.assertEqual((fields.schema_name, fields.table_name), ("public", "cargo"))

    def test_nested_transactions_are_savepoints(self) -> None:
        self.db.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
        with self.db.transaction():
            self.load(2)
            with self.assertRaises(errors.UniqueViolation), self.db.transaction():
                self.db.execute("UPDATE cargo SET id = 1")
            self.assertEqual(self.value("SHOW transaction_isolation"), "serializable")
        self.assertEqual(self.value("SELECT sum(id) FROM cargo"), 3)

    def test_a_result_describes_its_columns(self) -> None:
        query = sql.SQL("SELECT {}, port::varchar(9) FROM cargo").format(sql.Identifier("tonnes"))
        tonnes, port = self.db.execute(query).description or []
        self.assertEqual((tonnes.name, tonnes.precision, tonnes.scale), ("tonnes", 8, 2))
        self.assertEqual(port.type_display, "varchar(9)")

    def test_types_are_looked_up_in_the_catalog(self) -> None:
        found = TypeInfo.fetch(self.db, "uuid")
        self.assertEqual(found and (found.oid, found.array_oid), (2950, 2951))
        self.assertIsNone(TypeInfo.fetch(self.db, "hstore"))
        self.db.execute("CREATE TYPE tide AS ENUM ('ebb', 'flood')")
        tide = EnumInfo.fetch(self.db, "tide")
        assert tide is not None
        register_enum(tide, self.db)
        ebb, flood = tide.enum or []
        self.assertEqual(self.value("SELECT array[%b, 'ebb']::tide[]", flood), [flood, ebb])

    def test_notifications_and_notices_arrive(self) -> None:
        notices: list[str | None] = []
        self.db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        self.db.execute("LISTEN arrivals; DROP TABLE IF EXISTS wreck")
        self.connect().execute("SELECT pg_notify('arrivals', %s)", ["Vasa"])
        self.assertEqual([n.payload for n in self.db.notifies(stop_after=1, timeout=60)], ["Vasa"])
        self.assertEqual(notices, ['table "wreck" does not exist, skipping'])

    def test_a_statement_is_cancelled_under_the_latest_protocol(self) -> None:
        sleeper = self.connect(max_protocol_version="latest")

        def cancel() -> None:
            while not self.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"):
                pass
            sleeper.cancel_safe()

        canceller = threading.Thread(target=cancel, daemon=True)
        canceller.start()
        with self.assertRaises(errors.QueryCanceled):
            sleeper.execute("SELECT pg_sleep(60)")
        canceller.join()

    def test_rows_are_streamed(self) -> None:
        rows = self.db.cursor().stream("SELECT n FROM generate_series(1, %s::int) n", [3000], size=100)
        self.assertEqual(sum(n for (n,) in rows), 4_501_500)
