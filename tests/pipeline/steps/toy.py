"""A whole kind of step: `silent: COMMAND` is a check that also fails if it prints anything, and is never cached."""

from crosswarp.pipeline.outcome import failed
from crosswarp.pipeline.steps import register
from crosswarp.pipeline.steps.check import CheckKind
from crosswarp.results import Status


class SilentKind(CheckKind):
    is_reusable = False

    def run(self, attempt):
        outcome = super().run(attempt)
        printed = attempt.log.path.read_text().strip()
        if outcome.status is Status.PASSED and printed:
            return failed("not-silent", f"`{attempt.name}` printed: {printed}")
        return outcome


if __name__ == "__main__":
    from crosswarp.cli import main

    register("silent", "Instead of `run`: a command that must print nothing.", SilentKind())
    main()
