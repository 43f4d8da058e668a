"""A disk cache for probes: small scripts that inspect an environment, and need a container or a process to run."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from crosswarp.storage import cache_dir, digest, write_json

Remembered = TypeVar("Remembered")


def remembered(
    cache_key: object,
    answer_type: type[Remembered],
    ask: Callable[[], Remembered],
    *,
    should_cache: Callable[[Remembered], bool],
    fresh: bool = False,
) -> Remembered:
    """Return the answer that is cached under a key, or else call `ask`.

    `cache_key` must hold all that the answer depends on. An answer is stored only if `should_cache` says that it would
    be the same next time. With `fresh`, `ask` is called even if an answer is cached.
    """
    path = cache_dir("probes") / digest(cache_key)
    if not fresh:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=answer_type)
    answer = ask()
    if should_cache(answer):
        write_json(path, answer)
    return answer
