# @package _global_
# verl's settings for the tiny model on a CPU. Hydra reads them with `+size=tiny --config-dir=.`.
actor_rollout_ref:
  model:
    path: model
    override_config: {attn_implementation: sdpa}
    use_remove_padding: false
    enable_gradient_checkpointing: false
  actor:
    ppo_mini_batch_size: 4
    optim: {lr: 0.01}
    fsdp_config: {use_torch_compile: false}
  rollout:
    name: transformers
    tensor_model_parallel_size: 1
    agent: {num_workers: 1}
data:
  train_batch_size: 4
  max_prompt_length: 8
  max_response_length: 4
  dataloader_num_workers: 0
reward:
  num_workers: 1
  custom_reward_function: {path: task.py}
transfer_queue:
  backend: {SimpleStorage: {num_data_storage_units: 1}}
trainer:
  device: cpu
  n_gpus_per_node: 1
  total_training_steps: 10
  save_freq: 1
  val_before_train: false
