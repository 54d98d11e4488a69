"""Learning, in a process of its own.

There it shares no interpreter lock with searches, gives all its memory back, and cannot take the
server with it if it runs out.
"""

import asyncio
import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from corpora.errors import BusyError, HdilrError, InputError, StorageError, UsageError
from retriever import Retriever

# The narrowest first. An error crosses from one process to the other as its place here.
_ERRORS = (BusyError, StorageError, InputError, UsageError, HdilrError)


async def learn(folder: Path) -> dict[str, Any]:
    """`Retriever.learn`, with its result and its errors."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, folder),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,  # Ctrl-C is the server's to handle
    )
    assert child.stdin and child.stdout
    try:
        output = await child.stdout.read()
        status = await child.wait()
    finally:
        child.stdin.close()
    if status:
        raise HdilrError(f"learning ended with status {status}; it may have run out of memory")
    answer = json.loads(output.splitlines()[-1])
    if "error" in answer:
        raise _ERRORS[answer["error"]](answer["message"])
    return answer["learning"]


def _end_with_the_server() -> None:
    """However the server ends, its pipe closes. A write that stops midway changes nothing."""
    with suppress(OSError):
        os.read(0, 1)
    os._exit(1)


def _main(folder: str) -> None:
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    try:
        answer: dict[str, Any] = {"learning": Retriever.open(folder).learn()}
    except HdilrError as error:
        kind = next(place for place, kind in enumerate(_ERRORS) if isinstance(error, kind))
        answer = {"error": kind, "message": str(error)}
    print(json.dumps(answer))


if __name__ == "__main__":
    _main(sys.argv[1])
