# verl's PPO on a Ray cluster of two nodes. slime, SkyRL, OpenRLHF and NeMo-RL start in the same way.
#   launch --backend slurm verl.yaml
name: verl-ppo
cluster: {n_nodes: 2, n_gpus_per_node: 8}
roles:
  ray:
    engine: ray
  driver:
    command: [python, -m, verl.trainer.main_ppo]
    args:
      - trainer.nnodes=2
      - trainer.n_gpus_per_node=8
      - actor_rollout_ref.model.path=Qwen/Qwen3-8B
      - data.train_files=data/train.parquet
      - data.val_files=data/test.parquet
