# Failures that were written after public bug reports, by a model that had not seen gangrun's code.
# The format is that of written.yaml.
cases:
  megatron-nan-grad:
    about: One Megatron rank finds a NaN gradient norm and raises; its peers lose their NCCL connection to it.
    source: https://github.com/NVIDIA/Megatron-LM/issues/5026
    roles:
      trainer:
        size: 4
    timeline:
    - at: 0.3
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      - trainer/3
      prints: |
        /opt/venv/lib/python3.11/site-packages/megatron/core/models/backends.py:21: UserWarning: Apex is not installed. Falling back to Torch Norm
          warnings.warn("Apex is not installed. Falling back to Torch Norm")
    - at: 0.6
      job: trainer/0
      prints: |2
          check_for_nan_in_loss_and_grad .................. True
          error_injection_rate ............................ 0
          error_injection_type ............................ transient_error
        training ...
        [before the start of training step] datetime: 2025-05-27 09:12:00
    - at: 1.4
      job: trainer/3
      prints: |2
         [2025-05-27 09:12:01] iteration        1/     100 | consumed samples:           32 | elapsed time per iteration (ms): 912.4 | learning rate: 4.687500E-07 | global batch size:    32 | lm loss: 1.081722E+01 | loss scale: 1.0 | grad norm: 11.402 | number of skipped iterations:   0 | number of nan iterations:   0 |
    - at: 2.3
      job: trainer/3
      prints: |2
         [2025-05-27 09:12:02] iteration        2/     100 | consumed samples:           64 | elapsed time per iteration (ms): 912.4 | learning rate: 4.687500E-07 | global batch size:    32 | lm loss: 1.082410E+01 | loss scale: 1.0 | grad norm: 11.402 | number of skipped iterations:   0 | number of nan iterations:   0 |
    - at: 3.1
      job: trainer/3
      prints: |
        ERROR:megatron.core.rerun_state_machine:Unexpected result nan on rank 3 at iteration #3 invocation #2 (message='found NaN in local grad norm for bucket #0 in backward pass before data-parallel communication collective')
    - at: 3.2
      job: trainer/3
      prints: |
        [rank3]: Traceback (most recent call last):
        [rank3]:   File "/app/pretrain_gpt.py", line 245, in <module>
        [rank3]:     pretrain(
        [rank3]:   File "/opt/venv/lib/python3.11/site-packages/megatron/training/training.py", line 864, in pretrain
        [rank3]:     iteration, num_floating_point_operations_so_far = train(
        [rank3]:   File "/opt/venv/lib/python3.11/site-packages/megatron/training/training.py", line 1402, in train_step
        [rank3]:     losses_reduced = forward_backward_func(
        [rank3]:   File "/opt/venv/lib/python3.11/site-packages/megatron/core/distributed/finalize_model_grads.py", line 291, in finalize_model_grads
        [rank3]:     model_chunk.finish_grad_sync()
        [rank3]:   File "/opt/venv/lib/python3.11/site-packages/megatron/core/distributed/param_and_grad_buffer.py", line 186, in check_grads
        [rank3]:     rerun_state_machine.validate_result(
        [rank3]:   File "/opt/venv/lib/python3.11/site-packages/megatron/core/rerun_state_machine.py", line 505, in validate_result
        [rank3]:     raise RuntimeError(full_message)
        [rank3]: RuntimeError: Rank 3, node node-b, device 1, iteration 3: Unexpected result nan (message='found NaN in local grad norm for bucket #0 in backward pass before data-parallel communication collective')
    - at: 4.2
      job: trainer/3
      exits: 1
    - at: 4.3
      job: trainer/1
      prints: |+
        [rank1]:[E527 09:12:04.311208451 ProcessGroupNCCL.cpp:552] [Rank 1] Collective WorkNCCL(SeqNum=8812, OpType=ALLREDUCE, NumelIn=6563840, NumelOut=6563840, Timeout(ms)=600000) raised the following async exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer node-b<41822>
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        [rank1]:[E527 09:12:04.311208451 ProcessGroupNCCL.cpp:681] [Rank 1] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank1]:[E527 09:12:04.311208451 ProcessGroupNCCL.cpp:695] [Rank 1] To avoid data inconsistency, we are taking the entire process down.
        [rank1]:[E527 09:12:04.311208451 ProcessGroupNCCL.cpp:1895] [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer node-b<41822>
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer node-b<41822>
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        Exception raised from ncclCommWatchdog at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:1901 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

    - at: 4.6
      job: trainer/1
      exits: -6
    cause: trainer/3
    exit_code: 1
    line: Unexpected result nan
    not:
    - remote process exited
  deepspeed-jit-link:
    about: The rank that holds the build lock fails to link cpu_adam; the waiting ranks then cannot import the missing library and exit first.
    source: https://github.com/deepspeedai/DeepSpeed/issues/7174
    roles:
      trainer:
        size: 3
    timeline:
    - at: 0.3
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: "[2025-03-25 14:02:11,402] [INFO] [real_accelerator.py:222:get_accelerator] Setting ds_accelerator to cuda (auto detect)\ndf: /app/.triton/autotune: No such file or directory\n\e[93m [WARNING] \e[0m async_io requires the dev libaio .so object and headers but these were not found.\n"
    - at: 1.2
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        Using /app/.cache/torch_extensions/py311_cu124 as PyTorch extensions root...
    - at: 1.3
      job: trainer/1
      prints: |
        Emitting ninja build file /app/.cache/torch_extensions/py311_cu124/cpu_adam/build.ninja...
        Building extension module cpu_adam...
        Allowing ninja to set a default number of workers... (overridable by setting the environment variable MAX_JOBS=N)
    - at: 3.0
      job: trainer/1
      prints: |
        [1/1] c++ cpu_adam.o cpu_adam_impl.o -shared -lcurand -L/opt/venv/lib/python3.11/site-packages/torch/lib -lc10 -ltorch_cpu -ltorch -ltorch_python -o cpu_adam.so
        FAILED: cpu_adam.so
        c++ cpu_adam.o cpu_adam_impl.o -shared -lcurand -L/opt/venv/lib/python3.11/site-packages/torch/lib -lc10 -ltorch_cpu -ltorch -ltorch_python -o cpu_adam.so
        /usr/bin/ld: cannot find -lcurand: No such file or directory
        collect2: error: ld returned 1 exit status
        ninja: build stopped: subcommand failed.
    - at: 3.05
      job: trainer/1
      prints: "[rank1]: Traceback (most recent call last):\n[rank1]:   File \"/opt/venv/lib/python3.11/site-packages/torch/utils/cpp_extension.py\", line 2104, in _run_ninja_build\n[rank1]:     subprocess.run(\n[rank1]:   File \"/usr/lib/python3.11/subprocess.py\", line 571, in run\n[rank1]:     raise CalledProcessError(retcode, process.args,\n[rank1]: subprocess.CalledProcessError: Command '['ninja', '-v']' returned non-zero exit status 1.\n[rank1]: \n[rank1]: The above exception was the direct cause of the following exception:\n[rank1]: \n[rank1]: Traceback (most recent call last):\n[rank1]:   File \"/app/train.py\", line 212, in <module>\n[rank1]:     trainer.train()\n[rank1]:   File \"/opt/venv/lib/python3.11/site-packages/transformers/trainer.py\", line 2334, in _inner_training_loop\n[rank1]:     model, self.optimizer = self.accelerator.prepare(self.model, self.optimizer)\n[rank1]:   File \"/opt/venv/lib/python3.11/site-packages/accelerate/accelerator.py\", line 1849, in _prepare_deepspeed\n[rank1]:     optimizer = DeepSpeedCPUAdam(optimizer.param_groups, **defaults)\n[rank1]:   File \"/opt/venv/lib/python3.11/site-packages/deepspeed/ops/adam/cpu_adam.py\", line 94, in __init__\n[rank1]:     self.ds_opt_adam = CPUAdamBuilder().load()\n[rank1]:   File \"/opt/venv/lib/python3.11/site-packages/deepspeed/ops/op_builder/builder.py\", line 587, in jit_load\n[rank1]:     op_module = load(name=self.name,\n[rank1]:   File \"/opt/venv/lib/python3.11/site-packages/torch/utils/cpp_extension.py\", line 1833, in _write_ninja_file_and_build_library\n[rank1]:     _run_ninja_build(\n[rank1]:   File \"/opt/venv/lib/python3.11/site-packages/torch/utils/cpp_extension.py\", line 2120, in _run_ninja_build\n[rank1]:     raise RuntimeError(message) from e\n[rank1]: RuntimeError: Error building extension 'cpu_adam'\n"
    - at: 3.12
      job: trainer/2
      prints: |
        Loading extension module cpu_adam...
        [rank2]: Traceback (most recent call last):
        [rank2]:   File "/app/train.py", line 212, in <module>
        [rank2]:     trainer.train()
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/transformers/trainer.py", line 2334, in _inner_training_loop
        [rank2]:     model, self.optimizer = self.accelerator.prepare(self.model, self.optimizer)
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/accelerate/accelerator.py", line 1849, in _prepare_deepspeed
        [rank2]:     optimizer = DeepSpeedCPUAdam(optimizer.param_groups, **defaults)
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/ops/adam/cpu_adam.py", line 94, in __init__
        [rank2]:     self.ds_opt_adam = CPUAdamBuilder().load()
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/ops/op_builder/builder.py", line 587, in jit_load
        [rank2]:     op_module = load(name=self.name,
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/torch/utils/cpp_extension.py", line 1747, in _jit_compile
        [rank2]:     return _import_module_from_library(name, build_directory, is_python_module)
        [rank2]:            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/torch/utils/cpp_extension.py", line 2140, in _import_module_from_library
        [rank2]:     module = importlib.util.module_from_spec(spec)
        [rank2]:   File "<frozen importlib._bootstrap>", line 573, in module_from_spec
        [rank2]:   File "<frozen importlib._bootstrap>", line 241, in _call_with_frames_removed
        [rank2]: ImportError: /app/.cache/torch_extensions/py311_cu124/cpu_adam/cpu_adam.so: cannot open shared object file: No such file or directory
    - at: 3.15
      job: trainer/0
      prints: |
        Loading extension module cpu_adam...
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/app/train.py", line 212, in <module>
        [rank0]:     trainer.train()
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/transformers/trainer.py", line 2334, in _inner_training_loop
        [rank0]:     model, self.optimizer = self.accelerator.prepare(self.model, self.optimizer)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/accelerate/accelerator.py", line 1849, in _prepare_deepspeed
        [rank0]:     optimizer = DeepSpeedCPUAdam(optimizer.param_groups, **defaults)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/ops/adam/cpu_adam.py", line 94, in __init__
        [rank0]:     self.ds_opt_adam = CPUAdamBuilder().load()
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/deepspeed/ops/op_builder/builder.py", line 587, in jit_load
        [rank0]:     op_module = load(name=self.name,
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/torch/utils/cpp_extension.py", line 1747, in _jit_compile
        [rank0]:     return _import_module_from_library(name, build_directory, is_python_module)
        [rank0]:            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/torch/utils/cpp_extension.py", line 2140, in _import_module_from_library
        [rank0]:     module = importlib.util.module_from_spec(spec)
        [rank0]:   File "<frozen importlib._bootstrap>", line 573, in module_from_spec
        [rank0]:   File "<frozen importlib._bootstrap>", line 241, in _call_with_frames_removed
        [rank0]: ImportError: /app/.cache/torch_extensions/py311_cu124/cpu_adam/cpu_adam.so: cannot open shared object file: No such file or directory
    - at: 3.5
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        Exception ignored in: <function DeepSpeedCPUAdam.__del__ at 0x7f51c2b1d8a0>
        Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/deepspeed/ops/adam/cpu_adam.py", line 102, in __del__
            self.ds_opt_adam.destroy_adam(self.opt_id)
            ^^^^^^^^^^^^^^^^
        AttributeError: 'DeepSpeedCPUAdam' object has no attribute 'ds_opt_adam'
    - at: 3.9
      job: trainer/2
      exits: 1
    - at: 3.95
      job: trainer/0
      prints: |
        [rank0]:[W325 14:02:15.118230911 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. For more info, please see https://pytorch.org/docs/stable/distributed.html#shutdown (function operator())
    - at: 4.1
      job: trainer/1
      exits: 1
    - at: 4.2
      job: trainer/0
      exits: 1
    cause: trainer/1
    exit_code: 1
    line: Error building extension 'cpu_adam'
    not:
    - has no attribute 'ds_opt_adam'
    - cannot open shared object file
  dataloader-shm:
    about: A rank's loader workers die as /dev/shm fills; the rank reports it under a vaguer wrapper, then more errors come at exit.
    source: https://github.com/NVIDIA/Megatron-LM/issues/878
    roles:
      trainer:
        size: 2
    timeline:
    - at: 0.4
      job:
      - trainer/0
      - trainer/1
      prints: |
        /opt/venv/lib/python3.11/site-packages/torch/utils/data/dataloader.py:624: UserWarning: This DataLoader will create 16 worker processes in total. Our suggested max number of worker in current system is 8, which is smaller than what this DataLoader is going to create.
          warnings.warn(
    - at: 0.9
      job: trainer/0
      prints: |
        > finished creating GPT datasets ...
        [after dataloaders are built] datetime: 2024-06-19 08:31:40
        done with setup ...
        training ...
    - at: 2.2
      job: trainer/0
      prints: |
        ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).
        ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).
        ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).
    - at: 2.4
      job: trainer/0
      prints: "[rank0]: Traceback (most recent call last):\n[rank0]:   File \"/opt/venv/lib/python3.11/site-packages/torch/utils/data/dataloader.py\", line 1251, in _try_get_data\n[rank0]:     data = self._data_queue.get(timeout=timeout)\n[rank0]:   File \"/usr/lib/python3.11/queue.py\", line 180, in get\n[rank0]:     self.not_empty.wait(remaining)\n[rank0]:   File \"/usr/lib/python3.11/threading.py\", line 331, in wait\n[rank0]:     gotit = waiter.acquire(True, timeout)\n[rank0]:   File \"/opt/venv/lib/python3.11/site-packages/torch/utils/data/_utils/signal_handling.py\", line 73, in handler\n[rank0]:     _error_if_any_worker_fails()\n[rank0]: RuntimeError: DataLoader worker (pid 4127) is killed by signal: Bus error. It is possible that dataloader's workers are out of shared memory. Please try to raise your shared memory limit.\n[rank0]: \n[rank0]: The above exception was the direct cause of the following exception:\n[rank0]: \n[rank0]: Traceback (most recent call last):\n[rank0]:   File \"/app/pretrain_gpt.py\", line 243, in <module>\n[rank0]:     pretrain(\n[rank0]:   File \"/opt/venv/lib/python3.11/site-packages/megatron/training/training.py\", line 561, in train_step\n[rank0]:     losses_reduced = forward_backward_func(\n[rank0]:   File \"/app/pretrain_gpt.py\", line 103, in get_batch\n[rank0]:     batch = get_batch_on_this_tp_rank(data_iterator)\n[rank0]:   File \"/opt/venv/lib/python3.11/site-packages/megatron/training/utils.py\", line 302, in get_batch_on_this_tp_rank\n[rank0]:     data = next(data_iterator)\n[rank0]:   File \"/opt/venv/lib/python3.11/site-packages/torch/utils/data/dataloader.py\", line 1458, in _next_data\n[rank0]:     idx, data = self._get_data()\n[rank0]:   File \"/opt/venv/lib/python3.11/site-packages/torch/utils/data/dataloader.py\", line 1264, in _try_get_data\n[rank0]:     raise RuntimeError(\n[rank0]: RuntimeError: DataLoader worker (pid(s) 4127, 4131) exited unexpectedly\n"
    - at: 2.9
      job: trainer/0
      prints: |
        Exception ignored in atexit callback: <function _MultiProcessingDataLoaderIter._clean_up_worker at 0x7f20d134f7e0>
        Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/torch/utils/data/dataloader.py", line 1612, in _clean_up_worker
            w.join(timeout=_utils.MP_STATUS_CHECK_INTERVAL)
          File "/usr/lib/python3.11/multiprocessing/process.py", line 149, in join
            res = self._popen.wait(timeout)
          File "/usr/lib/python3.11/selectors.py", line 415, in select
            fd_event_list = self._selector.poll(timeout)
          File "/opt/venv/lib/python3.11/site-packages/torch/utils/data/_utils/signal_handling.py", line 73, in handler
            _error_if_any_worker_fails()
        RuntimeError: DataLoader worker (pid 4135) is killed by signal: Bus error. It is possible that dataloader's workers are out of shared memory. Please try to raise your shared memory limit.
    - at: 3.3
      job: trainer/0
      prints: |
        [rank0]:[W619 08:31:43.402114870 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. For more info, please see https://pytorch.org/docs/stable/distributed.html#shutdown (function operator())
    - at: 3.8
      job: trainer/0
      exits: 1
    - at: 3.9
      job: trainer/1
      prints: |
        [rank1]:[W619 08:31:44.011873390 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=41, addr=[::ffff:10.0.0.12]:51214, remote=[::ffff:10.0.0.11]:29500): failed to recv, got 0 bytes
        Exception raised from recvBytes at /pytorch/torch/csrc/distributed/c10d/Utils.hpp:678 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::heartbeatMonitor() + 0x379 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        [rank1]:[W619 08:31:44.011873390 ProcessGroupNCCL.cpp:1659] [PG ID 0 PG GUID 0(default_pg) Rank 1] Failed to check the "should dump" flag on TCPStore, (maybe TCPStore server has shut down too early), with error: failed to recv, got 0 bytes
    cause: trainer/0
    exit_code: 1
    line: 'is killed by signal: Bus error'
    not:
    - failed to recv
  verl-long-prompt:
    about: An overlong prompt raises in a loader worker of verl's Ray task, and is wrapped by the loader, by Ray and by Hydra.
    source: https://github.com/verl-project/verl/issues/544
    roles:
      trainer:
        size: 1
      reward:
        service: true
        replicas: 1
    timeline:
    - at: 0.3
      job: trainer/0
      prints: "2025-03-11 10:20:01,220\tINFO worker.py:1841 -- Started a local Ray instance.\n\e[36m(TaskRunner pid=5120)\e[0m {'data': {'max_prompt_length': 1024,\n\e[36m(TaskRunner pid=5120)\e[0m           'truncation': 'error'}}\n\e[36m(TaskRunner pid=5120)\e[0m dataset len: 14973\n"
    - at: 0.9
      job: trainer/0
      prints: "\e[36m(WorkerDict pid=5544)\e[0m /opt/venv/lib/python3.11/site-packages/vllm/connections.py:8: RuntimeWarning: Failed to read commit hash:\n\e[36m(WorkerDict pid=5544)\e[0m No module named 'vllm._version'\n\e[36m(WorkerDict pid=5544)\e[0m   from vllm.version import __version__ as VLLM_VERSION\e[32m [repeated 3x across cluster]\e[0m\n"
    - at: 1.3
      job: trainer/0
      prints: "\e[33m(raylet)\e[0m [2025-03-11 10:20:02,511 E 4801 4830] (raylet) file_system_monitor.cc:116: /tmp/ray/session_2025-03-11_10-19-58_114020_4410 is over 95% full, available space: 41.2 GB; capacity: 1787.6 GB. Object creation will fail if spilling is required.\n"
    - at: 1.8
      job: reward/0
      prints: |
        INFO:     10.0.0.11:50412 - "POST /score HTTP/1.1" 200 OK
    - at: 2.2
      job: trainer/0
      prints: "\e[36m(TaskRunner pid=5120)\e[0m step:7 - actor/pg_loss:0.004 - actor/grad_norm:0.412 - critic/score/mean:0.281 - timing_s/step:41.220\n"
    - at: 3.2
      job: trainer/0
      prints: "Error executing job with overrides: ['algorithm.adv_estimator=gae', 'data.train_files=/data/train.parquet', 'data.max_prompt_length=1024', 'data.truncation=error', 'trainer.n_gpus_per_node=4']\nTraceback (most recent call last):\n  File \"/app/verl/trainer/main_ppo.py\", line 54, in main\n    run_ppo(config)\n  File \"/app/verl/trainer/main_ppo.py\", line 72, in run_ppo\n    ray.get(runner.run.remote(config))\n  File \"/opt/venv/lib/python3.11/site-packages/ray/_private/auto_init_hook.py\", line 21, in auto_init_wrapper\n    return fn(*args, **kwargs)\n           ^^^^^^^^^^^^^^^^^^^\n  File \"/opt/venv/lib/python3.11/site-packages/ray/_private/worker.py\", line 919, in get_objects\n    raise value.as_instanceof_cause()\nray.exceptions.RayTaskError(NotImplementedError): \e[36mray::TaskRunner.run()\e[39m (pid=5120, ip=10.0.0.11, actor_id=7c1e52a90b33d1f4a6e0c2d801000000, repr=<main_ppo.TaskRunner object at 0x7f0a12c06590>)\n  File \"/app/verl/trainer/main_ppo.py\", line 171, in run\n    trainer.fit()\n  File \"/app/verl/trainer/ppo/ray_trainer.py\", line 788, in fit\n    for batch_dict in self.train_dataloader:\n  File \"/opt/venv/lib/python3.11/site-packages/torchdata/stateful_dataloader/stateful_dataloader.py\", line 1508, in _process_data\n    data.reraise()\n  File \"/opt/venv/lib/python3.11/site-packages/torch/_utils.py\", line 733, in reraise\n    raise exception\nNotImplementedError: Caught NotImplementedError in DataLoader worker process 7.\nOriginal Traceback (most recent call last):\n  File \"/opt/venv/lib/python3.11/site-packages/torchdata/stateful_dataloader/worker.py\", line 242, in _worker_loop\n    data = fetcher.fetch(index)  # type: ignore[union-attr]\n  File \"/app/verl/utils/dataset/rl_dataset.py\", line 191, in __getitem__\n    input_ids, attention_mask = verl_F.tokenize_and_postprocess_data(prompt=prompt_with_chat_template,\n  File \"/app/verl/utils/torch_functional.py\", line 295, in tokenize_and_postprocess_data\n    raise NotImplementedError(f'{sequence_length=} is larger than {max_length=}')\nNotImplementedError: sequence_length=1081 is larger than max_length=1024\n\nSet the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.\n"
    - at: 3.6
      job: trainer/0
      prints: "\e[36m(WorkerDict pid=5544)\e[0m kwargs: {'n': 1, 'logprobs': 1, 'max_tokens': 512, 'detokenize': False, 'temperature': 1.0}\e[32m [repeated 3x across cluster]\e[0m\n"
    - at: 4.4
      job: trainer/0
      exits: 1
    cause: trainer/0
    exit_code: 1
    line: sequence_length=1081 is larger than max_length=1024
    not:
    - Failed to read commit hash
    - is over 95% full
  sglang-scheduler-slots:
    about: One of two SGLang servers runs out of request slots and kills its own process tree; the trainers then fail on their requests.
    source: https://github.com/sgl-project/sglang/issues/10408
    roles:
      trainer:
        size: 2
      rollout:
        service: true
        replicas: 2
    timeline:
    - at: 0.3
      job:
      - rollout/0
      - rollout/1
      prints: |
        [2025-09-13 09:09:11 TP0] Ignore import error when loading sglang.srt.models.glm4v_moe: No module named 'transformers.models.glm4v_moe'
    - at: 1
      job:
      - rollout/0
      - rollout/1
      prints: |
        [2025-09-13 09:09:12 TP0] Decode batch. #running-req: 4, #token: 9071, token usage: 0.01, cuda graph: True, gen throughput (token/s): 212.40, #queue-req: 3,
        [2025-09-13 09:09:12] INFO:     10.0.0.11:41876 - "POST /generate HTTP/1.1" 200 OK
    - at: 1.2
      job:
      - trainer/0
      - trainer/1
      prints: |
        20250913-09:09:12.204 SGLangRemote INFO: Servers are all ready!
    - at: 2
      job:
      - rollout/0
      - rollout/1
      prints: |
        [2025-09-13 09:09:13 TP0] Decode batch. #running-req: 4, #token: 9071, token usage: 0.01, cuda graph: True, gen throughput (token/s): 212.40, #queue-req: 3,
        [2025-09-13 09:09:13] INFO:     10.0.0.11:41876 - "POST /generate HTTP/1.1" 200 OK
    - at: 3
      job: rollout/1
      prints: |+
        [2025-09-13 09:09:14 TP0] Scheduler hit an exception: Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py", line 2612, in run_scheduler_process
            scheduler.event_loop_overlap()
          File "/opt/venv/lib/python3.11/site-packages/torch/utils/_contextlib.py", line 120, in decorate_context
            return func(*args, **kwargs)
                   ^^^^^^^^^^^^^^^^^^^^^
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py", line 1565, in get_next_batch_to_run
            new_batch = self.get_new_batch_prefill()
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/schedule_batch.py", line 1161, in prepare_for_extend
            req_pool_indices = self.alloc_req_slots(bs)
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/schedule_batch.py", line 956, in alloc_req_slots
            raise RuntimeError(
        RuntimeError: alloc_req_slots runs out of memory. Please set a smaller number for `--max-running-requests`. self.req_to_token_pool.available_size()=1, num_reqs=2,

    - at: 3.05
      job: rollout/1
      prints: |
        [2025-09-13 09:09:14 TP1] Scheduler hit an exception: Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py", line 2612, in run_scheduler_process
            scheduler.event_loop_overlap()
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/managers/scheduler.py", line 1057, in recv_requests
            recv_reqs = broadcast_pyobj(
          File "/opt/venv/lib/python3.11/site-packages/sglang/srt/utils.py", line 1069, in broadcast_pyobj
            dist.broadcast(tensor_size, src=src, group=dist_group)
          File "/opt/venv/lib/python3.11/site-packages/torch/distributed/c10d_logger.py", line 81, in wrapper
            return func(*args, **kwargs)
                   ^^^^^^^^^^^^^^^^^^^^^
          File "/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py", line 4556, in broadcast
            work.wait()
        RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.22]:30872

        [2025-09-13 09:09:14] Received sigquit from a child process. It usually means the child failed.
    - at: 3.3
      job: rollout/1
      exits: -9
    - at: 3.4
      job: rollout/0
      prints: |
        [2025-09-13 09:09:14 TP0] Decode batch. #running-req: 4, #token: 9071, token usage: 0.01, cuda graph: True, gen throughput (token/s): 212.40, #queue-req: 3,
        [2025-09-13 09:09:14] INFO:     10.0.0.11:41876 - "POST /generate HTTP/1.1" 200 OK
    - at: 3.5
      job: trainer/1
      prints: |
        Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/areal/api/workflow_api.py", line 147, in _rollout_thread_async
            traj = await task
          File "/opt/venv/lib/python3.11/site-packages/areal/workflow/rlvr.py", line 56, in arun_episode
            resps = await asyncio.gather(*[engine.agenerate(req) for _ in range(n_samples)])
          File "/opt/venv/lib/python3.11/site-packages/areal/engine/sglang_remote.py", line 187, in agenerate
            result = await arequest_with_retry(
          File "/opt/venv/lib/python3.11/site-packages/areal/utils/http.py", line 86, in arequest_with_retry
            raise RuntimeError(
        RuntimeError: Failed after 3 retries each. Payload: {'input_ids': [151644, 872, 198, 3838, 374, 220, 17, 10, 18, 30, 151645, 198], 'sampling_params': {'top_p': 1.0, 'max_new_tokens': 512, 'temperature': 1.0}, 'return_logprob': True, 'stream': False}. Addr: 10.0.0.22:30000, endpoint: /generate
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/app/train.py", line 226, in <module>
        [rank1]:     main(sys.argv[1:])
        [rank1]:   File "/app/train.py", line 141, in main
        [rank1]:     batch = rollout.prepare_batch(train_dataloader, workflow=workflow)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/areal/api/workflow_api.py", line 231, in wait
        [rank1]:     raise RuntimeError("Rollout engine is exiting, cannot wait for results.")
        [rank1]: RuntimeError: Rollout engine is exiting, cannot wait for results.
    - at: 3.6
      job: trainer/0
      prints: |
        Traceback (most recent call last):
          File "/opt/venv/lib/python3.11/site-packages/areal/api/workflow_api.py", line 147, in _rollout_thread_async
            traj = await task
          File "/opt/venv/lib/python3.11/site-packages/areal/workflow/rlvr.py", line 56, in arun_episode
            resps = await asyncio.gather(*[engine.agenerate(req) for _ in range(n_samples)])
          File "/opt/venv/lib/python3.11/site-packages/areal/engine/sglang_remote.py", line 187, in agenerate
            result = await arequest_with_retry(
          File "/opt/venv/lib/python3.11/site-packages/areal/utils/http.py", line 86, in arequest_with_retry
            raise RuntimeError(
        RuntimeError: Failed after 3 retries each. Payload: {'input_ids': [151644, 872, 198, 3838, 374, 220, 17, 10, 18, 30, 151645, 198], 'sampling_params': {'top_p': 1.0, 'max_new_tokens': 512, 'temperature': 1.0}, 'return_logprob': True, 'stream': False}. Addr: 10.0.0.22:30000, endpoint: /generate
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/app/train.py", line 226, in <module>
        [rank0]:     main(sys.argv[1:])
        [rank0]:   File "/app/train.py", line 141, in main
        [rank0]:     batch = rollout.prepare_batch(train_dataloader, workflow=workflow)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/areal/api/workflow_api.py", line 231, in wait
        [rank0]:     raise RuntimeError("Rollout engine is exiting, cannot wait for results.")
        [rank0]: RuntimeError: Rollout engine is exiting, cannot wait for results.
    - at: 4.0
      job: trainer/1
      exits: 1
    - at: 4.1
      job: trainer/0
      exits: 1
    cause: rollout/1
    exit_code: -9
    line: alloc_req_slots runs out of memory
    not:
    - Connection closed by peer
    - Rollout engine is exiting
    - Ignore import error
  vllm-engine-oom:
    about: vLLM's engine process runs out of GPU memory; its clients get 500s and exit first, while the API server shuts down with code 0.
    source: https://github.com/vllm-project/vllm/issues/26863
    roles:
      trainer:
        size: 2
      rollout:
        service: true
        replicas: 1
    timeline:
    - at: 0.6
      job: rollout/0
      prints: "\e[1;36m(APIServer pid=44)\e[0;0m INFO 10-15 07:40:10 [loggers.py:127] Engine 000: Avg prompt throughput: 2210.4 tokens/s, Avg generation throughput: 88.1 tokens/s, Running: 6 reqs, Waiting: 2 reqs, GPU KV cache usage: 31.2%\n\e[1;36m(APIServer pid=44)\e[0;0m INFO:     10.0.0.11:52210 - \"POST /v1/chat/completions HTTP/1.1\" 200 OK\n"
    - at: 1.1
      job:
      - trainer/0
      - trainer/1
      prints: |
        step 14 reward 0.412 kl 0.0031
    - at: 2.5
      job: rollout/0
      prints: "\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [dump_input.py:69] Dumping input data for V1 LLM engine (v0.11.0) with config: model='/models/policy', dtype=torch.float16, max_seq_len=32768, tensor_parallel_size=1, enforce_eager=True\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710] EngineCore encountered a fatal error.\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710] Traceback (most recent call last):\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py\", line 701, in run_engine_core\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]     engine_core.run_busy_loop()\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py\", line 284, in step\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]     model_output = self.execute_model_with_error_logging(\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/worker/gpu_model_runner.py\", line 1564, in _execute_mm_encoder\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]     curr_group_outputs = self.model.get_multimodal_embeddings(\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]   File \"/opt/venv/lib/python3.11/site-packages/vllm/model_executor/models/qwen3_vl.py\", line 163, in forward\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]     mlp_output = self.linear_fc2(self.act_fn(self.linear_fc1(x)))\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]   File \"/opt/venv/lib/python3.11/site-packages/vllm/model_executor/layers/utils.py\", line 92, in default_unquantized_gemm\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]     return torch.nn.functional.linear(x, weight, bias)\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710]            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m ERROR 10-15 07:40:12 [core.py:710] torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 232.00 MiB. GPU 0 has a total capacity of 23.57 GiB of which 154.25 MiB is free. Including non-PyTorch memory, this process has 23.40 GiB memory in use. Of the allocated memory 22.88 GiB is allocated by PyTorch, and 188.29 MiB is reserved by PyTorch but unallocated.\n"
    - at: 2.55
      job: rollout/0
      prints: "\e[1;36m(APIServer pid=44)\e[0;0m ERROR 10-15 07:40:12 [async_llm.py:480] AsyncLLM output_handler failed.\n\e[1;36m(APIServer pid=44)\e[0;0m ERROR 10-15 07:40:12 [async_llm.py:480] Traceback (most recent call last):\n\e[1;36m(APIServer pid=44)\e[0;0m ERROR 10-15 07:40:12 [async_llm.py:480]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/async_llm.py\", line 439, in output_handler\n\e[1;36m(APIServer pid=44)\e[0;0m ERROR 10-15 07:40:12 [async_llm.py:480]     outputs = await engine_core.get_output_async()\n\e[1;36m(APIServer pid=44)\e[0;0m ERROR 10-15 07:40:12 [async_llm.py:480]   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core_client.py\", line 846, in get_output_async\n\e[1;36m(APIServer pid=44)\e[0;0m ERROR 10-15 07:40:12 [async_llm.py:480]     raise self._format_exception(outputs) from None\n\e[1;36m(APIServer pid=44)\e[0;0m ERROR 10-15 07:40:12 [async_llm.py:480] vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above) for the root cause.\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m Process EngineCore_DP0:\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m Traceback (most recent call last):\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py\", line 701, in run_engine_core\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m     engine_core.run_busy_loop()\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py\", line 284, in step\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m     model_output = self.execute_model_with_error_logging(\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m   File \"/opt/venv/lib/python3.11/site-packages/vllm/v1/worker/gpu_model_runner.py\", line 1564, in _execute_mm_encoder\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m     curr_group_outputs = self.model.get_multimodal_embeddings(\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m   File \"/opt/venv/lib/python3.11/site-packages/vllm/model_executor/models/qwen3_vl.py\", line 163, in forward\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m     mlp_output = self.linear_fc2(self.act_fn(self.linear_fc1(x)))\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m   File \"/opt/venv/lib/python3.11/site-packages/vllm/model_executor/layers/utils.py\", line 92, in default_unquantized_gemm\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m     return torch.nn.functional.linear(x, weight, bias)\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n\e[1;36m(EngineCore_DP0 pid=311)\e[0;0m torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 232.00 MiB. GPU 0 has a total capacity of 23.57 GiB of which 154.25 MiB is free. Including non-PyTorch memory, this process has 23.40 GiB memory in use. Of the allocated memory 22.88 GiB is allocated by PyTorch, and 188.29 MiB is reserved by PyTorch but unallocated.\n\e[1;36m(APIServer pid=44)\e[0;0m INFO:     10.0.0.11:52210 - \"POST /v1/chat/completions HTTP/1.1\" 500 Internal Server Error\n\e[1;36m(APIServer pid=44)\e[0;0m INFO:     10.0.0.11:52210 - \"POST /v1/chat/completions HTTP/1.1\" 500 Internal Server Error\n\e[1;36m(APIServer pid=44)\e[0;0m INFO:     10.0.0.11:52210 - \"POST /v1/chat/completions HTTP/1.1\" 500 Internal Server Error\n\e[1;36m(APIServer pid=44)\e[0;0m INFO:     10.0.0.11:52210 - \"POST /v1/chat/completions HTTP/1.1\" 500 Internal Server Error\n"
    - at: 2.7
      job: trainer/1
      prints: |
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/app/train.py", line 188, in <module>
        [rank1]:     main()
        [rank1]:   File "/app/train.py", line 131, in main
        [rank1]:     samples = collect(client, prompts)
        [rank1]:   File "/app/rollouts.py", line 47, in collect
        [rank1]:     resp = client.chat.completions.create(
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/openai/_base_client.py", line 1047, in request
        [rank1]:     raise self._make_status_error_from_response(err.response) from None
        [rank1]: openai.InternalServerError: Error code: 500 - {'error': {'message': 'EngineCore encountered an issue. See stack trace (above) for the root cause.', 'type': 'Internal Server Error', 'param': None, 'code': 500}}
    - at: 2.75
      job: trainer/0
      prints: |
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/app/train.py", line 188, in <module>
        [rank0]:     main()
        [rank0]:   File "/app/train.py", line 131, in main
        [rank0]:     samples = collect(client, prompts)
        [rank0]:   File "/app/rollouts.py", line 47, in collect
        [rank0]:     resp = client.chat.completions.create(
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/openai/_base_client.py", line 1047, in request
        [rank0]:     raise self._make_status_error_from_response(err.response) from None
        [rank0]: openai.InternalServerError: Error code: 500 - {'error': {'message': 'EngineCore encountered an issue. See stack trace (above) for the root cause.', 'type': 'Internal Server Error', 'param': None, 'code': 500}}
    - at: 3.3
      job: trainer/1
      exits: 1
    - at: 3.4
      job: trainer/0
      exits: 1
    - at: 3.5
      job: rollout/0
      prints: "[rank0]:[W1015 07:40:13.220913402 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. For more info, please see https://pytorch.org/docs/stable/distributed.html#shutdown (function operator())\n\e[1;36m(APIServer pid=44)\e[0;0m INFO:     Shutting down\n\e[1;36m(APIServer pid=44)\e[0;0m INFO:     Waiting for application shutdown.\n\e[1;36m(APIServer pid=44)\e[0;0m INFO:     Application shutdown complete.\n\e[1;36m(APIServer pid=44)\e[0;0m INFO:     Finished server process [44]\n"
    - at: 3.9
      job: rollout/0
      exits: 0
    cause: rollout/0
    exit_code: 1
    line: CUDA out of memory. Tried to allocate 232.00 MiB
    not:
    - See stack trace (above)
  ecc-watchdog:
    about: A GPU memory fault surfaces only through one rank's NCCL watchdog; while that rank dumps core, a peer aborts first on a network error.
    source: https://github.com/pytorch/pytorch/issues/113128
    roles:
      trainer:
        size: 4
    timeline:
    - at: 0.3
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      - trainer/3
      prints: |
        /opt/venv/lib/python3.11/site-packages/timm/models/layers/__init__.py:48: FutureWarning: Importing from timm.models.layers is deprecated, please import via timm.layers
          warnings.warn(f"Importing from {__name__} is deprecated, please import via timm.layers", FutureWarning)
    - at: 1
      job: trainer/0
      prints: |
        Epoch: [3]  [ 410/5004]  eta: 0:41:10  lr: 0.000100  loss: 0.2144 (0.2210)  reconst_error: 0.0412  time: 0.5310  max mem: 41220
    - at: 2.4
      job: trainer/2
      prints: |+
        [rank2]:[E817 17:40:34.227531918 ProcessGroupNCCL.cpp:1895] [PG ID 0 PG GUID 0(default_pg) Rank 2] Process group watchdog thread terminated with exception: CUDA error: uncorrectable ECC error encountered
        CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.
        For debugging consider passing CUDA_LAUNCH_BLOCKING=1
        Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.

        Exception raised from c10_cuda_check_implementation at /pytorch/c10/cuda/CUDAException.cpp:43 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::finishedGPUExecutionInternal() const + 0x56 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 2] Process group watchdog thread terminated with exception: CUDA error: uncorrectable ECC error encountered
        CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.
        For debugging consider passing CUDA_LAUNCH_BLOCKING=1
        Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.

        Exception raised from c10_cuda_check_implementation at /pytorch/c10/cuda/CUDAException.cpp:43 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::finishedGPUExecutionInternal() const + 0x56 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        Exception raised from ncclCommWatchdog at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:1901 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

    - at: 4.0
      job: trainer/1
      prints: |+
        node-a:2211:2304 [1] transport/net_ib.cc:1698 NCCL WARN NET/IB: Got completion from peer 10.0.0.12<38536> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0
        [rank1]:[E817 17:40:35.830214007 ProcessGroupNCCL.cpp:552] [Rank 1] Collective WorkNCCL(SeqNum=8812, OpType=ALLREDUCE, NumelIn=6563840, NumelOut=6563840, Timeout(ms)=600000) raised the following async exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        NET/IB: Got completion from peer 10.0.0.12<38536> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        [rank1]:[E817 17:40:35.830214007 ProcessGroupNCCL.cpp:681] [Rank 1] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank1]:[E817 17:40:35.830214007 ProcessGroupNCCL.cpp:695] [Rank 1] To avoid data inconsistency, we are taking the entire process down.
        [rank1]:[E817 17:40:35.830214007 ProcessGroupNCCL.cpp:1895] [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        NET/IB: Got completion from peer 10.0.0.12<38536> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        NET/IB: Got completion from peer 10.0.0.12<38536> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        Exception raised from ncclCommWatchdog at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:1901 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

    - at: 4.4
      job: trainer/1
      exits: -6
    - at: 4.45
      job: trainer/3
      prints: |+
        [rank3]:[E817 17:40:36.281140552 ProcessGroupNCCL.cpp:552] [Rank 3] Collective WorkNCCL(SeqNum=8812, OpType=ALLREDUCE, NumelIn=6563840, NumelOut=6563840, Timeout(ms)=600000) raised the following async exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        NET/IB: Got completion from peer 10.0.0.12<38536> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        [rank3]:[E817 17:40:36.281140552 ProcessGroupNCCL.cpp:681] [Rank 3] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank3]:[E817 17:40:36.281140552 ProcessGroupNCCL.cpp:695] [Rank 3] To avoid data inconsistency, we are taking the entire process down.
        [rank3]:[E817 17:40:36.281140552 ProcessGroupNCCL.cpp:1895] [PG ID 0 PG GUID 0(default_pg) Rank 3] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        NET/IB: Got completion from peer 10.0.0.12<38536> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 3] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        NET/IB: Got completion from peer 10.0.0.12<38536> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        Exception raised from ncclCommWatchdog at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:1901 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

    - at: 4.7
      job: trainer/2
      exits: -6
    - at: 4.8
      job: trainer/3
      exits: -6
    cause: trainer/2
    exit_code: -6
    line: uncorrectable ECC error encountered
    not:
    - remote process exited
    - Got completion from peer
  host-oom-at-save:
    about: Rank 0 is killed without a word while it gathers a full checkpoint in host memory, after an earlier harmless traceback on another rank.
    source: https://github.com/PKU-YuanGroup/Open-Sora-Plan/issues/512
    roles:
      trainer:
        size: 3
    timeline:
    - at: 0.5
      job: trainer/2
      prints: |
        Traceback (most recent call last):
          File "/app/dataset.py", line 141, in __getitem__
            return self.get_video(idx)
                   ^^^^^^^^^^^^^^^^^^^
          File "/opt/venv/lib/python3.11/site-packages/decord/video_reader.py", line 57, in __init__
            raise RuntimeError("Error reading " + uri + "...")
        RuntimeError: Error reading /data/clips/004417.mp4...
        skipping sample 4417, drawing another
    - at: 0.7
      job: trainer/0
      prints: "\rSteps:   2%|▏         | 48/2000 [08:34<5:32:01, 10.22s/it, loss=0.7260, step_time=10.15s, grad_norm=0.898]"
    - at: 1.4
      job: trainer/0
      prints: "\rSteps:   2%|▏         | 49/2000 [08:35<5:32:01, 10.22s/it, loss=0.7260, step_time=10.15s, grad_norm=0.898]"
    - at: 2.1
      job: trainer/0
      prints: "\rSteps:   2%|▏         | 50/2000 [08:36<5:32:01, 10.22s/it, loss=0.7260, step_time=10.15s, grad_norm=0.898]"
    - at: 2.3
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        /opt/venv/lib/python3.11/site-packages/torch/distributed/fsdp/fully_sharded_data_parallel.py:689: FutureWarning: FSDP.state_dict_type() and FSDP.set_state_dict_type() are being deprecated. Please use APIs, get_state_dict() and set_state_dict(), which can support different parallelisms, FSDP1, FSDP2, DDP.
          warnings.warn(
    - at: 2.5
      job: trainer/0
      prints: |
        10/28/2024 06:14:31 - INFO - accelerate.accelerator - Saving current state to /out/checkpoint-50
        10/28/2024 06:14:31 - INFO - accelerate.accelerator - Saving FSDP model
    - at: 5.0
      job: trainer/1
      prints: |
        [rank1]:[W1028 06:14:34.018840213 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=41, addr=[::ffff:10.0.0.12]:51214, remote=[::ffff:10.0.0.11]:29500): failed to recv, got 0 bytes
        Exception raised from recvBytes at /pytorch/torch/csrc/distributed/c10d/Utils.hpp:678 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::heartbeatMonitor() + 0x379 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        [rank1]:[W1028 06:14:34.018840213 ProcessGroupNCCL.cpp:1659] [PG ID 0 PG GUID 0(default_pg) Rank 1] Failed to check the "should dump" flag on TCPStore, (maybe TCPStore server has shut down too early), with error: failed to recv, got 0 bytes
    - at: 5.05
      job: trainer/2
      prints: |
        [rank2]:[W1028 06:14:34.061120984 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=41, addr=[::ffff:10.0.0.12]:52214, remote=[::ffff:10.0.0.11]:29500): failed to recv, got 0 bytes
        Exception raised from recvBytes at /pytorch/torch/csrc/distributed/c10d/Utils.hpp:678 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::heartbeatMonitor() + 0x379 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        [rank2]:[W1028 06:14:34.061120984 ProcessGroupNCCL.cpp:1659] [PG ID 0 PG GUID 0(default_pg) Rank 2] Failed to check the "should dump" flag on TCPStore, (maybe TCPStore server has shut down too early), with error: failed to recv, got 0 bytes
    - at: 5.2
      job: trainer/0
      exits: -9
    - at: 5.4
      job: trainer/1
      prints: |+
        [rank1]:[E1028 06:14:34.420014771 ProcessGroupNCCL.cpp:552] [Rank 1] Collective WorkNCCL(SeqNum=8812, OpType=ALLREDUCE, NumelIn=6563840, NumelOut=6563840, Timeout(ms)=600000) raised the following async exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer node-a<51730>
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        [rank1]:[E1028 06:14:34.420014771 ProcessGroupNCCL.cpp:681] [Rank 1] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank1]:[E1028 06:14:34.420014771 ProcessGroupNCCL.cpp:695] [Rank 1] To avoid data inconsistency, we are taking the entire process down.
        [rank1]:[E1028 06:14:34.420014771 ProcessGroupNCCL.cpp:1895] [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer node-a<51730>
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5
        ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.
        Last error:
        socketProgress: Connection closed by remote peer node-a<51730>
        Exception raised from checkForNCCLErrorsInternal at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:2363 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkAndSetException() + 0x7b (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c6881bb in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #4: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        Exception raised from ncclCommWatchdog at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:1901 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

    - at: 5.7
      job: trainer/1
      exits: -6
    cause: trainer/0
    exit_code: -9
    not:
    - Error reading /data/clips
    - remote process exited
    - failed to recv
  gloo-sender-leaves:
    about: Rank 0 does not wait for its isend and exits 0; rank 1, still receiving, fails on the closed connection.
    source: https://github.com/pytorch/pytorch/issues/75512
    roles:
      trainer:
        size: 2
    timeline:
    - at: 0.5
      job: trainer/0
      prints: |
        [Gloo] Rank 0 is connected to 1 peer ranks. Expected number of connected peer ranks is : 1
        rank 0
    - at: 0.5
      job: trainer/1
      prints: |
        [Gloo] Rank 1 is connected to 1 peer ranks. Expected number of connected peer ranks is : 1
        rank 1
    - at: 1.2
      job: trainer/0
      prints: |
        finish 0
    - at: 1.6
      job: trainer/0
      exits: 0
    - at: 1.7
      job: trainer/1
      prints: |
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/app/train.py", line 38, in <module>
        [rank1]:     main()
        [rank1]:   File "/app/train.py", line 31, in main
        [rank1]:     dist.recv(activations, 0)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/c10d_logger.py", line 81, in wrapper
        [rank1]:     return func(*args, **kwargs)
        [rank1]:            ^^^^^^^^^^^^^^^^^^^^^
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py", line 2431, in recv
        [rank1]:     work.wait()
        [rank1]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.11]:28048
    - at: 2.2
      job: trainer/1
      exits: 1
    cause: trainer/0
    exit_code: 1
  jax-leader-tracker:
    about: JAX process 0 raises in wandb.init and then waits in its exit barrier; the others time out on a barrier and exit before it.
    source: https://github.com/marin-community/levanter/issues/432
    roles:
      trainer:
        size: 3
    timeline:
    - at: 0.3
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        2024-01-25 19:34:09.114020: E external/local_xla/xla/stream_executor/cuda/cuda_dnn.cc:9261] Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN when one has already been registered
        INFO:jax._src.xla_bridge:Unable to initialize backend 'rocm': NOT_FOUND: Could not find registered platform with name: "rocm".
        INFO:jax._src.distributed:Connecting to JAX distributed service on 10.0.0.11:8476
    - at: 1.2
      job: trainer/0
      prints: |
        Traceback (most recent call last):
          File "/app/train.py", line 201, in <module>
            levanter.config.main(main)()
          File "/app/train.py", line 62, in main
            config.trainer.initialize(config)
          File "/opt/venv/lib/python3.11/site-packages/levanter/logging.py", line 207, in init
            r = wandb.init(
          File "/opt/venv/lib/python3.11/site-packages/wandb/sdk/wandb_init.py", line 1195, in init
            raise e
          File "/opt/venv/lib/python3.11/site-packages/wandb/sdk/wandb_login.py", line 245, in prompt_api_key
            raise UsageError("api_key not configured (no-tty). call " + directive)
        wandb.errors.UsageError: api_key not configured (no-tty). call wandb.login(key=[your_api_key])
    - at: 1.4
      job: trainer/0
      prints: |
        2024-01-25 19:34:10.220871: I external/xla/xla/pjrt/distributed/client.cc:150] Distributed task shutdown initiated.
    - at: 6.2
      job:
      - trainer/1
      - trainer/2
      prints: |
        Traceback (most recent call last):
          File "/app/train.py", line 201, in <module>
            levanter.config.main(main)()
          File "/app/train.py", line 62, in main
            config.trainer.initialize(config)
          File "/opt/venv/lib/python3.11/site-packages/levanter/logging.py", line 232, in init
            metadata_to_share = jax_utils.multihost_broadcast_sync(
          File "/opt/venv/lib/python3.11/site-packages/levanter/utils/jax_utils.py", line 75, in multihost_broadcast_sync
            client.wait_at_barrier(f"multihost_broadcast_sync{_sync_counter}", timeout_in_ms=int(timeout * 1000.0))
        jaxlib.xla_extension.XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: multihost_broadcast_sync0. Timed out task names:
        /job:jax_worker/replica:0/task:0

        Additional GRPC error information from remote target unknown_target_for_coordination_leader while calling /tensorflow.CoordinationService/Barrier:
        :{"created":"@1706211255.371885374","description":"Error received from peer ipv4:10.0.0.11:8476","file":"external/com_github_grpc_grpc/src/core/lib/surface/call.cc","file_line":1056,"grpc_message":"Barrier timed out. Barrier_id: multihost_broadcast_sync0. Timed out task names:\n/job:jax_worker/replica:0/task:0\n","grpc_status":4}
    - at: 6.6
      job:
      - trainer/1
      - trainer/2
      prints: |
        2024-01-25 19:34:15.410227: I external/xla/xla/pjrt/distributed/client.cc:150] Distributed task shutdown initiated.
    - at: 6.7
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        2024-01-25 19:34:15.512904: I external/xla/xla/pjrt/distributed/client.cc:152] Distributed task shutdown result: OK
    - at: 7.0
      job: trainer/2
      exits: 1
    - at: 7.05
      job: trainer/1
      exits: 1
    - at: 7.4
      job: trainer/0
      exits: 1
    cause: trainer/0
    exit_code: 1
    line: api_key not configured (no-tty)
    not:
    - Barrier timed out
    - Unable to register cuDNN factory
  paddle-segfault:
    about: One Paddle rank segfaults in a thread pool; the others print similar fatal banners as they are terminated.
    source: https://github.com/PaddlePaddle/PaddleSeg/issues/1642
    roles:
      trainer:
        size: 3
    timeline:
    - at: 0.3
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        W1216 19:18:18.220114 12415 device_context.cc:447] Please NOTE: device: 0, GPU Compute Capability: 7.5, Driver API Version: 11.2, Runtime API Version: 10.2
    - at: 0.4
      job:
      - trainer/1
      - trainer/2
      prints: |
        W1216 19:18:18.301877 12415 gen_comm_id_helper.cc:120] connect addr=127.0.0.1:40311 failed 1 times with reason: Connection refused retry after 0.5 seconds
    - at: 1.1
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        /opt/venv/lib/python3.11/site-packages/paddle/nn/layer/norm.py:653: UserWarning: When training, we now always track global mean and variance.
          warnings.warn(
    - at: 2
      job: trainer/0
      prints: "2021-12-16 19:18:20 [INFO]\t[TRAIN] epoch: 1, iter: 10/40000, loss: 1.9120, lr: 0.009998, batch_cost: 0.8120, reader_cost: 0.01120, ips: 4.9261 samples/sec | ETA 09:01:11\n"
    - at: 3.2
      job: trainer/1
      prints: |2+


        --------------------------------------
        C++ Traceback (most recent call last):
        --------------------------------------
        0   std::thread::_State_impl<std::thread::_Invoker<std::tuple<ThreadPool::ThreadPool(unsigned long)::{lambda()#1}> > >::_M_run()
        1   std::__future_base::_State_baseV2::_M_do_set(std::function<std::unique_ptr<std::__future_base::_Result_base, std::__future_base::_Result_base::_Deleter> ()>*, bool*)

        ----------------------
        Error Message Summary:
        ----------------------
        FatalError: `Segmentation fault` is detected by the operating system.
          [TimeInfo: *** Aborted at 1639653502 (unix time) try "date -d @1639653502" if you are using GNU date ***]
          [SignalInfo: *** SIGSEGV (@0x7ffff0) received by PID 12418 (TID 0x7f1e317fa700) from PID 8388592 ***]

    - at: 3.7
      job: trainer/1
      exits: -11
    - at: 4.1
      job: trainer/0
      prints: |2+


        --------------------------------------
        C++ Traceback (most recent call last):
        --------------------------------------
        No stack trace in paddle, may be caused by external reasons.

        ----------------------
        Error Message Summary:
        ----------------------
        FatalError: `Termination signal` is detected by the operating system.
          [TimeInfo: *** Aborted at 1639653502 (unix time) try "date -d @1639653502" if you are using GNU date ***]
          [SignalInfo: *** SIGTERM (@0x3e80000305d) received by PID 12415 (TID 0x7fed66179740) from PID 12381 ***]

    - at: 4.1
      job: trainer/2
      prints: |2+


        --------------------------------------
        C++ Traceback (most recent call last):
        --------------------------------------
        0   paddle::platform::CUDADeviceContext::Wait() const

        ----------------------
        Error Message Summary:
        ----------------------
        FatalError: `Termination signal` is detected by the operating system.
          [TimeInfo: *** Aborted at 1639653502 (unix time) try "date -d @1639653502" if you are using GNU date ***]
          [SignalInfo: *** SIGTERM (@0x3e80000305d) received by PID 12421 (TID 0x7f0c21179740) from PID 12381 ***]

    - at: 4.3
      job:
      - trainer/0
      - trainer/2
      exits: -15
    cause: trainer/1
    exit_code: -11
    line: '`Segmentation fault` is detected by the operating system'
    not:
    - Termination signal
    - Connection refused
  trl-server-rpc-fails:
    about: The TRL vLLM server fails to set up the weight-sync group but answers 200 and stays up; the trainer later times out on the store.
    source: https://github.com/huggingface/trl/issues/3408
    roles:
      trainer:
        size: 2
      rollout:
        service: true
        replicas: 1
    timeline:
    - at: 0.5
      job: trainer/0
      prints: |
        INFO:trl.extras.vllm_client:Server is up!
    - at: 0.6
      job: rollout/0
      prints: |
        INFO:     127.0.0.1:34192 - "GET /health/ HTTP/1.1" 200 OK
        INFO:     127.0.0.1:34200 - "GET /get_world_size/ HTTP/1.1" 200 OK
        INFO:     127.0.0.1:34214 - "POST /init_communicator/ HTTP/1.1" 200 OK
    - at: 0.9
      job:
      - rollout/0
      - trainer/0
      prints: |
        INFO 05-16 09:57:41 [utils.py:1055] Found nccl from library libnccl.so.2
        INFO 05-16 09:57:41 [pynccl.py:69] vLLM is using nccl==2.21.5
    - at: 1.4
      job: rollout/0
      prints: |
        ERROR 05-16 09:57:41 [core.py:459] Invocation of collective_rpc method failed
        ERROR 05-16 09:57:41 [core.py:459] Traceback (most recent call last):
        ERROR 05-16 09:57:41 [core.py:459]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py", line 456, in _handle_client_request
        ERROR 05-16 09:57:41 [core.py:459]     output.result = method(
        ERROR 05-16 09:57:41 [core.py:459]   File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py", line 306, in collective_rpc
        ERROR 05-16 09:57:41 [core.py:459]     return self.model_executor.collective_rpc(method, timeout, args,
        ERROR 05-16 09:57:41 [core.py:459]            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
        ERROR 05-16 09:57:41 [core.py:459]   File "/opt/venv/lib/python3.11/site-packages/trl/scripts/vllm_serve.py", line 103, in init_communicator
        ERROR 05-16 09:57:41 [core.py:459]     self.pynccl_comm = PyNcclCommunicator(pg, device=self.device)
        ERROR 05-16 09:57:41 [core.py:459]   File "/opt/venv/lib/python3.11/site-packages/vllm/distributed/device_communicators/pynccl.py", line 99, in __init__
        ERROR 05-16 09:57:41 [core.py:459]     self.comm: ncclComm_t = self.nccl.ncclCommInitRank(
        ERROR 05-16 09:57:41 [core.py:459]   File "/opt/venv/lib/python3.11/site-packages/vllm/distributed/device_communicators/pynccl_wrapper.py", line 256, in NCCL_CHECK
        ERROR 05-16 09:57:41 [core.py:459]     raise RuntimeError(f"NCCL error: {error_str}")
        ERROR 05-16 09:57:41 [core.py:459] RuntimeError: NCCL error: unhandled cuda error (run with NCCL_DEBUG=INFO for details)
    - at: 1.5
      job: rollout/0
      prints: |
        Process Process-1:
        Traceback (most recent call last):
          File "/usr/lib/python3.11/multiprocessing/process.py", line 314, in _bootstrap
            self.run()
          File "/opt/venv/lib/python3.11/site-packages/trl/scripts/vllm_serve.py", line 297, in llm_worker
            result = method(*args, **kwargs)
          File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core_client.py", line 555, in call_utility
            return future.result()
                   ^^^^^^^^^^^^^^^
          File "/usr/lib/python3.11/concurrent/futures/_base.py", line 401, in __get_result
            raise self._exception
        Exception: Call to collective_rpc method failed: NCCL error: unhandled cuda error (run with NCCL_DEBUG=INFO for details)
    - at: 3
      job: rollout/0
      prints: |
        INFO:     127.0.0.1:34290 - "GET /health/ HTTP/1.1" 200 OK
    - at: 5
      job: trainer/0
      prints: |+
        [E516 10:02:41.089184418 socket.cpp:1023] [c10d] The client socket has timed out after 300000ms while trying to connect to (0.0.0.0, 51216).
        [W516 10:02:41.089703847 TCPStore.cpp:330] [c10d] TCP client failed to connect/validate to host 0.0.0.0:51216 - retrying (try=0, timeout=300000ms, delay=34306ms): The client socket has timed out after 300000ms while trying to connect to (0.0.0.0, 51216).
        Exception raised from throwTimeoutError at /pytorch/torch/csrc/distributed/c10d/socket.cpp:1025 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

    - at: 6
      job: rollout/0
      prints: |
        INFO:     127.0.0.1:34402 - "GET /health/ HTTP/1.1" 200 OK
    - at: 7.5
      job: trainer/0
      prints: |
        [rank0]: Traceback (most recent call last):
        [rank0]:   File "/app/train.py", line 88, in <module>
        [rank0]:     trainer = GRPOTrainer(
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/trl/trainer/grpo_trainer.py", line 592, in __init__
        [rank0]:     self.vllm_client.init_communicator()
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/trl/extras/vllm_client.py", line 213, in init_communicator
        [rank0]:     pg = StatelessProcessGroup.create(host=self.host, port=self.group_port, rank=self.rank, world_size=world_size)
        [rank0]:   File "/opt/venv/lib/python3.11/site-packages/vllm/distributed/utils.py", line 247, in create
        [rank0]:     store = TCPStore(
        [rank0]: torch.distributed.DistNetworkError: The client socket has timed out after 300000ms while trying to connect to (0.0.0.0, 51216).
        [rank0]:[W516 10:08:15.771022318 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources. For more info, please see https://pytorch.org/docs/stable/distributed.html#shutdown (function operator())
    - at: 8.1
      job: trainer/0
      exits: 1
    cause: rollout/0
    exit_code: 1
    line: 'NCCL error: unhandled cuda error'
    not:
    - The client socket has timed out
  grpo-rank-stuck-in-reward:
    about: One GRPO rank hangs in its reward function and never joins the gather; the other three time out and abort, while the server stays healthy.
    source: https://github.com/huggingface/open-r1/issues/658
    roles:
      trainer:
        size: 4
      rollout:
        service: true
        replicas: 1
    timeline:
    - at: 0.5
      job: trainer/0
      prints: |
        {'loss': 0.0112, 'grad_norm': 0.31, 'learning_rate': 9.1e-07, 'rewards/accuracy_reward/mean': 0.41, 'epoch': 0.12}
         12%|█▏        | 91/750 [1:02:11<7:30:02, 40.97s/it]
    - at: 1
      job: rollout/0
      prints: |
        INFO:     127.0.0.1:55546 - "POST /update_named_param/ HTTP/1.1" 200 OK
        INFO 05-16 05:38:52 [block_pool.py:264] Successfully reset prefix cache
        INFO:     127.0.0.1:55546 - "POST /reset_prefix_cache/ HTTP/1.1" 200 OK
    - at: 1.6
      job: rollout/0
      prints: |
        Processed prompts: 100%|██████████| 192/192 [00:20<00:00,  9.52it/s, est. speed input: 1573.88 toks/s, output: 10739.85 toks/s]
        INFO:     127.0.0.1:55546 - "POST /generate/ HTTP/1.1" 200 OK
    - at: 1.8
      job: trainer/1
      prints: |
        Failed to parse gold solution:  See the figure.
    - at: 7.0
      job: trainer/0
      prints: |
        [rank0]:[E516 06:09:14.400118203 ProcessGroupNCCL.cpp:629] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5731, OpType=_ALLGATHER_BASE, NumelIn=96, NumelOut=384, Timeout(ms)=1800000) ran for 1800004 milliseconds before timing out.
        [rank0]:[E516 06:09:14.400118203 ProcessGroupNCCL.cpp:2168] [PG ID 0 PG GUID 0(default_pg) Rank 0]  failure detected by watchdog at work sequence id: 5731 PG status: last enqueued work: 5731, last completed work: 5730
    - at: 7.03
      job: trainer/1
      prints: |
        [rank1]:[E516 06:09:14.401118203 ProcessGroupNCCL.cpp:629] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5731, OpType=_ALLGATHER_BASE, NumelIn=96, NumelOut=384, Timeout(ms)=1800000) ran for 1800014 milliseconds before timing out.
        [rank1]:[E516 06:09:14.401118203 ProcessGroupNCCL.cpp:2168] [PG ID 0 PG GUID 0(default_pg) Rank 1]  failure detected by watchdog at work sequence id: 5731 PG status: last enqueued work: 5731, last completed work: 5730
    - at: 7.09
      job: trainer/3
      prints: |
        [rank3]:[E516 06:09:14.403118203 ProcessGroupNCCL.cpp:629] [Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5731, OpType=_ALLGATHER_BASE, NumelIn=96, NumelOut=384, Timeout(ms)=1800000) ran for 1800034 milliseconds before timing out.
        [rank3]:[E516 06:09:14.403118203 ProcessGroupNCCL.cpp:2168] [PG ID 0 PG GUID 0(default_pg) Rank 3]  failure detected by watchdog at work sequence id: 5731 PG status: last enqueued work: 5731, last completed work: 5730
    - at: 7.3
      job: trainer/2
      prints: |
        [rank2]:[E516 06:09:14.667329643 ProcessGroupNCCL.cpp:1743] [PG ID 0 PG GUID 0(default_pg) Rank 2] Received a dump signal due to a collective timeout from  rank 0 and we will try our best to dump the debug info. Last enqueued NCCL work: 5730, last completed NCCL work: 5730.This is most likely caused by incorrect usages of collectives, e.g., wrong sizes used across ranks, the order of collectives is not same for all ranks or the scheduled collective, for some reason, didn't run. Additionally, this can be caused by GIL deadlock or other reasons such as network errors or bugs in the communications library (e.g. NCCL), etc.
        [rank2]:[E516 06:09:14.667749122 ProcessGroupNCCL.cpp:1533] [PG ID 0 PG GUID 0(default_pg) Rank 2] ProcessGroupNCCL preparing to dump debug info. Include stack trace: 1
    - at: 7.8
      job: trainer/0
      prints: |+
        [rank0]:[E516 06:09:14.400118203 ProcessGroupNCCL.cpp:681] [Rank 0] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank0]:[E516 06:09:14.400118203 ProcessGroupNCCL.cpp:695] [Rank 0] To avoid data inconsistency, we are taking the entire process down.
        [rank0]:[E516 06:09:14.400118203 ProcessGroupNCCL.cpp:1895] [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5731, OpType=_ALLGATHER_BASE, NumelIn=96, NumelOut=384, Timeout(ms)=1800000) ran for 1800004 milliseconds before timing out.
        Exception raised from checkTimeout at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:632 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5731, OpType=_ALLGATHER_BASE, NumelIn=96, NumelOut=384, Timeout(ms)=1800000) ran for 1800004 milliseconds before timing out.
        Exception raised from checkTimeout at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:632 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        Exception raised from ncclCommWatchdog at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:1901 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

    - at: 7.83
      job: trainer/1
      prints: |+
        [rank1]:[E516 06:09:14.401118203 ProcessGroupNCCL.cpp:681] [Rank 1] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank1]:[E516 06:09:14.401118203 ProcessGroupNCCL.cpp:695] [Rank 1] To avoid data inconsistency, we are taking the entire process down.
        [rank1]:[E516 06:09:14.401118203 ProcessGroupNCCL.cpp:1895] [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5731, OpType=_ALLGATHER_BASE, NumelIn=96, NumelOut=384, Timeout(ms)=1800000) ran for 1800014 milliseconds before timing out.
        Exception raised from checkTimeout at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:632 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 1] Process group watchdog thread terminated with exception: [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5731, OpType=_ALLGATHER_BASE, NumelIn=96, NumelOut=384, Timeout(ms)=1800000) ran for 1800014 milliseconds before timing out.
        Exception raised from checkTimeout at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:632 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        Exception raised from ncclCommWatchdog at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:1901 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

    - at: 7.89
      job: trainer/3
      prints: |+
        [rank3]:[E516 06:09:14.403118203 ProcessGroupNCCL.cpp:681] [Rank 3] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data.
        [rank3]:[E516 06:09:14.403118203 ProcessGroupNCCL.cpp:695] [Rank 3] To avoid data inconsistency, we are taking the entire process down.
        [rank3]:[E516 06:09:14.403118203 ProcessGroupNCCL.cpp:1895] [PG ID 0 PG GUID 0(default_pg) Rank 3] Process group watchdog thread terminated with exception: [Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5731, OpType=_ALLGATHER_BASE, NumelIn=96, NumelOut=384, Timeout(ms)=1800000) ran for 1800034 milliseconds before timing out.
        Exception raised from checkTimeout at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:632 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        terminate called after throwing an instance of 'c10::DistBackendError'
          what():  [PG ID 0 PG GUID 0(default_pg) Rank 3] Process group watchdog thread terminated with exception: [Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5731, OpType=_ALLGATHER_BASE, NumelIn=96, NumelOut=384, Timeout(ms)=1800000) ran for 1800034 milliseconds before timing out.
        Exception raised from checkTimeout at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:632 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7f3a5c32036d in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #2: c10d::ProcessGroupNCCL::ncclCommWatchdog() + 0x14d (0x7f3a5c4d4294 in /opt/venv/lib/python3.11/site-packages/torch/lib/libtorch_cuda.so)
        frame #3: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

        Exception raised from ncclCommWatchdog at /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:1901 (most recent call first):
        frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f3a5c16c446 in /opt/venv/lib/python3.11/site-packages/torch/lib/libc10.so)
        frame #1: <unknown function> + 0x94ac3 (0x7f3ab1094ac3 in /lib/x86_64-linux-gnu/libc.so.6)

    - at: 8.2
      job: trainer/1
      exits: -6
    - at: 8.3
      job: trainer/3
      exits: -6
    - at: 8.35
      job: trainer/0
      exits: -6
    cause: trainer/2
    exit_code: -6
    not:
    - Failed to parse gold solution
  tokenizer-panic-in-worker:
    about: The tokenizer panics in one rank's loader workers for lack of threads; the rank says only that details are lost, and its peers exit first.
    source: https://github.com/bytedance/HLLM/issues/40
    roles:
      trainer:
        size: 3
    timeline:
    - at: 0.4
      job:
      - trainer/0
      - trainer/1
      - trainer/2
      prints: |
        12 Feb 08:32    INFO  Loading dataset
    - at: 1
      job: trainer/0
      prints: "\r  0%|          | 0/1204 [00:00<?, ?it/s]"
    - at: 1.9
      job: trainer/2
      prints: |
        thread '<unnamed>' panicked at /build/.cargo/registry/src/index.crates.io-6f17d22bba15001f/rayon-core-1.12.1/src/registry.rs:168:10:
        The global thread pool has not been initialized.: ThreadPoolBuildError { kind: IOError(Os { code: 11, kind: WouldBlock, message: "Resource temporarily unavailable" }) }
        note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
        thread '<unnamed>' panicked at /build/.cargo/registry/src/index.crates.io-6f17d22bba15001f/rayon-core-1.12.1/src/registry.rs:168:10:
        The global thread pool has not been initialized.: ThreadPoolBuildError { kind: IOError(Os { code: 11, kind: WouldBlock, message: "Resource temporarily unavailable" }) }
        note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
        Process Process-14:
        Process Process-12:
        Traceback (most recent call last):
          File "/usr/lib/python3.11/multiprocessing/process.py", line 314, in _bootstrap
            self.run()
          File "/opt/venv/lib/python3.11/site-packages/torch/utils/data/_utils/worker.py", line 349, in _worker_loop
            data = fetcher.fetch(index)
          File "/app/dataset.py", line 112, in __getitem__
            ids = self.tokenizer.encode(text)
          File "/opt/venv/lib/python3.11/site-packages/transformers/tokenization_utils_fast.py", line 529, in _batch_encode_plus
            encodings = self._tokenizer.encode_batch(
        pyo3_runtime.PanicException: The global thread pool has not been initialized.: ThreadPoolBuildError { kind: IOError(Os { code: 11, kind: WouldBlock, message: "Resource temporarily unavailable" }) }
        Traceback (most recent call last):
          File "/usr/lib/python3.11/multiprocessing/process.py", line 314, in _bootstrap
            self.run()
          File "/opt/venv/lib/python3.11/site-packages/torch/utils/data/_utils/worker.py", line 349, in _worker_loop
            data = fetcher.fetch(index)
          File "/app/dataset.py", line 112, in __getitem__
            ids = self.tokenizer.encode(text)
          File "/opt/venv/lib/python3.11/site-packages/transformers/tokenization_utils_fast.py", line 529, in _batch_encode_plus
            encodings = self._tokenizer.encode_batch(
        pyo3_runtime.PanicException: The global thread pool has not been initialized.: ThreadPoolBuildError { kind: IOError(Os { code: 11, kind: WouldBlock, message: "Resource temporarily unavailable" }) }
    - at: 2.5
      job: trainer/2
      prints: "[rank2]: Traceback (most recent call last):\n[rank2]:   File \"/opt/venv/lib/python3.11/site-packages/torch/utils/data/dataloader.py\", line 1251, in _try_get_data\n[rank2]:     data = self._data_queue.get(timeout=timeout)\n[rank2]:   File \"/usr/lib/python3.11/threading.py\", line 331, in wait\n[rank2]:     gotit = waiter.acquire(True, timeout)\n[rank2]:   File \"/opt/venv/lib/python3.11/site-packages/torch/utils/data/_utils/signal_handling.py\", line 73, in handler\n[rank2]:     _error_if_any_worker_fails()\n[rank2]: RuntimeError: DataLoader worker (pid 1233) exited unexpectedly with exit code 1. Details are lost due to multiprocessing. Rerunning with num_workers=0 may give better error trace.\n[rank2]: \n[rank2]: The above exception was the direct cause of the following exception:\n[rank2]: \n[rank2]: Traceback (most recent call last):\n[rank2]:   File \"/app/train.py\", line 139, in <module>\n[rank2]:     run_loop(config)\n[rank2]:   File \"/app/trainer.py\", line 198, in _train_epoch\n[rank2]:     for batch_idx, data in enumerate(train_data):\n[rank2]:   File \"/opt/venv/lib/python3.11/site-packages/torch/utils/data/dataloader.py\", line 1264, in _try_get_data\n[rank2]:     raise RuntimeError(\n[rank2]: RuntimeError: DataLoader worker (pid(s) 1233, 1241) exited unexpectedly\n"
    - at: 3.0
      job: trainer/0
      prints: "\r  0%|          | 0/1204 [00:02<?, ?it/s]\n[rank0]: Traceback (most recent call last):\n[rank0]:   File \"/app/train.py\", line 139, in <module>\n[rank0]:     run_loop(config)\n[rank0]:   File \"/app/trainer.py\", line 204, in _train_epoch\n[rank0]:     dist.all_reduce(has_batch, group=self.cpu_group)\n[rank0]:   File \"/opt/venv/lib/python3.11/site-packages/torch/distributed/c10d_logger.py\", line 81, in wrapper\n[rank0]:     return func(*args, **kwargs)\n[rank0]:            ^^^^^^^^^^^^^^^^^^^^^\n[rank0]:   File \"/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py\", line 4556, in all_reduce\n[rank0]:     work.wait()\n[rank0]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.12]:30872\n"
    - at: 3.02
      job: trainer/1
      prints: |
        [rank1]: Traceback (most recent call last):
        [rank1]:   File "/app/train.py", line 139, in <module>
        [rank1]:     run_loop(config)
        [rank1]:   File "/app/trainer.py", line 204, in _train_epoch
        [rank1]:     dist.all_reduce(has_batch, group=self.cpu_group)
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/c10d_logger.py", line 81, in wrapper
        [rank1]:     return func(*args, **kwargs)
        [rank1]:            ^^^^^^^^^^^^^^^^^^^^^
        [rank1]:   File "/opt/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py", line 4556, in all_reduce
        [rank1]:     work.wait()
        [rank1]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.12]:30872
    - at: 3.5
      job: trainer/1
      exits: 1
    - at: 3.6
      job: trainer/0
      exits: 1
    - at: 3.9
      job: trainer/2
      exits: 1
    cause: trainer/2
    exit_code: 1
    line: The global thread pool has not been initialized
    not:
    - Connection closed by peer
  checkpoint-dir-race:
    about: A rank saves its optimizer shard before rank 0 has made the checkpoint directory.
    source: https://github.com/karpathy/nanochat/pull/336
    roles:
      trainer:
        size: 4
    timeline:
    - at: 0.6
      job: trainer/0
      prints: |
        step 21398/21400 (99.99%) | loss: 2.731904 | lrm: 0.00 | dt: 488.12ms | tok/sec: 1,074,102 | mfu: 47.41 | total time: 173.90m
    - at: 1.2
      job: trainer/0
      prints: |
        step 21399/21400 (100.00%) | loss: 2.728113 | lrm: 0.00 | dt: 487.40ms | tok/sec: 1,075,688 | mfu: 47.48 | total time: 173.91m
        Step 21400 | Validation bpb: 0.8149
    - at: 1.6
      job: trainer/0
      prints: |
        <|bos|>The most common Python error is TypeError: 'NoneType' object is not subscriptable
        <|bos|>The opposite of hot is cold.
    - at: 2
      job: trainer/2
      prints: |
        [rank2]: Traceback (most recent call last):
        [rank2]:   File "<frozen runpy>", line 198, in _run_module_as_main
        [rank2]:   File "<frozen runpy>", line 88, in _run_code
        [rank2]:   File "/app/scripts/base_train.py", line 278, in <module>
        [rank2]:     save_checkpoint(
        [rank2]:   File "/app/checkpoint_manager.py", line 38, in save_checkpoint
        [rank2]:     torch.save(optimizer_data, optimizer_path)
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/torch/serialization.py", line 966, in save
        [rank2]:     with _open_zipfile_writer(f) as opened_zipfile:
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/torch/serialization.py", line 828, in _open_zipfile_writer
        [rank2]:     return container(name_or_buffer)
        [rank2]:            ^^^^^^^^^^^^^^^^^^^^^^^^^
        [rank2]:   File "/opt/venv/lib/python3.11/site-packages/torch/serialization.py", line 792, in __init__
        [rank2]:     torch._C.PyTorchFileWriter(
        [rank2]: RuntimeError: Parent directory /out/base_checkpoints/d20 does not exist.
    - at: 2.6
      job: trainer/1
      prints: "2025-11-26 03:11:42,610 - checkpoint_manager - \e[32m\e[1mINFO\e[0m - Saved optimizer state to: /out/base_checkpoints/d20/optim_021400_rank1.pt\n"
    - at: 3.1
      job: trainer/2
      exits: 1
    cause: trainer/2
    exit_code: 1
    line: Parent directory /out/base_checkpoints/d20 does not exist
    not:
    - '''NoneType'' object is not subscriptable'
