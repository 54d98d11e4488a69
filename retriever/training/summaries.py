"""What teaching did, in words for someone who has never heard of a ranking measure."""

from corpora.notes import counted
from retriever.training.validation import Finding, HeldOut

_ENOUGH_TO_TELL = 25  # judged queries
_CLEAR_CHANGE = 0.01  # in a query's nDCG@10


def summarize_queries(
    finding: Finding, held_out: HeldOut, *, marked: int, examples: int, is_whole: bool
) -> str:
    """`marked` queries have verdicts. `examples` have a relevant document, marked or clicked."""
    sentences = []
    if marked:
        which = "this search" if marked == 1 else f"these {marked:,} searches"
        sentences.append(f"Your marks now apply to {which}, also when slightly reworded.")
    source = counted(examples, "search", "searches")
    more = _about(max(_ENOUGH_TO_TELL - examples, examples, 5))
    if finding is Finding.HELPS:
        changes = held_out.after - held_out.before
        better, worse = _moved(held_out)
        sentences.append(
            f"Other searches now rank by what {source} taught. In a test on {len(changes):,} of "
            f"them, each hidden from learning, {better:,} got better and {worse:,} worse."
        )
        if better <= worse or changes.mean() <= 0:
            sentences.append("That is too close to call, and the change is a small one.")
        if not is_whole:
            sentences.append(
                "Only a part of it is used, as the whole would harm searches on new subjects."
            )
    elif finding is Finding.TOO_FEW:
        sentences.append(
            f"Other searches are unchanged. Mark a good result for about {more} more searches, "
            "and they can improve too."
        )
    else:
        reason = _REASONS[finding].format(source)
        sentences.append(
            f"Other searches are unchanged, because {reason}. About {more} more marked searches "
            "may change that."
        )
    return " ".join(sentences)


_REASONS = {
    Finding.LIKE_CHANCE: "what was chosen in {} cannot yet be told from chance",
    Finding.NO_GAIN: "what {} taught did not improve searches that were hidden from learning",
    Finding.HARMS_COLD: "what {} taught would harm searches on new subjects",
}


def summarize_written(
    finding: Finding, real: HeldOut, searches: int, covered: int, passages: int
) -> str:
    source = counted(searches, "written search", "written searches")
    better, worse = _moved(real)
    test = f"Of {len(real.after):,} real searches, {better:,} got better and {worse:,} worse"
    if finding is not Finding.HELPS:
        return f"Left out {source}, as real ones did worse. {test}."
    learned = f"Learned from {source}, for {covered:,} of {counted(passages, 'passage')}."
    if len(real.after):
        return f"{learned} {test}."
    return f"{learned} `evaluate` tests that on some of them; only real queries can confirm it."


def summarize_labels(finding: Finding, classes: int, documents: int) -> str:
    source = f"{counted(classes, 'class', 'classes')} on {counted(documents, 'document')}"
    if finding is Finding.HELPS:
        return (
            f"Learned {source}. A query as long as a document now finds those of its class, "
            "while a few typed words still find their own answer."
        )
    if finding is Finding.TOO_FEW:
        return f"Searches are unchanged: {source} are too few to learn from. Label some more."
    return f"Searches are unchanged: {source} did not help to find documents of the right class."


def summarize_pairs(finding: Finding, pairs: int) -> str:
    source = counted(pairs, "pair")
    if finding is Finding.HELPS:
        return f"Learned from {source} which documents are alike. This applies to every search."
    if finding is Finding.TOO_FEW:
        return f"Searches are unchanged, as {source} cannot be tested. A few hundred may help."
    return f"Searches are unchanged: {source} did not help to tell which documents are alike."


def _moved(held_out: HeldOut) -> tuple[int, int]:
    """How many queries got clearly better, and how many worse."""
    changes = held_out.after - held_out.before
    return (changes > _CLEAR_CHANGE).sum(), (changes < -_CLEAR_CHANGE).sum()


def _about(count: int) -> str:
    """To the nearest five, or to one digit from 100 on."""
    return f"{round(count, 1 - len(str(count))) if count >= 100 else 5 * round(count / 5):,}"
