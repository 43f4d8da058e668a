"""A small C project with two variants, in a real repository, that gcc builds in milliseconds."""

from dataclasses import dataclass

from crosswarp.matrix.load import find_matrix
from crosswarp.pipeline.context import Options
from crosswarp.pipeline.plan import make_plan
from crosswarp.runtimes.model import RuntimeName
from crosswarp.triage import session
from crosswarp.triage.files import merged_reports
from tests.support import Project

BUILD = 'gcc -Werror -D$FLAVOUR src/*.c -o program && ./program > "$CROSSWARP_OUT/output"'
MAIN = '#include <stdio.h>\n#include "api.h"\n\nint main(void) {\n  printf("%d\\n", ANSWER);\n}\n'


def matrix(build=BUILD, checks="", rows=""):
    return (
        f"build:\n  run: |\n    {build}\n  inputs: [src]\n{checks}\n"
        "variants:\n"
        "  - {cpu: true, name: red, env: {FLAVOUR: RED}}\n"
        "  - {cpu: true, name: blue, env: {FLAVOUR: BLUE}}\n"
        f"{rows}"
    )


def only(flavour, code):
    return f"#ifdef {flavour}\n{code}\n#endif\n"


def broken(flavour="RED", name="missing"):
    return only(flavour, f"int use_{name}(void) {{ return {name}; }}")


@dataclass
class Repository(Project):
    def begin(self, **settings):
        files = {"matrix.yaml": matrix(**settings), "src/main.c": MAIN, "src/api.h": "#define ANSWER 42\n"}
        return self.commit("Start", files)

    def pad(self, count=1):
        """Harmless commits, each of which changes the build's inputs."""
        for _ in range(count):
            number = self.git("rev-list", "--all", "--count")
            last = self.commit(f"Add note {number}", {f"src/note{number}.h": f"#define NOTE {number}\n"})
        return last

    def reports(self, *patterns, steps=(), **request):
        """In this process, which is quicker than the command."""
        found = find_matrix(start=self.root)
        options = Options(runtime=RuntimeName.HOST)
        tasks = make_plan(found, patterns, steps=steps)
        outcome = session.triage(found, session.TriageRequest(tasks=tasks, options=options, **request))
        return merged_reports(outcome.records)

    def report(self, *patterns, **request):
        (report,) = self.reports(*patterns, **request)
        return report

    def triage(self, *arguments, **options):
        return self.crosswarp("triage", "--runtime", "host", "--format", "json", *arguments, **options)


def states(report):
    """The six conditions, as in `HHHF?H`."""
    return "".join({"holds": "H", "fails": "F", "unknown": "?"}[condition.state] for condition in report.conditions)
