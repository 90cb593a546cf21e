"""Check each line of a printed explanation against the tape, knowing only its text and the names of the nodes."""

import itertools
import re
from collections import Counter, defaultdict

import numpy as np
from viz_readback import evaluate, number

from autograd_mini.core import history, pull_back

TOLERANCE = {"rtol": 1e-7, "atol": 1e-9}


def count(text):
    return int(text.replace(",", ""))


def assert_reads(text, true, names):
    """That a formula or a list of numbers is `true`."""
    if large := re.fullmatch(r"\(([\d×]+), norm (.+)\)", text):
        assert tuple(map(int, large[1].split("×"))) == np.shape(true)
        np.testing.assert_allclose(number(large[2]), np.linalg.norm(true), **TOLERANCE)
    elif re.fullmatch(r"[][, \d.−×⁻⁰¹²³⁴-⁹]+", text) and text[0] == "[":
        numbers = [number(piece) for piece in re.findall(r"[^][, ]+", text)]
        np.testing.assert_allclose(numbers, np.ravel(true), **TOLERANCE)
    else:
        value = evaluate(text.replace(" × ", "·").removesuffix(" in each element"), names)
        assert value.size == (1 if text.endswith(" in each element") else np.size(true)), text
        np.testing.assert_allclose(np.ravel(true), np.resize(value, np.size(true)), **TOLERANCE, err_msg=text)


class Audit:
    """`nodes` has every node of the tape by name. `seen` counts the kinds of line that were checked."""

    def __init__(self, output, nodes):
        self.output, self.nodes, self.seen = output, nodes, Counter()
        self.tape = [node for node in history(output) if node.op]
        self.grads = self.pulled(self.tape, {output: np.ones_like(output.value)})
        self.names = {name: node.value for name, node in nodes.items()}
        for name, node in nodes.items():
            self.names[f"∇{name}"] = self.names[f"δ{name[1:]}" if name[0] == "u" else f"∇{name}"] = self.grads.get(node)
        self.records = {}  # What each result that is shown stands for.

    def pulled(self, records, seeds):
        grads = dict(seeds)
        for node in reversed(records):
            for x, share in pull_back(node, grads[node]) if node in grads else ():
                grads[x] = grads.get(x, 0) + share
        return grads

    def check(self, text):
        self.totals, self.finished, self.cards = {}, set(), 0
        for section in text.split("\n\n"):
            title, *lines = section.split("\n  ")
            if "path" in title:
                self.paths(title, lines)
                continue
            check = {"Forward": self.forward, "Gradients": self.gradient, "Notes": self.note}.get(title, self.backward)
            for line in lines:
                try:
                    check(line)
                except AssertionError as error:
                    error.add_note(f"In the line: {line}")
                    raise
        assert self.finished == set(self.totals), "a gradient was left at 'so far'"

    def forward(self, line):
        line, *others = re.sub(r"  \(in .*\)$", "", line).split(";  ")
        name, *sides = line.split(" = ")
        node, self.cards = self.nodes[name], self.cards + 1
        if node.op:
            done = sum(map(len, self.records.values()))
            self.records[node] = self.tape[done : self.tape.index(node) + 1]
            if title := re.fullmatch(r"\((.*(?:ops|  × [\d,]+)|part \d+|layer \d+)\)", sides[0]):
                self.title(title[1], self.records[node])
                sides = sides[1:]
            exits, shown = self.exits(node)[:-1], [other for other in others if other.startswith("also ")]
            assert len(exits) == len(shown) + sum(count(other.split()[1]) for other in others[len(shown) :])
            for x, other in zip(exits, shown):
                assert self.nodes[other.split()[1]] is x
                assert_reads(other.split(" = ")[1], x.value, self.names)
        for side in sides:
            assert_reads(side, node.value, self.names)
        self.seen["forward"] += 1

    def title(self, title, records):
        what, _, rounds = title.partition("  × ")
        rounds = count(rounds or "1")
        if what.endswith(" ops"):
            assert len(records) == count(what[:-4]) * rounds
        elif scopes := re.fullmatch(r"(\w+ \d+)(?: … (\w+ \d+))?", what):
            runs = [path for path, _ in itertools.groupby(node.path[0] for node in records)]
            assert (runs[0], runs[-1], len(runs)) == (scopes[1], scopes[2] or scopes[1], rounds)
        else:
            assert [node.op.name for node in records] == what.split(", ") * rounds
        self.seen["repeat" if rounds > 1 else "fold"] += 1

    def exits(self, last):
        used = {x for node in self.tape[self.tape.index(last) + 1 :] for x in node.parents}
        return [x for x in self.records[last] if x in used or x is last]

    def from_outside(self, last, x):
        """The gradient that comes to `x` from beyond the fold that ends with `last`."""
        later = self.tape[self.tape.index(last) + 1 :]
        shares = [g for node in later if x in node.parents for p, g in pull_back(node, self.grads[node]) if p is x]
        return sum(shares) if later else self.grads[x]

    def subject(self, text):
        name = text.split("/∂")[1] if text[0] == "∂" else text[1:] if text[0] == "∇" else "u" + text[1:]
        assert text[0] != "∂" or self.nodes[text[1:].split("/∂")[0].lstrip("Σ")] is self.output
        return self.nodes[name]

    def gradient(self, line):
        left, numbers = line.split(" = ")
        assert_reads(numbers, self.grads[self.subject(left)], self.names)

    def backward(self, line):
        if not re.match(r"\d+\. ", line):
            return self.gradient(line)
        left, first, *rest = line.split(". ", 1)[1].split(" = ")
        x = self.subject(left.removesuffix(" so far"))
        assert first.startswith("so far + ") == (x in self.totals) and x not in self.finished
        before, share = self.totals.get(x), self.share(first.removeprefix("so far + "), x)
        total = self.totals[x] = share if before is None else before + share
        for side in rest[:-1]:
            if before is not None:
                old, side = side.split(" + ", 1)
                assert_reads(old, before, self.names)
            assert_reads(re.sub(r"^\((−[\d.×⁻⁰¹²³⁴-⁹]+)\)$", r"\1", side), share, self.names)
        assert_reads([first, *rest][-1], total, self.names)
        if not left.endswith(" so far"):
            np.testing.assert_allclose(total, self.grads[x], **TOLERANCE)
            self.finished.add(x)

    def share(self, text, x):
        """What a share comes to, if it means what it says."""
        if through := re.fullmatch(r"\(share(?:s of ([\d,]+) uses,)? through (the fold that ends with )?(.+)\)", text):
            exits = [self.nodes[name] for name in re.split(", | and ", through[3])]
            (last,) = {last for last, records in self.records.items() for node in exits if node in records}
            assert count(through[1] or "1") == sum(node.parents.count(x) for node in self.records[last])
            self.seen["many exits" if through[2] else "several exits"] += 1
            exits = self.exits(last) if through[2] else exits
            return self.pulled(self.records[last], {node: self.from_outside(last, node) for node in exits})[x]
        if chain := re.fullmatch(r"(\S+)(?: × |·)∂(\S+)/∂(\S+)(?: \((.+)\))?", text):
            target = self.nodes[chain[2]]
            assert self.subject(chain[1]) is target and self.nodes[chain[3]] is x
            self.seen["chain rule" if len(self.records[target]) == 1 else "one exit"] += 1
            if chain[4] in ("left", "right"):
                return pull_back(target, self.grads[target])[chain[4] == "right"][1]
            return self.pulled(self.records[target], {target: self.grads[target]})[x]
        self.seen["rule"] += 1
        value = evaluate(re.sub(r"^\((−.*) in each element\)$| in each element$", r"\1", text), self.names)
        assert value.size == (1 if " in each element" in text else x.value.size)
        return np.resize(value, x.value.shape)

    def paths(self, title, lines):
        wrt = self.nodes[re.search(r"paths? to ([^,]+)", title)[1]]
        ways = defaultdict(int, {self.output: 1})
        for node in reversed(self.tape):
            for x in node.parents:
                ways[x] += ways[node]
        told = title.split()[1]
        assert ways[wrt] >= 10**18 if title.startswith("Over") else ways[wrt] == (1 if told == "one" else count(told))
        total = 0
        for line in lines:
            route, share = line.split(":  ")
            if others := re.fullmatch(r"the other ([\d,]+) together", route):
                assert count(others[1]) == ways[wrt] - len(lines) + 1
            elif "…" not in route and "together" not in route:
                self.route(route.split(" → "), share)
            if "norm" in share:
                return
            *product, share = share.split(" = ")
            share = np.array([number(piece) for piece in re.findall(r"[^][, ]+", share)])
            for side in product:
                assert_reads(side, share, self.names)
            total += share
        np.testing.assert_allclose(total, np.ravel(self.grads[wrt]), **TOLERANCE)
        self.seen["paths"] += 1

    def route(self, stops, share):
        at = self.nodes[stops[0]]
        g = self.grads[at]
        for stop in stops[1:]:
            x = self.nodes[stop.split(" (")[0]]
            g, at = [part for p, part in pull_back(at, g) if p is x][stop.endswith("(right)")], x
        assert_reads(share.split(" = ")[-1], g, self.names)

    def note(self, line):
        if folded := re.match(r"Folded (.*): (\d+) cards stand for ([\d,]+)\.", line):
            told = Counter({kind[0]: count(n) for n, kind in re.findall(r"([\d,]+) (\w+)", folded[1])})
            assert int(folded[2]) == self.cards + bool(told["i"]) and count(folded[3]) == len(self.nodes)
            hidden = sum(len(records) for records in self.records.values() if len(records) > 1)
            assert told["o"] <= hidden if told["m"] else told["o"] == hidden
            self.seen["inputs pooled" if told["i"] else "folded"] += 1
        else:
            via, name = re.fullmatch(r"(\S+): passes 0 to (\S+)", line).groups()
            last, x = self.nodes[via], self.nodes[name]
            seeds = {node: self.from_outside(last, node) for node in self.exits(last)}
            shares = [g for p, g in pull_back(last, self.grads[last]) if p is x]
            assert not np.any(self.pulled(self.records[last], seeds)[x]) or not all(map(np.any, shares))
