"""The engine `jax`: processes for which a bare `jax.distributed.initialize()` works."""

from collections.abc import Mapping

from gangrun import Engine, JobContext, KnownError, Program, Role, hookimpl


@hookimpl
def gangrun_engines() -> Mapping[str, Engine]:
    return {"jax": Jax()}


class Jax(Engine):
    collective = divides_evenly = multi_device = True
    package = "jax"
    known_errors = (
        KnownError("the JAX distributed service detected fatal errors", "rank_gone", fatal=True),
    )

    def ports(self, role: Role) -> Mapping[str, int]:
        return {"coordinator": 1}

    def render(self, job: JobContext) -> Program:
        coordinator, own = job.members[0].address("coordinator"), job.own
        # JAX takes its rank from no variable of its own, but only from a launcher that it knows.
        env = {
            "OMPI_MCA_orte_hnp_uri": "gangrun",
            "OMPI_COMM_WORLD_SIZE": len(job.members),
            "OMPI_COMM_WORLD_RANK": job.rank,
            "OMPI_COMM_WORLD_LOCAL_RANK": job.local_rank,
            "JAX_COORDINATOR_ADDRESS": coordinator,
            "JAX_COORDINATOR_BIND_ADDRESS": coordinator,
            "JAX_LOCAL_DEVICE_IDS": ",".join(
                str(n) for n, d in enumerate(own.visible) if d in own.devices
            ),
        }
        defaults = {"JAX_PLATFORMS": "cpu"} if job.cpu else {}
        return Program([*job.command, *job.args], {k: str(v) for k, v in env.items()}, defaults)
