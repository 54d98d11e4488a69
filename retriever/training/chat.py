"""Put many small questions to a language model, and keep each answer as soon as it comes."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple

from corpora.decoding import encodable
from corpora.errors import InputError
from corpora.notes import counted, log, progress
from indexer.encoders.endpoint import Endpoint, EndpointError

KEY_VARIABLE = "HDILR_LLM_API_KEY"
LONGEST_TEXT = 6000  # characters of a passage that are sent

_SECONDS = 300  # for a reply, since a model on a laptop answers the requests in turn
_BYTES_IN_A_TOKEN = 4
_MOST_FAILURES = 20  # in a row, after which the fault is not with the passages
_LONGEST_REPLY = 20_000  # characters, after any reasoning
_HOPELESS = (301, 302, 303, 307, 308, 401, 402, 404, 405)  # no other request would fare better
_OWN_FAULTS = (200, 400, 413, 422)  # of one passage
_REFUSALS = (400, 422, 500)  # with which servers meet a setting that they lack
_OPENING = re.compile(r"[{\[]")

Record = dict[str, Any]


class Question(NamedTuple):
    data: Mapping[str, Any]  # It is sent as JSON, apart from the instructions.
    record: Record  # what is written with the answer


class Task(NamedTuple):
    instructions: str
    members: Record  # the JSON Schema of each member of the reply
    read: Callable[[str], Record | None]  # the answer in a reply, or None if it is a bad one
    reply_tokens: int  # about


@dataclass(frozen=True)
class Answers:
    """A JSONL file that grows a line at a time. Each record's first member is `first`."""

    path: Path
    first: str
    mode: int = 0o666

    def read(self) -> list[Record]:
        """A last line that a kill has cut short is left out."""
        return self._whole_lines()[0]

    def appended(self, records: Iterator[Record]) -> None:
        _, size = self._whole_lines()
        with open(self.path, "a+b", opener=lambda p, flags: os.open(p, flags, self.mode)) as file:
            file.truncate(size)
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                file.write(b"\n")
            for record in records:
                line = json.dumps(record, ensure_ascii=False) + "\n"
                file.write(line.encode(errors="replace"))
                file.flush()

    def _whole_lines(self) -> tuple[list[Record], int]:
        lines = self.path.read_bytes().splitlines(keepends=True) if self.path.exists() else []
        records, size, opening = [], 0, f'{{"{self.first}": '.encode()
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError):
                if not line.endswith(b"\n") and opening.startswith(line[: len(opening)]):
                    break
                record = None
            if not isinstance(record, dict) or (record and self.first not in record):
                raise self.foreign(f"line {number:,} is no record of this command")
            records += [record] if record else []
            size += len(line)
        return records, size

    def foreign(self, cause: str) -> InputError:
        return InputError(f"cannot add to {self.path}: {cause}; mend it, or name another file")


@dataclass
class Chat:
    endpoint: Endpoint
    model: str
    parallel: int
    dry_run: bool = False
    takes_schema: bool = True  # until the server is seen to refuse one

    @classmethod
    def at(cls, url: str, model: str, parallel: int, *, dry_run: bool = False) -> "Chat":
        return cls(Endpoint(url, KEY_VARIABLE, _SECONDS), model, parallel, dry_run)

    def ask(self, task: Task, questions: Sequence[Question], answers: Answers) -> None:
        sent = sum(len(_message(question).encode()) for question in questions)
        sent = (sent + len(task.instructions) * len(questions)) // _BYTES_IN_A_TOKEN
        log.info(
            f"This takes {counted(len(questions), 'request')} to {self.model} "
            f"at {self.endpoint.url}, with about {sent:,} tokens in and "
            f"{task.reply_tokens * len(questions):,} out, and more if the model reasons."
        )
        if questions and not self.dry_run:
            answers.appended(self._records(task, questions, has_worked=bool(answers.read())))

    def _records(
        self, task: Task, questions: Sequence[Question], *, has_worked: bool
    ) -> Iterator[Record]:
        """A later run meets all the earlier bad replies first, so those alone do not stop it."""

        def answer(question: Question) -> Record | EndpointError:
            try:
                reply = self._reply(task, _message(question))
            except EndpointError as error:
                return error
            found = task.read(reply)
            if found is None:
                return EndpointError(f"the model replied {reply[:100]!r}", 200)
            return question.record | found

        good = failed = in_a_row = 0
        with ThreadPool(self.parallel) as pool:  # Its threads do not hold up an interrupt.
            for result in pool.imap_unordered(answer, questions):
                if isinstance(result, EndpointError):
                    failed, in_a_row, last = failed + 1, in_a_row + 1, result
                    if failed == 1:
                        log.warning(f"The first bad reply: {result}.")
                    if (good or has_worked) and result.status in _OWN_FAULTS:
                        in_a_row = 0
                    if result.status in _HOPELESS or in_a_row >= _MOST_FAILURES:
                        break
                    if not (good or result.status) and failed >= self.parallel:
                        break  # Nothing is listening.
                else:
                    good, in_a_row = good + 1, 0
                    yield result
                done = f"{good + failed:,} of {len(questions):,}"
                progress.info("Asking %s: %s, with %s bad replies", self.model, done, f"{failed:,}")
        counts = f"Good replies: {good:,}; bad: {failed:,}"
        if not (good or (has_worked and not in_a_row)) or good + failed < len(questions):
            raise EndpointError(f"{last}. {counts}. The same command goes on from there")
        if failed:
            log.warning(f"{counts}, which the same command asks again.")
        else:
            log.info(f"{counts}.")

    def _reply(self, task: Task, message: str) -> str:
        """A schema keeps a small model to the form, and from rambling. No other setting is sent,
        since servers disagree on each of their names and ranges."""
        messages = [
            {"role": "system", "content": task.instructions},
            {"role": "user", "content": message},
        ]
        schema = {"type": "object", "properties": task.members, "required": [*task.members]}
        named = {"name": "reply", "schema": schema | {"additionalProperties": False}}
        form = {"response_format": {"type": "json_schema", "json_schema": named}}
        body, with_schema = {"model": self.model, "messages": messages}, self.takes_schema
        try:
            reply = self.endpoint.post("chat/completions", body | form if with_schema else body)
        except EndpointError as error:
            if not with_schema or error.status not in _REFUSALS:
                raise
            reply = self.endpoint.post("chat/completions", body)
            self.takes_schema = False
        try:
            return reply["choices"][0]["message"]["content"].rpartition("</think>")[2]
        except (TypeError, LookupError, AttributeError):
            raise EndpointError("the reply holds no message", 200) from None


def json_in(reply: str) -> Any:
    """The first object or list in a reply, which may wrap it in words or a fence; else None."""
    decoder = json.JSONDecoder()
    for opening in list(_OPENING.finditer(reply, 0, _LONGEST_REPLY))[:10]:
        try:
            return decoder.raw_decode(reply, opening.start())[0]
        except (ValueError, RecursionError):
            continue
    return None


def _message(question: Question) -> str:
    return encodable(json.dumps(question.data, ensure_ascii=False))
