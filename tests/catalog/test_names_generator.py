"""The generator of the name facts, with the real libclang on two releases of a small library."""

from pathlib import Path

import pytest

from ci.facts import names_compare, names_published, names_read
from ci.facts.names import table_text
from ci.facts.names_sources import Pass, Source
from crosswarp.catalog.names import Name, NameKind, Product, Table
from crosswarp.versions import Version

pytestmark = [pytest.mark.toolchain, pytest.mark.slow]  # the first run installs libclang

OLD = Version((1, 0))
NEW = Version((2, 0))

OLD_HEADER = """
#define open_device open_device_v2
int open_device(int index, int flags = 0);
#define CHECK(condition) condition
void behind_a_macro(); void in_an_unread_header(); void after_an_error(); void only_in_a_comment();
struct Properties { int clock; union { int width; }; struct { int size; } linear; };
namespace lib {
inline namespace v1 { struct [[deprecated("use lib::Plus instead")]] Sum {}; }
template <class T> struct Vector { void resize(int); };
template <class T> struct Wrapper { void get(); };
struct Half { int bits; };
enum class Type { Float };
template <class... T> void print(int first, T... rest);
}
namespace alias = lib;
"""
NEW_HEADER = """
#include "broken.h"
#define open_device open_device_v3
int open_device(int index, void* parameters, int flags);
#define CHECK(condition, message, ...) condition
#ifdef OPT_IN
void behind_a_macro();
#endif
// only_in_a_comment() is gone
struct Properties { int width; struct { int length; } linear; };
namespace core { struct Half { int bits; }; enum class Type { Float, Byte }; }
namespace more { template <class... T> void print(int first, T... rest); }
namespace lib {
template <class T> struct Base { void resize(int); };
template <class T> struct Vector : Base<T> {};
template <class T> struct Wrapper : T {};
using core::Half;
using Type = core::Type;
using namespace more;
}
namespace alias = lib;
"""


@pytest.fixture(scope="module")
def facts(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Name]:
    """Give the facts as they are read back from a written table."""
    new_files = {
        "lib.h": NEW_HEADER,
        "unread.h": "void in_an_unread_header();",
        "broken.h": "MISSING_MACRO(1, 2) after_an_error();",
    }
    releases = {}
    for release, texts in ((OLD, {"lib.h": OLD_HEADER}), (NEW, new_files)):
        folder = tmp_path_factory.mktemp("include")
        files = {name: folder / name for name in texts}
        for name, text in texts.items():
            files[name].write_text(text)
        passes = [Pass(["-x", "c++", "-std=c++17"], ["lib.h"])]
        releases[release] = names_read.read(Source([folder], [], files, list(files), passes))

    compared = names_compare.compare(Product.CUDA, releases)
    table: Path = tmp_path_factory.mktemp("table") / "cuda.tsv"
    table.write_text(table_text(compared))
    read_back = {name.name: name for name in Table(Product.CUDA, table).every_name()}
    assert read_back == {name.name: name for name in compared}
    return read_back


@pytest.mark.parametrize(
    "name", ["lib::Sum", "alias::Sum", "Properties::clock", "Properties::linear::size", "only_in_a_comment"]
)
def test_removed(facts: dict[str, Name], name: str) -> None:
    assert (facts[name].having, facts[name].lacking) == ((OLD,), (NEW,))


@pytest.mark.parametrize("name", ["lib::Type::Byte", "unread.h"])
def test_added(facts: dict[str, Name], name: str) -> None:
    assert (facts[name].having, facts[name].lacking) == ((NEW,), (OLD,))


@pytest.mark.parametrize(
    "name", ["lib::Vector::resize", "lib::Half::bits", "lib::Type::Float", "lib::print", "Properties::width"]
)
def test_a_name_that_moved_is_still_there(facts: dict[str, Name], name: str) -> None:
    assert facts[name].having == (OLD, NEW)


@pytest.mark.parametrize("name", ["behind_a_macro", "in_an_unread_header", "after_an_error", "lib::Wrapper::get"])
def test_what_the_parser_could_have_missed_is_not_lacking(facts: dict[str, Name], name: str) -> None:
    assert facts[name].lacking == ()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("open_device", [1, 2], [3]), ("CHECK", [0, 1], [2, 3, 4]), ("lib::print", [1, 2, 3, 4], [1, 2, 3, 4])],
)
def test_argument_counts(facts: dict[str, Name], name: str, old: list[int], new: list[int]) -> None:
    assert [count for count in range(5) if facts[name].takes(OLD, count)] == old
    assert [count for count in range(5) if facts[name].takes(NEW, count)] == new


def test_only_the_name_in_a_deprecation_message_is_kept(facts: dict[str, Name]) -> None:
    assert facts["lib::Sum"].replacement == "lib::Plus"


def test_real_headers_overrule_the_vendors_table() -> None:
    fact = Name(Product.ROCM, "hipNew", NameKind.FUNCTION, (Version((6, 4)),), (Version((6, 2)),))
    assert names_published.fill(fact, Version((6, 2))) == fact
    filled = names_published.fill(fact, Version((6, 3)))
    assert filled.having == ((6, 3), (6, 4))
    assert filled.lacking == ((6, 0), (6, 1), (6, 2))
    assert filled.published == ((6, 0), (6, 1), (6, 3))
