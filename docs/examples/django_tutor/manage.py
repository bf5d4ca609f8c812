"""A small, complete tutor. README.md says how to run it."""

import os

from django.core.management import execute_from_command_line

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tutor.settings")
execute_from_command_line()
