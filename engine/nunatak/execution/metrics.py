"""What a statement cost."""

from dataclasses import dataclass


@dataclass(slots=True)
class Metrics:
    """Counts add up over a statement's scans. A file that is read is one that was not pruned."""

    planning_seconds: float = 0.0
    execution_seconds: float = 0.0
    rows: int = 0
    manifests_total: int = 0
    manifests_read: int = 0
    files_total: int = 0
    files_read: int = 0
    delete_files_read: int = 0
    row_groups_pruned: int = 0  # by their bounding boxes, within the files that are read
    # On a cluster:
    tasks: int = 0
    task_seconds: float = 0.0  # summed over the tasks
    task_peak_bytes: int = 0  # the most that a worker's process was seen to hold, with its caches
    dispatch_seconds: float = 0.0  # of the driver's processor, to cut, send and gather stages
    exchanged_bytes: int = 0  # of the rows that tasks gave
    fetched_bytes: int = 0  # of those that came to the driver
