"""Signals: named numbers about each candidate, which the last stage weighs and adds.

To add one, write its `SignalGroup` in a file of this package, and list it in `GROUPS`.
"""

from retriever.search.signals.first_stage_parts import FIRST_STAGE_PARTS

GROUPS = (FIRST_STAGE_PARTS,)
