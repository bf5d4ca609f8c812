import pytest

from ckt_adapters.files import load_model, save_model, written_whole
from ckt_engine.errors import InputError, ModelError
from tests.builders import PUBLISHED


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")

    def fail_midway():
        with written_whole(path) as file:
            file.write("new")
            raise OSError(28, "No space left on device")

    with pytest.raises(InputError, match="No space left"):
        fail_midway()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.txt", "old")]


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    path, link = tmp_path / "model.json", tmp_path / "current.json"
    path.touch(0o600)
    link.symlink_to(path)
    save_model(PUBLISHED, link)
    assert (load_model(path), path.stat().st_mode & 0o777) == (PUBLISHED, 0o600)


def test_a_model_error_names_the_file(tmp_path):
    with pytest.raises(ModelError, match=r"gone\.json: cannot read"):
        load_model(tmp_path / "gone.json")
    (tmp_path / "bad.json").write_text('{"format": 1,\n oops}')
    with pytest.raises(ModelError, match=r"bad\.json: not valid JSON.*line 2"):
        load_model(tmp_path / "bad.json")
