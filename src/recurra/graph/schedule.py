"""When each node of a pass is computed.

Products that need no carried value are hoisted before the time loop, and those that no carried value needs
are put after it. Within each of these sections, the work is cut wherever a product or a reduction needs a
whole row of the same step.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from enum import IntEnum
from typing import NamedTuple

from recurra.graph.node import ELEMENTWISE, REDUCTIONS, Node, Width, ancestry, descendants

PRODUCTS = ("product", "back")


class Section(IntEnum):
    BEFORE = 0
    STEP = 1
    AFTER = 2


class Slot(NamedTuple):
    """Nodes with equal slots share a loop. At each time, products (which have no loop width) come first."""

    section: Section
    time: int
    loop_width: Width


def _loop_width(node: Node) -> Width:
    if node.op in REDUCTIONS:
        return node.args[0].width
    return node.width if node.op in ELEMENTWISE or node.op == "gather" else 0


def _sections(
    work: list[Node], carries: Sequence[tuple[Node, Node]], known: Container[Node]
) -> dict[Node, Section]:
    products = [node for node in work if node.op in PRODUCTS]
    follows_carry = descendants(work, [leaf for leaf, _ in carries])
    leads_to_carry = set(ancestry([following for _, following in carries], known))
    before = set(ancestry([node for node in products if node not in follows_carry], known))
    late = [node for node in products if node not in before and node not in leads_to_carry]
    after = descendants(work, late + [node for node in work if node.op == "outer"])
    return {n: Section.BEFORE if n in before else Section.AFTER if n in after else Section.STEP for n in work}


def schedule(
    roots: Sequence[Node], carries: Sequence[tuple[Node, Node]], known: Container[Node]
) -> dict[Node, Slot]:
    """A slot for each node that `roots` need and that is not a leaf or `known`, arguments first."""
    work = [node for node in ancestry(roots, known) if node.args and node not in known]
    section = _sections(work, carries, known)

    def delay(arg: Node, user: Node) -> int:
        """0 where `user` can take `arg` from a register or straight from a product."""
        same_loop = arg.op in ELEMENTWISE and _loop_width(arg) == _loop_width(user)
        return 0 if same_loop or arg.op in PRODUCTS else 1

    time: dict[Node, int] = {}
    users = defaultdict(list)
    for node in work:
        neighbours = [arg for arg in node.args if section.get(arg) == section[node]]
        time[node] = max((time[arg] + delay(arg, node) for arg in neighbours), default=0)
        for arg in neighbours:
            users[arg].append(node)
    # Elementwise work waits for its first user, which saves a store and a load.
    for node in reversed(work):
        if node.op in ELEMENTWISE and users[node]:
            time[node] = min(time[user] - delay(node, user) for user in users[node])
    return {node: Slot(section[node], time[node], _loop_width(node)) for node in work}
