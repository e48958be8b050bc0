from typing import Any

from django.db import migrations, models


def launch(apps: Any, schema_editor: Any) -> None:
    apps.get_model("harbour", "Boat").objects.create(title="Fram", weight="402", mast=3)


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Boat",
            [
                ("id", models.AutoField(primary_key=True)),
                ("title", models.CharField(max_length=20, db_index=True)),
                ("weight", models.CharField(max_length=20, null=True)),
                ("mast", models.PositiveSmallIntegerField(null=True)),
            ],
        ),
        migrations.RunPython(launch, migrations.RunPython.noop),
    ]
