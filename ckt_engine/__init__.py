"""Conjunctive knowledge tracing."""
