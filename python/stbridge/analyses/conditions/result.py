"""The tables of a comparison between conditions."""

from typing import Any

import pandas as pd


class ConditionComparison(dict[str, pd.DataFrame]):
    """Tables by name, which are also attributes. `attrs` has the options and the design."""

    attrs: dict[str, Any]

    @property
    def abundance(self) -> pd.DataFrame:
        return self["abundance"]

    @property
    def colocalization(self) -> pd.DataFrame:
        return self["colocalization"]

    @property
    def expression(self) -> pd.DataFrame:
        return self["expression"]

    @property
    def replicates(self) -> pd.DataFrame:
        return self["replicates"]
