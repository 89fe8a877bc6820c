"""Processes in which the kernels are compiled for another processor. Each runs the functions that it is sent.

Only the kernels run there, so PyTorch's answers are worked out once, for all of them.
"""

import gc
import hashlib
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from llvmlite import ir

from plainnet.support.files import cache_root

# Each has Numba's name for a processor, its features, and the floats in a vector.
TARGETS = {
    "SSE2": ("generic", "", 4),
    "AVX2": ("haswell", "+avx,+avx2,+fma", 8),
    "AVX-512": ("znver4", "+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512bf16", 16),
}
# The kernels for AVX-512 with bfloat16, in the instructions of this processor.
EMULATED = "emulated AVX-512"


def process_for(name):
    """An executor for one of `TARGETS`, or `EMULATED`, or for None this very process."""
    if name is None:
        return ThreadPoolExecutor(1)
    return ProcessPoolExecutor(1, get_context("spawn"), _become, (name,))


def _become(name):
    gc.disable()  # the process is short-lived, and compiling makes many objects
    if name == EMULATED:
        _emulate_avx512()
    else:
        os.environ["NUMBA_CPU_NAME"], os.environ["NUMBA_CPU_FEATURES"], _ = TARGETS[name]
    from plainnet.engines.fused.vector import LANES

    assert TARGETS["AVX-512" if name == EMULATED else name][2] == LANES


def _emulate_avx512():
    """LLVM splits a vector that is too wide by itself, so only the two bfloat16 instructions need writing."""
    own_cache = "emulated-" + hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    os.environ["PLAINNET_CACHE_DIR"] = str(cache_root() / own_cache)
    from plainnet.engines.fused import memory
    from plainnet.support import parts

    call, prepare = memory.call, parts.prepare
    emulations = {
        "llvm.x86.avx512bf16.cvtne2ps2bf16.512": _round_to_bfloat16,
        "llvm.x86.avx512bf16.dpbf16ps.512": _add_products_of_pairs,
    }

    def emulating_call(builder, name, result, *arguments):
        if name in emulations:
            return emulations[name](builder, *arguments)
        return call(builder, name, result, *arguments)

    memory.FEATURES |= {"avx512f", "avx512bf16"}
    memory.call = emulating_call
    parts.prepare = lambda wanted, cores=1: prepare(wanted)  # a process that helped would not be emulating


def _round_to_bfloat16(builder, upper, lower):
    """VCVTNE2PS2BF16: two vectors end to end, each float rounded to its top half, with ties to even."""
    words = ir.VectorType(ir.IntType(32), 32)
    floats = builder.shuffle_vector(lower, upper, words(list(range(32))))
    bits = builder.bitcast(floats, words)
    top = builder.lshr(bits, words(16))
    nearest = builder.lshr(
        builder.add(builder.add(bits, words(0x7FFF)), builder.and_(top, words(1))), words(16)
    )
    is_nan = builder.fcmp_unordered("uno", floats, floats)
    halves = builder.select(is_nan, builder.or_(top, words(0x40)), nearest)
    return builder.trunc(halves, ir.VectorType(ir.IntType(16), 32))


def _add_products_of_pairs(builder, sums, left, right):
    """VDPBF16PS: to each sum, add the product of the words' upper halves, and then that of the lower."""
    words = left.type
    upper = [builder.and_(each, words(-0x10000)) for each in (left, right)]
    lower = [builder.shl(each, words(16)) for each in (left, right)]
    for factors in (upper, lower):
        sums = builder.fadd(sums, builder.fmul(*(builder.bitcast(each, sums.type) for each in factors)))
    return sums
