"""Arrays as the index keeps them: ragged rows, tables of strings, and large sparse matrices."""
