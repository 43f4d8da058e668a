"""Takes one variant through its build, its audit and its checks."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import asdict, replace

from crosswarp.errors import InfrastructureError, UnavailableError, UsageError
from crosswarp.matrix.model import AUDIT, BUILD, Step
from crosswarp.pipeline import export, verdicts
from crosswarp.pipeline.artifacts import Artifacts, installed_files
from crosswarp.pipeline.attempt import Attempt
from crosswarp.pipeline.context import Context
from crosswarp.pipeline.devices import usable_device
from crosswarp.pipeline.plan import Task
from crosswarp.pipeline.quiet import use_machine
from crosswarp.pipeline.steps.audit import audit_build, rules_digest
from crosswarp.pipeline.steps.bench.baselines import Baselines
from crosswarp.pipeline.steps.bench.check import BenchCheck
from crosswarp.pipeline.steps.shadowing import job_files
from crosswarp.pipeline.verdicts import StepOutcome
from crosswarp.results import Result, Status
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.choice import choose
from crosswarp.runtimes.compiler_cache import with_compiler_cache
from crosswarp.runtimes.model import Job, Sandbox
from crosswarp.runtimes.variables import variant_variables
from crosswarp.runtimes.watching import with_test_reports
from crosswarp.storage import storable_keys

_FROM_EXPORT = ("status", "cause", "reason", "seconds", "findings", "environment")


class VariantRun:
    def __init__(self, context: Context, task: Task, baselines: Baselines) -> None:
        """Raises UsageError, before anything has run, if an export doesn't fit."""
        self.context = context
        self.task = task
        self.baselines = baselines
        self.variant = task.variant
        assert self.variant.build
        self.build_step = self.variant.build
        self.results: dict[str, Result] = {}
        self.artifacts: Artifacts | None = None
        self._manifest: export.Manifest | None = None
        self._build_sandbox: Sandbox | None = None
        options = context.options
        if options.export:
            export.clear_export(options.export, self.variant)
        if options.prebuilt:
            inputs = list(context.snapshot.digests(self.build_step))
            copy = context.runtimes.scratch / "exports" / self.variant.name
            if found := export.read_export(options.prebuilt, self.variant, context.matrix.root, inputs, copy):
                self._manifest, self.artifacts = found

    @property
    def runtime(self) -> Runtime:
        choice = choose(self.variant, self.context.options.runtime, prebuilt=bool(self.context.options.prebuilt))
        if not choice.runtime:
            raise UnavailableError(choice.obstacle)
        return self.context.runtimes[choice.runtime]

    def build(self) -> None:
        """The build and its audit."""
        prebuilt = self.context.options.prebuilt
        build = self._perform(BUILD, self.build_step, self._from_export if prebuilt else self._build)
        audit = self._perform(AUDIT, self.build_step, self._from_export if prebuilt else self._audit)
        if self.context.options.export and self.artifacts:
            sources = self.context.snapshot.digests(self.build_step)
            export.write_export(self.context.options.export, self.variant, sources, self.artifacts, build, audit)

    def checks(self, *, bench: bool) -> None:
        for step in self.variant.checks:
            if step.name in self.task.steps and step.bench == bench:
                self._perform(step.name, step, self._check)

    def _perform(self, name: str, step: Step, action: Callable[[Attempt], StepOutcome]) -> Result:
        attempt = Attempt(self.context, self.task, name, step)
        with attempt.log:
            if reason := self.task.unaffected.get(name):
                verdict = {**verdicts.not_run(reason), "unaffected": True, "required": False}
            elif name != BUILD and not self.artifacts:
                build = self.results[BUILD]
                verdict = verdicts.not_run(build.reason or "the build did not pass")
            else:
                self.context.observer.started(self.variant.name, name, attempt.log)
                try:
                    verdict = action(attempt)
                except (InfrastructureError, OSError) as error:
                    verdict = verdicts.broken(error)
                except UnavailableError as error:
                    verdict = verdicts.not_run(str(error))
            result = self.results[name] = attempt.finish(verdict)
        return result

    def _from_export(self, attempt: Attempt) -> StepOutcome:
        if not self._manifest:
            return verdicts.not_run(f"{self.context.options.prebuilt} holds no build of it")
        earlier = self._manifest.build if attempt.name == BUILD else self._manifest.audit
        return {"cached": True, **{name: value for name, value in asdict(earlier).items() if name in _FROM_EXPORT}}

    def _build(self, attempt: Attempt) -> StepOutcome:
        sandbox = self._build_sandbox = self._prepare(attempt)
        verdict = self._reuse(attempt) or self._execute(attempt, sandbox, self.context.snapshot.files(attempt.step))
        if verdict["status"] is Status.PASSED:
            try:
                attempt.artifacts = Artifacts.read(attempt.out)
            except ValueError as error:
                return verdicts.failed("bad-artifact", str(error))
            if not attempt.artifacts.digests:
                hint = 'Have it write there, as in: pip wheel . -w "$CROSSWARP_OUT"'
                return verdicts.failed("no-artifact", "the build left nothing in $CROSSWARP_OUT", hint)
            self.artifacts = attempt.artifacts
        return verdict

    def _audit(self, attempt: Attempt) -> StepOutcome:
        assert self.artifacts
        assert self._build_sandbox
        environment = attempt.known["environment"] = self._build_sandbox.environment
        expected = (variant_variables(self.variant), self.variant.libraries, rules_digest())
        if verdict := attempt.reuse(self.artifacts.content(), environment.id, expected):
            return verdict
        started = time.monotonic()
        try:
            with use_machine(attempt.log):
                verdict = audit_build(attempt, self.variant, self.artifacts.paths, self.runtime, self._build_sandbox)
        except UsageError as error:
            verdict = verdicts.failed("bad-artifact", str(error).replace(f"{self.artifacts.folder}/", ""))
        return {**verdict, "seconds": time.monotonic() - started}

    def _check(self, attempt: Attempt) -> StepOutcome:
        assert self.artifacts
        if attempt.step.bench and self.context.options.export:
            self.baselines.export(self.variant, attempt.step, attempt.log)
        device = (
            usable_device(self.runtime, self.variant, attempt.log) if self.variant.needs_gpu(attempt.step) else None
        )
        sandbox = self._prepare(attempt)
        attempt.known["device"] = device
        if verdict := self._reuse(attempt, self.artifacts.content(), device):
            return verdict
        try:
            build_files = installed_files(self.artifacts, attempt.folder / "site")
        except ValueError as error:
            return verdicts.failed("bad-artifact", str(error))
        files = job_files(self.context.snapshot, attempt.step, build_files, sandbox.environment, attempt.log)
        verdict = self._execute(attempt, sandbox, files)
        if verdict["status"] is Status.MEASURED:
            build = self._manifest.build if self._manifest else self.results[BUILD]
            job = self._job(attempt, files, self.context.machine.jobs)
            check = BenchCheck(attempt, self.baselines, self.runtime, sandbox, job, self.artifacts, build.key)
            return check.compare(verdict)
        return verdict

    def _prepare(self, attempt: Attempt) -> Sandbox:
        with use_machine(attempt.log):
            sandbox = self.runtime.prepare(self.variant, attempt.step, attempt.log)
        attempt.log.restart()  # so that nothing an installer printed is taken for the step's first error
        attempt.known["environment"] = sandbox.environment
        return sandbox

    def _reuse(self, attempt: Attempt, *more: object) -> StepOutcome | None:
        sources = storable_keys(self.context.snapshot.digests(attempt.step))
        history = self.context.snapshot.history(attempt.step)
        return attempt.reuse(sources, history, variant_variables(self.variant), attempt.known["environment"].id, *more)

    def _job(self, attempt: Attempt, files: Mapping[str, Path], jobs: int) -> Job:
        step = attempt.step
        parallel = dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(jobs))
        return Job(
            command=step.run,
            files=files,
            variables=parallel | variant_variables(self.variant) | attempt.passed_on,
            timeout=step.timeout,
            memory=step.memory,
            network=step.network,
            gpu=self.variant.backend if self.variant.needs_gpu(step) else None,
        )

    def _execute(self, attempt: Attempt, sandbox: Sandbox, files: Mapping[str, Path]) -> StepOutcome:
        step, evidence = attempt.step, attempt.folder / "evidence"
        share = self.context.machine.share(step.memory, self.variant.needs_gpu(step))
        with share as jobs, use_machine(attempt.log, alone=step.bench):
            take = {"evidence": evidence, **({"out": attempt.out} if step.name == BUILD else {})}
            job = replace(self._job(attempt, files, jobs), take=take)
            if step.name != BUILD:
                job = with_test_reports(job)
            elif step.compiler_cache and BUILD not in self.context.options.fresh:
                job = with_compiler_cache(job, sandbox.environment)
            started = time.monotonic()
            outcome = self.runtime.run(sandbox, job, attempt.log)
        attempt.known["seconds"] = time.monotonic() - started
        if outcome.code or not step.bench:  # the comparison has more to say in it
            attempt.log.close()
        return verdicts.judge(step, outcome, attempt.log, evidence, self.context.snapshot)
