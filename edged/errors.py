"""Errors that reach the user as one message, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class EdgedError(Exception):
    """The command could not do its work."""

    exit_status = 1


class BadInput(EdgedError):
    """A file, frame or setting that cannot be used. The message names the cause."""

    exit_status = 2


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Puts the file or key concerned in front of the message of any BadInput."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{subject}: {error}") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))[:80]
    return f"{key}: {problem['msg']}" if key else problem["msg"]
