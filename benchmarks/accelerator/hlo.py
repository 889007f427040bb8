"""Kernels and bytes of a compiled GPU program, counted from its text. Caches are ignored."""

import functools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_HEADER = re.compile(r"(ENTRY )?%([\w.-]+) .*\{")
_LINE = re.compile(r" +(?:ROOT )?%(?P<name>[\w.-]+) = (?P<type>.+?) (?P<kind>[a-z][a-z-]*)\((?P<operands>.*?)\)(?:,|$)")
_ARRAY = re.compile(r"([a-z]+)(\d*)\[([\d,]*)\]")
_NO_KERNEL = ("parameter", "constant", "bitcast", "tuple", "get-tuple-element", "opt-barrier")
_TAKES_PART = ("slice", "dynamic-slice", "gather")
_UPDATE_OPERAND = {"dynamic-update-slice": 1, "scatter": -1}


class Instruction(NamedTuple):
    kind: str
    bytes: int  # of its result
    operands: list[str]
    text: str


class Traffic(NamedTuple):
    kernels: int
    bytes: int


class Program:
    def __init__(self, text: str) -> None:
        self.computations: dict[str, dict[str, Instruction]] = {}
        for line in text.splitlines():
            if header := _HEADER.fullmatch(line):
                instructions = self.computations[header[2]] = {}
                self.entry = header[2] if header[1] else getattr(self, "entry", "")
            elif found := _LINE.match(line):
                operands = re.findall(r"%([\w.-]+)", found["operands"])
                instructions[found["name"]] = Instruction(found["kind"], _bytes(found["type"]), operands, line)

    def loops(self, computation: str) -> Iterator[tuple[str, bool]]:
        """The body of each loop in a computation, and whether its number of turns is known when compiling."""
        for instruction in self.computations[computation].values():
            if instruction.kind == "while":
                yield _callees(instruction, "body")[0], "known_trip_count" in instruction.text

    def traffic(self, computation: str) -> Traffic:
        """Of one pass, with one turn of each loop in it and the heavier side of each branch."""
        instructions, parts = self.computations[computation], []
        for instruction in instructions.values():
            if instruction.kind in ("while", "conditional", "call"):
                inner = map(self.traffic, _callees(instruction, r"(?:body|to_apply|\w+_computations?)"))
                parts.append(max(inner, key=lambda traffic: traffic.bytes))
            elif instruction.kind == "fusion":
                parts.append(Traffic(1, _fusion_bytes(self.computations[_callees(instruction, "calls")[0]])))
            elif instruction.kind not in _NO_KERNEL:
                parts.append(Traffic(1, instruction.bytes + sum(instructions[o].bytes for o in instruction.operands)))
        return Traffic(sum(part.kernels for part in parts), sum(part.bytes for part in parts))


def _bytes(type_text: str) -> int:
    arrays = _ARRAY.findall(re.sub(r", [su]8\[\d+\]\{0\}\)$", "", type_text))  # without a library's scratch space
    return sum(int(bits or 8) // 8 * math.prod(map(int, filter(None, sizes.split(",")))) for _, bits, sizes in arrays)


def _callees(instruction: Instruction, role: str) -> list[str]:
    return re.findall(r"%([\w.-]+)", " ".join(re.findall(rf"{role}=(\{{.*?\}}|\S+)", instruction.text)))


def _fusion_bytes(instructions: dict[str, Instruction]) -> int:
    """An operand counts by what is taken from it, and an update in place by the update."""

    @functools.cache
    def needed(name: str) -> float:
        """The share of an array that the results depend on. A fusion computes no more than that."""
        own, whole, pieces = instructions[name], 0.0, 0.0
        users = {key: user for key, user in instructions.items() if name in user.operands}
        for key, user in users.items():
            if user.kind in _TAKES_PART and user.operands[0] == name:
                pieces += needed(key) * user.bytes / max(own.bytes, 1)
            elif user.kind not in _UPDATE_OPERAND or user.operands[0] != name:
                whole = max(whole, 1 if user.kind == "broadcast" else needed(key))
        return min(1, max(whole, pieces)) if users else 1

    def written(instruction: Instruction) -> int:
        if instruction.kind in ("tuple", "bitcast"):
            return sum(written(instructions[name]) for name in instruction.operands)
        if instruction.kind in _UPDATE_OPERAND:
            return min(instruction.bytes, instructions[instruction.operands[_UPDATE_OPERAND[instruction.kind]]].bytes)
        return instruction.bytes

    root = next(each for each in instructions.values() if each.text.lstrip().startswith("ROOT"))
    return written(root) + round(
        sum(needed(name) * each.bytes for name, each in instructions.items() if each.kind == "parameter")
    )
