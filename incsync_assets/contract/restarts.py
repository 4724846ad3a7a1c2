"""For a target or a state store whose server can lose commits that it has reported."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class Restarts(Protocol):
    def started(self) -> str | None:
        """Changes when the server starts, recovers or is replaced. None if it will not tell."""
