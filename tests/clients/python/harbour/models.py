from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Lower, Now


class Port(models.Model):
    name = models.CharField(max_length=60, unique=True)

    class Meta:
        db_table_comment = "Where ships call"


class Ship(models.Model):
    name = models.TextField(db_index=True, db_comment="As painted")
    home = models.ForeignKey(Port, models.CASCADE, related_name="fleet")
    calls = models.ManyToManyField(Port, related_name="visitors")
    tonnes = models.DecimalField(max_digits=10, decimal_places=2)
    kilos = models.GeneratedField(
        expression=models.F("tonnes") * 1000, output_field=models.BigIntegerField(), db_persist=True
    )
    launched = models.DateTimeField(db_default=Now())
    papers = models.JSONField(default=dict)
    flags = ArrayField(models.CharField(max_length=2), default=list)

    class Meta:
        indexes = [models.Index(Lower("name"), name="ship_by_name", condition=models.Q(tonnes__gt=10))]
        constraints = [
            models.CheckConstraint(condition=models.Q(tonnes__gt=0), name="floats"),
            models.UniqueConstraint(fields=["home", "name"], name="one_name_a_port"),
        ]
