"""Finding and seeding the random generators that the user's code holds, as in `rng = default_rng(1)` atop a script.

Every process gets its own copy of such a generator, so all would draw the same numbers. Seeded anew for each call,
as the global ones are, it gives runs that differ from each other and can be made again.
"""

import gc
import hashlib
import random
import sys
from collections.abc import Iterable, Sequence
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from demsweep.randomness import Hashed
from demsweep.usercode.locality import global_names, is_local

GLOBAL_GENERATORS = (np.random.mtrand._rand, random._inst)
DRAWING_METHODS = [
    name for name in dir(np.random.Generator) if name[0] != "_" and name not in ("bit_generator", "spawn")
]

_ATOMS = {int, float, complex, bool, str, bytes, type(None), np.ndarray, CodeType, FrameType}
# A fitted model or a table may hold millions of objects. A generator that is missed is still noticed, by the trial.
_MOST_OBJECTS = 100_000


class HeldGenerator(NamedTuple):
    generator: np.random.BitGenerator | np.random.RandomState | random.Random
    own_seed: str
    """So that two scripts which differ in their seed differ in their runs."""


def held_generators(*values: Any, into_code: bool = True) -> list[HeldGenerator]:
    """Those that these functions name, or these objects hold, in an order that is the same in every process.

    Without `into_code`, functions and classes are passed over: a copy of an object shares those with the original.
    """
    found, waiting, seen = [], list(values), {id(each): each for each in GLOBAL_GENERATORS}
    for value in waiting:  # which grows meanwhile, so the nearest come first
        if type(value) in _ATOMS or id(value) in seen:
            continue
        seen[id(value)] = value
        if is_generator(value):
            found.append(HeldGenerator(value, own_seed(value)))
        elif len(waiting) < _MOST_OBJECTS and (into_code or not isinstance(value, FunctionType | ModuleType | type)):
            waiting += [part for part in _parts(value) if type(part) not in _ATOMS]
    return found


def is_generator(value: Any) -> bool:
    """A `Generator` is not one here: its state lies in its `BitGenerator`."""
    kind = type(value)
    if kind is np.random.RandomState:
        return type(value._bit_generator) is np.random.MT19937
    return kind is random.Random or issubclass(kind, np.random.BitGenerator)


def own_seed(generator: Any) -> str:
    """Empty where it is unknown, or came from the operating system and so differs each time that the script starts."""
    sequence = getattr(generator, "seed_seq", None)
    if not isinstance(sequence, np.random.SeedSequence):
        return ""
    entropy = np.array(sequence.entropy, object).tolist()
    is_fresh = isinstance(entropy, int) and entropy >= 2**96
    return f"{None if is_fresh else entropy} {sequence.spawn_key}"


def seed_held(generators: Sequence[HeldGenerator], key: object) -> None:
    """Each gets a stream of its own, which depends on the key's text."""
    for position, (generator, its_seed) in enumerate(generators):
        digest = hashlib.sha256(f"{key} {position} {its_seed}".encode()).digest()
        if isinstance(generator, np.random.BitGenerator):
            generator.state = type(generator)(Hashed(digest)).state
        elif isinstance(generator, np.random.RandomState):
            generator.seed(np.frombuffer(digest, "<u4"))
        else:
            generator.seed(digest)


def next_number(generator: np.random.BitGenerator | np.random.RandomState | random.Random) -> float:
    return float(generator.random_raw() if isinstance(generator, np.random.BitGenerator) else generator.random())


def _parts(value: Any) -> Iterable[Any]:
    """Installed modules, their classes and the globals of their functions are not the user's, and are left alone."""
    kind = type(value)
    if kind is FunctionType:
        names = global_names(value.__code__) if is_users(value.__module__) else ()
        named = [value.__globals__.get(name) for name in names]
        return [*named, value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
    if issubclass(kind, ModuleType):
        members = vars(value).items() if is_users(vars(value).get("__name__")) else ()
        return [member for name, member in members if not name.startswith("__")]
    if issubclass(kind, type):
        return [*vars(value).values(), *value.__bases__] if is_users(value.__module__) else []
    if kind in (set, frozenset):  # whose order differs between processes
        return []
    if hasattr(kind, "cache_info"):  # what it has cached differs between processes
        return [getattr(value, "__wrapped__", None)]
    return gc.get_referents(value)


def is_users(module_name: str | None) -> bool:
    """What came pickled by value may be of a module that this process does not have."""
    module = sys.modules.get(module_name or "")
    return module is None or module_name == "__main__" or is_local(module.__name__, vars(module).get("__file__"))
