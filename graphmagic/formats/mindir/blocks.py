"""Functions that end by calling each other are the blocks of a flow graph. This finds its loops and its joins."""

from collections import Counter

from graphmagic.formats.mindir.program import Function


class Flow:
    """What `entry` reaches by tail calls. A block is known by its place in `blocks`, a reverse postorder."""

    def __init__(self, entry: Function) -> None:
        self.blocks = _postorder(entry)[::-1]
        self.numbers = {block: number for number, block in enumerate(self.blocks)}
        edges = [(source, self.numbers[each]) for source, block in enumerate(self.blocks) for each in block.successors]
        forward = [(source, target) for source, target in edges if source < target]
        self.entrances = Counter(target for _, target in forward)
        # A bit for each block that every path to this one goes through.
        self._dominators = [1] + [-1] * (len(self.blocks) - 1)
        for source, target in forward:
            self._dominators[target] &= self._dominators[source] | 1 << target
        # A way into the middle of a loop. It has to stay a call.
        self.tangled = {edge for edge in edges if edge[0] >= edge[1] and not self.dominates(edge[1], edge[0])}
        self._edges = [edge for edge in edges if edge not in self.tangled]
        self._sources: dict[int, list[int]] = {}
        for source, target in self._edges:
            self._sources.setdefault(target, []).append(source)

    def dominates(self, block: int, other: int) -> bool:
        return bool(self._dominators[other] >> block & 1)

    def loop_of(self, header: int) -> set[int]:
        """Return the blocks of the loop that this one heads, which is none if it heads no loop."""
        pending = [source for source in self._sources.get(header, ()) if source >= header]
        body = {header} if pending else set()
        while pending:
            if (block := pending.pop()) not in body:
                body.add(block)
                pending += self._sources[block]
        return body

    def staying_branch(self, header: int, loop: set[int]) -> int | None:
        """If the header's `Switch` is the only way out of a loop, say which of its two branches stays."""
        stays = {
            block: [
                self.numbers[each] in loop and (block, self.numbers[each]) not in self.tangled for each in successors
            ]
            for block in loop
            for successors in [self.blocks[block].successors]
        }
        choice = stays.pop(header)
        return choice.index(True) if sorted(choice) == [False, True] and all(map(all, stays.values())) else None


def _postorder(entry: Function) -> list[Function]:
    order, seen, path = [], {entry}, [(entry, iter(entry.successors))]
    while path:
        block, successors = path[-1]
        following = next((each for each in successors if each not in seen), None)
        if following:
            seen.add(following)
            path.append((following, iter(following.successors)))
        else:
            order.append(block)
            path.pop()
    return order
