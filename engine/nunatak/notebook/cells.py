"""What a magic needs to know of the cell that called it."""

import dis
import sys
from types import FrameType

_DISPATCHERS = ("run_line_magic", "run_cell_magic")


def is_only_displayed() -> bool:
    """Whether the running magic's value goes to the screen, and not to a variable or a caller.

    IPython does not say, but the caller's next instruction does. If in doubt, the answer is no.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name not in _DISPATCHERS:
        frame = frame.f_back
    if frame is None or (caller := frame.f_back) is None:
        return False
    for step in dis.get_instructions(caller.f_code):
        if step.offset > caller.f_lasti:
            return step.opname == "PRINT_EXPR" or step.argrepr == "INTRINSIC_PRINT"
    return False


class Stopped(KeyboardInterrupt):
    """The stop button. It ends a loop around the magic too, as any KeyboardInterrupt does."""

    def _render_traceback_(self) -> list[str]:
        return ["The statement was interrupted."]
