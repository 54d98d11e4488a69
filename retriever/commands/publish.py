"""`publish` for each engine, and `cluster`."""

import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from retriever.commands.options import DEFAULT_INDEX, IndexPath, open_index
from retriever.commands.output import end_progress, note

publish = typer.Typer(no_args_is_help=True, help="Serve the index from a search engine.")

Name = Annotated[str, typer.Option(metavar="NAME", help="The name to serve it under.")]
Shards = Annotated[int, typer.Option(metavar="N", help="The parts to split it into.")]
Replicas = Annotated[int, typer.Option(metavar="N", help="The copies of each shard.")]


@publish.command()
def solr(
    url: Annotated[
        str,
        typer.Argument(
            metavar="URL", help="Such as http://localhost:8983/solr; part several with commas."
        ),
    ],
    collection: Name,
    shards: Shards = 1,
    replicas: Replicas = 1,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Copy the index into SolrCloud, and switch to the copy once it is whole.

    Credentials come from HDILR_SOLR_USER and HDILR_SOLR_PASSWORD, or HDILR_SOLR_TOKEN.
    """
    from retriever.integrations.solr import publish

    _publish(publish, index, url, collection, shards=shards, replicas=replicas)


@publish.command()
def postgres(
    dsn: Annotated[
        str, typer.Argument(metavar="DSN", help="Such as postgresql://user@localhost/database.")
    ],
    collection: Name,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Copy the index into PostgreSQL, and switch to the copy once it is whole.

    The server needs pgvector. A password may come from PGPASSWORD or ~/.pgpass.
    """
    from retriever.integrations.postgres import publish

    _publish(publish, index, dsn, collection)


@publish.command()
def opensearch(
    url: Annotated[
        str,
        typer.Argument(
            metavar="URL", help="Such as http://localhost:9200; part several with commas."
        ),
    ],
    collection: Name,
    shards: Shards = 1,
    replicas: Replicas = 1,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Copy the index into OpenSearch, and switch to the copy once it is whole.

    Credentials come from HDILR_OPENSEARCH_USER and HDILR_OPENSEARCH_PASSWORD, or
    HDILR_OPENSEARCH_TOKEN.
    """
    from retriever.integrations.opensearch import publish

    _publish(publish, index, url, collection, shards=shards, replicas=replicas)


def cluster(
    port: Annotated[
        int, typer.Option(metavar="N", help="The first node's; N+1 and N+1000 are also used.")
    ] = 8983,
) -> None:
    """Run two Solr nodes on this machine until Ctrl-C. Their data is not kept."""
    from retriever.engines.solr.cluster import LocalCluster

    _interrupt_on(signal.SIGTERM)
    if hasattr(signal, "SIGHUP"):
        _interrupt_on(signal.SIGHUP)
    with LocalCluster(port) as running:
        end_progress()
        print(",".join(running.urls), flush=True)
        note("Solr is ready. Ctrl-C stops it, and deletes its data.")
        while True:
            time.sleep(1)
            running.check(0)  # without ZooKeeper there is no cluster; the other node may be stopped


def _publish(
    copy: Callable[..., str], index: Path, address: str, collection: str, **options: Any
) -> None:
    _interrupt_on(signal.SIGTERM)
    with open_index(index) as opened:
        name = copy(opened, address, collection, **options)
        note(f"Published {opened.info()['documents']:,} documents; {collection} now means {name}.")


def _interrupt_on(number: int) -> None:
    """So that the same clearing up follows as after Ctrl-C."""
    signal.signal(number, signal.default_int_handler)
