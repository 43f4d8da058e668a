"""Remembers the answers of probes, each of which costs a container or a process."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from crosswarp.storage import cache_dir, digest, write_json

Remembered = TypeVar("Remembered")


def remembered(
    question: object,
    answer_type: type[Remembered],
    ask: Callable[[], Remembered],
    *,
    is_lasting: Callable[[Remembered], bool],
    fresh: bool = False,
) -> Remembered:
    """Return the stored answer to a question, or else ask.

    `question` must hold all that the answer depends on. An answer is stored only if `is_lasting` says that it would
    be the same next time. With `fresh`, a stored one is not used.
    """
    path = cache_dir("probes") / digest(question)
    if not fresh:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=answer_type)
    answer = ask()
    if is_lasting(answer):
        write_json(path, answer)
    return answer
