"""Compiles each kernel once, and keeps its machine code in a file for later processes.

A *kernel* is a function of `distances/kernels/`, written in the subset of Python that `translate.py` turns into LLVM.
It is compiled separately for each combination of its arguments' *kinds*, which are their types, such as "int" or an
array of "float64" (see `arguments.py`).

A file's name has a hash of everything that its code depends on. It holds a checksum, and is written under another name
and then renamed, so processes that start together cannot harm each other. Where no folder is writable, each process
compiles for itself.
"""

import ctypes
import hashlib
import os
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from demsweep.distances.compiler.arguments import Kinds, kinds_and_values, kinds_as_text, parameter_kinds

_HERE = Path(__file__).parent
ENTRY = "demsweep_kernel"
"""The name of the one C function in each compiled file."""
_lock = threading.Lock()
_C_TYPES: dict[str, Any] = {"int": ctypes.c_int64, "float": ctypes.c_double}
_loaded: dict[tuple[Any, ...], tuple[Any, Callable[..., None]]] = {}
"""By (function, kinds): the LLVM engine that owns the machine code, and the ctypes function that calls it."""


def call(function: Callable[..., None], *arguments: Any) -> None:
    """Run a function of `kernels/` as machine code. The GIL is released meanwhile.

    An argument is an int, a float, a contiguous array, a named tuple of these, or a `Constant`, whose value is built
    into the code. Nothing is returned: a kernel writes its results into the arrays that it is given.
    """
    kinds, values = kinds_and_values(arguments)
    key = function, kinds
    loaded = _loaded.get(key)
    if loaded is None:
        with _lock:
            if key not in _loaded:  # another thread may have compiled it meanwhile
                _loaded[key] = link(_machine_code(function, kinds), kinds)
            loaded = _loaded[key]
    _engine, compiled = loaded
    compiled(*values)


def _machine_code(function: Callable[..., None], kinds: Kinds) -> bytes:
    """The function's object code, from a cached file if one is intact. A file is a SHA-256 digest and then the code."""
    variant = hashlib.sha256(f"{function.__module__} {kinds_as_text(kinds)} {_fingerprint()}".encode()).hexdigest()[:20]
    filename = f"{function.__name__}-{variant}.kernel"
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / filename).read_bytes()
            checksum, code = stored[:32], stored[32:]
            if hashlib.sha256(code).digest() == checksum:
                return code
    code = compile_for(host_target(), function, kinds)
    for folder in _folders():
        draft = folder / f"{uuid.uuid4().hex}.partial"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(folder / filename)
            break
        except OSError:
            with suppress(OSError):
                draft.unlink()
    return code


def _folders() -> list[Path]:
    """The folders for cached files, in the order in which they are tried."""
    if chosen := os.environ.get("DEMSWEEP_CACHE_DIR"):
        return [Path(chosen)]
    folders = [_HERE / "__pycache__"]
    with suppress(RuntimeError):  # an account without a home
        folders.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "demsweep")
    return folders


@cache
def _processor() -> tuple[str, str]:
    """This processor's name and features, in LLVM's terms."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list the features on every platform
        return llvm.get_host_cpu_name(), ""


@cache
def _fingerprint() -> str:
    """A digest of all that machine code depends on: llvmlite, the processor, and the compiler's and kernels' source."""
    digest = hashlib.sha256(repr((llvmlite.__version__, llvm.get_process_triple(), _processor())).encode())
    for source in sorted([*_HERE.glob("*.py"), *_HERE.parent.glob("kernels/*.py")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def host_target() -> Any:
    """LLVM's target machine for this processor."""
    cpu, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    # The relocation model says how the code refers to addresses. The choices are numba's for LLVM's JIT: fixed
    # ("static") addresses on x86, and position-independent code ("pic") on PowerPC.
    if target.name.startswith("x86"):
        relocation = "static"
    elif target.name.startswith("ppc"):
        relocation = "pic"
    else:
        relocation = "default"
    return target.create_target_machine(cpu=cpu, features=features, opt=2, reloc=relocation, jit=True)


def compile_for(target: Any, function: Callable[..., None], kinds: Kinds) -> bytes:
    """An object file for this target machine, with the one C function `ENTRY`."""
    from demsweep.distances.compiler.translate import translate

    module = llvm.parse_assembly(translate(function, ENTRY, kinds))
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    # The kernels are vectorised and unrolled by hand. More of either would only lengthen the compile.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(target, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(target.emit_object(module))


def link(code: bytes, kinds: Kinds) -> tuple[Any, Callable[..., None]]:
    """Load object code. Returns the engine, which must be kept alive, and the C function."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host_target())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *(_C_TYPES.get(kind, ctypes.c_void_p) for kind in parameter_kinds(kinds)))
    return engine, signature(engine.get_function_address(ENTRY))
