"""SQLAlchemy creates a schema, works in it through the ORM, and reads it back by reflection."""

import datetime as dt
import enum
import unittest
import uuid
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql as pg


class Rig(enum.Enum):
    sloop = 1
    barque = 2


class Base(orm.DeclarativeBase):
    pass


class Ship(Base):
    __tablename__ = "ships"
    __table_args__ = (sa.CheckConstraint("tonnes > 0", name="floats"), {"comment": "The fleet"})
    id: orm.Mapped[int] = orm.mapped_column(sa.Identity(start=10), primary_key=True)
    name: orm.Mapped[str] = orm.mapped_column(sa.String(40), unique=True, comment="As painted")
    rig: orm.Mapped[Rig] = orm.mapped_column(default=Rig.sloop)
    tonnes: orm.Mapped[Decimal] = orm.mapped_column(sa.Numeric(8, 2), server_default="1")
    kilos: orm.Mapped[Decimal] = orm.mapped_column(sa.Computed("tonnes * 1000", persisted=True))
    flags: orm.Mapped[list[str] | None] = orm.mapped_column(pg.ARRAY(sa.Text))
    papers: orm.Mapped[dict[str, Any] | None] = orm.mapped_column(pg.JSONB)
    voyages: orm.Mapped[list["Voyage"]] = orm.relationship(passive_deletes="all", order_by="Voyage.id")


class Voyage(Base):
    __tablename__ = "voyages"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    ship_id: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey(Ship.id, ondelete="CASCADE"))
    ticket: orm.Mapped[uuid.UUID] = orm.mapped_column(server_default=sa.func.gen_random_uuid())
    port: orm.Mapped[str]
    sailed: orm.Mapped[dt.datetime] = orm.mapped_column(sa.DateTime(timezone=True))


sa.Index("by_port", sa.func.lower(Voyage.port), Voyage.sailed.desc(), postgresql_where=Voyage.id > 0)

NEW_YEAR = dt.datetime(2025, 1, 1, tzinfo=dt.UTC)


class SqlAlchemy(unittest.TestCase):
    def setUp(self) -> None:
        self.engine = sa.create_engine("postgresql+psycopg://", pool_pre_ping=True)
        self.addCleanup(self.engine.dispose)
        Base.metadata.create_all(self.engine)
        self.addCleanup(Base.metadata.drop_all, self.engine)
        self.session = self.enterContext(orm.Session(self.engine))
        for n in range(1, 31):
            voyages = [Voyage(port=f"Port {v}", sailed=NEW_YEAR + dt.timedelta(n)) for v in range(n % 4)]
            papers = {"owner": {"id": n % 3}}
            self.session.add(Ship(name=f"ship {n}", tonnes=n, flags=[f"f{n % 2}"], papers=papers, voyages=voyages))
        self.session.commit()

    def test_many_rows_are_inserted_at_once_and_return_their_defaults(self) -> None:
        insert = sa.insert(Ship).returning(Ship.id, Ship.kilos, sort_by_parameter_order=True)
        rows = self.session.execute(insert, [{"name": name, "rig": Rig.barque} for name in "abc"])
        self.assertEqual(rows.all(), [(40, 1000), (41, 1000), (42, 1000)])
        self.assertEqual(self.session.get_one(Ship, 41).rig, Rig.barque)

    def test_an_upsert(self) -> None:
        insert = pg.insert(Ship).values([{"name": "ship 2", "tonnes": 5}, {"name": "Fram", "tonnes": 402}])
        upsert = insert.on_conflict_do_update(index_elements=[Ship.name], set_={"tonnes": Ship.tonnes + insert.excluded.tonnes})
        self.assertEqual(self.session.scalars(upsert.returning(Ship.tonnes)).all(), [7, 402])

    def test_queries(self) -> None:
        scalars = self.session.scalars
        for loader in (orm.joinedload, orm.selectinload, orm.subqueryload):
            self.session.expunge_all()
            ships = scalars(sa.select(Ship).options(loader(Ship.voyages)).order_by(Ship.id).limit(4))
            self.assertEqual([len(ship.voyages) for ship in ships.unique()], [1, 2, 3, 0])
        chosen = sa.select(Ship.name).where(
            Ship.papers["owner"]["id"].as_integer() == 0,
            Ship.flags.contains(["f1"]),
            Ship.voyages.any(Voyage.port.ilike("PORT 2")),
        )
        self.assertEqual(scalars(chosen.order_by(Ship.id)).all(), ["ship 3", "ship 15", "ship 27"])
        rank = sa.func.rank().over(order_by=sa.func.count().desc())
        busiest = sa.select(Voyage.port, sa.func.count(), rank).group_by(Voyage.port).order_by(rank)
        self.assertEqual(self.session.execute(busiest).all(), [("Port 0", 23, 1), ("Port 1", 15, 2), ("Port 2", 7, 3)])
        self.assertEqual(sum(scalars(sa.select(Ship.tonnes).execution_options(yield_per=7))), 465)

    def test_a_savepoint_survives_an_error_and_a_delete_cascades(self) -> None:
        self.session.execute(sa.delete(Ship).where(Ship.tonnes > 3))
        with self.assertRaises(sa.exc.IntegrityError), self.session.begin_nested():
            self.session.get_one(Ship, 10, with_for_update=True).tonnes = Decimal(0)
        self.session.commit()
        self.assertEqual(self.session.scalar(sa.select(sa.func.count(Voyage.id))), 6)

    def test_reflection(self) -> None:
        self.session.execute(sa.text("CREATE TEMP VIEW names AS SELECT name FROM ships"))
        inspector = sa.inspect(self.session.connection())
        self.assertEqual(inspector.get_schema_names(), ["information_schema", "public"])
        self.assertEqual(sorted(inspector.get_table_names()), ["ships", "voyages"])
        self.assertEqual(inspector.get_temp_view_names(), ["names"])
        self.assertEqual(inspector.get_view_definition("names").split(), ["SELECT", "name", "FROM", "ships;"])
        self.assertEqual(sorted(inspector.get_sequence_names()), ["ships_id_seq", "voyages_id_seq"])
        self.assertEqual(inspector.get_table_comment("ships"), {"text": "The fleet"})

        columns = {column["name"]: column for column in inspector.get_columns("ships")}
        types = [column["type"].compile(self.engine.dialect) for column in columns.values()]
        self.assertEqual(types, ["INTEGER", "VARCHAR(40)", "rig", "NUMERIC(8, 2)", "NUMERIC", "TEXT[]", "JSONB"])
        self.assertEqual(columns["id"]["identity"]["start"], 10)
        self.assertEqual(columns["name"]["comment"], "As painted")
        self.assertEqual(columns["rig"]["type"].enums, ["sloop", "barque"])
        self.assertEqual(columns["tonnes"]["default"], "'1'::numeric")
        self.assertEqual(columns["kilos"]["computed"]["sqltext"], "(tonnes * (1000)::numeric)")

        self.assertEqual(inspector.get_pk_constraint("ships")["constrained_columns"], ["id"])
        self.assertEqual([u["column_names"] for u in inspector.get_unique_constraints("ships")], [["name"]])
        self.assertEqual([c["sqltext"] for c in inspector.get_check_constraints("ships")], ["tonnes > 0::numeric"])
        (key,) = inspector.get_foreign_keys("voyages")
        self.assertEqual((key["referred_table"], key["options"]), ("ships", {"ondelete": "CASCADE"}))
        (index,) = inspector.get_indexes("voyages")
        self.assertEqual(index["expressions"], ["lower(port::text)", "sailed"])
        self.assertEqual(index["column_sorting"], {"sailed": ("desc",)})
        self.assertEqual(index["dialect_options"]["postgresql_where"], "(id > 0)")

    def test_a_reflected_schema_can_be_queried(self) -> None:
        reflected = sa.MetaData()
        reflected.reflect(self.engine)
        ships, voyages = reflected.sorted_tables
        latest = sa.select(ships.c.name).join(voyages).order_by(voyages.c.sailed.desc())
        self.assertEqual(self.session.scalar(latest), "ship 30")
