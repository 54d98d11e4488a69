"""The searchable data of one commit: segments, their postings and vectors, and snapshots."""
