"""The library prints nothing: it logs notes, and the progress of long work."""

import logging

log = logging.getLogger("hdilr")
log.addHandler(logging.NullHandler())

# What is being done just now. Each message replaces the last one.
progress = logging.getLogger("hdilr.progress")
