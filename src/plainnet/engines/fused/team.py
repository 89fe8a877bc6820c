"""How the workers of a team share a phase of a step, so that none waits for a slower or an absent one.

A phase is cut into pieces, and each worker is dealt as many. It takes its own first, since their data is in
its cache, and then any that the others have not begun. The phase ends when its pieces are done, whoever did
them. A worker that comes late finds the earlier phases over, and so catches up at once.

The team's counters lie `APART_WORDS` apart, and only ever rise. The first counts the finished pieces.
Each of the others counts how many of one worker's pieces have been taken.
"""

from plainnet.engines.fused.matrix import ROW_GROUP
from plainnet.engines.fused.memory import add_shared, raise_shared_from, read_shared, shift, yield_core
from plainnet.engines.fused.records import APART_WORDS, Longs
from plainnet.support.jit import inlined

NO_PIECE = -1

_SPINS_BEFORE_YIELDING = 20_000


@inlined
def share(count: int, piece: int, pieces: int) -> tuple[int, int]:
    """The first and the end of a piece's rows, out of `count`."""
    groups = (count + ROW_GROUP - 1) // ROW_GROUP
    first, end = groups * piece // pieces * ROW_GROUP, groups * (piece + 1) // pieces * ROW_GROUP
    return first, end if end < count else count


@inlined
def next_piece(
    finished: int, each: int, dealt: int, counters: Longs, stop: Longs, worker: int, workers: int
) -> int:
    """The piece to do after the `finished` one, which is NO_PIECE at the start of a phase.

    Each worker has been dealt `each` pieces in this phase, and `dealt` in all the phases up to its end.
    When none is left, it waits until the phase is over or the job is stopped, and returns NO_PIECE.
    """
    if workers == 1:
        return finished + 1 if finished + 1 < each else NO_PIECE
    if finished != NO_PIECE:
        add_shared(counters, 1)
    owner = worker
    while owner < worker + workers:
        counter = shift(counters, (1 + owner % workers) * APART_WORDS)
        taken = read_shared(counter)
        if taken >= dealt:
            owner += 1
        elif raise_shared_from(counter, taken):
            return (taken - (dealt - each)) * workers + owner % workers
    spins = 0
    while read_shared(counters) < dealt * workers and not read_shared(stop):
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            yield_core()
    return NO_PIECE
