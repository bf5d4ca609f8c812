"""One log, written in every format and spelling, and then damaged at random."""

import csv
import gzip
import io
import json
import random
import zipfile
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckt_adapters.readers import read_log
from ckt_engine import Model, Params
from ckt_engine.errors import LogError

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

PROBLEMS = {
    "11": {"-3x": ["1"], "x, then y": ["1", "13"]},
    "12": {"é;": ["13", "113"], '5"': ["1"]},
}
MODEL = Model(problems=PROBLEMS, default=Params(0.6, 0.3, 0.2, 0.05))


class Row(NamedTuple):
    student: str
    problem: str
    view: int
    step: str
    kcs: list
    correct: bool
    time: datetime
    first: bool


def simulated(rng):
    rows, time = [], datetime(2024, 3, 14, 11, 50, tzinfo=UTC)
    for view in range(1, rng.randint(2, 20)):
        student, problem = rng.choice(["7", "8"]), rng.choice(list(PROBLEMS))
        for step, kcs in PROBLEMS[problem].items():
            for attempt, correct in enumerate([True] if rng.random() < 0.7 else [False, True]):
                time += timedelta(minutes=rng.choice([1, 2, 30]))
                rows.append(Row(student, problem, view, step, kcs, correct, time, not attempt))
    rng.shuffle(rows)
    return rows


def spelled(rng, header, rows, separators=",;\t"):
    """A table as someone might save it."""
    separator = rng.choice(separators)
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending = rng.choice(["\n", "\r\n", "\r"])
    writer = csv.writer(
        text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator=ending
    )
    writer.writerows(rng.choice([[], [["Results, term 2"], []]]))
    writer.writerow(map(rng.choice([str, str.upper, str.lower, " {} ".format]), header))
    for row in rows:
        writer.writerows([row, *rng.choice([[], [], [], [[]], [[""] * len(header)]])])
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"]))


def clock(rng):
    east = timezone(timedelta(hours=5, minutes=30))
    patterns = ["%Y-%m-%d %H:%M:%S.0", "%m/%d/%y %H:%M", "%d/%m/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S"]
    return rng.choice(
        [
            lambda time: time.astimezone(east).isoformat(),
            lambda time: f"{time.timestamp():.0f},0",
            lambda time: int(time.timestamp() * 1000),
            *(lambda time, pattern=pattern: time.strftime(pattern) for pattern in patterns),
        ]
    )


def plain(rng, rows):
    header = rng.choice(
        [
            "student,problem,view,step,kcs,correct,time",
            "user_id,problem_id,view_id,step_name,skill_name,is_correct,timestamp",
            "Learner ID,Question,Problem View,Step,Knowledge Components,Outcome,Answered At",
        ]
    )
    words = rng.choice([(0, 1), ("0.0", "1.0"), ("0,0", "1,0"), ("FALSE", "TRUE"), ("hint", "ok")])
    when = clock(rng)
    cells = [[*r[:4], "~~".join(r.kcs), words[r.correct], when(r.time)] for r in rows]
    return spelled(rng, header.split(","), cells)


def steps(rng, rows):
    outcome, words = rng.choice(
        [("First Attempt", ("incorrect", "correct")), ("Correct First Attempt", (0, 1))]
    )
    header = ["Anon Student Id", "Problem Name", "Problem View", "Step Name", "KC(m)", outcome]
    when = clock(rng)
    cells = [[*r[:4], "~~".join(r.kcs), words[r.correct], when(r.time)] for r in rows]
    return spelled(rng, [*header, "First Transaction Time"], cells, "\t\t,")


def transactions(rng, rows):
    header = ["Anon Student Id", "Problem Name", "Problem View", "Step Name", "Outcome", "Time"]
    when = clock(rng)
    cells = [[*r[:4], ("BUG", "CORRECT")[r.correct], when(r.time), *r.kcs] for r in rows]
    return spelled(rng, [*header, "KC (m)", "KC (m)"], cells, "\t\t,")


def assistments(rng, rows):
    header = ["user_id", "problem_id", "view", "step", "skill_id", "correct", "order_id", "time"]
    collapse = rng.random() < 0.5
    cells = [
        [*r[:4], skill, int(r.correct), int(r.time.timestamp()), r.time]
        for r in rows
        for skill in (["_".join(r.kcs)] if collapse else r.kcs)
    ]
    return spelled(rng, header, rng.sample(cells, len(cells)))


def records(rng, rows):
    return [row._asdict() for row in rows]


def json_text(rng, objects):
    lines = "".join(json.dumps(each, default=str) + "\n" for each in objects)
    return rng.choice([lines, json.dumps(objects, default=str, indent=1)]).encode()


def xapi(rng, rows):
    statements = [
        {
            "id": f"id-{at}",
            "actor": {"openid": row.student},
            "verb": {"id": "https://verbs.example/answered"},
            "object": {"id": row.step},
            "result": rng.choice([{"success": row.correct}, {"score": {"scaled": +row.correct}}]),
            "context": {"registration": f"view-{row.view}"},
            "timestamp": row.time,
        }
        for at, row in enumerate(rows)
    ]
    return json_text(rng, rng.choice([statements, [{"statements": statements}]]))


def json_records(rng, rows):
    return json_text(rng, records(rng, rows))


def arrow(rng, rows):
    return pa.Table.from_pylist(records(rng, rows))


def parquet(rng, rows):
    pq.write_table(arrow(rng, rows), saved := io.BytesIO())
    return saved.getvalue()


def pandas_frame(rng, rows):
    return pd.DataFrame(records(rng, rows))


def polars_frame(rng, rows):
    return pl.DataFrame(records(rng, rows))


def packed(rng, content):
    method = rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("log"), content, method)
    return rng.choice([content, gzip.compress(content, mtime=0), zipped.getvalue()])


FILES = [plain, steps, transactions, assistments, json_records, xapi, parquet]
OBJECTS = [records, arrow, pandas_frame, polars_frame]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("spellings") / "log"


def histories(log):
    sizes = [(log.serving == serving).sum() for serving in log.serving]
    columns = log.student, log.time, log.problem, log.step, log.kcs, log.correct
    spent = map(str, log.seconds[log.serving])
    return sorted(zip(*(column.tolist() for column in columns), spent, sizes, strict=True))


@pytest.mark.parametrize("write", FILES + OBJECTS)
@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_every_format_and_spelling_gives_one_log(path, write, seed):
    rng = random.Random(seed)
    rows = simulated(rng)
    source = write(rng, rows)
    if write in FILES:
        path.write_bytes(packed(rng, source))
    model = MODEL if write is xapi else None
    log = read_log(path if write in FILES else source, model=model).mapped(model)

    assert histories(log) == histories(read_log(records(rng, rows)))
    firsts = sorted((row.student, row.time.timestamp()) for row in rows if row.first)
    assert sorted(zip(log.student.tolist(), log.time, strict=True)) == firsts
    assert len(log) + sum(log.skipped.values()) - log.skipped.get(
        "merged into its answer", 0
    ) == len(rows)


def test_every_format_gives_one_audit(path, ckt, tmp_path):
    (model := tmp_path / "model.json").write_text(json.dumps(MODEL.to_dict()))
    rng = random.Random(5)
    rows, audits = simulated(rng), []
    for write in FILES:
        path.write_bytes(packed(rng, write(rng, rows)))
        audit = ckt("audit", path, "--model", model, "--json").json()
        audits.append([audit[key] for key in ("students", "steps", "problems", "rules")])
    assert audits == [audits[0]] * len(FILES)
    assert audits[0][-1]["conjunctive"]["unnecessary"] > 0


SPLINTERS = [
    *(bytes([byte]) for byte in b'\0\xff\t\r\n",;.-[]{}:09'),
    *(
        b"null",
        b"1e999",
        b"9" * 5000,
        b"[" * 2000,
        b"\\ud800",
        b"~~",
        b"nan",
        b"{}",
        b"[]",
        b"true",
    ),
]


def damaged(rng, content):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        patch = rng.choice([rng.choice(SPLINTERS), rng.randbytes(1), content[at // 2 : at], b""])
        content = content[:at] + patch + content[at + rng.choice([0, 1, len(patch), 9, 10**6]) :]
    return content


@pytest.mark.parametrize("write", FILES)
def test_a_damaged_file_gives_a_sound_log_or_our_own_error(path, write):
    rng, refused, tries = random.Random(write.__name__), 0, 250
    for _ in range(tries):
        content = write(rng, simulated(rng)[:6])
        inside = rng.random() < 0.7
        path.write_bytes(damaged(rng, content if inside else packed(rng, content)))
        try:
            log = read_log(path, model=MODEL)
        except LogError as error:
            refused += str(path) in str(error) and len(str(error)) < 10_000
        else:
            tries -= 1
            assert all(name.encode() for name in log.student.values + log.kc_names)
    assert refused == tries > 0


ODD_VALUES = [None, True, -1, 0.5, 1e308, 10**400, "", "x", "\ud800", [], [[]], {}, {"id": {}}]


def replaced(rng, value):
    if isinstance(value, dict) and value and rng.random() < 0.85:
        key = rng.choice(list(value))
        return {**value, key: replaced(rng, value[key])}
    return rng.choice(ODD_VALUES)


@pytest.mark.parametrize("write", [json_records, xapi])
def test_a_value_of_the_wrong_kind_gives_a_log_or_our_own_error(path, write):
    rng, outcomes = random.Random(0), set()
    for _ in range(250):
        first, _ = json.JSONDecoder().raw_decode(write(rng, simulated(rng)[:1]).decode())
        first = first[0] if isinstance(first, list) else first
        first = first.get("statements", [first])[0]
        path.write_text(json.dumps([first, replaced(rng, first)]))
        try:
            outcomes.add(len(read_log(path, model=MODEL)) > 0)
        except LogError:
            outcomes.add(False)
    assert outcomes == {True, False}
