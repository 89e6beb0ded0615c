"""Digests of the code that a job runs, computed without importing it."""

import ast
import hashlib
import site
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from mfp_exp.utils.paths import PACKAGE_DIRECTORY

# The parts of the package that cannot change a result. All other parts enter the code digest.
PRESENTATION_PATHS = (
    "report.py",
    "experiments/report",
    *(f"cli/{name}.py" for name in ("failures", "help", "launching", "sweep", "tracking")),
)
_SITE_DIRECTORIES = [
    Path(directory) for directory in (*site.getsitepackages(), site.getusersitepackages())
]


class _Module(NamedTuple):
    digest: str
    imports: tuple[str, ...] = ()


_module_cache: dict[Path, _Module] = {}


def is_package_target(target: str) -> bool:
    """Return whether the dotted name `target` belongs to this package."""
    return target.partition(".")[0] == PACKAGE_DIRECTORY.name


def find_targets(settings: Any) -> Iterator[str]:
    """Yield the value of every `_target_` key in `settings`, at any depth."""
    if isinstance(settings, dict):
        if "_target_" in settings:
            yield str(settings["_target_"])
        settings = list(settings.values())
    for value in settings if isinstance(settings, list) else ():
        yield from find_targets(value)


@cache
def compute_directory_digest(directory: Path, excluded: tuple[str, ...] = ()) -> str:
    """Return a digest of the Python files under `directory`, except the `excluded` subpaths."""
    excluded_paths = [directory / name for name in excluded]
    paths = (
        path
        for path in directory.rglob("*.py")
        if not any(map(path.is_relative_to, excluded_paths))
    )
    return _compute_digest(path.read_bytes() for path in sorted(paths))


def compute_external_digests(names: Iterable[str]) -> dict[str, str]:
    """Return a digest, by module name, of each external module that the dotted `names` need.

    The imports of a user's module are followed recursively. An installed package gets one digest.
    """
    versions: dict[str, str] = {}
    pending, visited = list(names), set()
    while pending:
        name = pending.pop()
        if (
            name in visited
            or is_package_target(name)
            or name.partition(".")[0] in sys.stdlib_module_names
        ):
            continue
        visited.add(name)
        for module, path in _find_module_files(name):
            if path.stem == "__init__" and any(map(path.is_relative_to, _SITE_DIRECTORIES)):
                versions[module] = compute_directory_digest(path.parent)
                break
            versions[module], imports = _read_module(module, path)
            pending += imports
    return versions


def _find_module_files(name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of each module that importing `name` runs, outermost first."""
    module, *remaining_parts = name.split(".")
    try:
        spec = find_spec(module)
    except ValueError:
        # An empty name, or a module that was created in memory.
        return
    while spec is not None:
        if spec.origin and Path(spec.origin).is_file():
            yield module, Path(spec.origin)
        if not remaining_parts or spec.submodule_search_locations is None:
            return
        module = f"{module}.{remaining_parts[0]}"
        # With an explicit search path, the unqualified name suffices and no parent is imported.
        spec = PathFinder.find_spec(remaining_parts.pop(0), list(spec.submodule_search_locations))


def _read_module(module: str, path: Path) -> _Module:
    # An imported module does not change in this process, even if its file does.
    if module not in sys.modules or path not in _module_cache:
        package = module if path.stem == "__init__" else module.rpartition(".")[0]
        _module_cache[path] = _parse_module(path.read_bytes(), package)
    return _module_cache[path]


@cache
def _parse_module(source: bytes, package: str) -> _Module:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        # A compiled module, or a syntax error that importing it will report.
        nodes = []
    imports = []
    for node in nodes:
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            imports += [
                ".".join(filter(None, (base, node.module, alias.name))) for alias in node.names
            ]
    return _Module(_compute_digest([source]), tuple(imports))


def _compute_digest(sources: Iterable[bytes]) -> str:
    # A checkout on Windows has CRLF line endings, which must not change the digest.
    parts = (hashlib.sha256(source.replace(b"\r\n", b"\n")).digest() for source in sources)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
