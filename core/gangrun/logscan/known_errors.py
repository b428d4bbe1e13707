"""What the errors of Python, torch and common clients mean, and what to do about them."""

from collections.abc import Iterable, Sequence

import attrs

from gangrun.engine import Engine, KnownError

SEE_THE_STACKS = "if it happens again, `launch why` shows where each rank stands"
SAME_CALLS = "all ranks must make the same collective calls, and none may leave before the last"
WHY_SIGKILL = "SIGKILL most often comes from a node that is out of memory; see `dmesg` there"
PORT_IS_TAKEN = "a port is taken; listen on {port} or a named port, which gangrun reserves"
_PEER_IS_GONE = "a peer went away first, though no other job failed; check the network"

DEAD_WORKER = KnownError((), "wrapper", advice="one of its worker processes died; see `dmesg`")
"""What a lost connection means if the other end is the job's own child."""

# The first entry that fits counts. So an error that may quote another stands before that one.
COMMON = (
    KnownError(
        ["unable to register cu", "computation placer already", "dump signal",
         "preparing to dump debug info", "To avoid data inconsistency",
         "failure detected by watchdog"],
        means="harmless",
    ),
    KnownError(
        "for lack of memory",
        advice="the node ran out of memory; ask for more `mem`, or use fewer workers",
    ),
    KnownError(
        ["(SIGKILL) received", "exitcode: -9", "return code = -9", "with signal SIGKILL",
         "SIGKILL: 9", "killed by signal: Killed", "exit code -9"],
        fatal=True,
        advice=WHY_SIGKILL,
    ),
    KnownError(
        ["killed by signal: Bus error", "insufficient shared memory", "unable to write to file </",
         "creating shared memory segment", "extend /dev/shm/"],
        advice="shared memory has run out; enlarge /dev/shm, or use fewer data-loader workers",
    ),
    KnownError(
        ["op.preamble.length", "data size doesn't match", "message truncated : receiving"],
        advice="the ranks' tensors differ in size; all must pass the same to a collective",
    ),
    KnownError(["actor died unexpectedly", "NodeDiedError"], means="connection_lost"),
    KnownError(["exitcode: -11", "exitcode: -7)", "return code = -11"], fatal=True),
    KnownError(
        ["ChildFailedError", "failed (exitcode", "exits with return code", "CalledProcessError",
         "ProcessRaisedException", "ProcessExitedException", "_RemoteTraceback", "RemoteTraceback",
         "in DataLoader worker process", "in pin memory thread", "exited unexpectedly",
         "BrokenProcessPool", "RayTaskError", "ActorDiedError", "ExceptionGroup", "RetryError",
         "Fatal Python error: Aborted", "without an active exception", "(core dumped)",
         "queue.Empty", "CancelledError", "StopIteration", "GeneratorExit", "SystemExit",
         "Error executing job with overrides", "SignalException", "KeyboardInterrupt"],
        means="wrapper",
    ),
    KnownError(
        ["collective operation timeout", "ms for recv operation", "ms for send operation",
         "clients joined", "failed to pass monitoredBarrier", "collective timeout",
         "Barrier timed out"],
        means="collective_timeout",
        advice=f"it timed out waiting for another rank; {SEE_THE_STACKS}",
    ),
    KnownError(["timed out waiting", "wait timeout after"], means="collective_timeout"),
    KnownError(
        ["closed by peer", "closed by remote peer", "remote process exited", "ncclRemoteError",
         "remote process is exiting"],
        means="rank_gone",
        advice=_PEER_IS_GONE,
    ),
    KnownError(
        ["gloo/transport", "communicator was aborted", "DistNetworkError", "DistStoreError",
         "failed to recv", "from another rank", "Software caused connection abort"],
        means="rank_gone",
    ),
    # No job of a run speaks TLS, so these are about a service outside it.
    KnownError(["HTTPSConnectionPool", "url: https:", "url 'https:", "url='https:", ":443 "]),
    KnownError(
        ["internal server error", "service unavailable", "bad gateway", "500 Server Error",
         "InternalServerError", "Error code: 50", "ClientResponseError: 50"],
        means="bad_response",
    ),
    KnownError(
        ["CUDA out of memory", "HIP out of memory", "NPU out of memory", "error: out of memory",
         "[CUDA]: out of memory", "2 'out of memory'", "OutOfMemoryError: CUDA",
         "torch.OutOfMemory", "RESOURCE_EXHAUSTED: Out of memory", "memory space hbm",
         "Out of memory error on GPU",
         "STATUS_ALLOC_FAILED"],
        advice="a device ran out of memory; lower the batch size, or a server's share of it",
    ),
    KnownError(
        ["ECC error", "uncorrectable NVLink", "fallen off the bus"],
        advice="the device is faulty; see `nvidia-smi -q` on that node, and leave the node out",
    ),
    KnownError(
        ["device-side assert triggered", "illegal memory access"],
        advice="a kernel failed earlier; set CUDA_LAUNCH_BLOCKING=1 to see where",
    ),
    KnownError(["address already in use", "EADDRINUSE"], advice=PORT_IS_TAKEN),
    KnownError(
        "Argument list too long",
        advice="Linux passes no word of over 128 KB; use discovery, or a file",
    ),
    KnownError(
        "No module named",
        advice="a module is missing; install it on that node, or set the role's `python`",
    ),
    KnownError(
        ["No space left on device", "Disk quota exceeded"],
        advice="a disk is full; check /dev/shm and /tmp too",
    ),
    KnownError(
        ["connection refused", "ConnectionRefused", "Connect call failed"],
        means="connection_refused",
    ),
    KnownError(
        ["connection reset", "ConnectionReset", "connection closed", "socket closed",
         "peer closed"],
        means="connection_lost",
        advice=_PEER_IS_GONE,
    ),
    KnownError(
        ["connection aborted", "broken pipe", "BrokenPipe", "remote end closed", "Disconnect",
         "EOFError", "IncompleteRead", "payload is not completed", "ConnectionError",
         "ConnectError", "TimeoutError", "ReadTimeout", "timed out"],
        means="connection_lost",
    ),
    # These say only that the process is about to end.
    KnownError(["watchdog thread terminated", "] Check failed:", " panicked at "], fatal=True),
)  # fmt: skip


def of_engines(engines: Iterable[Engine]) -> tuple[KnownError, ...]:
    """All that is known. An engine's errors count in every job, since trainers embed engines."""
    return (*(known for engine in engines for known in engine.known_errors), *COMMON)


def look_up(text: str, table: Sequence[KnownError] = COMMON) -> KnownError:
    """The first entry that fits the text, or else a plain one. It is fatal if any of them is.

    A complaint gets no advice if the text also fits an error of the job's own.
    """
    lowered = text.lower()
    found = [known for known in table if any(map(lowered.__contains__, known.phrases))]
    first = found[0] if found else KnownError(())
    if first.means == "wrapper":  # A client may quote its server's words.
        first = next((known for known in found if known.means == "bad_response"), first)
    if first.means != "own" and any(known.means == "own" and known.advice for known in found):
        first = attrs.evolve(first, advice=None)
    return attrs.evolve(first, fatal=True) if any(known.fatal for known in found) else first
