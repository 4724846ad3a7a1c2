"""Statements that wait to travel with the next one, which saves each a round trip."""

from collections import namedtuple
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import psycopg
from psycopg import pq
from psycopg.rows import RowMaker, no_result

# On a line of its own, as a statement may end in a comment.
_BETWEEN = "\n;"


class ResultColumn(NamedTuple):
    name: str
    # Its OID and its modifier.
    type: tuple[int, int]
    # The table's OID and the column's number, if it is a plain column. Otherwise zeros.
    table: int
    number: int


class Answer(NamedTuple):
    rows: list[Any]
    rowcount: int
    result: Any

    @property
    def columns(self) -> list[ResultColumn]:
        result = self.result
        return [
            ResultColumn(
                (result.fname(n) or b"").decode(),
                (result.ftype(n), result.fmod(n)),
                result.ftable(n),
                result.ftablecol(n),
            )
            for n in range(result.nfields)
        ]


class Batch:
    def __init__(self) -> None:
        # Nobody reads the results of these.
        self.before: list[str] = []
        # Of the queries that were asked ahead. Each serves once.
        self.answers: dict[str, Answer] = {}

    def answer(
        self,
        connection: psycopg.Connection[Any],
        text: str,
        ahead: Sequence[str] = (),
        after: str | None = None,
    ) -> Answer:
        """If `text` is several statements, that of the last. Each of `ahead` is a single one."""
        ahead = [each for each in dict.fromkeys(ahead) if each != text]
        statements = [*self.before, text, *ahead, *filter(None, [after])]
        skipped, self.before = len(self.before), []
        cursor = connection.cursor(row_factory=_named_rows).execute(_BETWEEN.join(statements))
        for _ in range(skipped):
            cursor.nextset()
        answers = [_answer(cursor)]
        while cursor.nextset():
            answers.append(_answer(cursor))
        own = len(answers) - len(ahead) - bool(after) - 1
        self.answers |= zip(ahead, answers[own + 1 :], strict=False)
        return answers[own]

    def leading(self, text: str) -> str:
        """For one who sends `text` by other means, and skips the results before its own."""
        statements, self.before = [*self.before, text], []
        return _BETWEEN.join(statements)

    def drop_from(self, first: str) -> bool:
        """Forgets all that a block has left waiting. True if even its first statement was."""
        is_waiting = first in self.before
        self.before = self.before[: self.before.index(first)] if is_waiting else []
        return is_waiting


def _answer(cursor: psycopg.Cursor[Any]) -> Answer:
    result = cursor.pgresult
    has_rows = result is not None and result.status == pq.ExecStatus.TUPLES_OK
    return Answer(cursor.fetchall() if has_rows else [], cursor.rowcount, result)


def _named_rows(cursor: psycopg.Cursor[Any]) -> RowMaker[Any]:
    # Not by `description`, which looks up the type of every column.
    if (result := cursor.pgresult) is None or result.status != pq.ExecStatus.TUPLES_OK:
        return no_result
    make: RowMaker[Any] = _row_class(tuple(map(result.fname, range(result.nfields))))._make
    return make


@lru_cache(maxsize=256)
def _row_class(names: tuple[bytes | None, ...]) -> Any:
    # Unlike psycopg's own, this accepts repeated names and users' odd ones.
    return namedtuple("Row", [(name or b"").decode() for name in names], rename=True)
