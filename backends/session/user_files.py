"""Running a user's Python files, so that each imports the files beside it and not another's.

A kernel and its reference may each have a `utils.py`, and Python has one table of modules. So a
user's file gets an `__import__` of its own, which looks in its own folder first. What it finds has
its usual name, unless that name means another module to the rest of the process. Libraries import
as they always do, so a user's file never hides one from them.
"""

import ast
import builtins
import importlib
import os
import sys
import sysconfig
import zlib
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

#: A user's file of one of these names does not hide the library, even from the files beside it.
_FRAMEWORKS = (
    *("opcert", "numpy", "ml_dtypes", "torch", "torch_npu", "triton"),
    *("numba", "jax", "jaxlib", "onnx", "onnxruntime", "cupy"),
)
_STANDARD = [sysconfig.get_path("stdlib"), *(p for p in sys.path if p.endswith("lib-dynload"))]
_import_module = importlib.import_module

#: The folder of each top-level module that was loaded here, by its name in `sys.modules`.
_OWNERS: dict[str, Path] = {}
#: The top-level names that a user's file was the first to import, and not from its own folder.
_FROM_SYS_PATH: set[str] = set()
#: The path and the text of each module that was run here, by name.
_SOURCES: dict[str, tuple[Path, bytes]] = {}


def module_of(path: Path, given: "Mapping[str, Any] | None" = None) -> ModuleType:
    """A file's module, which runs once. With globals that it is `given`, it runs anew."""
    _prepare()
    path = _resolved(path)
    name, folders = _place_of(path)
    module = sys.modules.get(name)
    if module and not given:
        return module
    return _run(_spec(name, path, folders), given)


def globals_for(path: Path) -> dict[str, Any]:
    """With these, the file's code can be run outside a module, and still import as it would."""
    _prepare()
    name, folders = _place_of(_resolved(path))
    return {"__package__": name.rpartition(".")[0], "__builtins__": _Imports(folders).builtins}


def module_named(name: str, folder: Path) -> ModuleType:
    """From `sys.path`. If it is in this folder, it is a user's file like any other."""
    top = name.partition(".")[0]
    spec = None if _is_library(top) else PathFinder.find_spec(top)
    if not spec or _folder_of(spec) != folder.resolve():
        return _import_module(name)
    _prepare()
    return _import_module(_loaded(spec) + name[len(top) :])


class _Imports:
    """The import statements of one file."""

    def __init__(self, folders: Sequence[Path], file: str = "") -> None:
        self._folders, self._file = folders, file
        self._names: dict[str, str] = {}
        self.builtins = {**vars(builtins), "__import__": self}

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(self.real_name(name), globals, locals, fromlist)
        return module if fromlist else sys.modules[self.real_name(name.partition(".")[0])]

    def real_name(self, name: str) -> str:
        """The name in `sys.modules` of what this file calls `name`."""
        top = name.partition(".")[0]
        if self._names.get(top) not in sys.modules:
            self._names[top] = top if _is_library(top) else self._found(top)
        return self._names[top] + name[len(top) :]

    def _found(self, top: str) -> str:
        for folder in self._folders:
            spec = PathFinder.find_spec(top, [str(folder)])
            if spec and spec.origin == self._file and not spec.submodule_search_locations:
                # A backend in tvm.py means the library by `import tvm`, if there is one.
                if PathFinder.find_spec(top):
                    break
                return _loaded(spec)
            if spec and (spec.origin or _is_users_namespace(folder / top)):
                return _loaded(spec)
        if top not in sys.modules:
            _FROM_SYS_PATH.add(top)
        elif top in _OWNERS or top in _FROM_SYS_PATH:  # it may be what another file meant
            if spec := PathFinder.find_spec(top):
                return _loaded(spec) if spec.origin or top in _OWNERS else top
            if top in _OWNERS:
                raise ModuleNotFoundError(f"No module named {top!r}", name=top)
        return top


class _Loader(SourceFileLoader):
    """It reads no .pyc, whose date is too coarse to show that a file was just rewritten."""

    def __init__(self, name: str, path: Path, folders: Sequence[Path]) -> None:
        super().__init__(name, str(path))
        self._folders = folders

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        _SOURCES[fullname] = Path(self.path), source
        return compile(source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _Imports(self._folders, self.path).builtins
        super().exec_module(module)


class _Submodules:
    """Finds the modules inside a user's package."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> "ModuleSpec | None":
        owner = _owner_of(name)
        spec = PathFinder.find_spec(name, path) if owner and path else None
        if owner and spec and str(spec.origin).endswith(".py"):
            return _spec(name, Path(str(spec.origin)), [owner])
        return None


def _import_module_for_caller(name: str, package: "str | None" = None) -> ModuleType:
    """Stands in for `importlib.import_module`, which does not go through `__import__`."""
    imports = sys._getframe(1).f_builtins.get("__import__")
    if isinstance(imports, _Imports) and not name.startswith("."):
        name = imports.real_name(name)
    return _import_module(name, package)


def _prepare() -> None:
    """Also forgets a folder's modules if one of their files has changed."""
    if _Submodules not in sys.meta_path:
        sys.meta_path.insert(0, _Submodules)
        importlib.import_module = _import_module_for_caller
    importlib.invalidate_caches()
    changed = {
        _owner_of(name)
        for name, (path, source) in _SOURCES.items()
        if not path.is_file() or path.read_bytes() != source
    }
    for name in [name for name in [*sys.modules, *_SOURCES] if _owner_of(name) in changed - {None}]:
        sys.modules.pop(name, None)
        _SOURCES.pop(name, None)
    for name in _OWNERS.keys() - sys.modules.keys():
        del _OWNERS[name]


def _owner_of(name: str) -> "Path | None":
    parts = name.split(".")
    return _OWNERS.get(parts[0]) or _OWNERS.get(".".join(parts[:2]))


def _resolved(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _place_of(path: Path) -> tuple[str, list[Path]]:
    """A file's name in `sys.modules`, and the folders of its imports. Imports its package."""
    nodes = ast.walk(ast.parse(path.read_bytes(), str(path)))
    level = max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)
    root = path.parents[min(level, len(path.parents) - 1)]
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    stem, folders = path.stem.replace(".", "_"), [path.resolve().parent, path.parent, root]
    if not level:  # it runs as a script does, without its package's __init__.py
        name = _free_name(stem, str(path), path.parent)
        _OWNERS[name] = path.parent
        return name, folders
    top, *inner = path.parent.relative_to(root).parts
    start = root / top / "__init__.py"
    package = ModuleSpec(top.replace(".", "_"), None, origin=str(start) if start.exists() else None)
    package.submodule_search_locations = [str(root / top)]
    name = _import_module(".".join([_loaded(package), *inner])).__name__
    return name if path.name == "__init__.py" else f"{name}.{stem}", folders


def _loaded(found: ModuleSpec) -> str:
    """Import a top-level module from the place where it was found, and give its name."""
    folder, origin = _folder_of(found), found.origin
    inside = list(found.submodule_search_locations or ())
    name = _free_name(found.name, origin or inside[0], folder)
    if name not in sys.modules:
        _OWNERS[name] = folder
        if origin:
            _run(_spec(name, Path(origin), [folder]))
        else:
            _run(_namespace(name, inside))
    return name


def _free_name(name: str, place: str, folder: Path) -> str:
    """The usual name if it means nothing else, or one inside a package for this folder."""
    if name in sys.modules:
        module = vars(sys.modules[name])
        other = module.get("__file__") or next(iter(module.get("__path__", ())), name)
    elif not _is_library(name) and (spec := find_spec(name)):
        other = spec.origin or next(iter(spec.submodule_search_locations or ()), name)
    else:
        other = place
    package = f"opcert_folder_{zlib.crc32(os.fsencode(folder)):08x}"
    is_usual = not _is_library(name) and _resolved(Path(other)) == _resolved(Path(place))
    if is_usual and f"{package}.{name}" not in sys.modules:
        return name
    if package not in sys.modules:
        _run(_namespace(package, []))
    return f"{package}.{name}"


def _spec(name: str, path: Path, folders: Sequence[Path]) -> ModuleSpec:
    loader = _Loader(name, path, folders) if path.suffix == ".py" else None
    spec = spec_from_file_location(name, path, loader=loader)
    assert spec  # as for any file that can be imported
    return spec


def _namespace(name: str, inside: list[str]) -> ModuleSpec:
    spec = ModuleSpec(name, None)
    spec.submodule_search_locations = inside
    return spec


def _run(spec: ModuleSpec, given: "Mapping[str, Any] | None" = None) -> ModuleType:
    module = sys.modules[spec.name] = module_from_spec(spec)
    vars(module).update(given or {})
    try:
        if spec.loader:
            spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(spec.name, None)
        raise
    return module


def _folder_of(spec: ModuleSpec) -> Path:
    place = next(iter(spec.submodule_search_locations or ()), str(spec.origin))
    return Path(place).parent.resolve()


def _is_library(top: str) -> bool:
    is_known = top in (*_FRAMEWORKS, *sys.builtin_module_names)
    return is_known or PathFinder.find_spec(top, _STANDARD) is not None


def _is_users_namespace(folder: Path) -> bool:
    """A folder with no __init__.py gives way to an installed library, as it does in Python."""
    spec = PathFinder.find_spec(folder.name)
    is_installed = spec and _folder_of(spec).name in ("site-packages", "dist-packages")
    return not is_installed and any(path.suffix in (".py", ".so") for path in folder.rglob("*"))
