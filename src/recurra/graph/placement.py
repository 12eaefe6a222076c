"""Where each scheduled node is kept, which turns a schedule into a program."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence

from recurra.graph.node import Node, make
from recurra.graph.program import (
    Block,
    Lifetime,
    Loop,
    Output,
    Place,
    Product,
    Program,
    Stage,
    WeightGradient,
)
from recurra.graph.schedule import PRODUCTS, Section, Slot, schedule

# Loops make these themselves, so they are in no block.
_UNSTORED = ("constant", "size", "vector")


class Placement:
    """Builds `program`, and `saved`: the places of the nodes in `keep`.

    `carries` pairs each carried leaf with its following value. `effects` are weight gradients. `given` is the
    forward pass's `saved`, and makes this a backward pass.
    """

    def __init__(
        self,
        source: Node,
        carries: Sequence[tuple[Node, Node]],
        outputs: Sequence[Node],
        effects: Sequence[Node] = (),
        keep: Collection[Node] = (),
        given: Mapping[Node, Place] | None = None,
    ) -> None:
        self._given = given or {}
        self._places: dict[Node, list[Place]] = defaultdict(list)
        self._blocks: list[Block] = []
        carries = self._schedule(carries, [*outputs, *effects, *keep])
        self._lifetimes = self._needed_lifetimes(outputs, keep)

        incoming = self._add_block([source], Lifetime.CHUNK)
        carried = [self._add_carry(leaf, following) for leaf, following in carries]
        self._groups = self._group_nodes()
        self._operand_blocks: dict[tuple[Node, ...], Block] = {}
        self._place_products()
        self._place_the_rest()

        self.saved = {node: self._place(node, Lifetime.SAVED) for node in keep}
        self.program = Program(given is not None, incoming, carried, list(outputs), self._blocks)
        sections = (self.program.before, self.program.step, self.program.after)
        for nodes in self._groups:
            sections[self._slots[nodes[0]].section].append(self._stage(nodes))
        for index, node in enumerate(outputs):
            sections[self._section(node)].append(Output(self._place(node, Lifetime.STEP), index))

    def _schedule(self, carries: Sequence[tuple[Node, Node]], roots: list[Node]) -> list[tuple[Node, Node]]:
        """Fill `_slots`; returns the carries, each with a following value that only the carry uses."""

        def copied(leaf: Node, node: Node) -> Node:
            return make("copy", (node,), node.width, ("next", leaf.label))

        copies = [(leaf, copied(leaf, following)) for leaf, following in carries]
        self._slots = schedule([*(copy for _, copy in copies), *roots], copies, self._given)
        uses = [*roots, *(arg for node in self._slots for arg in node.args)]
        for index, (leaf, following) in enumerate(carries):
            # A backward product can write the carried gradient itself, which saves a loop.
            if (
                following.op == "back"
                and uses.count(following) == 1
                and self._section(following) == Section.STEP
            ):
                del self._slots[copies[index][1]]
                copies[index] = (leaf, following)
        # Carried rows are soon overwritten, so what is read after the time loop is copied out during it.
        late = {
            arg for node, slot in self._slots.items() if slot.section == Section.AFTER for arg in node.args
        }
        self._late = {leaf: make("copy", (leaf,), leaf.width, "late") for leaf, _ in carries if leaf in late}
        self._slots.update({copy: Slot(Section.STEP, 0, copy.width) for copy in self._late.values()})
        return copies

    def _section(self, node: Node) -> Section:
        return self._slots[node].section if node in self._slots else Section.STEP

    def _lifetime_for(self, arg: Node, user: Node) -> Lifetime:
        within_step = self._section(arg) == self._section(user) == Section.STEP
        return Lifetime.STEP if within_step else Lifetime.CHUNK

    def _needed_lifetimes(self, outputs: Sequence[Node], keep: Collection[Node]) -> dict[Node, Lifetime]:
        """The nodes that must be in memory, and for how long."""
        needs = [(node, self._lifetime_for(node, node)) for node in outputs]
        needs += [(node, Lifetime.SAVED) for node in keep]
        needs += [(copy, Lifetime.CHUNK) for copy in self._late.values()]
        for node, slot in self._slots.items():
            for arg in node.args:
                if not slot.loop_width or self._slots.get(arg) != slot:
                    needs.append((arg, self._lifetime_for(arg, node)))
        lifetimes: dict[Node, Lifetime] = {}
        for node, lifetime in needs:
            if node.op not in _UNSTORED and node not in self._given:
                lifetimes[node] = max(lifetime, lifetimes.get(node, lifetime))
        return lifetimes

    def _add_block(self, nodes: Sequence[Node], shortest: Lifetime = Lifetime.STEP) -> Block:
        block = Block(list(nodes), max([shortest, *(self._lifetimes.get(node, shortest) for node in nodes)]))
        self._blocks.append(block)
        for position, node in enumerate(nodes):
            self._places[node].append(Place(block, position))
        return block

    def _add_carry(self, leaf: Node, following: Node) -> Block:
        block = self._add_block([leaf])
        block.carried = True
        if block.lifetime == Lifetime.CHUNK:
            block.lifetime = Lifetime.STEP
        self._places[following].append(Place(block, ahead=True))
        return block

    def _group_nodes(self) -> list[list[Node]]:
        """The nodes of each stage, in running order. Forward products that share an operand are one stage."""
        groups: dict[Hashable, list[Node]] = defaultdict(list)
        for node, slot in self._slots.items():
            shared = None if slot.loop_width else node.args if node.op == "product" else node
            groups[slot, shared].append(node)

        def order(nodes: list[Node]) -> tuple[int, int, bool]:
            slot = self._slots[nodes[0]]
            return slot.section, slot.time, bool(slot.loop_width)

        return sorted(groups.values(), key=order)

    def _place_products(self) -> None:
        for nodes in self._groups:
            first = nodes[0]
            if first.op in PRODUCTS and not self._places[first]:
                self._add_block(nodes, self._lifetime_for(first, first))
            if first.op == "back" and first.args not in self._operand_blocks:
                self._operand_blocks[first.args] = self._add_block(first.args)

    def _place_the_rest(self) -> None:
        """Operands of products get blocks of their own, to be read densely; the others share one."""
        operands = {arg for node, slot in self._slots.items() if not slot.loop_width for arg in node.args}
        shared = defaultdict(list)
        for node, lifetime in self._lifetimes.items():
            if self._places[node]:
                continue
            if node in operands:
                self._add_block([node])
            else:
                shared[lifetime].append(node)
        for nodes in shared.values():
            self._add_block(nodes)

    def _place(self, node: Node, lifetime: Lifetime) -> Place:
        if node in self._given:
            return self._given[node]
        places = self._places[node] + (self._places[self._late[node]] if node in self._late else [])
        return next(place for place in places if place.block.lifetime >= lifetime)

    def _stage(self, nodes: list[Node]) -> Stage:
        def read(arg: Node) -> Place:
            return self._place(arg, self._lifetime_for(arg, first))

        first = nodes[0]
        if first.op == "product":
            return Product(read(first.args[0]), self._places[first][0], tuple(n.label for n in nodes), False)
        if first.op == "back":
            return Product(Place(self._operand_blocks[first.args]), self._places[first][0], first.label, True)
        if first.op == "outer":
            return WeightGradient(first.label, *map(read, first.args))
        outside = [arg for node in nodes for arg in node.args if arg not in nodes and arg.op not in _UNSTORED]
        return Loop(
            self._slots[first].loop_width,
            nodes,
            reads={arg: read(arg) for arg in outside},
            writes=[(node, place) for node in nodes for place in self._places[node]],
            zero_padded={node for block in self._operand_blocks for node in block},
        )
