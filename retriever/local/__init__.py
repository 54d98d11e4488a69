"""The backend for an index on this machine."""
