"""The names that torch's hipify gives to its copies of CUDA sources."""

import posixpath


def hipified_names(path: str) -> set[str]:
    """List the paths that hipify may give to a file's copy, such as `hip/k.hip` and `cuda/k.hip` for `cuda/k.cu`."""
    # THC and THH are torch's old prefixes for its CUDA and HIP code.
    all_renamed = path.replace("cuda", "hip").replace("CUDA", "HIP").replace("THC", "THH")
    # Folders above the one that hipify was pointed at keep their names.
    only_name_renamed = posixpath.join(posixpath.dirname(path), posixpath.basename(all_renamed))
    names = set()
    for renamed in (all_renamed, only_name_renamed):
        stem, extension = posixpath.splitext(renamed)
        names.add(f"{stem}.hip" if extension == ".cu" else renamed)
        names.add(f"{stem}_hip{extension}")  # hipify adds `_hip` if the name would otherwise stay the same
    return names
