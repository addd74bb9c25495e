"""Versions of code, derived from what it imports.

From some functions, names are followed through their modules' imports. Every module that is reached counts
whole, without its comments, docstrings and layout. A library counts by its installed version. What is only
passed in as an argument, as the store is, is not reached.
"""

import ast
import gc
import json
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from korbench_dagster.core.files import SQL_FOLDER, sql_text
from korbench_dagster.core.hashing import fingerprint, sha256_of
from korbench_dagster.core.moved import present_name

_EVERYTHING = "*"
_PARSING = threading.Lock()
_Import = tuple[str, str]  # a module, and a name in it


class CodeVersion(NamedTuple):
    modules: dict[str, str]  # name -> digest; SQL steps are among them
    libraries: dict[str, str]  # distribution -> version

    @property
    def digest(self) -> str:
        return fingerprint(self.modules)


@cache
def code_version(
    *functions: Callable[..., Any],
    classes: tuple[type, ...] = (),
    members: tuple[str, ...] = (),
    modules: tuple[str, ...] = (),
) -> CodeVersion:
    """`classes` are those of the objects that the functions are given.

    Of those, only `members` and the members that some reached code names are followed. That keeps what a
    benchmark imports for scoring out of the version of its prompts.
    """
    walk = _Walk([base for kind in classes for base in kind.__mro__], members, modules)
    for function in functions:
        walk.follow(function.__module__, function.__name__)
    for module in (name for package in modules for name in _modules_in(present_name(package))):
        walk.follow(module, _EVERYTHING)
    return walk.finish()


@cache
def sql_version(name: str) -> str:
    """Of a file in assets_sql/ and the macros that it calls. Its comments count, as they are published."""
    text = sql_text(name)
    macros = [f"macros/{p.stem}" for p in sorted(SQL_FOLDER.glob("macros/*.sql")) if f"{p.stem}(" in text]
    return fingerprint([text, *(sql_version(macro) for macro in macros if macro != name)])


@cache
def installed_version(distribution: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(distribution)
    return None


@dataclass
class _Uses:
    """What a piece of code refers to."""

    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    imports: set[_Import] = field(default_factory=set)
    sql_steps: set[str] = field(default_factory=set)


class _Source:
    """One module: its digest, and what each of its definitions refers to."""

    def __init__(self, name: str, path: Path) -> None:
        self._package = name if path.stem == "__init__" else name.rpartition(".")[0]
        self._tokens: list[object] = []
        self.on_import = _Uses()
        self.definitions: dict[str, _Uses] = defaultdict(_Uses)
        self.members: dict[str, dict[str, _Uses]] = defaultdict(lambda: defaultdict(_Uses))  # by class
        try:
            statements = _parse(path.read_bytes())
        except (SyntaxError, ValueError):  # compiled code
            self.digest = sha256_of(path)
            return
        for statement in statements:
            self._declare(statement)
        self.digest = fingerprint(repr(self._tokens))
        self._tokens.clear()

    def _declare(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._read(node, _Uses())
            for name, source in self._imports_of(node):
                (self.on_import if name == _EVERYTHING else self.definitions[name]).imports.add(source)
        elif isinstance(node, ast.ClassDef):
            self._tokens += ["class", node.name]
            self._read([node.bases, node.keywords, node.decorator_list], self.definitions[node.name])
            for member in node.body:
                self._read(member, self.members[node.name][_name_bound_by(member) or "__body__"])
            self._tokens.append("end")
        elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            self._read(node.orelse, self.on_import)
        else:
            bound = _name_bound_by(node)
            self._read(node, self.definitions[bound] if bound else self.on_import)
        # A decorator of the module's own may put the definition in a table, from which it is called.
        for decorator in getattr(node, "decorator_list", ()):
            used = self.definitions.get(ast.unparse(decorator).partition("(")[0].partition(".")[0])
            if used is not None and all(
                module.partition(".")[0] not in sys.stdlib_module_names for module, _ in used.imports
            ):
                self.on_import.names.add(getattr(node, "name", ""))

    def _read(self, node: Any, uses: _Uses) -> None:
        if isinstance(node, list):
            for part in node:
                self._read(part, uses)
            return
        if not isinstance(node, ast.AST):
            self._tokens.append(node)
            return
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            return  # a docstring
        self._note(node, uses)
        self._tokens.append(type(node).__name__)
        for name, value in ast.iter_fields(node):
            # Empty fields are left out, since each Python release adds some.
            if value is not None and value != [] and name != "ctx":
                self._tokens.append(name)
                self._read(value, _Uses() if name in ("annotation", "returns") else uses)
        self._tokens.append("end")

    def _note(self, node: ast.AST, uses: _Uses) -> None:
        if isinstance(node, ast.Name):
            uses.names.add(node.id)
        elif isinstance(node, ast.Attribute):
            uses.attributes.add(node.attr)
        elif isinstance(node, ast.Constant):
            if isinstance(node.value, str) and node.value.startswith("steps/"):
                uses.sql_steps.add(node.value)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            uses.imports.update(source for _, source in self._imports_of(node))
        elif isinstance(node, ast.Call):
            match node:
                case ast.Call(ast.Name("getattr" | "hasattr"), [_, ast.Constant(str(name)), *_]):
                    uses.attributes.add(name)
                case ast.Call(ast.Name("getattr"), [ast.Name("self"), *_]) if not self._package.startswith(
                    "korbench_dagster"
                ):
                    uses.attributes.add(_EVERYTHING)

    def _imports_of(self, node: ast.Import | ast.ImportFrom) -> list[tuple[str, _Import]]:
        if isinstance(node, ast.Import):
            return [(a.asname or a.name.partition(".")[0], (a.name, _EVERYTHING)) for a in node.names]
        module = resolve_name("." * node.level + (node.module or ""), self._package)
        return [(alias.asname or alias.name, (module, alias.name)) for alias in node.names]


class _Walk:
    def __init__(self, classes: list[type], members: Iterable[str], own: Iterable[str]) -> None:
        self._classes = {(kind.__module__, kind.__name__) for kind in classes}
        self._own = {"korbench_dagster", *(name.partition(".")[0] for name in (*own, *dict(self._classes)))}
        self._seen: set[_Import] = set()
        self._attributes = set(members)
        self._waiting: list[tuple[str, str, _Uses]] = []  # members that nothing has named yet
        self._found = CodeVersion({}, {})
        for module, name in self._classes:
            self.follow(module, name)

    def follow(self, module: str, name: str) -> None:
        module, top = present_name(module), module.partition(".")[0]
        if (module, name) in self._seen or top in sys.stdlib_module_names:
            return
        self._seen.add((module, name))
        if library := self._library_of(top):
            self._found.libraries[library] = str(installed_version(library))
            return
        if (source := _source_of(module)) is None:
            return
        if name not in source.definitions and name != _EVERYTHING and _source_of(f"{module}.{name}"):
            self.follow(f"{module}.{name}", _EVERYTHING)
            return
        if module not in self._found.modules:
            self._found.modules[module] = source.digest
            self._use(module, source.on_import)
        if name == _EVERYTHING:
            self._use(module, _Uses(names=set(source.definitions)))
        elif name in source.definitions:
            self._use(module, source.definitions[name])
            for member, uses in source.members.get(name, {}).items():
                if (module, name) in self._classes and not member.startswith("__"):
                    self._waiting.append((module, member, uses))
                else:
                    self._use(module, uses)
        elif (module, name) in self._classes:  # It is defined inside something else.
            self.follow(module, _EVERYTHING)

    def finish(self) -> CodeVersion:
        while named := [entry for entry in self._waiting if {entry[1], _EVERYTHING} & self._attributes]:
            self._waiting = [entry for entry in self._waiting if not any(entry is other for other in named)]
            for module, _, uses in named:
                self._attributes |= uses.names  # In a class's body, one member names another plainly.
                self._use(module, uses)
        return CodeVersion(*(dict(sorted(part.items())) for part in self._found))

    def _use(self, module: str, uses: _Uses) -> None:
        self._attributes |= uses.attributes
        for step in uses.sql_steps:
            if (SQL_FOLDER / f"{step}.sql").is_file():
                self._found.modules[f"{step}.sql"] = sql_version(step)
        source = _source_of(module)
        for name in uses.names & (source.definitions.keys() if source else set()):
            self.follow(module, name)
        for imported in uses.imports:
            self.follow(*imported)

    def _library_of(self, top: str) -> str | None:
        """None for korbench and a plug-in's own modules, which change without a new version."""
        library = None if top in self._own else _distribution_of(top)
        plug_ins = self._own - {"korbench_dagster", *sys.stdlib_module_names}
        return None if library and library in map(_distribution_of, plug_ins) else library


def _parse(source: bytes) -> list[ast.stmt]:
    """Python 3.11 raises SystemError if another thread parses meanwhile, which a collection would let it."""
    with _PARSING:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(source).body
        finally:
            if was_collecting:
                gc.enable()


def _name_bound_by(node: ast.stmt) -> str | None:
    match node:
        case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return None


@cache
def _source_of(module: str) -> _Source | None:
    path = _path_of(module)
    return _Source(module, path) if path and path.is_file() else None


@cache
def _path_of(module: str) -> Path | None:
    """Found without an import, since a module may be heavy or need what is not installed."""
    parent, _, name = module.rpartition(".")
    if file := getattr(sys.modules.get(module), "__file__", None):
        return Path(file)
    with suppress(ImportError, ValueError):
        above = _path_of(parent) if parent else None
        if parent and (above is None or above.stem != "__init__"):
            return None
        spec = PathFinder.find_spec(name, [str(above.parent)]) if above else find_spec(module)
        if spec and spec.origin:
            return Path(spec.origin)
        if spec and spec.submodule_search_locations:  # a package with no code of its own
            return Path(next(iter(spec.submodule_search_locations)), "__init__.py")
    return None


def _modules_in(package: str) -> list[str]:
    path = _path_of(package)
    if path is None:
        raise ModuleNotFoundError(f"{package} has no source file to fingerprint")
    files = path.parent.rglob("*.py") if path.stem == "__init__" else ()
    inner = (".".join(file.relative_to(path.parent).with_suffix("").parts) for file in files)
    return [package, *(f"{package}.{name}".removesuffix(".__init__") for name in inner)]


@cache
def _distribution_of(top: str) -> str | None:
    """None too for an editable install, whose code changes under one version."""
    name = top if installed_version(top) else _distributions_by_package().get(top)
    origin = metadata.distribution(name).read_text("direct_url.json") if name else None
    return None if origin and json.loads(origin).get("dir_info", {}).get("editable") else name


@cache
def _distributions_by_package() -> dict[str, str]:
    """`metadata.packages_distributions` would read every package's list of files, which takes a second."""
    named = (((found.read_text("top_level.txt") or "").split(), found) for found in metadata.distributions())
    return {
        top: Path(str(getattr(found, "_path", ""))).name.partition("-")[0]
        for tops, found in named
        for top in tops
    }
