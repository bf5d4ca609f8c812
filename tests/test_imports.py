"""The direction of imports: adapters use the engine, and the live path stands alone."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ENGINE = Path(__file__).parents[1] / "ckt_engine"
ROOTS = (ENGINE, ENGINE.parent / "adapters/ckt_adapters")
CALIBRATED_MODEL = Path(__file__).parent / "samples/model-1.json"
OUTSIDE = {"ckt_adapters", "csv", "io", "multiprocessing", "os", "pathlib", "pickle"}
OUTSIDE |= {"shutil", "socket", "sqlite3", "subprocess", "tempfile", "time", "urllib"}
EXTRAS = {
    "dask",
    "fastapi",
    "hypothesis",
    "jinja2",
    "pandas",
    "psycopg",
    "pyarrow",
    "scipy",
    "sklearn",
}
OFFLINE = {"audit", "evaluate", "fit", "log", "qmatrix", "replay", "simulate", "testing"}


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


@pytest.mark.parametrize(
    "path", sorted(ENGINE.rglob("*.py")), ids=lambda p: str(p.relative_to(ENGINE))
)
def test_the_engine_imports_no_adapter_and_touches_nothing_outside(path):
    outside = OUTSIDE - {"os"} if path.name == "memory.py" else OUTSIDE  # It only hears of forks.
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            assert not outside & {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.module.split(".")[0] not in OUTSIDE
        elif isinstance(node, ast.Call):
            assert getattr(node.func, "id", None) not in {"open", "print", "input"}


def test_the_live_path_imports_neither_numpy_nor_anything_offline():
    modules = loaded_by(
        "import ckt_adapters.files, ckt_adapters.selectors, ckt_adapters.sqlite\n"
        "from ckt_engine import *\n"
        f"model = ckt_adapters.files.load_model({str(CALIBRATED_MODEL)!r})\n"
        "engine = Engine(model)\n"
        "engine.observe('ada', '4*8', 'answer', False)\n"
        "engine.select('ada'), engine.predict('ada', '4*8', 'answer')"
    )
    assert not modules & {"numpy", *EXTRAS, *(f"ckt_engine.{name}" for name in OFFLINE)}


def test_the_demo_needs_no_extra():
    code = "from ckt_adapters.cli import main\nassert main(['demo', '--students', '5']) == 0"
    assert not loaded_by(code) & EXTRAS


def parts_imported_by(path, package):
    """The package's direct parts that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (start + alias.name for alias in node.names):
                if name.startswith(f"{package}."):
                    yield name.removeprefix(f"{package}.").split(".")[0]


@pytest.mark.parametrize(
    "folder",
    [path.parent for root in ROOTS for path in sorted(root.rglob("__init__.py"))],
    ids=lambda folder: folder.name,
)
def test_no_part_of_a_package_imports_one_that_imports_it(folder):
    root = next(root for root in ROOTS if folder.is_relative_to(root))
    package, imports = ".".join(folder.relative_to(root.parent).parts), defaultdict(set)
    for path in folder.rglob("*.py"):
        part = path.relative_to(folder).parts[0].removesuffix(".py")
        imports[part].update(set(parts_imported_by(path, package)) - {part})
    TopologicalSorter(imports).prepare()  # It raises, and names the cycle.
    assert "__init__" in imports
