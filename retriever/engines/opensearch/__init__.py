"""A published collection in OpenSearch. It needs no plugin."""
