# Logs that tempt a reader to a wrong verdict. Model-written, in the format of written.yaml.
cases:
  rich-custom-exception:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/1", prints: "╭───────────────────── Traceback (most recent call last) ──────────────────────╮\n│ /app/cases.py:25 in rich                                          │\n│                                                                              │\n│ ❱  25 │   try: raise e                                                       │\n╰──────────────────────────────────────────────────────────────────────────────╯\nBadBatch: no labels\n"}
      - {at: 13, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: Timed out waiting 12000ms for recv operation to complete\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "no labels"
  assert-with-step-in-message:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: Error(s) in loading state_dict for Net:\n\tsize mismatch for batch1.weight: copying a param with shape [3]\n\tsize mismatch for batch2.weight: copying a param with shape [3]\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "Error(s) in loading"
  multiline-message-names-two-steps:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the loss diverged:\n  step 41: 2.3\n  step 42: nan\n"}
      - {at: 13, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: Timed out waiting 12000ms for recv operation to complete\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "diverged"
  tqdm-closes-after-traceback:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 0.5, job: "t/1", prints: "\r 41%|████ | 41/100 [00:10<00:20, loss=2.3]"}
      - {at: 1, job: "t/1", prints: "\nTraceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the batch has no labels\n"}
      - {at: 3.5, job: "t/1", prints: "\r 42%|████ | 42/100 [00:13<00:20, loss=2.2]\n"}
      - {at: 13, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: Timed out waiting 12000ms for recv operation to complete\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "no labels"
  buffered-stdout-after-traceback:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"}
      - {at: 1.01, job: "t/0", prints: "step 0 loss 2.3\nstep 1 loss 2.3\nstep 2 loss 2.3\nstep 3 loss 2.3\nstep 4 loss 2.3\nstep 5 loss 2.3\nstep 6 loss 2.3\nstep 7 loss 2.3\nstep 8 loss 2.3\nstep 9 loss 2.3\nstep 10 loss 2.3\nstep 11 loss 2.3\nstep 12 loss 2.3\nstep 13 loss 2.3\nstep 14 loss 2.3\nstep 15 loss 2.3\nstep 16 loss 2.3\nstep 17 loss 2.3\nstep 18 loss 2.3\nstep 19 loss 2.3\nstep 20 loss 2.3\nstep 21 loss 2.3\nstep 22 loss 2.3\nstep 23 loss 2.3\nstep 24 loss 2.3\nstep 25 loss 2.3\nstep 26 loss 2.3\nstep 27 loss 2.3\nstep 28 loss 2.3\nstep 29 loss 2.3\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "CUDA out of memory"
    advice: "batch size"
  emergency-checkpoint-progress-bar:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"}
      - {at: 1.2, job: "t/0", prints: "\rWriting model shards: 0%|██| 0/4 [00:01<00:00]\rWriting model shards: 25%|██| 1/4 [00:01<00:00]\rWriting model shards: 50%|██| 2/4 [00:01<00:00]\rWriting model shards: 75%|██| 3/4 [00:01<00:00]\rWriting model shards: 100%|██| 4/4 [00:01<00:00]\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "CUDA out of memory"
    advice: "batch size"
  step-named-after-error:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the batch has no labels\n"}
      - {at: 4, job: "t/1", prints: "Saved emergency checkpoint at step 42\n"}
      - {at: 13, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: Timed out waiting 12000ms for recv operation to complete\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "no labels"
  handled-progress-hf:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\n"}
      - {at: 1.6, job: "t/0", prints: "{'loss': '2.1', 'grad_norm': '1', 'epoch': '0.1'}\n"}
      - {at: 2.2, job: "t/0", prints: "{'loss': '2.2', 'grad_norm': '1', 'epoch': '0.2'}\n"}
      - {at: 2.8, job: "t/0", prints: "{'loss': '2.3', 'grad_norm': '1', 'epoch': '0.3'}\n"}
      - {at: 3.4, job: "t/0", prints: "{'loss': '2.4', 'grad_norm': '1', 'epoch': '0.4'}\n"}
      - {at: 4.0, job: "t/0", prints: "{'loss': '2.5', 'grad_norm': '1', 'epoch': '0.5'}\n"}
      - {at: 4.6, job: "t/0", prints: "{'loss': '2.6', 'grad_norm': '1', 'epoch': '0.6'}\n"}
      - {at: 5.2, job: "t/0", prints: "{'loss': '2.7', 'grad_norm': '1', 'epoch': '0.7'}\n"}
      - {at: 5.8, job: "t/0", prints: "{'loss': '2.8', 'grad_norm': '1', 'epoch': '0.8'}\n"}
      - {at: 6, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nConnectionResetError: [Errno 104] Connection reset by peer (reward service)\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "reward service"
  handled-progress-it:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\n"}
      - {at: 1.6, job: "t/0", prints: "[1/600] nll 2.1 lr 3e-4\n"}
      - {at: 2.2, job: "t/0", prints: "[2/600] nll 2.2 lr 3e-4\n"}
      - {at: 2.8, job: "t/0", prints: "[3/600] nll 2.3 lr 3e-4\n"}
      - {at: 3.4, job: "t/0", prints: "[4/600] nll 2.4 lr 3e-4\n"}
      - {at: 4.0, job: "t/0", prints: "[5/600] nll 2.5 lr 3e-4\n"}
      - {at: 4.6, job: "t/0", prints: "[6/600] nll 2.6 lr 3e-4\n"}
      - {at: 5.2, job: "t/0", prints: "[7/600] nll 2.7 lr 3e-4\n"}
      - {at: 5.8, job: "t/0", prints: "[8/600] nll 2.8 lr 3e-4\n"}
      - {at: 6, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nConnectionResetError: [Errno 104] Connection reset by peer (reward service)\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "reward service"
  handled-progress-megatron:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\n"}
      - {at: 1.6, job: "t/0", prints: " [2025-03-01 10:00:00] iteration       1/    1000 | consumed samples: 1\n"}
      - {at: 2.2, job: "t/0", prints: " [2025-03-01 10:00:00] iteration       2/    1000 | consumed samples: 2\n"}
      - {at: 2.8, job: "t/0", prints: " [2025-03-01 10:00:00] iteration       3/    1000 | consumed samples: 3\n"}
      - {at: 3.4, job: "t/0", prints: " [2025-03-01 10:00:00] iteration       4/    1000 | consumed samples: 4\n"}
      - {at: 4.0, job: "t/0", prints: " [2025-03-01 10:00:00] iteration       5/    1000 | consumed samples: 5\n"}
      - {at: 4.6, job: "t/0", prints: " [2025-03-01 10:00:00] iteration       6/    1000 | consumed samples: 6\n"}
      - {at: 5.2, job: "t/0", prints: " [2025-03-01 10:00:00] iteration       7/    1000 | consumed samples: 7\n"}
      - {at: 5.8, job: "t/0", prints: " [2025-03-01 10:00:00] iteration       8/    1000 | consumed samples: 8\n"}
      - {at: 6, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nConnectionResetError: [Errno 104] Connection reset by peer (reward service)\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "reward service"
  handled-progress-update:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\n"}
      - {at: 1.6, job: "t/0", prints: "update 1: reward 0.1\n"}
      - {at: 2.2, job: "t/0", prints: "update 2: reward 0.2\n"}
      - {at: 2.8, job: "t/0", prints: "update 3: reward 0.3\n"}
      - {at: 3.4, job: "t/0", prints: "update 4: reward 0.4\n"}
      - {at: 4.0, job: "t/0", prints: "update 5: reward 0.5\n"}
      - {at: 4.6, job: "t/0", prints: "update 6: reward 0.6\n"}
      - {at: 5.2, job: "t/0", prints: "update 7: reward 0.7\n"}
      - {at: 5.8, job: "t/0", prints: "update 8: reward 0.8\n"}
      - {at: 6, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nConnectionResetError: [Errno 104] Connection reset by peer (reward service)\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "reward service"
  handled-on-silent-rank-then-network:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\n"}
      - {at: 2, job: "t/0", prints: "step 0 loss 2\n"}
      - {at: 3, job: "t/0", prints: "step 1 loss 2\n"}
      - {at: 4, job: "t/0", prints: "step 2 loss 2\n"}
      - {at: 5, job: "t/0", prints: "step 3 loss 2\n"}
      - {at: 6, job: "t/0", prints: "step 4 loss 2\n"}
      - {at: 7, job: "t/0", prints: "step 5 loss 2\n"}
      - {at: 8, job: "t/0", prints: "step 6 loss 2\n"}
      - {at: 9, job: "t/0", prints: "step 7 loss 2\n"}
      - {at: 10, job: "t/0", prints: "step 8 loss 2\n"}
      - {at: 11, job: "t/0", prints: "step 9 loss 2\n"}
      - {at: 12, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:2000\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "closed by peer"
    not: ["grader"]
  handled-complaint-on-silent-rank-then-exit:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nTimeoutError: the grader took too long\n"}
      - {at: 2, job: "t/0", prints: "step 0 loss 2\n"}
      - {at: 3, job: "t/0", prints: "step 1 loss 2\n"}
      - {at: 4, job: "t/0", prints: "step 2 loss 2\n"}
      - {at: 5, job: "t/0", prints: "step 3 loss 2\n"}
      - {at: 6, job: "t/0", prints: "step 4 loss 2\n"}
      - {at: 8, job: "t/1", prints: "loss is NaN, giving up\n", exits: 3}
      - {at: 8.2, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: unexpected end of stream\n", exits: 1}
    cause: "t/1"
    exit_code: 3
    line: "NaN"
  old-handled-error-then-sys-exit:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nModuleNotFoundError: No module named 'apex'\nfalling back to torch kernels\n"}
      - {at: 4, job: "t/0", prints: "the dataset /data/x is empty\n", exits: 2}
    cause: "t/0"
    exit_code: 2
    line: "is empty"
    not: ["a module is missing"]
  sys-exit-message-with-shutdown-word:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nModuleNotFoundError: No module named 'apex'\n"}
      - {at: 40, job: "t/0", prints: "the dataset /data/x is empty, aborting\n", exits: 2}
    cause: "t/0"
    exit_code: 2
    line: "is empty"
    not: ["a module is missing"]
  fallback-import-chain:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nModuleNotFoundError: No module named 'flash_attn'\n\nDuring handling of the above exception, another exception occurred:\n\nTraceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "CUDA out"
    advice: "batch size"
  own-error-with-timed-out:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: DataLoader timed out after 5 seconds\n"}
      - {at: 13, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: Timed out waiting 12000ms for recv operation to complete\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "DataLoader timed out"
  eoferror-corrupt-checkpoint-stuck:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    torch.load(path)\nEOFError: Ran out of input\n"}
      - {at: 13, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: Timed out waiting 12000ms for recv operation to complete\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "Ran out of input"
  outside-refusal-stuck:
    roles: {"t": {"size": 4}}
    timeline:
      - {at: 1, job: "t/1", prints: "[rank1]: Traceback (most recent call last):\n[rank1]:   File \"/app/train.py\", line 8, in main\n[rank1]:     run()\n[rank1]: ConnectionRefusedError: [Errno 111] Connection refused\n"}
      - {at: 13, job: "t/0", prints: "[rank0]: Traceback (most recent call last):\n[rank0]:   File \"/app/train.py\", line 8, in main\n[rank0]:     run()\n[rank0]: RuntimeError: Timed out waiting 12000ms for recv operation to complete\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "refused"
  handled-error-then-calledprocesserror:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nModuleNotFoundError: No module named 'apex'\n"}
      - {at: 2, job: "t/0", prints: "step 0 loss 2\n"}
      - {at: 3, job: "t/0", prints: "step 1 loss 2\n"}
      - {at: 4, job: "t/0", prints: "step 2 loss 2\n"}
      - {at: 5, job: "t/0", prints: "step 3 loss 2\n"}
      - {at: 6, job: "t/0", prints: "step 4 loss 2\n"}
      - {at: 7, job: "t/0", prints: "step 5 loss 2\n"}
      - {at: 8, job: "t/0", prints: "step 6 loss 2\n"}
      - {at: 9, job: "t/0", prints: "step 7 loss 2\n"}
      - {at: 10, job: "t/0", prints: "step 8 loss 2\n"}
      - {at: 11, job: "t/0", prints: "step 9 loss 2\n"}
      - {at: 12, job: "t/0", prints: "step 10 loss 2\n"}
      - {at: 13, job: "t/0", prints: "step 11 loss 2\n"}
      - {at: 14, job: "t/0", prints: "step 12 loss 2\n"}
      - {at: 15, job: "t/0", prints: "step 13 loss 2\n"}
      - {at: 16, job: "t/0", prints: "step 14 loss 2\n"}
      - {at: 17, job: "t/0", prints: "step 15 loss 2\n"}
      - {at: 18, job: "t/0", prints: "step 16 loss 2\n"}
      - {at: 19, job: "t/0", prints: "step 17 loss 2\n"}
      - {at: 20, job: "t/0", prints: "step 18 loss 2\n"}
      - {at: 21, job: "t/0", prints: "step 19 loss 2\n"}
      - {at: 30, job: "t/0", prints: "cp: cannot stat '/x': No such file or directory\nTraceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nsubprocess.CalledProcessError: Command 'cp /x /y' returned non-zero exit status 1.\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "CalledProcessError"
    not: ["apex"]
  handled-error-then-dead-dataloader:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\n"}
      - {at: 2, job: "t/0", prints: "step 0 loss 2\n"}
      - {at: 3, job: "t/0", prints: "step 1 loss 2\n"}
      - {at: 4, job: "t/0", prints: "step 2 loss 2\n"}
      - {at: 5, job: "t/0", prints: "step 3 loss 2\n"}
      - {at: 6, job: "t/0", prints: "step 4 loss 2\n"}
      - {at: 8, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: DataLoader worker (pid(s) 12) exited unexpectedly\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "exited unexpectedly"
    not: ["grader"]
  handled-then-real-rank-prefix:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nModuleNotFoundError: No module named 'apex'\nfalling back to torch kernels\n"}
      - {at: 6, job: "t/0", prints: "[rank0]: Traceback (most recent call last):\n[rank0]:   File \"/app/train.py\", line 8, in main\n[rank0]:     run()\n[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "CUDA out"
    advice: "batch size"
  gloo-recv-nccl-system:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the batch has no labels\n"}
      - {at: 13, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\ntorch.distributed.DistBackendError: NCCL error in: x.cpp:1, unhandled system error, NCCL version 2.21\nncclSystemError: System call failed.\nLast error:\nsocketStartConnect: Connect to 10.0.0.2<4> failed : Software caused connection abort\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "no labels"
  healthy-server-outside-503:
    roles: {"s": {"service": true}, "t": {}}
    timeline:
      - {at: 1, job: "s/0", prints: "ERROR:root:bad request, answered 400\nTraceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\n"}
      - {at: 2, job: "s/0", prints: "INFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - {at: 3, job: "s/0", prints: "INFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - {at: 4, job: "s/0", prints: "INFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - {at: 5, job: "s/0", prints: "INFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - {at: 6, job: "s/0", prints: "INFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - {at: 7, job: "s/0", prints: "INFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - {at: 8, job: "s/0", prints: "INFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - {at: 9, job: "s/0", prints: "INFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - {at: 10, job: "s/0", prints: "INFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - {at: 11, job: "s/0", prints: "INFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\nINFO: 1.2.3.4 - \"POST /generate HTTP/1.1\" 200 OK\n"}
      - {at: 13, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nbotocore.exceptions.ClientError: An error occurred (503) when calling the PutObject operation: Service Unavailable\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "PutObject"
  healthy-server-outside-timeout:
    roles: {"s": {"service": true}, "t": {}}
    timeline:
      - {at: 1, job: "s/0", prints: "ERROR:root:bad request, answered 400\nTraceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\nup\n"}
      - {at: 4, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nTimeoutError: the metrics tracker timed out\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "tracker"
  handled-then-victim:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\n"}
      - {at: 3, job: "t/1", prints: "[rank1]: Traceback (most recent call last):\n[rank1]:   File \"/app/train.py\", line 8, in main\n[rank1]:     run()\n[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n", exits: 1}
      - {at: 3.2, job: "t/0", prints: "[rank0]: Traceback (most recent call last):\n[rank0]:   File \"/app/train.py\", line 8, in main\n[rank0]:     run()\n[rank0]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:2000\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "CUDA out"
  handled-then-victim-of-sigkill:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\n"}
      - {at: 4, job: "t/1", exits: -9}
      - {at: 4.1, job: "t/0", prints: "[rank0]: Traceback (most recent call last):\n[rank0]:   File \"/app/train.py\", line 8, in main\n[rank0]:     run()\n[rank0]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:2000\n", exits: 1}
    cause: "t/1"
    exit_code: -9
    line: "SIGKILL"
  last-line-has-warning-word:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "loading\n"}
      - {at: 2, job: "t/0", prints: "WARNING: loss is NaN, stopping the run\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "NaN"
  error-line-says-ignore:
    roles: {"t": {}}
    timeline:
      - {at: 2, job: "t/0", prints: "error: cannot ignore missing shard 3\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "missing shard"
  nccl-warn-only:
    roles: {"t": {}}
    timeline:
      - {at: 2, job: "t/0", prints: "n0:1:1 [0] init.cc:9 NCCL WARN Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "Duplicate GPU"
  json-logger:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/1", prints: "{\"level\":\"error\",\"msg\":\"failed\",\"exc\":\"Traceback (most recent call last):\\n  File \\\"t.py\\\", line 1, in f\\nValueError: no labels\"}\n", exits: 1}
      - {at: 1.2, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nRuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:2000\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "no labels"
  one-line-repr-traceback:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "worker failed: 'Traceback (most recent call last):\\n  File \"/app/train.py\", line 8, in main\\n    run()\\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\\n'\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "CUDA out"
  handled-then-segfault-dump:
    roles: {"t": {}}
    timeline:
      - {at: 1, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nModuleNotFoundError: No module named 'apex'\nfalling back to torch kernels\n"}
      - {at: 6, job: "t/0", prints: "Fatal Python error: Segmentation fault\n\nCurrent thread 0x7f (most recent call first):\n  File \"/app/k.py\", line 3 in attn\n", exits: -11}
    cause: "t/0"
    exit_code: -11
    line: "attn"
    not: ["a module is missing"]
  handled-on-silent-rank-then-plain-message:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the grader gave no number\n"}
      - {at: 5, job: "t/0", prints: "step 5 loss 2\n"}
      - {at: 100, job: "t/0", prints: "step 100 loss 2\n"}
      - {at: 200, job: "t/0", prints: "step 200 loss 2\n"}
      - {at: 295, job: "t/0", prints: "step 295 loss 2\n"}
      - {at: 300, job: "t/1", prints: "loss is NaN, aborting\n", exits: 3}
    cause: "t/1"
    exit_code: 3
    line: "NaN"
    not: ["grader"]
  handled-check-failed-line:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/0", prints: "Health check failed: retrying in 1 s\n"}
      - {at: 2, job: "t/0", prints: "step 1 loss 2\n"}
      - {at: 3, job: "t/0", prints: "step 2 loss 2\n"}
      - {at: 4, job: "t/0", prints: "step 3 loss 2\n"}
      - {at: 5, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the batch has no labels\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "no labels"
  sandbox-child-segfaults-handled:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/0", prints: "Fatal Python error: Segmentation fault\n\nCurrent thread 0x7f (most recent call first):\n  File \"/tmp/sample.py\", line 3 in f\n"}
      - {at: 2, job: "t/0", prints: "step 0 loss 2\n"}
      - {at: 3, job: "t/0", prints: "step 1 loss 2\n"}
      - {at: 4, job: "t/0", prints: "step 2 loss 2\n"}
      - {at: 5, job: "t/0", prints: "step 3 loss 2\n"}
      - {at: 6, job: "t/0", prints: "step 4 loss 2\n"}
      - {at: 7, job: "t/0", prints: "step 5 loss 2\n"}
      - {at: 8, job: "t/0", prints: "step 6 loss 2\n"}
      - {at: 9, job: "t/0", prints: "step 7 loss 2\n"}
      - {at: 10, job: "t/0", prints: "step 8 loss 2\n"}
      - {at: 11, job: "t/0", prints: "step 9 loss 2\n"}
      - {at: 12, job: "t/0", prints: "step 10 loss 2\n"}
      - {at: 13, job: "t/0", prints: "step 11 loss 2\n"}
      - {at: 14, job: "t/0", prints: "step 12 loss 2\n"}
      - {at: 15, job: "t/0", prints: "step 13 loss 2\n"}
      - {at: 16, job: "t/0", prints: "step 14 loss 2\n"}
      - {at: 17, job: "t/0", prints: "step 15 loss 2\n"}
      - {at: 18, job: "t/0", prints: "step 16 loss 2\n"}
      - {at: 19, job: "t/0", prints: "step 17 loss 2\n"}
      - {at: 20, job: "t/0", prints: "step 18 loss 2\n"}
      - {at: 21, job: "t/0", prints: "step 19 loss 2\n"}
      - {at: 23, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the batch has no labels\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "no labels"
  server-health-check-line:
    roles: {"s": {"service": true}, "t": {}}
    timeline:
      - {at: 1, job: "s/0", prints: "[2025-03-01 10:00:00] Health check failed: no response from the detokenizer\n"}
      - {at: 3, job: "s/0", prints: "Decode batch. #running-req: 3\n"}
      - {at: 5, job: "t/0", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the batch has no labels\n", exits: 1}
    cause: "t/0"
    exit_code: 1
    line: "no labels"
  server-sample-kill-word:
    roles: {"t": {"size": 2}}
    timeline:
      - {at: 1, job: "t/0", prints: "sandbox 7 ended by signal SIGKILL (time limit)\n"}
      - {at: 2, job: "t/0", prints: "step 0 loss 2\n"}
      - {at: 3, job: "t/0", prints: "step 1 loss 2\n"}
      - {at: 4, job: "t/0", prints: "step 2 loss 2\n"}
      - {at: 5, job: "t/0", prints: "step 3 loss 2\n"}
      - {at: 6, job: "t/0", prints: "step 4 loss 2\n"}
      - {at: 7, job: "t/0", prints: "step 5 loss 2\n"}
      - {at: 8, job: "t/0", prints: "step 6 loss 2\n"}
      - {at: 9, job: "t/0", prints: "step 7 loss 2\n"}
      - {at: 10, job: "t/0", prints: "step 8 loss 2\n"}
      - {at: 11, job: "t/0", prints: "step 9 loss 2\n"}
      - {at: 12, job: "t/0", prints: "step 10 loss 2\n"}
      - {at: 13, job: "t/0", prints: "step 11 loss 2\n"}
      - {at: 14, job: "t/0", prints: "step 12 loss 2\n"}
      - {at: 15, job: "t/0", prints: "step 13 loss 2\n"}
      - {at: 16, job: "t/0", prints: "step 14 loss 2\n"}
      - {at: 17, job: "t/0", prints: "step 15 loss 2\n"}
      - {at: 18, job: "t/0", prints: "step 16 loss 2\n"}
      - {at: 19, job: "t/0", prints: "step 17 loss 2\n"}
      - {at: 20, job: "t/0", prints: "step 18 loss 2\n"}
      - {at: 21, job: "t/0", prints: "step 19 loss 2\n"}
      - {at: 23, job: "t/1", prints: "Traceback (most recent call last):\n  File \"/app/train.py\", line 8, in main\n    run()\nValueError: the batch has no labels\n", exits: 1}
    cause: "t/1"
    exit_code: 1
    line: "no labels"
