"""LangChain's, LlamaIndex's and Haystack's documents as ours, without importing any of them."""

from typing import TYPE_CHECKING, Any, Protocol

from corpora.errors import InputError
from corpora.records import Document

if TYPE_CHECKING:  # A search needs this module, and no reader.
    from corpora.fields import Fields

SOURCE_FIELD = "ref_doc_id"  # the document that a LlamaIndex node was cut from
LINK_FIELD = "source_node_id"  # the same, if the node's own metadata has that name
# A LlamaIndex node's lists of the metadata that is kept out of prompts and out of embeddings.
EXCLUDED_FIELDS = ("excluded_llm_metadata_keys", "excluded_embed_metadata_keys")
NODE_FIELD = "_llama_index"  # the rest of a node, such as its offsets and relationships
_NODE_ATTRIBUTES = (
    *("start_char_idx", "end_char_idx", "text_template", "metadata_template", "metadata_separator"),
    *("mimetype", "index_id", "image", "image_path", "image_url", "image_mimetype"),
)

_KINDS = {
    ("langchain_core", "Document"): "langchain",
    ("haystack", "Document"): "haystack",
    ("llama_index", "BaseNode"): "node",
    ("llama_index", "NodeWithScore"): "scored node",
}


class _LangChainDocument(Protocol):
    page_content: str


class _HaystackDocument(Protocol):
    content: str | None


class _LlamaIndexNode(Protocol):
    def get_content(self) -> str: ...


FrameworkDocument = _LangChainDocument | _HaystackDocument | _LlamaIndexNode


def is_framework_document(record: Any) -> bool:
    return _kind(record) is not None


def from_framework(record: Any, fields: "Fields", origin: str) -> Document:
    """Its metadata gives the title, and also the id if a field is named for that."""
    match _kind(record):
        case "langchain":
            id, text, metadata = record.id, record.page_content, dict(record.metadata)
        case "haystack":
            id, text, metadata = record.id, record.content, dict(record.meta)
        case kind:
            node = record if kind == "node" else record.node
            id, text, metadata = node.node_id, node.get_content(), dict(node.metadata)
            source = node.source_node.node_id if node.source_node else id
            if SOURCE_FIELD in metadata:
                metadata[LINK_FIELD] = source
            elif source != id:
                metadata[SOURCE_FIELD] = source
            metadata |= {name: keys for name in EXCLUDED_FIELDS if (keys := getattr(node, name))}
            if rest := _rest_of(node, bool(fields.skipped)):
                metadata[NODE_FIELD] = rest
    if text is None:
        raise InputError(f"{origin} holds no text; convert it to text first")
    if fields.id is not None:
        if metadata.get(fields.id) is None:
            raise InputError(f"{origin} has no {fields.id!r} in its metadata to take as its id")
        id = metadata[fields.id]
    name = fields.title or "title"
    # It keeps its place in the metadata too, since frameworks know a document by a hash of that.
    title = metadata[name] if isinstance(metadata.get(name), str) else ""
    return Document("" if id is None else str(id), text, title, metadata)


def _rest_of(node: Any, skips_fields: bool) -> dict[str, Any]:
    """A related node's metadata is mostly the node's own, and is then left to be inferred.

    So it is if any field is skipped, as that field must not be stored here either.
    """

    def related(other: Any) -> Any:
        if isinstance(other, list):
            return list(map(related, other))
        is_inferred = skips_fields or other.metadata == node.metadata
        return other.model_dump(mode="json", exclude={"class_name", "metadata"}) | (
            {} if is_inferred else {"metadata": other.metadata}
        )

    known = type(node).model_fields
    given = {name: getattr(node, name) for name in _NODE_ATTRIBUTES if name in known}
    rest = {name: value for name, value in given.items() if value != known[name].default}
    if node.relationships:
        rest["relationships"] = {kind.value: related(to) for kind, to in node.relationships.items()}
    return rest


def _kind(record: Any) -> str | None:
    names = ((base.__module__.partition(".")[0], base.__name__) for base in type(record).__mro__)
    return next((_KINDS[name] for name in names if name in _KINDS), None)
