# SGLang's prefill and decode servers behind its router, which is all that the trainer talks to.
name: prefill-decode
allocation: sglang[prefill]:d2t2+sglang[decode]:d2t2+fsdp[actor]:d8
model: Qwen/Qwen3-8B
cluster: {n_nodes: 2, n_gpus_per_node: 8}
roles:
  prefill:
    args: {disaggregation_mode: prefill}
  decode:
    args: {disaggregation_mode: decode}
  router:
    engine: sglang-router
    args: {pd_disaggregation: true}
  actor:
    command: [python, train.py, --router, "http://{router.addrs}"]
