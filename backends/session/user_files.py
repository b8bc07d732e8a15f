"""Running a user's Python files, so that each imports the files beside it and not another's.

A kernel and its reference may each have a `utils.py`, and Python has one table of modules. So each
user's file gets a separate `__import__`, which looks in that file's folder first.

A module that is found there keeps its usual name, unless that name already means another module in
this process. It is then put in a package that stands for its folder, as `opcert_folder_1a2b.utils`.
Libraries import as they always do, so a user's file never hides a module from them.

In this file, `top` is the first part of a dotted module name, and a *spec* is importlib's
`ModuleSpec`. A module's *place* is its file, or its folder if it is a package with no __init__.py.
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
    "cupy",
    "jax",
    "jaxlib",
    "ml_dtypes",
    "numba",
    "numpy",
    "onnx",
    "onnxruntime",
    "opcert",
    "torch",
    "torch_npu",
    "triton",
)
_STANDARD_LIBRARY = [
    sysconfig.get_path("stdlib"),
    *(folder for folder in sys.path if folder.endswith("lib-dynload")),
]
_import_module = importlib.import_module

#: The folder of each top-level module that was loaded here, by its name in `sys.modules`.
_FOLDERS: dict[str, Path] = {}
#: The top-level names that a user's file was the first to import, and not from its own folder.
_FROM_SYS_PATH: set[str] = set()
#: The path and the text of each module that was run here, by name.
_SOURCES: dict[str, tuple[Path, bytes]] = {}


def module_of(path: Path, given: Mapping[str, Any] | None = None) -> ModuleType:
    """Run a user's file, and return its module.

    A file that has already run, and has not changed, is not run again. The exception is with
    `given`: globals that the file starts with.
    """
    _prepare()
    path = _resolved(path)
    name, folders = _place_of(path)
    module = sys.modules.get(name)
    if module and not given:
        return module
    return _run(_spec(name, path, folders), given)


def globals_for(path: Path) -> dict[str, Any]:
    """Globals with which a file's code can run outside a module, and still import as usual."""
    _prepare()
    name, folders = _place_of(_resolved(path))
    return {"__package__": name.rpartition(".")[0], "__builtins__": _Imports(folders).builtins}


def module_named(name: str, folder: Path) -> ModuleType:
    """Import a module from `sys.path`. One that lies in `folder` is treated as a user's file."""
    top = name.partition(".")[0]
    spec = None if _is_library(top) else PathFinder.find_spec(top)
    if not spec or _folder_of(spec) != folder.resolve():
        return _import_module(name)
    _prepare()
    return _import_module(_loaded(spec) + name[len(top) :])


class _Imports:
    """The `__import__` of one file."""

    def __init__(self, folders: Sequence[Path], file: str = "") -> None:
        self._folders = folders
        self._file = file
        #: For each top-level name that the file has imported, its name in `sys.modules`.
        self._names: dict[str, str] = {}
        self.builtins = {**vars(builtins), "__import__": self}

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level:  # a relative import cannot be confused with another folder's
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(self.real_name(name), globals, locals, fromlist)
        if fromlist:
            return module
        top = name.partition(".")[0]  # `import a.b` binds a
        return sys.modules[self.real_name(top)]

    def real_name(self, name: str) -> str:
        """The name in `sys.modules` of what this file calls `name`."""
        top = name.partition(".")[0]
        if self._names.get(top) not in sys.modules:
            self._names[top] = top if _is_library(top) else self._real_top(top)
        return self._names[top] + name[len(top) :]

    def _real_top(self, top: str) -> str:
        """The name in `sys.modules` for a top-level import. A user's module is loaded here."""
        spec = self._beside_the_file(top)
        if spec:
            return _loaded(spec)
        # It is not in the file's own folders, so it must come from `sys.path`.
        if top not in sys.modules:
            _FROM_SYS_PATH.add(top)
        elif top in _FOLDERS or top in _FROM_SYS_PATH:
            # The module of this name is what another user's file meant, so search again.
            spec = PathFinder.find_spec(top)
            if spec and (spec.origin or top in _FOLDERS):
                return _loaded(spec)
            if top in _FOLDERS:
                raise ModuleNotFoundError(f"No module named {top!r}", name=top)
        return top

    def _beside_the_file(self, top: str) -> ModuleSpec | None:
        """The spec of the module `top` in one of this file's own folders, or None."""
        for folder in self._folders:
            spec = PathFinder.find_spec(top, [str(folder)])
            if not spec:
                continue
            is_the_file_itself = spec.origin == self._file and not spec.submodule_search_locations
            if is_the_file_itself and PathFinder.find_spec(top):
                return None  # a backend in tvm.py means the library by `import tvm`
            if spec.origin or _is_users_namespace(folder / top):
                return spec
        return None


class _Loader(SourceFileLoader):
    """Runs a user's file with its own `__import__`."""

    def __init__(self, name: str, path: Path, folders: Sequence[Path]) -> None:
        super().__init__(name, str(path))
        self._folders = folders

    def get_code(self, fullname: str) -> CodeType:
        # No .pyc is read, since its date is too coarse to show that a file was just rewritten.
        source = self.get_data(self.path)
        _SOURCES[fullname] = Path(self.path), source
        return compile(source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _Imports(self._folders, self.path).builtins
        super().exec_module(module)


class _Submodules:
    """An import hook that gives the modules inside a user's package a `_Loader` too."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        folder = _home_of(name)
        if not (folder and path):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and str(spec.origin).endswith(".py"):
            return _spec(name, Path(str(spec.origin)), [folder])
        return None


def _import_module_for_caller(name: str, package: str | None = None) -> ModuleType:
    """Stands in for `importlib.import_module`, which does not go through `__import__`."""
    imports = sys._getframe(1).f_builtins.get("__import__")
    if isinstance(imports, _Imports) and not name.startswith("."):
        name = imports.real_name(name)
    return _import_module(name, package)


def _prepare() -> None:
    """Install the import hooks, once, and forget the modules whose files have changed."""
    if _Submodules not in sys.meta_path:
        sys.meta_path.insert(0, _Submodules)
        importlib.import_module = _import_module_for_caller
    importlib.invalidate_caches()
    _forget_changed_folders()


def _forget_changed_folders() -> None:
    """If a file has changed since it ran, all the modules of its folder will be run again."""
    changed = {
        _home_of(name)
        for name, (path, source) in _SOURCES.items()
        if not path.is_file() or path.read_bytes() != source
    }
    changed.discard(None)
    for name in [*sys.modules, *_SOURCES]:
        if _home_of(name) in changed:
            sys.modules.pop(name, None)
            _SOURCES.pop(name, None)
    for name in _FOLDERS.keys() - sys.modules.keys():
        del _FOLDERS[name]


def _home_of(name: str) -> Path | None:
    """The user's folder that a module came from, or None if it is not a user's module.

    The name may be plain, as in `utils.x`, or start with a folder's package.
    """
    parts = name.split(".")
    return _FOLDERS.get(parts[0]) or _FOLDERS.get(".".join(parts[:2]))


def _resolved(path: Path) -> Path:
    """The real path of its folder, with its own name, even if the file is a symbolic link."""
    return path.parent.resolve() / path.name


def _place_of(path: Path) -> tuple[str, list[Path]]:
    """A file's name in `sys.modules`, and the folders in which its imports are looked for.

    If the file has relative imports, its package is imported too.
    """
    dots = _deepest_relative_import(path)
    # The root is the folder that holds the file's outermost package.
    root = path.parents[min(dots, len(path.parents) - 1)]
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    folders = [path.resolve().parent, path.parent, root]
    stem = path.stem.replace(".", "_")
    if not dots:  # it runs as a script does, without its package's __init__.py
        name = _free_name(stem, str(path), path.parent)
        _FOLDERS[name] = path.parent
        return name, folders
    package = _imported_package(path.parent, root)
    name = package if path.name == "__init__.py" else f"{package}.{stem}"
    return name, folders


def _deepest_relative_import(path: Path) -> int:
    """The most leading dots in any import of a file."""
    nodes = ast.walk(ast.parse(path.read_bytes(), str(path)))
    return max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)


def _imported_package(folder: Path, root: Path) -> str:
    """Import a folder below `root` as a package, and give its name."""
    top, *inner = folder.relative_to(root).parts
    init = root / top / "__init__.py"
    spec = ModuleSpec(top.replace(".", "_"), None, origin=str(init) if init.exists() else None)
    spec.submodule_search_locations = [str(root / top)]
    return _import_module(".".join([_loaded(spec), *inner])).__name__


def _loaded(found: ModuleSpec) -> str:
    """Import a top-level module from the place where it was found, and give its name."""
    folder = _folder_of(found)
    origin = found.origin
    inside = list(found.submodule_search_locations or ())
    name = _free_name(found.name, origin or inside[0], folder)
    if name not in sys.modules:
        _FOLDERS[name] = folder
        if origin:
            _run(_spec(name, Path(origin), [folder]))
        else:
            _run(_namespace(name, inside))
    return name


def _free_name(name: str, place: str, folder: Path) -> str:
    """The name to give the module at `place`.

    That is `name` itself, unless `name` means a library or another module. Then it is a name inside
    the package that stands for `folder`.
    """
    package = f"opcert_folder_{zlib.crc32(os.fsencode(folder)):08x}"
    if not _is_library(name) and f"{package}.{name}" not in sys.modules:
        meaning = _place_meant_by(name)
        if meaning is None or _resolved(Path(meaning)) == _resolved(Path(place)):
            return name
    if package not in sys.modules:
        _run(_namespace(package, []))
    return f"{package}.{name}"


def _place_meant_by(name: str) -> str | None:
    """The file or folder that a plain import of this name would give, if there is any."""
    if name in sys.modules:
        namespace = vars(sys.modules[name])
        file, folders = namespace.get("__file__"), namespace.get("__path__", ())
    elif spec := find_spec(name):
        file, folders = spec.origin, spec.submodule_search_locations or ()
    else:
        return None
    return file or next(iter(folders), name)


def _spec(name: str, path: Path, folders: Sequence[Path]) -> ModuleSpec:
    """The spec for a file. A Python file gets a `_Loader` that looks in these folders first."""
    loader = _Loader(name, path, folders) if path.suffix == ".py" else None
    spec = spec_from_file_location(name, path, loader=loader)
    assert spec  # as for any file that can be imported
    return spec


def _namespace(name: str, inside: list[str]) -> ModuleSpec:
    """The spec of a package that has no __init__.py, and whose modules are in these folders."""
    spec = ModuleSpec(name, None)
    spec.submodule_search_locations = inside
    return spec


def _run(spec: ModuleSpec, given: Mapping[str, Any] | None = None) -> ModuleType:
    """Create a module, put it into `sys.modules`, and execute it with the `given` globals."""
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
    """The folder that holds a module's file, or a package's own folder."""
    place = next(iter(spec.submodule_search_locations or ()), str(spec.origin))
    return Path(place).parent.resolve()


def _is_library(top: str) -> bool:
    """Whether this top-level name belongs to the standard library or to one of `_FRAMEWORKS`."""
    is_known = top in (*_FRAMEWORKS, *sys.builtin_module_names)
    return is_known or PathFinder.find_spec(top, _STANDARD_LIBRARY) is not None


def _is_users_namespace(folder: Path) -> bool:
    """Whether a folder with no __init__.py should be imported as the user's package.

    It must contain code. As in Python, an installed library of the same name takes priority.
    """
    spec = PathFinder.find_spec(folder.name)
    is_installed = spec and _folder_of(spec).name in ("site-packages", "dist-packages")
    return not is_installed and any(path.suffix in (".py", ".so") for path in folder.rglob("*"))
