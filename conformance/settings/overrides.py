"""Overrides, which judge some tests by another profile, or by a tolerance of the user's own."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from opcert.conformance.settings.scope import Scope
from opcert.conformance.settings.values import ProfileName
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.acceptance.rules import Tolerance

_NonNegative = Annotated[float, Field(ge=0)]


class Override(Scope):
    """One `override` table of a settings file. `Scope` has the fields that select its tests."""

    profile: ProfileName | None = None
    rtol: _NonNegative | None = None
    atol: _NonNegative | None = None
    ulps: _NonNegative | None = None
    reason: str = ""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if bool(self.profile) == bool(self._tolerances):
            raise ValueError("an override needs either a profile, or some of rtol, atol and ulps")
        return self

    @property
    def _tolerances(self) -> dict[str, float]:
        given = {"rtol": self.rtol, "atol": self.atol, "ulps": self.ulps}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def accuracy(self) -> Accuracy:
        if self.profile:
            return Accuracy(self.profile)
        return Accuracy(tolerance=Tolerance(**self._tolerances))

    def text(self) -> str:
        rule = ", ".join(f"{name} {value:g}" for name, value in self._tolerances.items())
        reason = f" ({self.reason})" if self.reason else ""
        return f"{self.scope_text()}: {rule or f'{self.profile} profile'}{reason}"
