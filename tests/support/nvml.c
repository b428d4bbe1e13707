/* A stand-in for libnvidia-ml.so.1. Each call reads its answer from a file in $NVML_STAND_IN.
 *
 * count, error (a code for every call), hang (while it is not 0), and for device N:
 * N.error, N.memory, N.utilization, N.power, N.temperature, N.ecc, N.cores (a mask),
 * N.remap_pending, N.remap_failed, N.retiring, N.numa (it is a NUMA node), N.no_memory, N.hidden,
 * N.instances (a number), and N.holders (lines of a pid and its bytes).
 * MIG instance I has its own memory and holders, as N + 100 * (I + 1). N.sensors is a code.
 * Each listing of the devices adds one byte to the file `listings`.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS, INVALID_ARGUMENT = 2, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND = 6, INSUFFICIENT_SIZE, NOT_LOADED = 9, LOST = 15 };
enum { NO_DEVICE = -1, INSTANCE = 100 };
typedef unsigned long long u64;
typedef long Device; /* Its index + 1, plus INSTANCE for each step to a MIG instance. */
typedef struct { u64 total, free, used; } Memory;
typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned pid; u64 usedGpuMemory; unsigned gpuInstanceId, computeInstanceId; } Process;

static FILE *file_of(long index, const char *name, const char *mode) {
    char path[4096], *folder = getenv("NVML_STAND_IN");
    if (index == NO_DEVICE) snprintf(path, sizeof path, "%s/%s", folder, name);
    else snprintf(path, sizeof path, "%s/%ld.%s", folder, index, name);
    return fopen(path, mode);
}

static u64 number(long index, const char *name) {
    u64 value = 0;
    FILE *file = file_of(index, name, "r");
    if (file && fscanf(file, "%llu", &value) != 1) value = 0;
    if (file) fclose(file);
    return value;
}

static long index_of(Device device) { return device % INSTANCE - 1; }

static int status(long index) {
    while (number(NO_DEVICE, "hang")) usleep(10000);
    int code = number(NO_DEVICE, "error");
    return code ? code : (int)number(index, "error");
}

static int answer(Device device, const char *name, unsigned *value) {
    *value = number(index_of(device), name);
    return status(index_of(device));
}

const char *nvmlErrorString(int code) {
    return code == LOST ? "GPU is lost" : code == NOT_LOADED ? "Driver Not Loaded" : "Unknown Error";
}

int nvmlInit_v2(void) { return status(NO_DEVICE); }
int nvmlInitWithFlags(unsigned flags) { return flags ? INVALID_ARGUMENT : nvmlInit_v2(); }
int nvmlDeviceGetMaxMigDeviceCount(Device d, unsigned *count) { return answer(d, "instances", count); }

int nvmlDeviceGetCount_v2(unsigned *count) {
    FILE *listings = file_of(NO_DEVICE, "listings", "a");
    if (listings) fputc('.', listings);
    if (listings) fclose(listings);
    return answer(0, "count", count);
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *device) {
    *device = index + 1;
    if (number(index, "hidden")) return NO_PERMISSION;
    return index < number(NO_DEVICE, "count") ? status(index) : INVALID_ARGUMENT;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device *instance) {
    *instance = device + (index + 1) * INSTANCE;
    return index < number(index_of(device), "instances") ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetUUID(Device device, char *text, unsigned size) {
    snprintf(text, size, "%s-%08lx", device > INSTANCE ? "MIG" : "GPU", device);
    return status(index_of(device));
}

int nvmlDeviceGetName(Device device, char *text, unsigned size) {
    snprintf(text, size, number(index_of(device), "is_gb200") ? "NVIDIA GB200" : "NVIDIA H100");
    return status(index_of(device));
}

int nvmlDeviceGetPowerUsage(Device device, unsigned *milliwatts) {
    int code = number(index_of(device), "sensors");
    return code ? code : answer(device, "power", milliwatts);
}

int nvmlDeviceGetTemperature(Device device, int sensor, unsigned *degrees) {
    return sensor ? INVALID_ARGUMENT : answer(device, "temperature", degrees);
}

int nvmlDeviceGetUtilizationRates(Device device, Utilization *use) {
    use->memory = 7;
    return answer(device, "utilization", &use->gpu);
}

int nvmlDeviceGetMemoryInfo(Device device, Memory *memory) {
    u64 total = 80ULL << 30, used = number(device - 1, "memory");
    if (number(device - 1, "no_memory")) return NOT_SUPPORTED;
    *memory = (Memory){total, total - used, used};
    return status(index_of(device));
}

int nvmlDeviceGetTotalEccErrors(Device device, int uncorrected, int aggregate, u64 *count) {
    /* Corrected errors, and those from before the last reset, are no fault. */
    *count = uncorrected && !aggregate ? number(index_of(device), "ecc") : 99;
    return status(index_of(device));
}

int nvmlDeviceGetRemappedRows(Device d, unsigned *few, unsigned *bad, unsigned *pending, unsigned *failed) {
    *few = *bad = 3; /* Rows that have been remapped are no fault. */
    answer(d, "remap_pending", pending);
    return answer(d, "remap_failed", failed);
}

int nvmlDeviceGetRetiredPagesPendingStatus(Device d, unsigned *is) { return answer(d, "retiring", is); }

int nvmlDeviceGetNumaNodeId(Device device, unsigned *node) {
    answer(device, "numa", node);
    return *node ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetCpuAffinity(Device device, unsigned words, unsigned long *mask) {
    memset(mask, 0, words * sizeof *mask);
    mask[0] = number(index_of(device), "cores");
    return status(index_of(device));
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned *count, Process *processes) {
    unsigned room = *count;
    Process one = {0, 0, -1, -1};
    FILE *file = file_of(device - 1, "holders", "r");
    for (*count = 0; file && fscanf(file, "%u %llu", &one.pid, &one.usedGpuMemory) == 2; ++*count)
        if (*count < room) processes[*count] = one;
    if (file) fclose(file);
    return *count > room ? INSUFFICIENT_SIZE : status(index_of(device));
}
