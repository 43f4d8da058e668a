"""The files that `init` can write besides matrix.yaml: a noxfile, and the GitHub Actions workflows."""

import json
from importlib import metadata
from urllib.parse import urlsplit

NOXFILE = "import crosswarp.nox\n\ncrosswarp.nox.register()\n"
SOURCE_VARIABLE = "CROSSWARP"
"""The repository variable that tells the workflows where to install crosswarp from, if `own_source` can't."""


def own_source() -> str | None:
    """Return the pip URL of the installed crosswarp's exact commit. None unless it came from git over https."""
    # pip records a package's origin in direct_url.json (PEP 610).
    recorded = metadata.distribution("crosswarp").read_text("direct_url.json")
    if not recorded:
        return None
    origin = json.loads(recorded)
    url = urlsplit(origin.get("url", ""))
    version_control = origin.get("vcs_info", {})
    if version_control.get("vcs") != "git" or url.scheme != "https":
        return None
    _, _, host = url.netloc.rpartition("@")  # strip any credentials, because the URL will be committed
    return f"git+https://{host}{url.path}@{version_control['commit_id']}"


def workflows(source: str | None, branch: str) -> dict[str, str]:
    """Give the text of each workflow by its path, under names that don't clash with the project's own."""
    from crosswarp.github.workflows import render_workflows  # jinja2 is slow to import

    if source:
        install = json.dumps(source)  # a JSON string is also a quoted YAML string
    else:
        install = "${{ vars." + SOURCE_VARIABLE + " }}"
    return render_workflows(install=install, branch=branch, prefix="crosswarp")
