# A trainer and an orchestrator that name each other, with sandboxes that need no device.
name: agents
allocation: vllm[rollout]:d2t2+fsdp[actor]:d4
model: Qwen/Qwen3-8B
cluster: {n_nodes: 2, n_gpus_per_node: 4}
roles:
  sandbox:
    service: true
    replicas: 16
    cpus: 1
    mem: 4G
    command: [python, sandbox.py, --listen, "{host}:{port}"]
    ready: {tcp: true}
    restart: {max: 100, scope: gang, window: 1h}
  orchestrator:
    command: >-
      python orchestrate.py --listen {host}:{port} --trainer {actor.host}:{actor.port.batches}
      --servers {rollout.addrs} --sandboxes {sandbox.addrs}
  actor:
    ports: [batches]
    command: >-
      python train.py --batch-port {port.batches}
      --orchestrator {orchestrator.host}:{orchestrator.port}
