"""Names for networks, losses, sources, protocols and crop templates, so that anyone's can stand beside facejax's own.

A plugin is a Python file or module that registers some. Commands take it as `--plugin`, and an installed package names
it under the entry point group `facejax.plugins`. Stored files hold only the names, so opening one imports nothing.
"""

import os
import sys
import traceback
from collections.abc import Callable
from functools import cache
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Any

from facejax.errors import FacejaxError

ENTRY_POINTS = "facejax.plugins"


class Registry[T]:
    """Things of one kind, by name."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T) -> T:
        """Register `entry`. A name may be registered again only for the same definition, as a notebook does."""
        if not isinstance(name, str) or not name:
            raise FacejaxError(f'a {self._kind} needs a name, as in register_{self._kind.split()[-1]}("my_name")')
        if name in self._entries and _definition(self._entries[name]) != _definition(entry):
            raise FacejaxError(f"there is already a {self._kind} called {name!r}; choose another name")
        self._entries[name] = entry
        return entry

    def register(self, name: str) -> Callable[[T], T]:
        """`add`, as a decorator."""
        if not isinstance(name, str):
            self.add(name, name)  # It was used without a name, which `add` explains.
        return lambda entry: self.add(name, entry)

    def names(self) -> list[str]:
        """Those registered so far."""
        return sorted(self._entries)

    def __contains__(self, name: str) -> bool:
        if name not in self._entries:
            _load_installed_plugins()
        return name in self._entries

    def __getitem__(self, name: str) -> T:
        if name not in self:
            raise FacejaxError(
                f"no {self._kind} called {name!r} is registered, only {', '.join(self.names())}. Give the "
                "file or module that registers it as --plugin, or import that first"
            )
        return self._entries[name]


def _definition(entry: Any) -> Any:
    """The same for a class or function whose file is run as a script and then imported as a plugin."""
    if not hasattr(entry, "__qualname__"):
        return entry
    return entry.__qualname__, entry.__module__.startswith("facejax.")


def load_plugin(plugin: str | os.PathLike[str]) -> None:
    """Import a plugin, so that what it registers can be used.

    Args:
        plugin: The path of a `.py` file, or a module's name. A file may import the files beside it.
    """
    text = os.fspath(plugin)
    try:
        if text.endswith(".py"):
            _import_file(Path(text).expanduser().resolve(strict=True))
        else:
            _search_last(Path.cwd())
            import_module(text)
    except FacejaxError:
        raise
    except Exception as error:  # A plugin is anyone's code, and may raise anything.
        raise FacejaxError(f"the plugin {text} failed: {_summary(error)}") from error


def _import_file(path: Path) -> None:
    name = f"facejax_plugin_{path.stem}"  # Its own name might be that of another module.
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return
    specification = util.spec_from_file_location(name, path)
    assert specification and specification.loader
    _search_last(path.parent)
    sys.modules[name] = util.module_from_spec(specification)
    try:
        specification.loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise


def _search_last(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


@cache
def _load_installed_plugins() -> None:
    """Only when a name is missing, so that other work does not wait for them."""
    for entry_point in metadata.entry_points(group=ENTRY_POINTS):
        try:
            entry_point.load()
        except Exception as error:
            raise FacejaxError(f"the installed plugin {entry_point.name} failed: {_summary(error)}") from error


def _summary(error: Exception) -> str:
    """The error, and the line of the plugin that it came from."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if frame.name == "<module>" and frame.filename.endswith(".py")]
    place = f" ({theirs[0].filename}, line {theirs[0].lineno})" if theirs else ""
    return f"{type(error).__name__}: {error}{place}"
