"""Rows in the form that PostgreSQL's COPY reads, for those who can give it cheaply."""

from collections.abc import Generator
from typing import Literal, NamedTuple, Protocol, runtime_checkable


class Buffer(NamedTuple):
    data: bytes | bytearray
    rows: int


@runtime_checkable
class CopyData(Protocol):
    @property
    def copy_format(self) -> Literal["binary", "csv"]: ...

    def copy_data(self) -> Generator[Buffer, None, None]:
        """The rows as PostgreSQL's COPY reads them."""


class NotEncodable(Exception):
    """A value, such as NaN, that only the rows' usual format can carry."""


@runtime_checkable
class HasBinaryForm(Protocol):
    def binary_data(self) -> Generator[Buffer, None, None] | None:
        """In the source's types, where that is worth it. It may raise `NotEncodable`."""
