"""Runs each job in a container of its own, under the id of the user who runs crosswarp.

Files are copied in and out, so a step can't reach the project's folder. Only the compiler cache is mounted.
"The engine" is Docker or Podman.
"""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import docker.errors
import docker.types

from crosswarp import settings, verbose
from crosswarp.errors import InfrastructureError
from crosswarp.matrix.model import BUILD, Step, Variant
from crosswarp.runtimes import archives, engine, workspace
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.choice import engine_is_local
from crosswarp.runtimes.images import ImageBuilder
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import KILLED, Device, Environment, Interrupted, Job, Outcome, RuntimeName, Sandbox

# Two folders at the container's root.
_WORKSPACE = "crosswarp"
_COMPILER_CACHE = "/crosswarp-compiler-cache"

_MAX_PROCESSES = 16384  # enough for a parallel build, but stops a fork bomb
# Parts of the error messages that Docker and Podman return when they can't provide a requested GPU.
_NO_GPU_MESSAGES = ("could not select device driver", "custom device", "CDI")


class ContainerRuntime(Runtime):
    """The runtime that uses Docker or Podman."""

    name = RuntimeName.CONTAINER

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        self._client = engine.connect()
        self._images = ImageBuilder(self._client)
        # The lock keeps a container from being created after `close` has listed the containers to remove.
        self._lock = threading.Lock()
        self._containers: set[str] = set()
        self._closed = False
        self._can_mount = engine_is_local()  # a remote engine can't mount this machine's folders
        with engine.engine_errors():
            engine.remove_orphans(self._client)
            self._user = engine.user(self._client)

    def _install(self, variant: Variant, step: Step, log: Log) -> Sandbox:
        with engine.engine_errors():
            image = self._images.for_step(variant, step, log)
        return Sandbox(Environment(runtime=self.name, id=image, image=image))

    def device(self, variant: Variant, log: Log) -> Device | None:
        # Probe in the build step's image, so that the large extra layers of GPU checks are built only if a GPU exists.
        # The step serves only to select that image, so it needs no command.
        sandbox = self._install(variant, Step(name=BUILD, run=""), log)
        try:
            return self._probe_device(sandbox, variant.backend, log)
        except InfrastructureError as error:
            if not any(message in str(error) for message in _NO_GPU_MESSAGES):
                raise
            log.say(f"crosswarp: {error}")
            return None

    def run(self, sandbox: Sandbox, job: Job, log: Log) -> Outcome:
        with self._container(sandbox, job) as container:
            time_is_up = threading.Event()
            code = self._run_to_end(container, log, job.timeout, time_is_up)
            flagged_out_of_memory = self._client.inspect_container(container)["State"]["OOMKilled"]
            for name, target in job.copy_out.items():
                self._copy_out(container, name, target)

        if code == 0:
            return Outcome(0)
        timed_out = time_is_up.is_set()
        # Podman doesn't always set OOMKilled, so an unexplained SIGKILL under a memory limit also counts.
        killed_under_limit = job.memory is not None and code == KILLED and not timed_out
        return Outcome(code, timed_out=timed_out, out_of_memory=flagged_out_of_memory or killed_under_limit)

    def interact(self, sandbox: Sandbox, job: Job) -> int:
        from crosswarp.runtimes.terminal import attach_terminal

        with self._container(sandbox, job, interactive=True) as container:
            attach_terminal(self._client, container)
            return self._wait(container)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            containers = list(self._containers)
        # If the engine is unreachable now, the next run will remove these containers.
        with suppress(InfrastructureError), engine.engine_errors():
            for container in containers:
                engine.remove_container(self._client, container)
        self._client.close()

    def _run_to_end(self, container: str, log: Log, timeout: float | None, time_is_up: threading.Event) -> int:
        """Start a container, log its output, and return its exit status. At the timeout, kill it and set the event."""

        def kill_on_timeout() -> None:
            time_is_up.set()
            with suppress(docker.errors.DockerException, OSError):  # the container has just exited
                self._client.kill(container)

        timer = threading.Timer(timeout or threading.TIMEOUT_MAX, kill_on_timeout)
        timer.daemon = True
        output = self._client.attach(container, stream=True)  # before the start, or the first lines would be lost
        try:
            self._client.start(container)
            timer.start()
            for chunk in output:
                log.write(chunk)
            return self._wait(container)
        finally:
            timer.cancel()
            output._response.close()  # type: ignore[attr-defined]  # output.close() raises an error over SSH

    def _wait(self, container: str) -> int:
        """Wait until a container ends, and return its command's exit status."""
        wait_result = self._client.wait(container, timeout=None)
        error = wait_result.get("Error")
        if error and error.get("Message"):  # the engine failed, so StatusCode isn't the command's exit status
            raise InfrastructureError(f"the container engine lost the step's container: {error['Message']}")
        return int(wait_result["StatusCode"])

    @contextmanager
    def _container(self, sandbox: Sandbox, job: Job, interactive: bool = False) -> Iterator[str]:
        """Create a container with the job's files, yield its id without starting it, and remove it afterwards."""
        try:
            with engine.engine_errors():
                container = self._create(sandbox, job, interactive)
                try:
                    self._copy_in(container, job)
                    yield container
                finally:
                    engine.remove_container(self._client, container)
                    self._containers.discard(container)
        finally:
            # If `close` removed the container, the job's result or error is meaningless, so replace it.
            if self._closed:
                raise Interrupted

    def _create(self, sandbox: Sandbox, job: Job, interactive: bool) -> str:
        """Create a job's container, with the compiler cache if the engine can mount it."""
        if job.compiler_cache and self._can_mount:
            try:
                return self._create_container(sandbox, job, interactive, job.compiler_cache)
            except docker.errors.APIError:
                # Even behind a local socket, the engine may not see this machine's folders: the socket may be
                # forwarded, or crosswarp may itself run in a container. Continue without the cache.
                self._can_mount = False
        return self._create_container(sandbox, job, interactive, None)

    def _create_container(self, sandbox: Sandbox, job: Job, interactive: bool, compiler_cache: Path | None) -> str:
        image = sandbox.environment.image
        assert image
        program, *arguments = workspace.shell_argv(job)
        variables = {**sandbox.variables, **job.variables}
        cache_folder = _COMPILER_CACHE if compiler_cache else workspace.NO_COMPILER_CACHE
        variables[workspace.COMPILER_CACHE_VARIABLE] = cache_folder
        user_id, group_id = self._user
        host_config = self._host_config(job, compiler_cache)

        with self._lock:
            if self._closed:
                raise Interrupted
            created = self._client.create_container(
                image,
                arguments,
                entrypoint=[program],
                user=f"{user_id}:{group_id}",
                working_dir=f"/{_WORKSPACE}",
                environment=variables,
                labels={engine.OWNER_LABEL: engine.owner(), engine.RUN_LABEL: str(self.scratch)},
                host_config=host_config,
                use_config_proxy=job.network,  # pass on the proxy settings from ~/.docker/config.json
                stdin_open=interactive,
                tty=interactive and os.isatty(0),
            )
            container: str = created["Id"]
            self._containers.add(container)
        verbose.say(f"in container {engine.short_id(container)} of image {engine.short_id(image)}: {job.command}")
        return container

    def _host_config(self, job: Job, compiler_cache: Path | None) -> docker.types.HostConfig:
        """Configure what a job's container may use: mounts, network, memory and GPUs."""
        mounts = None
        if compiler_cache:
            # `mounts` fails if the engine can't see the folder, whereas `binds` would create an empty one.
            mounts = [docker.types.Mount(_COMPILER_CACHE, str(compiler_cache), type="bind")]
        network = "none"
        if job.network:
            network = settings.network() or "default"
        devices = job.gpu.container_devices() if job.gpu else {}
        return self._client.create_host_config(
            mounts=mounts,
            network_mode=network,
            mem_limit=job.memory,
            memswap_limit=job.memory,  # this limits memory plus swap, so the same value disables swap
            pids_limit=_MAX_PROCESSES,
            shm_size="2g",  # the default of 64 MB is too small for torch's worker processes
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            # Output is read through `attach`. The engine's own log is turned off, because it has no size limit.
            log_config=docker.types.LogConfig(type="none"),
            **devices,
        )

    def _copy_in(self, container: str, job: Job) -> None:
        with tempfile.TemporaryFile(dir=self.scratch) as archive:
            archives.pack(archive, _WORKSPACE, workspace.FOLDERS, job.files, self._user)
            self._client.put_archive(container, "/", archive)

    def _copy_out(self, container: str, name: str, target: Path) -> None:
        """Copy a folder of the workspace out, unless the job removed it."""
        with tempfile.TemporaryFile(dir=self.scratch) as archive, suppress(docker.errors.NotFound):
            chunks, _ = self._client.get_archive(container, f"/{_WORKSPACE}/{name}")
            archive.writelines(chunks)
            archive.seek(0)
            archives.unpack(archive, target)
