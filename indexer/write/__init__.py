"""The writes that change an index: intake, add, remove, sync and renames."""
