"""Reading NVIDIA's devices through NVML, the driver's own library. Any call to it may hang."""

from __future__ import annotations

import contextlib
import ctypes

from .. import wire

_NO_SUCH_FUNCTION = 13
_NO_ANSWER = (2, 3, 4, 6, 7, _NO_SUCH_FUNCTION)
"""Not valid for this device (as under MIG), not supported, not allowed, not found, or too many."""
_ON_THE_CHIP, _UNCORRECTED, _SINCE_THE_RESET = 0, 1, 0
_MOST_PROCESSES, _MOST_CORES, _UUID_SIZE = 1024, 4096, 96
_UNKNOWN = (1 << 64) - 1


class DriverError(Exception):
    """The driver has answered with an error."""


class Memory(ctypes.Structure):
    """nvmlMemory_t"""

    _fields_ = tuple((name, ctypes.c_ulonglong) for name in ("total", "free", "used"))


class Utilization(ctypes.Structure):
    """nvmlUtilization_t"""

    _fields_ = (("gpu", ctypes.c_uint), ("memory", ctypes.c_uint))


class Process(ctypes.Structure):
    """nvmlProcessInfo_t"""

    _fields_ = (
        ("pid", ctypes.c_uint),
        ("usedGpuMemory", ctypes.c_ulonglong),
        ("gpuInstanceId", ctypes.c_uint),
        ("computeInstanceId", ctypes.c_uint),
    )


class Nvml:
    """The library. Making one raises `OSError` on a node that has none."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libnvidia-ml.so.1")
        self._library.nvmlErrorString.restype = ctypes.c_char_p
        self._is_started = False

    def devices(self) -> list[wire.Message]:
        """What each device says about itself, by its index. Raises `DriverError`."""
        self._is_started = self._is_started or self._call("nvmlInit_v2")
        count = ctypes.c_uint()
        self._call("nvmlDeviceGetCount_v2", ctypes.byref(count))
        found: list[wire.Message] = []
        for index in range(count.value):
            handle = ctypes.c_void_p()
            try:
                if self._call("nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(handle)):
                    found.append(self._describe(handle))
            except DriverError as error:
                found.append({"error": str(error)})
        return found

    def _describe(self, device: ctypes.c_void_p) -> wire.Message:
        use, errors = Utilization(), ctypes.c_ulonglong()
        milliwatts, degrees = ctypes.c_uint(), ctypes.c_uint()
        cores = (ctypes.c_ulong * (_MOST_CORES // 64))()

        def get(what: str, *arguments: object) -> bool:
            with contextlib.suppress(DriverError):  # A broken sensor is no broken device.
                return self._call(f"nvmlDeviceGet{what}", device, *arguments)
            return False

        get("TotalEccErrors", _UNCORRECTED, _SINCE_THE_RESET, ctypes.byref(errors))
        *rows, pending, failed, retiring = (ctypes.c_uint() for _ in range(5))
        get("RemappedRows", *map(ctypes.byref, (*rows, pending, failed)))
        get("RetiredPagesPendingStatus", ctypes.byref(retiring))
        faults = {
            "it has no spare rows of memory left": failed,
            "it needs a reset, to remap a row of memory": pending,
            "it needs a reset, to retire a page of memory": retiring,
        }
        get("CpuAffinity", len(cores), cores)
        get("Name", model := ctypes.create_string_buffer(_UUID_SIZE), _UUID_SIZE)
        found: wire.Message = {
            "uuid": self._uuid(device),
            "model": model.value.decode(errors="replace"),
            "instances": self._instances(device),
            "error": next((fault for fault, is_so in faults.items() if is_so.value), ""),
            "ecc_errors": errors.value,
            "is_numa_node": get("NumaNodeId", ctypes.byref(ctypes.c_uint())),
            "cores": [
                64 * n + b for n, w in enumerate(cores) if w for b in range(64) if w >> b & 1
            ],
            **self._memory(device),
        }
        if get("UtilizationRates", ctypes.byref(use)):
            found["utilization"] = use.gpu / 100
        if get("PowerUsage", ctypes.byref(milliwatts)):
            found["power"] = round(milliwatts.value / 1000)
        if get("Temperature", _ON_THE_CHIP, ctypes.byref(degrees)):
            found["temperature"] = degrees.value
        return found

    def _uuid(self, device: ctypes.c_void_p) -> str:
        text = ctypes.create_string_buffer(_UUID_SIZE)
        self._call("nvmlDeviceGetUUID", device, text, _UUID_SIZE)
        return text.value.decode()

    def _memory(self, device: ctypes.c_void_p) -> wire.Message:
        memory = Memory()
        is_known = self._call("nvmlDeviceGetMemoryInfo", device, ctypes.byref(memory))
        return {
            "holders": self._holders(device),
            **({"memory": memory.used, "size": memory.total} if is_known else {}),
        }

    def _instances(self, device: ctypes.c_void_p) -> dict[str, wire.Message]:
        """Its MIG instances by their UUIDs, each with its own memory."""
        most, instance = ctypes.c_uint(), ctypes.c_void_p()
        self._call("nvmlDeviceGetMaxMigDeviceCount", device, ctypes.byref(most))
        return {
            self._uuid(instance): self._memory(instance)
            for n in range(most.value)
            if self._call("nvmlDeviceGetMigDeviceHandleByIndex", device, n, ctypes.byref(instance))
        }

    def _holders(self, device: ctypes.c_void_p) -> list[tuple[int, int]]:
        """Each process that computes on the device, with its bytes there."""
        for version in ("v3", "v2"):
            count, processes = ctypes.c_uint(_MOST_PROCESSES), (Process * _MOST_PROCESSES)()
            function = f"nvmlDeviceGetComputeRunningProcesses_{version}"
            if self._call(function, device, ctypes.byref(count), processes):
                return [(p.pid, p.usedGpuMemory % _UNKNOWN) for p in processes[: count.value]]
        return []

    def _call(self, function: str, *arguments: object) -> bool:
        """False if this driver, this device or this user has no such answer."""
        code = getattr(self._library, function, lambda *_: _NO_SUCH_FUNCTION)(*arguments)
        if code and code not in _NO_ANSWER:
            raise DriverError(self._library.nvmlErrorString(code).decode(errors="replace"))
        return not code
