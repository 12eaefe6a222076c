"""The native side of the thread pool.

A job is a list of phases, each `[entry, parts, argument count, arguments...]`, ended by a zero. The parts
of a phase may run at the same time; a phase starts when the one before has finished. Threads claim parts by
ticket from a shared board. The caller claims too, so it never waits for a worker that has yet to wake, and
no result depends on which thread ran what.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from llvmlite import ir

from recurra.kernels.control import Variable, branch, local_array, loop, loop_while, when
from recurra.kernels.jit import routine
from recurra.kernels.target import TARGET
from recurra.kernels.values import (
    I32,
    I64,
    VOID,
    Ints,
    Operand,
    Pointer,
    Value,
    builder,
    constant,
    external,
)

# The board's words. Tickets only ever rise, so a slow thread cannot claim a part of a finished job.
YIELD, ACQUIRE, RELEASE, TAKEN, JOB, FIRST, NEXT, END = range(8)
DONE, WORKERS = 16, 32
ASLEEP, LOCK, WORKER_WORDS = range(3)
# A team's words: its size, the board, and another library's `GOMP_parallel` if its threads are borrowed.
THREADS, BOARD, GOMP_PARALLEL = range(3)

# A worker looks for work this many times, yielding in between (about half a millisecond), before it sleeps.
_IDLE_ROUNDS = 1000


def _read(word: Pointer) -> Value:
    return Value(builder().load_atomic(word.raw, "seq_cst", 8, typ=I64))


def _update(word: Pointer, operation: str, operand: Operand) -> None:
    builder().atomic_rmw(operation, word.raw, constant(operand).raw, "seq_cst")


def _swap_if(word: Pointer, expected: Operand, new: Operand) -> Value:
    outcome = builder().cmpxchg(word.raw, constant(expected).raw, constant(new).raw, "seq_cst")
    return Value(builder().extract_value(outcome, 1))


def _call_address(address: Value, arguments: Sequence[Value | Pointer]) -> None:
    raws = [argument.raw for argument in arguments]
    signature = ir.FunctionType(VOID, [raw.type for raw in raws])
    builder().call(builder().inttoptr(address.raw, signature.as_pointer()), raws)


def _await_at_least(board: Pointer, word: int, value: Value, rounds: int = 2**62) -> None:
    spins = Variable(0)
    with loop_while(lambda: (_read(board + word) < value) & (spins.value >> 9 < rounds)):
        spins.value += 1
        with when(spins.value % 512 == 0):
            _call_address(board[YIELD], [])


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Round to nearest and treat denormals as zero, then restore the caller's mode."""
    if TARGET.name == "neon":
        before = external("llvm.aarch64.get.fpcr", I64)
        external("llvm.aarch64.set.fpcr", VOID, constant(1 << 24))
        yield
        external("llvm.aarch64.set.fpcr", VOID, before)
    else:
        modes = local_array(I32, 2)
        external("llvm.x86.sse.stmxcsr", VOID, modes)
        modes[1] = 0x9FC0
        external("llvm.x86.sse.ldmxcsr", VOID, modes + 1)
        yield
        external("llvm.x86.sse.ldmxcsr", VOID, modes)


@contextmanager
def _phases(job: Pointer) -> Iterator[Pointer]:
    position = Variable(0)
    with loop_while(lambda: job[position.value] != 0):
        phase = job + position.value
        position.value += 3 + phase[2]
        yield phase


@routine
def run_alone(job: Ints) -> None:
    with _denormals_flushed(), _phases(job) as phase, loop(phase[1]) as part:
        _call_address(phase[0], [phase + 3, part, phase[1]])


@routine
def _claim_parts(board: Ints) -> None:
    """Run parts of the posted job until none is left unclaimed."""
    ticket = Variable(_read(board + NEXT))
    with _denormals_flushed(), loop_while(lambda: ticket.value < _read(board + END)):
        with when(_swap_if(board + NEXT, ticket.value, ticket.value + 1)):
            first = Variable(board[FIRST])
            with _phases(Pointer.at(board[JOB], I64)) as phase:
                part = ticket.value - first.value
                with when((part >= 0) & (part < phase[1])):
                    _await_at_least(board, DONE, first.value)
                    _call_address(phase[0], [phase + 3, part, phase[1]])
                first.value += phase[1]
            _update(board + DONE, "add", 1)
        ticket.value = _read(board + NEXT)


def _post(board: Pointer, job: Pointer) -> Value:
    """Open the job's tickets, and return the one after its last."""
    end = Variable(board[END])
    board[JOB], board[FIRST] = job.address, end.value
    with _phases(job) as phase:
        end.value += phase[1]
    _update(board + END, "xchg", end.value)
    return end.value


def _run_with_workers(job: Pointer, board: Pointer, workers: Value) -> None:
    """A caller that finds the board taken by another runs its job alone."""
    with branch(_swap_if(board + TAKEN, 0, 1)) as (then, otherwise):
        with then:
            end = _post(board, job)
            with loop(workers) as index:
                worker = board + WORKERS + index * WORKER_WORDS
                with when(_swap_if(worker + ASLEEP, 1, 0)):
                    _call_address(board[RELEASE], [worker[LOCK]])
            _claim_parts(board)
            _await_at_least(board, DONE, end)
            _update(board + TAKEN, "xchg", 0)
        with otherwise:
            run_alone(job)


@routine
def serve(board: Ints, worker: Ints) -> None:
    """A worker's whole life. It sleeps on its own lock, which needs no GIL."""
    with loop_while(lambda: constant(1) == 1):
        _claim_parts(board)
        unclaimed = _read(board + NEXT)
        _await_at_least(board, END, unclaimed + 1, _IDLE_ROUNDS)
        with when(_read(board + END) <= unclaimed):
            _update(worker + ASLEEP, "xchg", 1)
            # A job posted just before the flag went up sent no wake-up, so look once more.
            sleep = Variable(_read(board + END) <= unclaimed)
            with when(~sleep.value):
                sleep.value = ~_swap_if(worker + ASLEEP, 1, 0)
            with when(sleep.value):
                _call_address(board[ACQUIRE], [worker[LOCK], constant(1, I32)])


def _run_on_openmp(job: Pointer, team: Pointer, claim: Value) -> None:
    """Borrow another library's OpenMP threads, which would otherwise spin against ours while idle."""
    board = local_array(I64, WORKERS)
    board[YIELD], board[NEXT], board[END], board[DONE] = Pointer.at(team[BOARD], I64)[YIELD], 0, 0, 0
    _post(board, job)
    arguments: list[Value | Pointer] = [claim, board, team[THREADS].to(I32), constant(0, I32)]
    _call_address(team[GOMP_PARALLEL], arguments)


@routine
def run_on_team(job: Ints, team: Ints) -> None:
    with branch(team[GOMP_PARALLEL] != 0) as (then, otherwise):
        with then:
            _run_on_openmp(job, team, _claim_parts.generated_address())
        with otherwise:
            _run_with_workers(job, Pointer.at(team[BOARD], I64), team[THREADS] - 1)
