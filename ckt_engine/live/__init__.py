"""Helpers of the live path. Like it, they import no numpy."""
