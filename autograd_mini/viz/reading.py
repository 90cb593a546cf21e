"""Read a tape into a picture, running a backward pass of our own that touches no `.grad`."""

from collections.abc import Container, Iterable

import numpy as np

from ..core import CONSTANT, Node, Pull, Shares, Value, pull_back
from ..notation import formulas
from ..notation.numbers import Row
from ..notation.printing import Formula, join, name, printed
from ..notation.symbols import Symbol, named, symbol
from ..ops.primitives.indexing import take_elements
from ..ops.values import Data
from ..safety import saturation
from ..safety.passes import BackwardPass, Gradients
from ..safety.variants import variant
from ..shortcuts.gathering import Totals
from ..tensor import Tensor
from ..tensor.backward import seed_for, used_in
from ..tensor.context import tracing
from . import folding, look, marks
from .exits import exits_reached
from .fusing import Fused
from .layers import Blackboard, Layer, layers_on, working_of
from .names import Names, is_layer, likely_parameters
from .picture import Card, Picture, Wire
from .steps import equation, numbers, words
from .tidying import TidyTape

MOST_CARDS = 600  # With a box on each wire that is near 2,000 nodes, past which layout slows sharply.
MOST_WIRES = 1500
MOST_RULES = 4  # On a layer's card, for the parameters that it hides.
WIDEST = 24  # An op with more inputs than this gets one wire from each card, as a fold does.


class Reader:
    """Builds `picture`. Unlike the picture it holds the tape, so it is dropped when the picture is done."""

    def __init__(
        self,
        output: Tensor,
        variables: dict[int, str],
        max_cards: int | None,
        *,
        gradients: bool = True,
        grad: Data | None = None,
        parameters: Iterable[Tensor] | None = None,
        keep: Tensor | None = None,
        open_layers: bool = False,
    ) -> None:
        _check(output, max_cards, grad)
        with np.errstate(all="ignore"):
            self.tape = TidyTape(output.current().node, variables, None if keep is None else keep.current().node)
        self.output, self.nodes, self.keep = self.tape.output, self.tape.nodes, self.tape.keep
        sources = folding.sources_of(self.nodes, variables)
        if not self.nodes:
            sources.append(folding.Source(self.output, output.snapshot, 0, 0))
        if keep is not None:
            self._check_keep(sources)
        described = layers_on(self.nodes)
        self.names = Names(variables, sources, self.nodes, self.output, described)
        # A card shows its last result, so one that would hide `keep` is opened.
        closed = [x for x in described if not open_layers and self.keep not in self.nodes[x.start : x.stop - 1]]
        self.layers = {(layer.start, layer.stop): layer for layer in closed}
        self.blackboards: dict[int, Blackboard] = {}  # By the number of the card.
        working = working_of(closed, self.nodes)
        sources = [source for source in sources if source.x not in working]
        size = len(self.nodes) + len(sources) - sum(stop - start - 1 for start, stop in self.layers)
        if min(size, max_cards or size) > MOST_CARDS:
            raise ValueError(
                f"This graph has {size:,} cards, and at most {MOST_CARDS} can be laid out. Pass max_cards="
                f"{MOST_CARDS} or less to fold it, or draw a result from earlier in the computation."
            )
        blocks = [folding.Block(x.start, x.stop, str(x.scope) * (x in closed), x.path, "layer") for x in described]
        self.plan = folding.plan(self.nodes, sources, variables, max_cards or size, self.keep, blocks)
        self.cards: list[Card] = []
        self.subjects: list[Node] = []  # The node that each card shows.
        self.card_of: dict[int, int] = {}  # By `id`, for everything on the tape.
        self.wires: list[Wire] = []
        self.wire_at: dict[tuple[int, int, int], Wire] = {}
        self.carried: dict[Wire, dict[Node, Value]] = {}
        self.rows = _rows(self.nodes, sources)
        self.written = {source.x: self.laid(source.x, source.value) for source in sources}
        self.grads: Gradients = {}
        self.probabilities = saturation.probabilities_behind(filter(saturation.is_saturated_log, self.nodes))
        with np.errstate(all="ignore"):
            self._add_cards(None if parameters is None else {t.node for t in parameters})
            self._add_wires()
            self._add_exits()
            self.picture = Picture(self.cards, self.wires, None, self._folded(size))
            if gradients and output.requires_grad:
                self._differentiate(grad)
            bypassed = {n for n, x in enumerate(self.subjects) if x in self.probabilities}
            marks.mark(self.picture, self.carried, bypassed)

    def laid(self, x: Node, array: Value) -> Value:
        """The value or a gradient of `x`, as it lies on paper."""
        return array.view(Row) if x in self.rows else array

    def _check_keep(self, sources: list[folding.Source]) -> None:
        if not any(self.keep is x for x in (*self.nodes, *(source.x for source in sources))):
            raise ValueError(
                "The result does not depend on wrt. Pass the very tensor that it was computed from, not a slice "
                "or a copy made afterwards."
            )

    # ---- Forward

    def _add_cards(self, parameters: set[Node] | None) -> None:
        plan, names = self.plan, self.names
        leaves = {}
        for source in plan.shown:
            name = names.of(source.x)
            self._add(source.x, "input", name, self.written[source.x])
            if source.x.requires_grad:
                leaves[source.x] = name
                self.cards[-1].path = source.x.path[:-1]
        for x in likely_parameters(leaves) if parameters is None else parameters & set(leaves):
            self.cards[self.card_of[id(x)]].role = "parameter"
        if plan.pooled:
            pool = self._add(CONSTANT, "input", f"{len(plan.pooled):,} more inputs", None)
            self.card_of.update({id(source.x): pool.number for source in plan.pooled})
        for block in plan.blocks:
            records, hidden = self.nodes[block.start : block.stop], plan.inside.get(block.start, [])
            last = records[-1]
            layer = self.layers.get((block.start, block.stop))
            spelt = not block.title or block.kind == "formula" or (block.kind == "module" and len(records) <= 3)
            formula = printed(self._expression(last, records)) if spelt else None
            card = self._add(last, "fold" if block.title else "result", names.of(last), last.value)
            card.formula, card.path, card.title = formula, block.path, look.visible(block.title)
            if not block.title and not any(map(np.ndim, last.args)):
                card.worked = self._worked(last)
            if isinstance(last.op, Fused):
                card.logits = ", ".join(names.of(last.parents[i]) for i in differentiable_inputs(last)[:3])
            elif saturation.is_saturated_log(last):
                squashes = [x for x, p in saturation.probabilities_behind([last]).items() if p.op.squash]
                card.logits = ", ".join(names.of(x.parents[0]) for x in squashes[:3])
            if layer is not None:
                self._describe(card, layer)
            elif block.kind == "formula":
                card.title, card.contents = "", block.title
            elif block.title and not spelt and "×" not in block.title:
                card.contents = folding.census(records)
            self.card_of.update(dict.fromkeys(map(id, [*records, *(source.x for source in hidden)]), card.number))

    def _describe(self, card: Card, layer: Layer) -> None:
        names, last = self.names, self.subjects[card.number]
        board = self.blackboards[card.number] = Blackboard(layer, names.of, names.variables, names.taken)
        card.formula, card.forward_lines = board.result(last), board.forward(last)
        if card.title != layer.scope:
            card.title = f"{card.title}: {layer.scope}"

    def _worked(self, node: Node) -> Formula | None:
        """The formula in numbers, unless rounding them would make it false, as in 1 − 1 = 0.0001."""
        numbers = [
            value if folding.is_number(x, value, self.names.variables) else look.rounded(value)
            for x, value in zip(node.parents, node.args)
        ]
        op = node.op
        if op is not None and (op.additive or op.logarithm) and op.elementwise:
            usual = np.log(op.logarithm.shift + numbers[0]) / op.logarithm.divisor if op.logarithm else None
            given = op.forward(*map(np.float64, numbers), **node.options) if usual is None else usual
            if not np.isclose(given, node.value, 0.1, 0, True):
                return None
        return printed(formulas.forward(node, list(map(symbol, numbers))))

    def _add(self, x: Node, role: str, name: str, value: Value | None) -> Card:
        card = Card(len(self.cards), role, name, value, "" if x is CONSTANT else self.names.gradient(x))
        self.cards.append(card)
        self.subjects.append(x)
        if x is not CONSTANT:
            self.card_of[id(x)] = card.number
        return card

    def _expression(self, node: Node, records: list[Node]) -> Symbol:
        """The formula of `node`, with those of the other `records` written into it."""
        inputs = self._symbols(node, skip=records)
        for i, x in enumerate(node.parents):
            if any(x is record for record in records):
                inputs[i] = self._expression(x, records)
        return formulas.forward(node, inputs)

    def _symbols(self, node: Node, skip: Iterable[Node] = ()) -> list[Symbol]:
        symbols, unnamed = [], set(map(id, skip))
        for x, value in zip(node.parents, node.args):
            if folding.is_number(x, value, self.names.variables):
                symbols.append(symbol(value))
            else:
                symbols.append(named("…" if id(x) in unnamed else self.names.of(x), value, self.written.get(x)))
        return symbols

    def _add_wires(self) -> None:
        for block in reversed(self.plan.blocks):
            target = self.card_of[id(self.nodes[block.start])]
            for node in self.nodes[block.start : block.stop]:
                for i, (x, value) in enumerate(zip(node.parents, node.args)):
                    if (key := self._key(node, target, i, x)) is None:
                        continue
                    if (wire := self.wire_at.get(key)) is None:
                        wire = self.wire_at[key] = Wire(len(self.wires), key[0], target)
                        self.wires.append(wire)
                        self.cards[wire.source].uses.append(wire)
                    wire.count += x is self.subjects[wire.source]
                    self.carried.setdefault(wire, {})[x] = value
        if len(self.wires) > MOST_WIRES:
            raise ValueError(
                f"This picture has {len(self.wires):,} wires, and at most {MOST_WIRES:,} can be laid out. "
                "Lower max_cards, to fold more of it."
            )

    def _add_exits(self) -> None:
        """Find the results other than its last that leave a fold, and the shares that come back through them."""
        for block in self.plan.blocks:
            records = self.nodes[block.start : block.stop]
            card = self.cards[self.card_of[id(records[0])]]
            leaving = {x for wire in card.uses for x in self.carried[wire]}
            if not (others := [x for x in records[:-1] if x in leaving]):
                continue
            card.exits = [(self.names.of(x), x.value) for x in others]
            reached = exits_reached(records, [*others, records[-1]])
            for wire in self.wires:
                if wire.target == card.number and wire.count:
                    exits = reached[self.subjects[wire.source]]
                    if exits != frozenset(records[-1:]):
                        wire.by_result = False
                        wire.through = tuple(map(self.names.of, sorted(exits or (), key=lambda x: x.order)))

    def _key(self, node: Node, target: int, i: int, x: Node) -> tuple[int, int, int] | None:
        """Which wire input `i` of `node` travels along. Several uses share one if it ends in −1 or −2."""
        source = self.card_of.get(id(x), target)
        if source == target:
            return None
        if self.subjects[source] is not x:
            return source, target, -2
        return source, target, -1 if self.cards[target].role == "fold" or len(node.parents) > WIDEST else i

    def _folded(self, size: int) -> str:
        folds = [block for block in self.plan.blocks if block.title and block.kind != "layer"]
        if not folds and not self.plan.pooled:
            return ""
        modules = sum(block.kind == "module" for block in folds)
        others = sum(block.stop - block.start for block in folds if block.kind != "module")
        what = [f"{modules} module{'s' * (modules > 1)}"] * (modules > 0) + [f"{others:,} ops"] * (others > 0)
        what += [f"{len(self.plan.pooled):,} inputs"] * bool(self.plan.pooled)
        return f"Folded {' and '.join(what)}: {len(self.cards)} cards stand for {size:,}. Raise max_cards to see more."

    # ---- Backward

    def _differentiate(self, grad: Data | None) -> None:
        output, name = self.output, self.cards[-1].name
        summed = grad is None and output.value.size != 1
        self.seed = seed_for(output.value, np.ones(output.value.shape) if summed else grad)
        self.picture.objective = f"Σ{name}" if summed else name if grad is None else "objective"
        one_pass = BackwardPass(output)
        self.grads = one_pass.run(self.seed, used=used_in(self.seed, grad), watch=self._watching)
        for card, x in zip(self.cards, self.subjects):
            if x.requires_grad:
                card.gradient = self.laid(x, self.grads[x] if x in self.grads else np.zeros_like(card.value)[()])
        for start, hidden in self.plan.inside.items():
            leaves = [source.x for source in hidden if source.x in self.grads]
            if len(leaves) <= 3:
                norms = [(self.names.gradient(x), look.norm(self.grads[x])) for x in leaves]
                self.cards[self.card_of[id(self.nodes[start])]].hidden_gradients = norms
        for (_, _, i), wire in self.wire_at.items():
            if (share := self.shares.pop(wire)) is not None:
                wire.share = self.laid(self.subjects[wire.source], share)
                self._add_rule(wire, i)
        for number, board in self.blackboards.items():
            self._add_backward_lines(self.cards[number], board)

    def _add_backward_lines(self, card: Card, board: Blackboard) -> None:
        """What a layer's rules need, and the rules of the tensors that have no card."""
        for x in board.layer.results.values():
            if x is not self.subjects[card.number] and x in self.grads:
                card.backward_lines.append(equation(name(self.names.gradient(x)), numbers(self.grads[x], brief=True)))
        card.backward_lines += board.backward()
        for x in dict.fromkeys(board.layer.inputs.values()):  # Another card may give it, and show something else.
            if x in self.grads and self.subjects[self.card_of[id(x)]] is not x and (rule := board.rule(x)):
                card.backward_lines.append(equation(join(words("share of "), name(self.names.gradient(x))), rule))
        hidden = [x for x in board.layer.parameters.values() if self.card_of.get(id(x)) == card.number]
        for x in hidden if len(hidden) <= MOST_RULES else ():
            if x in self.grads and (rule := board.rule(x)):
                card.backward_lines.append(equation(name(self.names.gradient(x)), rule))

    def _watching(self, pull: Pull) -> Pull:
        """`pull`, which also notes the shares that pass from one card to another."""
        card_of = self.card_of
        self.shares: Totals[Wire] = Totals()

        def wire_for(node: Node, i: int) -> Wire | None:
            """The wire that a share travels along, if it has one of its own."""
            if (key := self._key(node, card_of[id(node)], i, node.parents[i])) is None:
                return None
            self.wire_at[key].carries = True
            return None if key[2] == -2 else self.wire_at[key]

        def watched(node: Node, g: Value) -> Shares:
            shares, target = pull(node, g), card_of[id(node)]
            if node.op is take_elements:
                if node.parents[0].requires_grad and (wire := wire_for(node, 0)):
                    self.shares.add_read(wire, node, g)
            elif any(card_of[id(x)] != target for x, _ in shares):
                for i, (_, share) in zip(differentiable_inputs(node), shares):
                    if wire := wire_for(node, i):
                        self.shares.add(wire, share)
            return shares

        return watched

    def local_shares(self, node: Node, g: Value, wanted: Container[Node] | None = None) -> Shares:
        """What one node by itself makes of `g`."""
        if node in self.probabilities:
            node = saturation.accurate(node)
        if wanted is not None:
            node = variant(node, parents=tuple(x if x in wanted else CONSTANT for x in node.parents))
        return pull_back(node, g)

    def _add_rule(self, wire: Wire, i: int) -> None:
        target, node = self.cards[wire.target], self.subjects[wire.target]
        uses = self.cards[wire.source].uses
        wire.side = side_of(node, i) if i >= 0 else ""
        if not wire.side and node is self.output and sum(use.carries for use in uses if use.count) > 1:
            wire.side = "direct"  # Otherwise this one share would be written just as the whole gradient is.
        if board := self.blackboards.get(wire.target):
            wire.formula = board.rule(self.subjects[wire.source])
        if i < 0:
            if self.picture.is_scalar and wire.by_result and target.gradient != 0 and np.isfinite(target.gradient):
                wire.local = float(wire.share / target.gradient)
            return
        inputs, out = self._symbols(node), named(target.name, target.value)
        if self.picture.is_scalar:
            one = node.value.dtype.type(1)
            wire.local = float(self.local_shares(node, one)[differentiable_inputs(node).index(i)][1])
            rule = formulas.rule_for(node, i, symbol(one), out, inputs, wire.local)
        else:
            is_one = node is self.output and not node.value.ndim and target.gradient == 1
            g = symbol(target.gradient) if is_one else named(target.gradient_name, target.gradient)
            rule = formulas.rule_for(node, i, g, out, inputs, wire.share)
        if rule is not None:
            wire.formula, wire.spread = printed(rule), rule.core.size == 1 < rule.size


def differentiable_inputs(node: Node) -> list[int]:
    """The places of the inputs that `pull_back` returns a share for."""
    op = node.op
    assert op is not None
    return [i for i, x in enumerate(node.parents) if x.requires_grad and (op.variadic or op.rules[i] is not None)]


def side_of(node: Node, i: int) -> str:
    """Which operand input `i` is, if the op was given the same tensor more than once."""
    if sum(x is node.parents[i] for x in node.parents) == 1:
        return ""
    return ("left", "right")[i] if len(node.parents) == 2 else f"input {i + 1}"


def _rows(nodes: list[Node], sources: list[folding.Source]) -> set[Node]:
    """The vectors that only ever meet the rows of a matrix, as a layer's bias does. Any other is a column."""
    rows = {source.x for source in sources if np.ndim(source.value) == 1} if nodes else set()
    for node in nodes if rows else ():
        if node.value.ndim < 2 or not (is_layer(node) or (node.op and node.op.elementwise)):
            rows.difference_update(node.parents)
    return rows


def _check(output: object, max_cards: object, grad: object) -> None:
    if callable(getattr(output, "parameters", None)):
        raise TypeError(
            "A model has no graph until it has run. Pass a result, such as loss(model(x), d), or draw its units "
            "and weights with nn.draw_network(model, x, d, loss)."
        )
    if not isinstance(output, Tensor):
        raise TypeError(
            f"Only a Tensor has a graph, not {type(output).__name__}. Wrap the inputs in ag.Tensor, and pass the "
            "result that was computed from them."
        )
    if isinstance(grad, bool | np.bool_):
        raise TypeError(
            f"grad is the gradient that the backward pass starts from, so it cannot be {grad}. Leave it out, or "
            "for the forward pass alone use ag.draw(t, gradients=False)."
        )
    if (trace := tracing()) is not None:
        trace.refuse("A compiled function has no numbers to show. Draw or explain the plain function.")
    if max_cards is not None and (not isinstance(max_cards, int | np.integer) or max_cards < 8):
        raise ValueError(f"max_cards must be a whole number of 8 or more, or None to fold nothing, not {max_cards!r}.")
