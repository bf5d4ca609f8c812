"""Tracing whole logs with numpy, from the same rule code as the live path."""

from ckt_engine.replay.replaying import COLUMNS, Planned, Replay, replay, replays

__all__ = ["COLUMNS", "Planned", "Replay", "replay", "replays"]
