"""Settings for trying the tutor on one's own machine."""

import os

DATABASE = os.environ.get("TUTOR_DATABASE", "tutor.db")  # A SQLite file, or a postgresql:// URL.
if DATABASE.startswith("postgresql://"):
    from psycopg.conninfo import conninfo_to_dict

    options = conninfo_to_dict(DATABASE)
    engine, name, test = "postgresql", options.pop("dbname"), {}
else:
    # A transaction that reads before it writes must take SQLite's lock at its start.
    engine, name, options = "sqlite3", DATABASE, {"transaction_mode": "IMMEDIATE"}
    test = {"NAME": f"{name}.test"}  # The store cannot share a database that is in memory.
backend = f"django.db.backends.{engine}"
DATABASES = {"default": {"ENGINE": backend, "NAME": name, "OPTIONS": options, "TEST": test}}
TEST_RUNNER = "tutor.database.TestRunner"

SECRET_KEY = os.environ["TUTOR_SECRET_KEY"]
ALLOWED_HOSTS = os.environ.get("TUTOR_HOSTS", "localhost,127.0.0.1").split(",")
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "tutor",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": ["django.contrib.auth.context_processors.auth"]},
    }
]
ROOT_URLCONF = "tutor.urls"
LOGIN_URL, LOGIN_REDIRECT_URL = "/login/", "/"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
