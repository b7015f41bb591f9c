import kaldiio
import numpy as np
import pytest

from hmmhtr import InputError
from hmmhtr.formats.matrix_archives import read_matrices

MATRICES = {"b": np.eye(2, dtype=np.float32), "a": np.full((3, 2), 0.5, np.float32)}


@pytest.mark.parametrize("is_text", [False, True])
def test_an_scp_file_selects_its_matrices_also_after_a_move(tmp_path, is_text):
    (directory := tmp_path / "old name").mkdir()
    kaldiio.save_ark(str(directory / "m.ark"), MATRICES, scp=str(directory / "m.scp"), text=is_text)
    np.testing.assert_equal(read_matrices(directory / "m.scp"), MATRICES)
    np.testing.assert_equal(read_matrices(directory.rename(tmp_path / "new") / "m.scp"), MATRICES)


def test_a_command_in_an_scp_file_is_rejected(write_file):
    with pytest.raises(InputError, match="no command"):
        read_matrices(write_file("m.scp", "a copy-feats m.ark - |\n"))
