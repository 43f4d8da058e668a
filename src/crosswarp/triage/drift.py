"""How the environments of two results differ."""

from crosswarp.results import Result
from crosswarp.triage.model import Difference

IMAGE, DIGEST = "image", "environment digest"


def differences(before: Result, after: Result) -> tuple[Difference, ...]:
    if not before.environment or not after.environment:
        return ()
    old, new = _facts(before), _facts(after)
    found = [Difference(name, old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)]
    if not found and before.environment.id != after.environment.id:
        found.append(Difference(DIGEST, before.environment.id[:16], after.environment.id[:16]))
    return tuple(found)


def _facts(result: Result) -> dict[str, str | None]:
    environment, device = result.environment, result.device
    assert environment
    return {
        "runtime": str(environment.runtime),
        "compiler": environment.compiler,
        "host compiler": environment.host_compiler,
        "Python": environment.python,
        "GPU": device.name if device else None,
        "GPU driver": device.driver if device else None,
        **environment.packages,
        IMAGE: environment.image,
    }
