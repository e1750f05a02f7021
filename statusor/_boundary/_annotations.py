"""Takes `| Error` out of a function's signature, for frameworks that read it at run time."""

import ast
import builtins
import inspect
import sys
from collections import ChainMap, abc
from collections.abc import Container
from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Union, get_args, get_origin

from .._error import Error
from .._status import OkStatus, Status, StatusOr

_STREAMS = (
    *(abc.Generator, abc.Iterator, abc.Iterable),
    *(abc.AsyncGenerator, abc.AsyncIterator, abc.AsyncIterable),
)
# A module may import these only for its type checker.
_OUR_NAMES: dict[str, Any] = {
    "Error": Error,
    "OkStatus": OkStatus,
    "Status": Status,
    "StatusOr": StatusOr,
}


def narrow_signature(wrapper: Any) -> None:
    """Make the signature of a `@throws` wrapper say what it really returns."""
    # With no signature, or an annotation that cannot be evaluated, there is nothing to correct.
    with suppress(Exception):
        signature = _signature(wrapper)
        function = inspect.unwrap(wrapper)
        is_stream = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        declared = _evaluated(signature.return_annotation, getattr(function, "__globals__", {}))
        if (returned := _narrowed(declared, is_stream)) == declared:
            return
        if isinstance(returned, ForwardRef):
            returned = returned.__forward_arg__
        wrapper.__signature__ = signature.replace(return_annotation=returned)
        wrapper.__annotations__ = {
            name: parameter.annotation
            for name, parameter in signature.parameters.items()
            if parameter.annotation is not parameter.empty
        } | {"return": returned}


def _signature(function: Any) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # annotations are lazy there, and may name a later class
        import annotationlib

        signature = inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
        if not isinstance(signature.return_annotation, ForwardRef):
            return signature
        texts = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
        return signature.replace(return_annotation=texts["return"])
    return inspect.signature(function)


def _evaluated(annotation: object, namespace: dict[str, Any]) -> object:
    names = ChainMap(namespace, vars(builtins), _OUR_NAMES)
    for _ in range(2):  # a quoted annotation is quoted again by `from __future__`
        if isinstance(annotation, str):
            tree = _Postpone(names).visit(ast.parse(annotation, mode="eval"))
            annotation = eval(ast.unparse(tree), {"_later": ForwardRef}, names)
    return annotation


class _Postpone(ast.NodeTransformer):
    """Leaves as text each type whose name the module has not defined yet."""

    def __init__(self, names: Container[str]) -> None:
        self.names = names

    def visit(self, node: ast.AST) -> ast.AST:
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if isinstance(root, ast.Name) and root.id not in self.names:
            return ast.Call(ast.Name("_later"), [ast.Constant(ast.unparse(node))], [])
        return self.generic_visit(node)


def _narrowed(hint: Any, is_stream: bool) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Error:
        return Any
    if hint is OkStatus:
        return None
    if origin is Union or origin is UnionType:
        members = [_narrowed(member, is_stream) for member in arguments if member is not Error]
        union: Any = Union[tuple(members)]  # noqa: UP007  # `|` refuses two Nones
        return None if union is NoneType else union
    if origin is Annotated:
        return Annotated[_narrowed(arguments[0], is_stream), *arguments[1:]]
    if is_stream and origin in _STREAMS and arguments:
        items = _narrowed(arguments[0], False)
        return hint if items == arguments[0] else origin[items, *arguments[1:]]
    if type(origin or hint).__name__ == "TypeAliasType":  # `type Found[T] = T | Error`
        value = hint.__value__[arguments] if arguments else hint.__value__
        return hint if (narrowed := _narrowed(value, is_stream)) == value else narrowed
    return hint
