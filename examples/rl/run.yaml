# Two policy servers and two trainer ranks. From this folder: launch run.yaml
name: counting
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
    # A command replaces the engine's own, and keeps its placement and its probe.
    command: >-
      python serve.py --model {env.GANGRUN_RUN_DIR}/weights/0
      --host {host} --port {port} --seed {index}
  trainer:
    restart: {max: 5, scope: role}
    hang_timeout: 5m
    command: [python, train.py, --weights, "{env.GANGRUN_RUN_DIR}/weights"]
