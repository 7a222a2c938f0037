import pytest

import rankgate
from rankgate.errors import InputError


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_files_in_another_encoding(spark, tmp_path, encoding):
    path = tmp_path / "scored.csv"
    path.write_text("user,label,score\né,1,.9\né,0,.8\nè,1,.3\nè,0,.2\n", encoding)
    with pytest.raises(InputError, match="`encoding`"):
        rankgate.metrics(path, spark=spark)
    model = rankgate.metrics(path, encoding=encoding, spark=spark)["models"]["score"]
    assert (model["auc"]["value"], model["gauc"]["value"]) == (3 / 4, 1)


def test_scores_that_fit_32_bits_meet_those_that_do_not(spark, tmp_path):
    (tmp_path / "a.csv").write_text("user,label,score\nu,1,0.5\nu,0,0.25\n")
    (tmp_path / "b.csv").write_text("user,label,score\nu,0,0.500000000001\nu,0,-1e300\nu,0,0.5\n")
    model = rankgate.metrics(tmp_path / "*.csv", spark=spark)["models"]["score"]
    assert (model["auc"]["value"], model["mrr"]["value"]) == pytest.approx((2.5 / 4, 5 / 12))
