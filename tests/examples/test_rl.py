from support.example import EXAMPLE, assert_it_learnt


def test_the_demo_learns(harness):
    assert_it_learnt(harness.launch("run.yaml", cwd=EXAMPLE).ends_with(0))


def test_the_cause_among_real_torch_ranks(harness):
    script = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        if dist.get_rank() == 2:
            dist.destroy_process_group()
            raise ValueError("the loss is not a number")
        dist.all_reduce(torch.ones(1))
    """
    launch = harness.run({"t": {"engine": "torch", "size": 3, "command": harness.python(script)}})
    report = launch.ends_with(1).stderr.rpartition("cause: ")[2]
    assert report.startswith("t/2 on localhost")
    assert "ValueError: the loss is not a number" in report
