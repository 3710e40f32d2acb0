"""DataFusion leaves a file that it cannot find out of a scan, in silence. This notices."""

from collections.abc import Iterator
from urllib.parse import unquote

from datafusion import ExecutionPlan

from nunatak.execution.stage import Stage

# In DataFusion's protobuf, field 1 leads from a plan to its Parquet scan, that scan's
# configuration, each group of files, each file and its path.
_DEPTH_OF_PATH = 5


def absent_files(plan: ExecutionPlan, stage: Stage) -> set[str]:
    """The files that the stage expects and the plan does not read."""
    if not stage.expected_files:
        return set()
    ctx = stage.ctx.with_python_udf_inlining(enabled=False)  # or it would pickle our functions
    planned = {
        bytes(path).decode()
        for leaf in _leaves(plan)
        if "file_type=parquet" in leaf.display()
        for path in _first_fields(memoryview(leaf.to_bytes(ctx)), _DEPTH_OF_PATH)
    }
    return {url for url in stage.expected_files if unquote(url.split("/", 3)[3]) not in planned}


def _leaves(plan: ExecutionPlan) -> Iterator[ExecutionPlan]:
    stack = [plan]
    while stack:
        top = stack.pop()
        if children := top.children():
            stack.extend(children)
        else:
            yield top


def _first_fields(message: memoryview, depth: int) -> Iterator[memoryview]:
    """Each field 1 of a protobuf message, followed `depth` times. Such fields are written first."""
    at = 0
    while at < len(message) and message[at] == 0x0A:
        length = shift = 0
        while True:
            at += 1
            length |= (message[at] & 0x7F) << shift
            shift += 7
            if message[at] < 0x80:
                break
        field = message[at + 1 : at + 1 + length]
        at += 1 + length
        yield from _first_fields(field, depth - 1) if depth > 1 else (field,)
