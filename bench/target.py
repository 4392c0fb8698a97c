"""A measured figure beside the bound that it must keep."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    figure: float
    bound: float
    detail: str = ""
    is_floor: bool = False

    @staticmethod
    def ratio(name: str, ours: float, theirs: float, unit: str, most: float) -> "Target":
        return Target(name, ours / theirs, most, f"{ours:.4g} {unit} / {theirs:.4g} {unit}")

    @property
    def holds(self) -> bool:
        return self.figure >= self.bound if self.is_floor else self.figure <= self.bound

    def __str__(self) -> str:
        bound = f"at {'least' if self.is_floor else 'most'} {self.bound:g}"
        verdict = "held" if self.holds else "MISSED"
        return f"{verdict:7} {self.name:52} {round(self.figure, 3):>7g}  {bound:14} {self.detail}".rstrip()
