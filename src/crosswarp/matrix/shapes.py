"""The shapes that a value can have. Each one reads a YAML node, and describes itself as JSON Schema."""

from collections.abc import Callable, Collection
from typing import Any, Protocol

from crosswarp.matrix.document import YamlNode, YamlPlace

Schema = dict[str, Any]
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Shape(Protocol):
    def read(self, node: YamlNode, key: str) -> Any: ...
    def schema(self) -> Schema: ...


def did_you_mean(word: str, choices: Collection[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean `{close[0]}`?" if close else f"choose from: {', '.join(choices) or 'none'}"


def parse_flag(text: str) -> bool:
    if (flag := _FLAGS.get(text.strip().lower())) is None:
        raise ValueError(f"write true or false, not {text!r}")
    return flag


def is_off(node: YamlNode) -> bool:
    return isinstance(node.value, str) and _FLAGS.get(node.value.lower()) is False


class Fields(dict[str, Any]):
    """A mapping that has been read, and where each of its keys stands."""

    def __init__(self, place: YamlPlace) -> None:
        self.place = place
        self.places: dict[str, YamlPlace] = {}

    def at(self, key: str) -> YamlPlace:
        return self.places.get(key, self.place)


class Scalar:
    def __init__(self, parse: Callable[[str], object] = str, *types: str) -> None:
        self.parse = parse
        self.types = ["string", *types]

    def read(self, node: YamlNode, key: str) -> Any:
        if node.value is None:
            node.place.refuse(f"`{key}` has no value; give it one, or remove it")
        if not isinstance(node.value, str):
            node.place.refuse(f"`{key}` takes one value here; if it is text that holds `: ` or `[`, put it in quotes")
        if "\0" in node.value:
            node.place.refuse(f"`{key}` holds a NUL character; remove it")
        try:
            return self.parse(node.value)
        except ValueError as error:
            node.place.refuse(f"`{key}`: {error}")

    def schema(self) -> Schema:
        return {"type": self.types}


class ListOf:
    """A single value stands for a list of one, or for the items that `split` finds in it."""

    def __init__(self, item: Shape, split: Callable[[str], list[str]] | None = None) -> None:
        self.item = item
        self.split = split

    def read(self, node: YamlNode, key: str) -> tuple[Any, ...]:
        if node.value is None:
            return ()
        items = node.value if isinstance(node.value, list) else [node]
        if self.split and isinstance(node.value, str):
            items = [YamlNode(node.place, part) for part in self.split(node.value)]
        return tuple(self.item.read(item, key) for item in items)

    def schema(self) -> Schema:
        return {"anyOf": [{"type": ["array", "null"], "items": self.item.schema()}, self.item.schema()]}


def _entries(node: YamlNode, key: str) -> dict[str, YamlNode]:
    if node.value is not None and not isinstance(node.value, dict):
        node.place.refuse(f"`{key}` takes keys with values, like `{{key: value}}`, with a space after each colon")
    return node.value or {}


class MapOf:
    """A mapping whose keys the user chooses."""

    def __init__(self, value: Shape, check_key: Callable[[str], object] = str) -> None:
        self.value = value
        self.key = Scalar(check_key)

    def read(self, node: YamlNode, key: str) -> Fields:
        fields = Fields(node.place)
        for name, child in _entries(node, key).items():
            self.key.read(YamlNode(child.place, name), key)
            fields[name], fields.places[name] = self.value.read(child, name), child.place
        return fields

    def schema(self) -> Schema:
        return {"type": ["object", "null"], "additionalProperties": self.value.schema()}


class Record:
    """A mapping with known keys. Keys that start with `x-` are left alone, as a home for anchors."""

    def __init__(self, keys: dict[str, tuple[Shape, str]], short: str | None = None) -> None:
        self.keys = keys
        self.short = short

    def read(self, node: YamlNode, key: str) -> Fields:
        if self.short and isinstance(node.value, str):
            node = YamlNode(node.place, {self.short: node})
        fields = Fields(node.place)
        for name, child in _entries(node, key).items():
            if name.startswith("x-"):
                continue
            if name not in self.keys:
                advice = "put a space after the colon" if ":" in name else did_you_mean(name, self.keys)
                child.place.refuse(f"unknown key `{name}` in {key}; {advice}")
            fields[name], fields.places[name] = self.keys[name][0].read(child, name), child.place
        return fields

    def schema(self) -> Schema:
        return {
            "type": ["object", "string"] if self.short else "object",
            "properties": {name: {"description": text, **shape.schema()} for name, (shape, text) in self.keys.items()},
            "patternProperties": {"^x-": {}},
            "additionalProperties": False,
        }


class OrOff:
    """`false` reads as None."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def read(self, node: YamlNode, key: str) -> Any:
        return None if is_off(node) else self.shape.read(node, key)

    def schema(self) -> Schema:
        return {"anyOf": [{"const": False}, self.shape.schema()]}


class MapOrList:
    def __init__(self, mapping: Shape, items: Shape) -> None:
        self.mapping = mapping
        self.items = items

    def read(self, node: YamlNode, key: str) -> Any:
        return (self.mapping if isinstance(node.value, dict) else self.items).read(node, key)

    def schema(self) -> Schema:
        return {"anyOf": [self.mapping.schema(), self.items.schema()]}
