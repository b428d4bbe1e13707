# TRL's GRPO: a vLLM server on one node, and one `accelerate launch` on each of two more.
#   launch --backend ssh --hosts 'gpu[1-3]' trl.yaml
name: trl-grpo
cluster: {n_nodes: 3, n_gpus_per_node: 8}
roles:
  vllm:
    engine: vllm  # For its placement and its variables. The command replaces its own.
    gpus: 8
    command: >-
      trl vllm-serve --model Qwen/Qwen3-8B --tensor-parallel-size 8 --host {host} --port {port}
  trainer:
    size: 2
    gpus: 8
    command: >-
      accelerate launch --multi_gpu --num_processes 16 --num_machines {count} --machine_rank {index}
      --main_process_ip {trainer.host} --main_process_port {trainer.port}
      grpo.py --use_vllm --vllm_mode server --vllm_server_base_url http://{vllm.addrs}
    grace: 2m
