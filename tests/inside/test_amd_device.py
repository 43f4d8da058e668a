from crosswarp.inside.amd_device import find_device


def test_an_amd_gpu_counts_only_if_its_render_node_was_passed_in(project):
    nodes = "sys/class/kfd/kfd/topology/nodes"
    gpu = "gfx_target_version 90010\ndrm_render_minor 129\ndevice_id 29711"
    project.write({"dev/kfd": "", f"{nodes}/0/properties": "gfx_target_version 0", f"{nodes}/1/properties": gpu})
    assert find_device(project.root) is None
    assert find_device(project.write({"dev/dri/renderD129": ""}).root)["arch"] == "gfx90a"
