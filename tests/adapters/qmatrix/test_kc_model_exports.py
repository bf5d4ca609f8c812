"""DataShop's KC-model exports, as input and as the template of an import file."""

import random

import pytest

from ckt_adapters.qmatrix import datashop_import, read_q
from ckt_adapters.readers import read_log
from ckt_engine import CktError, InputError
from ckt_engine.fit import UNFITTED
from ckt_engine.mapping import Step, StepMap
from ckt_engine.remap import mapping_of

OWN = [
    b"Step ID\tProblem Hierarchy\tProblem Name\tStep Name\tAvg Hints\tKC (Old)\tKC (Old)",
    b"a1\t(Unit) A, (Section) B\tP\t-x = 3\t0.50\tadd\t ",
    b'a2\t(Unit) A, (Section) B\tP\t"y\t\xff\tadd\tcarry',
    b"a3\t(Unit) C\tP\t-x = 3\t.\t\t",
]
ITEMS = ["Unit A, Section B / P :: -x = 3", 'Unit A, Section B / P :: "y']


@pytest.fixture
def export(tmp_path):
    ends = [b"\tKC (new KC model name)\t", b"\t", b"", b""]
    path = tmp_path / "export.txt"
    path.write_bytes(b"".join(own + end + b"\r\n" for own, end in zip(OWN, ends, strict=True)))
    return path


def mapping(**needs):
    return StepMap({Step.of(item): kcs for item, kcs in needs.items()})


def test_an_export_is_a_q_matrix_whose_items_are_spelt_as_in_a_log(export):
    assert read_q(export).to_mapping() == dict(zip(ITEMS, [["add"], ["add", "carry"]], strict=True))
    assert read_q(export, kc_model="KC (old)") == read_q(export)
    with pytest.raises(InputError, match=r"no KC model 'New'.*'Old'"):
        read_q(export, kc_model="New")


def test_an_import_file_keeps_the_exports_cells_and_repeats_the_new_column(export):
    lines = datashop_import(mapping(**{ITEMS[0]: ("=1+1", "b:c"), "a2": ("d",)}), export, "My-2")
    added = [b"\tKC (My-2)\tKC (My-2)", b"\t =1+1\tb:c", b"\td\t", b"\t\t"]
    written = "".join(lines).encode(errors="surrogateescape")
    assert written == b"".join(own + new + b"\r\n" for own, new in zip(OWN, added, strict=True))
    export.write_bytes(written)
    assert read_q(export, kc_model="My-2").to_mapping()[ITEMS[0]] == ["=1+1", "b:c"]


def test_the_default_name_avoids_those_in_the_export(export):
    lines = datashop_import(mapping(a1=("k",)), export)
    export.write_text("".join(lines), errors="surrogateescape")
    assert datashop_import(mapping(a1=("k",)), export)[0].endswith("(refined)\tKC (refined-2)\r\n")


@pytest.mark.parametrize("name", ["", "a" * 51, "v1.2", "(x)", "é", " x", "x\n", "old"])
def test_a_name_that_datashop_would_refuse_is_refused(export, name):
    with pytest.raises(InputError, match="KC model"):
        datashop_import(mapping(a1=("k",)), export, name)


@pytest.mark.parametrize("kc", ["a\tb", "a\nb", "a~~b", " a", "."])
def test_a_kc_that_would_not_survive_the_import_is_refused(export, kc):
    with pytest.raises(InputError, match="cannot keep the KC name"):
        datashop_import(mapping(a1=(kc,)), export)


def test_an_export_of_another_dataset_or_kind_is_refused(export):
    with pytest.raises(InputError, match="same dataset"):
        datashop_import(mapping(other=("k",)), export)
    export.write_text("Step ID,Problem Name,Step Name\na1,P,s\n")
    with pytest.raises(InputError, match="tab-separated"):
        datashop_import(mapping(a1=("k",)), export)


def test_a_damaged_template_gives_our_error_or_a_rectangle(export):
    draw, sample, widths = random.Random(0), export.read_bytes(), []
    for _ in range(300):
        at = draw.randrange(len(sample))
        junk = draw.choice([b"", b"\t", b"\n", b"\r", b'"', b"\0", b","])
        export.write_bytes(sample[:at] + junk + sample[at + draw.choice([0, 1, 9]) :])
        try:
            lines = datashop_import(mapping(a1=("k",)), export)
        except CktError:
            continue
        widths.append(len({line.count("\t") for line in lines}))
    assert set(widths) == {1}


def test_real_exports_name_the_same_steps_as_the_real_log(real_logs):
    folder = real_logs / "datashop"
    logged = mapping_of(read_log(folder / "ds76_tx_full.txt", kc_model="Textbook"), UNFITTED)
    assert set(read_q(folder / "ds76_kcm_new_model.txt").items) == set(logged.steps)
    assert read_q(folder / "ds76_kcm_lasso.txt", kc_model="Lasso Model").cells.shape == (139, 114)
    assert all(line.split("\t")[-1].strip() for line in
               datashop_import(logged, folder / "ds76_kcm_lasso.txt"))  # fmt: skip
