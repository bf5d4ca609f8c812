"""What audits find in public logs, and what they cost: the Audits section of docs/performance.md.

    CKT_REAL_LOGS=FOLDER python -m benchmarks.audits [--against CHECKOUT]

The logs that are timed are simulated. `--against` also times another checkout's audit.
"""

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Cost, ckt, measure

_MILLION = """
import pathlib, sys
from tests.synthetic import mixed_log, write_plain
write_plain(mixed_log([500] * 2000, kcs=100, items=1000)[0], pathlib.Path(sys.argv[1]))
"""


def findings(logs: Path) -> None:
    print("| log | right overall | unnecessary | right there | skippable | right there |")
    print("|---" * 6 + "|")
    for log in sorted(logs.glob("plain/*_train.csv")):
        found = ckt("audit", log).result
        own, skippable = found["rules"]["conjunctive"], found["skippable"]
        shares = [
            found["success"],
            *(own["unnecessary"] / found["problems"], own["success"]),
            *(skippable["problems"] / found["problems"], skippable["success"]),
        ]
        cells = ("-" if share is None else f"{share:.3f}" for share in shares)
        print(f"| {log.name.removesuffix('_train.csv')} | {' | '.join(cells)} |", flush=True)


def costs(log: Path, against: Path | None) -> None:
    measure(sys.executable, "-c", _MILLION, log)
    _show("a million steps", ckt("audit", log))
    if against is not None:
        path = f"PYTHONPATH={against}{os.pathsep}{against / 'adapters'}"
        words = sys.executable, "-P", "-m", "ckt_adapters.cli", "audit", log, "--json"
        _show("the same, by the other checkout", measure("env", path, *words))

    draw, header = random.Random(0), "student,problem,kcs,correct\n"
    rows = (f"s{n},p{n},k{n},{draw.random() < 0.7:d}\n" for n in range(10_000))
    log.write_text(header + "".join(rows))
    _show("10,000 rows, all ids distinct", ckt("audit", log))
    for width in 100, 256:
        sets = ("~~".join(f"k{kc}" for kc in draw.sample(range(400), width)) for _ in range(5000))
        rows = (f"s{n // 100},p{n},{kcs},{draw.random() < 0.7:d}\n" for n, kcs in enumerate(sets))
        log.write_text(header + "".join(rows))
        _show(f"5,000 steps of {width} KCs", ckt("audit", log))


def _show(label: str, cost: Cost) -> None:
    print(f"{label}: {cost.cpu:.1f} s, {cost.mib:,.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    args = parser.parse_args()
    if "CKT_REAL_LOGS" in os.environ:
        findings(Path(os.environ["CKT_REAL_LOGS"]))
    with tempfile.TemporaryDirectory() as folder:
        costs(Path(folder, "log.csv"), args.against)


if __name__ == "__main__":
    main()
