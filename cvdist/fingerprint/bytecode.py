"""What a function reads, as its bytecode shows. Logs and counters, which it only writes, cannot change a score."""

import dis
from functools import cache
from types import CodeType
from typing import NamedTuple

_ADDING = {"append", "appendleft", "extend", "add", "write", "put"}


class Uses(NamedTuple):
    """The names in a piece of code and in the code inside it."""

    names: frozenset[str]  # globals, attributes and variables of enclosing functions
    read: frozenset[str]
    imports: frozenset[tuple[str, int]]  # with the number of leading dots
    texts: frozenset[str]


@cache
def uses_of(code: CodeType) -> Uses:
    instructions = list(dis.get_instructions(code))

    def start(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
        where = instruction.positions
        return (where.lineno, where.col_offset) if where and where.col_offset is not None else None

    # In `log.append(x)` and `self.calls += 1`, the loads of the target start where the writing instruction does.
    writes = {start(each) for each in instructions if _is_write(each)} - {None}
    loads = (each for each in instructions if each.opname.startswith("LOAD_") and start(each) not in writes)
    read = {each.argval for each in loads if isinstance(each.argval, str)}
    imports = set()
    for at, each in enumerate(instructions):
        if each.opname == "IMPORT_NAME":
            level, members = [each.argval for each in instructions[:at] if each.opname != "EXTENDED_ARG"][-2:]
            imports |= {(".".join(filter(None, [each.argval, name])), level) for name in ("", *(members or ()))}
    texts = {each for each in code.co_consts if isinstance(each, str)}
    own = {*code.co_names, *code.co_freevars}, read, imports, texts
    inner = [uses_of(each) for each in code.co_consts if isinstance(each, CodeType)]
    return Uses(*(frozenset().union(*parts) for parts in zip(own, *inner)))


def _is_write(instruction: dis.Instruction) -> bool:
    name = instruction.opname
    adds = name == "LOAD_ATTR" and instruction.argval in _ADDING
    return adds or name in ("STORE_SUBSCR", "STORE_ATTR") or (name == "BINARY_OP" and instruction.argrepr.endswith("="))
