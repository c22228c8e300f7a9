"""Which card a rank gets, on machines that are folders laid out like sysfs."""

import os
from collections import Counter

import harness
import pytest


class Machine:
    """`nodes` maps each NUMA node's number to its socket and its list of CPUs."""

    def __init__(self, folder, nodes, card_nodes):
        self.numa = folder / "node"
        for number, (socket, cpus) in nodes.items():
            row = [
                10 if other == number else 12 if its == socket else 32 for other, (its, _) in nodes.items()
            ]
            write(self.numa / f"node{number}", cpulist=cpus, distance=" ".join(map(str, row)))
        write(self.numa, online=",".join(map(str, nodes)))
        self.cards = [folder / f"card{index}" for index in range(len(card_nodes))]
        for card, node in zip(self.cards, card_nodes):
            if node is not None:
                write(card, numa_node=node, local_cpulist=nodes[node][1])

    def card(self, rank, cpus):
        cpus = cpus if cpus == "own" else " ".join(map(str, cpus))
        return int(
            harness.output_of([harness.program("node/nearest_device"), self.numa, rank, cpus, *self.cards])
        )


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def sockets(count):
    return {socket: (socket, f"{16 * socket}-{16 * socket + 15}") for socket in range(count)}


@pytest.mark.parametrize(
    ("near_first", "near_second", "cpus"),
    [
        ("0-15,32-47", "16-31,48-63", (47, 48)),
        (",".join(map(str, range(0, 512, 2))), ",".join(map(str, range(1, 512, 2))), (510, 511)),
        ("0-1023", "1024-2047", (1023, 2047)),
    ],
    ids=["threads", "alternating", "many"],
)
def test_a_rank_gets_the_card_of_its_socket(tmp_path, near_first, near_second, cpus):
    machine = Machine(tmp_path, {0: (0, near_first), 1: (1, near_second)}, [1, 0])
    assert [machine.card(rank, [cpu]) for cpu in cpus for rank in (0, 1)] == [1, 1, 0, 0]


def test_a_numa_node_without_a_card_gets_one_of_its_socket(tmp_path):
    nodes = {0: (0, "0-3"), 1: (0, "4-7"), 8: (1, "8-11"), 9: (1, "12-15"), 250: (1, "")}
    machine = Machine(tmp_path, nodes, [250, 1])
    assert [machine.card(rank, [rank]) for rank in range(16)] == [1] * 8 + [0] * 8


@pytest.mark.parametrize(("socket_count", "cards_each"), [(2, 2), (2, 3), (2, 4), (4, 2)])
@pytest.mark.parametrize("dealt", ["in blocks", "in turn"])
def test_ranks_share_out_the_cards_of_their_socket(tmp_path, socket_count, cards_each, dealt):
    card_nodes = [socket for socket in range(socket_count) for _ in range(cards_each)]
    machine = Machine(tmp_path, sockets(socket_count), card_nodes)
    chosen = []
    for rank in range(2 * len(card_nodes)):
        socket = rank // (2 * cards_each) if dealt == "in blocks" else rank % socket_count
        chosen.append(machine.card(rank, [16 * socket]))
        assert card_nodes[chosen[-1]] == socket
    assert Counter(chosen) == dict.fromkeys(range(len(card_nodes)), 2)


@pytest.mark.parametrize("card_nodes", [[0, 0, 1], [None, None, None]], ids=["real", "virtual"])
def test_unbound_ranks_share_out_all_cards(tmp_path, card_nodes):
    machine = Machine(tmp_path, sockets(2), card_nodes)
    assert [machine.card(rank, range(32)) for rank in range(6)] == [0, 1, 2, 0, 1, 2]


def test_a_rank_is_where_its_affinity_says(tmp_path):
    own = min(os.sched_getaffinity(0))
    machine = Machine(tmp_path, {0: (0, "8000"), 1: (1, str(own))}, [0, 1, 0])
    assert [machine.card(rank, "own") for rank in range(3)] == [1, 1, 1]
