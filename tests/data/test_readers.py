import threading
from pathlib import Path

import pytest

from repro.data.pixels import BrokenImage
from repro.data.readers import SMALL_FILE_BYTES, read_each


@pytest.mark.parametrize(("size", "threaded"), [(10, False), (SMALL_FILE_BYTES, True)])
def test_results_and_faults_keep_their_order_with_or_without_threads(tmp_path, size, threaded):
    paths, threads = [str(tmp_path / str(number)) for number in range(150)], set()
    for path in paths:
        Path(path).write_bytes(bytes(size))

    def read(path):
        threads.add(threading.current_thread())
        if path == paths[70]:
            raise BrokenImage("torn")
        return path

    results = list(read_each(read, paths))
    assert str(results.pop(70)) == "torn"
    assert results == paths[:70] + paths[71:]
    assert (threading.current_thread() not in threads) == threaded
