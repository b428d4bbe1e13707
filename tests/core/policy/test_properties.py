"""The supervisor under any order of faults, commands and late replies."""

import json
from collections import Counter

import attrs
import hypothesis
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from gangrun import RoleSpec, RunState, events
from gangrun.policy import actions, commands, state_json
from gangrun.policy.gangs.lifecycle import TRANSITIONS, Phase
from gangrun.policy.supervisor import Supervisor
from gangrun.spec.read import read
from support import nodes
from support.ranks import rank
from support.simulation import Simulation

NODES = ["n0", "n1", "n2", "n3", "n4"]
IF_SPENT = [{}, {"on_failure": "continue"}, {"on_failure": "hold", "hold_timeout": 100}]
ADDED = [
    {"service": True, "gpus": 1, "command": ["python", "x.py", {"text": "{a}"}], "preload": "m"},
    {"service": True, "command": "x {port.rpc}", "ports": ["rpc"], "env": {"A": {"text": "{a}"}}},
    {"size": 2, "gpus": 1, "function": print, "restart": {"max": 1, "scope": "role"}},
]


class Doubled(Simulation):
    """It also feeds each event to a supervisor that was made from JSON, which must agree."""

    copy = None

    def handle(self, event):
        todo = super().handle(event)
        if self.copy:
            copied = self.copy.handle(event, self.now)
            assert list(map(comparable, copied)) == list(map(comparable, todo))
        return todo

    def reload(self):
        plugins = self.blueprint.plugins
        text = state_json.dumps(self.state, plugins)
        self.copy = Supervisor(self.blueprint, state_json.loads(text, plugins))
        assert unordered(state_json.dumps(self.copy.state, plugins)) == unordered(text)


class Resumable(Doubled):
    """As the runtime does, it saves before any node acts, and nodes repeat what came after."""

    saved, unsaved, source = None, (), None

    def deliver(self, node, count=None):
        self.source = node
        super().deliver(node, count)
        self.source = None

    def handle(self, event):
        todo = super().handle(event)
        is_repeatable = self.source or isinstance(event, commands.Activity | None)
        if is_repeatable and not any(isinstance(action, actions.Ordered) for action in todo):
            self.unsaved += ((self.source, event),) * bool(self.source)
        else:
            recorded = len(self.records) + sum(isinstance(a, actions.Record) for a in todo)
            self.saved = state_json.dumps(self.state, self.blueprint.plugins), recorded
            self.unsaved = ()
        return todo

    def crash(self):
        text, recorded = self.saved
        del self.records[recorded:]
        for node, event in reversed(self.unsaved):
            self.in_flight[node].insert(0, event)
        self.supervisor = Supervisor(self.blueprint, state_json.loads(text, self.blueprint.plugins))
        held = (node.name for node in self.state.own_nodes())
        live = (node for node in held if node not in self.lost)
        self.copy, self.unreachable = None, dict.fromkeys(live, self.now)
        self.send(commands.Adopted())


def comparable(action):
    if attrs.has(type(action)):
        return action
    return type(action), [str(part) if isinstance(part, Exception) else part for part in action]


def unordered(text):
    sets = ("unreserved", "awaited", "references", "with_errors", "carrying", "inspected")
    return json.loads(
        text, object_hook=lambda o: o | {k: sorted(o[k]) for k in sets if type(o.get(k)) is list}
    )


class Chaos(RuleBasedStateMachine):
    """`Simulation` itself refuses two live processes of one name, and another's ports."""

    simulation, reconnect = Doubled, 0
    scopes = st.sampled_from(["gang", "role", "run"])

    @initialize(
        scope=scopes,
        trainer_scope=scopes,
        budget=st.sampled_from([0, 2, 9, 30]),
        preload=st.booleans(),
        warm=st.booleans(),
        has_driver=st.booleans(),
        rules=st.lists(st.sampled_from(IF_SPENT), min_size=2, max_size=2),
        min_ready=st.sampled_from([None, 1]),
        elastic=st.booleans(),
    )
    def start(
        self, scope, trainer_scope, budget, preload, warm, has_driver, rules, min_ready, elastic
    ):
        server = {"service": True, "replicas": 2, "size": 2, "gpus": 1, "admission": "manual"}
        server |= {"ready": {"tcp": True}, "live": {"tcp": True}, "drain": 3}
        trainer = {"size": 3, "gpus": 1, "hang_timeout": 50, "command": "python t.py"}
        roles = {
            "s": server | {"restart": {"max": budget, "scope": scope}},
            "r": {"service": True, "command": "x {s.addrs}" if preload else "x"},
            "t": trainer | {"restart": {"max": budget, "scope": trainer_scope}},
        }
        roles["s"] |= rules[0] | {"min_ready": min_ready}
        roles["t"] |= rules[1]
        roles["t"]["preload"] = ["torch"] * preload
        cluster = {"spare_nodes": 2, "node_timeout": 20, "reconnect": self.reconnect}
        cluster |= {"n_nodes": "2:4", "join_timeout": 100} if elastic else {}
        keys = {"cluster": cluster, "restart": {"max": budget}}
        on = nodes(*[4] * len(NODES), env={}, has_driver=has_driver, can_leave=True)
        self.run = self.simulation(roles, on, delayed=True, **keys)
        self.budget, self.deadlines, self.unkillable, self.probed = budget, {}, [], set()
        self.n_seen, self.barred = 0, set()
        if warm:
            self.all_goes_well()

    def reachable(self):
        return {
            name: job for name, job in self.run.running.items() if job.node not in self.run.lost
        }

    def holds(self, node):
        return node in (own.name for own in self.run.state.own_nodes())

    def some_job(self, data):
        return self.run.running[data.draw(st.sampled_from(sorted(self.reachable())))]

    @rule(node=st.sampled_from(NODES), count=st.sampled_from([1, 2, None]))
    def replies_arrive(self, node, count):
        self.run.deliver(node, count)

    @rule()
    def all_goes_well(self):
        for _ in range(6):
            self.run.obey()
            for job in self.reachable().values():
                if job.ready and job.start_id not in self.probed:
                    self.probed.add(job.start_id)
                    self.run.report(job, events.Probed(job.name, True))
            for node in list(self.run.state.nodes):
                self.run.deliver(node)

    @precondition(lambda self: self.reachable())
    @rule(
        data=st.data(),
        code=st.sampled_from([0, 1, 1, -9]),
        error=st.sampled_from(["KeyError", "Connection reset"]),
        times=st.sampled_from([1, 1, 3]),
    )
    def a_job_exits(self, data, code, error, times):
        name, node = (job := self.some_job(data)).name, job.node
        for again in reversed(range(times)):
            if name in self.reachable():
                self.run.raises(name, error)
                self.run.exit(name, code)
            if again:
                self.run.deliver(node)
                self.all_goes_well()
                self.time_passes(6)
                self.all_goes_well()

    @precondition(lambda self: self.reachable())
    @rule(data=st.data(), kind=st.sampled_from(["port", "probe", "wait", "imports"]))
    def a_node_reports(self, data, kind):
        name = (job := self.some_job(data)).name
        reports = {"port": events.PortTaken(name, 1), "probe": events.Probed(name, False)}
        reports["imports"] = events.Imported(name, {})
        record = rank(int(name.rpartition("/")[2]) % 2, 2, "all_reduce")
        self.run.report(job, reports.get(kind, events.RankWaits(name, record)))

    @precondition(lambda self: self.run.stopping)
    @rule(data=st.data())
    def a_job_outlasts_sigkill(self, data):
        name = data.draw(st.sampled_from(sorted(self.run.stopping)))
        self.unkillable.append(self.run.outlast_sigkill(name))

    @precondition(lambda self: self.unkillable)
    @rule()
    def it_ends_after_all(self):
        if (job := self.unkillable.pop()).node not in self.run.lost:
            self.run.report(job, events.Exited(job.name, -9), events.Ended(job.name))

    @rule(node=st.sampled_from(NODES))
    def a_node_is_lost(self, node):
        if node not in self.run.lost:
            self.deadlines[node] = self.run.now + 20 + 10  # Its time-out, and the jobs' grace.
            self.run.lose(node)

    @rule(node=st.sampled_from(NODES), wait=st.sampled_from([0, 50]), is_replaced=st.booleans())
    def a_node_is_evicted(self, node, wait, is_replaced):
        if node not in self.run.lost:
            self.run.evict(node, wait)
        if is_replaced:
            self.a_node_joins()

    @rule()
    def a_node_joins(self):
        self.run.join(f"new{len(self.run.state.nodes)}")

    @rule(node=st.sampled_from(NODES))
    def a_host_is_joined_again(self, node):
        if self.run.state.nodes[node].status.value == "left" and not self.run.outcome:
            self.deadlines.pop(node, None)
            self.run.expire(node)
            self.unkillable = [job for job in self.unkillable if job.node != node]
            self.run.add(node)

    @rule(nodes=st.lists(st.sampled_from(NODES), min_size=1, max_size=2), is_awaited=st.booleans())
    def nodes_are_drained(self, nodes, is_awaited):
        self.run.drain(*nodes)
        if is_awaited:
            self.all_goes_well()

    @rule(node=st.sampled_from(NODES))
    def a_device_breaks(self, node):
        self.run.faulty.add(node)

    @rule(count=st.integers(1, 4))
    def the_servers_are_scaled(self, count):
        self.run.command(commands.Expect, count % 2, False)
        self.run.command(commands.Scale, "s", count)

    @rule(what=st.sampled_from([None, "s", "s/2", "t", "r", "x"]), ports=st.booleans())
    def a_restart_is_asked_for(self, what, ports):
        roles = self.run.state.roles
        more = {"ports": {"rpc": 1}} if ports else {}
        specs = {what: attrs.evolve(roles[what].spec, **more)} if what in roles else {}
        self.run.command(commands.Restart, what, (), specs)

    @rule(keys=st.sampled_from(ADDED))
    def a_role_is_added(self, keys):
        self.run.command(commands.Add, "x", read(keys, RoleSpec)[0])

    @rule(role=st.sampled_from("xxr"))
    def a_role_is_removed(self, role):
        self.run.command(commands.Remove, role, [f"{role}/0"] * (self.run.state.last_id % 2))

    @rule(role=st.sampled_from("stx"), until=st.sampled_from(["up", "done"]))
    def a_caller_waits(self, role, until):
        self.run.command(commands.Await, role, until)

    @rule(gang=st.integers(0, 2), attempt=st.integers(0, 1))
    def a_server_is_admitted(self, gang, attempt):
        assert self.run.command(commands.Admit, "s", gang, attempt) in self.run.replies

    @rule(seconds=st.sampled_from([1, 6, 40, 80]))
    def time_passes(self, seconds):
        for second in range(seconds):
            for node in list(self.run.state.nodes) * (second == 15):
                self.run.deliver(node)  # A longer silence would be a lost node.
            self.run.obey() if second == 10 else None  # By now they have had SIGKILL.
            self.a_second_passes()

    def a_second_passes(self):
        self.run.wait(1)
        for node, deadline in self.deadlines.items():
            if self.run.now >= deadline:
                self.run.expire(node)

    @invariant()
    def the_state_survives_json(self):
        self.run.reload()

    @invariant()
    def a_gang_has_one_attempt(self):
        attempts = {}
        for job in self.run.running.values():
            gang = (
                self.run.state.jobs[job.name].gang.name if job.name in self.run.state.jobs else job
            )
            assert (
                attempts.setdefault(str(gang), job.env["GANGRUN_ATTEMPT"])
                == job.env["GANGRUN_ATTEMPT"]
            )

    @invariant()
    def no_lease_is_held_twice_and_every_process_has_one(self):
        leases = self.run.state.leases
        held = Counter(
            (lease.node, thing)
            for lease in leases.values()
            for thing in (*lease.devices, *lease.ports)
        )
        assert max(held.values(), default=0) <= 1
        for job in (*self.reachable().values(), *self.unkillable):
            if job.node not in self.run.lost:
                lease = leases[job.start_id]
                assert (lease.node, ",".join(lease.devices)) == (
                    job.node,
                    job.env["CUDA_VISIBLE_DEVICES"],
                )
                assert int(job.env["GANGRUN_PORT"]) in lease.ports

    @invariant()
    def nothing_starts_on_a_node_that_is_quarantined_or_drained(self):
        assert not [job for job in self.run.submitted[self.n_seen :] if job.node in self.barred]
        bars, lifts = (
            ("quarantined", "node_draining"),
            ("node_returned", "node_joined", "node_kept"),
        )
        changes = (record for record in self.run.records if record["event"] in (*bars, *lifts))
        latest = {record["node"]: record["event"] for record in changes}
        self.barred = {node for node, event in latest.items() if event in bars}
        self.n_seen = len(self.run.submitted)

    @invariant()
    def each_transition_is_in_the_table(self):
        phases = {}
        for record in (record for record in self.run.records if record["event"] == "gang"):
            gang, phase = (record["role"], record["gang"]), Phase[record["phase"]]
            assert phase in TRANSITIONS[phases.get(gang, Phase.ENDED)]
            phases[gang] = phase

    @invariant()
    def restarts_stay_within_the_budgets(self):
        causes = [record["job"] for record in self.run.records if record["event"] == "restart"]
        for role in "srt":
            assert sum(bool(job) and job[0] == role for job in causes) <= self.budget

    @invariant()
    def only_live_servers_are_listed(self):
        for (role, index), server in (self.run.published | self.run.waiting).items():
            leader = self.run.state.gangs[role][index].jobs[0]
            node = self.run.state.leases[leader.start_id].node
            assert node not in self.run.lost
            assert server.port == self.run.ports[node, leader.name]["main"]
            assert leader.name in self.run.running or self.run.in_flight[node]

    def teardown(self):
        """If from now on all goes well, the run ends by itself, with nothing left."""
        for _ in range(30):
            self.all_goes_well()
            for name in self.reachable():
                if not self.run.state.jobs[name].gang.role.service:
                    self.run.exit(name)
            self.all_goes_well()
            if self.run.supervisor.finished:
                break
            self.time_passes(20)
        assert self.run.supervisor.finished, list(map(str, self.run.said[-9:]))
        assert not self.reachable()
        self.run.send(commands.Interrupt("too late", 2))
        unstarted = [] if self.run.submitted else [RunState.REFUSED]
        assert self.run.outcome.state in (RunState.COMPLETED, RunState.FAILED, *unstarted)


class ChaosWithReconnect(Chaos):
    """Streams also break, hosts come back, and the supervisor crashes."""

    simulation, reconnect = Resumable, 100

    @rule(node=st.sampled_from(NODES))
    def a_stream_breaks(self, node):
        if node not in {*self.run.lost, *self.run.unreachable} and self.holds(node):
            self.run.cut(node)

    @rule(nodes=st.lists(st.sampled_from(NODES)) | st.just(NODES))
    def streams_come_back(self, nodes):
        for node in filter(self.run.unreachable.__contains__, nodes):
            self.run.reconnect(node)

    @rule(node=st.sampled_from(NODES))
    def a_host_reboots(self, node):
        if not self.holds(node):
            return
        self.unkillable = [job for job in self.unkillable if job.node != node]
        self.deadlines.pop(node, None)
        self.run.reboot(node)

    @rule(replies=st.lists(st.sampled_from(NODES)), is_back=st.booleans())
    def the_supervisor_crashes(self, replies, is_back):
        for node in replies:
            self.run.deliver(node, 1)
        self.run.crash()
        self.streams_come_back(list(self.run.state.nodes) * is_back)

    def a_second_passes(self):
        super().a_second_passes()
        for node, since in list(self.run.unreachable.items()):
            if self.run.now > since + self.reconnect:
                self.a_node_is_lost(node)

    @invariant()
    def the_store_agrees_with_the_state(self):
        listed = (gang for gang in self.run.state.all_gangs() if gang.published)
        assert {(g.role.name, g.plan.index, g.unadmitted) for g in listed} == {
            *((*key, False) for key in self.run.published),
            *((*key, True) for key in self.run.waiting),
        }


TestChaos, TestChaosWithReconnect = Chaos.TestCase, ChaosWithReconnect.TestCase
# Shrinking a failure would take minutes.
_QUICK = settings(stateful_step_count=40, phases=[hypothesis.Phase.generate])
TestChaos.settings = settings(_QUICK, max_examples=70)
TestChaosWithReconnect.settings = settings(_QUICK, max_examples=50)
