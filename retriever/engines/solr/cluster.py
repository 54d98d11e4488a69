"""Two SolrCloud nodes on this machine, for trying things out and for tests."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

from corpora.errors import StorageError, UsageError
from corpora.notes import progress
from indexer.model.settings import whole_number
from retriever.engines.remote.http_client import HttpError
from retriever.engines.solr.client import Client

NO_SOLR = (
    "there is no `solr` on the PATH; install Solr 10, such as conda-forge's apache-solr, "
    "and add its bin folder"
)
_ZOOKEEPER = 1000  # Solr runs it on the first node's port plus this
_START_SECONDS, _STOP_SECONDS = 180, 30


class LocalCluster:
    """It listens on 127.0.0.1 alone, and its data goes when it is closed.

    Node 0 holds ZooKeeper, so node 1 is the one to stop.
    """

    def __init__(self, port: int) -> None:
        port = whole_number("port", port, 1024, 65_535 - _ZOOKEEPER)
        if not (script := shutil.which("solr")):
            raise StorageError(NO_SOLR)
        self._script = Path(script).absolute()
        self._ports = port, port + 1
        self._nodes: dict[int, subprocess.Popen] = {}
        self.urls = [f"http://127.0.0.1:{port}/solr" for port in self._ports]

    def __enter__(self) -> Self:
        for port in (*self._ports, self._ports[0] + _ZOOKEEPER):
            if not _is_free(port):
                raise UsageError(f"port {port} is in use; choose another --port")
        self.folder = Path(tempfile.mkdtemp(prefix="hdilr-solr-"))
        try:
            if account := _account():
                os.chown(self.folder, account["user"], account["group"])
            self.start(0)  # first, as a node that cannot reach ZooKeeper in time never joins
            self.start(1)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._nodes.values():
            process.kill()  # nothing is kept, so nothing need be written
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, node: int) -> None:
        """Return once every running node has joined and every replica on one is active."""
        progress.info("Starting Solr")
        self._nodes[node] = self._launch(node)
        deadline = time.monotonic() + _START_SECONDS
        while not all(map(self._is_ready, self._nodes)):
            self.check(*self._nodes)
            if time.monotonic() > deadline:
                raise StorageError(
                    f"Solr did not start within {_START_SECONDS} s: {self._last_words(node)}"
                )
            time.sleep(0.2)

    def stop(self, node: int) -> None:
        self._nodes[node].terminate()
        with suppress(subprocess.TimeoutExpired):
            self._nodes[node].wait(_STOP_SECONDS)
        self._nodes[node].kill()
        self._nodes.pop(node).wait()

    def check(self, *nodes: int) -> None:
        """Raise, with its last words, if one of these nodes has ended by itself."""
        for node in nodes:
            if self._nodes[node].poll() is not None:
                raise StorageError(f"the node at {self.urls[node]} ended: {self._last_words(node)}")

    def _last_words(self, node: int) -> str:
        return " ".join((self.folder / f"{node}.out").read_text(errors="replace").split())[-400:]

    def _launch(self, node: int) -> subprocess.Popen:
        home, account = self.folder / str(node), _account()
        home.mkdir(exist_ok=True)
        if account:
            os.chown(home, account["user"], account["group"])
        # Any other SOLR_ or ZK_ setting is meant for another cluster.
        kept = ("PATH", "LANG", "JAVA_HOME", "SOLR_JAVA_HOME", "SOLR_HEAP", "GC_TUNE")
        settings = {"SOLR_HEAP": "1g"} | {k: v for k, v in os.environ.items() if k in kept}
        if (java := self._script.parent.parent / "lib" / "jvm").is_dir():  # conda's own
            settings.setdefault("SOLR_JAVA_HOME", str(java))
        settings |= dict.fromkeys(("HOME", "TMPDIR", "SOLR_HOME", "SOLR_PID_DIR"), str(home))
        settings |= {
            "SOLR_INCLUDE": os.devnull,
            "SOLR_LOGS_DIR": str(home / "logs"),
            "SOLR_LOG_LEVEL": "WARN",
            "SOLR_HOST_BIND": "127.0.0.1",
            "SOLR_HOST_ADVERTISE": "127.0.0.1",
            "STOP_PORT": "-1",
        }
        if node:
            settings["ZK_HOST"] = f"127.0.0.1:{self._ports[0] + _ZOOKEEPER}"
        command = [str(self._script), "start", "-f", "-p", str(self._ports[node])]
        with (self.folder / f"{node}.out").open("wb") as output:
            try:
                return subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=home,
                    env=settings,
                    **account,
                )
            except PermissionError as error:
                raise StorageError(
                    f"cannot run {self._script}{' as the user nobody' if account else ''}; "
                    "install Solr where that user can read it"
                ) from error

    def _is_ready(self, node: int) -> bool:
        with closing(Client(self.urls[node])) as client:
            try:
                state = client.get("admin/collections", action="CLUSTERSTATUS")["cluster"]
            except HttpError:
                return False
        return len(state["live_nodes"]) >= len(self._nodes) and all(
            replica["state"] == "active"
            for collection in state["collections"].values()
            for shard in collection["shards"].values()
            for replica in shard["replicas"].values()
            if replica["node_name"] in state["live_nodes"]
        )


def _account() -> dict[str, Any]:
    """Whom to run Solr as, since it refuses to run as root."""
    if os.name != "posix" or os.geteuid():
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False
