"""Queries, judgments, pairs, clicks and runs, from the files that hold them."""
