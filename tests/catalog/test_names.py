"""The shipped tables, against changes that the vendors' release notes describe."""

import pytest

from crosswarp.catalog import names
from crosswarp.catalog.names import Name, NameKind, Product
from crosswarp.versions import Version


def version(text: str) -> Version:
    return Version.parse(text)


def only(name: str) -> Name:
    (found,) = names.find(name)
    return found


@pytest.mark.parametrize(
    ("name", "kind", "having", "lacking"),
    [
        ("cub::Sum", NameKind.TYPE, "12.9", "13.0"),
        ("cudaDeviceProp::clockRate", NameKind.MEMBER, "12.9", "13.0"),
        ("thrust::unary_function", NameKind.TYPE, "12.9", "13.0"),
        ("cudaBindTexture", NameKind.FUNCTION, "11.8", "12.0"),
        ("cuTensorMapEncodeTiled", NameKind.FUNCTION, "12.0", "11.8"),
        ("__nv_fp4_e2m1", NameKind.TYPE, "12.8", "12.6"),
        ("CUDA_R_4F_E2M1", NameKind.ENUMERATOR, "12.8", "12.6"),
        ("cuda_fp4.h", NameKind.HEADER, "12.8", "12.6"),
        ("__hip_fp8_e5m2", NameKind.TYPE, "6.4", "6.2"),
        ("hip/hip_fp8.h", NameKind.HEADER, "6.2", "6.1"),
        ("at::ScalarType::Float8_e8m0fnu", NameKind.ENUMERATOR, "2.7", "2.6"),
        ("torch::kFloat8_e8m0fnu", NameKind.VARIABLE, "2.7", "2.6"),
        ("STABLE_TORCH_LIBRARY", NameKind.MACRO, "2.7", "2.6"),
    ],
)
def test_a_name_changes_at_its_release(name: str, kind: NameKind, having: str, lacking: str) -> None:
    found = only(name)
    assert found.kind is kind
    assert version(having) in found.having
    assert version(lacking) in found.lacking


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("cudaMalloc", "cuda_runtime.h"),
        ("__reduce_add_sync", "cuda_runtime.h"),  # for some archs only
        ("cublasSgemm", "cublas_v2.h"),
        ("cooperative_groups::this_thread_block", "cooperative_groups.h"),
        ("cub::BlockReduce", "cub/block/block_reduce.cuh"),
        ("thrust::device_vector::resize", "thrust/device_vector.h"),  # inherited
        ("at::cuda::getCurrentCUDAStream", "c10/cuda/CUDAStream.h"),  # by a using-directive
        ("at::Half", None),  # moved to another namespace, and brought back by a using-declaration
    ],
)
def test_a_stable_name_is_in_every_release(name: str, header: str | None) -> None:
    found = names.find(name)[0]  # HIP has some of CUDA's names too
    assert found.having == names.releases(found.product)
    assert header in (None, found.header)


def test_arguments_are_counted_through_a_renaming_macro() -> None:
    create = only("cuCtxCreate")
    assert [create.takes(version("12.9"), count) for count in (3, 4)] == [True, False]
    assert [create.takes(version("13.0.2"), count) for count in (3, 4)] == [False, True]
    assert create.takes(version("11.7"), 3) is None


def test_default_arguments_and_overloads_are_counted() -> None:
    scan = only("cub::DeviceScan::ExclusiveSum")
    assert [scan.takes(version("12.9"), count) for count in (5, 6, 7, 8)] == [True, True, True, False]
    assert scan.takes(version("13.0"), 7) is False


def test_a_variadic_macro_takes_any_number() -> None:
    assert only("TORCH_CHECK").takes(version("2.8"), 20)


def test_a_type_has_no_argument_count() -> None:
    assert only("cub::Sum").takes(version("12.9"), 0) is None


def test_a_deprecation_message_gives_the_replacement() -> None:
    assert only("cub::Sum").replacement == "cuda::std::plus"


def test_a_name_under_an_opt_in_macro_is_not_lacking() -> None:
    (shuffle,) = [name for name in names.find("__shfl_sync") if name.product is Product.ROCM]
    assert version("6.2") in shuffle.having
    assert version("6.1") in shuffle.lacking


def test_a_library_that_was_not_read_is_unknown() -> None:
    gemm = only("hipblasSgemm")
    assert version("6.1") not in gemm.having + gemm.lacking


def test_a_release_from_the_vendors_table_is_marked() -> None:
    found = only("hipGetProcAddress")
    assert found.lacking == (version("6.0"), version("6.1"))
    assert found.published == (version("6.0"), version("6.3"))


def test_a_word_finds_the_stable_names_too() -> None:
    assert b"Sum" in names.changing_words()
    assert b"cudaMalloc" not in names.changing_words()
    assert {"cub::Sum", "cub::DeviceReduce::Sum"} <= {name.name for name in names.ending_in("Sum")}


def test_headers_and_other_names_are_kept_apart() -> None:
    assert [name.name for name in names.header("cuda_fp4.h")] == ["cuda_fp4.h"]
    assert names.ending_in("cuda_fp4.h") == []
    assert names.header("cudaMalloc") == []


@pytest.mark.parametrize("word", ["", "\t", "\n", "releases", "cudaMallo", "~~~", "é", "\udc80"])
def test_an_unknown_word_finds_nothing(word: str) -> None:
    assert names.find(word) == []


@pytest.mark.parametrize("product", Product)
def test_the_search_finds_rows_from_the_first_to_the_last(product: Product) -> None:
    every = names.every_name(product)
    for name in [*every[::97], every[-1]]:
        assert name in names.find(name.name)
        assert name.having
        assert not set(name.having) & set(name.lacking)
