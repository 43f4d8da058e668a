"""Frees what crosswarp has stored outside the project."""

from filelock import FileLock

from crosswarp.errors import UnavailableError
from crosswarp.runtimes.choice import engine_address
from crosswarp.storage import cache_dir, discard, is_in_use


def clean(*, toolchains: bool) -> int | None:
    """Returns how many images went; None if none was looked for."""
    scratch = cache_dir("scratch")
    with FileLock(scratch / "lock"):  # no run can start while this is held
        runs = [folder for folder in scratch.iterdir() if folder.is_dir()]
        if any(map(is_in_use, runs)):
            raise UnavailableError("another crosswarp run is using the cache; try again when it has ended")
        kept = {"scratch"} if toolchains else {"scratch", "prefixes", "conda", "probes"}
        for folder in [*runs, *(path for path in cache_dir().iterdir() if path.is_dir() and path.name not in kept)]:
            discard(folder)
        if not engine_address():
            return None
        from crosswarp.runtimes import engine, images

        with engine.connect() as client, engine.engine_errors():
            engine.remove_orphans(client)
            return images.remove_images(client) if toolchains else None
