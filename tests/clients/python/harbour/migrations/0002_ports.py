from typing import Any

from django.db import migrations, models


def found(apps: Any, schema_editor: Any) -> None:
    apps.get_model("harbour", "Port").objects.create(name="Oslo")


class Migration(migrations.Migration):
    dependencies = [("harbour", "0001_first_draft")]
    operations = [
        migrations.CreateModel(
            "Port",
            [
                ("id", models.AutoField(primary_key=True)),
                ("name", models.CharField(max_length=30, unique=True)),
            ],
        ),
        migrations.RunPython(found, migrations.RunPython.noop),
        migrations.AddField(
            "Boat",
            "home",
            models.ForeignKey("harbour.port", models.CASCADE, related_name="fleet", default=1),
            preserve_default=False,
        ),
        migrations.AddField("Boat", "calls", models.ManyToManyField("harbour.port", related_name="visitors")),
    ]
