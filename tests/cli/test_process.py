"""What shows only in a real process: signals, pipes, terminals, locales and imports."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import pytest

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and signals"),
    pytest.mark.usefixtures("mdpsolve"),
]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def start(*arguments, solver="", environment=(), **streams):
    """Start the command, with the statements `solver` running before it solves."""
    script = dedent("""
        import sys, time, mdpdsl.api.solving as api
        from mdpdsl.cli.main import main
        from mdpdsl.system.progress import announce, report
        def solve(model, real=api.solve, **options):
            exec(SOLVER)
            return real(model, **options)
        api.solve = solve
        sys.exit(main())
    """).replace("SOLVER", repr(solver))
    program = ["-c", script] if solver else ["-m", "mdpdsl"]
    settings = {"MDPSOLVE_TRACEBACK": "", "NO_COLOR": "", "TERM": "xterm"} | dict(environment)
    return subprocess.Popen(
        [sys.executable, *program, *arguments], env=os.environ | settings, **PIPES | streams
    )


def finish(process):
    out, err = process.communicate(timeout=120)
    return process.returncode, out, err


def on_terminal(*arguments, **options):
    """What the command writes to standard error, when that is a terminal."""
    ours, theirs = os.openpty()
    process, seen = start(*arguments, stderr=theirs, **options), b""
    os.close(theirs)
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            seen += piece
    finish(process)
    return seen


@pytest.mark.parametrize("model", ["corridor.mdp", "grid.mdp"])
def test_a_small_model_loads_nothing_heavy(model, tmp_path):
    # The cache is empty, since kernels that are in it may be worth loading.
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    status, _, err = finish(start(model, environment=environment))
    loaded = {line.split("|")[-1].strip() for line in err.decode().splitlines()}
    heavy = {"llvmlite", "scipy", "cvxpy", "pandas", "duckdb", "networkx", "rich", "matplotlib"}
    assert status == 0 and "numpy" in loaded
    assert not loaded & {*heavy, "mdpdsl.formats"}


@pytest.mark.parametrize(
    "work",
    ["time.sleep(999)", "import hashlib; hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"],
    ids=["in Python", "in compiled code"],
)
def test_ctrl_c(work):
    reset = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start("corridor.mdp", "-o", "out.csv", solver=f"{reset}; announce('busy'); {work}")
    assert process.stderr.readline() == b"busy\n"
    with suppress(subprocess.TimeoutExpired):
        process.wait(0.2)
    process.send_signal(signal.SIGINT)
    assert finish(process) == (130, b"", b"interrupted\n")
    assert not list(Path().glob("*.csv"))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_leaves_no_draft(name):
    writing = (
        "from mdpdsl.system.files import whole_file\n"
        "with whole_file('out.csv'): announce('busy'); time.sleep(999)"
    )
    number = signal.Signals[name]
    process = start(
        "corridor.mdp", solver=writing, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    assert process.stderr.readline() == b"busy\n" and list(Path().glob(".draft-*"))
    process.send_signal(number)
    assert finish(process) == (128 + number, b"", b"")
    assert not list(Path().glob("*.csv"))


@pytest.mark.parametrize("line", ["corridor.mdp", "convert corridor.mdp /dev/stdout"])
def test_a_closed_pipe_is_silent(line):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(*line.split(), stdout=writer)
    os.close(writer)
    assert finish(process) == (141, None, b"")


def test_closed_streams():
    assert finish(start("corridor.mdp", preexec_fn=lambda: os.closerange(0, 2))) == (0, b"", b"")


def test_a_full_disk():
    with Path("/dev/full").open("wb") as full:
        status, _, err = finish(start("corridor.mdp", stdout=full))
    assert status == 1 and err.strip().endswith(b"No space left on device")
    status, out, err = finish(start("corridor.mdp", "-o", "/dev/full"))
    assert status == 1 and b"cannot write /dev/full" in err and b"5.263158" in out


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        ("raise MemoryError", b"memory ran out"),
        ("import absent", b"failed to load"),
        ("1 / 0", b"error[internal]"),
    ],
)
def test_never_a_traceback(failure, words):
    status, _, err = finish(start("corridor.mdp", solver=failure))
    assert status == 1 and words in err and b"Traceback" not in err


def test_memory_is_given_back_before_its_lack_is_reported():
    failure = (
        "class Held:\n  def __del__(self): print('freed', file=sys.stderr)\n"
        "def fill(held): raise MemoryError\n"
        "fill(Held())"
    )
    _, _, err = finish(start("corridor.mdp", solver=failure))
    assert err.index(b"freed") < err.index(b"memory ran out")


def test_an_ascii_locale():
    Path("wide.mdp").write_text("discount 0.5\naction 左 { reward 1 }", encoding="utf-8")
    plain = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert b"\\u5de6" in finish(start("wide.mdp", environment=plain))[1]
    assert b"> > *" in finish(start("grid.mdp", environment=plain))[1]
    Path("log.csv").write_text("state,action,reward,next_state\n左,go,1,左\n", encoding="utf-8")
    fitted = finish(start("fit", "log.csv", "--discount", "0.5", environment=plain))[1]
    assert "states 左" in fitted.decode()


def test_colour_follows_the_terminal_and_no_color():
    assert b"\x1b[31m" in on_terminal("absent.mdp")
    assert b"\x1b" not in on_terminal("absent.mdp", environment={"NO_COLOR": "1"})
    assert b"\x1b" not in finish(start("absent.mdp"))[2]


def test_status_only_on_a_terminal_and_notices_once():
    notices = "announce('warming'); announce('warming'); report('at [red]7')"
    waiting = "\nwhile 'rich.live' not in sys.modules: time.sleep(0.05)\ntime.sleep(1)"
    seen = on_terminal("corridor.mdp", solver=notices + waiting)
    assert seen.count(b"warming") == 1 and b"at [red]7" in seen
    assert finish(start("corridor.mdp", solver=notices))[2] == b"warming\n"


def test_version_and_help(mdpsolve):
    assert "version 0." in mdpsolve("--version").out
    assert "Solve exactly:" in mdpsolve().out
    assert "--method" in mdpsolve("help", "solve").out


@pytest.mark.parametrize("mode", ["w", "a"])
def test_an_output_sent_to_redirected_standard_output_loses_nothing(mode):
    Path("log").write_text("earlier\n")
    line = "corridor.mdp", "-o", "/dev/stdout"
    with Path("log").open(mode) as log:
        assert finish(start(*line, stdout=log))[0] == 0
    piped = finish(start(*line))[1].decode()
    assert "state,value,action" in piped and "2 states" in piped
    assert Path("log").read_text() == "earlier\n" * (mode == "a") + piped


def test_ctrl_c_while_the_command_is_imported():
    script = dedent("""
        import sys
        from mdpdsl.__main__ import run
        class Interrupting:
            def find_spec(self, *_):
                raise KeyboardInterrupt
        sys.meta_path.insert(0, Interrupting())
        run()
    """)
    assert finish(subprocess.Popen([sys.executable, "-c", script], **PIPES)) == (
        130,
        b"",
        b"interrupted\n",
    )
