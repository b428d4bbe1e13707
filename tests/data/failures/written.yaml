# Failures in the formats of libraries that cannot fail in that way on a CPU. Model-written.
# In a timeline, `at` is in seconds, and a negative `exits` is a signal. `cause`, `exit_code`,
# `line` and `advice` are what the report must give, and `not` is what it must leave out.
texts:
  - &steps "step 41 loss 2.31\nstep 42 loss 2.30\n"
  - &watchdog |
    [rank0]:[E301 10:10:00.120 ProcessGroupNCCL.cpp:629] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=86, OpType=ALLREDUCE, NumelIn=1024, NumelOut=1024, Timeout(ms)=600000) ran for 600012 milliseconds before timing out.
    [rank0]:[E301 10:10:00.121 ProcessGroupNCCL.cpp:2168] [PG ID 0 PG GUID 0(default_pg) Rank 0]  failure detected by watchdog at work sequence id: 86 PG status: last enqueued work: 86, last completed work: 85
    [rank0]:[E301 10:10:00.410 ProcessGroupNCCL.cpp:687] [Rank 0] To avoid data inconsistency, we are taking the entire process down.
    terminate called after throwing an instance of 'c10::DistBackendError'
      what():  [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=86, OpType=ALLREDUCE, Timeout(ms)=600000) ran for 600012 milliseconds before timing out.
    Exception raised from checkTimeout at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:632 (most recent call first):
    frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f01 in /env/site-packages/torch/lib/libc10.so)
    frame #1: c10d::ProcessGroupNCCL::watchdogHandler() + 0x890 (0x7f02 in /env/site-packages/torch/lib/libtorch_cuda.so)
    frame #2: clone + 0x44 (0x7f03 in /lib/x86_64-linux-gnu/libc.so.6)
  - &remote |
    [rank0]: Traceback (most recent call last):
    [rank0]:   File "/app/train.py", line 88, in <module>
    [rank0]:     dist.all_reduce(loss)
    [rank0]: torch.distributed.DistBackendError: NCCL error in: /pytorch/ProcessGroupNCCL.cpp:3356, remote process exited or there was a network error, NCCL version 2.26.2
    [rank0]: ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
  - &disconnected |
    Traceback (most recent call last):
      File "/env/site-packages/aiohttp/client_reqrep.py", line 532, in start
        message, payload = await protocol.read()
    aiohttp.client_exceptions.ServerDisconnectedError: Server disconnected

    The above exception was the direct cause of the following exception:

    Traceback (most recent call last):
      File "/app/rollout.py", line 40, in generate
        raise RuntimeError("gave up after 3 tries") from error
    RuntimeError: gave up after 3 tries
  - &grader |
    ERROR:reward:no grade for this sample
    Traceback (most recent call last):
      File "/app/reward.py", line 12, in grade
        return float(answer)
    ValueError: the grader gave no number
  - &two {t: {size: 2}}
  - &four {t: {size: 4}}
  - &served {s: {service: true}, t: {size: 2}}
  - &server {s: {service: true}}
cases:
  out-of-memory-then-stuck-for-ten-minutes:
    roles: *two
    timeline:
      - {at: 1, job: t/0, prints: *steps}
      - at: 2
        job: t/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/app/train.py", line 80, in <module>
          [rank1]:     loss.backward()
          [rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.
      - {at: 602, job: t/0, prints: *watchdog, exits: -6}
    cause: t/1
    exit_code: -6
    line: CUDA out of memory
    advice: lower the batch size
  all-time-out-but-one:
    roles: *four
    timeline:
      - {at: 1, job: t/2, prints: "saving to /shared/checkpoint\n"}
      - {at: 601, job: [t/0, t/1, t/3], prints: *watchdog, exits: -6}
    cause: t/2
    exit_code: -6
    line: saving to /shared/checkpoint
    advice: launch why
  all-time-out:
    roles: *two
    timeline:
      - {at: 600, job: [t/0, t/1], prints: *watchdog, exits: -6}
    cause: t/0
    exit_code: -6
    line: "[3 C++ frames]"
    advice: waiting for another rank
    not: ["frame #1", unsure]
  one-of-two-times-out:
    roles: *two
    timeline:
      - {at: 1, job: t/1, prints: "evaluating\n"}
      - {at: 600, job: t/0, prints: *watchdog, exits: -6}
    cause: t/0
    exit_code: -6
    line: "unsure: the other suspect is t/1; its last line: evaluating"
  error-handled-long-before-a-time-out:
    roles: *two
    timeline:
      - {at: 1, job: t/1, prints: *grader}
      - {at: 100, job: t/0, prints: *steps}
      - {at: 700, job: [t/0, t/1], prints: *watchdog, exits: -6}
    cause: t/0
    exit_code: -6
    not: [grader]
  device-side-assert:
    roles: *two
    timeline:
      - at: 5
        job: t/1
        prints: |
          /pytorch/aten/src/ATen/native/cuda/Indexing.cu:1422: indexSelectLargeIndex: block: [1,0,0], thread: [0,0,0] Assertion `srcIndex < srcSelectDimSize` failed.
          /pytorch/aten/src/ATen/native/cuda/Indexing.cu:1422: indexSelectLargeIndex: block: [1,0,0], thread: [1,0,0] Assertion `srcIndex < srcSelectDimSize` failed.
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/app/model.py", line 31, in forward
          [rank1]:     x = self.norm(self.embed(ids))
          [rank1]: RuntimeError: CUDA error: device-side assert triggered
          [rank1]: For debugging consider passing CUDA_LAUNCH_BLOCKING=1
          terminate called after throwing an instance of 'c10::DistBackendError'
            what():  [PG ID 0 Rank 1] Process group watchdog thread terminated with exception: CUDA error: device-side assert triggered
      - {at: 5.2, job: t/0, prints: *remote, exits: 1}
      - {at: 7, job: t/1, exits: -6}
    cause: t/1
    exit_code: -6
    line: x = self.norm
    advice: CUDA_LAUNCH_BLOCKING
  ecc-error-in-the-watchdog:
    roles: *two
    timeline:
      - at: 5
        job: t/1
        prints: |
          terminate called after throwing an instance of 'c10::Error'
            what():  CUDA error: uncorrectable ECC error encountered
          frame #0: c10::cuda::c10_cuda_check_implementation(int) + 0x118 (0x7f01 in libc10_cuda.so)
      - {at: 6, job: t/0, prints: *remote, exits: 1}
    cause: t/1
    exit_code: 1
    line: uncorrectable ECC
    advice: the device is faulty
  nccl-runs-out-of-memory:
    roles: *two
    timeline:
      - at: 5
        job: t/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/app/train.py", line 20, in <module>
          [rank1]: torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, unhandled cuda error
          [rank1]: ncclUnhandledCudaError: Call to CUDA function failed.
          [rank1]: Last error:
          [rank1]: Cuda failure 2 'out of memory'
        exits: 1
    cause: t/1
    exit_code: 1
    line: Cuda failure 2
    advice: a device ran out of memory
  word-of-a-sigkill-comes-late:
    roles: *two
    timeline:
      - {at: 1, job: t/1, prints: *grader}
      - {at: 2, job: t/1, prints: *steps}
      - {at: 5, job: t/0, prints: *remote, exits: 1}
      - {at: 7, job: t/1, exits: -9}
    cause: t/1
    exit_code: -9
    line: step 42
    advice: dmesg
    not: [grader]
  a-shell-reports-a-segfault:
    roles: *two
    timeline:
      - {at: 5, job: t/0, prints: *remote, exits: 1}
      - {at: 6, job: t/1, prints: "run.sh: line 3:  71 Segmentation fault      (core dumped) python train.py\n", exits: 139}
    cause: t/1
    exit_code: 139
    line: Segmentation fault
  shared-memory-runs-out:
    roles: *two
    timeline:
      - at: 9
        job: t/0
        prints: |
          ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).
          Traceback (most recent call last):
            File "/env/site-packages/torch/utils/data/_utils/signal_handling.py", line 73, in handler
          RuntimeError: DataLoader worker (pid 90) is killed by signal: Bus error.

          The above exception was the direct cause of the following exception:

          Traceback (most recent call last):
            File "/app/train.py", line 60, in <module>
          RuntimeError: DataLoader worker (pid(s) 90) exited unexpectedly
        exits: 1
    cause: t/0
    exit_code: 1
    line: Bus error
    advice: /dev/shm
  accelerate-around-a-missing-file:
    roles: {t: {}}
    timeline:
      - at: 3
        job: t/0
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/app/train.py", line 14, in <module>
          [rank1]: FileNotFoundError: [Errno 2] No such file or directory: 'shard-1.bin'
      - {at: 4, job: t/0, prints: *steps}
      - {at: 5, job: t/0, prints: *remote}
      - at: 35
        job: t/0
        prints: |
          W0301 10:00:35.1 50 torch/distributed/elastic/multiprocessing/api.py:897] Sending process 51 closing signal SIGTERM
          E0301 10:00:35.2 50 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1) local_rank: 1 (pid: 52) of binary: /env/bin/python
          Traceback (most recent call last):
            File "/env/site-packages/accelerate/commands/launch.py", line 793, in multi_gpu_launcher
          torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
          ============================================================
          train.py FAILED
          Root Cause (first observed failure):
          [0]:
            exitcode  : 1 (pid: 52)
            traceback : To enable traceback see the manual
        exits: 1
    cause: t/0
    exit_code: 1
    line: shard-1.bin
    not: [ChildFailedError]
  ray-task-error:
    roles: {t: {}}
    timeline:
      - at: 3
        job: t/0
        prints: "Traceback (most recent call last):\n  File \"/app/main.py\", line 30, in run\n    ray.get(runner.run.remote())\nray.exceptions.RayTaskError(AssertionError): \e[36mray::Runner.run()\e[39m (pid=80, ip=10.0.0.2)\n  File \"/app/trainer.py\", line 400, in fit\n    assert size % 8 == 0\nAssertionError: 12 prompts cannot be split over 8 workers\n\e[36m(Worker pid=81)\e[0m loading the model\n"
        exits: 1
    cause: t/0
    exit_code: 1
    line: 12 prompts cannot be split
  a-message-and-no-traceback:
    roles: *two
    timeline:
      - {at: 1, job: t/0, prints: *grader}
      - {at: 2, job: t/0, prints: *steps}
      - {at: 3, job: t/0, prints: "step 43 loss nan\nthe loss is NaN; giving up", exits: 3}
    cause: t/0
    exit_code: 3
    line: the loss is NaN
    not: [grader]
  an-outside-service-resets:
    roles: *served
    timeline:
      - {at: 1, job: [s/0, t/1], prints: *grader}
      - at: 4
        job: t/0
        prints: |
          Traceback (most recent call last):
            File "/app/train.py", line 99, in upload
          requests.exceptions.ConnectionError: HTTPSConnectionPool(host='tracker.example', port=443): Connection reset by peer
        exits: 1
    cause: t/0
    exit_code: 1
    line: tracker.example
    not: [grader]
  sglang-runs-out-of-cache:
    roles: *served
    timeline:
      - at: 50
        job: s/0
        prints: |
          [2025-03-01 10:00:50 TP0] Scheduler hit an exception: Traceback (most recent call last):
            File "/env/site-packages/sglang/srt/mem_cache/common.py", line 190, in alloc_token_slots
              raise RuntimeError(error_msg)
          RuntimeError: Prefill out of memory. Try to lower your batch size.
          Try to allocate 8192 tokens.

          [2025-03-01 10:00:50 TP1] Scheduler hit an exception: Traceback (most recent call last):
            File "/env/site-packages/sglang/srt/utils/common.py", line 1100, in broadcast_pyobj
          RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4100

          [2025-03-01 10:00:50] SIGQUIT received. signum=None, frame=None. It usually means one child failed.
      - {at: 55, job: t/0, prints: *disconnected, exits: 1}
      - {at: 55.1, job: s/0, exits: -9}
    cause: s/0
    exit_code: -9
    line: Prefill out of memory
    advice: --max-running-requests
    not: [closed by peer]
  sglang-is-killed:
    roles: *server
    timeline:
      - at: 1
        job: s/0
        prints: |
          Traceback (most recent call last):
            File "/env/site-packages/sglang/srt/layers/quantization/awq.py", line 5, in <module>
          ModuleNotFoundError: No module named 'vllm'
          [2025-03-01 10:00:01] Load weight begin.
      - {at: 3, job: s/0, exits: -9}
    cause: s/0
    exit_code: -9
    line: Load weight begin
    not: [module]
  sglang-hangs:
    roles: *served
    timeline:
      - {at: 300, job: s/0, prints: "[2025-03-01 10:05:00 TP0] Scheduler watchdog timeout (self.watchdog_timeout=300, self.soft=False)\n"}
      - {at: 305, job: s/0, prints: "[2025-03-01 10:05:05] SIGQUIT received. It usually means one child failed.\n"}
      - {at: 310, job: s/0, exits: -9}
    cause: s/0
    exit_code: -9
    line: watchdog timeout
    advice: --watchdog-timeout
  vllm-has-no-room-for-its-cache:
    roles: *server
    timeline:
      - at: 40
        job: s/0
        prints: |
          (EngineCore_DP0 pid=11) ERROR 03-01 10:00:40 [core.py:708] EngineCore failed to start.
          (EngineCore_DP0 pid=11) ERROR 03-01 10:00:40 [core.py:708] Traceback (most recent call last):
          (EngineCore_DP0 pid=11) ERROR 03-01 10:00:40 [core.py:708]   File "/env/site-packages/vllm/v1/core/kv_cache_utils.py", line 683, in check_enough_kv_cache_memory
          (EngineCore_DP0 pid=11) ERROR 03-01 10:00:41 [core.py:708] ValueError: No available memory for the cache blocks.
      - at: 55
        job: s/0
        prints: |
          (APIServer pid=10) Traceback (most recent call last):
          (APIServer pid=10)   File "/env/site-packages/vllm/v1/engine/utils.py", line 785, in wait_for_engine_startup
          (APIServer pid=10) RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}
        exits: 1
    cause: s/0
    exit_code: 1
    line: No available memory
    advice: --max-model-len
    not: [root cause above]
  a-server-dies-and-then-its-client-and-then-that-ones-peer:
    roles: *served
    timeline:
      - {at: 5, job: t/1, prints: *disconnected}
      - {at: 5.1, job: t/0, prints: *remote, exits: 1}
      - {at: 5.2, job: t/1, exits: 1}
      - {at: 8, job: s/0, prints: "Fatal Python error: Bus error\n\nThread 0x01 (most recent call first):\n  File \"/app/idle.py\", line 3 in wait\n\nCurrent thread 0x02 (most recent call first):\n  File \"/app/serve.py\", line 9 in load\n", exits: -7}
    cause: s/0
    exit_code: -7
    line: line 9 in load
    not: [idle.py]
  paddle-segfaults:
    roles: *two
    timeline:
      - at: 5
        job: t/1
        prints: |
          --------------------------------------
          C++ Traceback (most recent call last):
          --------------------------------------
          0   paddle::pybind::eager_api_conv2d(_object*, _object*, _object*)

          ----------------------
          Error Message Summary:
          ----------------------
          FatalError: `Segmentation fault` is detected by the operating system.
            [SignalInfo: *** SIGSEGV (@0x0) received by PID 70 (TID 0x7f01) from PID 0 ***]
        exits: -11
    cause: t/1
    exit_code: -11
    line: "FatalError: `Segmentation fault`"
