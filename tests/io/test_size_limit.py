"""`ulimit -f` also covers the library's shared memory and mpiexec's output. errors.c tests it on files."""

import harness
import pytest


def run_limited(blocks, command, folder):
    script = f'ulimit -f {blocks}; exec "$@" > output'
    return harness.run(["sh", "-c", script, "sh", harness.MPIEXEC, "-n", 2, *command], cwd=folder)


@pytest.mark.parametrize(("blocks", "words"), [(0, "File too large"), (100, "ulimit -f")])
def test_a_limit_too_low_to_start_is_explained(tmp_path, blocks, words):
    result = run_limited(blocks, [harness.program("io/storage")], tmp_path)
    assert result.returncode != 0
    assert words in result.stderr


def test_output_beyond_the_limit_is_explained(tmp_path):
    result = run_limited(100, ["seq", 100000], tmp_path)
    assert result.returncode == 1
    assert "File too large" in result.stderr
