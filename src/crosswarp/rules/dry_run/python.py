"""Follows a setup.py, and the project's modules that it imports, statement by statement."""

import ast
import operator
import posixpath
import re
import warnings
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from crosswarp.rules.dry_run.python_expressions import ENVIRONMENT, Expressions
from crosswarp.rules.dry_run.python_values import (
    UNKNOWN,
    External,
    Function,
    Module,
    apply,
    call_method,
    doubt_items,
    either,
    in_doubt,
    is_known,
    items_of,
    truth,
)
from crosswarp.rules.dry_run.trace import FileReader, Trace

_DEEPEST_CALL = 12
# An imported module is followed only if it mentions one of these, since setup.py may import the whole package.
_WORTH_FOLLOWING = re.compile(rb"nvcc|gencode|arch=|ARCH_LIST|torch\.version\.")
_EXITS = ("exit", "quit", "sys.exit")
_BUILD_COMMAND = re.compile(r"(?i)build_?ext")
_FLAGS = re.compile(r"extra_compile_args|postargs|ARCH_LIST|ROCM_ARCH")


class _Stopped(Exception):
    """The script certainly raises or exits here."""


class _Flow(Enum):
    """Where a statement leads."""

    ON = auto()
    NEXT_TURN = auto()
    OUT_OF_LOOP = auto()
    OUT_OF_FUNCTION = auto()
    NOWHERE = auto()
    """It raises, on a side of an unknown condition."""


def run(path: str, read: FileReader, trace: Trace) -> None:
    """Follow a script, and note in `trace` what it passes. A script that rejects the toolkit passes nothing."""
    interpreter = _Interpreter(trace, read, posixpath.dirname(path))
    try:
        interpreter.module(path)
    except _Stopped:
        trace.passed.clear()
        return
    interpreter.outside.finish()


@lru_cache(maxsize=16)  # each script is followed once for each release
def _parse(data: bytes) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for an invalid escape in the project's string
            return ast.parse(data).body
    except (SyntaxError, ValueError, MemoryError):
        return []


@lru_cache(maxsize=16)
def _may_drop_flags(node: ast.ClassDef) -> bool:
    """Tell whether a class is a build command that may replace or filter the flags. Adding some is harmless."""
    if not any(_BUILD_COMMAND.search(ast.unparse(base)) for base in node.bases) or not _FLAGS.search(ast.unparse(node)):
        return False
    for inner in ast.walk(node):
        match inner:
            case ast.Assign(targets) | ast.Delete(targets) if any(_FLAGS.search(ast.unparse(one)) for one in targets):
                return True
            case ast.comprehension(ifs=[_, *_]) | ast.Name("filter") | ast.Attribute(_, "remove" | "pop" | "clear"):
                return True
    return False


class _Interpreter(Expressions):
    def __init__(self, trace: Trace, read: FileReader, folder: str) -> None:
        super().__init__(trace)
        self._read = read
        self._folder = folder
        self._modules: dict[str, Module] = {}
        self._returned: list[Any] = []
        """What the function that is being followed may return."""
        self._depth = 0
        self._possible_jumps = 0
        """How many uncertain `continue`, `break` and `return` statements the current function has passed."""

    def module(self, path: str) -> Module:
        if path not in self._modules:
            variables = {}
            if self._modules:  # only the first one is `__main__`
                variables["__name__"] = path
            self._modules[path] = Module(variables)
            self.trace.files.add(path)
            self._in_scope(path, ChainMap(variables), _parse(self._read(path)))
        return self._modules[path]

    def call_function(self, function: Function, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if self._depth >= _DEEPEST_CALL:
            return UNKNOWN
        parameters = function.node.args
        positional = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
        variables = {node.arg: UNKNOWN for node in ast.walk(parameters) if isinstance(node, ast.arg)}
        for name, default in zip(reversed(positional), reversed(parameters.defaults), strict=False):
            variables[name] = self.value(default)
        variables.update(zip(positional, arguments, strict=False))
        variables.update(keywords)

        body = function.node.body
        if isinstance(body, ast.expr):  # a lambda
            body = [ast.Return(body)]
        return self._in_scope(function.path, function.enclosing.new_child(variables), body)

    def _in_scope(self, path: str, variables: ChainMap[str, Any], body: list[ast.stmt]) -> Any:
        """Follow the body of a function or a module, and give what it returns."""
        saved = self.path, self.variables, self._returned, self.trace.is_sure, self._possible_jumps
        self.path, self.variables, self._returned = path, variables, []
        self._depth += 1
        try:
            if self._block(body) is _Flow.ON:
                self._returned.append(None)
            result, *others = self._returned or [UNKNOWN]
            for other in others:
                result = either(result, other)
            return result
        finally:
            self._depth -= 1
            self.path, self.variables, self._returned, self.trace.is_sure, self._possible_jumps = saved

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Tuple(targets) | ast.List(targets):
                self._unpack(targets, value)
            case ast.Subscript(owner, index):
                self._set_part(target, self.value(owner), self.value(index), value)
            case ast.Attribute(owner, name):
                self._set_part(target, self.value(owner), name, value)

    def _set_part(self, target: ast.expr, owner: Any, key: Any, value: Any) -> None:
        if not isinstance(owner, dict | list) and ".extra_compile_args" in ast.unparse(target):
            self.outside.may_lose_flags = True  # it may be any of the extensions
        self._set_item(owner, key, value)

    def _unpack(self, targets: list[ast.expr], value: Any) -> None:
        # A doubtful item of a list shifts the items after it.
        items = list(value) if isinstance(value, tuple) or (isinstance(value, list) and is_known(value)) else []
        for target in targets:
            if isinstance(target, ast.Starred):
                items = []
                self.assign(target.value, UNKNOWN)
            else:
                self.assign(target, items.pop(0) if items else UNKNOWN)

    def _set_item(self, owner: Any, key: Any, value: Any) -> None:
        if isinstance(owner, External) and owner == ENVIRONMENT:
            self.outside.set_variable(key, value)
        elif isinstance(owner, list):
            doubt_items(owner)
        elif isinstance(owner, dict) and isinstance(key, str):
            if not self.trace.is_sure:
                value = either(owner[key], value) if key in owner else in_doubt(value)
            owner[key] = value

    def _block(self, body: list[ast.stmt]) -> _Flow:
        for statement in body:
            flow = self._statement(statement)
            if flow is not _Flow.ON:
                return flow
        return _Flow.ON

    def _statement(self, node: ast.stmt) -> _Flow:
        self.trace.step()
        match node:
            case ast.If(test, body, orelse):
                is_true = truth(self.value(test))
                if is_true is None:
                    return self._both(lambda: self._block(body), lambda: self._block(orelse))
                return self._block(body if is_true else orelse)
            case ast.Match(subject, cases):
                return self._match(self.value(subject), cases)
            case ast.For():
                return self._loop(node)
            case ast.While(_, body):
                self._both(lambda: self._block(body), lambda: _Flow.ON)
            case ast.With(_, body):
                return self._block(body)
            case ast.Try():
                return self._try(node)
            case ast.Return(value):
                self._returned.append(self.value(value))
                return _Flow.OUT_OF_FUNCTION
            case ast.Continue():
                return _Flow.NEXT_TURN
            case ast.Break():
                return _Flow.OUT_OF_LOOP
            case ast.Raise():
                return self._stop()
            case ast.Assert(test) if truth(self.value(test)) is False:
                return self._stop()
            case ast.Expr(ast.Call(ast.Name() | ast.Attribute(ast.Name()) as name)) if ast.unparse(name) in _EXITS:
                return self._stop()
            case _:
                self._simple_statement(node)
        return _Flow.ON

    def _simple_statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value) if not isinstance(value, ast.Constant):  # a constant is a docstring
                self.value(value)
            case ast.Assign(targets, value):
                result = self.value(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.value(value))
            case ast.AugAssign(target, op, value):
                old = self.value(target)
                if isinstance(old, list) and isinstance(op, ast.Add):  # in place, so that every alias sees it
                    call_method(old, "extend", [self.value(value)], is_sure=self.trace.is_sure)
                elif (
                    old is not UNKNOWN
                    or isinstance(target, ast.Name)
                    or ".extra_compile_args" not in ast.unparse(target)
                ):
                    self.assign(target, self.binary(old, op, self.value(value)))
            case ast.Delete(targets):
                for target in targets:
                    self.assign(target, UNKNOWN)
            case ast.FunctionDef(name):
                self.variables[name] = Function(node, self.path, self.variables)
            case ast.ClassDef(name):
                self.variables[name] = External(name)  # its name may still show that it is an Extension
                self.outside.may_lose_flags |= _may_drop_flags(node)
            case ast.Global(names) | ast.Nonlocal(names):
                # The function's assignments stay local, so the outer variables can no longer be trusted.
                for outer in self.variables.maps[1:]:
                    outer.update({name: UNKNOWN for name in names if name in outer})
            case ast.Import() | ast.ImportFrom():
                self._import(node)

    def _match(self, subject: Any, cases: list[ast.match_case]) -> _Flow:
        if not cases:
            return _Flow.ON
        first, *rest = cases
        fits = self._fits(subject, first.pattern)
        if fits is not False and first.guard:
            holds = truth(self.value(first.guard))
            fits = fits if holds else holds
        if fits is None:
            return self._both(lambda: self._block(first.body), lambda: self._match(subject, rest))
        return self._block(first.body) if fits else self._match(subject, rest)

    def _fits(self, subject: Any, pattern: ast.pattern) -> bool | None:
        """Tell whether a value fits a `case`, and bind its names. None if that is unknown."""
        match pattern:
            case ast.MatchValue(ast.Constant(constant)) | ast.MatchSingleton(constant):
                return truth(apply(operator.eq, subject, constant))
            case ast.MatchAs(inner, name):
                if name:
                    self.variables[name] = subject
                return self._fits(subject, inner) if inner else True
            case ast.MatchOr(patterns):
                answers = [self._fits(subject, inner) for inner in patterns]
                return True if True in answers else None if None in answers else False
            case ast.MatchSequence(patterns) if isinstance(subject, tuple | list) and len(subject) == len(patterns):
                answers = [self._fits(item, inner) for item, inner in zip(subject, patterns, strict=True)]
                return False if False in answers else None if None in answers else True
        return None

    def _stop(self) -> _Flow:
        if self.trace.is_sure:
            raise _Stopped
        return _Flow.NOWHERE

    def _both(self, one_side: Callable[[], _Flow], other_side: Callable[[], _Flow]) -> _Flow:
        """Follow both sides of an unknown condition, and merge the variables that they leave."""
        variables = self.variables.maps[0]
        before = dict(variables)
        jumps = self._possible_jumps
        outcomes = []
        for side in (one_side, other_side):
            variables.clear()
            variables.update(before)
            with self.unsure():
                flow = side()
            if flow is not _Flow.NOWHERE:  # a side that raises builds nothing
                outcomes.append((flow, dict(variables)))
        if not outcomes:
            return _Flow.NOWHERE

        (flow, one), (other_flow, other) = outcomes[0], outcomes[-1]
        variables.clear()
        for name in one | other:
            if name in one and name in other:
                variables[name] = either(one[name], other[name])
            else:  # only one side sets it, so it is used only if that side ran
                value = (one | other)[name]
                variables[name] = in_doubt(value) if isinstance(value, list | dict | str) else value
        if flow is not other_flow:
            self._possible_jumps += 1
            flow = _Flow.ON
        if self._possible_jumps > jumps:  # so the rest of the loop or the function may not run
            self.trace.is_sure = False
        return flow

    def _loop(self, node: ast.For) -> _Flow:
        was_sure = self.trace.is_sure
        returns = len(self._returned)
        flow = _Flow.ON
        for item in items_of(self.value(node.iter)):
            self.assign(node.target, item)
            if is_known(item):
                flow = self._turn(node.body)
            else:
                flow = self._both(lambda: self._block(node.body), lambda: _Flow.ON)
            if flow not in (_Flow.ON, _Flow.NEXT_TURN):
                break
        if flow in (_Flow.OUT_OF_FUNCTION, _Flow.NOWHERE):
            return flow
        self.trace.is_sure = was_sure and len(self._returned) == returns
        return _Flow.ON

    def _turn(self, body: list[ast.stmt]) -> _Flow:
        """Follow one turn of a loop. If it may have skipped its rest, what it assigned is in doubt."""
        variables = self.variables.maps[0]
        before = dict(variables)
        flow = self._block(body)
        if not self.trace.is_sure:
            for name, value in before.items():
                variables[name] = either(value, variables.get(name, UNKNOWN))
        return flow

    def _try(self, node: ast.Try) -> _Flow:
        """Follow the body. A handler is followed only if the body certainly raises."""
        was_in_try = self.is_in_try
        self.is_in_try = True
        try:
            flow = self._block(node.body)
        except _Stopped:
            if not node.handlers:
                raise
            self.is_in_try = was_in_try
            return self._block(node.handlers[0].body)
        self.is_in_try = was_in_try
        if flow is _Flow.ON:
            return self._block(node.orelse + node.finalbody)
        return flow

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                self._import_from(node, alias)
            elif alias.asname:
                self.variables[alias.asname] = self._find_module(alias.name, 0) or self.external(alias.name)
            else:
                package = alias.name.partition(".")[0]
                self.variables[package] = self._find_module(package, 0) or self.external(package)

    def _import_from(self, node: ast.ImportFrom, alias: ast.alias) -> None:
        name = node.module or ""
        owner = self._find_module(name, node.level) or External(name)
        if alias.name != "*":
            submodule = self._find_module(f"{name}.{alias.name}".lstrip("."), node.level)
            self.variables[alias.asname or alias.name] = submodule or self.attribute(owner, alias.name)
        elif isinstance(owner, Module):
            self.variables.update({key: value for key, value in owner.variables.items() if not key.startswith("_")})

    def _find_module(self, name: str, level: int) -> Module | None:
        """Find and follow one of the project's modules. `level` counts the dots of a relative import."""
        if name.partition(".")[0] == "torch":  # in torch's own tree, too
            return None
        folder = self._folder
        if level:
            folder = posixpath.join(self.path, *[".."] * level)
        stem = posixpath.normpath(posixpath.join(folder, *name.split(".")))
        for path in (f"{stem}.py", f"{stem}/__init__.py"):
            if _WORTH_FOLLOWING.search(self._read(path)):
                with suppress(_Stopped):
                    return self.module(path)
        return None
