"""Writes this repository's own workflows from the templates that users get. Run it after you change a template."""

from pathlib import Path

from crosswarp.github.workflows import render_workflows

REPOSITORY = Path(__file__).parents[1]
HEADER = "# Written by ci/workflows.py from src/crosswarp/github/templates/. Make changes there.\n"

SLOW_TESTS_JOB = """\
slow:
  name: slow tests
  # Some of them build toolchain images. SLOW_RUNNER can name a runner with more disk than a hosted one has.
  runs-on: ${{ vars.SLOW_RUNNER || 'ubuntu-latest' }}
  timeout-minutes: 300
  permissions:
    contents: read
  steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        persist-credentials: false
    - run: ./dev -s slow"""


def own_workflows() -> dict[str, str]:
    """Give the text of each workflow, by its path."""
    workflows = render_workflows(install=".", branch="main", prefix=None, more_nightly_jobs=[SLOW_TESTS_JOB])
    return {path: HEADER + text for path, text in workflows.items()}


if __name__ == "__main__":
    for path, text in own_workflows().items():
        (REPOSITORY / path).write_text(text, encoding="utf-8")
