"""The version of a piece of this package: a hash of the definitions that it can reach, and its libraries' versions.

The source is read, not imported, so the driver needs no PyTorch for this. Comments, docstrings, annotations, layout,
error messages and definitions that the piece never names are no part of its version.
"""

import ast
import fnmatch
import hashlib
import importlib.metadata
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent.parent
_ONLY_MESSAGES = ("console.py", "errors.py")
_DISTRIBUTIONS = {"cv2": "opencv-python-headless", "PIL": "pillow", "sklearn": "scikit-learn"}


@dataclass(frozen=True)
class Version:
    code: str
    libraries: tuple[str, ...] = ()  # each as NAME VERSION

    @classmethod
    def of(cls, texts: Iterable[str], libraries: Iterable[str]) -> "Version":
        return cls(hashlib.sha256(ascii(list(texts)).encode()).hexdigest()[:32], tuple(sorted(set(libraries))))


@cache
def package_files() -> dict[str, bytes]:
    """The package as it was when first asked for. Versions describe these bytes, and workers run them."""
    return {path.relative_to(PACKAGE).as_posix(): path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))}


@cache
def version_of(*entries: str) -> Version:
    """Each entry is FILE:NAME, or a pattern of files for all that they define."""
    todo: list[tuple[str, str]] = []
    for pattern, _, name in (entry.partition(":") for entry in entries):
        defined = [
            (file, own) for file in fnmatch.filter(package_files(), pattern) for own in _module(file).definitions
        ]
        if not (found := [(file, own) for file, own in defined if name in ("", own)]):
            raise LookupError(f"{pattern} doesn't define {name or 'anything'}")
        todo += found
    seen, texts, libraries = set(), [], set()
    while todo:
        file, name = place = todo.pop()
        if place in seen or file in _ONLY_MESSAGES:
            continue
        seen.add(place)
        module = _module(file)
        todo.append((file, ""))
        for definition in module.definitions.get(name, []):
            text, names = _read(definition)
            texts.append(text)
            todo += [(file, used) for used in names]
        for source, original in module.imports.get(name, []):
            if source.partition(".")[0] != PACKAGE.name:
                libraries.add(source.partition(".")[0])
            elif whole := _file_of(f"{source}.{original}"):
                todo += [(whole, own) for own in _module(whole).definitions]
            else:
                todo.append((_file_of(source), original))
    return Version.of(sorted(texts), map(_library, libraries - sys.stdlib_module_names))


@dataclass(frozen=True)
class _Module:
    definitions: dict[str, list[ast.stmt]]  # its functions, classes and constants; under "", what its import runs
    imports: dict[str, list[tuple[str, str]]]  # for each name, the module that it comes from and its name there


@cache
def _module(file: str) -> _Module:
    tree, module = ast.parse(package_files()[file]), _Module(defaultdict(list), defaultdict(list))
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            module.definitions[node.name].append(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for name in _names(target):
                    module.definitions[name].append(node)
        elif isinstance(node, ast.Expr | ast.For | ast.With) and not isinstance(
            getattr(node, "value", 0), ast.Constant
        ):
            module.definitions[""].append(node)
    statements = list(tree.body)
    while statements:
        statements += getattr(statement := statements.pop(), "body", [])
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                source = getattr(statement, "module", alias.name)
                module.imports[alias.asname or alias.name.partition(".")[0]].append((source, alias.name))
    return module


@cache
def _read(definition: ast.stmt) -> tuple[str, set[str]]:
    """The definition's code, and the names in it."""
    bare = _Bare().visit(definition)
    return ast.unparse(bare), _names(bare)


class _Bare(ast.NodeTransformer):
    """Removes what can't change a result."""

    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_arg(self, node: ast.arg) -> Any:
        return ast.arg(node.arg)

    def visit_Call(self, node: ast.Call) -> Any:
        if getattr(node.func, "id", "") == "setting":
            del node.args[1:2]  # its help
        return self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> Any:
        return ast.Raise()

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.annotation = ast.Constant(None)
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.returns = None
        return self.generic_visit(node)


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _file_of(module: str) -> str:
    stem = "/".join(module.split(".")[1:])
    return next((file for file in (f"{stem}.py", f"{stem}/__init__.py".lstrip("/")) if file in package_files()), "")


@cache
def _library(name: str) -> str:
    found = next(iter(importlib.metadata.distributions(name=_DISTRIBUTIONS.get(name, name))), None)
    return f"{name} {found.version if found else ''}"
