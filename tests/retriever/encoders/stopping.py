"""Run a write in a child process that halts at a chosen place, so that a test can kill it there."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from indexer.encoders.onnx import OnnxEncoder

_CHILD = """
import sys, time
from pkgutil import resolve_name
from retriever.commands.app import main

owner, name, calls = resolve_name(sys.argv[1]), sys.argv[2], int(sys.argv[3])
original = getattr(owner, name)

def halting(*arguments, **options):
    global calls
    if not calls:
        print("halted", flush=True)
        time.sleep(600)
    calls -= 1
    return original(*arguments, **options)

setattr(owner, name, halting)
main(sys.argv[4:])
"""
ENCODE = ("indexer.encoders.onnx:OnnxEncoder", "encode")


@contextmanager
def killed_afterwards(place, calls, *command):
    """The command is halted in the block, after so many `calls` of `place`, and then killed."""
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[3])!r})\n{_CHILD}"
    arguments = [sys.executable, "-c", code, *place, *map(str, (calls, *command))]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "halted\n"
            yield
        finally:
            child.kill()


def spy_on_passages(monkeypatch):
    """The list that every passage is added to as an ONNX encoder in this process is given it."""
    encoded, encode = [], OnnxEncoder.encode

    def spy(self, texts, *, query=False):
        encoded.extend([] if query else texts)
        return encode(self, texts, query=query)

    monkeypatch.setattr(OnnxEncoder, "encode", spy)
    return encoded
