"""Bringing a bundle to life. Its stored sources are imported in place of whatever is on disk."""

import importlib
import linecache
import pickle
import random
import sys
import tempfile
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import reduce
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from demsweep.errors import InputError, suggest
from demsweep.spec.values import Record, StoredFile
from demsweep.usercode.bundle import Bundle


class Code:
    def __init__(self, bundle: Bundle, sign_of_life: Callable[[], None] = lambda: None) -> None:
        self.bundle, self.sign_of_life = bundle, sign_of_life
        sys.meta_path.insert(0, _Finder(bundle))
        sys.path.extend(root for root in bundle.roots if root not in sys.path)
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._values: dict[str, Any] = {}
        if bundle.objects is not None:
            if bundle.python != "{}.{}".format(*sys.version_info):
                raise InputError(f"it was pickled by Python {bundle.python}. Use that version, or give it again.")
            self._values = pickle.loads(b64decode(bundle.objects))
        for text, (name, attribute) in bundle.targets.items():
            module = importlib.import_module(name)
            if not hasattr(module, first := attribute.partition(".")[0]):
                public = [key for key, it in vars(module).items() if callable(it) and not key.startswith("_")]
                raise InputError(f"{text.rpartition(':')[0]} has no {first!r}. {suggest(first, public)}")
            self._values[text] = reduce(getattr, attribute.split("."), module)

    def __getitem__(self, target: str) -> Any:
        return self._values[target]

    def plain(self, value: Any) -> Any:
        """A parameter as the user's code expects it. Lists and tables are fresh, so that it may alter them."""
        if isinstance(value, Record):
            return {key: self.plain(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return [self.plain(item) for item in value]
        if isinstance(value, StoredFile):
            if value.name not in self._values:
                self._values[value.name] = self._copy(value.name)
            return self._values[value.name]
        return value

    def close(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()

    def _copy(self, name: str) -> str:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="demsweep-")
        path = Path(tempfile.mkdtemp(dir=self._folder.name), Path(name).name)
        path.write_bytes(b64decode(self.bundle.files[name]))
        return str(path)


@contextmanager
def loaded_here(bundle: Bundle) -> Iterator[Code]:
    """Load a bundle for a while, and leave the caller's own modules and generators as they were."""
    finders, path, states = list(sys.meta_path), list(sys.path), (random.getstate(), np.random.get_state())
    hidden = {name: sys.modules.pop(name) for name in bundle.modules if name in sys.modules}
    try:
        with closing(Code(bundle)) as code:
            yield code
    finally:
        for name in bundle.modules:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)
        sys.meta_path[:] = [it for it in sys.meta_path if it in finders or not isinstance(it, _Finder)]
        sys.path[:] = path
        random.setstate(states[0])
        np.random.set_state(states[1])


class _Finder(MetaPathFinder, Loader):
    def __init__(self, bundle: Bundle) -> None:
        self._modules = bundle.modules

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if module := self._modules.get(name):
            spec = ModuleSpec(name, self, origin=module.file)
            spec.has_location = True
            if module.file.endswith("__init__.py"):
                spec.submodule_search_locations = [str(Path(module.file).parent)]
            return spec
        if any(other.startswith(f"{name}.") for other in self._modules):  # a folder without __init__.py
            return ModuleSpec(name, None, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        stored = self._modules[module.__name__]
        # Tracebacks and debuggers should show the lines that ran, even if the file has changed or gone.
        linecache.cache[stored.file] = (len(stored.source), None, stored.source.splitlines(keepends=True), stored.file)
        exec(compile(stored.source, stored.file, "exec"), vars(module))
