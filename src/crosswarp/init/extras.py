"""The noxfile and the workflows."""

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

NOXFILE = "import crosswarp.nox\n\ncrosswarp.nox.register()\n"
SOURCE_VARIABLE = "CROSSWARP"
_WORKFLOWS = Path(__file__).parents[1] / "github/workflows"


def own_source() -> str | None:
    """What to give pip for this very crosswarp, if it came from a repository that a runner can reach."""
    origin = json.loads(metadata.distribution("crosswarp").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if origin.get("vcs_info", {}).get("vcs") != "git" or url.scheme != "https":
        return None
    return f"git+https://{url.netloc.rpartition('@')[2]}{url.path}@{origin['vcs_info']['commit_id']}"


def workflows(source: str | None, branch: str) -> dict[str, str]:
    """This project's own workflows, under names that don't clash with the user's."""
    install = json.dumps(source) if source else f"${{{{ vars.{SOURCE_VARIABLE} }}}}"
    found = {}
    for path in sorted(_WORKFLOWS.glob("*.yml")):
        text = re.sub(r"(?m)^name: ", "name: crosswarp ", path.read_text(encoding="utf-8"))
        text = text.replace("uses: ./.github/workflows/", "uses: ./.github/workflows/crosswarp-")
        text = text.replace("crosswarp: .\n", f"crosswarp: {install}\n")
        found[f".github/workflows/crosswarp-{path.name}"] = text.replace("[main]", f"[{json.dumps(branch)}]")
    return found
