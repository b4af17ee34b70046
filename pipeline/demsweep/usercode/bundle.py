"""All that one decider or simulator needs of the user's files."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os.path import basename


@dataclass(frozen=True)
class Module:
    source: str
    file: str
    """Where it was found. The code sees this as `__file__`."""


@dataclass(frozen=True, eq=False)
class Bundle:
    targets: dict[str, list[str]] = field(default_factory=dict)
    """From the text in the spec to a module and an attribute."""
    modules: dict[str, Module] = field(default_factory=dict)
    roots: list[str] = field(default_factory=list)
    """The folders in which local modules were sought."""
    strays: list[str] = field(default_factory=list)
    """Modules that no import statement led to, but which the code was seen to load."""
    files: dict[str, str] = field(default_factory=dict)
    """In base 64."""
    objects: str | None = None
    """A pickled table of Python objects, in base 64."""
    objects_digest: str | None = None
    python: str | None = None
    """The version that pickled them."""
    buffers: list[str] = field(default_factory=list)
    """The digests of the large arrays among the objects, in the pickle's order. Each is a file that bundles share."""
    buffer_data: Mapping[str, bytes] = field(default_factory=dict)
    """By digest. It is no part of the encoded bundle."""

    @cached_property
    def encoded(self) -> bytes:
        fields = asdict(replace(self, buffer_data={}))
        del fields["buffer_data"]
        if not self.buffers:
            del fields["buffers"]  # so that a stored bundle without any keeps its digest
        return json.dumps(fields, sort_keys=True).encode()

    @classmethod
    def decode(cls, data: bytes, read: Callable[[str], bytes]) -> "Bundle":
        """`read` gives the file that has a digest."""
        fields = json.loads(data)
        modules = {name: Module(**module) for name, module in fields["modules"].items()}
        return cls(**fields | {"modules": modules}, buffer_data={key: read(key) for key in fields.get("buffers", ())})

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.encoded).hexdigest()

    @cached_property
    def contents_digest(self) -> str:
        """The same wherever the files lie, so that two people can tell whether they ran the same code."""
        sources = {name: module.source for name, module in self.modules.items()}
        files = sorted((basename(name), data) for name, data in self.files.items())
        contents = [sorted(self.targets.values()), sources, files, self.objects_digest]
        return hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()

    @cached_property
    def environment(self) -> str:
        """Bundles that agree on this can share a process."""
        return repr((self.modules, self.roots if self.modules else []))
