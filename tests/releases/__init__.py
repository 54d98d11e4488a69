"""What each release stored, as `write.py` recorded it. An archive is never written again."""

import base64
import json
import tarfile
from functools import cache
from pathlib import Path

import urllib3

RELEASES = Path(__file__).parent


def unpacked(format, case, folder):
    """The case's folder, which holds `index` and `saved.model`."""
    with tarfile.open(RELEASES / f"{format}.tar.xz") as archive:
        members = [member for member in archive if member.name.partition("/")[0] == case]
        archive.extractall(folder, members, filter="data")
    return folder / case


@cache
def recorded(format, name):
    """A JSON file of the archive, or None if that release wrote none."""
    with tarfile.open(RELEASES / f"{format}.tar.xz") as archive:
        return json.load(archive.extractfile(name)) if name in archive.getnames() else None


def replay(writes, address):
    """Make a collection as a release did: from PostgreSQL's dump, or from its HTTP requests."""
    if isinstance(writes, str):
        import psycopg

        with psycopg.connect(address) as connection:
            connection.execute(f"CREATE EXTENSION IF NOT EXISTS vector; {writes}")
        return
    for method, path, headers, body in writes:
        sent = {"body": base64.b64decode(body), "headers": headers, "timeout": 600}
        reply = urllib3.request(method, address + path, **sent)
        assert reply.status < 300, reply.data
