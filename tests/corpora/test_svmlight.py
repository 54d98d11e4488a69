import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from corpora.errors import InputError
from corpora.svmlight import read_svmlight


@pytest.mark.parametrize("zero_based", [True, False])
def test_vectors_equal_scikit_learns(tmp_path, zero_based):
    path = str(tmp_path / "data.svm")
    vectors = sparse.random(30, 12, 0.2, format="csr", random_state=0)
    labels = np.arange(30) % 3 - 1
    dump_svmlight_file(vectors, labels, path, zero_based=zero_based, comment="a", query_id=labels)
    ours, theirs = read_svmlight(path), load_svmlight_file(path)
    np.testing.assert_array_equal(ours[0].toarray(), theirs[0].toarray())
    assert ours[1].tolist() == labels.tolist()


@pytest.mark.parametrize(
    "line", ["x 1:1", "1 2:1 1:1", "1 1:nan", "1 -1:2", "1 3", "1 99999999999:1"]
)
def test_a_malformed_line_is_named(write, line):
    with pytest.raises(InputError, match="line 2: expected a label"):
        read_svmlight(write("data.svm", f"1 1:1\n{line}\n"))
