# verl's GRPO on a Ray cluster of two nodes. After a failure, it goes on from its last checkpoint.
#   launch --backend slurm run.yaml
# README.md shows how to run it with no GPU.
name: verl-grpo
cluster: {n_nodes: 2, n_gpus_per_node: 8}
restart: {max: 3}
roles:
  ray:
    engine: ray
  driver:
    command:
      - python
      - -m
      - verl.trainer.main_ppo
      - algorithm.adv_estimator=grpo
      - actor_rollout_ref.actor.strategy=fsdp2
      - actor_rollout_ref.actor.use_dynamic_bsz=true
      - actor_rollout_ref.rollout.n=8
      - data.train_files=data/train.parquet
      - data.val_files=data/test.parquet
      - trainer.nnodes=2
      - trainer.default_local_dir=checkpoints  # All nodes must share this folder.
      - trainer.logger=[console]  # By default, verl also reports to Weights & Biases.
    args:  # What depends on the model and the devices.
      - actor_rollout_ref.model.path=Qwen/Qwen3-8B
      - actor_rollout_ref.rollout.name=vllm
      - trainer.n_gpus_per_node=8
      - trainer.save_freq=20
