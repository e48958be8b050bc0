"""Settings for Django's own tests. The server is the one that PGHOST, PGPORT and PGUSER name."""

DATABASES = {
    alias: {"ENGINE": "django.db.backends.postgresql", "NAME": f"django_{alias}"}
    for alias in ("default", "other")
}
SECRET_KEY = "only for tests"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
USE_TZ = False
TEST_RUNNER = "suite_runner.Runner"
