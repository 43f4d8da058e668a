"""A build with no GPU toolkit."""

from crosswarp.backends.model import Backend, SourceSigns


class Cpu(Backend):
    name = "cpu"
    label = "CPU"
    signs = SourceSigns(words=("cpu",))
