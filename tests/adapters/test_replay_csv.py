import csv

import attrs
import pytest

from ckt_adapters import replay_csv
from ckt_adapters.writers import unguarded
from ckt_engine import Conjunctive, Event, Model, Standard
from ckt_engine.log import log_of_events
from ckt_engine.replay import replay, replaying, replays
from tests.builders import USUAL

NAMES = ["=1+1", "-x", 'a "b", c', "two\nlines", "cr\r", " é ", "007"]


class Sure(Standard):
    def predict(self, kcs):
        return kcs[0].known > 0.5


@pytest.mark.parametrize("tags", [(), ("=arm", "after")])
@pytest.mark.parametrize("rule", [Conjunctive(), Sure()])
def test_the_file_holds_the_records_and_no_formula(tmp_path, monkeypatch, rule, tags):
    monkeypatch.setattr(replay_csv, "CHUNK", 5)
    monkeypatch.setattr(replaying, "PIECE", 20)
    monkeypatch.setattr(replaying, "SMALLEST_BLOCK", 1)
    answers = [(n, Event(n, n, at != 1, tuple(sorted([n, "k"])))) for n in NAMES for at in range(4)]
    log, model = log_of_events(answers), Model(default=USUAL)
    log = attrs.evolve(log, tags=dict.fromkeys(tags, log.student))
    traced, pieces = replay(log, model, rule), list(replays(log, model, rule)[0])
    assert len(pieces) > 1
    assert replay_csv.write_replays(pieces, tmp_path / "out.csv") == len(traced.entries)
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, [*map(unguarded, next(csv.reader(file)))]))
    assert list(rows[0])[10:] == (["=arm", "meta.after"] if tags else [])
    for row, record in zip(rows, traced.records(), strict=True):
        assert not any(cell.startswith(("=", "-")) for cell in row.values())
        read = {
            key: unguarded(cell) if isinstance(record[key], str) else float(cell)
            for key, cell in row.items()
        }
        assert read == pytest.approx(record, abs=1e-12)
