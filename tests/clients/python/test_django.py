"""Django migrates an application and its own, forwards and back, and works through the ORM."""

import datetime as dt
import io
import os
import unittest
from decimal import Decimal
from zoneinfo import ZoneInfo

import django
from django.conf import settings

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}},
    INSTALLED_APPS=[f"django.contrib.{app}" for app in ("auth", "contenttypes", "postgres", "sessions")]
    + ["harbour"],
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    TIME_ZONE="Europe/Oslo",
)
django.setup()

from django.contrib.auth.models import Permission, User
from django.contrib.postgres.aggregates import ArrayAgg
from django.core.management import call_command
from django.db import IntegrityError, connection, transaction
from django.db.models import Count, Exists, F, OuterRef, Q, Subquery, Sum, Window
from django.db.models.functions import Rank, TruncDate
from django.test import TestCase
from harbour.models import Port, Ship

LATE_EVENING = dt.datetime(2025, 6, 1, 23, 30, tzinfo=dt.UTC)


def manage(*arguments: str) -> str:
    printed = io.StringIO()
    call_command(*arguments, stdout=printed)
    return printed.getvalue()


def setUpModule() -> None:
    manage("migrate")


class Schema(unittest.TestCase):
    def test_migrations_keep_the_data_in_both_directions(self) -> None:
        self.assertIn("No changes", manage("makemigrations", "--check"))
        manage("migrate", "harbour", "0001")
        with connection.cursor() as cursor:
            cursor.execute("SELECT title, weight, mast FROM harbour_boat")
            self.assertEqual(cursor.fetchall(), [("Fram", "402.00", None)])
        manage("migrate", "harbour", "zero")
        self.assertNotIn("harbour_boat", connection.introspection.table_names())
        manage("migrate")
        self.assertEqual(Ship.objects.values_list("name", "home__name", "kilos").get(), ("Fram", "Oslo", 402_000))

    def test_models_are_read_from_the_catalog(self) -> None:
        source = manage("inspectdb", "harbour_port", "harbour_ship")
        for line in [
            "id = models.BigAutoField(primary_key=True)",
            "name = models.CharField(unique=True, max_length=60)",
            "db_table_comment = 'Where ships call'",
            "name = models.TextField(db_comment='As painted')",
            "tonnes = models.DecimalField(max_digits=10, decimal_places=2)",
            "home = models.ForeignKey(HarbourPort, models.DO_NOTHING)",
            "unique_together = (('home', 'name'),)",
        ]:
            self.assertIn(line, source)

    def test_a_foreign_key_is_checked_at_commit(self) -> None:
        with self.assertRaises(IntegrityError), transaction.atomic():
            orphan = Ship.objects.create(name="Mary Celeste", home_id=999, tonnes=282)
        self.assertFalse(Ship.objects.filter(pk=orphan.pk).exists())

    def test_an_iterator_outlives_its_transaction(self) -> None:
        names = Permission.objects.values_list("codename", flat=True).order_by("codename")
        self.assertEqual(list(names.iterator(chunk_size=5)), sorted(names))


class Orm(TestCase):
    @classmethod
    def setUpTestData(cls) -> None:
        Port.objects.all().delete()
        ports = Port.objects.bulk_create(Port(name=name) for name in ("Brest", "Cork", "Århus"))
        ships = Ship.objects.bulk_create(
            Ship(
                name=f"ship {n}",
                home=ports[n % 3],
                tonnes=n,
                launched=LATE_EVENING + dt.timedelta(hours=12 * n),
                papers={"crew": n, "owner": {"name": f"owner {n % 2}"}},
                flags=["no", f"x{n % 4}"],
            )
            for n in range(1, 13)
        )
        ports[0].visitors.set(ships[:5])

    def names(self, *conditions: Q | Exists, **lookups: object) -> list[str]:
        return [ship.name for ship in Ship.objects.filter(*conditions, **lookups).order_by("tonnes")]

    def test_lookups(self) -> None:
        self.assertEqual(self.names(home__name__iexact="åRHUS", name__regex=r"\d{2}$"), ["ship 11"])
        self.assertEqual(self.names(name__startswith="ship 1", flags__overlap=["x0", "x3"]), ["ship 11", "ship 12"])
        self.assertEqual(self.names(papers__crew__lt=4, papers__owner__name="owner 1"), ["ship 1", "ship 3"])
        self.assertEqual(self.names(papers__contains={"crew": 7}, papers__has_key="owner"), ["ship 7"])
        self.assertEqual(self.names(calls=F("home")), ["ship 3"])
        heavier = Ship.objects.filter(home=OuterRef("home"), tonnes__gt=OuterRef("tonnes"))
        self.assertEqual(self.names(~Exists(heavier)), ["ship 10", "ship 11", "ship 12"])

    def test_aggregates_and_windows(self) -> None:
        lightest = Ship.objects.filter(home=OuterRef("pk")).order_by("tonnes").values("name")[:1]
        ports = Port.objects.annotate(
            total=Sum("fleet__tonnes"),
            large=ArrayAgg("fleet__kilos", filter=Q(fleet__tonnes__gt=8), order_by="-fleet__kilos"),
            lightest=Subquery(lightest),
        )
        brest = ports.filter(total__gte=30).values_list("name", "total", "large", "lightest").get()
        self.assertEqual(brest, ("Brest", Decimal(30), [12_000, 9_000], "ship 3"))
        ranked = Ship.objects.annotate(rank=Window(Rank(), partition_by="home", order_by="-tonnes"))
        self.assertEqual(sorted(ranked.filter(rank=2).values_list("tonnes", flat=True)), [7, 8, 9])

    def test_days_are_those_of_the_time_zone(self) -> None:
        for zone, first in [("Europe/Oslo", 1), ("America/Lima", 2)]:
            days = Ship.objects.values_list(TruncDate("launched", tzinfo=ZoneInfo(zone))).annotate(n=Count("*"))
            self.assertEqual(min(days), (dt.date(2025, 6, 2), first))

    def test_changes_in_bulk(self) -> None:
        ships = list(Ship.objects.select_for_update(of=["self"]).select_related("home").filter(tonnes__lt=3))
        for ship in ships:
            ship.tonnes = F("tonnes") * 100
        self.assertEqual(Ship.objects.bulk_update(ships, ["tonnes"]), 2)
        again = [Ship(name="ship 3", home=Port.objects.get(name="Brest"), tonnes=300)]
        Ship.objects.bulk_create(again, update_conflicts=True, unique_fields=["home", "name"], update_fields=["tonnes"])
        self.assertEqual(self.names(kilos__gte=100_000), ["ship 1", "ship 2", "ship 3"])
        self.assertEqual(Port.objects.filter(name="Cork").delete()[1]["harbour.Ship"], 4)

    def test_constraints(self) -> None:
        with self.assertRaisesMessage(IntegrityError, '"floats"'), transaction.atomic():
            Ship.objects.update(tonnes=F("tonnes") - 1)
        with self.assertRaisesMessage(IntegrityError, "is not present"), transaction.atomic():
            Ship.objects.update(home_id=999)
            connection.check_constraints()

    def test_permissions(self) -> None:
        user = User.objects.create_user("pilot")
        user.groups.create(name="pilots").permissions.add(Permission.objects.get(codename="change_ship"))
        self.assertEqual(User.objects.get(username="pilot").get_all_permissions(), {"harbour.change_ship"})
