import functools

import numpy as np
import pytest

from demsweep.usercode.collect import collect
from demsweep.usercode.fingerprint import changed_parts

SOURCE = """
import settings
LIMIT = 1
UNUSED = 2
TABLE = {}
TABLE["a"] = 3

def register(function):
    TABLE[function.__name__] = function

@register
def plugin():
    return 4

def helper(z):
    '''Helps.'''
    return z * 5

def unrelated():
    import elsewhere
    return 6

def decide(z):
    from late import SEVEN
    return helper(z) > LIMIT + settings.EIGHT + SEVEN, TABLE

if __name__ == "__main__":
    print(9)
"""
FILES = {"mine.py": SOURCE, "late.py": "SEVEN = 7", "settings.py": "from deep import EIGHT", "deep.py": "EIGHT = 8"}
FILES["elsewhere.py"] = "TEN = 'ten'"


def bundle(folder, old="", new=""):
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text.replace(old, new))
    return collect(["mine.py:decide"], [], {}, folder)


@pytest.mark.parametrize(
    ("old", "changed"),
    [
        *((digit, ["its source"]) for digit in "1345"),
        ("7", ["the module late"]),
        ("8", ["the module deep"]),
        *((old, []) for old in ("2", "6", "9", "Helps", "ten")),
    ],
)
def test_only_what_the_function_can_reach_counts(tmp_path, old, changed):
    assert changed_parts(bundle(tmp_path / "old"), bundle(tmp_path / "new", old, "0")) == changed


def digest(value, tmp_path):
    return collect([], [], {"<python> call": value}, tmp_path).objects_digest


def made(source):
    namespace = {"__name__": "__main__", "np": np, "functools": functools}
    exec(source, namespace)
    return namespace["it"]


@pytest.mark.parametrize(
    "source",
    [
        "it = lambda z: z > 1",
        "cut = 1\ndef it(z): return [x > cut for x in z]",
        "def it(z, cut=1): return z > cut",
        "def inner(z): return z > 1\nit = lambda z: inner(z)",
        "def deep(n): return deep(n - 2) if n else 1\nit = lambda z: deep(z)",
        "it = functools.partial(np.greater, np.array([1]))",
        "class It:\n  def __init__(self): self.cut = 2\n  def __call__(self, z): return z > 1\nit = It()",
        "class It:\n  def __call__(self, z): return z > self.cut\nit = It()\nit.cut = {'a': [1]}",
    ],
)
def test_an_object_is_known_by_its_code_and_values(tmp_path, source):
    original = digest(made(source), tmp_path)
    assert digest(made(f"\n\n# moved down\n{source}"), tmp_path) == original
    assert digest(made(source.replace("1", "3")), tmp_path) != original
