"""What was measured: a file with one JSON object a line."""

import json
from dataclasses import asdict, dataclass


@dataclass(frozen=True, kw_only=True)
class Result:
    name: str
    group: str
    size: str
    source: str
    target: str
    via: str
    failure: str | None = None  # if a command failed, there are no figures
    source_bytes: int = 0
    rounds: int = 0
    seconds: float = 0
    cpu: float = 0
    beside: float | None = None
    beside_cpu: float | None = None
    limit: float | None = None
    memory: int = 0
    memory_limit: float | None = None

    @property
    def ratio(self):
        return self.beside and self.seconds / self.beside

    @property
    def shares(self):
        """The time and the memory, each as a multiple of its target, where it has one."""
        pairs = {"time": (self.ratio, self.limit), "memory": (self.memory, self.memory_limit)}
        return {what: value / limit for what, (value, limit) in pairs.items() if limit}

    @property
    def verdict(self):
        if self.failure:
            return "failed"
        missed = [what for what, share in self.shares.items() if share > 1]
        if missed:
            return f"misses {' and '.join(missed)}"
        return "holds" if "time" in self.shares else "memory holds" if self.shares else "no target"

    def __str__(self):
        if self.failure:
            return f"{self.name:<52} failed: {self.failure}"
        time = f"{self.seconds:6.2f} s (CPU {self.cpu:6.2f})"
        if self.beside:
            time += f" / {self.beside:6.2f} s (CPU {self.beside_cpu:6.2f}) = {self.ratio:5.2f}"
        if self.limit:
            time += f" of {self.limit:g}"
        memory = f"{self.memory / 1e6:5.0f}" + (f" of {self.memory_limit / 1e6:.0f}" if self.memory_limit else "")
        return f"{self.name:<52} {time:<63} {memory + ' MB':<17} {self.verdict}"


def append(path, results):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(f"{json.dumps(asdict(result))}\n" for result in results)


def read(path):
    """By name. Of a row that was measured again, the last result counts."""
    results = (Result(**json.loads(line)) for line in path.read_text().splitlines())
    return {result.name: result for result in results}
