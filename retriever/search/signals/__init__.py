"""Signals: named numbers about each candidate, which the last stage weighs and adds.

To add one, write its `SignalGroup` in a file of this package, and list it in `GROUPS`.
"""

from retriever.search.signals.first_stage_parts import FIRST_STAGE_PARTS
from retriever.search.signals.other_sections import OTHER_SECTIONS
from retriever.search.signals.taught import CLASSES, JUDGMENTS, TRAINED_FACTORS
from retriever.search.signals.word_matches import WORD_MATCHES

GROUPS = (FIRST_STAGE_PARTS, WORD_MATCHES, OTHER_SECTIONS, JUDGMENTS, TRAINED_FACTORS, CLASSES)
