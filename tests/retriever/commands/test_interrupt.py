import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
ENTRY = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["hdilr"]
STARTS = {
    "cli.py": "import runpy; runpy.run_path('cli.py', run_name='__main__')",
    "installed": "from {0} import {1}; sys.exit({1}())".format(*ENTRY.split(":")),
}
PRESS_AT_IMPORT = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Press:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:
                raise {raised}
sys.meta_path.insert(0, Press())
"""
PRESS_IN_FINALISER = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
class Press:
    def find_spec(self, name, *_):
        if name == "typer":
            Garbage()
sys.meta_path.insert(0, Press())
"""


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(
    ("module", "raised"),
    [("typer", "error"), ("numpy", "error"), ("numpy", "ImportError('failed') from error")],
)
def test_ctrl_c_while_starting_exits_130_in_silence(start, module, raised, tmp_path):
    script = PRESS_AT_IMPORT.format(module=module, raised=raised) + STARTS[start]
    command = [sys.executable, "-c", script, "query", "card", "--index", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (130, "")


def test_ctrl_c_inside_a_finaliser_is_not_lost(tmp_path):
    script = PRESS_IN_FINALISER + STARTS["installed"]
    command = [sys.executable, "-c", script, "query", "card", "--index", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (130, "")
