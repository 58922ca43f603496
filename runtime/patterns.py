"""Matching names that the user types against the names of modules, ops and tensors."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable
from functools import cache

Scope = tuple[str, ...]  # the path of a module, outermost first

_NUMBERED = re.compile(r"(|.*\D)(\d{1,9})")
_RANGE = re.compile(r"(|.*\D)(\d{1,9})[-–](\d{1,9})")


def is_glob(pattern: str) -> bool:
    return any(char in pattern for char in "*?[")


def split_number(name: str) -> tuple[str, int | None]:
    """`block12` is `("block", 12)`, and `norm` is `("norm", None)`."""
    found = _NUMBERED.fullmatch(name)
    return (found[1], int(found[2])) if found else (name, None)


def matching_names(glob: str, names: Collection[str]) -> list[str]:
    """Brackets are taken as part of the name, and as a set of characters only if that finds nothing."""
    for pattern in dict.fromkeys([glob.replace("[", "[[]"), glob]) if is_glob(glob) else ():
        if matches := list(filter(re.compile(fnmatch.translate(pattern)).match, names)):
            return matches
    return []


def matching_modules(pattern: str, modules: Collection[Scope]) -> list[Scope]:
    """The modules whose whole path fits `pattern`, or else those whose path ends with it.

    A part may be a glob, or a range such as `0-23`. A `*` spans several parts only if nothing fits otherwise.
    """
    parts = tuple(re.split(r"[./]", pattern.strip("/")))
    for exact in (parts, tuple(pattern.removesuffix("/").split("."))):  # A key of a ModuleDict may hold a slash.
        if exact in modules:
            return [exact]
    tests = [_part_test(part) for part in reversed(parts)]
    found = [
        module
        for module in modules
        if len(module) >= len(parts) and all(test(name) for test, name in zip(tests, reversed(module), strict=False))
    ]
    if found:
        whole = [module for module in found if len(module) == len(parts)]
        return whole if whole and len(parts) > 1 else found
    if "*" not in pattern:
        return []
    fits = re.compile(fnmatch.translate(f"*.{pattern}")).match
    return [module for module in modules if fits("." + ".".join(module))]


def _part_test(part: str) -> Callable[[str], bool]:
    span = _RANGE.fullmatch(part)

    @cache
    def fits(name: str) -> bool:
        stem, number = split_number(name)
        in_range = span and number is not None and stem == span[1] and int(span[2]) <= number <= int(span[3])
        return bool(in_range) or name == part or fnmatch.fnmatchcase(name, part)

    return fits


def repeat_key(scope: Scope) -> Scope:
    """What the repeats of a module have in common: `blocks.3.norm` and `blocks.7.norm` both give `blocks.*.norm`."""
    return tuple(stem if number is None else f"{stem}*" for stem, number in map(split_number, scope))


def common_glob(scopes: Iterable[Scope]) -> str:
    """One name for paths of equal length, with `*` in place of each number that differs between them."""
    columns = zip(*scopes, strict=True)
    return ".".join(names[0] if len(set(names)) == 1 else f"{split_number(names[0])[0]}*" for names in columns)


def common_scope(scopes: Iterable[Scope]) -> Scope:
    """The innermost module that holds all of these."""
    distinct = set(scopes)
    first, last = min(distinct, default=()), max(distinct, default=())
    return first[: next((at for at, name in enumerate(first) if name != last[at]), len(first))]
