"""How much memory the system can still give."""

import math
import re
from contextlib import suppress
from pathlib import Path

_CONTROL_GROUP = Path("/sys/fs/cgroup")  # In a container, its own.


def free_memory(*, with_swap: bool = False) -> float:
    """In bytes, on Linux; elsewhere infinity."""
    return min(_free_on_machine(with_swap), _free_in_container())


def _free_on_machine(with_swap: bool) -> float:
    names = "MemAvailable|SwapFree" if with_swap else "MemAvailable"
    with suppress(OSError):
        text = Path("/proc/meminfo").read_text()
        if "MemAvailable" in text:
            return 1024 * sum(map(int, re.findall(rf"(?:{names}):\s*(\d+)", text)))
    return math.inf


def _free_in_container() -> float:
    """Cached files count towards the limit too, but give way when memory is needed."""
    with suppress(OSError, ValueError):  # With no limit, the file says "max".
        limit = int((_CONTROL_GROUP / "memory.max").read_text())
        usage = (_CONTROL_GROUP / "memory.stat").read_text()
        return limit - sum(map(int, re.findall(r"^(?:anon|shmem) (\d+)", usage, re.MULTILINE)))
    return math.inf
