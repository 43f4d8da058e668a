"""Collects the declarations in a parsed translation unit, scope by scope."""

from collections.abc import Callable

from clang.cindex import AccessSpecifier, Cursor, CursorKind, Type, TypeKind  # type: ignore[import-untyped]

from ci.facts import names_libclang as libclang
from ci.facts.names_model import Entry, Scope
from crosswarp.catalog.names import NameKind

_CLASSES = {
    CursorKind.STRUCT_DECL,
    CursorKind.CLASS_DECL,
    CursorKind.UNION_DECL,
    CursorKind.CLASS_TEMPLATE,
    CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION,
}
_ALIASES = {CursorKind.TYPEDEF_DECL, CursorKind.TYPE_ALIAS_DECL, CursorKind.TYPE_ALIAS_TEMPLATE_DECL}
_FUNCTIONS = {CursorKind.FUNCTION_DECL, CursorKind.FUNCTION_TEMPLATE, CursorKind.CXX_METHOD}
# libclang has no kind for a variable template.
_VARIABLES = {CursorKind.VAR_DECL, CursorKind.FIELD_DECL, CursorKind.UNEXPOSED_DECL, CursorKind.CONCEPT_DECL}
_NOT_PUBLIC = {AccessSpecifier.PRIVATE, AccessSpecifier.PROTECTED}

# Other libraries, and torch's generated tables of kernels. What is in a namespace that isn't read is unknown.
_UNREAD_NAMESPACES = frozenset(
    """
    std __gnu_cxx cuda nv pybind11 fmt nvtx3 at::_ops at::meta at::cpu at::redispatch at::symint torch::lazy
    torch::autograd::generated
    """.split()  # noqa: SIM905
)


class Walker:
    """Adds the declarations of one translation unit to `scopes`."""

    def __init__(self, scopes: dict[str, Scope], own_file: Callable[[Cursor], str | None]) -> None:
        self.scopes = scopes
        self.own_file = own_file
        self._keys: dict[Cursor, str] = {}

    def walk_namespace(self, members: list[Cursor], key: str) -> None:
        self.scopes.setdefault(key, Scope(is_namespace=True))
        for cursor in members:
            if cursor.kind == CursorKind.LINKAGE_SPEC:
                self.walk_namespace(libclang.children(cursor), key)
            elif cursor.kind == CursorKind.NAMESPACE:
                self._enter_namespace(cursor, key)
            elif cursor.kind == CursorKind.USING_DIRECTIVE:
                self._import(key, self._named_namespace(cursor))
            elif cursor.kind.is_declaration() and cursor.kind != CursorKind.CXX_METHOD:
                # A definition outside its class or namespace belongs where it was declared.
                home = self._key(cursor.semantic_parent)
                if home in self.scopes:
                    self._declare(cursor, home)

    def _enter_namespace(self, cursor: Cursor, parent: str) -> None:
        key = self._key(cursor)
        file = self.own_file(cursor)
        if key != parent:
            self.scopes[parent].add(cursor.spelling, Entry(NameKind.NAMESPACE, file, target=key))
        if key not in _UNREAD_NAMESPACES:
            self.walk_namespace(libclang.children(cursor), key)

    def _walk_class(self, cursor: Cursor, key: str, file: str) -> None:
        scope = self.scopes.setdefault(key, Scope(is_namespace=False))
        scope.files.add(file)
        scope.is_open |= libclang.is_invalid(cursor)
        for child in libclang.children(cursor):
            if child.kind == CursorKind.CXX_BASE_SPECIFIER:
                base = self._named_class(child.type)
                self._import(key, base)
                if base and child.access_specifier in _NOT_PUBLIC:
                    scope.private_bases.add(base)
            elif child.kind == CursorKind.FRIEND_DECL:
                self._declare_friend(child)
            elif child.kind.is_declaration():
                self._declare(child, key)

    def _walk_enum(self, cursor: Cursor, key: str, parent: str, file: str) -> None:
        homes = {key}
        if not cursor.is_scoped_enum():
            homes.add(parent)
        self.scopes.setdefault(key, Scope(is_namespace=False)).files.add(file)
        for child in libclang.children(cursor):
            if child.kind == CursorKind.ENUM_CONSTANT_DECL:
                entry = self._describe(child, file, is_member=False)
                entry.is_public = cursor.access_specifier not in _NOT_PUBLIC
                for home in homes:
                    self.scopes[home].add(child.spelling, entry)

    def _import(self, key: str, other: str | None) -> None:
        scope = self.scopes[key]
        if other is None:
            scope.is_open = True
        elif other != key and other not in scope.imports:
            scope.imports.append(other)

    def _declare(self, cursor: Cursor, key: str) -> None:
        scope = self.scopes[key]
        file = self.own_file(cursor)
        word = cursor.spelling
        kind = cursor.kind

        if kind in _CLASSES or kind == CursorKind.ENUM_DECL:
            self._define_type(cursor, key, file)
        if not word.isidentifier():  # an operator, or something with no name
            return
        if kind == CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION:  # its template has declared the name
            return
        if file is None:
            scope.add(word, Entry(NameKind.FUNCTION, file))
            return

        if kind == CursorKind.USING_DECLARATION:
            entries = []
            for used in libclang.used_declarations(cursor):
                if used.kind == CursorKind.CONSTRUCTOR:
                    return
                entries.append(self._describe(used, file, is_member=not scope.is_namespace))
            entries = entries or [Entry(NameKind.MEMBER, file)]
        elif self._kind_of(cursor, is_member=False):
            entries = [self._describe(cursor, file, is_member=not scope.is_namespace)]
        else:
            return
        for entry in entries:
            entry.is_public = cursor.access_specifier not in _NOT_PUBLIC
            scope.add(word, entry)

    def _define_type(self, cursor: Cursor, parent: str, file: str | None) -> None:
        if not cursor.is_definition():
            return
        if cursor.kind == CursorKind.ENUM_DECL and file is None:
            for child in libclang.children(cursor):
                self.scopes[parent].add(child.spelling, Entry(NameKind.ENUMERATOR, file))
        elif file is None or cursor.spelling.startswith("structured_"):  # torch's generated kernel classes
            return
        elif cursor.kind == CursorKind.ENUM_DECL:
            self._walk_enum(cursor, self._key(cursor), parent, file)
        else:
            self._walk_class(cursor, self._key(cursor), file)

    def _declare_friend(self, friend: Cursor) -> None:
        """Note a friend function. A call finds it by its arguments, but its qualified name may not."""
        for child in libclang.children(friend):
            if child.kind in _FUNCTIONS and child.spelling.isidentifier():
                home = self.scopes.get(self._key(child.semantic_parent))
                if home and home.is_namespace:
                    entry = self._describe(child, self.own_file(child), is_member=False)
                    entry.is_public = False
                    home.add(child.spelling, entry)

    def _describe(self, cursor: Cursor, file: str | None, *, is_member: bool) -> Entry:
        kind = cursor.kind
        entry = Entry(self._kind_of(cursor, is_member=is_member) or NameKind.VARIABLE, file)
        entry.deprecation = libclang.deprecation_message(cursor)
        if kind in _FUNCTIONS:
            _count_arguments(cursor, entry)
        elif kind in _CLASSES or kind == CursorKind.ENUM_DECL:
            entry.target = self._key(cursor)
        elif kind == CursorKind.NAMESPACE_ALIAS:
            entry.target = self._named_namespace(cursor)
        elif kind == CursorKind.TYPE_ALIAS_TEMPLATE_DECL:
            for child in libclang.children(cursor):
                if child.kind == CursorKind.TYPE_ALIAS_DECL:
                    entry.target = self._named_class(child.underlying_typedef_type)
                    entry.deprecation = libclang.deprecation_message(child)
        elif kind in _ALIASES:
            entry.target = self._named_class(cursor.underlying_typedef_type)
        elif kind == CursorKind.FIELD_DECL:
            # The fields of a struct with no name can only be told by the field that holds it.
            target = self._named_class(cursor.type)
            if target and target.endswith(")"):
                entry.target = target
        return entry

    @staticmethod
    def _kind_of(cursor: Cursor, *, is_member: bool) -> NameKind | None:
        kind = cursor.kind
        if kind in _FUNCTIONS:
            return NameKind.MEMBER if is_member else NameKind.FUNCTION
        if kind in _VARIABLES:
            return NameKind.MEMBER if is_member else NameKind.VARIABLE
        if kind in _CLASSES or kind in _ALIASES or kind == CursorKind.ENUM_DECL:
            return NameKind.TYPE
        if kind == CursorKind.ENUM_CONSTANT_DECL:
            return NameKind.ENUMERATOR
        if kind == CursorKind.NAMESPACE_ALIAS:
            return NameKind.NAMESPACE
        return None

    def _named_namespace(self, cursor: Cursor) -> str | None:
        """Give the namespace that a using-directive or an alias names."""
        named = libclang.children(cursor)[-1].referenced
        if named is None:
            return None
        if named.kind == CursorKind.NAMESPACE_ALIAS:
            return self._named_namespace(named)
        return self._key(named)

    def _named_class(self, written: Type) -> str | None:
        declaration = written.get_canonical().get_declaration()
        if declaration is not None and (declaration.kind in _CLASSES or declaration.kind == CursorKind.ENUM_DECL):
            return self._key(declaration)
        return None

    def _key(self, cursor: Cursor | None) -> str:
        """Give a scope's qualified name, without the levels that users don't write."""
        if cursor is None or cursor.kind == CursorKind.TRANSLATION_UNIT:
            return ""
        if cursor not in self._keys:
            parent = self._key(cursor.semantic_parent)
            word = cursor.spelling
            if _is_transparent(cursor):
                self._keys[cursor] = parent
                return parent
            if not word.isidentifier():
                word = f"({self.own_file(cursor)}:{cursor.location.offset})"
            self._keys[cursor] = f"{parent}::{word}".removeprefix("::")
        return self._keys[cursor]


def _is_transparent(cursor: Cursor) -> bool:
    """Tell whether a scope's members are found in the scope around it."""
    if cursor.kind == CursorKind.NAMESPACE:
        return not cursor.spelling or libclang.is_inline_namespace(cursor)
    return bool(cursor.kind == CursorKind.LINKAGE_SPEC or cursor.is_anonymous_record_decl())


def _count_arguments(function: Cursor, entry: Entry) -> None:
    is_template = function.kind == CursorKind.FUNCTION_TEMPLATE
    if is_template:
        parameters = [child for child in libclang.children(function) if child.kind == CursorKind.PARM_DECL]
    else:
        parameters = list(function.get_arguments())

    signature = function.type.get_canonical()
    if signature.kind != TypeKind.FUNCTIONPROTO:
        return
    is_variadic = signature.is_function_variadic()
    required = 0
    for parameter in parameters:
        if parameter.type.kind == TypeKind.UNEXPOSED and parameter.type.spelling.endswith("..."):
            is_variadic = True
        elif not libclang.has_default(parameter):
            required += 1

    entry.arity_is_known = True
    if is_variadic:
        entry.at_least = required
    else:
        entry.counts = set(range(required, len(parameters) + 1))
