"""YAML as a tree that keeps each value's line, and keeps every scalar as text, so that 2.10 stays two-ten."""

from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import msgspec
import yaml

from crosswarp.errors import UsageError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000


class YamlPlace(msgspec.Struct, frozen=True):
    file: str
    line: int

    def refuse(self, message: str) -> NoReturn:
        raise UsageError(f"{self.file}:{self.line}: {message}") from None


class YamlNode(msgspec.Struct, frozen=True):
    place: YamlPlace
    value: "str | list[YamlNode] | dict[str, YamlNode] | None"
    size: int = 1
    """How many values this holds once its aliases are written out."""


class _Builder:
    def __init__(self, file: str, events: Iterator[yaml.Event]) -> None:
        self.file = file
        self.events = events
        self.anchors: dict[str, YamlNode] = {}

    def place(self, event: yaml.Event) -> YamlPlace:
        return YamlPlace(self.file, event.start_mark.line + 1 if event.start_mark else 1)

    def node(self, event: yaml.Event, depth: int) -> YamlNode:
        place = self.place(event)
        if depth > MAX_DEPTH:
            place.refuse(f"nested more than {MAX_DEPTH} deep")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                place.refuse(f"*{event.anchor} has no &{event.anchor} before it; if it is text, put it in quotes")
            return self.anchors[event.anchor]
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            place.refuse("YAML reads a leading `!` as a tag; put the value in quotes")
        if isinstance(event, yaml.ScalarEvent):
            empty = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            node = YamlNode(place, None if empty else event.value)
        else:
            children = []
            while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
                children.append(self.node(child, depth + 1))
            size = 1 + sum(item.size for item in children)
            if size > MAX_VALUES:
                place.refuse(f"this expands to more than {MAX_VALUES} values")
            node = YamlNode(place, children if isinstance(event, yaml.SequenceStartEvent) else _mapping(children), size)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node


def _mapping(children: list[YamlNode]) -> dict[str, YamlNode]:
    own: dict[str, YamlNode] = {}
    merged: dict[str, YamlNode] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            key.place.refuse("a key must be a word; if this is a command, put it in quotes")
        if key.value == "<<":
            for other in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(other.value, dict):
                    key.place.refuse("`<<` takes a mapping, like `<<: *name`")
                merged = other.value | merged
        elif key.value in own:
            key.place.refuse(f"`{key.value}` is already set on line {own[key.value].place.line}; remove one of them")
        else:
            own[key.value] = YamlNode(key.place, value.value, value.size)
    return merged | own


def read_document(path: Path, shown_as: str) -> YamlNode:
    start = YamlPlace(shown_as, 1)
    with path.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        start.refuse(f"the file is larger than {MAX_BYTES >> 20} MiB")
    builder = _Builder(shown_as, yaml.parse(data, yaml.CSafeLoader))
    try:
        trees = [builder.node(event, 0) for event in builder.events if isinstance(event, yaml.NodeEvent)]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        opened = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        YamlPlace(shown_as, mark.line + 1 if mark else 1).refuse(
            f"not valid YAML: {error.problem}{opened}. Indent with spaces, close every bracket, "
            'and put quotes around ranges and commands, like ">=12.0"'
        )
    except yaml.reader.ReaderError as error:
        YamlPlace(shown_as, data.count(b"\n", 0, error.position) + 1).refuse(f"{error.reason}; save the file as UTF-8")
    trees = [tree for tree in trees if tree.value is not None]
    if len(trees) > 1:
        trees[1].place.refuse("a second YAML document starts here; remove the `---` above it")
    return trees[0] if trees else YamlNode(start, {})
