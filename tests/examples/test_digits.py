"""The C example learns handwritten digits, and can stop and go on."""

import numpy as np
import sklearn.datasets


def test_it_learns_and_resumes_exactly(build, execute, example, tmp_path):
    rows = np.column_stack(sklearn.datasets.load_digits(return_X_y=True))
    np.savetxt(tmp_path / "digits.csv", rows, "%d", ",")
    execute(build / "examples/digits_compile", tmp_path / "digits.pbart")

    def train(checkpoint, steps):
        return example(
            "digits_train", "digits.pbart", "digits.csv", checkpoint, steps, cwd=tmp_path
        )

    right, _, asked = train("unbroken", 800).splitlines()[-1].split()[:3]
    assert int(right) >= 0.97 * int(asked)
    train("resumed", 333)
    assert "step 300" not in train("resumed", 800)
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "unbroken").read_bytes()
