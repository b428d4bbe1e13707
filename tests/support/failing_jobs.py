"""Programs that fail in the ways that real jobs do: `python failing_jobs.py NAME`."""

import asyncio
import atexit
import ctypes
import datetime
import faulthandler
import http.server
import itertools
import logging
import os
import queue
import resource
import signal
import sys
import threading
import urllib.request
from concurrent import futures

RANK = int(os.environ.get("RANK", 0))
forever = threading.Event().wait


def train(on_step, timeout=None, loader=None):
    """Data-parallel steps over gloo. `on_step` is called on each rank, and may end the loop."""
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    dist.barrier()
    group = timeout and dist.new_group(timeout=datetime.timedelta(seconds=timeout))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1), process_group=group)
    for step, batch in enumerate(loader or itertools.repeat(torch.ones(2, 4))):
        if on_step(step):
            return
        model(torch.as_tensor(batch)).sum().backward()
        print(f"step {step} done", flush=True)


def on_rank_1(action):
    return lambda step: RANK == 1 and step == 3 and action()


def loader_that(action):
    import torch

    class Samples(torch.utils.data.Dataset):
        def __len__(self):
            return 1000

        def __getitem__(self, index):
            if RANK == 1 and index == 20:
                action()
            return [1.0] * 4

    # A tensor would be fetched from its worker. If that dies meanwhile, torch's SIGCHLD handler may
    # raise while Python prints the first error, and then neither is shown.
    return torch.utils.data.DataLoader(Samples(), batch_size=2, num_workers=2, collate_fn=list)


def bad_batch(*_):
    return {"text": "a"}["labels"]


def segfault():
    ctypes.string_at(0)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def serve(generate):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(generate() if self.path == "/generate" else 200)
            self.end_headers()

    address = os.environ["GANGRUN_HOST"], int(os.environ["GANGRUN_PORT"])
    http.server.HTTPServer(address, Handler).serve_forever()


def client():
    url = f"http://{os.environ['GANGRUN_ROLLOUT_ADDRS']}/generate"
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    async def episodes():
        await asyncio.gather(*(asyncio.to_thread(fetch, url) for _ in range(2)))

    asyncio.run(episodes())


def rank_raises():
    train(on_rank_1(bad_batch))


def rank_raises_and_sticks():
    if RANK == 1:
        atexit.register(forever)
    train(on_rank_1(bad_batch), timeout=12)


def rank_runs_out_of_batches():
    train(on_rank_1(lambda: os._exit(0)))


def rank_never_arrives():
    train(on_rank_1(forever), timeout=8)


def rank_with_workers_is_killed():
    train(on_rank_1(kill), loader=loader_that(lambda: None))


def rank_segfaults():
    faulthandler.enable()
    train(on_rank_1(segfault))


def rank_handles_an_error_first():
    def on_step(step):
        if RANK == 0 and step == 0:
            try:
                int("the grader's answer")
            except ValueError:
                logging.exception("the grader failed")
        on_rank_1(bad_batch)(step)

    train(on_step)


def loader_raises():
    train(lambda _: None, loader=loader_that(bad_batch))


def loader_is_killed():
    train(lambda _: None, loader=loader_that(kill))


def loader_segfaults():
    train(lambda _: None, loader=loader_that(segfault))


def spawned_child_raises():
    import torch.multiprocessing

    torch.multiprocessing.spawn(bad_batch)


def task_group():
    async def episode():
        bad_batch()

    async def main():
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.sleep(600))
            group.create_task(episode())

    asyncio.run(main())


def forgotten_task():
    async def produce():
        bad_batch()

    async def main():
        asyncio.create_task(produce())  # noqa: RUF006
        await asyncio.wait_for(asyncio.Queue().get(), 0.2)

    asyncio.run(main())


def server_fails_requests():
    def generate():
        try:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        except RuntimeError:
            logging.exception("the request failed")
        return 500

    serve(generate)


def server_crashes():
    faulthandler.enable()
    serve(segfault)


def thread_dies():
    (thread := threading.Thread(target=bad_batch)).start()
    thread.join()
    queue.Queue().get(block=False)


def pool_worker_raises():
    with futures.ProcessPoolExecutor(1) as pool:
        pool.submit(bad_batch).result()


def errors_at_exit():
    class Writer:
        def __del__(self):
            raise BrokenPipeError(32, "Broken pipe")

    sys.writer = Writer()
    atexit.register(lambda: 1 / 0)
    with open("/dev/full", "w") as checkpoint:
        checkpoint.write("weights")


def cxx_abort():
    faulthandler.enable()
    ctypes.CDLL("libstdc++.so.6")._ZSt20__throw_length_errorPKc(b"the tensor is too large")


def endless_recursion():
    endless_recursion()


def syntax_error():
    os.execv(sys.executable, [sys.executable, "-c", "loss = = 1"])


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if "RANK" in os.environ:  # After an exception, gloo's threads sometimes abort Python's exit.
        atexit.register(lambda: hasattr(sys, "last_value") and os._exit(1))
    globals()[sys.argv[1]]()
