"""`mdpsolve` and `python -m mdpdsl`: a process that begins and ends with the command."""

import atexit
import gc
import os
import sys

_INTERRUPTED = 130


def run() -> None:
    gc.set_threshold(1_000_000)  # Importing makes many objects, and next to no garbage.
    status: list[int] = []
    # Registered first, it runs last, and spares taking apart every module that was loaded.
    atexit.register(lambda: os._exit(*status) if status else None)
    try:
        from mdpdsl.cli.main import main

        status.append(main())
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr, flush=True)
        status.append(_INTERRUPTED)
    sys.exit(*status)


if __name__ == "__main__":
    run()
