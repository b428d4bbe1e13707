"""Adding hosts to a live run, and giving hosts up."""

from collections.abc import Sequence

from gangrun import events
from gangrun.errors import Refusal
from gangrun.jobs import Node
from gangrun.launcher.agents import Agents
from gangrun.threads import in_parallel
from gangrun.wording import listed


def add_named(agents: Agents, names: Sequence[str]) -> list[Node]:
    """Start an agent on each host, or else on none. Raises `Refusal`."""
    hosts, nodes = agents.transport.hosts_named(names), dict[str, Node]()
    with agents.lock:
        if held := [host.name for host in hosts if host.name in agents.names]:
            raise Refusal(f"the run has {listed(held)} already; see launch status")
        agents.names.update(host.name for host in hosts)
    try:
        with agents.adding(hosts):
            in_parallel(lambda host: nodes.update({host.name: agents.start_spare(host)}), hosts)
    except (Refusal, OSError) as error:
        in_parallel(lambda name: agents.reconnector.dismiss(agents.joining.pop(name), 1), [*nodes])
        in_parallel(agents.forget, hosts)
        raise error if isinstance(error, Refusal) else Refusal(str(error)) from None
    agents.idle = [host for host in agents.idle if host.name not in nodes]
    return [nodes[host.name] for host in hosts]


def request(agents: Agents, count: int) -> None:
    """Take back the hosts that were only idle, and ask the scheduler for the rest."""
    again = agents.idle[:count]
    if count > len(again):
        agents.transport.request_hosts(count - len(again))
    agents.idle = agents.idle[len(again) :]
    for host in again:
        agents.on_transport_event(events.HostAdded(host))


def give_up(agents: Agents, node: str, is_idle: bool) -> None:
    connection = agents.by_node[node]
    is_heard = connection.closed_because is None
    if problem := agents.losses.fetch_outputs(connection) if is_heard else "":
        problem = f"{node} is empty, but is held until the run ends, for its files: {problem}"
    else:
        connection.has_left = True
        if is_heard:
            agents.reconnector.dismiss(connection, connection.starts.time_to_stop())
        else:
            connection.close(0)
        can_be_had, problem = agents.forget(connection.host)
        if can_be_had and is_idle and connection.host not in agents.idle:
            agents.idle = [*agents.idle, connection.host]
    agents.emit(events.NodeLeft(node, problem))
