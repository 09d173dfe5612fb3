"""A solver's plain functions as source that stands alone, with what they close over filled in."""

import ast
import builtins
import copy
import datetime
import inspect
from collections.abc import Callable, Container, Mapping
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import cast

from ....protocols.base import Json, parse_python

_FROM_DATETIME = {datetime.datetime: "datetime.datetime", datetime.UTC: "datetime.timezone.utc"}


class NoProgramError(Exception):
    """The plan needs something that rehearsal can't write as a program."""


class Functions:
    def __init__(self, taken: Container[str]) -> None:
        self._taken = taken
        self.imports = {"asyncio", "json"}
        self.definitions: dict[str, str] = {}

    def call(self, function: Callable[..., Json], *arguments: str) -> str:
        """An expression. A lambda is written out in place if that repeats no work."""
        callee, given = self.expression(function), [_parsed(argument) for argument in arguments]
        return ast.unparse(_Inlining().visit(ast.Call(callee, given, [])))

    def expression(self, value: object) -> ast.expr:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            self.imports.add(value.__name__)
            return ast.Name(value.__name__)
        if name := next((name for known, name in _FROM_DATETIME.items() if known is value), None):
            self.imports.add("datetime")
            return _parsed(name)
        if getattr(builtins, name := getattr(value, "__name__", ""), self) is value:
            return ast.Name(name)
        try:
            ast.literal_eval(repr(value))
        except (ValueError, SyntaxError):
            raise NoProgramError(f"{value!r} has no source") from None
        return _parsed(repr(value))

    def _function(self, function: FunctionType) -> ast.expr:
        tree = copy.deepcopy(_tree_of(function.__code__))
        outer = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        tree = _Filling(self, tree, outer).visit(tree)
        if isinstance(tree, ast.Lambda):
            return tree
        tree.body = tree.body[1:] if ast.get_docstring(tree) else tree.body
        if function.__closure__ and isinstance(only := tree.body[0], ast.Return) and only.value:
            return ast.Lambda(tree.args, only.value)
        tree.name += "_" * (tree.name in self._taken)
        while self.definitions.setdefault(tree.name, ast.unparse(tree)) != ast.unparse(tree):
            tree.name += "_"
        return ast.Name(tree.name)


def _parsed(expression: str) -> ast.expr:
    return cast(ast.Expr, parse_python(expression).body[0]).value


@cache
def _functions_in(path: str) -> list[ast.Lambda | ast.FunctionDef]:
    tree = parse_python(Path(path).read_text(encoding="utf-8"))
    return [node for node in ast.walk(tree) if isinstance(node, ast.Lambda | ast.FunctionDef)]


@cache
def _tree_of(code: CodeType) -> ast.Lambda | ast.FunctionDef:
    """Lambdas that share a line are told apart by their parameters, then by where their code lies."""
    names = code.co_varnames[: code.co_argcount]
    found = [
        node
        for node in _functions_in(code.co_filename)
        if (node.lineno, getattr(node, "name", "<lambda>")) == (code.co_firstlineno, code.co_name)
        if tuple(argument.arg for argument in node.args.args) == names
    ]
    last = max((line or 0, column or 0) for line, _, column, _ in code.co_positions())
    return [node for node in found if (node.lineno, node.col_offset) <= last][-1] if found[1:] else found[0]


class _Filling(ast.NodeTransformer):
    """Puts in the value of each outer name, and drops annotations."""

    def __init__(self, functions: Functions, tree: ast.AST, outer: Mapping[str, object]) -> None:
        nodes = list(ast.walk(tree))
        own = {node.arg for node in nodes if isinstance(node, ast.arg)}
        own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        self._functions, self._outer = functions, {name: outer[name] for name in outer.keys() - own}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._functions.expression(self._outer[node.id]) if node.id in self._outer else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self._outer.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if isinstance(owner, ModuleType) and owner.__name__.startswith("onbeat."):
            return self._functions.expression(getattr(owner, node.attr))
        return self.generic_visit(node)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        """Python 3.11 can't write a backslash between an f-string's braces."""
        self.generic_visit(node)
        is_text = isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
        return node.value if is_text and not node.format_spec and node.conversion < 0 else node

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)


class _Inlining(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        """`f(*[a])` becomes `f(a)`, and `(lambda x: x[0])(a)` becomes `a[0]`."""
        self.generic_visit(node)
        node.args = [each for argument in node.args for each in _spread(argument)]
        callee = node.func
        if not isinstance(callee, ast.Lambda) or any(isinstance(argument, ast.Starred) for argument in node.args):
            return node
        names = [argument.arg for argument in callee.args.args]
        if len(names) != len(node.args) or node.keywords:
            return node
        given, inside = dict(zip(names, node.args, strict=True)), list(ast.walk(callee.body))
        uses = [each.id for each in inside if isinstance(each, ast.Name)]
        bound = {each.arg for each in inside if isinstance(each, ast.arg)}
        bound |= {each.id for each in inside if isinstance(each, ast.Name) and _is_stored(each)}
        free = {each.id for argument in node.args for each in ast.walk(argument) if isinstance(each, ast.Name)}
        is_repeated = any(uses.count(name) > 1 and not isinstance(value, ast.Name) for name, value in given.items())
        if is_repeated or bound & (free | set(names)):
            return node
        return self.visit(_Substituting(given).visit(callee.body))


def _is_stored(name: ast.Name) -> bool:
    return isinstance(getattr(name, "ctx", None), ast.Store)


def _spread(argument: ast.expr) -> list[ast.expr]:
    match argument:
        case ast.Starred(value=ast.List(elts=items)):
            return items
        case _:
            return [argument]


class _Substituting(ast.NodeTransformer):
    def __init__(self, given: Mapping[str, ast.expr]) -> None:
        self._given = given

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return copy.deepcopy(self._given.get(node.id, node))
