"""The stored index: immutable files, named by one SQLite commit."""
