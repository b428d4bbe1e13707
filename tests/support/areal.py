"""Configs in the style of each generation of AReaL."""

COMMON = """
experiment_name: sums
trial_name: first
seed: 7
cluster:
  fileroot: FOLDER
  n_nodes: 2
  n_gpus_per_node: 4
  name_resolve: {type: nfs, nfs_record_root: "${cluster.fileroot}/names"}
only_for_the_script: ???
sglang:
  model_path: ${actor.path}
  random_seed: ${seed}
  disable_radix_cache: false
  max_running_requests: null
  torchao_config: ""
  cuda_graph_bs: [1, 2]
vllm: {model: "${actor.path}", seed: "${seed}"}
"""
V03 = f"""{COMMON}
allocation_mode: sglang.d2p1m2+d4p1m1
server_only: false
actor: {{path: tiny, backend: fsdp}}
"""
V04 = f"""{COMMON}
allocation_mode: sglang:d2t2+d4
actor: {{path: tiny}}
recover: {{mode: fault, retries: 1}}
launcher:
  trainer_cpus_per_gpu: 3
  trainer_mem_per_gpu: 1024
  trainer_env_vars: A=1,LIST=x,y,MKL_NUM_THREADS=1,
  inference_server_cpus_per_gpu: 2
  slurm:
    trainer_image: t.sif
    mount: /a:/a,/b:/b
    srun_additional_args: --mpi=pmi2 -K --hint=x
"""
V10 = f"""{COMMON}
enable_offload: false
scheduler: {{type: null}}
recover: {{mode: off}}
rollout:
  backend: vllm:d2t2
  scheduling_spec: ${{actor.scheduling_spec}}
actor:
  path: tiny
  backend: fsdp:d4
  scheduling_spec:
    - cpu: 2
      mem: 1
      env_vars: {{B: "{{port}}"}}
      exclude: n9
      additional_bash_cmds: [ulimit -c 0]
"""


def words(harness, config, *overrides):
    (harness.folder / "x.yaml").write_text(config.replace("FOLDER", str(harness.folder)))
    (harness.folder / "train.py").touch()
    return ["train.py", "--config", "x.yaml", *overrides]
