"""What an index holds, as `info` reports it."""

from pathlib import Path
from typing import Any

from indexer.store.journal import read_progress
from indexer.store.store import Commit
from indexer.store.stored_supervision import unmatched_counts

# Past this share of changed documents, enough words lack a factor that learning again pays.
# That holds only for the paper's metrics, since a write refits the other methods.
DRIFT = 0.2


def describe(commit: Commit, folder: Path | None) -> dict[str, Any]:
    tables, manifest, snapshot = commit
    model, settings = snapshot.model, snapshot.model.settings
    drift = manifest.changed / max(manifest.learned_from, 1)
    size = sum(entry["size"] for entry in manifest.files)
    return {
        "path": folder and str(folder),
        "format": manifest.format,
        "commit": manifest.commit,
        "documents": manifest.documents,
        "passages": snapshot.size,
        "segments": len(snapshot.segments),
        "bytes": folder and size + tables.size(),
        "sources": list(manifest.sources),
        "include": list(settings.include),
        "exclude": list(settings.exclude),
        "skip_field": list(settings.skip_field),
        "list_field": list(settings.list_field),
        "encoding": settings.encoding,
        "fields": tables.field_names(),
        "method": settings.method,
        "terms": len(model.vocabulary),
        "factors": model.ranks,
        "language": model.analyzer.language,
        "stemmer": model.analyzer.stemmer,
        "split": settings.split,
        "weights": dict(model.config.field_weights),
        "boosts": {b.signal: model.config.signal_weights[b.signal] for b in model.config.boosts},
        "synonyms": len(settings.synonyms),
        "encoder": settings.encoder,
        "encoder_trust": settings.encoder and model.config.encoder_trust,
        "encoder_url": settings.encoder_url,
        "reranker": settings.reranker,
        "reranker_url": settings.reranker_url,
        "unfinished_encoding": _unfinished_encoding(commit, folder),
        "labels": settings.labels,
        "supervision": tables.supervision_counts(),
        "unmatched": unmatched_counts(tables),
        "learning": {kind: dict(outcome) for kind, outcome in model.report.items()},
        "drift": drift,
        "learn_again": drift >= DRIFT and model.config.supervision == "required",
    }


def _unfinished_encoding(commit: Commit, folder: Path | None) -> dict[str, Any] | None:
    """It may be running or stopped. `passages` is None unless the index holds their words."""
    awaited, progress = commit.manifest.awaited_encoder, read_progress(folder)
    if awaited:
        done, size = progress.encoded if progress else 0, commit.snapshot.size
        facts = {"encoder": awaited["name"], "encoded": min(done, size), "command": "learn"}
        return facts | {"passages": size}
    return None if progress is None else progress._asdict() | {"passages": None}
