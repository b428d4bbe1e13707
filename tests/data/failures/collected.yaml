# More failures that a model wrote and labelled after public bug reports, with no sight of
# gangrun's code. The format is that of written.yaml.
cases:
  deepspeed-only-rank-zero-saves:
    about: Only rank 0 calls save_checkpoint, so it waits in a collective after all the others have finished well.
    source: https://github.com/huggingface/accelerate/issues/2912
    roles: {trainer: {size: 4}}
    timeline:
      - {at: 600, job: [trainer/0, trainer/1, trainer/2, trainer/3], prints: "epoch 3 of 3 complete\n"}
      - {at: 600.5, job: trainer/0, prints: "[2025-06-11 04:01:07,010] [INFO] [logging.py:96:log_dist] [Rank 0] [Torch] Checkpoint final is about to be saved!\n"}
      - {at: 601, job: [trainer/1, trainer/2, trainer/3], prints: "all done\n"}
      - {at: 604, job: [trainer/1, trainer/2, trainer/3], exits: 0}
      - at: 2401
        job: trainer/0
        prints: |
          [rank0]:[E611 04:31:07.100113902 ProcessGroupNCCL.cpp:1537] [PG 0 Rank 0] Timeout at NCCL work: 9120, last enqueued NCCL work: 9120, last completed NCCL work: 9119.
          [rank0]:[E611 04:31:07.208113902 ProcessGroupNCCL.cpp:632] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9120, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=1800000) ran for 1800017 milliseconds before timing out.
          terminate called after throwing an instance of 'c10::DistBackendError'
            what():  [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9120, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=1800000) ran for 1800017 milliseconds before timing out.
        exits: -6
    cause: trainer/0
    line: Watchdog caught collective operation timeout
    true_remedy: Call save_checkpoint on every rank; a longer timeout will not help.
  sglang-graph-capture-hides-a-missing-header:
    about: A kernel does not compile during graph capture, and the message ends in hints about memory that do not apply.
    source: https://github.com/sgl-project/sglang/issues/5389
    roles: {server: {service: true}, eval: {}}
    timeline:
      - {at: 5, job: eval/0, prints: "waiting for the server\n"}
      - at: 71
        job: server/0
        prints: |
          [2025-06-11 04:20:55 TP0] Scheduler hit an exception: Traceback (most recent call last):
            File "/env/site-packages/torch/utils/cpp_extension.py", line 2120, in _run_ninja_build
              raise RuntimeError(message) from e
          RuntimeError: Error building extension 'batch_prefill_with_kv_cache'

          During handling of the above exception, another exception occurred:

          Traceback (most recent call last):
            File "/env/site-packages/sglang/srt/model_executor/cuda_graph_runner.py", line 269, in __init__
              raise Exception(
          Exception: Capture cuda graph failed: Error building extension 'batch_prefill_with_kv_cache': [1/9] /usr/local/cuda-11.7/bin/nvcc --generate-dependencies-with-compile -O3 -std=c++17 -c batch_prefill.cu -o batch_prefill.cuda.o
          FAILED: batch_prefill.cuda.o
          /env/site-packages/flashinfer/data/include/flashinfer/vec_dtypes.cuh:21:10: fatal error: cuda_fp8.h: No such file or directory
             21 | #include <cuda_fp8.h>
          compilation terminated.
          ninja: build stopped: subcommand failed.

          Possible solutions:
          1. set --mem-fraction-static to a smaller value (e.g., 0.8 or 0.7)
          2. set --cuda-graph-max-bs to a smaller value (e.g., 16)
          3. disable torch compile by not using --enable-torch-compile
          4. disable CUDA graph by --disable-cuda-graph. (Not recommended. Huge performance loss)
          Open an issue on GitHub https://github.com/sgl-project/sglang/issues/new/choose
          [2025-06-11 04:20:55] Received sigquit from a child process. It usually means the child failed.
      - {at: 71.5, job: server/0, exits: -9}
    cause: server/0
    line: 'cuda_fp8.h: No such file or directory'
    true_remedy: Point CUDA_HOME at a CUDA 12 toolkit; memory settings will not help.
  torch-one-rank-has-a-batch-more:
    about: Three ranks finish and leave with code 0, while the fourth has one more batch and reduces with nobody.
    source: https://github.com/k2-fsa/snowfall/issues/152
    roles: {trainer: {size: 4}}
    timeline:
      - {at: 90, job: [trainer/0, trainer/1, trainer/2, trainer/3], prints: "epoch 9 batch 411 loss 0.412\n"}
      - at: 90.4
        job: [trainer/0, trainer/1, trainer/3]
        prints: |
          epoch 9 done after 412 batches
          training finished
      - {at: 91.5, job: [trainer/0, trainer/1, trainer/3], exits: 0}
      - at: 91.6
        job: trainer/2
        prints: |
          [rank2]: Traceback (most recent call last):
          [rank2]:   File "/data/asr/train.py", line 203, in train_one_epoch
          [rank2]:     loss.backward()
          [rank2]:   File "/env/site-packages/torch/autograd/graph.py", line 824, in _engine_run_backward
          [rank2]:     return Variable._execution_engine.run_backward(
          [rank2]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.4.0.11]:27419
      - {at: 92.3, job: trainer/2, exits: 1}
    cause: trainer/2
    line: loss.backward()
    true_remedy: Give every rank the same number of batches, or wrap the loop in DDP's join(); the network is fine.
  jax-coordinator-leaves-without-shutdown:
    about: Process 0 leaves with code 0 and no shutdown barrier, which takes the coordination service from the others.
    source: https://github.com/marin-community/marin/pull/8287
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 800, job: [trainer/0, trainer/1, trainer/2], prints: "step 1000/1000 loss 2.702\n"}
      - {at: 801, job: [trainer/1, trainer/2], prints: "writing final checkpoint shards\n"}
      - {at: 803, job: trainer/0, prints: "tracker flushed, leaving without waiting for the other processes\n", exits: 0}
      - at: 803.4
        job: [trainer/1, trainer/2]
        prints: |
          E0611 04:31:07.409100    2291 coordination_service_agent.cc:311] Polled an error from coordination service (this can be an error from this or another task).
          F0611 04:31:07.410022    2291 client.h:77] Terminating process because the JAX distributed service detected fatal errors. This most likely indicates that another task died; see the other task logs for more details. Disable Python buffering, i.e. `python -u`, to be sure to see all the previous output. absl::Status: UNAVAILABLE: Failed to send RPC to coordination service. Either the leader task was preempted/died/restarted unexpectedly or this task is experiencing network issues. Check earlier logs from 1) this task, 2) the leader (usually slice 0 task 0), and 3) cluster scheduler to debug further.
          Additional GRPC error information from remote target coordination_service while calling /tensorflow.CoordinationService/PollForError:
          :UNKNOWN:Error received from peer  {grpc_message:"Socket closed", grpc_status:14}
        exits: -6
    cause: trainer/0
    line: leaving without waiting
    true_remedy: Call jax.distributed.shutdown() on every process before process 0 exits.
  torch-stats-unreadable-after-a-peers-oom:
    about: One rank runs out of memory and gathers its failure report out of turn, so its peer reads rubbish and exits first.
    source: https://github.com/wxjiao/Data-Rejuvenation/issues/1
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 200, job: trainer/0, prints: "| epoch 003 | update 8800 | loss 4.71 | wps 51200\n"}
      - at: 203
        job: trainer/1
        prints: |
          Traceback (most recent call last):
            File "/nmt/trainer.py", line 318, in train_step
              loss = criterion(model, sample)
            File "/env/site-packages/torch/nn/functional.py", line 2248, in log_softmax
              ret = input.log_softmax(dim, dtype=dtype)
          torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.42 GiB. GPU 1 has a total capacity of 31.74 GiB of which 1.10 GiB is free.
          | sending final stats before exit
      - at: 203.5
        job: trainer/0
        prints: |
          Traceback (most recent call last):
            File "/nmt/distributed_utils.py", line 177, in all_gather_list
              result.append(pickle.loads(bytes(out_buffer[header_size:header_size + enc_size].tolist())))
          _pickle.UnpicklingError: invalid load key, '\xc4'.

          During handling of the above exception, another exception occurred:

          Traceback (most recent call last):
            File "/nmt/trainer.py", line 361, in train_step
              logs = distributed_utils.all_gather_list(logs)
          Exception: Unable to unpickle data from other workers. all_gather_list requires all workers to enter the function together, so this error usually indicates that the workers have fallen out of sync somehow.
      - {at: 204.6, job: trainer/0, exits: 1}
      - {at: 207, job: trainer/1, exits: 1}
    cause: trainer/1
    line: CUDA out of memory
    true_remedy: Lower the tokens per batch, so that rank 1 fits on its GPU; no file is corrupt.
  jax-cudnn-handle-on-a-crowded-card:
    about: A second process on the same GPU finds its memory preallocated, so cuDNN cannot start, which XLA logs before a vague exception.
    source: https://github.com/jax-ml/jax/issues/17624
    roles: {trainer: {size: 2}}
    timeline:
      - at: 9
        job: trainer/0
        prints: |
          process 0 uses [cuda(id=0)]
          parameters initialised
      - {at: 9.5, job: trainer/1, prints: "process 1 uses [cuda(id=0)]\n"}
      - at: 11
        job: trainer/1
        prints: |
          2025-06-11 04:20:51.976765: E external/xla/xla/stream_executor/cuda/cuda_dnn.cc:439] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR
          2025-06-11 04:20:51.976798: E external/xla/xla/stream_executor/cuda/cuda_dnn.cc:443] Memory usage: 9437184 bytes free, 25438126080 bytes total.
          Traceback (most recent call last):
            File "/rl/ppo.py", line 52, in <module>
              key = jax.random.key(args.seed)
            File "/env/site-packages/jax/_src/compiler.py", line 238, in backend_compile
              return backend.compile(built_c, compile_options=options)
          jaxlib.xla_extension.XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed. Look at the errors above for more details.
      - {at: 12, job: trainer/1, exits: 1}
    cause: trainer/1
    line: Could not create cudnn handle
    true_remedy: Give each process its own GPU, or set XLA_PYTHON_CLIENT_PREALLOCATE=false.
  vllm-bad-regex-kills-the-engine:
    about: A regex that xgrammar cannot parse ends the engine instead of the request, and both trainers fail on it.
    source: https://github.com/vllm-project/vllm/issues/19270
    roles: {server: {service: true}, trainer: {size: 2}}
    timeline:
      - at: 240
        job: server/0
        prints: |
          ERROR 06-11 04:20:55 [core.py:502] EngineCore encountered a fatal error.
          ERROR 06-11 04:20:55 [core.py:502] Traceback (most recent call last):
          ERROR 06-11 04:20:55 [core.py:502]   File "/env/site-packages/vllm/v1/core/sched/scheduler.py", line 321, in schedule
          ERROR 06-11 04:20:55 [core.py:502]     if structured_output_req and structured_output_req.grammar:
          ERROR 06-11 04:20:55 [core.py:502]   File "/env/site-packages/xgrammar/compiler.py", line 171, in compile_regex
          ERROR 06-11 04:20:55 [core.py:502]     return CompiledGrammar._create_from_handle(self._handle.compile_regex(regex))
          ERROR 06-11 04:20:55 [core.py:502] RuntimeError: [04:20:55] /project/cpp/regex_converter.cc:73: Regex parsing error at position 9: Lookahead is not supported yet.
      - {at: 240.2, job: server/0, prints: "ERROR 06-11 04:20:55 [async_llm.py:408] vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above) for the root cause.\n"}
      - at: 241.5
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/rl/actor.py", line 77, in sample
          [rank1]:     out = client.completions.create(model=name, prompt=p, extra_body=extra)
          [rank1]:   File "/env/site-packages/openai/_base_client.py", line 1037, in request
          [rank1]:     raise self._make_status_error_from_response(err.response) from None
          [rank1]: openai.InternalServerError: Internal Server Error
        exits: 1
      - at: 242
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/rl/actor.py", line 91, in step
          [rank0]:     dist.all_gather_object(groups, mine)
          [rank0]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.4.0.13]:27419
        exits: 1
      - at: 245
        job: server/0
        prints: |
          INFO:     Shutting down
          INFO:     Application shutdown complete.
          INFO:     Finished server process [311]
        exits: 0
    cause: server/0
    line: Regex parsing error at position 9
    true_remedy: Drop the lookahead from the guided regex, or upgrade vLLM so that it rejects only that request.
  vllm-gloo-binds-to-loopback-on-one-node:
    about: The second node's name does not resolve, so gloo falls back to loopback there and the mesh fails on both nodes.
    source: https://github.com/vllm-project/vllm/issues/7074
    roles: {server: {service: true, size: 2}}
    timeline:
      - {at: 21, job: server/1, prints: "[rank1]:[W611 04:20:51.120 ProcessGroupGloo.cpp:721] Warning: Unable to resolve hostname to a (local) address. Using the loopback address as fallback. Manually set the network interface to bind to with GLOO_SOCKET_IFNAME. (function operator())\n"}
      - at: 21.2
        job: server/1
        prints: |
          [rank1]:[E611 04:20:51.320 ProcessGroupGloo.cpp:144] Gloo connectFullMesh failed with [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:144] no error
          ERROR 06-11 04:20:51 worker_base.py:382] Error executing method init_device. This might cause deadlock in distributed execution.
          ERROR 06-11 04:20:51 worker_base.py:382] Traceback (most recent call last):
          ERROR 06-11 04:20:51 worker_base.py:382]   File "/env/site-packages/vllm/distributed/parallel_state.py", line 182, in __init__
          ERROR 06-11 04:20:51 worker_base.py:382]     cpu_group = torch.distributed.new_group(ranks, backend="gloo")
          ERROR 06-11 04:20:51 worker_base.py:382] RuntimeError: Gloo connectFullMesh failed with [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:144] no error
      - at: 22.5
        job: server/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/env/site-packages/vllm/distributed/parallel_state.py", line 182, in __init__
          [rank0]:     cpu_group = torch.distributed.new_group(ranks, backend="gloo")
          [rank0]: RuntimeError: Gloo connectFullMesh failed with [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:144] no error
        exits: 1
      - {at: 23, job: server/1, exits: 1}
    cause: server/1
    line: Gloo connectFullMesh failed
    true_remedy: Set GLOO_SOCKET_IFNAME on the second node, or make its host name resolve.
  sglang-nan-probabilities-behind-a-router:
    about: Sampling asserts on NaN in one server, and the router and the trainer complain before that server is gone.
    source: https://github.com/sgl-project/sglang/issues/21460
    roles: {server: {service: true, size: 2}, router: {service: true}, trainer: {}}
    timeline:
      - {at: 400, job: [server/0, server/1], prints: "[2025-06-11 04:20:55] INFO:     10.4.0.14:38404 - \"POST /update_weights_from_tensor HTTP/1.1\" 200 OK\n"}
      - at: 404
        job: server/1
        prints: |
          /pytorch/aten/src/ATen/native/cuda/TensorCompare.cu:112: _assert_async_cuda_kernel: block: [0,0,0], thread: [0,0,0] Assertion `probability tensor contains either `inf`, `nan` or element < 0` failed.
          [2025-06-11 04:20:55 DP1 TP1] Scheduler hit an exception: Traceback (most recent call last):
            File "/env/site-packages/sglang/srt/managers/scheduler_output_processor_mixin.py", line 361, in process_batch_result_decode
              result.copy_done.synchronize()
          torch.AcceleratorError: CUDA error: device-side assert triggered
          For debugging consider passing CUDA_LAUNCH_BLOCKING=1
          Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.
          [2025-06-11 04:20:55] SIGQUIT received. signum=None, frame=None. It usually means one child failed.
      - {at: 406, job: router/0, prints: "2025-06-11 04:20:57 ERROR sglang_router_rs::routers::http::router: src/routers/http/router.rs:512: Failed to send typed request worker_url=http://node-b:30000 route=/generate error=error sending request for url (http://node-b:30000/generate)\n"}
      - at: 406.2
        job: trainer/0
        prints: |
          Traceback (most recent call last):
            File "/rl/http_utils.py", line 140, in post
              response.raise_for_status()
          httpx.HTTPStatusError: Server error '500 Internal Server Error' for url 'http://node-c:3000/generate'
          For more information check: https://developer.mozilla.org/en-US/docs/Web/HTTP/Status/500
        exits: 1
      - {at: 409, job: server/1, exits: -9}
    cause: server/1
    line: probability tensor contains either `inf`, `nan` or element < 0
    true_remedy: Turn DP attention off, or otherwise remove the NaN logits after the weight update; no index is out of range.
  verl-reward-keys-differ-after-handled-timeouts:
    about: The grader's timeouts are handled, and validation later fails because only some samples report a score key.
    source: https://github.com/verl-project/verl/issues/2320
    roles: {driver: {}}
    timeline:
      - at: 300
        job: driver/0
        prints: |
          (TaskRunner pid=4410) Timeout during comparison
          (TaskRunner pid=4410) Traceback (most recent call last):
          (TaskRunner pid=4410)   File "/env/site-packages/math_verify/grader.py", line 700, in compare_single_extraction_wrapper
          (TaskRunner pid=4410)     return compare_single_extraction(g, t)
          (TaskRunner pid=4410) math_verify.errors.TimeoutException: Operation timed out!
      - {at: 340, job: driver/0, prints: "(TaskRunner pid=4410) validation generation end\n"}
      - at: 343
        job: driver/0
        prints: |
          Error executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'data.truncation=error', 'actor_rollout_ref.nccl_timeout=1800']
          Traceback (most recent call last):
            File "/verl/verl/trainer/main_ppo.py", line 77, in run_ppo
              ray.get(runner.run.remote(config))
          ray.exceptions.RayTaskError(AssertionError): ray::TaskRunner.run() (pid=4410, ip=10.4.0.11, actor_id=07c1f201000000, repr=<main_ppo.TaskRunner object at 0x7f44a5>)
            File "/verl/verl/trainer/ppo/ray_trainer.py", line 1010, in fit
              val_metrics = self._validate()
            File "/verl/verl/trainer/ppo/ray_trainer.py", line 731, in _validate
              assert len(lst) == 0 or len(lst) == len(sample_scores), f"{key_info}: {len(lst)=}, {len(sample_scores)=}"
          AssertionError: score: len(lst)=30, len(sample_scores)=530

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
        exits: 1
    cause: driver/0
    line: 'score: len(lst)=30, len(sample_scores)=530'
    not: [Operation timed out]
    true_remedy: Make the reward function return the same keys for every data source.
  ray-gcs-runs-out-of-descriptors:
    about: The head's GCS runs out of file descriptors and stays up, while a node and the driver give up on it.
    source: https://github.com/ray-project/ray/issues/29696
    roles: {head: {service: true}, node: {service: true}, driver: {}}
    timeline:
      - {at: 20, job: driver/0, prints: "starting 3000 simulation actors\n"}
      - {at: 37, job: head/0, prints: "E0611 04:20:52.624350177    1647 tcp_server_posix.cc:213]    Failed accept4: Too many open files\n"}
      - {at: 42, job: driver/0, prints: "(raylet, ip=10.4.0.12) [2025-06-11 04:20:57,636 E 2165 2165] gcs_rpc_client.h:202: Failed to connect to GCS at address 10.4.0.11:6379 within 5 seconds. [repeated 212x across cluster]\n"}
      - {at: 102, job: driver/0, prints: "[2025-06-11 04:21:57,798 E 9120 9188] gcs_rpc_client.h:554: Failed to connect to GCS within 60 seconds. GCS may have been killed. It's either GCS is terminated by `ray stop` or is killed unexpectedly. If it is killed unexpectedly, see the log file gcs_server.out. The program will terminate.\n", exits: 1}
      - at: 103
        job: node/0
        prints: |
          Some Ray subprocesses exited unexpectedly:
            raylet [exit code=1]

          Remaining processes will be killed.
        exits: 1
    cause: head/0
    line: Too many open files
    true_remedy: Raise ulimit -n before starting the Ray head.
  megatron-checkpoint-worker-dies-and-nobody-is-told:
    about: One rank's background checkpoint process fails, the rank waits for it for ever, and its peers time out.
    source: https://github.com/NVIDIA/Megatron-LM/issues/6970
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 900, job: trainer/0, prints: "  scheduled an async checkpoint save at iteration    4000 to /nfs/ckpt/dense\n"}
      - at: 904
        job: trainer/1
        prints: |
          Process SpawnProcess-1:
          Traceback (most recent call last):
            File "/usr/lib/python3.12/multiprocessing/process.py", line 314, in _bootstrap
              self.run()
            File "/opt/mlm/megatron/core/dist_checkpointing/strategies/async_utils.py", line 455, in async_loop
              item.async_fn(*async_fn_args, **item.async_fn_kwargs)
            File "/opt/mlm/megatron/core/dist_checkpointing/strategies/filesystem_async.py", line 352, in write_preloaded_data
              os.fsync(stream.fileno())
          OSError: [Errno 122] Disk quota exceeded
      - {at: 905, job: trainer/0, prints: "[after training is done] datetime: 2025-06-11 04:21:06\n"}
      - at: 1512
        job: trainer/0
        prints: |
          [rank0]:[E611 04:31:07.208113902 ProcessGroupNCCL.cpp:632] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=48112, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600017 milliseconds before timing out.
          terminate called after throwing an instance of 'c10::DistBackendError'
            what():  [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=48112, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600017 milliseconds before timing out.
        exits: -6
      - at: 1512.2
        job: trainer/2
        prints: |
          [rank2]:[E611 04:31:07.228113902 ProcessGroupNCCL.cpp:632] [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=48112, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600035 milliseconds before timing out.
          terminate called after throwing an instance of 'c10::DistBackendError'
            what():  [PG ID 0 PG GUID 0(default_pg) Rank 2] Process group watchdog thread terminated with exception: [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=48112, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600035 milliseconds before timing out.
        exits: -6
    cause: trainer/1
    line: Disk quota exceeded
    true_remedy: Free space or raise the quota on the checkpoint directory; a longer timeout will not help.
  deepspeed-swap-file-is-short:
    about: A full NVMe drive leaves one rank's swap file short, and a C assertion aborts it with a slow core dump.
    source: https://github.com/deepspeedai/DeepSpeed/issues/3376
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 210, job: trainer/0, prints: "[2025-06-11 04:20:50,101] [INFO] [utils.py:785:see_memory_usage] Before initializing optimizer states\n"}
      - at: 262
        job: trainer/1
        prints: |
          /nvme/zero_stage_3/optimizer/rank1/140112093381.tensor.swp: buffer nbytes != file bytes 2000683008 != 1476395008
          python: /env/site-packages/deepspeed/ops/csrc/aio/py_lib/deepspeed_py_aio_handle.cpp:228: int deepspeed_aio_handle_t::pread(const at::Tensor&, const char*, bool, bool): Assertion `static_cast<long long int>(buffer.nbytes()) == num_file_bytes' failed.
      - at: 281
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/big/pretrain.py", line 64, in main
          [rank0]:     engine, opt, _, _ = deepspeed.initialize(model=model, config=cfg)
          [rank0]: torch.distributed.DistBackendError: NCCL error in: /pytorch/torch/csrc/distributed/c10d/NCCLUtils.cpp:77, remote process exited or there was a network error, NCCL version 2.26.2
          [rank0]: ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
          [rank0]: Last error:
          [rank0]: socketProgress: Connection closed by remote peer node-b<41822>
        exits: 1
      - {at: 281.3, job: trainer/1, exits: -6}
    cause: trainer/1
    line: buffer nbytes != file bytes
    true_remedy: Give nvme_path enough free space for the optimizer state.
  deepspeed-loss-scale-hits-the-floor:
    about: fp16 overflows at every step until the loss scale cannot fall further.
    source: https://github.com/deepspeedai/DeepSpeedExamples/issues/418
    roles: {trainer: {}}
    timeline:
      - {at: 80, job: trainer/0, prints: "[2025-06-11 04:20:50,101] [INFO] [loss_scaler.py:183:update_scale] [deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 4, reducing to 2\n"}
      - {at: 84, job: trainer/0, prints: "[2025-06-11 04:20:54,230] [INFO] [loss_scaler.py:183:update_scale] [deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 2, reducing to 1\n"}
      - at: 88
        job: trainer/0
        prints: |
          Traceback (most recent call last):
            File "/rlhf/reward/main.py", line 322, in main
              rm_model.step()
            File "/env/site-packages/deepspeed/runtime/zero/stage3.py", line 1694, in _overflow_check_and_loss_scale_update
              self._update_scale(self.overflow)
            File "/env/site-packages/deepspeed/runtime/fp16/loss_scaler.py", line 175, in update_scale
              raise Exception(
          Exception: Current loss scale already at minimum - cannot decrease scale anymore. Exiting run.
            3%|▎         | 19/640 [01:20<43:31,  4.21s/it]
      - at: 89
        job: trainer/0
        prints: |
          Exception ignored in atexit callback: <function matmul_ext_update_autotune_table at 0x7f2c1a0d0550>
          Traceback (most recent call last):
            File "/env/site-packages/deepspeed/ops/transformer/inference/triton/matmul_ext.py", line 73, in load
              with open(self.file_path, 'rb') as handle:
          FileNotFoundError: [Errno 2] No such file or directory: '/home/ml/.triton/autotune/Fp16Matmul_2d_kernel.pickle'
        exits: 1
    cause: trainer/0
    line: Current loss scale already at minimum
    true_remedy: Train in bf16, or remove whatever makes the gradients overflow.
  megatron-expert-rank-gets-no-tokens:
    about: One expert-parallel rank reshapes an empty buffer and hangs on its way out, and the others time out ten minutes later.
    source: https://github.com/NVIDIA/Megatron-LM/issues/1877
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 70, job: trainer/2, prints: " [2025-06-11 04:20:55] iteration        3/   40000 | consumed samples:          768 | elapsed time per iteration (ms): 2114.6 | lm loss: 2.418803E+00 | grad norm: 0.412 | number of skipped iterations:   0 | number of nan iterations:   0 |\n"}
      - at: 72
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/opt/mlm/pretrain_gpt.py", line 152, in forward_step
          [rank1]:     output_tensor = model(tokens, position_ids, attention_mask, labels=labels)
          [rank1]:   File "/opt/mlm/megatron/core/transformer/moe/token_dispatcher.py", line 803, in combine_postprocess
          [rank1]:     output = output.view(self.hidden_shape)
          [rank1]: RuntimeError: shape '[1024, 1, 2048]' is invalid for input of size 0
      - {at: 73, job: trainer/1, prints: "[rank1]:[W611 04:21:08.551209110 ProcessGroupNCCL.cpp:1479] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. For more info, please see https://pytorch.org/docs/stable/distributed.html#shutdown (function operator())\n"}
      - at: 672
        job: trainer/2
        prints: |
          [rank2]:[E611 04:31:07.228113902 ProcessGroupNCCL.cpp:632] [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=388, OpType=ALLTOALL_BASE, NumelIn=2097152, NumelOut=2097152, Timeout(ms)=600000) ran for 600035 milliseconds before timing out.
          terminate called after throwing an instance of 'c10::DistBackendError'
            what():  [PG ID 0 PG GUID 0(default_pg) Rank 2] Process group watchdog thread terminated with exception: [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=388, OpType=ALLTOALL_BASE, NumelIn=2097152, NumelOut=2097152, Timeout(ms)=600000) ran for 600035 milliseconds before timing out.
        exits: -6
      - at: 672.3
        job: trainer/0
        prints: |
          [rank0]:[E611 04:31:07.208113902 ProcessGroupNCCL.cpp:632] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=388, OpType=ALLTOALL_BASE, NumelIn=2097152, NumelOut=2097152, Timeout(ms)=600000) ran for 600017 milliseconds before timing out.
          terminate called after throwing an instance of 'c10::DistBackendError'
            what():  [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=388, OpType=ALLTOALL_BASE, NumelIn=2097152, NumelOut=2097152, Timeout(ms)=600000) ran for 600017 milliseconds before timing out.
        exits: -6
    cause: trainer/1
    line: is invalid for input of size 0
    true_remedy: Use another token dispatcher or parallel layout, or a Megatron that handles a rank with no tokens; a longer timeout will not help.
  jax-one-process-stalls-in-restore:
    about: One process never finishes reading the checkpoint, and the barrier's message names both it and the first task to arrive.
    source: https://github.com/marin-community/marin/pull/8538
    roles: {trainer: {size: 4}}
    timeline:
      - {at: 30, job: [trainer/0, trainer/1, trainer/2, trainer/3], prints: "INFO:checkpoint:Restoring step 88000 from /bucket/hero/step-88000\n"}
      - {at: 410, job: trainer/1, prints: "INFO:checkpoint:Finished reading in 380.2s\n"}
      - {at: 432, job: [trainer/0, trainer/2], prints: "INFO:checkpoint:Finished reading in 402.0s\n"}
      - at: 2210
        job: [trainer/1, trainer/0, trainer/2]
        prints: |
          Traceback (most recent call last):
            File "/hero/restore.py", line 97, in restore
              barrier_sync_named("post_restore", timeout=1800)
          jax.errors.JaxRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Id: post_restore::0. This usually happens because a task triggered the barrier too early or too slowly. Please look at the task logs (both timed out and first task) to debug further.
          # of tasks that reached the barrier: 3/4.
          The first task at the barrier: /job:jax_worker/replica:0/task:1. Some timed out task names:
          /job:jax_worker/replica:0/task:3

          RPC: /tensorflow.CoordinationService/Barrier [type.googleapis.com/tensorflow.CoordinationServiceError='']
      - {at: 2213, job: [trainer/1, trainer/0, trainer/2], exits: 1}
    cause: trainer/3
    line: Restoring step 88000
    true_remedy: Restart, and look into the stalled storage read on process 3's node.
  deepspeed-toolkit-differs-on-one-node:
    about: One node's CUDA toolkit does not match torch, and a destructor's AttributeError is the last thing that its rank prints.
    source: https://github.com/deepspeedai/DeepSpeed/issues/1077
    roles: {trainer: {size: 2}}
    timeline:
      - at: 30
        job: trainer/0
        prints: |
          Using /home/ml/.cache/torch_extensions/py310_cu118 as PyTorch extensions root...
          Building extension module cpu_adam...
      - at: 30.5
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/lab/tune.py", line 88, in main
          [rank1]:     opt = DeepSpeedCPUAdam(model.parameters(), lr=2e-5)
          [rank1]:   File "/env/site-packages/deepspeed/ops/op_builder/builder.py", line 110, in assert_no_cuda_mismatch
          [rank1]:     raise CUDAMismatchException(
          [rank1]: deepspeed.ops.op_builder.builder.CUDAMismatchException: >- DeepSpeed Op Builder: Installed CUDA version 12.4 does not match the version torch was compiled with 11.8, unable to compile cuda/cpp extensions without a matching cuda version.
      - at: 31
        job: trainer/1
        prints: |
          Exception ignored in: <function DeepSpeedCPUAdam.__del__ at 0x7f88e1c3a830>
          Traceback (most recent call last):
            File "/env/site-packages/deepspeed/ops/adam/cpu_adam.py", line 102, in __del__
              self.ds_opt_adam.destroy_adam(self.opt_id)
          AttributeError: 'DeepSpeedCPUAdam' object has no attribute 'ds_opt_adam'
      - {at: 32, job: trainer/1, exits: 1}
    cause: trainer/1
    line: Installed CUDA version 12.4 does not match the version torch was compiled with 11.8
    true_remedy: Use a CUDA toolkit on that node that matches torch's.
  megatron-last-rank-misses-the-tracker-file:
    about: The last rank hands wandb the checkpoint tracker before rank 0 has written it, and wandb keeps it alive past its peers' complaints.
    source: https://github.com/NVIDIA/Megatron-LM/issues/1653
    roles: {trainer: {size: 4}}
    timeline:
      - {at: 500, job: trainer/3, prints: " [2025-06-11 04:20:55] iteration     2000/   40000 | consumed samples:       512000 | elapsed time per iteration (ms): 2114.6 | lm loss: 2.418803E+00 | grad norm: 0.412 | number of skipped iterations:   0 | number of nan iterations:   0 |\n"}
      - {at: 501, job: trainer/0, prints: "saving checkpoint at iteration    2000 to /nfs/ckpt/moe in torch_dist format\n"}
      - at: 544
        job: trainer/3
        prints: |
          [rank3]: Traceback (most recent call last):
          [rank3]:   File "/opt/mlm/megatron/training/wandb_utils.py", line 36, in on_save_checkpoint_success
          [rank3]:     artifact.add_file(tracker_filename)
          [rank3]:   File "/env/site-packages/wandb/sdk/artifacts/artifact.py", line 1422, in add_file
          [rank3]:     raise ValueError(f"Path is not a file: {local_path!r}")
          [rank3]: ValueError: Path is not a file: '/nfs/ckpt/moe/latest_checkpointed_iteration.txt'
      - {at: 545, job: trainer/0, prints: "  successfully saved checkpoint from iteration    2000 to /nfs/ckpt/moe [ t 1/1, p 1/4 ]\n"}
      - at: 549
        job: trainer/3
        prints: |
          wandb: uploading output.log; uploading config.yaml
          wandb: Run summary:
          wandb:    lm loss 2.4188
          wandb: Find logs at: /nfs/wandb/run-20250611_041100-p0aa/logs
      - at: 552
        job: trainer/2
        prints: |
          [rank2]: Traceback (most recent call last):
          [rank2]:   File "/opt/mlm/megatron/training/checkpointing.py", line 601, in save_checkpoint
          [rank2]:     torch.distributed.barrier()
          [rank2]: torch.distributed.DistBackendError: NCCL error in: /pytorch/torch/csrc/distributed/c10d/NCCLUtils.cpp:77, remote process exited or there was a network error, NCCL version 2.26.2
          [rank2]: ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
          [rank2]: Last error:
          [rank2]: socketProgress: Connection closed by remote peer node-d<41822>
        exits: 1
      - {at: 553, job: trainer/3, exits: 1}
    cause: trainer/3
    line: Path is not a file
    true_remedy: Make the last rank wait until rank 0 has written the tracker file, or stop logging checkpoints to wandb.
  vllm-stale-weight-group:
    about: The server still holds an earlier client's weight group and stays up, while the trainer gets a vague NCCL error.
    source: https://github.com/huggingface/trl/issues/3408
    roles: {server: {service: true}, trainer: {size: 2}}
    timeline:
      - at: 60
        job: server/0
        prints: |
          INFO:     10.4.0.12:52504 - "POST /init_communicator/ HTTP/1.1" 200 OK
          ERROR 06-11 04:20:55 [core.py:459] Invocation of collective_rpc method failed
          ERROR 06-11 04:20:55 [core.py:459] Traceback (most recent call last):
          ERROR 06-11 04:20:55 [core.py:459]   File "/env/site-packages/vllm/v1/engine/core.py", line 456, in _handle_client_request
          ERROR 06-11 04:20:55 [core.py:459]     output.result = method(
          ERROR 06-11 04:20:55 [core.py:459]   File "/env/site-packages/trl/scripts/vllm_serve.py", line 103, in init_communicator
          ERROR 06-11 04:20:55 [core.py:459]     raise RuntimeError("Weight update group already initialized. Call close_communicator first.")
          ERROR 06-11 04:20:55 [core.py:459] RuntimeError: Weight update group already initialized. Call close_communicator first.
      - {at: 61, job: trainer/0, prints: "INFO 06-11 04:20:56 [pynccl.py:69] vLLM is using nccl==2.21.5\n"}
      - at: 63
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/grpo/train.py", line 54, in <module>
          [rank0]:     trainer = GRPOTrainer(model=name, args=cfg, reward_funcs=rewards)
          [rank0]:   File "/env/site-packages/trl/extras/vllm_client.py", line 248, in init_communicator
          [rank0]:     self.pynccl_comm = PyNcclCommunicator(pg, device=0)
          [rank0]: RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)
      - {at: 65, job: trainer/0, exits: 1}
    cause: server/0
    line: Weight update group already initialized
    true_remedy: Restart the server, or close the old communicator before opening a new one.
  sglang-second-node-has-no-kernel-for-its-card:
    about: The second node of one server has cards that its kernels do not support, and the first node's scheduler then loses it.
    source: https://github.com/sgl-project/sglang/issues/13342
    roles: {server: {service: true, size: 2}}
    timeline:
      - {at: 130, job: server/0, prints: "[2025-06-11 04:20:55 TP0] Capture cuda graph begin. This can take up to several minutes. avail mem=9.81 GB\n"}
      - at: 133
        job: server/1
        prints: |
          [2025-06-11 04:20:55 TP1] Scheduler hit an exception: Traceback (most recent call last):
            File "/env/site-packages/sglang/srt/model_executor/cuda_graph_runner.py", line 383, in __init__
              raise Exception(
          Exception: Capture cuda graph failed: No supported CUDA architectures found for major versions [10].
          Possible solutions:
          1. set --mem-fraction-static to a smaller value (e.g., 0.8 or 0.7)
          2. set --cuda-graph-max-bs to a smaller value (e.g., 16)
          3. disable torch compile by not using --enable-torch-compile
          4. disable CUDA graph by --disable-cuda-graph. (Not recommended. Huge performance loss)
      - at: 134
        job: server/0
        prints: |
          [2025-06-11 04:20:55 TP0] Scheduler hit an exception: Traceback (most recent call last):
            File "/env/site-packages/sglang/srt/model_executor/cuda_graph_runner.py", line 383, in __init__
              raise Exception(
          Exception: Capture cuda graph failed: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:544] Connection closed by peer [10.4.0.12]:31077
          Possible solutions:
          1. set --mem-fraction-static to a smaller value (e.g., 0.8 or 0.7)
          2. set --cuda-graph-max-bs to a smaller value (e.g., 16)
          [2025-06-11 04:20:55] Received sigquit from a child process. It usually means the child failed.
      - {at: 134.3, job: server/0, exits: -9}
      - {at: 134.6, job: server/1, prints: "[2025-06-11 04:20:55] Received sigquit from a child process. It usually means the child failed.\n", exits: -9}
    cause: server/1
    line: No supported CUDA architectures found
    true_remedy: Choose a MoE backend or build that supports that node's GPU architecture; memory settings will not help.
  torch-gather-of-nothing-divides-by-zero:
    about: A rank with no detections gathers an empty tensor over gloo and dies of SIGFPE, and a peer's exit is seen first.
    source: https://github.com/pytorch/pytorch/issues/85234
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 60, job: trainer/0, prints: "eval: gathering 184 boxes\n"}
      - {at: 60, job: trainer/1, prints: "eval: gathering 97 boxes\n"}
      - {at: 60.1, job: trainer/2, prints: "eval: gathering 0 boxes\n"}
      - at: 60.2
        job: trainer/2
        prints: |
          Fatal Python error: Floating point exception

          Thread 0x00007f51c2a1f740 (most recent call first):
            File "/env/site-packages/torch/distributed/distributed_c10d.py", line 3733 in all_gather
            File "/repo/det/evaluate.py", line 44 in collect_boxes
            File "/repo/det/main.py", line 130 in <module>
      - at: 61.8
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/repo/det/evaluate.py", line 44, in collect_boxes
          [rank0]:     dist.all_gather(parts, boxes)
          [rank0]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:525] Read error [10.4.0.13]:9034: Connection reset by peer
        exits: 1
      - {at: 61.9, job: trainer/2, exits: -8}
      - at: 62
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/repo/det/evaluate.py", line 44, in collect_boxes
          [rank1]:     dist.all_gather(parts, boxes)
          [rank1]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.4.0.11]:27419
        exits: 1
    cause: trainer/2
    line: Floating point exception
    true_remedy: Pad the tensors to one non-zero size before all_gather.
  megatron-dataset-helpers-do-not-compile:
    about: Rank 0 cannot build the dataset helpers and leaves by sys.exit with no traceback, and the others lose its store.
    source: https://github.com/NVIDIA-NeMo/RL/issues/3109
    roles: {trainer: {size: 2}}
    timeline:
      - at: 18
        job: trainer/0
        prints: |
          > compiling dataset index builder ...
          make: Entering directory '/opt/mlm/megatron/core/datasets'
          /usr/bin/python3: No module named pybind11
          g++ -O3 -Wall -shared -std=c++11 -fPIC -fdiagnostics-color  helpers.cpp -o helpers_cpp
      - at: 19
        job: trainer/0
        prints: |
          helpers.cpp:12:10: fatal error: pybind11/pybind11.h: No such file or directory
             12 | #include <pybind11/pybind11.h>
                |          ^~~~~~~~~~~~~~~~~~~~~
          compilation terminated.
          make: *** [Makefile:13: helpers_cpp] Error 1
          make: Leaving directory '/opt/mlm/megatron/core/datasets'
          ERROR:megatron.core.datasets.utils:Failed to compile the C++ dataset helper functions
      - at: 19.8
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/opt/mlm/pretrain_gpt.py", line 301, in <module>
          [rank1]:     pretrain(
          [rank1]:   File "/opt/mlm/megatron/training/initialize.py", line 221, in _compile_dependencies
          [rank1]:     torch.distributed.barrier()
          [rank1]: torch.distributed.DistBackendError: [1] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0', but store->get('0') got error: Connection reset by peer
          [rank1]: This may indicate a possible application crash on rank 0 or a network set up issue.
        exits: 1
      - {at: 20.4, job: trainer/0, exits: 1}
    cause: trainer/0
    line: pybind11
    true_remedy: Install pybind11 for the Python that make runs.
  torch-checkpoint-exception-carries-another-ranks-error:
    about: One rank's disk fills during a sharded save, and every rank raises the same exception, which names it.
    source: https://github.com/meta-pytorch/torchforge/issues/568
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 300, job: trainer/0, prints: "saving step 1500 to /scratch/run7/step-1500\n"}
      - at: 331
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/opt/lm/ckpt.py", line 58, in save
          [rank0]:   File "/env/site-packages/torch/distributed/checkpoint/utils.py", line 259, in all_reduce
          [rank0]: torch.distributed.checkpoint.api.CheckpointException: CheckpointException ranks:dict_keys([1])
          [rank0]: Traceback (most recent call last): (RANK 1)
          [rank0]:   File "/env/site-packages/torch/distributed/checkpoint/filesystem.py", line 411, in _write_files_from_queue
          [rank0]: OSError: [Errno 28] No space left on device
          [rank0]:
          [rank0]: During handling of the above exception, another exception occurred:
          [rank0]:
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/env/site-packages/torch/serialization.py", line 798, in __exit__
          [rank0]: RuntimeError: [enforce fail at inline_container.cc:664] . unexpected pos 1216 vs 1110
      - at: 331.02
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/opt/lm/ckpt.py", line 58, in save
          [rank1]:   File "/env/site-packages/torch/distributed/checkpoint/utils.py", line 259, in all_reduce
          [rank1]: torch.distributed.checkpoint.api.CheckpointException: CheckpointException ranks:dict_keys([1])
          [rank1]: Traceback (most recent call last): (RANK 1)
          [rank1]:   File "/env/site-packages/torch/distributed/checkpoint/filesystem.py", line 411, in _write_files_from_queue
          [rank1]: OSError: [Errno 28] No space left on device
          [rank1]:
          [rank1]: During handling of the above exception, another exception occurred:
          [rank1]:
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/env/site-packages/torch/serialization.py", line 798, in __exit__
          [rank1]: RuntimeError: [enforce fail at inline_container.cc:664] . unexpected pos 1216 vs 1110
      - {at: 332.1, job: trainer/0, exits: 1}
      - {at: 332.6, job: trainer/1, exits: 1}
    cause: trainer/1
    line: No space left on device
    true_remedy: Free disk space on rank 1's node, or keep fewer checkpoints.
  torch-ddp-on-a-card-with-a-local-protection-fault:
    about: One node's InfiniBand card reports a local protection error, and its peer then runs out of retries against it.
    source: https://github.com/NVIDIA/nccl/issues/928
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 12, job: [trainer/0, trainer/1], prints: "NCCL version 2.18.3+cuda12.2\n"}
      - at: 14
        job: trainer/1
        prints: |
          node-b:7710:7802 [0] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 10.4.0.11<50213> with error 4, opcode 32611, len 32611, vendor err 81 (Send)
          node-b:7710:7802 [0] NCCL INFO transport/net.cc:1008 -> 6
          node-b:7710:7802 [0] NCCL INFO proxy.cc:858 -> 6 [Proxy Thread]
      - at: 15
        job: trainer/1
        prints: |
          [E ProcessGroupNCCL.cpp:474] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
          terminate called after throwing an instance of 'std::runtime_error'
            what():  [Rank 1] NCCL watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.18.3
      - at: 23
        job: trainer/0
        prints: |
          node-a:6120:6215 [0] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 10.4.0.12<38861> with error 12, opcode 0, len 0, vendor err 129 (Recv)
          terminate called after throwing an instance of 'std::runtime_error'
            what():  [Rank 0] NCCL watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.18.3
        exits: -6
      - {at: 24, job: trainer/1, exits: -6}
    cause: trainer/1
    line: with error 4, opcode 32611, len 32611, vendor err 81
    true_remedy: Mend GPUDirect RDMA on node-b (as a rule, turn PCIe ACS off), or leave that node out.
  ray-memory-monitor-kills-an-actor:
    about: Ray's monitor kills an actor as the host's memory fills, and the message ends in a table and hints.
    source: https://github.com/real-stanford/flingbot/issues/11
    roles: {driver: {}}
    timeline:
      - {at: 2000, job: driver/0, prints: "episode 4180 return 0.62\n"}
      - at: 2004
        job: driver/0
        prints: |
          Traceback (most recent call last):
            File "/sim/collect.py", line 152, in <module>
              results = ray.get(pending)
            File "/env/site-packages/ray/_private/worker.py", line 2523, in get
              raise value
          ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.
          Memory on the node (IP: 10.4.0.11, ID: 77ab01) where the task (actor ID: 19fe0c01000000, name=Env.__init__, pid=5120, memory used=7.31GB) was running was 119.60GB / 125.50GB (0.952988), which exceeds the memory usage threshold of 0.95. Ray killed this worker (ID: c4410e) because it was the most recently scheduled task; to see more information about memory usage on this node, use `ray logs raylet.out -ip 10.4.0.11`. Top 10 memory users:
          PID	MEM(GB)	COMMAND
          5102	8.02	ray::Env.step
          5109	7.88	ray::Env.step
          5120	7.31	ray::Env
          4801	3.10	python collect.py
          Refer to the documentation on how to address the out of memory issue: https://docs.ray.io/en/latest/ray-core/scheduling/ray-oom-prevention.html. Consider provisioning more memory on this node or reducing task parallelism by requesting more CPUs per task. To adjust the kill threshold, set the environment variable `RAY_memory_usage_threshold` when starting Ray. To disable worker killing, set the environment variable `RAY_memory_monitor_refresh_ms` to zero.
        exits: 1
    cause: driver/0
    line: Task was killed due to the node running low on memory
    true_remedy: Use less host memory (fewer actors, or mend the leak); GPU memory has no part in it.
  vllm-compiler-lacks-its-own-headers:
    about: gcc cannot find stddef.h while the engine compiles the model, long before the server's closing traceback.
    source: https://github.com/vllm-project/vllm/issues/19656
    roles: {server: {service: true}}
    timeline:
      - at: 52
        job: server/0
        prints: |
          INFO 06-11 04:20:52 [backends.py:472] Dynamo bytecode transform time: 5.12 s
          In file included from /tmp/tmpv0e1h2/main.c:1:
          /env/site-packages/triton/backends/nvidia/include/cuda.h:55:10: fatal error: stddef.h: No such file or directory
          compilation terminated.
      - at: 53
        job: server/0
        prints: |
          ERROR 06-11 04:20:55 [core.py:515] EngineCore failed to start.
          ERROR 06-11 04:20:55 [core.py:515] Traceback (most recent call last):
          ERROR 06-11 04:20:55 [core.py:515]   File "/env/site-packages/vllm/v1/engine/core.py", line 141, in _initialize_kv_caches
          ERROR 06-11 04:20:55 [core.py:515]     available_gpu_memory = self.model_executor.determine_available_memory()
          ERROR 06-11 04:20:55 [core.py:515]   File "/env/site-packages/triton/runtime/build.py", line 36, in _build
          ERROR 06-11 04:20:55 [core.py:515]     subprocess.check_call(cc_cmd, stdout=subprocess.DEVNULL)
          ERROR 06-11 04:20:55 [core.py:515] torch._inductor.exc.InductorError: CalledProcessError: Command '['/opt/cc/bin/gcc', '/tmp/tmpv0e1h2/main.c', '-O3', '-shared', '-fPIC', '-lcuda']' returned non-zero exit status 1.
      - at: 55
        job: server/0
        prints: |
          Traceback (most recent call last):
            File "/env/bin/vllm", line 8, in <module>
              sys.exit(main())
            File "/env/site-packages/vllm/v1/utils.py", line 494, in wait_for_engine_startup
              raise RuntimeError("Engine core initialization failed. "
          RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}
        exits: 1
    cause: server/0
    line: 'stddef.h: No such file or directory'
    true_remedy: Point CC at a complete C compiler installation.
  ray-dashboard-segfault-ends-the-head:
    about: The head's dashboard segfaults and ray start tears the head down, while the client that tails the job exits first.
    source: https://github.com/ray-project/ray/issues/45041
    roles: {head: {service: true}, submit: {}}
    timeline:
      - {at: 5, job: head/0, prints: "Ray runtime started.\n"}
      - at: 9
        job: submit/0
        prints: |
          Job 'raysubmit_Qx1' submitted successfully
          Tailing logs until the job exits (disable with --no-wait):
      - at: 64
        job: head/0
        prints: |
          Some Ray subprocesses exited unexpectedly:
            dashboard [exit code=-11]

          Remaining processes will be killed.
      - at: 64.3
        job: submit/0
        prints: |
          Traceback (most recent call last):
            File "/env/site-packages/ray/dashboard/modules/job/cli.py", line 302, in submit
              get_or_create_event_loop().run_until_complete(_tail_logs(client, job_id))
            File "/env/site-packages/requests/adapters.py", line 700, in send
              raise ConnectionError(e, request=request)
          requests.exceptions.ConnectionError: HTTPConnectionPool(host='node-a', port=8265): Max retries exceeded with url: /api/jobs/raysubmit_Qx1 (Caused by NewConnectionError('<urllib3.connection.HTTPConnection object at 0x7f3a10>: Failed to establish a new connection: [Errno 111] Connection refused'))
        exits: 1
      - {at: 67, job: head/0, exits: 1}
    cause: head/0
    line: dashboard [exit code=-11]
    true_remedy: Find in dashboard.log which native library crashes the dashboard, and reinstall it.
  verl-image-tokens-cut-on-one-worker:
    about: One worker's truncated prompt breaks its forward pass, which Ray relays, and the driver dies half an hour later of another worker's timeout.
    source: https://github.com/hiyouga/EasyR1/issues/128
    roles: {head: {service: true}, driver: {}}
    timeline:
      - {at: 5, job: head/0, prints: "Ray runtime started.\n"}
      - at: 700
        job: driver/0
        prints: |
          (TaskRunner pid=4410) Unhandled error (suppress with 'RAY_IGNORE_UNHANDLED_ERRORS=1'): ray::WorkerDict.actor_rollout_compute_log_prob() (pid=5233, ip=10.4.0.12, actor_id=d2209b01000000, repr=<verl.single_controller.ray.base.WorkerDict object at 0x7f5305>)
          (TaskRunner pid=4410)   File "/verl/verl/workers/actor/dp_actor.py", line 114, in _forward_micro_batch
          (TaskRunner pid=4410)     output = self.actor_module(
          (TaskRunner pid=4410)   File "/env/site-packages/transformers/models/qwen2_5_vl/modeling_qwen2_5_vl.py", line 1801, in forward
          (TaskRunner pid=4410)     raise ValueError(
          (TaskRunner pid=4410) ValueError: Image features and image tokens do not match: tokens: 2890, features 3364
      - at: 2500
        job: driver/0
        prints: |
          (WorkerDict pid=5230, ip=10.4.0.12) [rank0]:[E611 04:31:07.208113902 ProcessGroupNCCL.cpp:632] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5120, OpType=_ALLGATHER_BASE, NumelIn=4096, NumelOut=4096, Timeout(ms)=1800000) ran for 1800017 milliseconds before timing out.
          (WorkerDict pid=5230, ip=10.4.0.12) terminate called after throwing an instance of 'c10::DistBackendError'
          (WorkerDict pid=5230, ip=10.4.0.12)   what():  [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5120, OpType=_ALLGATHER_BASE, NumelIn=4096, NumelOut=4096, Timeout(ms)=1800000) ran for 1800017 milliseconds before timing out.
      - at: 2503
        job: driver/0
        prints: |
          Error executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'data.truncation=error', 'actor_rollout_ref.nccl_timeout=1800']
          Traceback (most recent call last):
            File "/verl/verl/trainer/main_ppo.py", line 77, in run_ppo
              ray.get(runner.run.remote(config))
          ray.exceptions.RayTaskError(ActorDiedError): ray::TaskRunner.run() (pid=4410, ip=10.4.0.11, actor_id=07c1f201000000, repr=<main_ppo.TaskRunner object at 0x7f44a5>)
            File "/verl/verl/trainer/ppo/ray_trainer.py", line 921, in fit
              old_log_prob = self.actor_rollout_wg.compute_log_prob(batch)
          ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.
          	class_name: create_colocated_worker_cls.<locals>.WorkerDict
          	pid: 5230
          The actor is dead because its worker process has died. Worker exit type: SYSTEM_ERROR Worker exit detail: Worker unexpectedly exits with a connection error code 2. End of file. There are some potential root causes. (1) The process is killed by SIGKILL by OOM killer due to high memory usage. (2) ray stop --force is called. (3) The worker is crashed unexpectedly due to SIGSEGV or other unexpected errors.

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
        exits: 1
    cause: driver/0
    line: Image features and image tokens do not match
    true_remedy: Raise max_prompt_length or filter out long prompts, so that no image tokens are cut; neither memory nor the timeout is at fault.
  verl-batch-does-not-divide:
    about: The batch does not divide among the workers.
    source: https://github.com/verl-project/verl/issues/473
    roles: {driver: {}}
    timeline:
      - at: 95
        job: driver/0
        prints: |
          (WorkerDict pid=5230) [rank3]:[W611 04:20:40.1 ProcessGroupNCCL.cpp:4561] [PG ID 0 PG GUID 0 Rank 3]  using GPU 0 to perform barrier as devices used by this process are currently unknown. This can potentially cause a hang if this rank to GPU mapping is incorrect. [repeated 5x across cluster]
          (TaskRunner pid=4410) Training Progress:   0%|          | 0/435 [00:00<?, ?it/s]
      - at: 97
        job: driver/0
        prints: |
          Error executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'data.truncation=error', 'actor_rollout_ref.nccl_timeout=1800']
          Traceback (most recent call last):
            File "/verl/verl/trainer/main_ppo.py", line 77, in run_ppo
              ray.get(runner.run.remote(config))
          ray.exceptions.RayTaskError(AssertionError): ray::TaskRunner.run() (pid=4410, ip=10.4.0.11, actor_id=07c1f201000000, repr=<main_ppo.TaskRunner object at 0x7f44a5>)
            File "/verl/verl/trainer/ppo/ray_trainer.py", line 863, in fit
              gen_batch_output = self.actor_rollout_wg.generate_sequences(gen_batch)
            File "/verl/verl/protocol.py", line 491, in chunk
              assert len(self) % chunks == 0, \
          AssertionError: only support equal chunk. Got size of DataProto 256 and chunk 6.

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
        exits: 1
    cause: driver/0
    line: only support equal chunk. Got size of DataProto 256 and chunk 6
    true_remedy: Make train_batch_size a multiple of the number of GPUs.
  ray-train-workers-loader-segfaults:
    about: A loader process of a Ray Train worker segfaults, and the error reaches the driver inside two wrappers.
    source: https://github.com/ray-project/ray/issues/34194
    roles: {head: {service: true}, driver: {}}
    timeline:
      - {at: 4, job: head/0, prints: "Ray runtime started.\n"}
      - at: 170
        job: driver/0
        prints: "\e[36m(RayTrainWorker pid=6187)\e[0m batch 140 loss 0.91\n\e[36m(RayTrainWorker pid=6187)\e[0m ERROR: Unexpected segmentation fault encountered in worker.\n"
      - at: 172
        job: driver/0
        prints: |
          2025-06-11 04:20:52,310	ERROR tune_controller.py:1331 -- Trial task failed for trial TorchTrainer_91c2e_00000
          ray.exceptions.RayTaskError(RuntimeError): ray::_RayTrainWorker__execute.get_next() (pid=6187, ip=10.4.0.11, actor_id=aa310c01000000, repr=<ray.train._internal.worker_group.RayTrainWorker object at 0x7f10c2>)
            File "/jobs/vision.py", line 48, in train_loop
              for images, labels in loader:
            File "/env/site-packages/torch/utils/data/_utils/signal_handling.py", line 66, in handler
              _error_if_any_worker_fails()
          RuntimeError: DataLoader worker (pid 6402) is killed by signal: Segmentation fault.

          The above exception was the direct cause of the following exception:

          Traceback (most recent call last):
            File "/jobs/vision.py", line 90, in <module>
              result = trainer.fit()
            File "/env/site-packages/ray/train/base_trainer.py", line 638, in fit
              raise TrainingFailedError(
          ray.train.base_trainer.TrainingFailedError: The Ray Train run failed. Please inspect the previous error messages for a cause. After fixing the issue (assuming that the error is not caused by your own application logic, but rather an error such as OOM), you can restart the run from scratch or continue this run.
          To continue this run, you can use: `trainer = TorchTrainer.restore("/results/TorchTrainer_2025-06-11")`.
      - {at: 174, job: driver/0, exits: 1}
    cause: driver/0
    line: 'is killed by signal: Segmentation fault'
    true_remedy: Start loader processes with spawn or use num_workers=0, since forking a Ray worker is unsafe.
  jax-pickle-of-a-global-array:
    about: Process 0 pickles an array that spans hosts and then waits in the shutdown barrier, until the other process is aborted.
    source: https://github.com/jax-ml/jax/issues/28409
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 120, job: [trainer/0, trainer/1], prints: "step 500 loss 3.104\n"}
      - at: 121
        job: trainer/0
        prints: |
          Traceback (most recent call last):
            File "/exp/train.py", line 188, in <module>
              pickle.dump(state.params, f)
            File "/env/site-packages/jax/_src/array.py", line 641, in _value
              raise RuntimeError(
          RuntimeError: Fetching value for `jax.Array` that spans non-addressable (non process local) devices is not possible. You can use `jax.experimental.multihost_utils.process_allgather` to print the global array or use `.addressable_shards` method of jax.Array to inspect the addressable (process local) shards.
      - at: 421
        job: trainer/0
        prints: |
          E0611 04:31:07.400310    2210 coordination_service.cc:1912] Shutdown barrier in coordination service has failed:
          DEADLINE_EXCEEDED: Barrier timed out. Id: Shutdown::5521. This usually happens because a task triggered the barrier too early or too slowly. Please look at the task logs (both timed out and first task) to debug further.
          # of tasks that reached the barrier: 1/2.
          The first task at the barrier: /job:jax_worker/replica:0/task:0. Some timed out task names:
          /job:jax_worker/replica:0/task:1
      - at: 421.1
        job: trainer/1
        prints: |
          F0611 04:31:07.410022    2291 client.h:77] Terminating process because the JAX distributed service detected fatal errors. This most likely indicates that another task died; see the other task logs for more details. Disable Python buffering, i.e. `python -u`, to be sure to see all the previous output. absl::Status: INTERNAL: Shutdown barrier has failed. Barrier result: 'Barrier timed out. Id: Shutdown::5521.
          The first task at the barrier: /job:jax_worker/replica:0/task:0. Some timed out task names:
          /job:jax_worker/replica:0/task:1
        exits: -6
      - {at: 421.5, job: trainer/0, exits: -6}
    cause: trainer/0
    line: spans non-addressable
    true_remedy: Gather the array with process_allgather on every process before pickling it, or save with Orbax.
  torch-tracker-refuses-rank-zero-in-rich:
    about: Rank 0 may not write to the wandb project and says so in a rich traceback behind its rank prefix, then lingers in wandb's shutdown.
    source: https://github.com/huggingface/open-r1/issues/323
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 31, job: trainer/0, prints: "wandb: ERROR failed to upsert bucket: returned error 403 Forbidden\n"}
      - at: 31.3
        job: trainer/0
        prints: |
          [rank0]: ╭───────────────────── Traceback (most recent call last) ──────────────────────╮
          [rank0]: │ /home/ml/distill/run.py:66 in main                                           │
          [rank0]: │                                                                              │
          [rank0]: │   65 │   if rank == 0:                                                       │
          [rank0]: │ ❱ 66 │   │   wandb.init(entity="shared-lab", project="distill")              │
          [rank0]: │   67 │   dist.barrier()                                                      │
          [rank0]: ╰──────────────────────────────────────────────────────────────────────────────╯
          [rank0]: CommError: failed to upsert bucket: returned error 403 Forbidden:
          [rank0]: {"errors":[{"message":"permission denied","path":["upsertBucket"],"extensions":{
          [rank0]: "code":"PERMISSION_ERROR"}}],"data":{"upsertBucket":null}}
      - at: 32
        job: trainer/1
        prints: |
          [rank1]: ╭───────────────────── Traceback (most recent call last) ──────────────────────╮
          [rank1]: │ /home/ml/distill/run.py:67 in main                                           │
          [rank1]: │                                                                              │
          [rank1]: │   66 │   │   wandb.init(entity="shared-lab", project="distill")              │
          [rank1]: │ ❱ 67 │   dist.barrier()                                                      │
          [rank1]: │   68 │   fit(model, loader)                                                  │
          [rank1]: ╰──────────────────────────────────────────────────────────────────────────────╯
          [rank1]: DistBackendError: [1] is setting up NCCL communicator and retrieving
          [rank1]: ncclUniqueId from [0] via c10d key-value store by key '0', but store->get('0')
          [rank1]: got error: failed to recv, got 0 bytes
        exits: 1
      - {at: 34, job: trainer/0, prints: "wandb: Find logs at: wandb/run-20250611_043107-k3x9/logs\n", exits: 1}
    cause: trainer/0
    line: 403 Forbidden
    true_remedy: Log to a wandb entity that this key may write to, or turn wandb off; file permissions have no part in it.
  deepspeed-pipeline-loader-is-empty:
    about: The first pipeline stage's dataset is smaller than one batch, so it ends in a bare StopIteration inside a rich traceback.
    source: https://github.com/HuangLK/transpeeder/issues/16
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 44, job: trainer/0, prints: "loaded 6 examples, batch size 16, drop_last=True\n"}
      - at: 47
        job: trainer/0
        prints: |
          ╭───────────────────── Traceback (most recent call last) ──────────────────────╮
          │ /pp/train.py:131 in main                                                     │
          │                                                                              │
          │   130 │   for step in range(args.train_steps):                               │
          │ ❱ 131 │   │   loss = engine.train_batch(data_iter=batches)                   │
          │   132 │   │   log(step, loss)                                                │
          ╰──────────────────────────────────────────────────────────────────────────────╯
          StopIteration

          During handling of the above exception, another exception occurred:

          ╭───────────────────── Traceback (most recent call last) ──────────────────────╮
          │ /env/site-packages/deepspeed/runtime/dataloader.py:35 in __next__            │
          │                                                                              │
          │   34 │   │   self.data_iter = iter(self.loader)                              │
          │ ❱ 35 │   │   batch = next(self.data_iter)                                    │
          │   36 │   return batch                                                        │
          ╰──────────────────────────────────────────────────────────────────────────────╯
          StopIteration
      - at: 48.5
        job: trainer/1
        prints: |
          Traceback (most recent call last):
            File "/env/site-packages/deepspeed/runtime/pipe/p2p.py", line 85, in recv
              return dist.recv(tensor, src_rank)
          RuntimeError: [1] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0:1', but store->get('0:1') got error: Connection reset by peer
        exits: 1
      - {at: 49, job: trainer/0, exits: 1}
    cause: trainer/0
    line: StopIteration
    true_remedy: Supply at least one full batch of data, or lower the batch size.
  vllm-truncated-shard-at-start:
    about: One of two servers has a truncated weight file, and the trainer's wait for it ends before it has finished exiting.
    source: https://github.com/vllm-project/vllm/issues/15445
    roles: {server: {service: true, size: 2}, trainer: {}}
    timeline:
      - {at: 80, job: server/0, prints: "INFO:     Application startup complete.\n"}
      - at: 115
        job: server/1
        prints: |
          Loading safetensors checkpoint shards:  61% Completed | 11/18 [01:31<00:58,  8.31s/it]
          ERROR 06-11 04:20:55 [engine.py:448] Traceback (most recent call last):
          ERROR 06-11 04:20:55 [engine.py:448]   File "/env/site-packages/vllm/model_executor/model_loader/weight_utils.py", line 441, in safetensors_weights_iterator
          ERROR 06-11 04:20:55 [engine.py:448]     with safe_open(st_file, framework="pt") as f:
          ERROR 06-11 04:20:55 [engine.py:448] safetensors_rust.SafetensorError: Error while deserializing header: MetadataIncompleteBuffer
      - {at: 116, job: server/1, prints: "[rank0]:[W611 04:20:56.310 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. (function operator())\n"}
      - at: 120
        job: trainer/0
        prints: |
          Traceback (most recent call last):
            File "/rl/train.py", line 33, in <module>
              pool = wait_for_engines(urls, seconds=120)
          pool.NotEnoughEngines: 1 of 2 engines answered
        exits: 1
      - at: 124
        job: server/1
        prints: |
          Traceback (most recent call last):
            File "/env/site-packages/vllm/entrypoints/openai/api_server.py", line 264, in build_async_engine_client_from_engine_args
              raise RuntimeError(
          RuntimeError: Engine process failed to start. See stack trace for the root cause.
        exits: 1
    cause: server/1
    line: MetadataIncompleteBuffer
    true_remedy: Download the truncated safetensors file again.
  megatron-blend-overruns-a-small-dataset:
    about: An extreme blend asks a small dataset for more samples than it has, inside a loader worker of one rank.
    source: https://github.com/NVIDIA/Megatron-LM/issues/705
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 700, job: trainer/1, prints: " [2025-06-11 04:20:55] iteration    39911/   40000 | consumed samples:     10217216 | elapsed time per iteration (ms): 2114.6 | lm loss: 2.418803E+00 | grad norm: 0.412 | number of skipped iterations:   0 | number of nan iterations:   0 |\n"}
      - at: 702
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/opt/mlm/pretrain_gpt.py", line 118, in get_batch
          [rank0]:     data = next(data_iterator)
          [rank0]:   File "/env/site-packages/torch/_utils.py", line 750, in reraise
          [rank0]:     raise exception
          [rank0]: IndexError: Caught IndexError in DataLoader worker process 1.
          [rank0]: Original Traceback (most recent call last):
          [rank0]:   File "/env/site-packages/torch/utils/data/_utils/worker.py", line 349, in _worker_loop
          [rank0]:     data = fetcher.fetch(index)
          [rank0]:   File "/opt/mlm/megatron/core/datasets/blended_dataset.py", line 89, in __getitem__
          [rank0]:     **self.datasets[dataset_id][dataset_sample_id],
          [rank0]:   File "/opt/mlm/megatron/core/datasets/gpt_dataset.py", line 246, in _query_document_sample_shuffle_indices
          [rank0]:     idx = self.shuffle_index[idx]
          [rank0]: IndexError: index 10273 is out of bounds for axis 0 with size 10273
          [rank0]:
      - at: 705
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/opt/mlm/megatron/core/timers.py", line 142, in start
          [rank1]:     torch.distributed.barrier(group=self._barrier_group)
          [rank1]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.4.0.11]:27419
        exits: 1
      - {at: 707.5, job: trainer/0, exits: 1}
    cause: trainer/0
    line: index 10273 is out of bounds for axis 0 with size 10273
    true_remedy: Build each blended dataset with more spare samples, or use less extreme weights.
  torch-compile-lacks-python-headers:
    about: One node has no Python headers, so the compiler's complaint comes before a traceback that only gives gcc's exit status.
    source: https://github.com/pytorch/pytorch/issues/97146
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 15, job: [trainer/0, trainer/1], prints: "compiling the model\n"}
      - at: 29
        job: trainer/1
        prints: |
          /tmp/tmpq81kd0wz/main.c:5:10: fatal error: Python.h: No such file or directory
              5 | #include <Python.h>
                |          ^~~~~~~~~~
          compilation terminated.
      - at: 29.4
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/proj/vit/train.py", line 77, in step
          [rank1]:     logits = net(images)
          [rank1]:   File "/env/site-packages/torch/_inductor/compile_fx.py", line 760, in _compile_fx_inner
          [rank1]:     raise InductorError(e, currentframe()).with_traceback(
          [rank1]:   File "/env/site-packages/triton/runtime/build.py", line 36, in _build
          [rank1]:     subprocess.check_call(cc_cmd, stdout=subprocess.DEVNULL)
          [rank1]: torch._inductor.exc.InductorError: CalledProcessError: Command '['/usr/bin/gcc', '/tmp/tmpq81kd0wz/main.c', '-O3', '-shared', '-fPIC', '-Wno-psabi', '-o', '/tmp/tmpq81kd0wz/cuda_utils.cpython-311-x86_64-linux-gnu.so', '-lcuda', '-I/usr/include/python3.11']' returned non-zero exit status 1.
          [rank1]:
          [rank1]: Set TORCHDYNAMO_VERBOSE=1 for the internal stack trace (please do this especially if you're reporting a bug to PyTorch). For even more developer context, set TORCH_LOGS="+dynamo"
      - {at: 33, job: trainer/1, exits: 1}
      - at: 35
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/proj/vit/train.py", line 79, in step
          [rank0]:     loss.backward()
          [rank0]: torch.distributed.DistBackendError: NCCL error in: /pytorch/torch/csrc/distributed/c10d/NCCLUtils.cpp:77, remote process exited or there was a network error, NCCL version 2.26.2
          [rank0]: ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
          [rank0]: Last error:
          [rank0]: socketProgress: Connection closed by remote peer node-b<41822>
        exits: 1
    cause: trainer/1
    line: 'Python.h: No such file or directory'
    true_remedy: Install the Python development headers on that node.
  megatron-deepep-gives-up-on-a-stalled-rank:
    about: One rank stalls on reading a data shard, and the others time out in DeepEP's dispatch in words of its own.
    source: https://github.com/deepseek-ai/DeepEP/issues/570
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 400, job: trainer/2, prints: " [2025-06-11 04:20:55] iteration      180/   40000 | consumed samples:        46080 | elapsed time per iteration (ms): 2114.6 | lm loss: 2.418803E+00 | grad norm: 0.412 | number of skipped iterations:   0 | number of nan iterations:   0 |\n"}
      - {at: 401, job: trainer/1, prints: "WARNING:megatron.energon:read of /lustre/shards/part-00731.tar is taking longer than 1s, still waiting\n"}
      - at: 502
        job: trainer/0
        prints: |
          DeepEP timeout check failed: rank = 0, thread = 1, value = 1024)
          DeepEP timeout check failed: rank = 0, thread = 2, value = 0)
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/opt/mlm/megatron/core/transformer/moe/fused_a2a.py", line 112, in forward
          [rank0]:     ) = buffer.dispatch(
          [rank0]:   File "/env/site-packages/deep_ep/buffer.py", line 391, in dispatch
          [rank0]:     self.runtime.intranode_dispatch(x, x_scales, topk_idx, topk_weights,
          [rank0]: RuntimeError: DeepEP error: CPU recv timeout
      - at: 502.1
        job: trainer/2
        prints: |
          DeepEP timeout check failed: rank = 2, thread = 1, value = 1024)
          DeepEP timeout check failed: rank = 2, thread = 2, value = 0)
          [rank2]: Traceback (most recent call last):
          [rank2]:   File "/opt/mlm/megatron/core/transformer/moe/fused_a2a.py", line 112, in forward
          [rank2]:     ) = buffer.dispatch(
          [rank2]:   File "/env/site-packages/deep_ep/buffer.py", line 391, in dispatch
          [rank2]:     self.runtime.intranode_dispatch(x, x_scales, topk_idx, topk_weights,
          [rank2]: RuntimeError: DeepEP error: CPU recv timeout
      - {at: 504, job: [trainer/0, trainer/2], exits: 1}
    cause: trainer/1
    line: part-00731.tar
    true_remedy: Mend the storage stall on rank 1, which never reached the dispatch.
  ray-node-runs-another-python:
    about: A node cannot join because its Python differs, which the lines after the exception's first one show.
    source: https://github.com/ray-project/ray/issues/50511
    roles: {head: {service: true}, node: {service: true, size: 2}, driver: {}}
    timeline:
      - {at: 4, job: head/0, prints: "Ray runtime started.\n"}
      - {at: 7, job: node/0, prints: "Ray runtime started.\n"}
      - at: 7.5
        job: node/1
        prints: |
          Local node IP: 10.4.0.13
          Traceback (most recent call last):
            File "/env/bin/ray", line 8, in <module>
              sys.exit(main())
            File "/env/site-packages/ray/scripts/scripts.py", line 1021, in start
              node.check_version_info()
            File "/env/site-packages/ray/_private/utils.py", line 1569, in check_version_info
              raise RuntimeError(error_message)
          RuntimeError: Version mismatch: The cluster was started with:
              Ray: 2.44.1
              Python: 3.11.9
          This process on node 10.4.0.13 was started with:
              Ray: 2.44.1
              Python: 3.11.11
      - {at: 8, job: driver/0, prints: "waiting for 16 GPUs, 8 are there\n"}
      - {at: 8.4, job: node/1, exits: 1}
    cause: node/1
    line: Version mismatch
    true_remedy: Run the same Python and Ray versions on every node.
  jax-hbm-exceeded-at-compile:
    about: The step does not fit in TPU memory, and the telling line opens a long table of allocations.
    source: https://github.com/erfanzar/EasyDeL/issues/166
    roles: {trainer: {}}
    timeline:
      - at: 190
        job: trainer/0
        prints: |
          jax.errors.SimplifiedTraceback: For simplicity, JAX has removed its internal frames from the traceback of the following exception. Set JAX_TRACEBACK_FILTERING=off to include these.

          The above exception was the direct cause of the following exception:

          Traceback (most recent call last):
            File "/tpu/train.py", line 151, in main
              state, loss = train_step(state, batch)
          jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. Ran out of memory in memory space hbm. Used 47.12G of 30.75G hbm. Exceeded hbm capacity by 16.37G.

          Total hbm usage >= 48.37G:
              reserved          1.25G
              program          47.12G

            Largest program allocations in hbm:

            1. Size: 4.00G
               Operator: op_name="jit(train_step)/jit(main)/jvp(Decoder)/layers_1/attn/dot_general" source_file="/tpu/model.py" source_line=214
               Shape: f32[16,8192,8192]{2,1,0:T(8,128)}
               Allocation type: HLO temp
               ==========================
            2. Size: 4.00G
               Operator: op_name="jit(train_step)/jit(main)/jvp(Decoder)/layers_2/attn/dot_general" source_file="/tpu/model.py" source_line=214
               Shape: f32[16,8192,8192]{2,1,0:T(8,128)}
               Allocation type: HLO temp
               ==========================
            3. Size: 4.00G
               Operator: op_name="jit(train_step)/jit(main)/jvp(Decoder)/layers_3/attn/dot_general" source_file="/tpu/model.py" source_line=214
               Shape: f32[16,8192,8192]{2,1,0:T(8,128)}
               Allocation type: HLO temp
               ==========================
        exits: 1
    cause: trainer/0
    line: Ran out of memory in memory space hbm
    true_remedy: Lower the batch size or sequence length, or shard or rematerialise more.
  deepspeed-too-few-swap-buffers:
    about: NVMe parameter offload runs out of swap buffers and lists its state before a bare assertion.
    source: https://github.com/deepspeedai/DeepSpeed/issues/3062
    roles: {trainer: {}}
    timeline:
      - at: 150
        job: trainer/0
        prints: |
          ***** Running training *****
            Num examples = 512
      - at: 163
        job: trainer/0
        prints: |
          Not enough swap in buffers 0 for 1 params, ids = [212]
          Num inflight: params 0, buffers 0, numel = 0
          Num available params: count = 5, ids = {203, 206, 207, 209, 211}, numel = 167772160
          Traceback (most recent call last):
            File "/mt/translate.py", line 404, in main
              result = trainer.train()
            File "/env/site-packages/deepspeed/runtime/zero/partition_parameters.py", line 866, in _ensure_availability_of_partitioned_params
              swap_in_list[0].nvme_swapper.swap_in(swap_in_list, async_op=False)
            File "/env/site-packages/deepspeed/runtime/swap_tensor/partitioned_param_swapper.py", line 308, in swap_in
              assert len(swap_in_paths) <= len(
          AssertionError: Not enough buffers 0 for swapping 1
            0%|          | 0/1024 [00:12<?, ?it/s]
        exits: 1
    cause: trainer/0
    line: Not enough buffers 0 for swapping 1
    true_remedy: Raise buffer_count under offload_param.
  verl-padding-token-fed-back:
    about: A sampled padding token is fed back in the next turn, and the tool server then logs a client that went away.
    source: https://github.com/verl-project/verl/issues/1398
    roles: {tools: {service: true}, driver: {}}
    timeline:
      - {at: 3000, job: tools/0, prints: "INFO:     10.4.0.12:51022 - \"POST /retrieve HTTP/1.1\" 200 OK\n"}
      - at: 3004
        job: driver/0
        prints: |
          Error executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'data.truncation=error', 'actor_rollout_ref.nccl_timeout=1800']
          Traceback (most recent call last):
            File "/verl/verl/trainer/main_ppo.py", line 77, in run_ppo
              ray.get(runner.run.remote(config))
          ray.exceptions.RayTaskError(ValueError): ray::TaskRunner.run() (pid=4410, ip=10.4.0.11, actor_id=07c1f201000000, repr=<main_ppo.TaskRunner object at 0x7f44a5>)
            File "/verl/verl/trainer/ppo/ray_trainer.py", line 863, in fit
              gen_batch_output = self.actor_rollout_wg.generate_sequences(gen_batch)
          ray.exceptions.RayTaskError(ValueError): ray::WorkerDict.actor_rollout_generate_sequences() (pid=5230, ip=10.4.0.12, actor_id=d2209b01000000, repr=<verl.single_controller.ray.base.WorkerDict object at 0x7f5305>)
            File "/agent/rollout.py", line 210, in next_turn
              outputs = self.inference_engine.generate(prompts=turns)
            File "/env/site-packages/vllm/v1/engine/processor.py", line 354, in _validate_model_input
              raise ValueError(f"Token id {max_input_id} is out of vocabulary")
          ValueError: Token id 151802 is out of vocabulary

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
      - at: 3005
        job: tools/0
        prints: |
          ERROR:    Exception in ASGI application
          Traceback (most recent call last):
            File "/agent/search_server.py", line 61, in retrieve
              body = await request.json()
            File "/env/site-packages/starlette/requests.py", line 236, in stream
              raise ClientDisconnect()
          starlette.requests.ClientDisconnect
      - {at: 3008, job: driver/0, exits: 1}
    cause: driver/0
    line: Token id 151802 is out of vocabulary
    not: [ClientDisconnect]
    true_remedy: Mask the logits beyond the tokenizer's vocabulary when sampling.
  torch-zero-params-is-really-a-late-rank:
    about: Rank 0 is still tokenizing when the others time out in the DDP constructor and claim that it has no parameters.
    source: https://github.com/huggingface/accelerate/issues/1481
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 20, job: [trainer/0, trainer/1, trainer/2], prints: "Loading checkpoint shards: 100%|██████████| 4/4 [00:11<00:00,  2.81s/it]\n"}
      - {at: 22, job: trainer/0, prints: "Tokenizing corpus:   0%|          | 0/9100000 [00:00<?, ? examples/s]\n"}
      - {at: 618, job: trainer/0, prints: "Tokenizing corpus:  37%|███▋      | 3367000/9100000 [09:56<16:54, 5649.33 examples/s]\n"}
      - at: 623
        job: trainer/1
        prints: |
          [rank1]:[E611 04:31:07.218113902 ProcessGroupNCCL.cpp:632] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1, OpType=ALLGATHER, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600026 milliseconds before timing out.
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/home/ml/sft/main.py", line 97, in main
          [rank1]:     model, opt = accelerator.prepare(model, opt)
          [rank1]:   File "/env/site-packages/torch/distributed/utils.py", line 288, in _verify_param_shape_across_processes
          [rank1]:     return dist._verify_params_across_processes(process_group, tensors, logger)
          [rank1]: RuntimeError: DDP expects same model across all ranks, but Rank 1 has 291 params, while rank 0 has inconsistent 0 params.
      - at: 623.1
        job: trainer/2
        prints: |
          [rank2]:[E611 04:31:07.228113902 ProcessGroupNCCL.cpp:632] [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1, OpType=ALLGATHER, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600035 milliseconds before timing out.
          [rank2]: Traceback (most recent call last):
          [rank2]:   File "/home/ml/sft/main.py", line 97, in main
          [rank2]:     model, opt = accelerator.prepare(model, opt)
          [rank2]:   File "/env/site-packages/torch/distributed/utils.py", line 288, in _verify_param_shape_across_processes
          [rank2]:     return dist._verify_params_across_processes(process_group, tensors, logger)
          [rank2]: RuntimeError: DDP expects same model across all ranks, but Rank 2 has 291 params, while rank 0 has inconsistent 0 params.
      - {at: 624, job: [trainer/1, trainer/2], exits: -6}
    cause: trainer/0
    line: Tokenizing corpus
    true_remedy: Tokenize before the run, or lengthen the process group's timeout; the models do not differ.
  deepspeed-ranks-used-different-experts:
    about: Under ZeRO-3 one rank ran other experts than rank 0 did and says so over three lines, and rank 0 then loses it.
    source: https://github.com/hiyouga/LlamaFactory/issues/10224
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 140, job: trainer/0, prints: "  0%|          | 1/1800 [00:52<26:01:12, 52.07s/it]\n"}
      - at: 151
        job: trainer/2
        prints: |
          [rank2]: Traceback (most recent call last):
          [rank2]:   File "/ft/run_sft.py", line 91, in main
          [rank2]:     trainer.train()
          [rank2]:   File "/env/site-packages/deepspeed/runtime/zero/partitioned_param_coordinator.py", line 239, in reset_step
          [rank2]:     assert_ints_same_as_other_ranks([m.ds_id for m in self.__submodule_order])
          [rank2]:   File "/env/site-packages/deepspeed/runtime/zero/utils.py", line 82, in assert_lst_len_same_as_other_ranks
          [rank2]:     raise RuntimeError(f"Detected a disagreement on list length between rank0 and rank{dist.get_rank()}: "
          [rank2]: RuntimeError: Detected a disagreement on list length between rank0 and rank2:
          [rank2]:  rank0: 11904
          [rank2]:  rank2: 11931
      - at: 154
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/ft/run_sft.py", line 91, in main
          [rank0]:     trainer.train()
          [rank0]: torch.distributed.DistBackendError: NCCL error in: /pytorch/torch/csrc/distributed/c10d/NCCLUtils.cpp:77, remote process exited or there was a network error, NCCL version 2.26.2
          [rank0]: ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
          [rank0]: Last error:
          [rank0]: socketProgress: Connection closed by remote peer node-c<41822>
        exits: 1
      - {at: 155, job: trainer/2, exits: 1}
    cause: trainer/2
    line: Detected a disagreement on list length between rank0 and rank2
    true_remedy: Mark the MoE block as a ZeRO-3 leaf module, or use ZeRO-2.
  verl-gpu-memory-fault-kills-a-worker:
    about: A ROCm memory access fault aborts a worker, and the driver's exception only guesses at the reason.
    source: https://github.com/verl-project/verl/issues/1485
    roles: {driver: {}}
    timeline:
      - at: 230
        job: driver/0
        prints: "\e[36m(WorkerDict pid=5232)\e[0m Memory access fault by GPU node-3 (Agent handle: 0x9a41c20) on address 0x7f1a40ffc000. Reason: Unknown.\n\e[36m(WorkerDict pid=5232)\e[0m *** SIGABRT received at time=1749615650 on cpu 41 ***\n\e[36m(WorkerDict pid=5232)\e[0m Fatal Python error: Aborted\n"
      - at: 234
        job: driver/0
        prints: |
          Error executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'data.truncation=error', 'actor_rollout_ref.nccl_timeout=1800']
          Traceback (most recent call last):
            File "/verl/verl/trainer/main_ppo.py", line 77, in run_ppo
              ray.get(runner.run.remote(config))
          ray.exceptions.RayTaskError(ActorDiedError): ray::TaskRunner.run() (pid=4410, ip=10.4.0.11, actor_id=07c1f201000000, repr=<main_ppo.TaskRunner object at 0x7f44a5>)
            File "/verl/verl/trainer/ppo/ray_trainer.py", line 863, in fit
              gen_batch_output = self.actor_rollout_wg.generate_sequences(gen_batch)
          ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.
          	class_name: create_colocated_worker_cls.<locals>.WorkerDict
          	pid: 5232
          The actor is dead because its worker process has died. Worker exit type: SYSTEM_ERROR Worker exit detail: Worker unexpectedly exits with a connection error code 2. End of file. There are some potential root causes. (1) The process is killed by SIGKILL by OOM killer due to high memory usage. (2) ray stop --force is called. (3) The worker is crashed unexpectedly due to SIGSEGV or other unexpected errors.

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
        exits: 1
    cause: driver/0
    line: Memory access fault by GPU node-3
    true_remedy: Use a ROCm image and vLLM build that suit the card and its driver; host memory is not short.
  megatron-cudnn-has-no-plan-for-backward:
    about: Fused attention finds no cuDNN plan in the backward pass on the last pipeline stage, which reaches it first.
    source: https://github.com/NVIDIA/TransformerEngine/issues/1591
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 48, job: trainer/0, prints: "[before the start of training step] datetime: 2025-06-11 04:20:31\n"}
      - at: 55
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/opt/mlm/megatron/core/pipeline_parallel/schedules.py", line 160, in custom_backward
          [rank1]:     Variable._execution_engine.run_backward(
          [rank1]:   File "/env/site-packages/transformer_engine/pytorch/attention.py", line 6340, in backward
          [rank1]:     dq, dk, dv, *rest = fused_attn_bwd(
          [rank1]: RuntimeError: /build/transformer_engine/common/fused_attn/fused_attn_f16_arbitrary_seqlen.cu:812 in function operator(): cuDNN Error: [cudnn_frontend] Error: No execution plans support the graph.. For more information, enable cuDNN error logging by setting CUDNN_LOGERR_DBG=1 and CUDNN_LOGDEST_DBG=stderr in the environment.
      - at: 56.4
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/opt/mlm/megatron/core/pipeline_parallel/p2p_communication.py", line 385, in _communicate
          [rank0]:     req.wait()
          [rank0]: torch.distributed.DistBackendError: NCCL communicator was aborted on rank 0.
        exits: 1
      - {at: 58, job: trainer/1, exits: 1}
    cause: trainer/1
    line: No execution plans support the graph
    true_remedy: Use another attention backend (NVTE_FUSED_ATTN=0), or a cuDNN that supports these shapes.
  deepspeed-dump-signal-names-the-waiter:
    about: One rank is stuck writing its shard, and the flight recorder's messages name the rank that timed out instead.
    source: https://github.com/deepspeedai/DeepSpeed/issues/7533
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 1000, job: trainer/0, prints: "[2025-06-11 04:21:00,020] [INFO] [engine.py:3701:_save_zero_checkpoint] zero checkpoint saved /nas/out/global_step900/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt\n"}
      - {at: 1000.5, job: trainer/1, prints: "[2025-06-11 04:21:00,520] [INFO] [torch_checkpoint_engine.py:21:save] [Torch] Saving /nas/out/global_step900/bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt...\n"}
      - {at: 1006, job: trainer/2, prints: "[2025-06-11 04:21:06,400] [INFO] [engine.py:3701:_save_zero_checkpoint] zero checkpoint saved /nas/out/global_step900/bf16_zero_pp_rank_2_mp_rank_00_optim_states.pt\n"}
      - {at: 1600, job: trainer/0, prints: "[rank0]:[E611 04:31:07.208113902 ProcessGroupNCCL.cpp:632] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=77031, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600017 milliseconds before timing out.\n"}
      - at: 1600.8
        job: trainer/1
        prints: |
          [rank1]:[E611 04:31:08.010837597 ProcessGroupNCCL.cpp:1685] [PG ID 0 PG GUID 0(default_pg) Rank 1] Observed flight recorder dump signal from another rank via TCPStore.
          [rank1]:[E611 04:31:08.010956967 ProcessGroupNCCL.cpp:1746] [PG ID 0 PG GUID 0(default_pg) Rank 1] Received a dump signal due to a collective timeout from  rank 0 and we will try our best to dump the debug info. Last enqueued NCCL work: 77030, last completed NCCL work: 77030.This is most likely caused by incorrect usages of collectives, e.g., wrong sizes used across ranks, the order of collectives is not same for all ranks or the scheduled collective, for some reason, didn't run.
      - {at: 1606, job: trainer/2, prints: "[rank2]:[E611 04:31:07.228113902 ProcessGroupNCCL.cpp:632] [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=77031, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600035 milliseconds before timing out.\n"}
      - at: 1660
        job: trainer/0
        prints: |
          terminate called after throwing an instance of 'c10::DistBackendError'
            what():  [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=77031, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600017 milliseconds before timing out.
        exits: -6
      - {at: 1666, job: trainer/2, exits: -6}
    cause: trainer/1
    line: Saving /nas/out/global_step900/bf16_zero_pp_rank_1
    true_remedy: Mend or speed up rank 1's checkpoint storage, or lengthen the timeout if it is only slow.
  vllm-client-sends-too-long-a-chat:
    about: A healthy server logs a traceback as it refuses a long chat and goes on serving, and the rank that sent it dies.
    source: https://github.com/NVIDIA-NeMo/Gym/issues/1206
    roles: {server: {service: true}, trainer: {size: 2}}
    timeline:
      - at: 610
        job: server/0
        prints: |
          ERROR 06-11 04:20:55 [serving_chat.py:200] Error in preprocessing prompt inputs
          ERROR 06-11 04:20:55 [serving_chat.py:200] Traceback (most recent call last):
          ERROR 06-11 04:20:55 [serving_chat.py:200]   File "/env/site-packages/vllm/entrypoints/openai/serving_engine.py", line 240, in _validate_input
          ERROR 06-11 04:20:55 [serving_chat.py:200]     raise ValueError(
          ERROR 06-11 04:20:55 [serving_chat.py:200] ValueError: This model's maximum context length is 8192 tokens. However, you requested 8840 tokens (7816 in the messages, 1024 in the completion). Please reduce the length of the messages or completion.
          INFO:     10.4.0.13:40118 - "POST /v1/chat/completions HTTP/1.1" 400 Bad Request
      - at: 610.1
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/rl/agent.py", line 120, in turn
          [rank1]:     reply = client.chat.completions.create(model=name, messages=history, max_tokens=1024)
          [rank1]: openai.BadRequestError: Error code: 400 - {'object': 'error', 'message': "This model's maximum context length is 8192 tokens. However, you requested 8840 tokens (7816 in the messages, 1024 in the completion). Please reduce the length of the messages or completion.", 'type': 'BadRequestError', 'param': None, 'code': 400}
      - {at: 610.6, job: server/0, prints: "INFO:     10.4.0.12:40020 - \"POST /v1/chat/completions HTTP/1.1\" 200 OK\n"}
      - at: 611.4
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/rl/agent.py", line 166, in collect
          [rank0]:     dist.barrier(group=cpu_group)
          [rank0]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.4.0.13]:27419
        exits: 1
      - {at: 612, job: trainer/1, exits: 1}
    cause: trainer/1
    line: maximum context length is 8192 tokens
    true_remedy: Cut the conversation short in the client, or raise --max-model-len.
  jax-barrier-names-the-task-at-a-prompt:
    about: Process 0 waits at wandb's login prompt, and the others' barrier times out and names it.
    source: https://github.com/marin-community/levanter/issues/432
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 8, job: [trainer/0, trainer/1, trainer/2], prints: "INFO:lm.distributed:JAX distributed is ready, 3 processes\n"}
      - at: 10
        job: trainer/0
        prints: |
          wandb: (1) Create a W&B account
          wandb: (2) Use an existing W&B account
          wandb: (3) Don't visualize my results
          wandb: Enter your choice:
      - at: 210
        job: [trainer/1, trainer/2]
        prints: |
          Traceback (most recent call last):
            File "/lm/tracker.py", line 232, in init
              shared = multihost_broadcast_sync(shared, is_source=jax.process_index() == 0)
            File "/lm/jax_utils.py", line 75, in multihost_broadcast_sync
              client.wait_at_barrier(name, timeout_in_ms=200000)
          jaxlib.xla_extension.XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: multihost_broadcast_sync0. Timed out task names:
          /job:jax_worker/replica:0/task:0

          Additional GRPC error information from remote target unknown_target_for_coordination_leader while calling /tensorflow.CoordinationService/Barrier:
          :{"created":"@1749616267.371885374","description":"Error received from peer ipv4:10.4.0.11:8476","grpc_status":4}
      - {at: 212, job: [trainer/1, trainer/2], exits: 1}
    cause: trainer/0
    line: Enter your choice
    true_remedy: Log in to wandb before the run, or turn it off.
  sglang-prefill-cannot-send-its-cache:
    about: The prefill server's RDMA write fails, the decode server blames it, and only the client exits.
    source: https://github.com/sgl-project/sglang/issues/10560
    roles: {prefill: {service: true}, decode: {service: true}, rollout: {}}
    timeline:
      - {at: 150, job: prefill/0, prints: "[2025-06-11 04:20:55 TP0] Prefill batch. #new-seq: 1, #new-token: 812, #cached-token: 0, token usage: 0.00, #running-req: 0\n"}
      - {at: 150.3, job: prefill/0, prints: "E0611 04:20:55.310442  2210 worker_pool.cpp:281] Worker: Process failed for slice (opcode: 1, source_addr: 0x7f20c0000000, length: 65536, dest_addr: 0x7e91a0000000, local_nic: mlx5_2, peer_nic: 10.4.0.12:15422@mlx5_2, dest_rkey: 2101, retry_cnt: 0): local protection error\n"}
      - at: 150.8
        job: decode/0
        prints: |
          [2025-06-11 04:20:55 TP0] Decode transfer failed for request rank=0 decode_req.req.rid='a41f' decode_req.req.bootstrap_room=7731 with exception KVTransferError(bootstrap_room=7731): Failed to get kvcache from prefill instance, it might be dead
          [2025-06-11 04:20:55 TP1] Decode transfer failed for request rank=1 decode_req.req.rid='a41f' decode_req.req.bootstrap_room=7731 with exception KVTransferError(bootstrap_room=7731): Failed due to an unknown reason from another rank
      - at: 151
        job: rollout/0
        prints: |
          Traceback (most recent call last):
            File "/rl/rollout.py", line 64, in generate
              raise RolloutAborted(meta["finish_reason"]["message"])
          rollout.RolloutAborted: Decode transfer failed for request rank=0 decode_req.req.rid='a41f' decode_req.req.bootstrap_room=7731 with exception KVTransferError(bootstrap_room=7731): Failed to get kvcache from prefill instance, it might be dead
        exits: 1
    cause: prefill/0
    line: local protection error
    true_remedy: Mend GPUDirect RDMA on the prefill node, or use another transfer backend.
  jax-sync-name-mismatch-after-failed-cleanup:
    about: Process 0 fails to delete an old checkpoint and goes to a different sync point, so the others assert and exit first.
    source: https://github.com/google/flax/issues/2834
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 330, job: trainer/0, prints: "I0611 04:20:50.100 checkpoints.py:469] Removing checkpoint at /mnt/ckpt/checkpoint_1000\n"}
      - at: 331
        job: trainer/0
        prints: |
          E0611 04:20:51.210 train.py:214] training stopped
          Traceback (most recent call last):
            File "/gpt/train.py", line 209, in loop
              checkpoints.save_checkpoint_multiprocess(out_dir, state, step, keep=3)
            File "/usr/lib/python3.10/shutil.py", line 731, in rmtree
              os.rmdir(path)
          OSError: [Errno 39] Directory not empty: '/mnt/ckpt/checkpoint_1000'
      - at: 331.4
        job: [trainer/1, trainer/2]
        prints: |
          Traceback (most recent call last):
            File "/gpt/train.py", line 209, in loop
              checkpoints.save_checkpoint_multiprocess(out_dir, state, step, keep=3)
            File "/env/site-packages/jax/experimental/multihost_utils.py", line 84, in sync_global_devices
              assert_equal(h, f"sync_global_devices name mismatch ('{name}')")
          AssertionError: sync_global_devices name mismatch ('starting_save_checkpoint') Expected: 884120377; got: -1502284416.
      - {at: 334, job: [trainer/1, trainer/2], exits: 1}
      - {at: 334.2, job: trainer/0, exits: 1}
    cause: trainer/0
    line: Directory not empty
    true_remedy: Make the removal of old checkpoints succeed on the shared directory, so that all processes reach the same sync point.
  sglang-weight-update-half-applied:
    about: The server cannot load updated expert weights and answers 400 without dying, and the trainer sees only the status.
    source: https://github.com/sgl-project/sglang/issues/26032
    roles: {server: {service: true}, trainer: {size: 2}}
    timeline:
      - {at: 300, job: server/0, prints: "[2025-06-11 04:20:55] INFO:     10.4.0.12:41174 - \"POST /update_weights_from_distributed HTTP/1.1\" 200 OK\n"}
      - at: 301
        job: server/0
        prints: |
          [2025-06-11 04:20:55 TP1] Failed to update parameter online: start out of range (expected to be in range of [-384, 384], but got 768). The full weights of the ModelRunner are partially updated. Please discard the whole weights.
          [2025-06-11 04:20:55] INFO:     10.4.0.12:41178 - "POST /update_weights_from_distributed HTTP/1.1" 400 Bad Request
      - at: 301.1
        job: trainer/0
        prints: |
          Update weights: 9it [00:01,  5.40it/s]
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/rl/sync.py", line 88, in push_bucket
          [rank0]:     response.raise_for_status()
          [rank0]: requests.exceptions.HTTPError: 400 Client Error: Bad Request for url: http://node-a:30000/update_weights_from_distributed
      - {at: 303, job: trainer/0, exits: 1}
      - at: 303.2
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/rl/sync.py", line 120, in push
          [rank1]:     dist.barrier(group=gloo_group)
          [rank1]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.4.0.12]:27419
        exits: 1
    cause: server/0
    line: 'Failed to update parameter online: start out of range'
    true_remedy: Use an SGLang that restores the experts' weight layout before an online update.
  sglang-memory-saver-exits-from-c:
    about: The memory saver cannot get its GPU memory back and exits from C with only a numeric code, while the trainer loses its connection.
    source: https://github.com/zhaochenyang20/Awesome-ML-SYS-Tutorial/issues/106
    roles: {server: {service: true}, trainer: {size: 1}}
    timeline:
      - {at: 220, job: trainer/0, prints: "step 1 done, 61.8 GiB still reserved, waking the engine\n"}
      - {at: 221, job: server/0, prints: "[torch_memory_saver.cpp] CUresult error  result=2 file=csrc/torch_memory_saver.cpp func=cu_mem_create line=103\n"}
      - {at: 222, job: server/0, prints: "[2025-06-11 04:20:55] Child process unexpectedly failed with an exit code 256. pid=871\n"}
      - at: 222.4
        job: trainer/0
        prints: |
          Traceback (most recent call last):
            File "/rl/engine.py", line 45, in resume
              requests.post(f"{url}/resume_memory_occupation", json={})
            File "/env/site-packages/requests/adapters.py", line 682, in send
              raise ConnectionError(err, request=request)
          requests.exceptions.ConnectionError: ('Connection aborted.', RemoteDisconnected('Remote end closed connection without response'))
        exits: 1
      - {at: 222.6, job: server/0, exits: -9}
    cause: server/0
    line: CUresult error  result=2
    true_remedy: 'Leave more GPU memory free: lower mem-fraction-static, raise tensor parallelism, or offload the trainer.'
  torch-branch-skipped-on-one-rank:
    about: A text-only batch leaves the image head unused on one rank, which fails in its next forward pass and lingers while its peer falls over.
    source: https://github.com/urchade/GLiNER/issues/165
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 40, job: trainer/0, prints: "epoch 0 step 310 loss 1.882\n"}
      - at: 41.2
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/srv/tagger/fit.py", line 141, in run_epoch
          [rank1]:     out = ddp(**batch)
          [rank1]:   File "/env/site-packages/torch/nn/parallel/distributed.py", line 1528, in _pre_forward
          [rank1]:     if torch.is_grad_enabled() and self.reducer._rebuild_buckets():
          [rank1]: RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one. This error indicates that your module has parameters that were not used in producing loss. You can enable unused parameter detection by passing the keyword argument `find_unused_parameters=True` to `torch.nn.parallel.DistributedDataParallel`, and by
          [rank1]: making sure all `forward` function outputs participate in calculating loss.
          [rank1]: If you already have done the above, then the distributed data parallel module wasn't able to locate the output tensors in the return value of your module's `forward` function.
          [rank1]: Parameter indices which did not receive grad for rank 1: 196 197 198 199
          [rank1]:  In addition, you can set the environment variable TORCH_DISTRIBUTED_DEBUG to either INFO or DETAIL to print out information about which particular parameters did not receive gradient on this rank as part of this error
      - at: 42.5
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/srv/tagger/fit.py", line 144, in run_epoch
          [rank0]:     loss.backward()
          [rank0]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.4.0.12]:27419
        exits: 1
      - {at: 43.9, job: trainer/1, exits: 1}
    cause: trainer/1
    line: Expected to have finished reduction in the prior iteration
    true_remedy: Use every parameter in each step, or pass find_unused_parameters=True to DDP.
  verl-replayed-routes-do-not-add-up:
    about: With routing replay, the split sizes of an all-to-all do not add up, which is no network fault.
    source: https://github.com/verl-project/verl/pull/4986
    roles: {head: {service: true}, node: {service: true}, driver: {}}
    timeline:
      - {at: 5, job: [head/0, node/0], prints: "Ray runtime started.\n"}
      - at: 520
        job: driver/0
        prints: |
          Error executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'data.truncation=error', 'actor_rollout_ref.nccl_timeout=1800']
          Traceback (most recent call last):
            File "/verl/verl/trainer/main_ppo.py", line 77, in run_ppo
              ray.get(runner.run.remote(config))
          ray.exceptions.RayTaskError(RuntimeError): ray::TaskRunner.run() (pid=4410, ip=10.4.0.11, actor_id=07c1f201000000, repr=<main_ppo.TaskRunner object at 0x7f44a5>)
            File "/verl/verl/trainer/ppo/ray_trainer.py", line 1190, in _compute_old_log_prob
              old_log_prob = self.actor_rollout_wg.compute_log_prob(batch)
          ray.exceptions.RayTaskError(RuntimeError): ray::WorkerDict.actor_rollout_compute_log_prob() (pid=5230, ip=10.4.0.12, actor_id=d2209b01000000, repr=<verl.single_controller.ray.base.WorkerDict object at 0x7f5305>)
            File "/env/site-packages/megatron/core/transformer/moe/token_dispatcher.py", line 632, in token_dispatch
              global_input_tokens = all_to_all(
            File "/env/site-packages/torch/distributed/distributed_c10d.py", line 4688, in all_to_all_single
              work = group.alltoall_base(
          RuntimeError: Split sizes doesn't match total dim 0 size

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
      - at: 522
        job: driver/0
        prints: |
          (WorkerDict pid=5236) [rank6]:[W611 04:20:57.310 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=91, addr=[node-b]:40122, remote=[node-a]:39811): Connection reset by peer
          (WorkerDict pid=5236) [rank6]:[W611 04:20:57.314 ProcessGroupNCCL.cpp:1662] [PG ID 0 PG GUID 0(default_pg) Rank 6] Failed to check the "should dump" flag on TCPStore, (maybe TCPStore server has shut down too early), with error: Connection reset by peer
        exits: 1
    cause: driver/0
    line: Split sizes doesn't match total dim 0 size
    true_remedy: Turn routing replay off, or use a verl whose dispatcher counts the replayed tokens rightly.
  verl-rollout-cannot-wake-up:
    about: The rollout engine cannot map its memory again after a training step, two Ray errors deep.
    source: https://github.com/verl-project/verl/issues/302
    roles: {driver: {}}
    timeline:
      - {at: 410, job: driver/0, prints: "(TaskRunner pid=4410) step:1 - actor/pg_loss:0.012 - perf/max_memory_reserved_gb:71.4\n"}
      - at: 415
        job: driver/0
        prints: |
          Error executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'data.truncation=error', 'actor_rollout_ref.nccl_timeout=1800']
          Traceback (most recent call last):
            File "/verl/verl/trainer/main_ppo.py", line 77, in run_ppo
              ray.get(runner.run.remote(config))
          ray.exceptions.RayTaskError(RuntimeError): ray::TaskRunner.run() (pid=4410, ip=10.4.0.11, actor_id=07c1f201000000, repr=<main_ppo.TaskRunner object at 0x7f44a5>)
            File "/verl/verl/trainer/ppo/ray_trainer.py", line 863, in fit
              gen_batch_output = self.actor_rollout_wg.generate_sequences(gen_batch)
          ray.exceptions.RayTaskError(RuntimeError): ray::WorkerDict.actor_rollout_generate_sequences() (pid=5230, ip=10.4.0.12, actor_id=d2209b01000000, repr=<verl.single_controller.ray.base.WorkerDict object at 0x7f5305>)
            File "/verl/verl/workers/sharding_manager/fsdp_vllm.py", line 79, in __enter__
              self.inference_engine.wake_up()
            File "/env/site-packages/vllm/device_allocator/cumem.py", line 75, in create_and_map
              python_create_and_map(*allocation_handle)
          RuntimeError: CUDA Error: out of memory at /workspace/csrc/cumem_allocator.cpp:62

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
      - {at: 416, job: driver/0, prints: "(WorkerDict pid=5231, ip=10.4.0.12) INFO 06-11 04:20:55 executor_base.py:219] It took 0.412 seconds to wake up. [repeated 5x across cluster]\n", exits: 1}
    cause: driver/0
    line: 'CUDA Error: out of memory'
    true_remedy: Lower rollout.gpu_memory_utilization, or offload the actor's parameters and optimizer.
  vllm-illegal-instruction-in-one-worker:
    about: One tensor-parallel worker hits a CUDA error, the client fails on a reply with no choices, and the server exits with 0.
    source: https://github.com/vllm-project/vllm/issues/18045
    roles: {server: {service: true}, rollout: {}}
    timeline:
      - at: 800
        job: server/0
        prints: |
          (VllmWorker rank=2 pid=402) ERROR 06-11 04:20:55 [multiproc_executor.py:470] WorkerProc hit an exception.
          (VllmWorker rank=2 pid=402) ERROR 06-11 04:20:55 [multiproc_executor.py:470] Traceback (most recent call last):
          (VllmWorker rank=2 pid=402) ERROR 06-11 04:20:55 [multiproc_executor.py:470]   File "/env/site-packages/vllm/v1/worker/gpu_model_runner.py", line 1198, in execute_model
          (VllmWorker rank=2 pid=402) ERROR 06-11 04:20:55 [multiproc_executor.py:470]     valid_sampled_token_ids = sampled_token_ids.tolist()
          (VllmWorker rank=2 pid=402) ERROR 06-11 04:20:55 [multiproc_executor.py:470] RuntimeError: CUDA error: an illegal instruction was encountered
          (VllmWorker rank=2 pid=402) ERROR 06-11 04:20:55 [multiproc_executor.py:470] CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.
          (VllmWorker rank=2 pid=402) ERROR 06-11 04:20:55 [multiproc_executor.py:470] For debugging consider passing CUDA_LAUNCH_BLOCKING=1
      - at: 800.3
        job: server/0
        prints: |
          ERROR 06-11 04:20:55 [async_llm.py:408] AsyncLLM output_handler failed.
          ERROR 06-11 04:20:55 [async_llm.py:408] Traceback (most recent call last):
          ERROR 06-11 04:20:55 [async_llm.py:408]   File "/env/site-packages/vllm/v1/engine/core_client.py", line 716, in get_output_async
          ERROR 06-11 04:20:55 [async_llm.py:408]     raise self._format_exception(outputs) from None
          ERROR 06-11 04:20:55 [async_llm.py:408] vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above) for the root cause.
          INFO:     10.4.0.12:47946 - "POST /v1/chat/completions HTTP/1.1" 500 Internal Server Error
      - at: 800.4
        job: rollout/0
        prints: |
          Traceback (most recent call last):
            File "/rl/sample.py", line 38, in ask
              text = reply.json()["choices"][0]["message"]["content"]
          KeyError: 'choices'
      - {at: 800.9, job: rollout/0, exits: 1}
      - at: 806
        job: server/0
        prints: |
          INFO:     Shutting down
          INFO:     Application shutdown complete.
          INFO:     Finished server process [311]
        exits: 0
    cause: server/0
    line: an illegal instruction was encountered
    true_remedy: Change the vLLM version or the attention or quantisation kernel that faults; the client is not at fault.
  ray-agent-takes-a-raylet-with-it:
    about: A worker node's agent dies and its raylet follows, and the driver blames missed heartbeats.
    source: https://github.com/ray-project/ray/issues/29412
    roles: {head: {service: true}, node: {service: true, size: 2}, driver: {}}
    timeline:
      - {at: 5, job: [head/0, node/0, node/1], prints: "Ray runtime started.\n"}
      - {at: 340, job: node/1, prints: "[2025-06-11 04:20:50,236 E 8160 8204] (raylet) agent_manager.cc:134: The raylet exited immediately because the Ray agent failed. The raylet fate shares with the agent. This can happen because the Ray agent was unexpectedly killed or failed. See `dashboard_agent.log` for the root cause.\n"}
      - at: 340.6
        job: driver/0
        prints: |
          2025-06-11 04:20:50,797	WARNING worker.py:1839 -- The node with node id: 5c01aa and address: 10.4.0.13 and node name: 10.4.0.13 has been marked dead because the detector has missed too many heartbeats from it. This can happen when a (1) raylet crashes unexpectedly (OOM, preempted node, etc.)
          (2) raylet has lagging heartbeats due to slow network or busy workload.
          Traceback (most recent call last):
            File "/jobs/fit.py", line 73, in <module>
              grads = ray.get([w.step.remote() for w in workers])
          ray.exceptions.RayActorError: The actor died unexpectedly before finishing this task.
          	class_name: Replica
          	ip: 10.4.0.13
          The actor is dead because its node has died. Node Id: 5c01aa
      - {at: 341, job: driver/0, exits: 1}
      - at: 341.2
        job: node/1
        prints: |
          Some Ray subprocesses exited unexpectedly:
            raylet [exit code=1]

          Remaining processes will be killed.
        exits: 1
    cause: node/1
    line: The raylet exited immediately because the Ray agent failed
    true_remedy: Find in dashboard_agent.log on that node why the agent died, and mend that or upgrade Ray.
  ray-runtime-env-names-a-missing-release:
    about: pip fails inside the runtime environment, and its complaint lies deep in the exception's message.
    source: https://github.com/ray-project/ray/issues/22472
    roles: {driver: {}}
    timeline:
      - {at: 3, job: driver/0, prints: "2025-06-11 04:20:40,101\tINFO worker.py:1841 -- Started a local Ray instance.\n"}
      - at: 26
        job: driver/0
        prints: |
          Traceback (most recent call last):
            File "/jobs/tune.py", line 41, in <module>
              ray.get(learner.ready.remote())
            File "/env/site-packages/ray/_private/worker.py", line 931, in get_objects
              raise value
          ray.exceptions.RuntimeEnvSetupError: Failed to set up runtime environment.
          Could not create the actor because its associated runtime env failed to be created.
          Traceback (most recent call last):
            File "/env/site-packages/ray/_private/runtime_env/agent/runtime_env_agent.py", line 384, in _create_runtime_env_with_retry
              runtime_env_context = await asyncio.wait_for(
            File "/env/site-packages/ray/_private/runtime_env/utils.py", line 105, in check_output_cmd
              raise SubprocessCalledProcessError(
          ray._private.runtime_env.utils.SubprocessCalledProcessError: Run cmd[9] failed with the following details.
          Command '['/tmp/ray/session_1/runtime_resources/pip/4be1/virtualenv/bin/python', '-m', 'pip', 'install', '--disable-pip-version-check', '--no-cache-dir', '-r', '/tmp/ray/session_1/runtime_resources/pip/4be1/requirements.txt']' returned non-zero exit status 1.
          Last 50 lines of stdout:
              Collecting gymnasium==1.0.0
                Downloading gymnasium-1.0.0-py3-none-any.whl (958 kB)
              ERROR: Could not find a version that satisfies the requirement arena-envs==4.2 (from versions: 3.8, 3.9)
              ERROR: No matching distribution found for arena-envs==4.2
        exits: 1
    cause: driver/0
    line: arena-envs==4.2
    true_remedy: Name a release that exists in the runtime environment's pip list.
  sglang-unbalanced-memory:
    about: Another process holds memory on one GPU, so the server refuses to start and kills itself with SIGKILL.
    source: https://github.com/sgl-project/sglang/issues/4233
    roles: {server: {service: true}}
    timeline:
      - at: 14
        job: server/0
        prints: |
          [2025-06-11 04:20:55 TP0] Init torch distributed begin.
          [2025-06-11 04:20:55 TP1] Init torch distributed begin.
      - at: 19
        job: server/0
        prints: |
          [2025-06-11 04:20:55 TP0] Scheduler hit an exception: Traceback (most recent call last):
            File "/env/site-packages/sglang/srt/managers/scheduler.py", line 1999, in run_scheduler_process
              scheduler = Scheduler(server_args, port_args, gpu_id, tp_rank, dp_rank)
            File "/env/site-packages/sglang/srt/model_executor/model_runner.py", line 378, in init_torch_distributed
              raise ValueError(
          ValueError: The memory capacity is unbalanced. Some GPUs may be occupied by other processes.

          [2025-06-11 04:20:55] Received sigquit from a child process. It usually means the child failed.
      - {at: 19.3, job: server/0, exits: -9}
    cause: server/0
    line: The memory capacity is unbalanced
    true_remedy: Stop the other process that holds GPU memory; the kernel's OOM killer had no part in it.
  megatron-index-cache-is-not-shared:
    about: Rank 0 writes the dataset index to a local disk, so the rank on the second node cannot find it.
    source: https://github.com/deepspeedai/Megatron-DeepSpeed/issues/356
    roles: {trainer: {size: 3}}
    timeline:
      - at: 25
        job: trainer/0
        prints: |2
           > WARNING: could not find index map files, building the indices on rank 0 ...
           > elasped time to build and save doc-idx mapping (seconds): 3.118204
           > loading doc-idx mapping from /local/corpus/index-cache/7be01c_doc_idx.npy
              total number of samples: 1204411
      - at: 25.3
        job: trainer/2
        prints: |
          Traceback (most recent call last):
            File "/opt/mds/pretrain_gpt.py", line 288, in train_valid_test_datasets_provider
              train_ds, valid_ds, test_ds = build_train_valid_test_datasets(
            File "/opt/mds/megatron/data/gpt_dataset.py", line 519, in _build_index_mappings
              doc_idx = np.load(idx_path['doc'], allow_pickle=True, mmap_mode='r')
            File "/env/site-packages/numpy/lib/npyio.py", line 427, in load
              fid = stack.enter_context(open(os_fspath(file), "rb"))
          FileNotFoundError: [Errno 2] No such file or directory: '/local/corpus/index-cache/7be01c_doc_idx.npy'
      - at: 27
        job: [trainer/0, trainer/1]
        prints: |
          Traceback (most recent call last):
            File "/opt/mds/megatron/data/gpt_dataset.py", line 509, in _build_index_mappings
              torch.distributed.all_reduce(counts, group=mpu.get_data_parallel_group())
          RuntimeError: NCCL communicator was aborted.  Original reason for failure was: NCCL error: remote process exited or there was a network error, NCCL version 2.18.1
        exits: 1
      - {at: 27.5, job: trainer/2, exits: 1}
    cause: trainer/2
    line: 'No such file or directory: ''/local/corpus/index-cache/7be01c_doc_idx.npy'''
    true_remedy: Point --data-cache-path at a file system that all nodes share.
  torch-streamed-data-stalls-one-rank:
    about: One rank keeps retrying a streamed data shard, so the others time out in an all-gather.
    source: https://github.com/pytorch/torchtitan/issues/3338
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 100, job: [trainer/0, trainer/1, trainer/2], prints: "[titan] 2026-02-03 10:01:40,114 - root - INFO - step: 1840  loss:  3.91207  grad_norm:  0.3114  memory: 57.02GiB(72.01%)  tps: 2,211  mfu: 13.02%\n"}
      - at: 114
        job: trainer/2
        prints: |
          '(ReadTimeoutError("HTTPSConnectionPool(host='hub.example', port=443): Read timed out. (read timeout=10)"), '(Request ID: 51c0e7aa)')' thrown while requesting GET https://hub.example/datasets/acme/web/resolve/main/train-00212.json.gz
          Retrying in 1s [Retry 1/5].
      - {at: 165, job: trainer/2, prints: "[titan] 2026-02-03 10:02:45,020 - datasets.utils.file_utils - WARNING - Got disconnected from remote data host. Retrying in 5sec [1/20]\n"}
      - {at: 198, job: trainer/2, prints: "[titan] 2026-02-03 10:03:18,342 - datasets.utils.file_utils - WARNING - Got disconnected from remote data host. Retrying in 5sec [2/20]\n"}
      - at: 204
        job: trainer/1
        prints: |
          [rank1]:[E203 10:03:24.101 ProcessGroupNCCL.cpp:688] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=182311, OpType=_ALLGATHER_BASE, NumelIn=175112192, NumelOut=525336576, Timeout(ms)=100000) ran for 100031 milliseconds before timing out.
          [rank1]:[E203 10:03:24.102 ProcessGroupNCCL.cpp:2277] [PG ID 0 PG GUID 0(default_pg) Rank 1]  failure detected by watchdog at work sequence id: 182311 PG status: last enqueued work: 182314, last completed work: 182310
      - at: 204.1
        job: trainer/0
        prints: |
          [rank0]:[E203 10:03:24.188 ProcessGroupNCCL.cpp:688] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=182311, OpType=_ALLGATHER_BASE, NumelIn=175112192, NumelOut=525336576, Timeout(ms)=100000) ran for 100090 milliseconds before timing out.
      - at: 204.9
        job: trainer/2
        prints: |
          [rank2]:[E203 10:03:24.903 ProcessGroupNCCL.cpp:1825] [PG ID 0 PG GUID 0(default_pg) Rank 2] Observed flight recorder dump signal from another rank via TCPStore.
          [rank2]:[E203 10:03:24.904 ProcessGroupNCCL.cpp:1890] [PG ID 0 PG GUID 0(default_pg) Rank 2] Received a dump signal due to a collective timeout from  rank 1 and we will try our best to dump the debug info. Last enqueued NCCL work: 182310, last completed NCCL work: 182310.
      - {at: 231, job: trainer/2, prints: "[titan] 2026-02-03 10:03:51,007 - datasets.utils.file_utils - WARNING - Got disconnected from remote data host. Retrying in 5sec [3/20]\n"}
      - at: 264
        job: trainer/1
        prints: |
          [rank1]:[E203 10:04:24.310 ProcessGroupNCCL.cpp:763] [Rank 1] To avoid data inconsistency, we are taking the entire process down.
          terminate called after throwing an instance of 'c10::DistBackendError'
            what():  [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=182311, OpType=_ALLGATHER_BASE, Timeout(ms)=100000) ran for 100031 milliseconds before timing out.
        exits: -6
      - {at: 264.2, job: trainer/0, prints: "[rank0]:[E203 10:04:24.502 ProcessGroupNCCL.cpp:763] [Rank 0] To avoid data inconsistency, we are taking the entire process down.\n", exits: -6}
    cause: trainer/2
    line: Got disconnected from remote data host
    true_remedy: Download the data set beforehand and read it from local or shared storage; the links between ranks are sound.

  torch-kernel-cache-handle-goes-stale:
    about: Ranks share a Triton cache on a network disk, one loses a race on a file there, and a peer exits first.
    source: https://github.com/pytorch/pytorch/issues/173679
    roles: {trainer: {size: 4}}
    timeline:
      - {at: 20, job: trainer/0, prints: "compiling 32 blocks\n"}
      - at: 71
        job: trainer/3
        prints: |
          [rank3]: Traceback (most recent call last):
          [rank3]:   File "/srv/lm/pretrain.py", line 212, in run_step
          [rank3]:     logits = model(tokens)
          [rank3]:   File "/opt/venv/lib/python3.12/site-packages/torch/_dynamo/eval_frame.py", line 967, in compile_wrapper
          [rank3]:     raise e.remove_dynamo_frames() from None  # see TORCHDYNAMO_VERBOSE=1
          [rank3]:   File "/opt/venv/lib/python3.12/site-packages/torch/_inductor/compile_fx.py", line 1019, in _compile_fx_inner
          [rank3]:     raise InductorError(e, currentframe()).with_traceback(
          [rank3]: torch._inductor.exc.InductorError: SubprocException: An exception occurred in a subprocess:

          [rank3]: Traceback (most recent call last):
          [rank3]:   File "/opt/venv/lib/python3.12/site-packages/torch/_inductor/compile_worker/subproc_pool.py", line 457, in do_job
          [rank3]:     result = job()
          [rank3]:   File "/opt/venv/lib/python3.12/site-packages/triton/compiler/compiler.py", line 419, in __init__
          [rank3]:     metadata = json.loads(metadata_path.read_text())
          [rank3]: OSError: [Errno 116] Stale file handle


          [rank3]: Set TORCHDYNAMO_VERBOSE=1 for the internal stack trace (please do this especially if you're reporting a bug to PyTorch). For even more developer context, set TORCH_LOGS="+dynamo"

      - {at: 72.4, job: trainer/3, prints: "[rank3]:[W203 10:01:12.401 ProcessGroupNCCL.cpp:1553] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. (function operator())\n"}
      - at: 73
        job: trainer/2
        prints: |
          [rank2]: Traceback (most recent call last):
          [rank2]:   File "/srv/lm/pretrain.py", line 219, in run_step
          [rank2]:     dist.all_reduce(seen, group=cpu_group)
          [rank2]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:538] Read error [10.4.0.14]:31877: Connection reset by peer
      - {at: 73.6, job: trainer/2, exits: 1}
      - {at: 75.5, job: trainer/3, exits: 1}
    cause: trainer/3
    line: Stale file handle
    not: [reset by peer]
    true_remedy: Put TRITON_CACHE_DIR and TORCHINDUCTOR_CACHE_DIR on a local disk, or give each rank its own.

  torch-truncated-image-in-a-loader-worker:
    about: A loader worker meets a damaged picture; its rank lingers in the tracker's upload while a peer fails in the trainer's own words.
    source: https://github.com/lucidrains/stylegan2-pytorch/issues/7
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 400, job: trainer/0, prints: "\r  7%|6         | 6880/100000 [06:40<1:30:16, 17.19it/s]G: 1.44 | D: 0.97 | GP: 0.01\n"}
      - at: 402
        job: trainer/0
        prints: |
          Traceback (most recent call last):
            File "/srv/gan/fit.py", line 131, in step
              real = next(self.batches).cuda()
            File "/opt/venv/lib/python3.10/site-packages/torch/utils/data/dataloader.py", line 1371, in _process_data
              data.reraise()
            File "/opt/venv/lib/python3.10/site-packages/torch/_utils.py", line 694, in reraise
              raise exception
          OSError: Caught OSError in DataLoader worker process 2.
          Original Traceback (most recent call last):
            File "/opt/venv/lib/python3.10/site-packages/torch/utils/data/_utils/worker.py", line 308, in _worker_loop
              data = fetcher.fetch(index)
            File "/srv/gan/pictures.py", line 44, in __getitem__
              return self.transform(Image.open(path).convert("RGB"))
            File "/opt/venv/lib/python3.10/site-packages/PIL/ImageFile.py", line 266, in load
              raise OSError(msg)
          OSError: image file is truncated (27 bytes not processed)

      - {at: 402.3, job: trainer/0, prints: "wandb: Waiting for W&B process to finish... (failed 1). Press Control-C to abort syncing.\n"}
      - at: 402.8
        job: trainer/1
        prints: |
          Traceback (most recent call last):
            File "/srv/gan/fit.py", line 150, in step
              self.sync.average(d_loss)
            File "/srv/gan/sync.py", line 38, in average
              raise GroupBroken(f"only {got} of {self.world} losses arrived for step {self.step}") from None
          gan.sync.GroupBroken: only 1 of 2 losses arrived for step 6914
      - {at: 403.4, job: trainer/1, exits: 1}
      - {at: 409, job: trainer/0, prints: "wandb: Synced 5 W&B file(s), 12 media file(s), 0 artifact file(s) and 0 other file(s)\n", exits: 1}
    cause: trainer/0
    line: image file is truncated
    true_remedy: Find and replace or drop the damaged image, or set PIL's ImageFile.LOAD_TRUNCATED_IMAGES.

  torch-adapter-dies-on-one-node:
    about: One node's InfiniBand adapter fails, and a rank on another node gives up on it and aborts first.
    source: https://github.com/NVIDIA/nccl/issues/230
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 900, job: trainer/0, prints: "iter 412600 loss 0.8127 lr 1.0e-04 0.41 s/it\n"}
      - at: 903
        job: trainer/1
        prints: |

          node-b:2210:2291 [0] transport/net_ib.cc:115 NCCL WARN NET/IB : mlx5_0:1 Got async event : local catastrophic error

          node-b:2210:2291 [0] misc/ibvwrap.cc:104 NCCL WARN Call to ibv_get_async_event failed
      - at: 934
        job: trainer/0
        prints: |

          node-a:1877:1960 [0] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 10.4.0.12<40122> with error 12, opcode 0, len 0, vendor err 129 (Send)
      - at: 934.6
        job: trainer/0
        prints: |
          [rank0]:[E ProcessGroupNCCL.cpp:537] [Rank 0] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
          [rank0]:[E ProcessGroupNCCL.cpp:543] To avoid data inconsistency, we are taking the entire process down.
          terminate called after throwing an instance of 'c10::DistBackendError'
            what():  [Rank 0] NCCL watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.19.3
          ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
          Last error:
          NET/IB : Got completion from peer 10.4.0.12<40122> with error 12, opcode 0, len 0, vendor err 129 (Send)
        exits: -6
      - at: 935.4
        job: trainer/2
        prints: |

          node-c:3051:3133 [0] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 10.4.0.12<40388> with error 12, opcode 0, len 0, vendor err 129 (Recv)
          terminate called after throwing an instance of 'c10::DistBackendError'
            what():  [Rank 2] NCCL watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.19.3
        exits: -6
    cause: trainer/1
    line: local catastrophic error
    true_remedy: Take node-b out and have its InfiniBand adapter reset or replaced, then resume from the last checkpoint.

  megatron-merged-index-points-past-the-data:
    about: A merged data set has overflowed offsets; the rank that draws such a sample hangs on its way out until its peers time out.
    source: https://github.com/NVIDIA/Megatron-LM/issues/1672
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 60, job: trainer/2, prints: " [2026-02-03 10:01:00] iteration        9/   80000 | consumed samples:         3456 | elapsed time per iteration (ms): 4102.7 | lm loss: 1.104417E+01 | number of skipped iterations:   0 | number of nan iterations:   0 |\n"}
      - at: 62
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/srv/run/pretrain_gpt.py", line 158, in get_batch
          [rank1]:     batch = get_batch_on_this_tp_rank(data_iterator)
          [rank1]:   File "/opt/venv/lib/python3.12/site-packages/torch/_utils.py", line 750, in reraise
          [rank1]:     raise exception
          [rank1]: ValueError: Caught ValueError in DataLoader worker process 1.
          [rank1]: Original Traceback (most recent call last):
          [rank1]:   File "/srv/Megatron-LM/megatron/core/datasets/gpt_dataset.py", line 170, in __getitem__
          [rank1]:     text, _ = self._query_document_sample_shuffle_indices(idx)
          [rank1]:   File "/srv/Megatron-LM/megatron/core/datasets/indexed_dataset.py", line 408, in read
          [rank1]:     return numpy.frombuffer(self._bin_buffer, dtype=dtype, count=count, offset=offset)
          [rank1]:            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
          [rank1]: ValueError: offset must be non-negative and no greater than buffer length (201733520384)

      - at: 666
        job: trainer/2
        prints: |
          [rank2]:[E203 10:11:06.044 ProcessGroupNCCL.cpp:632] [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=311, OpType=COALESCED, NumelIn=18446744073709551615, NumelOut=18446744073709551615, Timeout(ms)=600000) ran for 600044 milliseconds before timing out.
          [rank2]:[E203 10:11:06.530 ProcessGroupNCCL.cpp:1899] [PG ID 1 PG GUID 1(DATA_PARALLEL_GROUP) Rank 2] Process group watchdog thread terminated with exception: [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=311, OpType=COALESCED, Timeout(ms)=600000) ran for 600044 milliseconds before timing out.
          terminate called after throwing an instance of 'c10::DistBackendError'
        exits: -6
      - at: 666.3
        job: trainer/0
        prints: |
          [rank0]:[E203 10:11:06.301 ProcessGroupNCCL.cpp:632] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=311, OpType=COALESCED, NumelIn=18446744073709551615, NumelOut=18446744073709551615, Timeout(ms)=600000) ran for 600071 milliseconds before timing out.
          terminate called after throwing an instance of 'c10::DistBackendError'
        exits: -6
    cause: trainer/1
    line: offset must be non-negative and no greater than buffer length
    true_remedy: Merge the data set again with a Megatron whose index pointers do not overflow.

  megatron-tracker-does-not-start-on-the-last-rank:
    about: The last rank cannot start its experiment tracker, and a wrapper logs every line behind a time and a worker's name.
    source: https://github.com/bigcode-project/Megatron-LM/issues/27
    roles: {trainer: {size: 4}}
    timeline:
      - {at: 40, job: trainer/0, prints: "2026-02-03 10:00:40,210 (worker_0) : training ...\n"}
      - at: 46
        job: trainer/3
        prints: |
          2026-02-03 10:00:46,031 (worker_3) : wandb: - Waiting for wandb.init()...
      - at: 106
        job: trainer/3
        prints: |
          2026-02-03 10:01:46,112 (worker_3) : wandb: ERROR Error communicating with wandb process
          2026-02-03 10:01:46,115 (worker_3) : Traceback (most recent call last):
          2026-02-03 10:01:46,115 (worker_3) :   File "/srv/harness/worker.py", line 71, in run
          2026-02-03 10:01:46,115 (worker_3) :     pretrain(datasets_provider, model_provider, forward_step)
          2026-02-03 10:01:46,115 (worker_3) :   File "/srv/megatron/initialize.py", line 151, in init_wandb
          2026-02-03 10:01:46,116 (worker_3) :     wandb.init(project=args.wandb_project_name, config=args)
          2026-02-03 10:01:46,116 (worker_3) :   File "/opt/venv/lib/python3.8/site-packages/wandb/sdk/wandb_init.py", line 719, in init
          2026-02-03 10:01:46,116 (worker_3) :     raise UsageError(error_message)
          2026-02-03 10:01:46,116 (worker_3) : wandb.errors.UsageError: Error communicating with wandb process
          2026-02-03 10:01:46,120 (worker_3) : leaving the process group
      - at: 106.9
        job: trainer/2
        prints: |
          2026-02-03 10:01:46,902 (worker_2) : Traceback (most recent call last):
          2026-02-03 10:01:46,902 (worker_2) :   File "/srv/harness/worker.py", line 71, in run
          2026-02-03 10:01:46,902 (worker_2) :     pretrain(datasets_provider, model_provider, forward_step)
          2026-02-03 10:01:46,902 (worker_2) :   File "/srv/megatron/training.py", line 128, in print_datetime
          2026-02-03 10:01:46,903 (worker_2) :     torch.distributed.barrier()
          2026-02-03 10:01:46,903 (worker_2) : RuntimeError: NCCL communicator was aborted on rank 2.
      - {at: 107.5, job: trainer/2, exits: 1}
      - {at: 111, job: trainer/3, exits: 1}
    cause: trainer/3
    line: Error communicating with wandb process
    true_remedy: Turn wandb off or run it offline, or mend its start on the last rank's node.

  megatron-layers-do-not-split-over-stages:
    about: A job that runs torchrun itself shows two ranks' interleaved tracebacks and then torchrun's own summary.
    source: https://github.com/NVIDIA-BioNeMo/bionemo-recipes/issues/784
    roles: {trainer: {size: 1}}
    timeline:
      - at: 35
        job: trainer/0
        prints: |
          [default1]:[rank1]: Traceback (most recent call last):
          [default0]:[rank0]: Traceback (most recent call last):
          [default1]:[rank1]:   File "/srv/protein/train_encoder.py", line 304, in main
          [default0]:[rank0]:   File "/srv/protein/train_encoder.py", line 304, in main
          [default1]:[rank1]:     trainer.fit(model, data)
          [default1]:[rank1]:   File "/opt/venv/lib/python3.12/site-packages/megatron/core/transformer/transformer_block.py", line 110, in get_num_layers_to_build
          [default0]:[rank0]:     trainer.fit(model, data)
          [default1]:[rank1]:     num_layers % config.pipeline_model_parallel_size == 0
          [default0]:[rank0]:   File "/opt/venv/lib/python3.12/site-packages/megatron/core/transformer/transformer_block.py", line 110, in get_num_layers_to_build
          [default1]:[rank1]: AssertionError: num_layers should be divisible by pipeline_model_parallel_size
          [default0]:[rank0]:     num_layers % config.pipeline_model_parallel_size == 0
      - at: 38
        job: trainer/0
        prints: |
          W0203 10:00:37.410000 611 torch/distributed/elastic/multiprocessing/api.py:897] Sending process 640 closing signal SIGTERM
          E0203 10:00:37.925000 611 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1) local_rank: 1 (pid: 641) of binary: /opt/venv/bin/python
          Traceback (most recent call last):
            File "/opt/venv/bin/torchrun", line 8, in <module>
              sys.exit(main())
            File "/opt/venv/lib/python3.12/site-packages/torch/distributed/launcher/api.py", line 269, in launch_agent
              raise ChildFailedError(
          torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
          ============================================================
          train_encoder.py FAILED
          ------------------------------------------------------------
          Root Cause (first observed failure):
          [0]:
            host      : node-a
            rank      : 1 (local_rank: 1)
            exitcode  : 1 (pid: 641)
            error_file: <N/A>
            traceback : To enable traceback see: https://pytorch.org/docs/stable/elastic/errors.html
          ============================================================
        exits: 1
    cause: trainer/0
    line: num_layers should be divisible by pipeline_model_parallel_size
    true_remedy: Choose a pipeline size that divides the number of layers, or give the stages uneven layer counts.

  megatron-misaligned-buffer-refused-by-cublas:
    about: With an odd data-parallel size one stage's matrix product is refused, and the next stage loses its peer and exits first.
    source: https://github.com/NVIDIA/TransformerEngine/issues/847
    roles: {trainer: {size: 6}}
    timeline:
      - {at: 90, job: trainer/0, prints: "[before the start of training step] datetime: 2026-02-03 10:01:30\n"}
      - at: 97
        job: trainer/1
        prints: |
          Traceback (most recent call last):
            File "/srv/run/pretrain_gpt.py", line 143, in forward_step
              output_tensor = model(tokens, position_ids, attention_mask, labels=labels)
            File "/opt/venv/lib/python3.10/site-packages/transformer_engine/pytorch/module/layernorm_linear.py", line 241, in forward
              out, _, _ = tex.gemm(
            File "/opt/venv/lib/python3.10/site-packages/transformer_engine/pytorch/cpp_extensions/gemm.py", line 261, in gemm
              _ = fn(*args)
          RuntimeError: /build/TransformerEngine/transformer_engine/common/gemm/cublaslt_gemm.cu:326 in function cublas_gemm: cuBLAS Error: the requested functionality is not supported
      - at: 98.1
        job: trainer/4
        prints: |
          Traceback (most recent call last):
            File "/srv/run/pretrain_gpt.py", line 207, in <module>
              pretrain(datasets_provider, model_provider, ModelType.encoder_or_decoder, forward_step)
            File "/srv/Megatron-LM/megatron/core/pipeline_parallel/p2p_communication.py", line 162, in _batched_p2p_ops
              reqs = torch.distributed.batch_isend_irecv(ops)
          torch.distributed.DistBackendError: NCCL error in: /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:1691, unhandled system error (run with NCCL_DEBUG=INFO for details), NCCL version 2.19.3
          ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error.
          Last error:
          socketStartConnect: Connect to 10.4.0.12<52713> failed : Software caused connection abort
      - {at: 98.9, job: trainer/4, exits: 1}
      - {at: 100.2, job: trainer/1, exits: 1}
    cause: trainer/1
    line: "cuBLAS Error: the requested functionality is not supported"
    not: [connection abort]
    true_remedy: Use a data-parallel size that keeps the parameter buffers aligned, or versions of Megatron and Transformer Engine that handle the alignment.

  deepspeed-second-node-has-no-model-states:
    about: On resuming without shared storage, the second node finds no model states and fails on a bare assertion.
    source: https://github.com/modelscope/ms-swift/issues/2644
    roles: {trainer: {size: 2}}
    timeline:
      - at: 80
        job: trainer/0
        prints: |
          [2026-02-03 10:01:20,004] [INFO] [torch_checkpoint_engine.py:27:load] [Torch] Loading checkpoint from /local/out/checkpoint-600/global_step600/mp_rank_00_model_states.pt...
      - at: 80.2
        job: trainer/1
        prints: |
          [rank1]: Traceback (most recent call last):
          [rank1]:   File "/srv/sft/tune.py", line 96, in main
          [rank1]:     trainer.train(resume_from_checkpoint=args.resume)
          [rank1]:   File "/opt/venv/lib/python3.10/site-packages/deepspeed/runtime/engine.py", line 2862, in _load_checkpoint
          [rank1]:     sd_loader = SDLoaderFactory.get_sd_loader(ckpt_list, checkpoint_engine=self.checkpoint_engine)
          [rank1]:   File "/opt/venv/lib/python3.10/site-packages/deepspeed/runtime/state_dict_factory.py", line 55, in __init__
          [rank1]:     self.check_ckpt_list()
          [rank1]:   File "/opt/venv/lib/python3.10/site-packages/deepspeed/runtime/state_dict_factory.py", line 168, in check_ckpt_list
          [rank1]:     assert len(self.ckpt_list) > 0
          [rank1]: AssertionError
      - at: 81.5
        job: trainer/1
        prints: |
          [rank1]:[W203 10:01:21.512 ProcessGroupNCCL.cpp:1250] Warning: WARNING: process group has NOT been destroyed before we destruct ProcessGroupNCCL. (function operator())
      - {at: 82.6, job: trainer/0, prints: "[2026-02-03 10:01:22,611] [INFO] [torch_checkpoint_engine.py:29:load] [Torch] Loaded checkpoint from /local/out/checkpoint-600/global_step600/mp_rank_00_model_states.pt.\n"}
      - {at: 83, job: trainer/1, exits: 1}
    cause: trainer/1
    line: assert len(self.ckpt_list) > 0
    true_remedy: Keep checkpoints on storage that every node sees, or save them on each node, or copy the model states to the second node.

  deepspeed-pinning-fails-in-a-rich-traceback:
    about: One stage cannot pin its offloaded gradients, and both it and its victim print rich tracebacks.
    source: https://github.com/deepspeedai/DeepSpeed/issues/3335
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 130, job: trainer/0, prints: "[2026-02-03 10:02:10,118] [INFO] [utils.py:785:see_memory_usage] Before initializing optimizer states\n"}
      - at: 149
        job: trainer/1
        prints: |
          ╭───────────────────── Traceback (most recent call last) ──────────────────────╮
          │ /srv/pipe/train_stages.py:88 in <module>                                     │
          │                                                                              │
          │    87 net = PipelineModule(layers=specs, num_stages=2)                       │
          │ ❱  88 engine, _, _, _ = deepspeed.initialize(model=net, config=cfg)          │
          │                                                                              │
          │ /opt/conda/envs/pipeline-training/lib/python3.8/site-packages/deepspeed/acce │
          │ lerator/cuda_accelerator.py:217 in pin_memory                                │
          │                                                                              │
          │   216 │   def pin_memory(self, tensor):                                      │
          │ ❱ 217 │   │   return tensor.pin_memory()                                     │
          ╰──────────────────────────────────────────────────────────────────────────────╯
          RuntimeError: CUDA error: OS call failed or operation not supported on this OS
          CUDA kernel errors might be asynchronously reported at some other API call, so
          the stacktrace below might be incorrect.
          For debugging consider passing CUDA_LAUNCH_BLOCKING=1.
      - at: 151
        job: trainer/0
        prints: |
          ╭───────────────────── Traceback (most recent call last) ──────────────────────╮
          │ /srv/pipe/train_stages.py:88 in <module>                                     │
          │                                                                              │
          │ ❱  88 engine, _, _, _ = deepspeed.initialize(model=net, config=cfg)          │
          │                                                                              │
          │ /opt/conda/envs/pipeline-training/lib/python3.8/site-packages/torch/distribu │
          │ ted/distributed_c10d.py:1702 in all_reduce                                   │
          │                                                                              │
          │ ❱ 1702 │   │   work = group.allreduce([tensor], opts)                        │
          ╰──────────────────────────────────────────────────────────────────────────────╯
          RuntimeError: NCCL communicator was aborted on rank 0.  Original reason for
          failure was: NCCL error: remote process exited or there was a network error,
          NCCL version 2.14.3
      - {at: 153, job: trainer/0, exits: 1}
      - {at: 157, job: trainer/1, exits: 1}
    cause: trainer/1
    line: OS call failed or operation not supported on this OS
    true_remedy: Set pin_memory to false in the offload settings, or give the job more host memory to pin.

  deepspeed-cpu-adam-built-with-clashing-flags:
    about: The rank that holds the build lock fails to compile CPU Adam, and those that waited for it find no library and exit first.
    source: https://github.com/deepspeedai/DeepSpeed/issues/7556
    roles: {trainer: {size: 3}}
    timeline:
      - {at: 30, job: [trainer/0, trainer/1, trainer/2], prints: "Using /scratch/cache/torch_extensions/py311_cu126 as PyTorch extensions root...\n"}
      - {at: 30.2, job: trainer/2, prints: "Building extension module cpu_adam...\n"}
      - at: 58
        job: trainer/2
        prints: |
          [1/3] c++ -MMD -MF cpu_adam_impl.o.d -DTORCH_EXTENSION_NAME=cpu_adam -O3 -std=c++17 -march=x86-64-v3 -fopenmp -D__AVX512__ -c /opt/venv/lib/python3.11/site-packages/deepspeed/ops/csrc/adam/cpu_adam_impl.cpp -o cpu_adam_impl.o
          FAILED: cpu_adam_impl.o
          /usr/lib/gcc/x86_64-linux-gnu/12/include/avx512fintrin.h:6319:1: error: inlining failed in call to 'always_inline' '__m512 _mm512_loadu_ps(const void*)': target specific option mismatch
           6319 | _mm512_loadu_ps (void const *__P)
                | ^~~~~~~~~~~~~~~
          /opt/venv/lib/python3.11/site-packages/deepspeed/ops/csrc/includes/simd.h:34:37: note: called from here
          ninja: build stopped: subcommand failed.
          [rank2]: Traceback (most recent call last):
          [rank2]:   File "/opt/venv/lib/python3.11/site-packages/torch/utils/cpp_extension.py", line 2506, in _run_ninja_build
          [rank2]:     subprocess.run(
          [rank2]: subprocess.CalledProcessError: Command '['ninja', '-v']' returned non-zero exit status 1.

          [rank2]: The above exception was the direct cause of the following exception:

          [rank2]: Traceback (most recent call last):
          [rank2]:   File "/srv/sft/offload.py", line 61, in <module>
          [rank2]:     optimizer = DeepSpeedCPUAdam(model.parameters(), lr=2e-5)
          [rank2]: RuntimeError: Error building extension 'cpu_adam'
      - at: 58.1
        job: trainer/0
        prints: |
          Loading extension module cpu_adam...
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/srv/sft/offload.py", line 61, in <module>
          [rank0]:     optimizer = DeepSpeedCPUAdam(model.parameters(), lr=2e-5)
          [rank0]: ImportError: /scratch/cache/torch_extensions/py311_cu126/cpu_adam/cpu_adam.so: cannot open shared object file: No such file or directory
      - at: 58.6
        job: [trainer/0, trainer/2]
        prints: |
          Exception ignored in: <function DeepSpeedCPUAdam.__del__ at 0x7f31c2a4d8a0>
          Traceback (most recent call last):
            File "/opt/venv/lib/python3.11/site-packages/deepspeed/ops/adam/cpu_adam.py", line 102, in __del__
          AttributeError: 'DeepSpeedCPUAdam' object has no attribute 'ds_opt_adam'
      - {at: 59.3, job: trainer/0, exits: 1}
      - {at: 59.7, job: trainer/2, exits: 1}
    cause: trainer/2
    line: target specific option mismatch
    true_remedy: Build cpu_adam with an -march that has AVX-512, or without -D__AVX512__.

  deepspeed-optimizer-shard-cannot-be-written:
    about: One rank's optimizer shard does not fit on its disk, and a second error and an abort follow the first.
    source: https://github.com/zai-org/ChatGLM-6B/issues/1166
    roles: {trainer: {size: 2}}
    timeline:
      - {at: 500, job: trainer/0, prints: "[2026-02-03 10:08:20,051] [INFO] [torch_checkpoint_engine.py:21:save] [Torch] Saving /local/out/global_step900/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt...\n"}
      - {at: 500, job: trainer/1, prints: "[2026-02-03 10:08:20,054] [INFO] [torch_checkpoint_engine.py:21:save] [Torch] Saving /local/out/global_step900/bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt...\n"}
      - at: 521
        job: trainer/1
        prints: |
          Traceback (most recent call last):
            File "/opt/venv/lib/python3.9/site-packages/torch/serialization.py", line 668, in _save
              zip_file.write_record(name, storage.data_ptr(), num_bytes)
          RuntimeError: [enforce fail at inline_container.cc:471] . PytorchStreamWriter failed writing file data/2: file write failed

          During handling of the above exception, another exception occurred:

          Traceback (most recent call last):
            File "/srv/chat/finetune.py", line 240, in train
              engine.save_checkpoint(out_dir)
            File "/opt/venv/lib/python3.9/site-packages/deepspeed/runtime/checkpoint_engine/torch_checkpoint_engine.py", line 22, in save
              torch.save(state_dict, path)
            File "/opt/venv/lib/python3.9/site-packages/torch/serialization.py", line 291, in __exit__
              self.file_like.write_end_of_file()
          RuntimeError: [enforce fail at inline_container.cc:337] . unexpected pos 12486310464 vs 12486310352
      - {at: 522, job: trainer/0, prints: "[2026-02-03 10:08:42,007] [INFO] [engine.py:3228:_save_zero_checkpoint] zero checkpoint saved /local/out/global_step900/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt\n"}
      - at: 524
        job: trainer/1
        prints: |
          terminate called after throwing an instance of 'c10::Error'
            what():  [enforce fail at inline_container.cc:337] . unexpected pos 12486310464 vs 12486310352
          frame #0: c10::ThrowEnforceNotMet(char const*, int, char const*, std::string const&, void const*) + 0x55 (0x7f50a1 in /opt/venv/lib/python3.9/site-packages/torch/lib/libc10.so)
          frame #1: mz_zip_writer_add_mem_ex_v2 + 0x5c5 (0x7f50b2 in /opt/venv/lib/python3.9/site-packages/torch/lib/libtorch_cpu.so)
          frame #2: caffe2::serialize::PyTorchStreamWriter::~PyTorchStreamWriter() + 0x125 (0x7f50c3 in /opt/venv/lib/python3.9/site-packages/torch/lib/libtorch_cpu.so)
        exits: -6
    cause: trainer/1
    line: PytorchStreamWriter failed writing file
    true_remedy: Free space or quota on the disk that takes the checkpoints, or keep fewer of them.

  ray-object-store-has-nowhere-to-spill:
    about: A task cannot store its result because the object store and the spill disk are both full.
    source: https://github.com/ray-project/ray/issues/49173
    roles: {head: {service: true}, driver: {size: 1}}
    timeline:
      - {at: 3, job: head/0, prints: "Ray runtime started.\nThis command will now block forever until terminated by a signal.\n"}
      - {at: 300, job: driver/0, prints: "\e[36m(raylet)\e[0m Spilled 65817 MiB, 402 objects, write throughput 512 MiB/s.\n"}
      - {at: 410, job: driver/0, prints: "\e[33m(raylet)\e[0m [2026-02-03 10:06:50,140 E 412 441] (raylet) file_system_monitor.cc:116: /tmp/ray/session_2026-02-03_10-00-01 is over 95% full, available space: 3.1 GB; capacity: 98 GB. Object creation will fail if spilling is required.\n"}
      - at: 433
        job: driver/0
        prints: |
          Traceback (most recent call last):
            File "/srv/boost/sweep.py", line 77, in <module>
              models = ray.get(pending)
            File "/opt/venv/lib/python3.10/site-packages/ray/_private/worker.py", line 906, in get_objects
              raise value.as_instanceof_cause()
          ray.exceptions.RayTaskError(OutOfDiskError): ray::fit_region() (pid=5120, ip=10.4.0.11)
            File "/srv/boost/sweep.py", line 41, in fit_region
              table = ray.put(read_region(name))
            File "python/ray/includes/common.pxi", line 79, in ray._raylet.check_status
          ray.exceptions.OutOfDiskError: Local disk is full
          The object cannot be created because the local object store is full and the local disk's utilization is over capacity (95% by default).Tip: Use `df` on this node to check disk usage and `ray memory` to check object store memory usage.
      - {at: 434, job: driver/0, prints: "\e[36m(fit_region pid=5188)\e[0m [212]\ttrain-rmse:0.41877\n", exits: 1}
    cause: driver/0
    line: Local disk is full
    true_remedy: Spill to a larger disk or free this one, or keep fewer large objects alive at once.

  ray-workers-run-out-of-threads:
    about: An actor dies when OpenMP cannot start a thread, and the driver's error guesses at the OOM killer.
    source: https://github.com/ray-project/ray/issues/8546
    roles: {driver: {size: 1}}
    timeline:
      - {at: 4, job: driver/0, prints: "2026-02-03 10:00:04,220\tINFO worker.py:1841 -- Started a local Ray instance.\n"}
      - at: 19
        job: driver/0
        prints: |
          (Sampler pid=90412) environment 57 ready
          (Sampler pid=90477)
          (Sampler pid=90477) libgomp: Thread creation failed: Resource temporarily unavailable
          (Sampler pid=90431) environment 58 ready
      - at: 19.6
        job: driver/0
        prints: |
          (raylet) A worker died or was killed while executing a task by an unexpected system error. To troubleshoot the problem, check the logs for the dead worker. RayTask ID: ffffffffffffffff31aa07c201000000 Worker IP address: 10.4.0.11 Worker port: 10077 Worker PID: 90477 Worker exit type: SYSTEM_ERROR
          Traceback (most recent call last):
            File "/srv/agent/learn.py", line 118, in collect
              episodes = ray.get([s.sample.remote() for s in samplers])
            File "/opt/venv/lib/python3.10/site-packages/ray/_private/worker.py", line 908, in get_objects
              raise value
          ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.
                  class_name: Sampler
                  actor_id: 7be04410c2d931aa07c201000000
                  pid: 90477
                  ip: 10.4.0.11
          The actor is dead because its worker process has died. Worker exit type: SYSTEM_ERROR Worker exit detail: Worker unexpectedly exits with a connection error code 2. End of file. There are some potential root causes. (1) The process is killed by SIGKILL by OOM killer due to high memory usage. (2) ray stop --force is called. (3) The worker is crashed unexpectedly due to SIGSEGV or other unexpected errors.
      - {at: 22, job: driver/0, exits: 1}
    cause: driver/0
    line: "libgomp: Thread creation failed"
    true_remedy: Raise the limit on processes and threads (ulimit -u), or start fewer threads with OMP_NUM_THREADS or fewer actors; memory is not short.

  ray-start-picks-a-port-in-the-workers-range:
    about: One node's ray start refuses its own choice of ports, while the driver is still waiting for that node.
    source: https://github.com/ray-project/ray/issues/25793
    roles: {head: {service: true}, node: {service: true, size: 2}, driver: {size: 1}}
    timeline:
      - {at: 3, job: head/0, prints: "Ray runtime started.\n"}
      - {at: 6, job: node/0, prints: "Local node IP: 10.4.0.12\nRay runtime started.\n"}
      - {at: 6.2, job: driver/0, prints: "2026-02-03 10:00:06,204\tINFO worker.py:1841 -- Connected to Ray cluster.\n2 of 3 nodes are up; waiting\n"}
      - at: 6.5
        job: node/1
        prints: |
          2026-02-03 10:00:06,481	INFO scripts.py:1047 -- Local node IP: 10.4.0.13
          Traceback (most recent call last):
            File "/opt/venv/bin/ray", line 8, in <module>
              sys.exit(main())
            File "/opt/venv/lib/python3.11/site-packages/ray/scripts/scripts.py", line 1051, in start
              node = ray._private.node.Node(
            File "/opt/venv/lib/python3.11/site-packages/ray/_private/parameter.py", line 367, in update_pre_selected_port
              raise ValueError(
          ValueError: Ray component worker_ports is trying to use a port number 14822 that is used by other components.
          Port information: {'gcs': 'random', 'object_manager': 'random', 'node_manager': 'random', 'gcs_server': 'random', 'client_server': 'random', 'dashboard': 8265, 'dashboard_agent_grpc': 41377, 'dashboard_agent_http': 52365, 'runtime_env_agent': 60214, 'metrics_export': 14822, 'redis_shards': 'random', 'worker_ports': '9998 ports from 10002 to 19999'}
          If you allocate ports, please make sure the same port is not used by multiple components.
      - {at: 7, job: node/1, exits: 1}
    cause: node/1
    line: is trying to use a port number 14822
    true_remedy: Give ray start fixed ports outside the workers' range, such as --metrics-export-port, or move that range.

  ray-actor-cannot-unpickle-the-users-module:
    about: An actor on another node cannot import the driver's module, and the reason lies deep in the message about its death.
    source: https://github.com/ray-project/ray/issues/27015
    roles: {head: {service: true}, node: {service: true}, driver: {size: 1}}
    timeline:
      - {at: 3, job: [head/0, node/0], prints: "Ray runtime started.\n"}
      - at: 15
        job: driver/0
        prints: |
          (TemporaryActor pid=772, ip=10.4.0.12) 2026-02-03 10:00:15,030	ERROR serialization.py:462 -- No module named 'critics'
          (TemporaryActor pid=772, ip=10.4.0.12) Exception raised in creation task: The actor died because of an error raised in its creation task, ray::Learner.__init__() (pid=772, ip=10.4.0.12)
      - at: 15.4
        job: driver/0
        prints: |
          Traceback (most recent call last):
            File "/srv/safe_rl/launch.py", line 64, in <module>
              weights = ray.get(learner.get_weights.remote())
            File "/opt/venv/lib/python3.10/site-packages/ray/_private/worker.py", line 908, in get_objects
              raise value
          ray.exceptions.ActorDiedError: The actor died because of an error raised in its creation task, ray::Learner.__init__() (pid=772, ip=10.4.0.12, actor_id=90c1d2aa41b7e3f001000000)
            At least one of the input arguments for this task could not be computed:
          ray.exceptions.RaySystemError: System error: No module named 'critics'
          traceback: Traceback (most recent call last):
            File "/opt/venv/lib/python3.10/site-packages/ray/_private/serialization.py", line 460, in deserialize_objects
              obj = self._deserialize_object(data, metadata, object_ref)
            File "/opt/venv/lib/python3.10/site-packages/ray/_private/serialization.py", line 262, in _deserialize_pickle5_data
              obj = pickle.loads(in_band)
          ModuleNotFoundError: No module named 'critics'
      - {at: 16, job: driver/0, prints: "(ReplayBuffer pid=1301) allocated room for 500000 transitions\n", exits: 1}
    cause: driver/0
    line: No module named 'critics'
    true_remedy: Ship the project's code to the workers with runtime_env's working_dir or py_modules, or put it on every node's PYTHONPATH.

  verl-worker-divides-by-zero-in-cublas:
    about: A rollout worker dies of SIGFPE in a matrix product, and the driver sees only a dead actor.
    source: https://github.com/qiancheng0/ToolRL/issues/26
    roles: {driver: {size: 1}}
    timeline:
      - {at: 140, job: driver/0, prints: "\e[36m(main_task pid=7011)\e[0m epoch 0, step 1\n"}
      - at: 146
        job: driver/0
        prints: |
          (WorkerDict pid=7420) *** SIGFPE received at time=1770112946 on cpu 31 ***
          (WorkerDict pid=7420) PC: @     0x7f21c40ff921  (unknown)  (unknown)
          (WorkerDict pid=7420) [2026-02-03 10:02:26,012 E 7420 7420] logging.cc:497: *** SIGFPE received at time=1770112946 on cpu 31 ***
          (WorkerDict pid=7420) Fatal Python error: Floating point exception
          (WorkerDict pid=7420)
          (WorkerDict pid=7420) Stack (most recent call first):
          (WorkerDict pid=7420)   File "/opt/venv/lib/python3.10/site-packages/vllm/model_executor/layers/vocab_parallel_embedding.py", line 40 in apply
          (WorkerDict pid=7420)   File "/opt/venv/lib/python3.10/site-packages/vllm/model_executor/layers/logits_processor.py", line 83 in _get_logits
          (WorkerDict pid=7420)   File "/srv/tools_rl/verl/workers/fsdp_workers.py", line 451 in generate_sequences
          (WorkerDict pid=7420)
          (WorkerDict pid=7420) Extension modules: msgpack._cmsgpack, psutil._psutil_linux, yaml._yaml, ray._raylet, torch._C (total: 5)
      - at: 148
        job: driver/0
        prints: |
          Error executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'actor_rollout_ref.rollout.gpu_memory_utilization=0.6']
          Traceback (most recent call last):
            File "/srv/tools_rl/verl/trainer/main_ppo.py", line 110, in main
              ray.get(main_task.remote(config))
          ray.exceptions.RayTaskError(ActorDiedError): ray::main_task() (pid=7011, ip=10.4.0.11)
            File "/srv/tools_rl/verl/trainer/ppo/ray_trainer.py", line 590, in fit
              gen_batch_output = self.actor_rollout_wg.generate_sequences(gen_batch)
          ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.
                  class_name: create_colocated_worker_cls.<locals>.WorkerDict
                  pid: 7420
                  ip: 10.4.0.11
          The actor is dead because its worker process has died. Worker exit type: SYSTEM_ERROR Worker exit detail: Worker unexpectedly exits with a connection error code 2. End of file. There are some potential root causes. (1) The process is killed by SIGKILL by OOM killer due to high memory usage. (2) ray stop --force is called. (3) The worker is crashed unexpectedly due to SIGSEGV or other unexpected errors.

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
      - {at: 151, job: driver/0, exits: 1}
    cause: driver/0
    line: Floating point exception
    true_remedy: Install a newer nvidia-cublas-cu12 that supports the H20 card; neither host nor device memory is short.

  verl-no-reward-for-this-data-source:
    about: Validation meets a data source with no reward function, and the rollout server then logs that its client has gone.
    source: https://github.com/verl-project/verl/issues/5558
    roles: {rollout: {service: true}, driver: {size: 1}}
    timeline:
      - {at: 200, job: rollout/0, prints: "INFO:     10.4.0.11:50212 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - at: 204
        job: driver/0
        prints: |
          [2026-02-03 10:03:24] (TaskRunner pid=3310) validation generation end
          [2026-02-03 10:03:24] Error executing job with overrides: ['data.val_files=/data/riddles/test.parquet', 'trainer.val_before_train=True']
          [2026-02-03 10:03:24] Traceback (most recent call last):
          [2026-02-03 10:03:24]   File "/srv/verl/verl/trainer/main_ppo.py", line 96, in run_ppo
          [2026-02-03 10:03:24]     ray.get(runner.run.remote(config))
          [2026-02-03 10:03:24] ray.exceptions.RayTaskError(NotImplementedError): ray::TaskRunner.run() (pid=3310, ip=10.4.0.11, actor_id=5c1e77b0a2d4419301000000, repr=<main_ppo.TaskRunner object at 0x7f0a51c2b9d0>)
          [2026-02-03 10:03:24]            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
          [2026-02-03 10:03:24]   File "/srv/verl/verl/trainer/ppo/ray_trainer.py", line 598, in _validate
          [2026-02-03 10:03:24]     result = self.val_reward_fn(test_batch, return_dict=True)
          [2026-02-03 10:03:24]   File "/srv/verl/verl/utils/reward_score/__init__.py", line 107, in default_compute_score
          [2026-02-03 10:03:24]     raise NotImplementedError(f"Reward function is not implemented for {data_source=}")
          [2026-02-03 10:03:24] NotImplementedError: Reward function is not implemented for data_source='local/riddles'
          [2026-02-03 10:03:24]
          [2026-02-03 10:03:24] Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
      - at: 205
        job: rollout/0
        prints: |
          ERROR:    Exception in ASGI application
          Traceback (most recent call last):
            File "/opt/venv/lib/python3.12/site-packages/starlette/requests.py", line 236, in stream
              raise ClientDisconnect()
          starlette.requests.ClientDisconnect
      - at: 207
        job: driver/0
        prints: |
          [2026-02-03 10:03:27] (TaskRunner pid=3310) wandb: Synced 5 W&B file(s), 0 media file(s), 0 artifact file(s) and 0 other file(s)
        exits: 1
    cause: driver/0
    line: Reward function is not implemented for data_source='local/riddles'
    not: [ClientDisconnect]
    true_remedy: Set custom_reward_function.path, or give the rows a data_source that verl can score.

  verl-driver-starts-a-cluster-of-its-own:
    about: The driver starts a local Ray instead of joining the two healthy nodes, and so counts half of the GPUs.
    source: https://github.com/verl-project/verl/issues/3358
    roles: {head: {service: true}, node: {service: true}, driver: {size: 1}}
    timeline:
      - {at: 3, job: head/0, prints: "Local node IP: 10.4.0.11\nRay runtime started.\n"}
      - {at: 6, job: node/0, prints: "Local node IP: 10.4.0.12\nRay runtime started.\n"}
      - {at: 21, job: driver/0, prints: "2026-02-03 10:00:21,309\tINFO worker.py:1918 -- Started a local Ray instance.\n"}
      - at: 48
        job: driver/0
        prints: |
          Error executing job with overrides: ['trainer.nnodes=2', 'trainer.n_gpus_per_node=4', 'actor_rollout_ref.nccl_timeout=1800']
          Traceback (most recent call last):
            File "/srv/verl/verl/trainer/main_ppo.py", line 85, in run_ppo
              ray.get(runner.run.remote(config))
          ray.exceptions.RayTaskError(ValueError): ray::TaskRunner.run() (pid=2904, ip=10.4.0.11, actor_id=d01f6e2b97aa30c501000000, repr=<main_ppo.TaskRunner object at 0x7fb2d0e41f30>)
            File "/srv/verl/verl/trainer/ppo/ray_trainer.py", line 110, in create_resource_pool
              self._check_resource_available()
            File "/srv/verl/verl/trainer/ppo/ray_trainer.py", line 134, in _check_resource_available
              raise ValueError(
          ValueError: Total available GPUs 4.0 is less than total desired GPUs 8

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
          (TaskRunner pid=2904) Size of train dataloader: 58, Size of val dataloader: 1
          (TaskRunner pid=2904) Total training steps: 870
          (TaskRunner pid=2904) DeprecationWarning: `ray.state.available_resources_per_node` is a private attribute and access will be removed in a future Ray version.
      - {at: 51, job: driver/0, exits: 1}
    cause: driver/0
    line: Total available GPUs 4.0 is less than total desired GPUs 8
    true_remedy: Make the driver join the running cluster, with RAY_ADDRESS or address="auto".

  verl-shared-weights-need-a-forbidden-call:
    about: The rollout engine inside a worker may not fetch the trainer's memory handle, and takes the worker down with it.
    source: https://github.com/verl-project/verl/issues/2846
    roles: {driver: {size: 1}}
    timeline:
      - at: 170
        job: driver/0
        prints: |
          (WorkerDict pid=6102) [2026-02-03 10:02:50 TP0] Scheduler hit an exception: Traceback (most recent call last):
          (WorkerDict pid=6102)   File "/opt/venv/lib/python3.10/site-packages/sglang/srt/managers/tp_worker.py", line 281, in update_weights_from_tensor
          (WorkerDict pid=6102)     named_tensors=MultiprocessingSerializer.deserialize(
          (WorkerDict pid=6103) Capturing batches (bs=1 avail_mem=31.20 GB): 100%|██████████| 23/23 [00:09<00:00,  2.41it/s]
          (WorkerDict pid=6102)   File "/opt/venv/lib/python3.10/site-packages/torch/multiprocessing/reductions.py", line 181, in rebuild_cuda_tensor
          (WorkerDict pid=6102)     storage = storage_cls._new_shared_cuda(
          (WorkerDict pid=6102) RuntimeError: pidfd_getfd: Operation not permitted
          (WorkerDict pid=6102)
          (WorkerDict pid=6102) [2026-02-03 10:02:50] Received sigquit from a child process. It usually means the child failed.
      - at: 171.5
        job: driver/0
        prints: |
          (WorkerDict pid=6103) [rank1]:[W203 10:02:51.402 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=81, addr=[node-a]:50110, remote=[node-a]:43871): failed to recv, got 0 bytes
          Error executing job with overrides: ['actor_rollout_ref.rollout.name=sglang', 'trainer.n_gpus_per_node=2']
          Traceback (most recent call last):
            File "/srv/verl/verl/trainer/main_ppo.py", line 78, in run_ppo
              ray.get(runner.run.remote(config))
          ray.exceptions.RayTaskError(ActorDiedError): ray::TaskRunner.run() (pid=5711, ip=10.4.0.11, actor_id=61aa09fe3c7d52e801000000, repr=<main_ppo.TaskRunner object at 0x7f77e1b30a90>)
            File "/srv/verl/verl/trainer/ppo/ray_trainer.py", line 731, in _validate
              output = self.actor_rollout_wg.generate_sequences(test_gen_batch_padded)
          ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.
                  class_name: create_colocated_worker_cls.<locals>.WorkerDict
                  pid: 6102
          The actor is dead because its worker process has died. Worker exit type: SYSTEM_ERROR Worker exit detail: Worker unexpectedly exits with a connection error code 2. End of file. There are some potential root causes. (1) The process is killed by SIGKILL by OOM killer due to high memory usage. (2) ray stop --force is called. (3) The worker is crashed unexpectedly due to SIGSEGV or other unexpected errors.

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
      - {at: 174, job: driver/0, exits: 1}
    cause: driver/0
    line: "pidfd_getfd: Operation not permitted"
    true_remedy: Turn expandable_segments off in PYTORCH_CUDA_ALLOC_CONF, or run the container with SYS_PTRACE.

  vllm-free-memory-grows-while-profiling:
    about: The server aborts its start because more memory is free after profiling than before, while its client logs refused connections.
    source: https://github.com/vllm-project/vllm/issues/56830
    roles: {server: {service: true}, trainer: {size: 1}}
    timeline:
      - {at: 30, job: trainer/0, prints: "server not up yet (ConnectionRefusedError: [Errno 111] Connection refused); next try in 20 s\n"}
      - {at: 41, job: server/0, prints: "(EngineCore pid=318) INFO 02-03 10:00:41 [gpu_model_runner.py:4221] Model loading took 14.25 GiB memory and 9.81 seconds\n"}
      - {at: 50, job: trainer/0, prints: "server not up yet (ConnectionRefusedError: [Errno 111] Connection refused); next try in 20 s\n"}
      - at: 66
        job: server/0
        prints: |
          (EngineCore pid=318) ERROR 02-03 10:01:06 [core.py:1108] EngineCore failed to start.
          (EngineCore pid=318) ERROR 02-03 10:01:06 [core.py:1108] Traceback (most recent call last):
          (EngineCore pid=318) ERROR 02-03 10:01:06 [core.py:1108]   File "/opt/venv/lib/python3.12/site-packages/vllm/v1/engine/core.py", line 245, in _initialize_kv_caches
          (EngineCore pid=318) ERROR 02-03 10:01:06 [core.py:1108]     available_gpu_memory = self.model_executor.determine_available_memory()
          (EngineCore pid=318) ERROR 02-03 10:01:06 [core.py:1108]   File "/opt/venv/lib/python3.12/site-packages/vllm/v1/worker/gpu_worker.py", line 421, in determine_available_memory
          (EngineCore pid=318) ERROR 02-03 10:01:06 [core.py:1108]     assert init_free_memory >= free_gpu_memory, (
          (EngineCore pid=318) ERROR 02-03 10:01:06 [core.py:1108] AssertionError: Error in memory profiling. Initial free memory 51.30 GiB, current free memory 62.77 GiB. This happens when other processes sharing the same container release GPU memory while vLLM is profiling during initialization. To fix this, ensure consistent GPU memory allocation or isolate vLLM in its own container.
      - at: 68
        job: server/0
        prints: |
          (APIServer pid=201) Traceback (most recent call last):
          (APIServer pid=201)   File "/opt/venv/lib/python3.12/site-packages/vllm/v1/engine/utils.py", line 1057, in wait_for_engine_startup
          (APIServer pid=201)     raise RuntimeError(
          (APIServer pid=201) RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}
      - {at: 70, job: trainer/0, prints: "server not up yet (ConnectionRefusedError: [Errno 111] Connection refused); next try in 20 s\n"}
      - {at: 70.4, job: server/0, exits: 1}
    cause: server/0
    line: Error in memory profiling
    not: [root cause above]
    true_remedy: Keep other processes on that GPU from freeing memory while vLLM starts, or fix the cache size with --kv-cache-memory-bytes; memory is not short.

  vllm-engine-segfaults-on-a-weight-update:
    about: The engine segfaults while copying weights into unmapped memory, the API server lives on, and the trainer's call times out.
    source: https://github.com/vllm-project/vllm/pull/57854
    roles: {server: {service: true}, trainer: {size: 2}}
    timeline:
      - at: 300
        job: server/0
        prints: |
          (EngineCore pid=355) INFO 02-03 10:05:00 [gpu_worker.py:171] Sleep mode freed 58.12 GiB memory, 1.94 GiB memory is still in use.
          (APIServer pid=240) INFO:     10.4.0.11:41822 - "POST /sleep?level=1 HTTP/1.1" 200 OK
      - {at: 340, job: trainer/0, prints: "step 12 reward 0.412 kl 0.0031\npushing weights to the server\n"}
      - at: 340.5
        job: server/0
        prints: |
          (APIServer pid=240) INFO:     10.4.0.11:41830 - "POST /start_weight_update HTTP/1.1" 200 OK
          !!!!!!! Segfault encountered !!!!!!!
            File "<unknown>", line 0, in cuMemcpyDtoDAsync_v2
            File "<unknown>", line 0, in at::native::copy_device_to_device(at::TensorIterator&, bool, bool)
            File "<unknown>", line 0, in at::native::copy_(at::Tensor&, at::Tensor const&, bool)
            File "<unknown>", line 0, in _PyEval_EvalFrameDefault

      - {at: 342, job: server/0, prints: "(APIServer pid=240) WARNING 02-03 10:05:42 [core_client.py:803] [shutdown] MPClient: engine core exited unexpectedly\n"}
      - at: 460.5
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/srv/rl/push.py", line 52, in push_weights
          [rank0]:     session.post(f"{url}/update_weights", json=handles, timeout=120)
          [rank0]:   File "/opt/venv/lib/python3.12/site-packages/requests/adapters.py", line 690, in send
          [rank0]:     raise ReadTimeout(e, request=request)
          [rank0]: requests.exceptions.ReadTimeout: HTTPConnectionPool(host='node-a', port=8000): Read timed out. (read timeout=120)
      - {at: 462, job: trainer/0, exits: 1}
    cause: server/0
    line: Segfault encountered
    true_remedy: Wake the server's weights before updating them, or use a vLLM that refuses an update while asleep; a longer time-out does not help.

  vllm-infiniband-port-drops-on-a-prefill-node:
    about: One server's network port goes down, its workers fail in NCCL seconds later, and the client exits on a 500 before the server does.
    source: https://github.com/llm-d/llm-d/issues/191
    roles: {prefill: {service: true}, decode: {service: true}, client: {size: 1}}
    timeline:
      - {at: 410, job: decode/0, prints: "(APIServer pid=9) INFO 02-03 10:06:50 [loggers.py:123] Engine 000: Avg generation throughput: 911.4 tokens/s, Running: 31 reqs, Waiting: 0 reqs\n"}
      - {at: 414, job: prefill/0, prints: "[2026-02-03 10:06:54] node-b:288:377 [0] transport/net_ib.cc:199 NCCL WARN NET/IB : mlx5_4:1 Got async error event: port error\n"}
      - at: 431
        job: prefill/0
        prints: |
          (Worker_TP1 pid=289) ERROR 02-03 10:07:11 [multiproc_executor.py:602] WorkerProc hit an exception.
          (Worker_TP1 pid=289) ERROR 02-03 10:07:11 [multiproc_executor.py:602] Traceback (most recent call last):
          (Worker_TP1 pid=289) ERROR 02-03 10:07:11 [multiproc_executor.py:602]   File "/opt/venv/lib/python3.12/site-packages/vllm/v1/worker/gpu_worker.py", line 363, in execute_model
          (Worker_TP1 pid=289) ERROR 02-03 10:07:11 [multiproc_executor.py:602]     output = self.model_runner.execute_model(scheduler_output,
          (Worker_TP1 pid=289) ERROR 02-03 10:07:11 [multiproc_executor.py:602] RuntimeError: NCCL error: remote process exited or there was a network error
          (EngineCore_DP0 pid=150) ERROR 02-03 10:07:11 [core.py:702] EngineCore encountered a fatal error.
          (EngineCore_DP0 pid=150) ERROR 02-03 10:07:11 [core.py:702] RuntimeError: Worker failed with error 'NCCL error: remote process exited or there was a network error', please check the stack trace above for the root cause
          (APIServer pid=8) ERROR 02-03 10:07:11 [async_llm.py:430] vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above) for the root cause.
          (APIServer pid=8) INFO:     10.4.0.11:39014 - "POST /v1/completions HTTP/1.1" 500 Internal Server Error
      - at: 431.3
        job: client/0
        prints: |
          Traceback (most recent call last):
            File "/srv/distill/label.py", line 58, in ask
              reply = client.completions.create(model=name, prompt=text)
          openai.InternalServerError: Error code: 500 - {'error': {'message': 'EngineCore encountered an issue. See stack trace (above) for the root cause.', 'type': 'InternalServerError', 'code': 500}}
        exits: 1
      - {at: 436, job: prefill/0, prints: "(APIServer pid=8) INFO:     Shutting down\n(APIServer pid=8) INFO:     Finished server process [8]\n", exits: 0}
    cause: prefill/0
    line: "Got async error event: port error"
    true_remedy: Mend or avoid the flapping RDMA port on node-b, and restart the server.

  sglang-detokenizer-forgets-a-request:
    about: The detokenizer has evicted a running request's state and crashes, and the clients exit as the server is killed.
    source: https://github.com/sgl-project/sglang/issues/2812
    roles: {server: {service: true}, sampler: {size: 2}}
    timeline:
      - at: 700
        job: server/0
        prints: |
          [2026-02-03 10:11:40 TP0] Prefill batch. #new-seq: 9, #new-token: 412, #cached-token: 1210, cache hit rate: 70.18%, token usage: 0.27, #running-req: 874, #queue-req: 0
          [2026-02-03 10:11:40] DetokenizerManager hit an exception: Traceback (most recent call last):
            File "/opt/venv/lib/python3.10/site-packages/sglang/srt/managers/detokenizer_manager.py", line 224, in run_detokenizer_process
              manager.event_loop()
            File "/opt/venv/lib/python3.10/site-packages/sglang/srt/managers/detokenizer_manager.py", line 158, in event_loop
              s = self.decode_status[recv_obj.rids[i]]
          KeyError: '3f9b1c07e55a4d0c8e21b6a47d90f3c2'

          [2026-02-03 10:11:40 TP0] Decode batch. #running-req: 883, #token: 301877, token usage: 0.27, gen throughput (token/s): 9120.55, #queue-req: 0
          [2026-02-03 10:11:40] Received sigquit from a child proces. It usually means the child failed.
      - at: 700.4
        job: sampler/1
        prints: |
          Traceback (most recent call last):
            File "/srv/synth/sample.py", line 73, in read_stream
              return last_event["meta_info"]["finish_reason"]["type"]
          TypeError: 'NoneType' object is not subscriptable
        exits: 1
      - at: 700.5
        job: sampler/0
        prints: |
          Traceback (most recent call last):
            File "/srv/synth/sample.py", line 66, in read_stream
              for chunk in response.iter_lines():
          httpx.RemoteProtocolError: peer closed connection without sending complete message body (incomplete chunked read)
        exits: 1
      - {at: 701.2, job: server/0, exits: -9}
    cause: server/0
    line: "KeyError: '3f9b1c07e55a4d0c8e21b6a47d90f3c2'"
    not: [NoneType]
    true_remedy: Raise SGLANG_DETOKENIZER_MAX_STATES or upgrade SGLang, so that a running request's state is not evicted.

  sglang-one-node-loads-weights-too-slowly:
    about: The second node is still reading weights when the first gives up on it, names its rank and exits.
    source: https://github.com/sgl-project/sglang/issues/5457
    roles: {server: {service: true, size: 2}}
    timeline:
      - {at: 20, job: server/0, prints: "[2026-02-03 10:00:20 TP0] Load weight begin. avail mem=78.11 GB\n"}
      - {at: 20, job: server/1, prints: "[2026-02-03 10:00:20 TP1] Load weight begin. avail mem=78.11 GB\n"}
      - {at: 110, job: server/0, prints: "[2026-02-03 10:01:50 TP0] Load weight end. type=Qwen2ForCausalLM, dtype=torch.bfloat16, avail mem=10.02 GB, mem usage=68.09 GB.\n"}
      - {at: 180, job: server/1, prints: "Loading safetensors checkpoint shards:  11% Completed | 4/37 [02:40<22:00, 40.01s/it]\n"}
      - {at: 382, job: server/1, prints: "Loading safetensors checkpoint shards:  24% Completed | 9/37 [06:02<18:46, 40.22s/it]\n"}
      - at: 410
        job: server/0
        prints: |
          [rank0]:[E203 10:06:50.118 ProcessGroupGloo.cpp:143] [Rank 0]: Ranks 1 failed to pass monitoredBarrier in 300000 ms
          [2026-02-03 10:06:50 TP0] Scheduler hit an exception: Traceback (most recent call last):
            File "/opt/venv/lib/python3.11/site-packages/sglang/srt/model_executor/model_runner.py", line 411, in load_model
              dist.monitored_barrier(
          RuntimeError: [Rank 0]: Ranks 1 failed to pass monitoredBarrier in 300000 ms

          During handling of the above exception, another exception occurred:

          Traceback (most recent call last):
            File "/opt/venv/lib/python3.11/site-packages/sglang/srt/model_executor/model_runner.py", line 417, in load_model
              raise ValueError(
          ValueError: TP rank 0 could finish the model loading, but there are other ranks that didn't finish loading. It is likely due to unexpected failures (e.g., OOM) or a slow node.

          [2026-02-03 10:06:50] Received sigquit from a child process. It usually means the child failed.
      - {at: 410.6, job: server/0, exits: -9}
    cause: server/1
    line: Loading safetensors checkpoint shards
    true_remedy: Put the weights on faster storage for the second node, or lengthen SGLang's time-out for uneven loading; nothing ran out of memory.

  sglang-middle-stage-gets-an-unpadded-batch:
    about: A kernel on the middle pipeline stage rejects a tensor's size in a message of several lines, and its neighbours lose their peer.
    source: https://github.com/sgl-project/sglang/issues/26375
    roles: {stage: {service: true, size: 3}}
    timeline:
      - {at: 150, job: stage/0, prints: "[2026-02-03 10:02:30 PP0 ATTN_CP0 TP0] Prefill batch, #new-seq: 1, #new-token: 4071, #cached-token: 0, #running-req: 0, #queue-req: 2\n"}
      - at: 150.3
        job: stage/1
        prints: |
          [2026-02-03 10:02:30 PP1 ATTN_CP3 TP3] Scheduler hit an exception: Traceback (most recent call last):
            File "/opt/sglang/python/sglang/srt/managers/scheduler.py", line 3809, in run_scheduler_process
              scheduler.run_event_loop()
            File "/opt/sglang/python/sglang/srt/models/deepseek_v4.py", line 612, in forward
              fused_rope(q, kv, self.freqs_cis, positions)
            File "python/tvm_ffi/cython/function.pxi", line 923, in tvm_ffi.core.Function.__call__
          tvm.error.InternalError: Tensor match failed for Tensor<1024>[strides=<1>, dtype=int64, device=cuda:3] at /opt/sglang/python/sglang/jit_kernel/csrc/rope.cuh:141
          - Root cause: Size mismatch for shape#0('batch_size'): expected 1018 but got 1024

      - at: 150.9
        job: stage/2
        prints: |
          [2026-02-03 10:02:30 PP2 ATTN_CP3 TP3] Scheduler hit an exception: Traceback (most recent call last):
            File "/opt/sglang/python/sglang/srt/distributed/parallel_state.py", line 1131, in recv_object
              work.wait()
          RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.4.0.12]:20418

          [2026-02-03 10:02:30] Received sigquit from a child process. It usually means the child failed.
      - at: 151
        job: stage/1
        prints: |
          [2026-02-03 10:02:31 PP1 ATTN_CP0 TP0] Scheduler hit an exception: Traceback (most recent call last):
            File "/opt/sglang/python/sglang/srt/utils/common.py", line 1455, in broadcast_pyobj
              dist.broadcast(tensor_size, src=src, group=dist_group)
          RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.4.0.12]:20233

          [2026-02-03 10:02:31] Received sigquit from a child process. It usually means the child failed.
      - {at: 151.6, job: stage/2, exits: -9}
      - {at: 152.4, job: stage/1, exits: -9}
    cause: stage/1
    line: Size mismatch for shape#0('batch_size')
    not: [closed by peer]
    true_remedy: Use an SGLang that pads correctly when context and pipeline parallelism are combined, or do not combine them.

  sglang-idle-check-finds-a-leak:
    about: The scheduler's idle check finds cache slots unaccounted for, and the trainer's next request is refused.
    source: https://github.com/sgl-project/sglang/issues/11970
    roles: {server: {service: true}, trainer: {size: 2}}
    timeline:
      - {at: 250, job: trainer/0, prints: "rollout 6: 256 of 256 samples back\n"}
      - at: 250.4
        job: server/0
        prints: |
          [2026-02-03 10:04:10] Scheduler hit an exception: Traceback (most recent call last):
            File "/opt/venv/lib/python3.12/site-packages/sglang/srt/managers/scheduler.py", line 1041, in event_loop_overlap
              self.self_check_during_idle()
            File "/opt/venv/lib/python3.12/site-packages/sglang/srt/managers/scheduler.py", line 1689, in check_memory
              raise ValueError(msg)
          ValueError: token_to_kv_pool_allocator memory leak detected! self.max_total_num_tokens=318204, available_size=1102, evictable_size=317061, protected_size=0


          [2026-02-03 10:04:10] SIGQUIT received. signum=None, frame=None. It usually means one child failed.
      - at: 252
        job: trainer/0
        prints: |
          [rank0]: Traceback (most recent call last):
          [rank0]:   File "/srv/rl/loop.py", line 140, in main
          [rank0]:     pool.flush_caches()
          [rank0]:   File "/srv/rl/engines.py", line 88, in flush_caches
          [rank0]:     raise NoEngineLeft(f"0 of {len(self.urls)} engines acknowledged the flush")
          [rank0]: rl.engines.NoEngineLeft: 0 of 1 engines acknowledged the flush
      - {at: 253, job: trainer/0, exits: 1}
      - {at: 255.5, job: server/0, prints: "serve.sh: line 14:   902 Killed                  python -m sglang.launch_server --model-path /models/policy --mem-fraction-static 0.8\n", exits: 137}
    cause: server/0
    line: token_to_kv_pool_allocator memory leak detected
    true_remedy: Move to an SGLang release without this fault in its cache accounting; more memory or smaller batches do not mend it.

  jax-tpu-runtime-segfaults-on-the-first-host:
    about: Every host warns that the TPU is slow to start, and then the runtime segfaults on one of them.
    source: https://github.com/jax-ml/jax/issues/12456
    roles: {worker: {size: 4}}
    timeline:
      - at: 63
        job: [worker/0, worker/1, worker/2, worker/3]
        prints: |
          /opt/venv/lib/python3.8/site-packages/jax/_src/lib/xla_bridge.py:184: UserWarning: TPU backend initialization is taking more than 60.0 seconds. Did you run your code on all TPU hosts? See https://jax.readthedocs.io/en/latest/multi_process.html for more information.
            warnings.warn(
      - at: 95
        job: worker/0
        prints: |
          https://symbolize.stripped_domain/r/?trace=7f3b8a4a1de2,7f3caf03d08f,7f3b8a4ad373&map=11ce02b7a9d04f6e:7f3b78298000-7f3b8dbcade0
          *** SIGSEGV (@(nil)), see gl__________41#s15 received by PID 8120 (TID 8702) on cpu 44; stack trace: ***
          PC: @     0x7f3b8a4a1de2  (unknown)  (unknown)
              @     0x7f3b8d838294        976  (unknown)
              @     0x7f3caf03d090    1120528  (unknown)
              @     0x7f3b8a4ad374         32  (unknown)
          E0203 10:01:35.204118    8702 coredump_hook.cc:395] RAW: Remote crash data gathering hook invoked.
          E0203 10:01:35.204160    8702 client.cc:243] RAW: Coroner client retries enabled (b/136286901), will retry for up to 30 sec.
          E0203 10:01:35.204188    8702 coredump_hook.cc:447] RAW: Cannot send fingerprint to Coroner: [NOT_FOUND] Missing crash reporting socket. Is the listener running?
          E0203 10:01:35.204201    8702 coredump_hook.cc:577] RAW: Discarding core.
      - {at: 96, job: worker/0, prints: "E0203 10:01:35.981733    8702 process_state.cc:774] RAW: Raising signal 11 with default behavior\n", exits: -11}
    cause: worker/0
    line: SIGSEGV
    true_remedy: Use another release of jax and libtpu or a fresh slice, since the crash is in the TPU runtime; the code did run on all hosts.

  jax-checkpoint-write-loses-its-temporary-file:
    about: One process's checkpoint write fails; it waits in the shutdown barrier, and the others abort when that barrier fails.
    source: https://github.com/google/orbax/issues/2837
    roles: {worker: {size: 3}}
    timeline:
      - {at: 200, job: [worker/0, worker/1, worker/2], prints: "INFO:absl:Saving checkpoint at step 0\n"}
      - at: 214
        job: worker/2
        prints: |
          Traceback (most recent call last):
            File "/srv/convert/to_orbax.py", line 171, in <module>
              manager.save(0, args=ocp.args.PyTreeSave(state))
            File "/opt/venv/lib/python3.12/site-packages/orbax/checkpoint/_src/serialization/serialization.py", line 281, in write_fragment
              await t[fragment.index].write(
          ValueError: NOT_FOUND: Error writing "params.decoder.final_norm.scale/c/0" in OCDBT database at local file "/data/ckpt/0.orbax-checkpoint-tmp/ocdbt.process_2/": Failed to rename fd: 21 "/data/ckpt/0.orbax-checkpoint-tmp/ocdbt.process_2/d/5be1a07c.__lock" to: "/data/ckpt/0.orbax-checkpoint-tmp/ocdbt.process_2/d/5be1a07c" [OS error 2: ENOENT No such file or directory] [source locations='tensorstore/internal/os/file_util_posix.cc:406\ntensorstore/kvstore/transaction.cc:133']
      - {at: 230, job: [worker/0, worker/1], prints: "INFO:absl:Waiting with jax/sync_global_devices(\"Checkpointer:save.0\")\n"}
      - at: 514.5
        job: worker/0
        prints: |
          E0203 10:08:34.502114    4410 coordination_service.cc:1640] Shutdown barrier in coordination service has failed:
          DEADLINE_EXCEEDED: Barrier timed out. Id: Shutdown::8812. This usually happens because a task triggered the barrier too early or too slowly. Please look at the task logs (both timed out and first task) to debug further.
          # of tasks that reached the barrier: 1/3.
          The first task at the barrier: /job:jax_worker/replica:0/task:2. Some timed out task names:
          /job:jax_worker/replica:0/task:0
          /job:jax_worker/replica:0/task:1
      - at: 514.6
        job: [worker/1, worker/0, worker/2]
        prints: |
          F0203 10:08:34.611020    4471 client.h:77] Terminating process because the JAX distributed service detected fatal errors. This most likely indicates that another task died; see the other task logs for more details. Disable Python buffering, i.e. `python -u`, to be sure to see all the previous output. absl::Status: INTERNAL: Shutdown barrier has failed. Barrier result: 'Barrier timed out. Id: Shutdown::8812.'
          *** Check failure stack trace: ***
        exits: -6
    cause: worker/2
    line: "NOT_FOUND: Error writing"
    true_remedy: Save to storage that all hosts share, such as a bucket, where nothing else removes the temporary directory.

  jax-hub-throttles-one-host:
    about: The data hub answers one host with 429 for good, while another had got past the same answer; a peer is the first to exit.
    source: https://github.com/huggingface/datasets/issues/7344
    roles: {worker: {size: 3}}
    timeline:
      - at: 22
        job: worker/1
        prints: |
          HTTP Error 429 thrown while requesting GET https://hub.example/api/datasets/acme/crawl/tree/main/train
          Retrying in 1s [Retry 1/5].
      - {at: 31, job: [worker/1, worker/2], prints: "data ready: 5912 shards\n"}
      - at: 47
        job: worker/0
        prints: |
          Error executing job with overrides: ['+training.steps=20000']
          Traceback (most recent call last):
            File "/srv/tiny_lm/loader.py", line 210, in __init__
              rows = load_dataset(config.path, streaming=True, split=split)
            File "/opt/venv/lib/python3.10/site-packages/huggingface_hub/utils/_http.py", line 477, in hf_raise_for_status
              raise _format(HfHubHTTPError, str(e), response) from e
          huggingface_hub.errors.HfHubHTTPError: 429 Client Error: Too Many Requests for url: https://hub.example/api/datasets/acme/crawl/tree/main/train?recursive=True

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
      - at: 151
        job: worker/2
        prints: |
          Error executing job with overrides: ['+training.steps=20000']
          Traceback (most recent call last):
            File "/srv/tiny_lm/train.py", line 402, in main
              run_id = client.blocking_key_value_get("run_id", 120_000)
          jaxlib.xla_extension.XlaRuntimeError: DEADLINE_EXCEEDED: GetKeyValue() timed out with key: run_id and duration: 2m

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
      - at: 151.2
        job: worker/1
        prints: |
          Error executing job with overrides: ['+training.steps=20000']
          Traceback (most recent call last):
            File "/srv/tiny_lm/train.py", line 402, in main
              run_id = client.blocking_key_value_get("run_id", 120_000)
          jaxlib.xla_extension.XlaRuntimeError: DEADLINE_EXCEEDED: GetKeyValue() timed out with key: run_id and duration: 2m

          Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
      - {at: 152, job: worker/2, exits: 1}
      - {at: 152.1, job: worker/1, exits: 1}
      - {at: 152.6, job: worker/0, exits: 1}
    cause: worker/0
    line: "429 Client Error: Too Many Requests"
    true_remedy: Download the data once and read it from storage, or upgrade datasets and log in so that it makes fewer requests to the hub.
  torch-metric-state-left-on-the-cpu:
    about: A metric keeps its state on the CPU, and gathering it over NCCL fails on every rank.
    source: https://github.com/andreeaiana/newsreclib/issues/32
    roles:
      trainer:
        size: 4
    timeline:
    - at: 60
      job: trainer/0
      prints: |
        Epoch 0: 100%|##########| 812/812 [00:52<00:00, 15.61it/s, v_num=0]
    - at: 61.0
      job: trainer/0
      prints: |
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/srv/app/train.py", line 240, in <module>
        [rank0]:     main()
        [rank0]:   File "/srv/app/train.py", line 211, in main
        [rank0]:     trainer.fit(model, datamodule=data)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/lightning/pytorch/trainer/trainer.py", line 544, in fit
        [rank0]:     call._call_and_handle_interrupt(
        [rank0]:   File "/srv/app/ranker.py", line 377, in on_train_epoch_end
        [rank0]:     self.log_dict(self.train_metrics.compute())
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/torchmetrics/utilities/distributed.py", line 93, in _simple_gather_all_tensors
        [rank0]:     torch.distributed.all_gather(gathered_result, result, group)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py", line 2450, in all_gather
        [rank0]:     work = group.allgather([tensor_list], [tensor])
        [rank0]: RuntimeError: Tensors must be CUDA and dense
    - at: 61.07
      job: trainer/1
      prints: |
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/srv/app/train.py", line 240, in <module>
        [rank1]:     main()
        [rank1]:   File "/srv/app/train.py", line 211, in main
        [rank1]:     trainer.fit(model, datamodule=data)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/lightning/pytorch/trainer/trainer.py", line 544, in fit
        [rank1]:     call._call_and_handle_interrupt(
        [rank1]:   File "/srv/app/ranker.py", line 377, in on_train_epoch_end
        [rank1]:     self.log_dict(self.train_metrics.compute())
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/torchmetrics/utilities/distributed.py", line 93, in _simple_gather_all_tensors
        [rank1]:     torch.distributed.all_gather(gathered_result, result, group)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py", line 2450, in all_gather
        [rank1]:     work = group.allgather([tensor_list], [tensor])
        [rank1]: RuntimeError: Tensors must be CUDA and dense
    - at: 61.14
      job: trainer/2
      prints: |
        [rank2]: Traceback (most recent call last):
        [rank2]:   File "/srv/app/train.py", line 240, in <module>
        [rank2]:     main()
        [rank2]:   File "/srv/app/train.py", line 211, in main
        [rank2]:     trainer.fit(model, datamodule=data)
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/lightning/pytorch/trainer/trainer.py", line 544, in fit
        [rank2]:     call._call_and_handle_interrupt(
        [rank2]:   File "/srv/app/ranker.py", line 377, in on_train_epoch_end
        [rank2]:     self.log_dict(self.train_metrics.compute())
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/torchmetrics/utilities/distributed.py", line 93, in _simple_gather_all_tensors
        [rank2]:     torch.distributed.all_gather(gathered_result, result, group)
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py", line 2450, in all_gather
        [rank2]:     work = group.allgather([tensor_list], [tensor])
        [rank2]: RuntimeError: Tensors must be CUDA and dense
    - at: 61.21
      job: trainer/3
      prints: |
        [rank3]: Traceback (most recent call last):
        [rank3]:   File "/srv/app/train.py", line 240, in <module>
        [rank3]:     main()
        [rank3]:   File "/srv/app/train.py", line 211, in main
        [rank3]:     trainer.fit(model, datamodule=data)
        [rank3]:   File "/opt/venv/lib/python3.11/site-packages/lightning/pytorch/trainer/trainer.py", line 544, in fit
        [rank3]:     call._call_and_handle_interrupt(
        [rank3]:   File "/srv/app/ranker.py", line 377, in on_train_epoch_end
        [rank3]:     self.log_dict(self.train_metrics.compute())
        [rank3]:   File "/opt/venv/lib/python3.11/site-packages/torchmetrics/utilities/distributed.py", line 93, in _simple_gather_all_tensors
        [rank3]:     torch.distributed.all_gather(gathered_result, result, group)
        [rank3]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py", line 2450, in all_gather
        [rank3]:     work = group.allgather([tensor_list], [tensor])
        [rank3]: RuntimeError: Tensors must be CUDA and dense
    - at: 62.6
      job: trainer/0
      prints: |
        [rank0]:[W309 11:02:14.401220817 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. For more info, please see https://pytorch.org/docs/stable/distributed.html#shutdown (function operator())
      exits: 1
    - at: 62.8
      job: trainer/1
      exits: 1
    - at: 63.0
      job: trainer/2
      exits: 1
    - at: 63.2
      job: trainer/3
      exits: 1
    cause: trainer/0
    line: Tensors must be CUDA and dense
    true_remedy: Keep the metric states on the GPU, or gather them over a gloo group.
  torch-faulty-infiniband-on-one-node:
    about: One node has a faulty InfiniBand link, and the other nodes see their connections reset.
    source: https://github.com/NVIDIA/nccl/issues/2076
    roles:
      trainer:
        size: 3
    timeline:
    - at: 6
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        process group ready, building the model
    - at: 14
      job: trainer/2
      prints: |
        gpu13:4410:4471 [0] misc/ibvwrap.cc:190 NCCL WARN Call to ibv_modify_qp failed with error Connection timed out
        [rank2]: Traceback (most recent call last):
        [rank2]:   File "/srv/app/train.py", line 240, in <module>
        [rank2]:     main()
        [rank2]:   File "/srv/app/train.py", line 131, in main
        [rank2]:     model = DDP(model, device_ids=[local_rank])
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/torch/nn/parallel/distributed.py", line 825, in __init__
        [rank2]:     _verify_param_shape_across_processes(self.process_group, parameters)
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/utils.py", line 288, in _verify_param_shape_across_processes
        [rank2]:     return dist._verify_params_across_processes(process_group, tensors, logger)
        [rank2]: torch.distributed.DistBackendError: NCCL error in: /pytorch/torch/csrc/distributed/c10d/NCCLUtils.hpp:268, unhandled system error (run with NCCL_DEBUG=INFO for details), NCCL version 2.21.5
        [rank2]: ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error.
        [rank2]: Last error:
        [rank2]: Call to ibv_modify_qp failed with error Connection timed out
    - at: 14.4
      job: trainer/0
      prints: |
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/srv/app/train.py", line 240, in <module>
        [rank0]:     main()
        [rank0]:   File "/srv/app/train.py", line 131, in main
        [rank0]:     model = DDP(model, device_ids=[local_rank])
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/torch/nn/parallel/distributed.py", line 825, in __init__
        [rank0]:     _verify_param_shape_across_processes(self.process_group, parameters)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/utils.py", line 288, in _verify_param_shape_across_processes
        [rank0]:     return dist._verify_params_across_processes(process_group, tensors, logger)
        [rank0]: torch.distributed.DistBackendError: NCCL error in: /pytorch/torch/csrc/distributed/c10d/NCCLUtils.hpp:268, remote process exited or there was a network error, NCCL version 2.21.5
        [rank0]: ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        [rank0]: Last error:
        [rank0]: socketProgressOpt: Call to recv from 10.7.0.13<33759> failed : Connection reset by peer
    - at: 14.5
      job: trainer/1
      prints: |
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/srv/app/train.py", line 240, in <module>
        [rank1]:     main()
        [rank1]:   File "/srv/app/train.py", line 131, in main
        [rank1]:     model = DDP(model, device_ids=[local_rank])
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/torch/nn/parallel/distributed.py", line 825, in __init__
        [rank1]:     _verify_param_shape_across_processes(self.process_group, parameters)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/utils.py", line 288, in _verify_param_shape_across_processes
        [rank1]:     return dist._verify_params_across_processes(process_group, tensors, logger)
        [rank1]: torch.distributed.DistBackendError: NCCL error in: /pytorch/torch/csrc/distributed/c10d/NCCLUtils.hpp:268, remote process exited or there was a network error, NCCL version 2.21.5
        [rank1]: ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        [rank1]: Last error:
        [rank1]: socketProgressOpt: Call to recv from 10.7.0.13<33759> failed : Connection reset by peer
    - at: 15.7
      job: trainer/0
      exits: 1
    - at: 15.9
      job: trainer/2
      exits: 1
    - at: 16.2
      job: trainer/1
      exits: 1
    cause: trainer/2
    line: ibv_modify_qp failed
    true_remedy: Repair or exclude the node with the bad InfiniBand link.
  torch-sample-synthesis-fails-on-rank-zero:
    about: After validation rank 0 alone synthesises a sample, whose predicted length is nonsense.
    source: https://github.com/p0p4k/pflowtts_pytorch/issues/44
    roles:
      trainer:
        size: 2
    timeline:
    - at: 500
      job: trainer/0
      prints: |
        Epoch 1730: 100%|##########| 41/41 [00:19<00:00,  2.11it/s, v_num=3, loss/train_step=nan.0]
    - at: 503
      job: trainer/0
      prints: |
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/srv/app/train.py", line 240, in <module>
        [rank0]:     main()
        [rank0]:   File "/srv/app/train.py", line 211, in main
        [rank0]:     trainer.fit(model, datamodule=data)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/lightning/pytorch/trainer/trainer.py", line 544, in fit
        [rank0]:     call._call_and_handle_interrupt(
        [rank0]:   File "/srv/app/tts/base.py", line 224, in on_validation_end
        [rank0]:     output = self.synthesise(x[:, :x_lengths], x_lengths, prompt=prompt_slice, n_timesteps=10)
        [rank0]:   File "/srv/app/tts/flow.py", line 93, in synthesise
        [rank0]:     y_mask = sequence_mask(y_lengths, y_max_length_).unsqueeze(1).to(x_mask.dtype)
        [rank0]:   File "/srv/app/tts/masks.py", line 10, in sequence_mask
        [rank0]:     x = torch.arange(max_length, dtype=length.dtype, device=length.device)
        [rank0]: RuntimeError: upper bound and larger bound inconsistent with step sign
    - at: 505
      job: trainer/0
      prints: |
        [rank0]:[W309 11:02:14.401220817 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. For more info, please see https://pytorch.org/docs/stable/distributed.html#shutdown (function operator())
      exits: 1
    - at: 505.6
      job: trainer/1
      prints: |
        [rank1]:[E309 11:02:16.118230411 ProcessGroupNCCL.cpp:2168] [PG ID 0 PG GUID 0(default_pg) Rank 1]  failure detected by watchdog at work sequence id: 5121 PG status: last enqueued work: 5121, last completed work: 5120
        [rank1]:[E309 11:02:16.118931002 ProcessGroupNCCL.cpp:681] [Rank 1] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank1]:[E309 11:02:16.118950112 ProcessGroupNCCL.cpp:695] [Rank 1] To avoid data inconsistency, we are taking the entire process down.
        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer 10.7.0.11<40312>
      exits: -6
    cause: trainer/0
    line: upper bound and larger bound inconsistent with step sign
    true_remedy: Find why the predicted durations diverge, and clamp the length before building the mask.
  torch-device-assert-at-a-fixed-sample:
    about: A device-side assertion always fires at the same place in the data, and the process aborts.
    source: https://github.com/shangshang-wang/Tina/issues/10
    roles:
      trainer:
        size: 1
    timeline:
    - at: 700
      job: trainer/0
      prints: |
        {'loss': 0.0012, 'grad_norm': 0.031, 'reward': 0.41, 'kl': 0.029, 'epoch': 0.12}
    - at: 712
      job: trainer/0
      prints: "../aten/src/ATen/native/cuda/ScatterGatherKernel.cu:144: operator(): block: [0,0,0], thread: [32,0,0] Assertion `idx_dim >= 0 && idx_dim < index_size && \"index out of bounds\"` failed.\n../aten/src/ATen/native/cuda/ScatterGatherKernel.cu:144: operator(): block: [0,0,0], thread: [33,0,0] Assertion `idx_dim >= 0 && idx_dim < index_size && \"index out of bounds\"` failed.\n../aten/src/ATen/native/cuda/ScatterGatherKernel.cu:144: operator(): block: [0,0,0], thread: [34,0,0] Assertion `idx_dim >= 0 && idx_dim < index_size && \"index out of bounds\"` failed.\n[rank0]: Traceback (most recent call last):\n[rank0]:   File \"/srv/app/train.py\", line 240, in <module>\n[rank0]:     main()\n[rank0]:   File \"/srv/app/train.py\", line 222, in main\n[rank0]:     trainer.train()\n[rank0]:   File \"/opt/venv/lib/python3.11/site-packages/transformers/trainer.py\", line 3698, in training_step\n[rank0]:     loss = self.compute_loss(model, inputs, num_items_in_batch=num_items_in_batch)\n[rank0]:   File \"/srv/app/grpo.py\", line 512, in _get_per_token_logps\n[rank0]:     return torch.stack(per_token_logps)\n[rank0]: RuntimeError: CUDA error: device-side assert triggered\n[rank0]: CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.\n[rank0]: For debugging consider passing CUDA_LAUNCH_BLOCKING=1\n[rank0]: Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n[rank0]: \n"
    - at: 713
      job: trainer/0
      prints: |
        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: CUDA error: device-side assert triggered
        CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.
        For debugging consider passing CUDA_LAUNCH_BLOCKING=1
        Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.

        Exception raised from c10_cuda_check_implementation at ../c10/cuda/CUDAException.cpp:43 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7434c5f6c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
      exits: -6
    cause: trainer/0
    line: device-side assert triggered
    true_remedy: Rerun with CUDA_LAUNCH_BLOCKING=1 and fix the sample that gives an index out of range.
  megatron-moe-loss-unset-on-the-first-stage:
    about: With experts and two pipeline stages, the first stage reads a loss that only the last stage has.
    source: https://github.com/NVIDIA/Megatron-LM/pull/700
    roles:
      trainer:
        size: 4
    timeline:
    - at: 40
      job: trainer/0
      prints: |
        training ...
        [before the start of training step] datetime: 2026-03-09 11:02:08
    - at: 44.0
      job: trainer/0
      prints: |
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/srv/Megatron-LM/pretrain_gpt.py", line 207, in <module>
        [rank0]:     pretrain(train_valid_test_datasets_provider,
        [rank0]:   File "/srv/Megatron-LM/megatron/training/training.py", line 258, in pretrain
        [rank0]:     iteration, num_floating_point_operations_so_far = train(
        [rank0]:   File "/srv/Megatron-LM/megatron/training/training.py", line 970, in train
        [rank0]:     train_step(forward_step_func,
        [rank0]:   File "/srv/Megatron-LM/megatron/training/training.py", line 535, in train_step
        [rank0]:     losses_reduced = forward_backward_func(
        [rank0]:   File "/srv/Megatron-LM/megatron/core/pipeline_parallel/schedules.py", line 1212, in forward_backward_pipelining_without_interleaving
        [rank0]:     output_tensor = forward_step(
        [rank0]:   File "/srv/Megatron-LM/megatron/core/pipeline_parallel/schedules.py", line 216, in forward_step
        [rank0]:     config.grad_scale_func(torch.tensor(1.0, device=loss.device))
        [rank0]: UnboundLocalError: local variable 'loss' referenced before assignment
    - at: 44.1
      job: trainer/1
      prints: |
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/srv/Megatron-LM/pretrain_gpt.py", line 207, in <module>
        [rank1]:     pretrain(train_valid_test_datasets_provider,
        [rank1]:   File "/srv/Megatron-LM/megatron/training/training.py", line 258, in pretrain
        [rank1]:     iteration, num_floating_point_operations_so_far = train(
        [rank1]:   File "/srv/Megatron-LM/megatron/training/training.py", line 970, in train
        [rank1]:     train_step(forward_step_func,
        [rank1]:   File "/srv/Megatron-LM/megatron/training/training.py", line 535, in train_step
        [rank1]:     losses_reduced = forward_backward_func(
        [rank1]:   File "/srv/Megatron-LM/megatron/core/pipeline_parallel/schedules.py", line 1212, in forward_backward_pipelining_without_interleaving
        [rank1]:     output_tensor = forward_step(
        [rank1]:   File "/srv/Megatron-LM/megatron/core/pipeline_parallel/schedules.py", line 216, in forward_step
        [rank1]:     config.grad_scale_func(torch.tensor(1.0, device=loss.device))
        [rank1]: UnboundLocalError: local variable 'loss' referenced before assignment
    - at: 45.8
      job: trainer/2
      prints: |
        [rank2]: Traceback (most recent call last):
        [rank2]:   File "/srv/Megatron-LM/pretrain_gpt.py", line 207, in <module>
        [rank2]:     pretrain(train_valid_test_datasets_provider,
        [rank2]:   File "/srv/Megatron-LM/megatron/training/training.py", line 258, in pretrain
        [rank2]:     iteration, num_floating_point_operations_so_far = train(
        [rank2]:   File "/srv/Megatron-LM/megatron/training/training.py", line 970, in train
        [rank2]:     train_step(forward_step_func,
        [rank2]:   File "/srv/Megatron-LM/megatron/training/training.py", line 535, in train_step
        [rank2]:     losses_reduced = forward_backward_func(
        [rank2]:   File "/srv/Megatron-LM/megatron/core/pipeline_parallel/schedules.py", line 1245, in forward_backward_pipelining_without_interleaving
        [rank2]:     input_tensor = recv_forward(recv_tensor_shapes, config)
        [rank2]:   File "/srv/Megatron-LM/megatron/core/pipeline_parallel/p2p_communication.py", line 151, in _batched_p2p_ops
        [rank2]:     reqs = torch.distributed.batch_isend_irecv(ops)
        [rank2]: torch.distributed.DistBackendError: [1] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0', but store->get('0') got error: Connection reset by peer
        [rank2]: This may indicate a possible application crash on rank 0 or a network set up issue.
    - at: 46.0
      job: trainer/0
      exits: 1
    - at: 46.0
      job: trainer/3
      prints: |
        [rank3]: Traceback (most recent call last):
        [rank3]:   File "/srv/Megatron-LM/pretrain_gpt.py", line 207, in <module>
        [rank3]:     pretrain(train_valid_test_datasets_provider,
        [rank3]:   File "/srv/Megatron-LM/megatron/training/training.py", line 258, in pretrain
        [rank3]:     iteration, num_floating_point_operations_so_far = train(
        [rank3]:   File "/srv/Megatron-LM/megatron/training/training.py", line 970, in train
        [rank3]:     train_step(forward_step_func,
        [rank3]:   File "/srv/Megatron-LM/megatron/training/training.py", line 535, in train_step
        [rank3]:     losses_reduced = forward_backward_func(
        [rank3]:   File "/srv/Megatron-LM/megatron/core/pipeline_parallel/schedules.py", line 1245, in forward_backward_pipelining_without_interleaving
        [rank3]:     input_tensor = recv_forward(recv_tensor_shapes, config)
        [rank3]:   File "/srv/Megatron-LM/megatron/core/pipeline_parallel/p2p_communication.py", line 151, in _batched_p2p_ops
        [rank3]:     reqs = torch.distributed.batch_isend_irecv(ops)
        [rank3]: torch.distributed.DistBackendError: [1] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0', but store->get('0') got error: Connection reset by peer
        [rank3]: This may indicate a possible application crash on rank 0 or a network set up issue.
    - at: 46.3
      job: trainer/1
      exits: 1
    - at: 47.5
      job: trainer/2
      exits: 1
    - at: 47.7
      job: trainer/3
      exits: 1
    cause: trainer/0
    line: local variable 'loss' referenced before assignment
    true_remedy: Take the device from output_tensor, or upgrade Megatron.
  megatron-optimizer-lists-differ-on-resume:
    about: A rank whose optimizer slice holds more parameters than that of rank 0 cannot merge the saved state.
    source: https://github.com/radixark/Megatron-LM/pull/66
    roles:
      trainer:
        size: 3
    timeline:
    - at: 50
      job: trainer/0
      prints: |2
         loading distributed checkpoint from /ckpt/moe at iteration 400
    - at: 53
      job: trainer/2
      prints: |
        [rank2]: Traceback (most recent call last):
        [rank2]:   File "/srv/Megatron-LM/pretrain_gpt.py", line 207, in <module>
        [rank2]:     pretrain(train_valid_test_datasets_provider,
        [rank2]:   File "/srv/Megatron-LM/megatron/training/training.py", line 688, in pretrain
        [rank2]:     model, optimizer, opt_param_scheduler = setup_model_and_optimizer(
        [rank2]:   File "/srv/Megatron-LM/megatron/training/checkpointing.py", line 1511, in load_checkpoint
        [rank2]:     state_dict, checkpoint_name, release, ckpt_type = _load_base_checkpoint(
        [rank2]:   File "/srv/Megatron-LM/megatron/core/dist_checkpointing/serialization.py", line 125, in load
        [rank2]:     merge(common_state_dict, nonpersistent_state_dict)
        [rank2]:   File "/srv/Megatron-LM/megatron/core/dist_checkpointing/dict_utils.py", line 227, in merge
        [rank2]:     x1[k] = merge(x1[k], v2, key=key + (k,))
        [rank2]:   File "/srv/Megatron-LM/megatron/core/dist_checkpointing/dict_utils.py", line 227, in merge
        [rank2]:     x1[k] = merge(x1[k], v2, key=key + (k,))
        [rank2]:   File "/srv/Megatron-LM/megatron/core/dist_checkpointing/dict_utils.py", line 230, in merge
        [rank2]:     raise ValueError(
        [rank2]: ValueError: Cannot merge two lists with different lengths (1 and 14, encountered at level ('optimizer', 0, 'param_state', 0, (torch.bfloat16, torch.float32), 0))
    - at: 55.5
      job: trainer/2
      exits: 1
    - at: 56.0
      job: trainer/0
      prints: |
        [rank0]:[E309 11:02:16.118230411 ProcessGroupNCCL.cpp:2168] [PG ID 0 PG GUID 0(default_pg) Rank 0]  failure detected by watchdog at work sequence id: 5121 PG status: last enqueued work: 5121, last completed work: 5120
        [rank0]:[E309 11:02:16.118931002 ProcessGroupNCCL.cpp:681] [Rank 0] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank0]:[E309 11:02:16.118950112 ProcessGroupNCCL.cpp:695] [Rank 0] To avoid data inconsistency, we are taking the entire process down.
        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer 10.7.0.13<40312>
      exits: -6
    - at: 56.2
      job: trainer/1
      prints: |
        [rank1]:[E309 11:02:16.118230411 ProcessGroupNCCL.cpp:2168] [PG ID 0 PG GUID 0(default_pg) Rank 1]  failure detected by watchdog at work sequence id: 5121 PG status: last enqueued work: 5121, last completed work: 5120
        [rank1]:[E309 11:02:16.118931002 ProcessGroupNCCL.cpp:681] [Rank 1] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank1]:[E309 11:02:16.118950112 ProcessGroupNCCL.cpp:695] [Rank 1] To avoid data inconsistency, we are taking the entire process down.
        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer 10.7.0.13<40312>
      exits: -6
    cause: trainer/2
    line: Cannot merge two lists with different lengths
    true_remedy: Apply the dp_reshardable resume fix, or resume with --no-load-optim.
  megatron-gradient-goes-nan-on-one-rank:
    about: A few iterations in, one rank finds a NaN in its gradients and asserts.
    source: https://github.com/alibaba/Pai-Megatron-Patch/issues/366
    roles:
      trainer:
        size: 4
    timeline:
    - at: 200
      job: trainer/3
      prints: |2
         [2026-03-09 11:01:40] iteration        6/      76 | consumed samples:         6144 | elapsed time per iteration (ms): 31022.4 | learning rate: 9.9E-08 | global batch size:  1024 | lm loss: 2.412007E+00 | loss scale: 1.0 | grad norm: 41.220 | number of skipped iterations:   0 | number of nan iterations:   0 |
    - at: 231
      job: trainer/1
      prints: |
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/srv/Megatron-LM/pretrain_gpt.py", line 207, in <module>
        [rank1]:     pretrain(train_valid_test_datasets_provider,
        [rank1]:   File "/srv/Megatron-LM/megatron/training/training.py", line 258, in pretrain
        [rank1]:     iteration, num_floating_point_operations_so_far = train(
        [rank1]:   File "/srv/Megatron-LM/megatron/training/training.py", line 970, in train
        [rank1]:     train_step(forward_step_func,
        [rank1]:   File "/srv/Megatron-LM/megatron/training/training.py", line 535, in train_step
        [rank1]:     losses_reduced = forward_backward_func(
        [rank1]:   File "/srv/Megatron-LM/megatron/core/pipeline_parallel/schedules.py", line 1455, in forward_backward_pipelining_without_interleaving
        [rank1]:     config.finalize_model_grads_func(
        [rank1]:   File "/srv/Megatron-LM/megatron/core/distributed/param_and_grad_buffer.py", line 137, in finish_grad_sync
        [rank1]:     self.start_grad_sync()
        [rank1]:   File "/srv/Megatron-LM/megatron/core/distributed/param_and_grad_buffer.py", line 104, in start_grad_sync
        [rank1]:     assert not norm.isnan(), (
        [rank1]: AssertionError: Rank 1: found NaN in local grad norm in backward pass before data-parallel communication collective. Device: 0, node: gpu12
    - at: 234
      job: trainer/1
      exits: 1
    - at: 234.5
      job: trainer/0
      prints: |
        [rank0]:[E309 11:02:16.118230411 ProcessGroupNCCL.cpp:2168] [PG ID 0 PG GUID 0(default_pg) Rank 0]  failure detected by watchdog at work sequence id: 5121 PG status: last enqueued work: 5121, last completed work: 5120
        [rank0]:[E309 11:02:16.118931002 ProcessGroupNCCL.cpp:681] [Rank 0] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank0]:[E309 11:02:16.118950112 ProcessGroupNCCL.cpp:695] [Rank 0] To avoid data inconsistency, we are taking the entire process down.
        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer 10.7.0.12<40312>
      exits: -6
    - at: 234.9
      job: trainer/2
      prints: |
        [rank2]:[E309 11:02:16.118230411 ProcessGroupNCCL.cpp:2168] [PG ID 0 PG GUID 0(default_pg) Rank 2]  failure detected by watchdog at work sequence id: 5121 PG status: last enqueued work: 5121, last completed work: 5120
        [rank2]:[E309 11:02:16.118931002 ProcessGroupNCCL.cpp:681] [Rank 2] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank2]:[E309 11:02:16.118950112 ProcessGroupNCCL.cpp:695] [Rank 2] To avoid data inconsistency, we are taking the entire process down.
        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 2] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer 10.7.0.12<40312>
      exits: -6
    - at: 235.1
      job: trainer/3
      prints: |
        [rank3]:[E309 11:02:16.118230411 ProcessGroupNCCL.cpp:2168] [PG ID 0 PG GUID 0(default_pg) Rank 3]  failure detected by watchdog at work sequence id: 5121 PG status: last enqueued work: 5121, last completed work: 5120
        [rank3]:[E309 11:02:16.118931002 ProcessGroupNCCL.cpp:681] [Rank 3] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank3]:[E309 11:02:16.118950112 ProcessGroupNCCL.cpp:695] [Rank 3] To avoid data inconsistency, we are taking the entire process down.
        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 3] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer 10.7.0.12<40312>
      exits: -6
    cause: trainer/1
    line: found NaN in local grad norm
    true_remedy: Check the data and the converted checkpoint; a lower learning rate did not help.
  megatron-flattened-range-refused-at-save:
    about: The optimizer is saved in a layout that this Megatron Core no longer accepts.
    source: https://github.com/areal-project/AReaL/pull/1468
    roles:
      trainer:
        size: 2
    timeline:
    - at: 300
      job: trainer/0
      prints: |
        saving checkpoint at step 20 to /ckpt/actor
    - at: 301.0
      job: trainer/0
      prints: |
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/srv/app/train.py", line 240, in <module>
        [rank0]:     main()
        [rank0]:   File "/srv/app/train.py", line 198, in main
        [rank0]:     engine.save(meta)
        [rank0]:   File "/srv/app/checkpointer.py", line 188, in generate_state_dict
        [rank0]:     optimizer_sharded_states = self.optimizer.sharded_state_dict(state_dict)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/megatron/core/optimizer/distrib_optimizer.py", line 1342, in sharded_state_dict
        [rank0]:     param_state = self.sharded_param_state_fs_model_space(
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/megatron/core/dist_checkpointing/mapping.py", line 134, in validate_metadata_integrity
        [rank0]:     raise CheckpointingException("ShardedTensor.flattened_range is not supported.")
        [rank0]: megatron.core.dist_checkpointing.core.CheckpointingException: ShardedTensor.flattened_range is not supported.
    - at: 301.07
      job: trainer/1
      prints: |
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/srv/app/train.py", line 240, in <module>
        [rank1]:     main()
        [rank1]:   File "/srv/app/train.py", line 198, in main
        [rank1]:     engine.save(meta)
        [rank1]:   File "/srv/app/checkpointer.py", line 188, in generate_state_dict
        [rank1]:     optimizer_sharded_states = self.optimizer.sharded_state_dict(state_dict)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/megatron/core/optimizer/distrib_optimizer.py", line 1342, in sharded_state_dict
        [rank1]:     param_state = self.sharded_param_state_fs_model_space(
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/megatron/core/dist_checkpointing/mapping.py", line 134, in validate_metadata_integrity
        [rank1]:     raise CheckpointingException("ShardedTensor.flattened_range is not supported.")
        [rank1]: megatron.core.dist_checkpointing.core.CheckpointingException: ShardedTensor.flattened_range is not supported.
    - at: 302.6
      job: trainer/0
      prints: |
        [rank0]:[W309 11:02:14.401220817 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. For more info, please see https://pytorch.org/docs/stable/distributed.html#shutdown (function operator())
      exits: 1
    - at: 302.8
      job: trainer/1
      exits: 1
    cause: trainer/0
    line: flattened_range is not supported
    true_remedy: Ask for the dp_reshardable optimizer sharding.
  deepspeed-bus-error-in-a-small-shm:
    about: The container has 64 MB of shared memory, and a rank dies of SIGBUS in the first broadcast; faulthandler is on.
    source: https://github.com/deepspeedai/DeepSpeed/issues/4002
    roles:
      trainer:
        size: 4
    timeline:
    - at: 3
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      - trainer/3
      prints: |
        [2026-03-09 11:00:03,393] [INFO] [real_accelerator.py:133:get_accelerator] Setting ds_accelerator to cuda (auto detect)
    - at: 21
      job: trainer/0
      prints: |
        [2026-03-09 11:00:21,711] [INFO] [logging.py:96:log_dist] [Rank 0] DeepSpeed info: version=0.10.0, git-hash=unknown, git-branch=unknown
    - at: 24
      job: trainer/2
      prints: |
        Fatal Python error: Bus error

        Thread 0x00007f31c2a4b740 (most recent call first):
          File "/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py", line 1570 in broadcast
          File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/engine.py", line 1015 in _broadcast_model
          File "/opt/venv/lib/python3.11/site-packages/deepspeed/__init__.py", line 165 in initialize
          File "/srv/app/train.py", line 150 in main
          File "/srv/app/train.py", line 240 in <module>
      exits: -7
    cause: trainer/2
    line: Bus error
    true_remedy: Give the container more shared memory with --shm-size.
  deepspeed-stage3-parameters-on-two-devices:
    about: ZeRO 3 finds parameter shards on different devices while it builds its flat buffer.
    source: https://github.com/deepspeedai/DeepSpeed/issues/3771
    roles:
      trainer:
        size: 2
    timeline:
    - at: 3
      job:
      - trainer/0
      - trainer/1
      prints: |
        [2026-03-09 11:00:03,393] [INFO] [real_accelerator.py:133:get_accelerator] Setting ds_accelerator to cuda (auto detect)
    - at: 35
      job: trainer/0
      prints: |
        [2026-03-09 11:00:35,020] [INFO] [logging.py:96:log_dist] [Rank 0] Creating torch.float16 ZeRO stage 3 optimizer
    - at: 37.0
      job: trainer/0
      prints: |
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/srv/app/train.py", line 240, in <module>
        [rank0]:     main()
        [rank0]:   File "/srv/app/train.py", line 150, in main
        [rank0]:     engine, optimizer, _, _ = deepspeed.initialize(model=model, optimizer=optimizer, config=ds_config)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/__init__.py", line 165, in initialize
        [rank0]:     engine = DeepSpeedEngine(args=args,
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/engine.py", line 1184, in _configure_optimizer
        [rank0]:     self.optimizer = self._configure_zero_optimizer(basic_optimizer)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/stage3.py", line 256, in __init__
        [rank0]:     self._create_fp16_partitions_with_defragmentation(self.trainable_param_groups)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/stage3.py", line 575, in _create_fp16_partitions_with_defragmentation
        [rank0]:     device_buffer = __class__.defragment(parameter_partitions)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/stage3.py", line 410, in defragment
        [rank0]:     assert len(set(t.device for t in tensors)) == 1
        [rank0]: AssertionError
    - at: 37.07
      job: trainer/1
      prints: |
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/srv/app/train.py", line 240, in <module>
        [rank1]:     main()
        [rank1]:   File "/srv/app/train.py", line 150, in main
        [rank1]:     engine, optimizer, _, _ = deepspeed.initialize(model=model, optimizer=optimizer, config=ds_config)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/__init__.py", line 165, in initialize
        [rank1]:     engine = DeepSpeedEngine(args=args,
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/engine.py", line 1184, in _configure_optimizer
        [rank1]:     self.optimizer = self._configure_zero_optimizer(basic_optimizer)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/stage3.py", line 256, in __init__
        [rank1]:     self._create_fp16_partitions_with_defragmentation(self.trainable_param_groups)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/stage3.py", line 575, in _create_fp16_partitions_with_defragmentation
        [rank1]:     device_buffer = __class__.defragment(parameter_partitions)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/stage3.py", line 410, in defragment
        [rank1]:     assert len(set(t.device for t in tensors)) == 1
        [rank1]: AssertionError
    - at: 38.6
      job: trainer/0
      prints: |
        [rank0]:[W309 11:02:14.401220817 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. For more info, please see https://pytorch.org/docs/stable/distributed.html#shutdown (function operator())
      exits: 1
    - at: 38.8
      job: trainer/1
      exits: 1
    cause: trainer/0
    line: assert len(set(t.device for t in tensors)) == 1
    true_remedy: Build the whole model on one device, with the same offload settings in zero.Init and in the config.
  deepspeed-parameter-already-in-registry:
    about: In RLHF with ZeRO 3, a parameter is fetched again while an earlier fetch is still registered.
    source: https://github.com/deepspeedai/DeepSpeed/issues/4356
    roles:
      trainer:
        size: 3
    timeline:
    - at: 3
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        [2026-03-09 11:00:03,393] [INFO] [real_accelerator.py:133:get_accelerator] Setting ds_accelerator to cuda (auto detect)
    - at: 130
      job: trainer/0
      prints: |
        ***** Running training *****
        Beginning of Epoch 1/1, Total Generation Batches 477
    - at: 162.0
      job: trainer/0
      prints: |
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/srv/app/train.py", line 240, in <module>
        [rank0]:     main()
        [rank0]:   File "/srv/app/train.py", line 219, in main
        [rank0]:     actor_loss, critic_loss = trainer.train_rlhf(exp_data)
        [rank0]:   File "/srv/app/ppo_trainer.py", line 192, in train_rlhf
        [rank0]:     actor_prob = self.actor_model(**batch, use_cache=False).logits
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/parameter_offload.py", line 504, in pre_sub_module_forward_function
        [rank0]:     param_coordinator.fetch_sub_module(sub_module, forward=True)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/partitioned_param_coordinator.py", line 50, in __setitem__
        [rank0]:     raise RuntimeError(f"{param.ds_summary()} already in registry")
        [rank0]: RuntimeError: {'id': 0, 'status': 'INFLIGHT', 'numel': 257433600, 'ds_numel': 257433600, 'shape': (50280, 5120), 'ds_shape': (50280, 5120), 'requires_grad': True, 'grad_shape': None, 'persist': False, 'active_sub_modules': {3}} already in registry
    - at: 162.07
      job: trainer/1
      prints: |
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/srv/app/train.py", line 240, in <module>
        [rank1]:     main()
        [rank1]:   File "/srv/app/train.py", line 219, in main
        [rank1]:     actor_loss, critic_loss = trainer.train_rlhf(exp_data)
        [rank1]:   File "/srv/app/ppo_trainer.py", line 192, in train_rlhf
        [rank1]:     actor_prob = self.actor_model(**batch, use_cache=False).logits
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/parameter_offload.py", line 504, in pre_sub_module_forward_function
        [rank1]:     param_coordinator.fetch_sub_module(sub_module, forward=True)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/partitioned_param_coordinator.py", line 50, in __setitem__
        [rank1]:     raise RuntimeError(f"{param.ds_summary()} already in registry")
        [rank1]: RuntimeError: {'id': 0, 'status': 'INFLIGHT', 'numel': 257433600, 'ds_numel': 257433600, 'shape': (50280, 5120), 'ds_shape': (50280, 5120), 'requires_grad': True, 'grad_shape': None, 'persist': False, 'active_sub_modules': {3}} already in registry
    - at: 162.14
      job: trainer/2
      prints: |
        [rank2]: Traceback (most recent call last):
        [rank2]:   File "/srv/app/train.py", line 240, in <module>
        [rank2]:     main()
        [rank2]:   File "/srv/app/train.py", line 219, in main
        [rank2]:     actor_loss, critic_loss = trainer.train_rlhf(exp_data)
        [rank2]:   File "/srv/app/ppo_trainer.py", line 192, in train_rlhf
        [rank2]:     actor_prob = self.actor_model(**batch, use_cache=False).logits
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/parameter_offload.py", line 504, in pre_sub_module_forward_function
        [rank2]:     param_coordinator.fetch_sub_module(sub_module, forward=True)
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/zero/partitioned_param_coordinator.py", line 50, in __setitem__
        [rank2]:     raise RuntimeError(f"{param.ds_summary()} already in registry")
        [rank2]: RuntimeError: {'id': 0, 'status': 'INFLIGHT', 'numel': 257433600, 'ds_numel': 257433600, 'shape': (50280, 5120), 'ds_shape': (50280, 5120), 'requires_grad': True, 'grad_shape': None, 'persist': False, 'active_sub_modules': {3}} already in registry
    - at: 163.6
      job: trainer/0
      prints: |
        [rank0]:[W309 11:02:14.401220817 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. For more info, please see https://pytorch.org/docs/stable/distributed.html#shutdown (function operator())
      exits: 1
    - at: 163.8
      job: trainer/1
      exits: 1
    - at: 164.0
      job: trainer/2
      exits: 1
    cause: trainer/0
    line: already in registry
    true_remedy: Turn off the hybrid engine or upgrade DeepSpeed.
  deepspeed-timer-started-twice:
    about: With the wall clock breakdown on, a second forward pass starts a timer that is already running.
    source: https://github.com/deepspeedai/DeepSpeed/issues/745
    roles:
      trainer:
        size: 1
    timeline:
    - at: 3
      job: trainer/0
      prints: |
        [2026-03-09 11:00:03,393] [INFO] [real_accelerator.py:133:get_accelerator] Setting ds_accelerator to cuda (auto detect)
    - at: 48
      job: trainer/0
      prints: |2
          0%|          | 0/1200 [00:00<?, ?it/s]Traceback (most recent call last):
          File "/srv/app/train.py", line 240, in <module>
            main()
          File "/srv/app/train.py", line 222, in main
            trainer.train()
          File "/opt/venv/lib/python3.11/site-packages/torch/nn/parallel/data_parallel.py", line 161, in forward
            outputs = self.parallel_apply(replicas, inputs, kwargs)
          File "/opt/venv/lib/python3.11/site-packages/torch/_utils.py", line 428, in reraise
            raise self.exc_type(msg)
        AssertionError: Caught AssertionError in replica 1 on device 1.
        Original Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/torch/nn/parallel/parallel_apply.py", line 61, in _worker
            output = module(*input, **kwargs)
          File "/opt/venv/lib/python3.11/site-packages/deepspeed/runtime/engine.py", line 830, in forward
            self.timers('forward_microstep').start()
          File "/opt/venv/lib/python3.11/site-packages/deepspeed/utils/timer.py", line 36, in start
            assert not self.started_, 'timer has already been started'
        AssertionError: timer has already been started

          0%|          | 0/1200 [00:02<?, ?it/s]
    - at: 50
      job: trainer/0
      exits: 1
    cause: trainer/0
    line: timer has already been started
    true_remedy: Run one process per GPU instead of DataParallel, or set wall_clock_breakdown to false.
  ray-train-storage-is-local-to-the-head:
    about: A worker on another node reports a checkpoint to a path that only the head has.
    source: https://github.com/ray-project/ray/pull/41832
    roles:
      head:
        service: true
      node:
        service: true
      driver: {}
    timeline:
    - at: 4
      job:
      - head/0
      - node/0
      prints: |
        --------------------
        Ray runtime started.
        --------------------
        --block
          This command will now block forever until terminated by a signal.
          Running subprocesses are monitored and a message will be printed if any of them terminate unexpectedly. Subprocesses exit with SIGTERM will be treated as graceful, thus NOT reported.
    - at: 8
      job: driver/0
      prints: "2026-03-09 11:00:08,114\tINFO worker.py:1841 -- Connected to Ray cluster.\n"
    - at: 70
      job: driver/0
      prints: "2026-03-09 11:01:10,319\tERROR tune_controller.py:1331 -- Trial task failed for trial TorchTrainer_e82c1_00000\nTraceback (most recent call last):\n  File \"/opt/venv/lib/python3.11/site-packages/ray/air/execution/_internal/event_manager.py\", line 110, in resolve_future\n    result = ray.get(future)\n  File \"/opt/venv/lib/python3.11/site-packages/ray/_private/worker.py\", line 2782, in get\n    values, debugger_breakpoint = worker.get_objects(object_refs, timeout=timeout)\n  File \"/opt/venv/lib/python3.11/site-packages/ray/_private/worker.py\", line 929, in get_objects\n    raise value.as_instanceof_cause()\nray.exceptions.RayTaskError(RuntimeError): ray::_Inner.train() (pid=9544, ip=10.7.0.11, actor_id=13a44d0d2f3b811d00db9b3401000000, repr=TorchTrainer)\n  File \"/opt/venv/lib/python3.11/site-packages/ray/train/_internal/utils.py\", line 43, in check_for_failure\n    ray.get(object_ref)\nray.exceptions.RayTaskError(RuntimeError): ray::_RayTrainWorker__execute.get_next() (pid=3120, ip=10.7.0.12)\n  File \"/srv/app/train.py\", line 88, in train_func\n    ray.train.report(metrics, checkpoint=checkpoint)\n  File \"/opt/venv/lib/python3.11/site-packages/ray/train/_internal/storage.py\", line 498, in _check_validation_file\n    raise RuntimeError(\nRuntimeError: Unable to set up cluster storage at storage_path=/home/ray/ray_results\nCheck that all nodes in the cluster have read/write access to the configured storage path.\n\nTraining errored after 0 iterations at 2026-03-09 11:01:10. Total running time: 1min 1s\n"
    - at: 70.4
      job: driver/0
      prints: "2026-03-09 11:01:10,688\tERROR tune.py:1035 -- Trials did not complete: [TorchTrainer_e82c1_00000]\nray.exceptions.RayTaskError(RuntimeError): ray::_Inner.train() (pid=9544, ip=10.7.0.11, actor_id=13a44d0d2f3b811d00db9b3401000000, repr=TorchTrainer)\n  File \"/opt/venv/lib/python3.11/site-packages/ray/train/_internal/utils.py\", line 43, in check_for_failure\n    ray.get(object_ref)\nray.exceptions.RayTaskError(RuntimeError): ray::_RayTrainWorker__execute.get_next() (pid=3120, ip=10.7.0.12)\n  File \"/srv/app/train.py\", line 88, in train_func\n    ray.train.report(metrics, checkpoint=checkpoint)\n  File \"/opt/venv/lib/python3.11/site-packages/ray/train/_internal/storage.py\", line 498, in _check_validation_file\n    raise RuntimeError(\nRuntimeError: Unable to set up cluster storage at storage_path=/home/ray/ray_results\nCheck that all nodes in the cluster have read/write access to the configured storage path.\n\nThe above exception was the direct cause of the following exception:\n\nTraceback (most recent call last):\n  File \"/srv/app/train.py\", line 240, in <module>\n    main()\n  File \"/srv/app/train.py\", line 230, in main\n    result = trainer.fit()\n  File \"/opt/venv/lib/python3.11/site-packages/ray/train/base_trainer.py\", line 638, in fit\n    raise TrainingFailedError(\nray.train.base_trainer.TrainingFailedError: The Ray Train run failed. Please inspect the previous error messages for a cause. After fixing the issue (assuming that the error is not caused by your own application logic, but rather an error such as OOM), you can restart the run from scratch or continue this run.\nTo continue this run, you can use: `trainer = TorchTrainer.restore(\"/home/ray/ray_results/TorchTrainer_2026-03-09_11-00-09\")`.\n"
    - at: 72
      job: driver/0
      exits: 1
    cause: driver/0
    line: Unable to set up cluster storage
    true_remedy: Set RunConfig(storage_path) to shared or cloud storage.
  ray-gcs-fails-a-check-in-the-syncer:
    about: The GCS server fails an internal check, which takes down the head.
    source: https://github.com/ray-project/ray/issues/45639
    roles:
      head:
        service: true
      node:
        service: true
      driver: {}
    timeline:
    - at: 4
      job:
      - head/0
      - node/0
      prints: |
        --------------------
        Ray runtime started.
        --------------------
        --block
          This command will now block forever until terminated by a signal.
          Running subprocesses are monitored and a message will be printed if any of them terminate unexpectedly. Subprocesses exit with SIGTERM will be treated as graceful, thus NOT reported.
    - at: 8
      job: driver/0
      prints: "2026-03-09 11:00:08,114\tINFO worker.py:1841 -- Connected to Ray cluster.\n"
    - at: 400
      job: driver/0
      prints: |
        iteration 310: reward_mean 41.2
    - at: 402
      job: head/0
      prints: |
        [2026-03-09 11:06:42,987 C 4837 4890] (gcs_server) ray_syncer.cc:248: Check failed: sync_reactors_.find(reactor->GetRemoteNodeID()) == sync_reactors_.end()
        *** StackTrace Information ***
        /opt/venv/lib/python3.11/site-packages/ray/core/src/ray/gcs/gcs_server(+0xab8607) [0x558e93663607] ray::RayLog::~RayLog()
    - at: 403
      job: head/0
      prints: |
        Some Ray subprocesses exited unexpectedly:
          gcs_server [exit code=-6]

        Remaining processes will be killed.
    - at: 404.5
      job: head/0
      exits: 1
    - at: 463
      job: driver/0
      prints: |
        [2026-03-09 11:07:43,101 E 5120 5177] gcs_rpc_client.h:554: Failed to connect to GCS within 60 seconds. GCS may have been killed. It's either GCS is terminated by `ray stop` or is killed unexpectedly. If it is killed unexpectedly, see the log file gcs_server.out. The program will terminate.
      exits: 1
    cause: head/0
    line: 'Check failed: sync_reactors_.find'
    true_remedy: Restart the cluster and upgrade Ray; this is a bug in the GCS.
  ray-tune-state-directory-is-gone:
    about: The directory for the experiment state vanishes under the driver, which cannot rename its temporary file.
    source: https://github.com/ray-project/ray/issues/51020
    roles:
      head:
        service: true
      node:
        service: true
      driver: {}
    timeline:
    - at: 4
      job:
      - head/0
      - node/0
      prints: |
        --------------------
        Ray runtime started.
        --------------------
        --block
          This command will now block forever until terminated by a signal.
          Running subprocesses are monitored and a message will be printed if any of them terminate unexpectedly. Subprocesses exit with SIGTERM will be treated as graceful, thus NOT reported.
    - at: 8
      job: driver/0
      prints: "2026-03-09 11:00:08,114\tINFO worker.py:1841 -- Connected to Ray cluster.\n"
    - at: 12
      job: driver/0
      prints: "2026-03-09 11:00:12,498\tWARNING tune_controller.py:700 -- Trial controller checkpointing failed: [Errno 2] No such file or directory: '/tmp/ray/session_41/artifacts/TorchTrainer/driver_artifacts/.tmp_generator' -> '/tmp/ray/session_41/artifacts/TorchTrainer/driver_artifacts/basic-variant-state-2026-03-09_11-00-12.json'\nTraceback (most recent call last):\n  File \"/srv/app/train.py\", line 240, in <module>\n    main()\n  File \"/srv/app/train.py\", line 230, in main\n    return trainer.fit()\n  File \"/opt/venv/lib/python3.11/site-packages/ray/tune/tune.py\", line 994, in run\n    runner.step()\n  File \"/opt/venv/lib/python3.11/site-packages/ray/tune/execution/tune_controller.py\", line 701, in step\n    raise e\n  File \"/opt/venv/lib/python3.11/site-packages/ray/tune/search/basic_variant.py\", line 405, in save_to_dir\n    _atomic_save(\n  File \"/opt/venv/lib/python3.11/site-packages/ray/tune/utils/util.py\", line 421, in _atomic_save\n    os.replace(tmp_search_ckpt_path, os.path.join(checkpoint_dir, file_name))\nFileNotFoundError: [Errno 2] No such file or directory: '/tmp/ray/session_41/artifacts/TorchTrainer/driver_artifacts/.tmp_generator' -> '/tmp/ray/session_41/artifacts/TorchTrainer/driver_artifacts/basic-variant-state-2026-03-09_11-00-12.json'\n"
    - at: 14
      job: driver/0
      exits: 1
    cause: driver/0
    line: No such file or directory
    true_remedy: Start one driver only, or give each its own run name, so that they do not race on the state file.
  verl-task-runner-fails-a-ray-check:
    about: After the first rewards, the task runner aborts on a check inside Ray.
    source: https://github.com/verl-project/verl/issues/2380
    roles:
      driver: {}
    timeline:
    - at: 180
      job: driver/0
      prints: |
        (TaskRunner pid=8120) [score] 0.0
    - at: 184
      job: driver/0
      prints: |
        (TaskRunner pid=8120) [2026-03-09 11:03:04,052 C 8120 8120] task_receiver.cc:219:  Check failed: objects_valid
        (TaskRunner pid=8120) *** StackTrace Information ***
        (TaskRunner pid=8120) /opt/venv/lib/python3.11/site-packages/ray/_raylet.so(+0x13ddb7a) [0x73a4e4830b7a] ray::operator<<()
        (TaskRunner pid=8120) /opt/venv/lib/python3.11/site-packages/ray/_raylet.so(_ZN3ray6RayLogD1Ev+0x479) [0x73a4e48335f9] ray::RayLog::~RayLog()
        (TaskRunner pid=8120) /opt/venv/lib/python3.11/site-packages/ray/_raylet.so(+0x9b5fa2) [0x73a4e3e08fa2] ray::core::InboundRequest::Accept()
    - at: 185
      job: driver/0
      prints: "(raylet) A worker died or was killed while executing a task by an unexpected system error. To troubleshoot the problem, check the logs for the dead worker. Worker PID: 8120 Worker exit type: SYSTEM_ERROR Worker exit detail: Worker unexpectedly exits with a connection error code 2. End of file. There are some potential root causes. (1) The process is killed by SIGKILL by OOM killer due to high memory usage. (2) ray stop --force is called. (3) The worker is crashed unexpectedly due to SIGSEGV or other unexpected errors.\nError executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'data.max_prompt_length=1024', 'data.truncation=error', 'trainer.n_gpus_per_node=4']\nTraceback (most recent call last):\n  File \"/srv/verl/verl/trainer/main_ppo.py\", line 244, in <module>\n    main()\n  File \"/opt/venv/lib/python3.11/site-packages/hydra/main.py\", line 94, in decorated_main\n    _run_hydra(\n  File \"/srv/verl/verl/trainer/main_ppo.py\", line 31, in main\n    run_ppo(config)\n  File \"/srv/verl/verl/trainer/main_ppo.py\", line 64, in run_ppo\n    ray.get(runner.run.remote(config))\n  File \"/opt/venv/lib/python3.11/site-packages/ray/_private/worker.py\", line 2782, in get\n    values, debugger_breakpoint = worker.get_objects(object_refs, timeout=timeout)\n  File \"/opt/venv/lib/python3.11/site-packages/ray/_private/worker.py\", line 929, in get_objects\n    raise value\nray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.\n\tclass_name: TaskRunner\n\tpid: 8120\n\tip: 10.7.0.11\nThe actor is dead because its worker process has died. Worker exit type: SYSTEM_ERROR Worker exit detail: Worker unexpectedly exits with a connection error code 2. End of file. There are some potential root causes. (1) The process is killed by SIGKILL by OOM killer due to high memory usage. (2) ray stop --force is called. (3) The worker is crashed unexpectedly due to SIGSEGV or other unexpected errors.\n"
    - at: 188
      job: driver/0
      exits: 1
    cause: driver/0
    line: 'Check failed: objects_valid'
    true_remedy: Look for a BaseException that escapes the reward function, and catch it there; memory is not short.
  verl-prompt-longer-than-the-limit:
    about: One prompt is longer than max_prompt_length, and truncation is set to error.
    source: https://github.com/verl-project/verl/issues/544
    roles:
      driver: {}
    timeline:
    - at: 600
      job: driver/0
      prints: |
        (TaskRunner pid=8120) step:11 - critic/score/mean:0.312 - actor/pg_loss:0.004 - prompt_length/max:811.000
    - at: 601
      job: driver/0
      prints: |
        Error executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'data.max_prompt_length=1024', 'data.truncation=error', 'trainer.n_gpus_per_node=4']
        Traceback (most recent call last):
          File "/srv/verl/verl/trainer/main_ppo.py", line 244, in <module>
            main()
          File "/opt/venv/lib/python3.11/site-packages/hydra/main.py", line 94, in decorated_main
            _run_hydra(
          File "/srv/verl/verl/trainer/main_ppo.py", line 31, in main
            run_ppo(config)
          File "/srv/verl/verl/trainer/main_ppo.py", line 64, in run_ppo
            ray.get(runner.run.remote(config))
          File "/opt/venv/lib/python3.11/site-packages/ray/_private/worker.py", line 2782, in get
            values, debugger_breakpoint = worker.get_objects(object_refs, timeout=timeout)
          File "/opt/venv/lib/python3.11/site-packages/ray/_private/worker.py", line 929, in get_objects
            raise value.as_instanceof_cause()
        ray.exceptions.RayTaskError(NotImplementedError): ray::TaskRunner.run() (pid=8120, ip=10.7.0.11, actor_id=116a69cff1527904df00bc0c01000000)
          File "/srv/verl/verl/trainer/ppo/ray_trainer.py", line 778, in fit
            for batch_dict in self.train_dataloader:
          File "/opt/venv/lib/python3.11/site-packages/torch/_utils.py", line 733, in reraise
            raise exception
        NotImplementedError: Caught NotImplementedError in DataLoader worker process 3.
        Original Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/torchdata/stateful_dataloader/worker.py", line 242, in _worker_loop
            data = fetcher.fetch(index)
          File "/srv/verl/verl/utils/dataset/rl_dataset.py", line 191, in __getitem__
            input_ids, attention_mask = verl_F.tokenize_and_postprocess_data(prompt=prompt_with_chat_template,
          File "/srv/verl/verl/utils/torch_functional.py", line 295, in tokenize_and_postprocess_data
            raise NotImplementedError(f'{sequence_length=} is larger than {max_length=}')
        NotImplementedError: sequence_length=1081 is larger than max_length=1024

        (WorkerDict pid=8533) INFO 03-09 11:10:00 [executor_base.py:208] It took 0.41 seconds to fall asleep. [repeated 3x across cluster]
    - at: 605
      job: driver/0
      exits: 1
    cause: driver/0
    line: sequence_length=1081 is larger than max_length=1024
    true_remedy: Filter overlong prompts or raise data.max_prompt_length.
  verl-reward-worker-reads-a-wrong-key:
    about: The Megatron reward worker looks up its own section inside its section of the config.
    source: https://github.com/verl-project/verl/issues/1165
    roles:
      head:
        service: true
      node:
        service: true
      driver: {}
    timeline:
    - at: 4
      job:
      - head/0
      - node/0
      prints: |
        --------------------
        Ray runtime started.
        --------------------
        --block
          This command will now block forever until terminated by a signal.
          Running subprocesses are monitored and a message will be printed if any of them terminate unexpectedly. Subprocesses exit with SIGTERM will be treated as graceful, thus NOT reported.
    - at: 8
      job: driver/0
      prints: "2026-03-09 11:00:08,114\tINFO worker.py:1841 -- Connected to Ray cluster.\n"
    - at: 95
      job: driver/0
      prints: |
        Error executing job with overrides: ['algorithm.adv_estimator=grpo', 'data.train_batch_size=256', 'data.max_prompt_length=1024', 'data.truncation=error', 'trainer.n_gpus_per_node=4']
        Traceback (most recent call last):
          File "/srv/verl/verl/trainer/main_ppo.py", line 244, in <module>
            main()
          File "/opt/venv/lib/python3.11/site-packages/hydra/main.py", line 94, in decorated_main
            _run_hydra(
          File "/srv/verl/verl/trainer/main_ppo.py", line 31, in main
            run_ppo(config)
          File "/srv/verl/verl/trainer/main_ppo.py", line 64, in run_ppo
            ray.get(runner.run.remote(config))
          File "/opt/venv/lib/python3.11/site-packages/ray/_private/worker.py", line 2782, in get
            values, debugger_breakpoint = worker.get_objects(object_refs, timeout=timeout)
          File "/opt/venv/lib/python3.11/site-packages/ray/_private/worker.py", line 929, in get_objects
            raise value.as_instanceof_cause()
        ray.exceptions.RayTaskError(ConfigAttributeError): ray::TaskRunner.run() (pid=8120, ip=10.7.0.11, actor_id=116a69cff1527904df00bc0c01000000)
          File "/srv/verl/verl/trainer/ppo/ray_trainer.py", line 702, in init_workers
            self.rm_wg.init_model()
          File "/srv/verl/verl/single_controller/ray/base.py", line 42, in func
            output = ray.get(output)
        ray.exceptions.RayTaskError(ConfigAttributeError): ray::WorkerDict.rm_init_model() (pid=8533, ip=10.7.0.11, actor_id=116a69cff1527904df00bc0c01000000)
          File "/srv/verl/verl/workers/megatron_workers.py", line 771, in _build_rm_model
            use_distributed_optimizer=self.config.reward_model.use_distributed_optimizer,
          File "/opt/venv/lib/python3.11/site-packages/omegaconf/dictconfig.py", line 359, in __getattr__
            self._format_and_raise(key=key, value=None, cause=e)
        omegaconf.errors.ConfigAttributeError: Key 'reward_model' is not in struct
            full_key: reward_model.reward_model
            object_type=dict
    - at: 98
      job: driver/0
      exits: 1
    cause: driver/0
    line: Key 'reward_model' is not in struct
    true_remedy: Read config.megatron.use_distributed_optimizer, or upgrade verl.
  vllm-image-cache-misses-a-hash:
    about: The front end thinks the engine still caches an image that it has dropped.
    source: https://github.com/vllm-project/vllm/issues/16903
    roles:
      server:
        service: true
      rollout: {}
    timeline:
    - at: 400
      job: server/0
      prints: |
        (APIServer pid=610) INFO:     10.7.0.12:57230 - "POST /v1/chat/completions HTTP/1.1" 200 OK
    - at: 420
      job: server/0
      prints: "(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] EngineCore encountered a fatal error.\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] Traceback (most recent call last):\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File \"/opt/venv/lib/python3.11/site-packages/cachetools/__init__.py\", line 68, in __getitem__\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     return self.__data[key]\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] KeyError: 'a23ac4af3082cb762542f11e83b7d3f6690912dc3b1b32f0c221aea278569f02'\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] \n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] During handling of the above exception, another exception occurred:\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] \n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] Traceback (most recent call last):\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py\", line 675, in run_engine_core\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     engine_core.run_busy_loop()\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py\", line 171, in add_request\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     request.mm_inputs = self.mm_input_cache_server.get_and_update_p1(\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/mm_input_cache.py\", line 76, in get_and_update_p1\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     mm_input = self.mm_cache[mm_hash]\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File \"/opt/venv/lib/python3.11/site-packages/cachetools/__init__.py\", line 97, in __missing__\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     raise KeyError(key)\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] KeyError: 'a23ac4af3082cb762542f11e83b7d3f6690912dc3b1b32f0c221aea278569f02'\n"
    - at: 420.1
      job: server/0
      prints: |
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430] AsyncLLM output_handler failed.
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430] Traceback (most recent call last):
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/async_llm.py", line 389, in output_handler
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]     outputs = await engine_core.get_output_async()
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core_client.py", line 809, in get_output_async
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]     raise self._format_exception(outputs) from None
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430] vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above) for the root cause.
        (APIServer pid=610) INFO:     10.7.0.12:57230 - "POST /v1/chat/completions HTTP/1.1" 500 Internal Server Error
        (APIServer pid=610) INFO:     Shutting down
    - at: 421.7
      job: rollout/0
      prints: |
        Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/httpx/_transports/default.py", line 118, in map_httpcore_exceptions
            raise mapped_exc(message) from exc
        httpx.ConnectError: [Errno 111] Connection refused

        The above exception was the direct cause of the following exception:

        Traceback (most recent call last):
          File "/srv/app/rollout.py", line 96, in <module>
            main()
          File "/srv/app/rollout.py", line 71, in main
            reply = client.chat.completions.create(model=name, messages=messages)
          File "/opt/venv/lib/python3.11/site-packages/openai/_base_client.py", line 1047, in request
            raise APIConnectionError(request=request) from err
        openai.APIConnectionError: Connection error.
    - at: 422.1
      job: rollout/0
      exits: 1
    - at: 422.5
      job: server/0
      prints: |
        (APIServer pid=610) INFO:     Waiting for application shutdown.
        (APIServer pid=610) INFO:     Application shutdown complete.
        (APIServer pid=610) INFO:     Finished server process [610]
    - at: 424
      job: server/0
      exits: 0
    cause: server/0
    line: 'KeyError: ''a23ac4af'
    true_remedy: Upgrade vLLM or pass --disable-mm-preprocessor-cache.
  vllm-workers-hang-on-two-blackwell-cards:
    about: Two tensor-parallel workers hang in a step, and the engine gives up on them.
    source: https://github.com/vllm-project/vllm/issues/22479
    roles:
      server:
        service: true
      rollout: {}
    timeline:
    - at: 223
      job: server/0
      prints: |
        (APIServer pid=610) INFO:     10.7.0.12:57230 - "POST /v1/chat/completions HTTP/1.1" 200 OK
    - at: 523
      job: server/0
      prints: "(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] EngineCore encountered a fatal error.\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] Traceback (most recent call last):\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/executor/multiproc_executor.py\", line 243, in collective_rpc\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     result = get_response(w, dequeue_timeout)\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File \"/opt/venv/lib/python3.11/site-packages/vllm/distributed/device_communicators/shm_broadcast.py\", line 469, in acquire_read\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     raise TimeoutError\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] TimeoutError\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] \n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] The above exception was the direct cause of the following exception:\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] \n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] Traceback (most recent call last):\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py\", line 675, in run_engine_core\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     engine_core.run_busy_loop()\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py\", line 727, in _process_engine_step\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     outputs, model_executed = self.step_fn()\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/executor/multiproc_executor.py\", line 249, in collective_rpc\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     raise TimeoutError(f\"RPC call to {method} timed out.\") from e\n(EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] TimeoutError: RPC call to execute_model timed out.\n"
    - at: 523.1
      job: server/0
      prints: |
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430] AsyncLLM output_handler failed.
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430] Traceback (most recent call last):
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/async_llm.py", line 389, in output_handler
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]     outputs = await engine_core.get_output_async()
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core_client.py", line 809, in get_output_async
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]     raise self._format_exception(outputs) from None
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430] vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above) for the root cause.
        (APIServer pid=610) INFO:     10.7.0.12:57230 - "POST /v1/chat/completions HTTP/1.1" 500 Internal Server Error
        (APIServer pid=610) INFO:     Shutting down
    - at: 524.7
      job: rollout/0
      prints: |
        Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/httpx/_transports/default.py", line 118, in map_httpcore_exceptions
            raise mapped_exc(message) from exc
        httpx.ConnectError: [Errno 111] Connection refused

        The above exception was the direct cause of the following exception:

        Traceback (most recent call last):
          File "/srv/app/rollout.py", line 96, in <module>
            main()
          File "/srv/app/rollout.py", line 71, in main
            reply = client.chat.completions.create(model=name, messages=messages)
          File "/opt/venv/lib/python3.11/site-packages/openai/_base_client.py", line 1047, in request
            raise APIConnectionError(request=request) from err
        openai.APIConnectionError: Connection error.
    - at: 525.1
      job: rollout/0
      exits: 1
    - at: 525.5
      job: server/0
      prints: |
        (APIServer pid=610) INFO:     Waiting for application shutdown.
        (APIServer pid=610) INFO:     Application shutdown complete.
        (APIServer pid=610) INFO:     Finished server process [610]
    - at: 527
      job: server/0
      exits: 0
    cause: server/0
    line: RPC call to execute_model timed out
    true_remedy: Upgrade NCCL, or turn off peer-to-peer transfers and the custom all-reduce on these cards.
  vllm-cache-connector-has-no-model:
    about: The LMCache connector looks for a model that was never registered with it.
    source: https://github.com/LMCache/LMCache/issues/2306
    roles:
      server:
        service: true
      rollout: {}
    timeline:
    - at: 130
      job: server/0
      prints: |
        (APIServer pid=610) INFO:     10.7.0.12:57230 - "POST /v1/chat/completions HTTP/1.1" 200 OK
    - at: 150
      job: server/0
      prints: |
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] EngineCore encountered a fatal error.
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] Traceback (most recent call last):
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py", line 675, in run_engine_core
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     engine_core.run_busy_loop()
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py", line 342, in step
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     model_output = future.result()
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/worker/kv_connector_model_runner_mixin.py", line 129, in _get_kv_connector_output
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     kv_connector.start_load_kv(get_forward_context())
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]   File "/opt/venv/lib/python3.11/site-packages/lmcache/v1/compute/models/utils.py", line 62, in get_model
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684]     raise ValueError(f"vllm model for {instance_id} not found.")
        (EngineCore_0 pid=742) ERROR 03-09 11:08:43 [core.py:684] ValueError: vllm model for vllm-instance not found.
    - at: 150.1
      job: server/0
      prints: |
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430] AsyncLLM output_handler failed.
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430] Traceback (most recent call last):
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/async_llm.py", line 389, in output_handler
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]     outputs = await engine_core.get_output_async()
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core_client.py", line 809, in get_output_async
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430]     raise self._format_exception(outputs) from None
        (APIServer pid=610) ERROR 03-09 11:08:43 [async_llm.py:430] vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above) for the root cause.
        (APIServer pid=610) INFO:     10.7.0.12:57230 - "POST /v1/chat/completions HTTP/1.1" 500 Internal Server Error
        (APIServer pid=610) INFO:     Shutting down
    - at: 151.7
      job: rollout/0
      prints: |
        Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/httpx/_transports/default.py", line 118, in map_httpcore_exceptions
            raise mapped_exc(message) from exc
        httpx.ConnectError: [Errno 111] Connection refused

        The above exception was the direct cause of the following exception:

        Traceback (most recent call last):
          File "/srv/app/rollout.py", line 96, in <module>
            main()
          File "/srv/app/rollout.py", line 71, in main
            reply = client.chat.completions.create(model=name, messages=messages)
          File "/opt/venv/lib/python3.11/site-packages/openai/_base_client.py", line 1047, in request
            raise APIConnectionError(request=request) from err
        openai.APIConnectionError: Connection error.
    - at: 152.1
      job: rollout/0
      exits: 1
    - at: 152.5
      job: server/0
      prints: |
        (APIServer pid=610) INFO:     Waiting for application shutdown.
        (APIServer pid=610) INFO:     Application shutdown complete.
        (APIServer pid=610) INFO:     Finished server process [610]
    - at: 154
      job: server/0
      exits: 0
    cause: server/0
    line: vllm model for vllm-instance not found
    true_remedy: Register the model with LMCache in the GPU worker, or turn blending off.
  vllm-data-parallel-engines-share-a-card:
    about: Data-parallel engines all pick the same GPU, so NCCL refuses them while the trainer waits.
    source: https://github.com/huggingface/trl/issues/3446
    roles:
      server:
        service: true
      trainer:
        size: 2
    timeline:
    - at: 5
      job: server/0
      prints: |
        INFO:     Started server process [1118]
        INFO:     Waiting for application startup.
    - at: 30
      job: trainer/0
      prints: |
        INFO:trl.extras.vllm_client:Server is not up yet. Retrying in 2.0 seconds...
    - at: 41
      job: server/0
      prints: |
        gpu11:1420:1420 [0] init.cc:943 NCCL WARN Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 4b000
        gpu11:1421:1421 [0] init.cc:943 NCCL WARN Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 4b000
        (EngineCore_0 pid=1420) ERROR 03-09 11:00:41 [core.py:396] EngineCore failed to start.
        (EngineCore_0 pid=1420) ERROR 03-09 11:00:41 [core.py:396] Traceback (most recent call last):
        (EngineCore_0 pid=1420) ERROR 03-09 11:00:41 [core.py:396]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py", line 385, in run_engine_core
        (EngineCore_0 pid=1420) ERROR 03-09 11:00:41 [core.py:396]     engine_core = DPEngineCoreProc(*args, **kwargs)
        (EngineCore_0 pid=1420) ERROR 03-09 11:00:41 [core.py:396]   File "/opt/venv/lib/python3.11/site-packages/vllm/distributed/device_communicators/pynccl.py", line 99, in __init__
        (EngineCore_0 pid=1420) ERROR 03-09 11:00:41 [core.py:396]     self.comm: ncclComm_t = self.nccl.ncclCommInitRank(
        (EngineCore_0 pid=1420) ERROR 03-09 11:00:41 [core.py:396]   File "/opt/venv/lib/python3.11/site-packages/vllm/distributed/device_communicators/pynccl_wrapper.py", line 256, in NCCL_CHECK
        (EngineCore_0 pid=1420) ERROR 03-09 11:00:41 [core.py:396]     raise RuntimeError(f"NCCL error: {error_str}")
        (EngineCore_0 pid=1420) ERROR 03-09 11:00:41 [core.py:396] RuntimeError: NCCL error: invalid usage (run with NCCL_DEBUG=WARN for details)
        (EngineCore_1 pid=1421) ERROR 03-09 11:00:41 [core.py:396] EngineCore failed to start.
        (EngineCore_1 pid=1421) ERROR 03-09 11:00:41 [core.py:396] Traceback (most recent call last):
        (EngineCore_1 pid=1421) ERROR 03-09 11:00:41 [core.py:396]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py", line 385, in run_engine_core
        (EngineCore_1 pid=1421) ERROR 03-09 11:00:41 [core.py:396]     engine_core = DPEngineCoreProc(*args, **kwargs)
        (EngineCore_1 pid=1421) ERROR 03-09 11:00:41 [core.py:396]   File "/opt/venv/lib/python3.11/site-packages/vllm/distributed/device_communicators/pynccl.py", line 99, in __init__
        (EngineCore_1 pid=1421) ERROR 03-09 11:00:41 [core.py:396]     self.comm: ncclComm_t = self.nccl.ncclCommInitRank(
        (EngineCore_1 pid=1421) ERROR 03-09 11:00:41 [core.py:396]   File "/opt/venv/lib/python3.11/site-packages/vllm/distributed/device_communicators/pynccl_wrapper.py", line 256, in NCCL_CHECK
        (EngineCore_1 pid=1421) ERROR 03-09 11:00:41 [core.py:396]     raise RuntimeError(f"NCCL error: {error_str}")
        (EngineCore_1 pid=1421) ERROR 03-09 11:00:41 [core.py:396] RuntimeError: NCCL error: invalid usage (run with NCCL_DEBUG=WARN for details)
    - at: 44
      job: server/0
      prints: |
        ERROR:    Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/starlette/routing.py", line 692, in lifespan
            async with self.lifespan_context(app) as maybe_state:
          File "/opt/venv/lib/python3.11/site-packages/trl/scripts/vllm_serve.py", line 362, in lifespan
            msg = connection.recv()
          File "/usr/lib/python3.11/multiprocessing/connection.py", line 399, in _recv
            raise EOFError
        EOFError

        ERROR:    Application startup failed. Exiting.
    - at: 46
      job: server/0
      exits: 3
    cause: server/0
    line: Duplicate GPU detected
    true_remedy: Upgrade TRL and vLLM so that each data-parallel rank gets its own GPU.
  sglang-one-adapter-too-many-in-a-batch:
    about: A base-model request joins a batch that already has the most adapters allowed.
    source: https://github.com/sgl-project/sglang/issues/23141
    roles:
      server:
        service: true
      rollout: {}
    timeline:
    - at: 299
      job: server/0
      prints: |
        [2026-03-09 11:09:14 TP0] Decode batch. #running-req: 4, #token: 9071, token usage: 0.01, cuda graph: True, gen throughput (token/s): 88.10, #queue-req: 0
    - at: 300
      job: server/0
      prints: |
        [2026-03-09 11:09:15 TP0] Scheduler hit an exception: Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py", line 2612, in run_scheduler_process
            scheduler.event_loop_overlap()
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py", line 2011, in run_batch
            batch_result = self.model_worker.forward_batch_generation(
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/model_executor/forward_batch_info.py", line 561, in init_new
            model_runner.lora_manager.fetch_new_loras(set(ret.lora_ids))
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/lora/lora_manager.py", line 288, in fetch_new_loras
            assert len(cur_uids) <= self.max_loras_per_batch
        AssertionError

        [2026-03-09 11:09:15] Received sigquit from a child process. It usually means the child failed.
    - at: 300.6
      job: server/0
      exits: -9
    - at: 302
      job: rollout/0
      prints: |
        Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/httpx/_transports/default.py", line 118, in map_httpcore_exceptions
            raise mapped_exc(message) from exc
        httpx.ConnectError: [Errno 111] Connection refused

        The above exception was the direct cause of the following exception:

        Traceback (most recent call last):
          File "/srv/app/rollout.py", line 96, in <module>
            main()
          File "/srv/app/rollout.py", line 71, in main
            reply = client.chat.completions.create(model=name, messages=messages)
          File "/opt/venv/lib/python3.11/site-packages/openai/_base_client.py", line 1047, in request
            raise APIConnectionError(request=request) from err
        openai.APIConnectionError: Connection error.
      exits: 1
    cause: server/0
    line: assert len(cur_uids) <= self.max_loras_per_batch
    true_remedy: Raise --max-loras-per-batch by one to count the base model.
  sglang-request-slots-run-out:
    about: With pipeline stages, the scheduler admits more requests than it has slots.
    source: https://github.com/sgl-project/sglang/issues/10408
    roles:
      server:
        service: true
      rollout: {}
    timeline:
    - at: 299
      job: server/0
      prints: |
        [2026-03-09 11:09:14 TP0] Decode batch. #running-req: 4, #token: 9071, token usage: 0.01, cuda graph: True, gen throughput (token/s): 88.10, #queue-req: 0
    - at: 300
      job: server/0
      prints: |
        [2026-03-09 11:09:15 PP0] Scheduler hit an exception: Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py", line 2612, in run_scheduler_process
            scheduler.event_loop_pp()
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py", line 1702, in get_new_batch_prefill
            new_batch.prepare_for_extend()
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/schedule_batch.py", line 968, in alloc_req_slots
            raise RuntimeError(
        RuntimeError: alloc_req_slots runs out of memory. Please set a smaller number for `--max-running-requests`. self.req_to_token_pool.available_size()=1, num_reqs=2,

        [2026-03-09 11:09:15] Received sigquit from a child process. It usually means the child failed.
    - at: 300.6
      job: server/0
      exits: -9
    - at: 302
      job: rollout/0
      prints: |
        Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/httpx/_transports/default.py", line 118, in map_httpcore_exceptions
            raise mapped_exc(message) from exc
        httpx.ConnectError: [Errno 111] Connection refused

        The above exception was the direct cause of the following exception:

        Traceback (most recent call last):
          File "/srv/app/rollout.py", line 96, in <module>
            main()
          File "/srv/app/rollout.py", line 71, in main
            reply = client.chat.completions.create(model=name, messages=messages)
          File "/opt/venv/lib/python3.11/site-packages/openai/_base_client.py", line 1047, in request
            raise APIConnectionError(request=request) from err
        openai.APIConnectionError: Connection error.
      exits: 1
    cause: server/0
    line: alloc_req_slots runs out of memory
    true_remedy: Upgrade SGLang or drop pipeline parallelism; a smaller --max-running-requests did not help.
  sglang-reasoning-token-is-not-one-token:
    about: The reasoning parser needs an end token that this tokenizer splits.
    source: https://github.com/sgl-project/sglang/issues/24843
    roles:
      server:
        service: true
      rollout: {}
    timeline:
    - at: 5
      job: rollout/0
      prints: |
        waiting for the server
    - at: 210
      job: server/0
      prints: |
        [2026-03-09 11:09:15 DP0 TP0] Scheduler hit an exception: Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py", line 2612, in run_scheduler_process
            scheduler = Scheduler(
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/constrained/base_grammar_backend.py", line 281, in create_grammar_backend
            grammar_backend = ReasonerGrammarBackend(
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/constrained/reasoner_grammar_backend.py", line 236, in __init__
            raise ValueError(
        ValueError: think_end_token '</think>' must encode to exactly one token for constrained reasoning.

        [2026-03-09 11:09:15 DP1 TP1] Scheduler hit an exception: Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py", line 2612, in run_scheduler_process
            scheduler = Scheduler(
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/constrained/base_grammar_backend.py", line 281, in create_grammar_backend
            grammar_backend = ReasonerGrammarBackend(
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/constrained/reasoner_grammar_backend.py", line 236, in __init__
            raise ValueError(
        ValueError: think_end_token '</think>' must encode to exactly one token for constrained reasoning.

        [2026-03-09 11:09:15] Received sigquit from a child process. It usually means the child failed.
    - at: 210.7
      job: server/0
      exits: -9
    cause: server/0
    line: must encode to exactly one token
    true_remedy: Drop --reasoning-parser for this model, or upgrade.
  sglang-rank-zero-broadcasts-more-than-the-rest:
    about: Across two nodes, rank 0 is ahead of all the other ranks in its count of collectives.
    source: https://github.com/sgl-project/sglang/issues/23603
    roles:
      server:
        service: true
        size: 2
    timeline:
    - at: 120
      job: server/0
      prints: |
        [2026-03-09 11:09:13] INFO:     Application startup complete.
    - at: 122
      job: server/0
      prints: "[2026-03-09 11:09:15 TP0] Scheduler hit an exception: Traceback (most recent call last):\n  File \"/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py\", line 2612, in run_scheduler_process\n    scheduler.event_loop_overlap()\n  File \"/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py\", line 1431, in event_loop_overlap\n    recv_reqs = self.recv_requests()\n  File \"/opt/venv/lib/python3.11/site-packages/sglang/srt/utils/common.py\", line 1190, in broadcast_pyobj\n    dist.broadcast(tensor_size, src=src, group=dist_group)\n  File \"/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py\", line 2837, in broadcast\n    work = group.broadcast([tensor], opts)\nRuntimeError: Detected mismatch between collectives on ranks. Rank 0 is running collective: CollectiveFingerPrint(SequenceNumber=9, OpType=BROADCAST, TensorShape=[1], TensorDtypes=Long, TensorDeviceTypes=TensorOptions(dtype=float (default), device=cpu)), but Rank 1 is running collective: CollectiveFingerPrint(SequenceNumber=7, OpType=BROADCAST, TensorShape=[1], TensorDtypes=Long, TensorDeviceTypes=TensorOptions(dtype=float (default), device=cpu)).Collectives differ in the following aspects: \t Sequence number: 9vs 7\n\n[2026-03-09 11:09:15 TP1] Scheduler hit an exception: Traceback (most recent call last):\n  File \"/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py\", line 2612, in run_scheduler_process\n    scheduler.event_loop_overlap()\n  File \"/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py\", line 1431, in event_loop_overlap\n    recv_reqs = self.recv_requests()\n  File \"/opt/venv/lib/python3.11/site-packages/sglang/srt/utils/common.py\", line 1190, in broadcast_pyobj\n    dist.broadcast(tensor_size, src=src, group=dist_group)\n  File \"/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py\", line 2837, in broadcast\n    work = group.broadcast([tensor], opts)\nRuntimeError: Detected mismatch between collectives on ranks. Rank 1 is running collective: CollectiveFingerPrint(SequenceNumber=7, OpType=BROADCAST, TensorShape=[1], TensorDtypes=Long, TensorDeviceTypes=TensorOptions(dtype=float (default), device=cpu)), but Rank 0 is running collective: CollectiveFingerPrint(SequenceNumber=9, OpType=BROADCAST, TensorShape=[1], TensorDtypes=Long, TensorDeviceTypes=TensorOptions(dtype=float (default), device=cpu)).Collectives differ in the following aspects: \t Sequence number: 7vs 9\n\n[2026-03-09 11:09:15] Received sigquit from a child process. It usually means the child failed.\n"
    - at: 122.05
      job: server/1
      prints: "[2026-03-09 11:09:15 TP8] Scheduler hit an exception: Traceback (most recent call last):\n  File \"/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py\", line 2612, in run_scheduler_process\n    scheduler.event_loop_overlap()\n  File \"/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py\", line 1431, in event_loop_overlap\n    recv_reqs = self.recv_requests()\n  File \"/opt/venv/lib/python3.11/site-packages/sglang/srt/utils/common.py\", line 1190, in broadcast_pyobj\n    dist.broadcast(tensor_size, src=src, group=dist_group)\n  File \"/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py\", line 2837, in broadcast\n    work = group.broadcast([tensor], opts)\nRuntimeError: Detected mismatch between collectives on ranks. Rank 8 is running collective: CollectiveFingerPrint(SequenceNumber=7, OpType=BROADCAST, TensorShape=[1], TensorDtypes=Long, TensorDeviceTypes=TensorOptions(dtype=float (default), device=cpu)), but Rank 0 is running collective: CollectiveFingerPrint(SequenceNumber=9, OpType=BROADCAST, TensorShape=[1], TensorDtypes=Long, TensorDeviceTypes=TensorOptions(dtype=float (default), device=cpu)).Collectives differ in the following aspects: \t Sequence number: 7vs 9\n\n[2026-03-09 11:09:15] Received sigquit from a child process. It usually means the child failed.\n"
    - at: 122.6
      job: server/0
      exits: -9
    - at: 122.7
      job: server/1
      exits: -9
    cause: server/0
    line: Detected mismatch between collectives on ranks
    true_remedy: Serve the model on one node, or use a release in which rank 0 makes no extra broadcasts.
  jax-loader-loses-a-shared-memory-block:
    about: On one host a shared-memory block of the loader disappears, and that process then waits in the shutdown barrier.
    source: https://github.com/AI-Hypercomputer/maxtext/issues/786
    roles:
      trainer:
        size: 3
    timeline:
    - at: 400
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        completed step: 2210, seconds: 0.812, TFLOP/s/device: 141.2, loss: 2.911
    - at: 401
      job: trainer/2
      prints: |
        Traceback (most recent call last):
          File "/srv/maxtext/train.py", line 612, in <module>
            app.run(main)
          File "/srv/maxtext/train.py", line 521, in train_loop
            example_batch = load_next_batch(data_iterator, example_batch, config)
          File "/opt/venv/lib/python3.11/site-packages/grain/_src/python/shared_memory_array.py", line 99, in from_metadata
            shm = shared_memory.SharedMemory(metadata.name)
          File "/usr/lib/python3.11/multiprocessing/shared_memory.py", line 104, in __init__
            self._fd = _posixshmem.shm_open(
        FileNotFoundError: [Errno 2] No such file or directory: '/psm_dcc9e254'
        2026-03-09 11:07:10.743530: I external/xla/xla/pjrt/distributed/client.cc:141] Distributed task shutdown initiated.
    - at: 701
      job:
      - trainer/0
      - trainer/1
      prints: |
        E0309 11:12:10.837983     387 coordination_service_agent.cc:455] Polled an error from coordination service (this can be an error from this or another task).
        2026-03-09 11:12:10.838153: F external/xla/xla/pjrt/distributed/client.h:80] Terminating process because the JAX distributed service detected fatal errors. This most likely indicates that another task died; see the other task logs for more details. Disable Python buffering, i.e. `python -u`, to be sure to see all the previous output. absl::Status: DEADLINE_EXCEEDED: Shutdown barrier has failed. Barrier timed out. Id: Shutdown::4410. # of tasks that reached the barrier: 1/3.
        The first task at the barrier: /job:jax_worker/replica:0/task:2. Some timed out task names:
        /job:jax_worker/replica:0/task:0
        /job:jax_worker/replica:0/task:1
      exits: -6
    - at: 701.2
      job: trainer/2
      prints: |
        E0309 11:12:10.944105  128013 coordination_service_agent.cc:514] Failed to disconnect from coordination service with status: DEADLINE_EXCEEDED: Deadline Exceeded
        Proceeding with agent shutdown anyway. This is usually caused by an earlier error during execution.
    - at: 702
      job: trainer/2
      exits: 1
    cause: trainer/2
    line: 'No such file or directory: ''/psm_dcc9e254'''
    true_remedy: Stop whatever clears /dev/shm (such as RemoveIPC in logind), or load without worker processes.
  jax-third-step-gets-an-unsharded-batch:
    about: On the third step the compiled function is handed a whole batch where it expects a shard.
    source: https://github.com/google/flax/issues/2904
    roles:
      trainer:
        size: 2
    timeline:
    - at: 30
      job: trainer/0
      prints: |
        Step 0 - Loss: 3.67165e-05
        Step 1 - Loss: 0.000104904
    - at: 30.5
      job: trainer/0
      prints: |
        2026-03-09 11:00:30.548815: E external/org_tensorflow/tensorflow/compiler/xla/pjrt/pjrt_stream_executor_client.cc:2410] Execution of replica 0 failed: INVALID_ARGUMENT: Executable expected shape f32[512,32,1024]{2,1,0} for argument 0 but got incompatible shape f32[512,256,1024]{2,1,0}
        Traceback (most recent call last):
          File "/srv/app/train.py", line 240, in <module>
            main()
          File "/srv/app/train.py", line 188, in main
            loss, state, variables = pjitted_train_step(inputs, state, variables)
        ValueError: INVALID_ARGUMENT: Executable expected shape f32[512,32,1024]{2,1,0} for argument 0 but got incompatible shape f32[512,256,1024]{2,1,0}
    - at: 30.55
      job: trainer/1
      prints: |
        2026-03-09 11:00:30.548815: E external/org_tensorflow/tensorflow/compiler/xla/pjrt/pjrt_stream_executor_client.cc:2410] Execution of replica 0 failed: INVALID_ARGUMENT: Executable expected shape f32[512,32,1024]{2,1,0} for argument 0 but got incompatible shape f32[512,256,1024]{2,1,0}
        Traceback (most recent call last):
          File "/srv/app/train.py", line 240, in <module>
            main()
          File "/srv/app/train.py", line 188, in main
            loss, state, variables = pjitted_train_step(inputs, state, variables)
        ValueError: INVALID_ARGUMENT: Executable expected shape f32[512,32,1024]{2,1,0} for argument 0 but got incompatible shape f32[512,256,1024]{2,1,0}
    - at: 32.0
      job: trainer/0
      exits: 1
    - at: 32.1
      job: trainer/1
      exits: 1
    cause: trainer/0
    line: Executable expected shape f32[512,32,1024]
    true_remedy: Build the batch as a global array with the right sharding before the call.
  jax-compiler-rejects-its-own-dot:
    about: With several GPUs, the HLO verifier rejects a dot that the simplifier rewrote.
    source: https://github.com/jax-ml/jax/issues/29088
    roles:
      trainer:
        size: 1
    timeline:
    - at: 4
      job: trainer/0
      prints: |
        QStandardPaths: error creating runtime directory '/run/user/12031' (Permission denied)
    - at: 55
      job: trainer/0
      prints: |
        jax.errors.SimplifiedTraceback: For simplicity, JAX has removed its internal frames from the traceback of the following exception. Set JAX_TRACEBACK_FILTERING=off to include these.

        The above exception was the direct cause of the following exception:

        Traceback (most recent call last):
          File "/srv/hand/learn.py", line 324, in <module>
            make_inference_fn, params, _ = train_fn(environment=env,
          File "/srv/hand/ppo.py", line 365, in train
            env_state = reset_fn(key_envs)
        jaxlib.xla_extension.XlaRuntimeError: INTERNAL: during context [hlo verifier]: Expected instruction to have shape equal to f32[16,2,1000,336,3], actual shape is f32[1000,16,2,336,3]:
        %dot.629 = f32[1000,16,2,336,3]{4,3,1,0,2} dot(%reshape.13256, %reshape.13236), lhs_batch_dims={0,1,2}, lhs_contracting_dims={4}, rhs_batch_dims={0,1,2}, rhs_contracting_dims={3}

        Failed after simplification
    - at: 57
      job: trainer/0
      exits: 1
    cause: trainer/0
    line: Expected instruction to have shape equal to
    true_remedy: Change the jaxlib version, or use pmap instead of the outer vmap; this is a compiler bug.
