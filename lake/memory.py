"""How much memory this process may use."""

import os
import resource
from pathlib import Path


def machine_memory() -> int:
    """Returns in bytes the least of the machine's memory, `ulimit -v`, and a container's or cluster job's limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    own = Path("/proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controller, name = line.split(":", 2)
        group = Path("/sys/fs/cgroup", controller, name.lstrip("/"))
        files = (
            folder / name for folder in (group, *group.parents) for name in ("memory.max", "memory.limit_in_bytes")
        )
        limits += [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()]
    return min(limit for limit in limits if limit > 0)
