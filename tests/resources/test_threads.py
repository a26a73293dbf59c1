import os
import threading

import numpy as np
import pytest

from mdpdsl.resources import threads


@pytest.mark.parametrize("count", [1, 2, 5])
def test_shares_cover_each_row_once_and_come_back_in_order(count):
    first = np.cumsum([0, 9, 0, 0, 1, 1, 40, 2, 0], dtype=np.int32)
    shares = threads.share(lambda begin, end: list(range(begin, end)), first, 10**9, count)
    assert len(shares) == count
    assert [row for rows in shares for row in rows] == list(range(8))


def test_a_busy_pool_leaves_the_job_to_its_caller():
    free = threading.Event()
    waiting = [threads.ahead(free.wait, 2) for _ in range(os.cpu_count())]
    try:
        assert threads.ahead(threading.get_ident, 2)() == threading.get_ident()
    finally:
        free.set()
    assert all(finish() for finish in waiting)


def test_an_error_in_a_share_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.share(lambda begin, end: 1 / (4 - end), np.arange(5), 10**9, 2)
