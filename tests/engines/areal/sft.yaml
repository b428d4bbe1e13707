experiment_name: sums
trial_name: first
total_train_steps: 3
tokenizer_path: ${actor.path}
cluster:
  n_nodes: 2
  fileroot: ${oc.env:OUT}
  name_resolve: {type: nfs, nfs_record_root: "${cluster.fileroot}/names"}
actor:
  experiment_name: ${experiment_name}
  trial_name: ${trial_name}
  backend: fsdp:d2
  path: ${oc.env:DATA}/model
  dtype: float32
  attn_impl: sdpa
  disable_dropout: true
  mb_spec: {max_tokens_per_mb: 1024}
  optimizer: {lr: 1e-2, warmup_steps_proportion: 0}
  scheduling_spec: [{gpu: 1, cpu: 1, mem: 1, cmd: python3 -m areal.infra.rpc.rpc_server}]
train_dataset: {path: "${oc.env:DATA}/gsm8k", type: sft, batch_size: 4}
stats_logger: &trial
  experiment_name: ${experiment_name}
  trial_name: ${trial_name}
  fileroot: ${cluster.fileroot}
evaluator: *trial
saver: {<<: *trial, freq_steps: 1}
recover: {<<: *trial, mode: disabled, freq_steps: 1}
