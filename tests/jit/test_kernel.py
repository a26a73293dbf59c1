import os
import subprocess
import sys
from functools import partial

import pytest

KERNEL = """
from mdpdsl.jit.kernel import Kernel
from other import OFFSET, scaled

@Kernel
def answer(x):
    return scaled(x) + OFFSET

print(answer.compiled()(1))
"""
OTHER = """
from mdpdsl.jit.kernel import inlined

OFFSET = {offset}

@inlined
def scaled(x):
    return {factor} * x
"""


def test_a_cached_kernel_follows_changes_in_other_files(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    for factor, offset in [(2, 10), (3, 10), (3, 20)]:
        (tmp_path / "other.py").write_text(OTHER.format(factor=factor, offset=offset))
        command = [sys.executable, "-B", "kernel.py"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert int(run.stdout) == factor + offset


def run_doubling(folder, before=""):
    """Twice 1.5 and twice 2, by one kernel with two signatures, and whether it was compiled."""
    if not (script := folder / "double.py").exists():
        script.write_text(
            "import sys\nfrom mdpdsl.jit.kernel import Kernel\nexec(sys.argv[1])\n"
            "@Kernel\ndef double(x):\n    return 2 * x\n"
            "f = double.compiled()\nprint(f(1.5), f(2), 'numba' in sys.modules)"
        )
    settings = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return subprocess.check_output([sys.executable, script, before], env=settings, text=True)


def test_a_damaged_cache_is_mended_and_then_needs_no_numba(tmp_path):
    assert run_doubling(tmp_path) == "3.0 4 True\n"
    one, other = tmp_path.rglob("double_*")
    other.write_bytes(one.read_bytes())  # The code for another signature.
    one.write_bytes(one.read_bytes()[:200] + bytes(50) + one.read_bytes()[250:])
    assert run_doubling(tmp_path) == "3.0 4 True\n"
    assert run_doubling(tmp_path) == "3.0 4 False\n"


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_a_full_cache_costs_only_time(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))"
    assert run_doubling(tmp_path, limit) == "3.0 4 True\n"


def test_cached_code_may_call_a_function_of_numbas_own(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "import math\nfrom mdpdsl.jit.kernel import Kernel\n"
        "@Kernel\ndef gamma(x):\n    return math.gamma(x)\nprint(gamma.compiled()(5.0))"
    )
    command = [sys.executable, "-B", "kernel.py"]
    for _ in range(2):
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == "24.0\n"


def test_a_mid_size_job_uses_cached_code_and_never_waits_for_the_compiler(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from mdpdsl.jit.kernel import Kernel\n"
        "@Kernel\ndef same(x):\n    return x\n"
        "print([same.sized(items) != same.uncompiled for items in (1e3, 1e5, 1e7)])\n"
        "same.compiled()(1)"
    )
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    run = partial(subprocess.check_output, cwd=tmp_path, env=settings, text=True)
    assert run([sys.executable, "-B", "kernel.py"]) == "[False, False, True]\n"
    assert run([sys.executable, "-B", "kernel.py"]) == "[False, True, True]\n"


def test_a_cached_kernel_follows_the_fields_of_nested_named_tuples(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from mdpdsl.jit.kernel import Kernel\nfrom other import Inner, Outer\n"
        "@Kernel\ndef read(outer):\n    return outer.inner.a\n"
        "print(read.compiled()(Outer(Inner(a=1, b=2))))"
    )
    for fields in ["a b", "b a"]:
        (tmp_path / "other.py").write_text(
            "from collections import namedtuple\n"
            f"Inner = namedtuple('Inner', '{fields}')\nOuter = namedtuple('Outer', 'inner')"
        )
        command = [sys.executable, "-B", "kernel.py"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == "1\n"
