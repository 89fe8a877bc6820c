"""The quick way to compile, and the only module that touches Numba's private parts.

`numba_plain.py` has the same names, and takes this one's place if it cannot be imported or fails its test.
Both leave alone whatever Numba shares with the host's own code: its settings, events, pipelines and caches.
"""

import copy
import ctypes
import inspect
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from types import BuiltinFunctionType, CodeType, ModuleType, SimpleNamespace
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import caching, codegen, compiler, serialize, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import make_concrete_template
from numba.extending import lower_builtin

from plainnet.support.compiling import tell_of_compiling
from plainnet.support.errors import ensure
from plainnet.support.kernel_cache import cache_folder

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# Those of Numba's settings, which a user may change, that change the machine code.
_SETTINGS = (
    "OPT",
    "LOOP_VECTORIZE",
    "SLP_VECTORIZE",
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "DEBUG_NRT",
    "USING_SVML",
)


def processor() -> tuple[str, str, str]:
    """What Numba compiles for: LLVM's triple, the processor's name, and its features as "+avx2,-amx"."""
    return cpu_target.target_context.codegen().magic_tuple()


def _environment() -> str:
    """All that machine code depends on, beside its own source."""
    settings = [getattr(numba.config, name, None) for name in _SETTINGS]
    return repr((sys.version, numba.__version__, llvmlite.__version__, np.__version__, processor(), settings))


# Compiling


class _PartLibrary(codegen.JITCodeLibrary):
    """A part's code. It counts no references, so it is spared the round of passes that prunes the counts."""

    def _optimize_final_module(self) -> None:
        passes = self._codegen._module_pass_manager()
        manager, *builder = passes if isinstance(passes, tuple) else (passes,)  # alone in Numba 0.61
        manager.run(self._final_module, *builder)


class _EntryLibrary(_PartLibrary):
    """The code of a part that mostly calls others, and gains nothing by a first round on each function."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _HelperLibrary(_EntryLibrary):
    """A helper's code, left as it is until a kernel links it in.

    Numba would optimise each helper and make machine code of it, and then do both again in every caller.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return _WithoutEnvironment(self._codegen)


class _WithoutEnvironment:
    """There is no machine code in which to note a helper's Python objects, and it has none."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def set_env(self, *_: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


# Numba shares its small built-in functions among all callers, and the host's need theirs to count references.
_UNCOUNTED_BUILTINS: dict[Any, Any] = {}


_ARITHMETIC: dict[Any, Any] = {}  # the signature of each operator, by the types of its operands


def _remembering_arithmetic(typing: Any) -> Any:
    """A copy of Numba's typing context. That one would search all its templates for every `+` it meets."""

    def resolve(function: Any, arguments: Any, keywords: Any) -> Any:
        is_operator = isinstance(getattr(function, "typing_key", None), BuiltinFunctionType) and not keywords
        if not (is_operator and all(isinstance(each, types.Number | types.Boolean) for each in arguments)):
            return typing.resolve_function_type(function, arguments, keywords)
        if _ARITHMETIC.get(key := (function, *arguments)) is None:
            _ARITHMETIC[key] = typing.resolve_function_type(function, arguments, keywords)
        return _ARITHMETIC[key]

    own = copy.copy(typing)
    own.resolve_function_type = resolve
    return own


class _PartCompiler(compiler.Compiler):
    library_class: type = _PartLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        context = self.state.targetctx = self.state.targetctx.subtarget(
            cached_internal_func=_UNCOUNTED_BUILTINS
        )
        self.state.typingctx = _remembering_arithmetic(self.state.typingctx)
        self.state.library = self.library_class(context.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        """Numba's own, less two slow passes that serve only array expressions and inner functions."""
        (pipeline,) = super().define_pipelines()
        needless = {typed_passes.NopythonRewrites}
        if not any(isinstance(each, CodeType) for each in self.state.func_id.code.co_consts):
            needless.add(untyped_passes.InlineClosureLikes)
        pipeline.passes = [each for each in pipeline.passes if each[0] not in needless]
        pipeline.finalize()
        return [pipeline]


class _EntryCompiler(_PartCompiler):
    library_class = _EntryLibrary


class _HelperCompiler(_PartCompiler):
    library_class = _HelperLibrary


def helper(function: Callable[..., Any], always_inline: bool) -> Any:
    options = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True, "forceinline": always_inline}
    return numba.njit(**options, pipeline_class=_HelperCompiler)(function)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    dispatcher._cache = _Cache(function, options)
    return dispatcher


class PartCode:
    """A part's machine code. Compiled code calls it through the slot that is known to LLVM as `name`."""

    def __init__(self, name: str, function: Callable[..., Any], signature: Any, for_python: bool) -> None:
        self._name, self._signature = name, signature
        pipeline = _EntryCompiler if for_python else _PartCompiler
        self.dispatcher = kernel(
            function, _nrt=False, no_cpython_wrapper=not for_python, pipeline_class=pipeline
        )
        self.numba_type = types.Function(make_concrete_template(name, self, [signature]))
        lower_builtin(self, *signature.args)(self._emit_call)

    def _emit_call(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, name, result, kinds = context.call_conv, self._name, signature.return_type, signature.args
        pointer = convention.get_function_type(result, kinds).as_pointer()
        slot = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, pointer, name)
        function = builder.load(slot)
        with builder.if_then(builder.icmp_unsigned("==", function, pointer(None)), likely=False):
            convention.return_user_exc(builder, RuntimeError, (f"{name} was not prepared.",))
        status, value = convention.call_function(builder, function, result, kinds, arguments)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return value

    def address(self, may_compile: bool) -> int | None:
        """What its slot must hold, from the cache or else by compiling it."""
        with global_compiler_lock:
            if not (may_compile or load_cached(self.dispatcher, self._signature)):
                return None
            self.dispatcher.compile(self._signature)
            code = self.dispatcher.overloads[self._signature.args]
            return code.library.get_pointer_to_function(code.fndesc.llvm_func_name)

    def can_be_kept(self) -> bool:
        folder = self.dispatcher._cache.folder
        return folder is not None and folder.can_write()


# The cache


def load_cached(dispatcher: Any, signature: Any) -> bool:
    context = dispatcher.targetctx
    with global_compiler_lock:
        if signature.args not in dispatcher.overloads and (
            code := dispatcher._cache.read(signature, context)
        ):
            context.insert_user_function(code.entry_point, code.fndesc, [code.library])
            dispatcher.add_overload(code)
        return signature.args in dispatcher.overloads


class _Cache(caching.NullCache):
    """What a dispatcher asks for before it compiles, and tells after."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        source = Path(inspect.getfile(function))
        # No key could tell apart everything that a function may enclose.
        self.folder: Any = None if function.__closure__ else cache_folder(source.parent)
        self._function, self._options = function, options
        self._name = f"{source.stem}.{function.__name__.strip('<>')}"

    def _key(self, signature: Any) -> str:
        arguments = list(map(str, getattr(signature, "args", signature)))
        frozen = _frozen_values(self._function, set())
        return repr((_environment(), self._function.__module__, self._options, arguments, frozen))

    def load_overload(self, signature: Any, context: Any) -> Any:
        code = self.read(signature, context)
        if code is None and self._function.__module__ != __name__:  # the self-test is over in a moment
            tell_of_compiling()
        return code

    def read(self, signature: Any, context: Any) -> Any:
        content = self.folder and self.folder.read(self._name, self._key(signature))
        if not content:
            return None
        rtsys.initialize(context)  # Numba's own cache would also import all that only compiling needs
        try:
            stored = pickle.loads(content)
        except Exception:  # a class that it names has moved, and unpickling can raise anything
            return None
        return compiler.CompileResult._rebuild(context, *stored)

    def save_overload(self, signature: Any, code: Any) -> None:
        if self.folder and not code.library.has_dynamic_globals:  # which are addresses in this process
            self.folder.write(self._name, self._key(signature), serialize.dumps(code._reduce()))


def _frozen_values(function: Any, seen: set[Any]) -> list[Any]:
    """The global and enclosed values that a function and its callees read, which Numba compiles into them."""
    seen.add(function)
    names = _names_in(function.__code__)
    values = [function.__globals__.get(name) for name in names]
    for module in [each for each in values if isinstance(each, ModuleType)]:
        if module.__name__.partition(".")[0] == function.__module__.partition(".")[0]:
            values += map(vars(module).get, names)
    values += [cell.cell_contents for cell in function.__closure__ or ()]

    found: list[Any] = [function.__qualname__, function.__code__.co_firstlineno]
    while values:
        value = values.pop()
        if isinstance(value, int | float | str | np.generic | np.dtype | types.Type):
            found.append(str(value))
        elif isinstance(value, np.ndarray):
            found.append((value.dtype.str, value.shape, value.tobytes()))
        elif isinstance(value, tuple):
            values += [len(value), *value]
        elif numba.extending.is_jitted(value) and value.py_func not in seen:
            found += _frozen_values(value.py_func, seen)
    return found


def _names_in(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each)]
    return [*code.co_names, *inner]


# The self-test


def check() -> None:
    """Raise unless all this works with the installed Numba. A pass is noted in the cache, to spare others."""
    folder, key = cache_folder(Path(__file__).parent), _environment()
    if not (folder and folder.read("self-test", key)):
        _self_test()
        if folder:
            folder.write("self-test", key, b"passed")


_TEST_SLOT = ctypes.c_void_p()


def _self_test() -> None:
    """An entry calls a part, which calls a helper. Both are compiled, stored, and then run as loaded."""
    stored: dict[str, bytes] = {}
    in_memory = SimpleNamespace(
        read=lambda name, key: stored.get(key), write=lambda name, key, code: stored.update({key: code})
    )
    name, signature = f"{__name__}:self-test", types.float64(types.float64)
    binding.add_symbol(name, ctypes.addressof(_TEST_SLOT))
    halve, called = helper(lambda x: x / 2, always_inline=True), SimpleNamespace()

    def inner(x: float) -> float:
        return halve(x)

    def outer(x: float) -> float:
        return called(x)  # type: ignore[operator]

    for may_compile in (True, False):
        part, entry = PartCode(name, inner, signature, False), PartCode(name, outer, signature, True)
        part.dispatcher._cache.folder = entry.dispatcher._cache.folder = in_memory
        called._numba_type_ = part.numba_type
        _TEST_SLOT.value = part.address(may_compile)
        ensure(_TEST_SLOT.value and entry.address(may_compile), "Compiled code was not stored.")
        ensure(entry.dispatcher(3.0) == 1.5, "Compiled code gave a wrong answer.")
