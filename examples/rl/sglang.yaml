# The same trainer against real SGLang. If that has an environment of its own:
#   launch sglang.yaml roles.rollout.python=/opt/sglang/bin/python
name: counting-sglang
allocation: sglang:d2+fsdp:d2
cpu: true
env: {OMP_NUM_THREADS: 1, PYTHONWARNINGS: "ignore:Failed to initialize NumPy"}
roles:
  init:
    command: [python, policy.py, "{env.GANGRUN_RUN_DIR}/weights/0"]
  rollout:
    after: [init]
    restart: {max: 5, scope: gang}
    admission: manual  # A restarted server has the first weights, until the trainer updates it.
    model: "{env.GANGRUN_RUN_DIR}/weights/0"
    args: {skip_tokenizer_init: true, log_level: warning}
  trainer:
    restart: {max: 5, scope: role}
    hang_timeout: 5m
    command: [python, train.py, --weights, "{env.GANGRUN_RUN_DIR}/weights"]
