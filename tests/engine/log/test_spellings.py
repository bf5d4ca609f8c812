import pytest

from ckt_adapters.readers import read_log
from ckt_engine import Model, Params
from ckt_engine.replay import replay

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"


@pytest.mark.parametrize("logged", [COMPOSED, DECOMPOSED])
@pytest.mark.parametrize("own", [COMPOSED, DECOMPOSED])
def test_a_name_that_is_the_same_in_unicode_is_the_models_own(logged, own, tmp_path):
    path = tmp_path / "log.csv"
    rows = f"student,problem,step,kcs,correct\nada,{logged},{logged},other,1\nada,p,s,{logged},0\n"
    path.write_text(rows, encoding="utf-8")
    model = Model({own: Params(0.3, 0.2, 0.2, 0.1)}, {own: {own: [own]}})
    assert [record["kc"] for record in replay(read_log(path), model).records()] == [own, own]
