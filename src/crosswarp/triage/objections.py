"""Reads a trial revert's changes for anything that would make a pass of the failed step meaningless.

A revert can turn a step green without fixing the bug. A reason to think so is an *objection*:

    the revert...                                                 found by
    removes or edits the failing test, or its data                `test_removal`
    takes `FP8=1 pytest` out of a Makefile                        `drivers`
    changes a Makefile's variable that a test reads               `driver_variables`
    takes fp8 out of `ops.DTYPES`, which the test loops over      `steering`

An objection is a `Condition` on `Requirement.FIXES`. A `refusal` has the state FAILS: the revert is no fix. A `doubt`
has the state UNKNOWN: it may be none. A *driver* here is a test driver: a file that launches tests, such as a Makefile.
"""

import posixpath
import re
from collections.abc import Iterable, Sequence

from crosswarp.matrix.model import Step
from crosswarp.sources.inputs import overlaps
from crosswarp.triage import drivers, python_tests, test_removal
from crosswarp.triage.commit_runner import CommitRunner
from crosswarp.triage.drivers import FileVersions
from crosswarp.triage.evidence import Failure
from crosswarp.triage.lost_tests import failing_tests, names_every_failure
from crosswarp.triage.matrices import find_step
from crosswarp.triage.model import Condition
from crosswarp.triage.steering import PythonTest, find_steering_change
from crosswarp.triage.test_removal import doubt, has_test_word

# The suffixes of a test's source files, which exclude its data files.
_TEST_SOURCE_SUFFIXES = (".py", ".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".hip", ".h", ".hpp")


def object_to_revert(runner: CommitRunner, failure: Failure, revert: str) -> Condition | None:
    """Say why a pass on the commit `revert` would not show that it fixes the failure. None if it would."""
    matrices = runner.matrices
    # The revert deletes the matrix file, or makes it invalid.
    if matrices.committed_at(runner.head) and not matrices.committed_at(revert):
        return test_removal.refusal(f"the revert leaves no usable {matrices.file_name}")

    variant = matrices.variant(runner.head, failure.variant, failure.step)
    step = find_step(variant, failure.step)
    is_in_a_test_file = has_test_word(failure.cause.file or "")
    # Every objection below is about tests, so none applies to a failure that has nothing to do with a test.
    involves_a_test = failure.may_be_a_test or is_in_a_test_file
    if not step or not variant.build or not involves_a_test:
        return None

    changes = _RevertChanges(runner, failure, revert, step, variant.build)
    # If a test file merely fails to compile, an edit to it is a real fix, so only check that it is still built.
    # A failed static_assert is different: it is a test that runs in the compiler.
    is_failed_test = failure.may_be_a_test or failure.cause.rule == "static-assert"
    if not is_failed_test:
        return changes.object_to_unbuilt_test()
    for find_objection in (
        changes.object_to_changed_tests,
        changes.object_to_changed_drivers,
        changes.object_to_changed_variables,
        changes.object_to_steering,
    ):
        objection = find_objection()
        if objection:
            return objection
    return None


def object_to_printed_skip(runner: CommitRunner, failure: Failure, revert: str) -> Condition | None:
    """Object if a check with no test runner prints that it skips something on the revert, and did not at HEAD."""
    at_head = runner.printed_skips(runner.head, failure.variant, failure.step)
    for line in runner.printed_skips(revert, failure.variant, failure.step):
        if line not in at_head:
            return doubt(
                f"the failing test may not run on reverted HEAD, where the step prints `{line}`; "
                "have it write a JUnit file"
            )
    return None


class _RevertChanges:
    """What a revert changes among the failed step's inputs. Paths start at the project's root.

    Each `object_to_...` method looks at one kind of change, and returns an objection or None.
    """

    def __init__(self, runner: CommitRunner, failure: Failure, revert: str, step: Step, build: Step) -> None:
        self._runner = runner
        self._cause = failure.cause
        self._revert = revert
        self._step = step
        self._build = build
        self._versions: dict[str, FileVersions] = {}
        self._failures_at_head = runner.evidence.results_with_failure(failure, runner.head)
        self._failing_tests = failing_tests(self._failures_at_head)
        self._inputs = self._inputs_among(runner.clone.files(runner.head))
        self._changed_inputs = self._inputs_among(runner.clone.changed_files(runner.head, revert))
        all_drivers = drivers.find_drivers(step.run, build.run, {*self._inputs, *self._changed_inputs}, self._read)
        self._changed_drivers = sorted(all_drivers.intersection(self._changed_inputs))

    def object_to_changed_tests(self) -> Condition | None:
        """Object if the failing tests themselves change, or the test suite's files that they depend on."""
        return test_removal.find_objection(
            self._cause, self._failing_tests, self._step.run, self._changed_inputs, self._read
        )

    def object_to_unbuilt_test(self) -> Condition | None:
        """Object if the revert may only take a test file that doesn't compile out of the build."""
        file = self._cause.file or ""
        if file in self._changed_inputs:  # the revert edits the file itself, which is an ordinary fix
            return None
        # For tests/gemm_test.cu, look for a changed line that mentions `gemm_test`, or tests in general.
        stem, _ = posixpath.splitext(posixpath.basename(file))
        for path in self._changed_drivers:
            lines = drivers.changed_lines(self._read(path))
            if stem in lines or has_test_word(lines):
                return doubt(f"the revert changes {path}, which may only keep {file} from being compiled")
        return None

    def object_to_changed_drivers(self) -> Condition | None:
        """Object if the files that run the tests change in a way that the tests' results can't show."""
        # Without the failing tests' names, no result can show that they still run, so any change to a driver counts.
        knows_failing_tests = all(names_every_failure(result) for result in self._failures_at_head)
        if self._changed_drivers and not knows_failing_tests:
            return doubt(
                f"the revert changes {self._changed_drivers[0]}, which may decide which tests run, and the step "
                "doesn't report its tests one by one; have it write a JUnit file"
            )
        driver = drivers.find_changed_driver(self._failing_tests, self._changed_drivers, self._read)
        if driver:
            return doubt(f"the revert changes how the tests are run, in {driver}")
        return None

    def object_to_changed_variables(self) -> Condition | None:
        """Object if a driver changes a variable that a test may read from its environment."""
        for driver in self._changed_drivers:
            for name in sorted(drivers.variables_changed_in(self._read(driver))):
                # As in `os.environ["DTYPES"]`, `environ.get("DTYPES")` or `getenv("DTYPES")`.
                reads_variable = re.compile(rf"""env\w*(?:\.get)?\s*[\[(]\s*["']{name}["']""".encode())
                for path in self._test_sources():
                    if reads_variable.search(self._read(path).at_head):
                        return doubt(f"the revert changes {name} in {driver}, and {path} reads that variable")
        return None

    def object_to_steering(self) -> Condition | None:
        """Object if the product's own code changes which cases a failing Python test checks, or how strictly."""
        for test in self._failing_python_tests():
            change = find_steering_change(test, self._changed_inputs, self._read)
            if change:
                return doubt(change)
        return None

    def _failing_python_tests(self) -> list[PythonTest]:
        """Locate the failing tests by their pytest ids, or else by the error's line, or else take every test module."""
        modules = [path for path in self._inputs if path.endswith(".py")]
        tests = []
        # A pytest id looks like `tests/test_a.py::TestGroup::test_inner[parameter]`.
        for name in dict.fromkeys(test.partition("[")[0] for test in self._failing_tests):
            file, *names = name.split("::")
            for path in modules:
                # The id's path starts where pytest was run, so match it as a suffix of whole path components.
                if f"/{path}".endswith(f"/{posixpath.normpath(file)}"):
                    tests.append(PythonTest(path, names))
        if tests:
            return tests

        # No id led to a file. If the error's line is in a test module, take the function around it.
        test_modules = [path for path in modules if has_test_word(path)]
        cause = self._cause
        if cause.file in test_modules and cause.line:
            names = python_tests.function_at(self._read(cause.file).at_head, cause.line)
            return [PythonTest(cause.file, names)]
        # Stop if the failing tests are known and not Python's, or if the revert changes no Python file.
        if self._failing_tests or not any(path.endswith(".py") for path in self._changed_inputs):
            return []
        return [PythonTest(path, names=[]) for path in test_modules]

    def _test_sources(self) -> list[str]:
        return [path for path in self._inputs if path.endswith(_TEST_SOURCE_SUFFIXES) and has_test_word(path)]

    def _read(self, path: str) -> FileVersions:
        """Read a file at HEAD and on the revert, once."""
        if path not in self._versions:
            repository_path = self._runner.matrices.prefix + path
            at_head = self._runner.clone.read(self._runner.head, repository_path) or b""
            on_revert = at_head
            if path in self._changed_inputs:
                on_revert = self._runner.clone.read(self._revert, repository_path) or b""
            self._versions[path] = FileVersions(at_head, on_revert)
        return self._versions[path]

    def _inputs_among(self, repository_paths: Iterable[str]) -> Sequence[str]:
        """Select the inputs of the failed step and of its build, apart from matrix.yaml."""
        matrices = self._runner.matrices
        inputs = []
        for repository_path in repository_paths:
            if not repository_path.startswith(matrices.prefix):
                continue
            path = repository_path.removeprefix(matrices.prefix)
            is_input = overlaps(path, self._step.inputs) or overlaps(path, self._build.inputs)
            if is_input and path != matrices.file_name:
                inputs.append(path)
        return inputs
