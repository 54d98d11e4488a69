"""A published collection in PostgreSQL, with pgvector."""
