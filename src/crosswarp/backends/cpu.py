"""A build with no GPU toolkit."""

from collections.abc import Sequence

from crosswarp.backends.model import Arch, Backend, SourceSigns


class Cpu(Backend):
    """The backend of variants with `cpu: true`."""

    name = "cpu"
    label = "CPU"
    signs = SourceSigns(words=("cpu",))

    def variables(self, archs: Sequence[Arch]) -> dict[str, str]:
        return {"FORCE_CUDA": "0"}  # by convention, this asks a torch extension for its CPU build
