import os
import signal

from hypothesis import settings

from mdpdsl.system.cache import cache_folder

# With a worker on each core, BLAS's own threads would only spin while they wait for one another.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Tests that move the rest of the cache would otherwise compile the kernels again.
os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder("kernels").parents[1]))

# A run in a shell's background ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
