"""Runs each job in a container of its own, as the caller. Nothing but the compiler cache is mounted."""

import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker.errors
import docker.types

from crosswarp.errors import InfrastructureError
from crosswarp.matrix.model import BUILD, Step, Variant
from crosswarp.runtimes import archives, engine, workspace
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.choice import engine_is_local
from crosswarp.runtimes.images import Images
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Device, Environment, Interrupted, Job, Outcome, RuntimeName, Sandbox

WORKSPACE = "crosswarp"
_COMPILER_CACHE = "/crosswarp-compiler-cache"
_MAX_PROCESSES = 16384


class ContainerRuntime(Runtime):
    name = RuntimeName.CONTAINER

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        self.client = engine.connect()
        self.images = Images(self.client)
        self._containers: set[str] = set()
        self._lock = threading.Lock()
        self._closed = False
        with engine.engine_errors():
            engine.remove_orphans(self.client)
            self._user = engine.user(self.client)
        # A remote engine has other folders than ours.
        self._can_mount = engine_is_local()

    def _install(self, variant: Variant, step: Step, log: Log) -> Sandbox:
        with engine.engine_errors():
            image = self.images.for_step(variant, step, log)
        return Sandbox(Environment(runtime=self.name, id=image, image=image))

    def device(self, variant: Variant, log: Log) -> Device | None:
        # Asked in the build's image, so that the large GPU layers are made only where they will be used.
        sandbox = self._install(variant, Step(name=BUILD, run=""), log)
        try:
            return self._device(sandbox, variant.backend, log)
        except InfrastructureError as error:
            if not any(sign in str(error) for sign in ("could not select device driver", "custom device", "CDI")):
                raise
            log.say(f"crosswarp: {error}")
            return None

    def run(self, sandbox: Sandbox, job: Job, log: Log) -> Outcome:
        with self._container(sandbox, job) as container:
            timed_out = threading.Event()

            def expire() -> None:
                timed_out.set()
                with suppress(docker.errors.DockerException, OSError):
                    self.client.kill(container)

            output = self.client.attach(container, stream=True)
            timer = threading.Timer(job.timeout or threading.TIMEOUT_MAX, expire)
            timer.daemon = True
            try:
                self.client.start(container)
                timer.start()
                for chunk in output:
                    log.write(chunk)
                code = self._wait(container)
            finally:
                timer.cancel()
                output._response.close()  # type: ignore[attr-defined]  # its own close() refuses SSH
            state = self.client.inspect_container(container)["State"]
            for name, target in job.take.items():
                self._take(container, name, target)
            # Podman can leave the flag unset.
            starved = state["OOMKilled"] or (job.memory and code == 128 + signal.SIGKILL and not timed_out.is_set())
            return Outcome(code, bool(code) and timed_out.is_set(), bool(code and starved))

    def interact(self, sandbox: Sandbox, job: Job) -> int:
        from crosswarp.runtimes.terminal import attach_terminal

        with self._container(sandbox, job, stdin_open=True, tty=os.isatty(0)) as container:
            attach_terminal(self.client, container)
            return self._wait(container)

    def _wait(self, container: str) -> int:
        ending = self.client.wait(container, timeout=None)
        if (error := ending.get("Error")) and error.get("Message"):  # the code is then not the command's
            raise InfrastructureError(f"the container engine lost the step's container: {error['Message']}")
        return int(ending["StatusCode"])

    def close(self) -> None:
        with self._lock:
            self._closed = True
            containers = list(self._containers)
        with suppress(InfrastructureError), engine.engine_errors():
            for container in containers:
                engine.remove_container(self.client, container)
        self.client.close()

    @contextmanager
    def _container(self, sandbox: Sandbox, job: Job, **options: Any) -> Iterator[str]:
        try:
            with engine.engine_errors():
                container = self._create(sandbox, job, options)
                try:
                    with tempfile.TemporaryFile(dir=self.scratch) as archive:
                        archives.pack(archive, WORKSPACE, workspace.FOLDERS, job.files, self._user)
                        self.client.put_archive(container, "/", archive)
                    yield container
                finally:
                    engine.remove_container(self.client, container)
                    self._containers.discard(container)
        finally:
            if self._closed:
                raise Interrupted

    def _create(self, sandbox: Sandbox, job: Job, options: dict[str, Any]) -> str:
        if job.compiler_cache and self._can_mount:
            try:
                return self._create_with(sandbox, job, job.compiler_cache, options)
            except docker.errors.APIError:  # a local socket may be a forwarded one, or that of the machine around us
                self._can_mount = False
        return self._create_with(sandbox, job, None, options)

    def _create_with(self, sandbox: Sandbox, job: Job, shared: Path | None, options: dict[str, Any]) -> str:
        limits = self.client.create_host_config(
            # Not `binds`, which would make the folder on an engine that lacks it.
            mounts=[docker.types.Mount(_COMPILER_CACHE, str(shared), type="bind")] if shared else None,
            network_mode=(engine.network() or "default") if job.network else "none",
            mem_limit=job.memory,
            memswap_limit=job.memory,
            pids_limit=_MAX_PROCESSES,
            shm_size="2g",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            # Output comes through `attach`; the engine's own copy would have no bound.
            log_config=docker.types.LogConfig(type="none"),
            **(job.gpu.container_devices() if job.gpu else {}),
        )
        program, *arguments = workspace.entry(job.command)
        assert sandbox.environment.image
        with self._lock:
            if self._closed:
                raise Interrupted
            container: str = self.client.create_container(
                sandbox.environment.image,
                arguments,
                entrypoint=[program],
                user="{}:{}".format(*self._user),
                working_dir=f"/{WORKSPACE}",
                environment={
                    **sandbox.variables,
                    **job.variables,
                    workspace.COMPILER_CACHE: _COMPILER_CACHE * bool(shared),
                },
                labels={engine.OWNER_LABEL: engine.owner(), engine.RUN_LABEL: str(self.scratch)},
                host_config=limits,
                use_config_proxy=job.network,
                **options,
            )["Id"]
            self._containers.add(container)
        return container

    def _take(self, container: str, name: str, target: Path) -> None:
        with tempfile.TemporaryFile(dir=self.scratch) as archive, suppress(docker.errors.NotFound):
            archive.writelines(self.client.get_archive(container, f"/{WORKSPACE}/{name}")[0])
            archive.seek(0)
            archives.unpack(archive, target)
