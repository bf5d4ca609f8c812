"""Numerical tools that know nothing of students: arrays, derivatives and intervals."""
