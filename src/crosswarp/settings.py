"""The environment variables that configure crosswarp. Each is read here and nowhere else; an empty one is unset."""

import os
from pathlib import Path


def cache_folder() -> Path:
    named = _text("CROSSWARP_CACHE_DIR")
    if named:
        return Path(named).expanduser().absolute()
    import platformdirs

    return Path(platformdirs.user_cache_dir("crosswarp")).absolute()


def cache_size() -> str:
    return _text("CROSSWARP_CACHE_SIZE") or "5G"


def runtime() -> str:
    return _text("CROSSWARP_RUNTIME") or "auto"


def base_image(suite: str) -> str:
    template = _text("CROSSWARP_BASE_IMAGE") or "debian:{suite}-slim"
    return template.replace("{suite}", suite)


def network() -> str | None:
    return _text("CROSSWARP_NETWORK")


def index_url() -> str | None:
    return _text("CROSSWARP_INDEX_URL")


def torch_index() -> str:
    address = _text("CROSSWARP_TORCH_INDEX") or "https://download.pytorch.org/whl"
    return address.rstrip("/")


def conda_channel() -> str | None:
    return _text("CROSSWARP_CONDA_CHANNEL")


def ca_bundle() -> Path | None:
    named = _text("CROSSWARP_CA_BUNDLE")
    if named:
        return Path(named).absolute()
    return None


def github_login() -> str | None:
    return _text("CROSSWARP_GITHUB_LOGIN")


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def wants_colour() -> bool:
    return not _text("NO_COLOR")


def _text(name: str) -> str | None:
    return os.environ.get(name) or None
