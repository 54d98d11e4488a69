"""PostgreSQL and OpenSearch on 127.0.0.1, for tests and benchmarks. Their data is not kept."""

import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import urllib3

from retriever import StorageError
from retriever.engines.postgres.connections import Database

NO_POSTGRES = "there is no PostgreSQL with pgvector on the PATH; .ci/postgres installs one"
NO_OPENSEARCH = "there is no `opensearch` on the PATH; .ci/opensearch installs it"


def postgres_programs():
    """The first folder on the PATH whose PostgreSQL has pgvector, or None."""
    for folder in map(Path, os.get_exec_path()):
        if (folder / "initdb").exists() and (folder / "pg_config").exists():
            shared = subprocess.check_output([folder / "pg_config", "--sharedir"], text=True)
            if Path(shared.strip(), "extension", "vector.control").exists():
                return folder
    return None


def free_port(offsets=(0,)):
    """Below the range that the system gives to clients, and free at each of the offsets too."""
    for port in random.sample(range(20_000, 30_000), 100):
        with suppress(OSError), ExitStack() as held:
            for offset in offsets:
                held.enter_context(socket.create_server(("127.0.0.1", port + offset)))
            return port
    raise AssertionError("no free port")


class Server:
    """Neither engine runs as root, so root runs them as the user nobody."""

    def __enter__(self):
        self.folder, self.processes = Path(tempfile.mkdtemp(prefix="hdilr-server-")), []
        self.account = {}
        if not os.geteuid():
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.send_signal(self.stop_signal)
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def launch(self, command, **environment):
        if self.account:
            for path in (self.folder, *self.folder.rglob("*")):
                with suppress(FileNotFoundError):
                    os.chown(path, self.account["user"], self.account["group"])
        with (self.folder / "output").open("ab") as output:
            return subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.folder,
                env={"PATH": os.environ["PATH"]} | {k: str(v) for k, v in environment.items()},
                **self.account,
            )

    def wait_until(self, is_ready):
        deadline = time.monotonic() + 900
        while not is_ready():
            if time.monotonic() > deadline or any(p.poll() is not None for p in self.processes):
                raise RuntimeError(f"the server did not start: {self.last_words()}")
            time.sleep(0.2)

    def last_words(self):
        return (self.folder / "output").read_text(errors="replace")[-3000:]


class Postgres(Server):
    stop_signal = signal.SIGQUIT
    password = "s3cret-word"

    def __init__(self, *settings):
        self.port, self.settings = free_port(), settings
        self.dsn = f"postgresql://hdilr:{self.password}@127.0.0.1:{self.port}/postgres"

    def start(self):
        programs, data = postgres_programs(), self.folder / "data"
        (secret := self.folder / "password").write_text(self.password)
        options = "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"
        command = programs / "initdb", data, "--username=hdilr", f"--pwfile={secret}", *options
        assert not self.launch(command).wait(), self.last_words()
        settings = "listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off"
        flags = (f"--{setting}" for setting in (f"port={self.port}", *settings, *self.settings))
        self.processes.append(self.launch([programs / "postgres", "-D", data, *flags]))
        self.wait_until(self.answers)

    def answers(self):
        with suppress(StorageError), closing(Database(self.dsn)) as database:
            return bool(database.read("SELECT 1"))
        return False


class OpenSearch(Server):
    """Only node 0 can manage the cluster, so node 1 is the one to kill."""

    stop_signal = signal.SIGKILL

    def __init__(self, nodes=2, java_options=""):
        self.port, self.java_options = free_port(range(2 * nodes)), java_options
        self.urls = [f"http://127.0.0.1:{self.port + 2 * node}" for node in range(nodes)]

    def start(self):
        script = Path(shutil.which("opensearch"))
        for node in range(len(self.urls)):
            home, port = self.folder / str(node), self.port + 2 * node
            shutil.copytree(script.resolve().parent.parent / "config", home / "config")
            options = home / "config" / "jvm.options"  # Its logs would go in the installation.
            lines = options.read_text().splitlines(keepends=True)
            options.write_text("".join(line for line in lines if "logs/" not in line))
            settings = {
                "node.name": f"node{node}",
                "node.roles": "data" if node else "data,cluster_manager",
                "network.host": "127.0.0.1",
                "http.port": port,
                "transport.port": port + 1,
                "discovery.seed_hosts": f"127.0.0.1:{self.port + 1}",
                "cluster.initial_cluster_manager_nodes": "node0",
                "cluster.routing.allocation.disk.threshold_enabled": "false",
                "path.data": home / "data",
                "path.logs": home / "logs",
            }
            environment = {"OPENSEARCH_PATH_CONF": home / "config", "OPENSEARCH_TMPDIR": home}
            environment["OPENSEARCH_JAVA_OPTS"] = self.java_options
            if (java := script.parent.parent / "lib" / "jvm").is_dir():  # conda's own
                environment["OPENSEARCH_JAVA_HOME"] = java
            flags = (f"-E{name}={value}" for name, value in settings.items())
            self.processes.append(self.launch([script, *flags], **environment))
        self.wait_until(lambda: self.live_nodes() == len(self.urls))

    def kill(self, node):
        (process := self.processes.pop(node)).kill()
        process.wait()

    def live_nodes(self):
        with suppress(urllib3.exceptions.HTTPError):
            return self.call("GET", "_cluster/health").get("number_of_nodes")
        return 0

    def call(self, method, path, body=None):
        url = f"{self.urls[0]}/{path}"
        return urllib3.request(method, url, json=body, timeout=600, retries=False).json()
