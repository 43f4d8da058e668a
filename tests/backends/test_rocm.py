import os

from crosswarp.backends import ROCM


def test_amd_devices_come_with_the_groups_that_own_them(tmp_path):
    (tmp_path / "kfd").touch()
    assert ROCM.container_devices(tmp_path) == {"devices": ["/dev/kfd", "/dev/dri"], "group_add": [str(os.getgid())]}
