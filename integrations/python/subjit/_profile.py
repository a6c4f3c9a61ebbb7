"""Where the time of runs went, by kernel and by op type."""

from dataclasses import dataclass

from subjit import _core


@dataclass(frozen=True)
class ProfileRow:
    """Kernels with equal ops and work, or an op type. The numbers are sums over its calls."""

    ops: str
    """With commas between, and the leading op first."""
    nodes: str
    """Those of the first such kernel. Empty for an op type."""
    calls: float
    seconds: float
    fused_seconds: float
    """For an op type: the time of all kernels that have it, whichever op leads them."""
    flops: float
    bytes: float


class Profile:
    """Kernels' times. A fused kernel's whole time goes to the type of its leading op."""

    __module__ = "subjit"

    def __init__(self, totals: _core.Profile, runs: int) -> None:
        self._totals, self._runs = totals, runs

    @property
    def kernels(self) -> list[ProfileRow]:
        """The slowest row first."""
        return [ProfileRow(*row) for row in self._totals.rows(False, self._runs)]

    @property
    def op_types(self) -> dict[str, ProfileRow]:
        """The slowest first. An op that leads no kernel has only `fused_seconds`."""
        return {row[0]: ProfileRow(*row) for row in self._totals.rows(True, self._runs)}

    def table(self, columns: int = 80) -> str:
        """The tables of `subjit bench --profile`, at most this wide."""
        return self._totals.format(self._runs, columns)

    def __str__(self) -> str:
        return self.table()
