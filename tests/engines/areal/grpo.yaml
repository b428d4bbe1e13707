defaults: [sft, _self_]
actor: {backend: "fsdp:d1", weight_update_mode: disk, kl_ctl: 0.0}
ref:
  experiment_name: ${experiment_name}
  trial_name: ${trial_name}
  backend: ${actor.backend}
  path: ${actor.path}
  dtype: float32
  attn_impl: sdpa
  mb_spec: {max_tokens_per_mb: 1024}
  optimizer: null
  scheduling_strategy: {type: colocation, target: actor}
  scheduling_spec: ${actor.scheduling_spec}
rollout:
  experiment_name: ${experiment_name}
  trial_name: ${trial_name}
  backend: sglang:d1
  tokenizer_path: ${tokenizer_path}
  consumer_batch_size: ${train_dataset.batch_size}
  setup_timeout: 900
  scheduling_spec: ${actor.scheduling_spec}
gconfig: {n_samples: 4, max_new_tokens: 2, max_tokens: 64}
sglang:
  model_path: ${actor.path}
  skip_tokenizer_init: true
  dtype: float32
  context_length: 256
train_dataset: {type: rl, scheduling_spec: null}
