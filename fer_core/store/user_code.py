"""A researcher's functions and classes: their version, and their way to workers that can't see their files."""

import contextlib
import copyreg
import dis
import hashlib
import importlib.util
import inspect
import io
import pickle
import random
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from fer_core.errors import UserError
from fer_core.store.source import PACKAGE, Version, version_of

_CACHED: Any = type(cache(len))
_NO_EFFECT = {"__doc__", "__module__", "__dict__", "__weakref__", "__annotations__", "__slotnames__", "_abc_impl"}
_NO_EFFECT |= {"__firstlineno__", "__dataclass_fields__", "__dataclass_params__"}


@dataclass(frozen=True)
class Shipped:
    """An object, pickled with all of the user's code that it needs. Holding one imports and runs nothing."""

    version: Version
    pickled: bytes = field(repr=False)
    source: str = field(default="", repr=False)  # for people to read; as much as Python can find

    @classmethod
    def of(cls, value: object, title: str, allow_generators: bool = True) -> "Shipped":
        """`title` is what an error calls the object."""
        try:
            walk = _Walk(value)
            pickled = _by_value(value, walk.modules)
        except (TypeError, RuntimeError, pickle.PickleError) as error:
            raise UserError(f"{title} uses something that can't be saved, or sent to workers: {error}.") from None
        if walk.has_generator and not allow_generators:
            raise UserError(
                f"{title} has a random generator of its own, so its results would depend on the order of the images. "
                "Draw from the global ones, such as torch.rand, which the sweep seeds for each image."
            )
        return cls(walk.version, pickled, "\n\n".join(walk.sources))

    def load(self) -> Any:
        return pickle.loads(self.pickled)


def version_of_object(value: object) -> Version:
    return _Walk(value).version


def is_users(module: str | None) -> bool:
    """Whether a module is a script, a notebook or a file of the user's, and not an installed library."""
    top = (module or "").partition(".")[0]
    if top == PACKAGE.name or top in sys.stdlib_module_names:
        return False
    loaded = sys.modules.get(top)
    spec = importlib.util.find_spec(top) if loaded is None and top.isidentifier() else None
    file = spec.origin if spec else getattr(loaded, "__file__", None)
    return top == "__main__" or not (file and any(map(Path(file).is_relative_to, _library_folders())))


def _by_value(value: object, modules: set[ModuleType]) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            return _reduced(value) or super().reducer_override(value)

    with contextlib.ExitStack() as stack:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _reduced(value: Any) -> tuple[Any, tuple[Any, ...]] | None:
    """For what pickle would get wrong: it names a cached function, and copies the global generator behind `uniform`."""
    if isinstance(value, _CACHED) and is_users(value.__module__):
        return cache, (value.__wrapped__,)
    if callable(value) and not isinstance(value, type):
        for module in (random, np.random):
            if getattr(value, "__self__", None) is module.shuffle.__self__:
                return getattr, (module, value.__name__)
    return None


@cache
def _library_folders() -> list[str]:
    named = [folder for folder in sys.path if Path(folder).name in ("site-packages", "dist-packages")]
    return [*site.getsitepackages(), sysconfig.get_path("stdlib"), *named]


def _is_hooks(name: object, value: object) -> bool:
    return isinstance(name, str) and "_hooks" in name and isinstance(value, dict)


class _Walk:
    """Describes an object by its data and instructions, down to where installed libraries take over."""

    def __init__(self, value: object) -> None:
        self.modules: set[ModuleType] = set()  # the user's
        self.sources: list[str] = []
        self.has_generator = False
        self._libraries: set[str] = set()
        self._seen: dict[int, tuple[int, object]] = {}  # holds each object, so that no id is used again
        self.version = Version.of([self._describe(value)], self._libraries)

    def _describe(self, value: Any) -> str:
        if value is None or value is ... or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if type(value) in (tuple, list):
            return f"[{','.join(map(self._describe, value))}]"
        if type(value) in (set, frozenset):
            return f"{{{','.join(map(self._describe, sorted(value, key=repr)))}}}"
        if id(value) in self._seen:
            return f"#{self._seen[id(value)][0]}"
        self._seen[id(value)] = len(self._seen), value
        return self._describe(self._parts(value))

    def _parts(self, value: Any) -> object:
        if isinstance(value, Shipped):
            self._libraries |= set(value.version.libraries)
            return value.version.code
        if reduced := _reduced(value):
            return reduced[1]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, ModuleType | FunctionType | type):
            return self._named(value)
        if isinstance(value, CodeType):
            steps = dis.get_instructions(value)
            return [value.co_varnames, [(s.opname, s.argval) for s in steps if s.opname != "NOP"]]
        if type(value) in (dict, MappingProxyType):
            # A network's hooks are numbered by how many the process has made.
            return [(name, list(part.values()) if _is_hooks(name, part) else part) for name, part in value.items()]
        if isinstance(value, staticmethod | classmethod | property):
            return value.fget if isinstance(value, property) else value.__func__
        if "torch" in sys.modules and sys.modules["torch"].is_tensor(value):
            return [
                str(value.dtype),
                tuple(value.shape),
                value.requires_grad,
                None if value.is_meta else value.detach().double().numpy(),
            ]
        if isinstance(value, np.ndarray) and value.dtype.kind != "O":
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, cached_property):
            return value.func
        self.has_generator |= type(value).__name__ in ("Random", "RandomState", "Generator")
        parts: Any = copyreg.dispatch_table.get(type(value), lambda value: value.__reduce_ex__(4))(value)
        if isinstance(parts, str):  # a library's own, by name
            return parts
        return [list(part) if isinstance(part, Iterator) else part for part in parts]

    def _named(self, value: Any) -> object:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if (module or "").startswith(f"{PACKAGE.name}.") and not isinstance(value, ModuleType):
            file = Path(inspect.getfile(value)).resolve().relative_to(PACKAGE).as_posix()
            version = version_of(f"{file}:{value.__qualname__.partition('.')[0]}")
            self._libraries |= set(version.libraries)
            return version.code
        if not is_users(module):
            self._note_library(module)
            # A library's decorator may wrap the user's function.
            return [module, getattr(value, "__qualname__", ""), vars(value).get("__wrapped__")]
        if module in sys.modules and module != "__main__":
            self.modules.add(sys.modules[module])
        if "." not in getattr(value, "__qualname__", "").rpartition("<locals>.")[2]:
            with contextlib.suppress(OSError, TypeError):
                self.sources.append(inspect.getsource(value))
        if isinstance(value, ModuleType):
            return [(name, part) for name, part in vars(value).items() if not name.startswith("__")]
        if isinstance(value, type):
            return [value.__bases__, [(name, part) for name, part in vars(value).items() if name not in _NO_EFFECT]]
        used = [(name, value.__globals__[name]) for name in self._globals(value.__code__) if name in value.__globals__]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]

    def _globals(self, code: CodeType) -> Iterator[str]:
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield step.argval
            elif isinstance(step.argval, CodeType):
                yield from self._globals(step.argval)
            elif step.opname == "IMPORT_NAME" and is_users(step.argval):
                raise UserError(
                    f"{code.co_name} imports {step.argval} when it runs, and workers may not have that. "
                    "Import it at the top of the file."
                )
            elif step.opname == "IMPORT_NAME":
                self._note_library(step.argval)

    def _note_library(self, module: str) -> None:
        top = module.partition(".")[0]
        if top not in sys.stdlib_module_names and top != PACKAGE.name:
            self._libraries.add(f"{top} {getattr(importlib.import_module(top), '__version__', '')}")
