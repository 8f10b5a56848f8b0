import errno
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from robustpath.errors import explained
from robustpath.runtime.files import replacing
from robustpath.runtime.job import ChunkRows, spans_of
from robustpath.runtime.weights import save_weights


def draw(span):
    return {"values": torch.rand(span.stop - span.start, 2).numpy()}


def test_chunks_resume_to_the_same_arrays_without_repeating_work(job, tmp_path):
    unbroken = replace(job, progress=tmp_path / "unbroken").in_chunks("work", 10, 3, draw).joined("")["values"]
    started = []

    def fragile(span):
        started.append(span.start)
        if started == [0, 3, 6]:
            raise KeyboardInterrupt
        return draw(span)

    with pytest.raises(KeyboardInterrupt):
        job.in_chunks("work", 10, 3, fragile)
    np.testing.assert_array_equal(job.in_chunks("work", 10, 3, fragile).joined("")["values"], unbroken)
    assert started == [0, 3, 6, 6, 9] and len(np.unique(unbroken)) == 20


@pytest.mark.parametrize("size", [1, 3, 10, 20])
def test_chunks_read_as_one_array(job, size):
    chunks = job.in_chunks("work", 10, size, draw)
    whole = chunks.joined("")["values"]
    for span in [*spans_of(10, 4), slice(0, 32)]:
        np.testing.assert_array_equal(ChunkRows(chunks, "values", 10)[span], whole[span])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "weights.safetensors"
    save_weights({"old": torch.ones(1)}, path)
    with pytest.raises(SystemExit, match="the disk is full"), explained(), replacing(path) as partial:
        partial.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list(tmp_path.iterdir()) == [path] and list(load_file(path)) == ["old"]
