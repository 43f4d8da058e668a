"""A third GPU backend, whole in this one file. `python -m tests.backends.toy` is crosswarp with it registered."""

import re
from pathlib import Path

from crosswarp.backends import Arch, Backend, register
from crosswarp.backends.model import Compiler, SourceSigns


class Toy(Backend):
    name = "toy"
    label = "Toy"
    compiler = Compiler(
        name="toycc",
        home_variable="TOY_HOME",
        usual_home="/opt/toy",
        header="include/toy.h",
        version_pattern=r"toycc ([0-9.]+)",
    )
    signs = SourceSigns(suffixes=(".toy",), words=("toy",), macros=("USE_TOY",))

    usual_support = ">=1.0"

    @property
    def table(self):
        return {
            "releases": ["1.0", "1.1", "2.0"],
            "usual": "1.1",
            "default-arch": "tpu1",
            "archs": {"*": ["tpu1"], ">=2": ["tpu2"]},
        }

    arch_prefix = "tpu"
    usual_archs = ("tpu1",)
    arch_variables = ("TOY_ARCHS",)

    def parse_arch(self, text):
        if re.fullmatch(r"tpu[0-9]+", text):
            return Arch(text)
        return None

    def variables(self, archs):
        return {"TOY_ARCHS": " ".join(arch.name for arch in archs)}

    vendor = "Toyco"
    device_nodes = ("/dev/null",)  # every machine may have one
    device_variables = ("TOY_VISIBLE_DEVICES",)
    device_probe = Path(__file__).with_name("toy_device.py")


if __name__ == "__main__":
    from crosswarp.cli import main

    register(Toy())  # after the imports, so that whatever copied the registry while importing misses it
    main()
