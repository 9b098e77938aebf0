"""Tell whether a function is the one that an earlier run used, perhaps in another process."""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import types
from pathlib import PurePath
from typing import Any

PLAIN = (str, bytes, int, float, complex, PurePath, type(None), type(...))
LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def digest(value: Any) -> str:
    """Of plain values, whose `repr` is the same in every process."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def fingerprint(function: Any) -> str:
    """Covers its code, and the arguments, variables, objects and functions of the caller's that it names."""
    try:
        return digest(_describe(function, {}))
    except RecursionError:  # too deep to tell, so it is like no other
        return os.urandom(16).hex()


def _describe(value: Any, seen: dict[int, tuple[int, Any]]) -> Any:
    """`seen` keeps each value alive, so that no other takes its id."""
    if isinstance(value, PLAIN):
        return repr(value)
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, set | frozenset):  # whose order differs between processes
        return sorted(repr(_describe(item, dict(seen))) for item in value)
    if isinstance(value, tuple):  # equal ones may or may not be one object
        return [_describe(item, seen) for item in value]
    if id(value) in seen:
        return seen[id(value)][0]
    seen[id(value)] = len(seen), value
    return type(value).__name__, _describe(_contents(value), seen)


def _contents(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(value)
    if isinstance(value, dict):
        return tuple(value.items())
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, property):
        return value.fget
    if isinstance(value, types.FunctionType):
        return _function_contents(value)
    if isinstance(value, type):
        return (value.__module__, value.__qualname__) if _is_library(value.__module__) else _members(value)
    if callable(value) and _is_library(type(value).__module__) and hasattr(value, "__wrapped__"):
        return value.__wrapped__  # cached, compiled or static
    return _object_contents(value)


def _function_contents(function: types.FunctionType) -> Any:
    enclosed = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            enclosed.append(cell.cell_contents)
    if _is_library(function.__globals__.get("__name__", "")):
        return function.__module__, function.__qualname__, function.__code__, enclosed
    names = sorted(_names_in(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    used += _named_members([*used, *enclosed], names)
    return function.__code__, function.__defaults__, function.__kwdefaults__, enclosed, used


def _named_members(values: list[Any], names: list[str]) -> list[Any]:
    """What the names reach in the caller's modules among `values`, at any depth: `package.module.helper`."""
    members, waiting, searched = [], list(values), set()
    while waiting:
        module = waiting.pop()
        if (
            isinstance(module, types.ModuleType)
            and module not in searched
            and not _is_library(module.__name__)
        ):
            searched.add(module)
            found = [vars(module)[name] for name in names if name in vars(module)]
            members += found
            waiting += found
    return members


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)


def _members(kind: type) -> Any:
    """Its methods and settings, without the bookkeeping that Python and its decorators add."""
    members = {
        name: member
        for name, member in vars(kind).items()
        if (not name.startswith(("__", "_abc_")) or _is_special_method(name, member))
        and not isinstance(member, types.MemberDescriptorType)
    }
    return kind.__bases__, members


def _is_special_method(name: str, member: Any) -> bool:
    """Python keeps a class's annotations in a function too, under a name that is not the function's own."""
    return name == "__call__" or (isinstance(member, types.FunctionType) and member.__code__.co_name == name)


def _object_contents(value: Any) -> Any:
    is_own = not _is_library(type(value).__module__)
    if is_own and hasattr(value, "__dict__"):
        return type(value), vars(value)
    try:
        return type(value), hashlib.sha256(pickle.dumps(value, protocol=5)).digest()
    except Exception:  # a lock, say. It is taken for the same only within this process
        return type(value), os.getpid(), id(value), getattr(value, "__dict__", None)


def _is_library(module_name: str) -> bool:
    package = module_name.partition(".")[0]
    file = getattr(sys.modules.get(module_name), "__file__", None) or ""
    is_installed = not LIBRARY_FOLDERS.isdisjoint(PurePath(file).parts)
    return is_installed or package in sys.stdlib_module_names or package == __name__.partition(".")[0]
