from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models
from django.db.models.functions import Lower, Now

BIG_KEY = {"auto_created": True, "primary_key": True, "serialize": False, "verbose_name": "ID"}


class Migration(migrations.Migration):
    dependencies = [("harbour", "0002_ports")]
    operations = [
        migrations.RenameModel("Boat", "Ship"),
        migrations.RenameField("Ship", "title", "name"),
        migrations.RenameField("Ship", "weight", "tonnes"),
        migrations.RemoveField("Ship", "mast"),
        migrations.AlterField("Port", "id", models.BigAutoField(**BIG_KEY)),
        migrations.AlterField("Ship", "id", models.BigAutoField(**BIG_KEY)),
        migrations.AlterField("Port", "name", models.CharField(max_length=60, unique=True)),
        migrations.AlterField("Ship", "name", models.TextField(db_index=True, db_comment="As painted")),
        migrations.AlterField("Ship", "tonnes", models.DecimalField(max_digits=10, decimal_places=2)),
        migrations.AlterModelTableComment("Port", "Where ships call"),
        migrations.AddField("Ship", "launched", models.DateTimeField(db_default=Now())),
        migrations.AddField("Ship", "papers", models.JSONField(default=dict)),
        migrations.AddField("Ship", "flags", ArrayField(models.CharField(max_length=2), default=list)),
        migrations.AddField(
            "Ship",
            "kilos",
            models.GeneratedField(
                expression=models.F("tonnes") * 1000, output_field=models.BigIntegerField(), db_persist=True
            ),
        ),
        migrations.AddIndex(
            "Ship", models.Index(Lower("name"), name="ship_by_name", condition=models.Q(tonnes__gt=10))
        ),
        migrations.AddConstraint("Ship", models.CheckConstraint(condition=models.Q(tonnes__gt=0), name="floats")),
        migrations.AddConstraint("Ship", models.UniqueConstraint(fields=["home", "name"], name="one_name_a_port")),
    ]
