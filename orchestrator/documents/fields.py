"""The field types that users' files are made of."""

from decimal import Decimal
from typing import Any

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


Text = str  # as typed: `no`, `017` and `1.10` stay text
Texts = tuple[str, ...]  # a list, or one value
Data = Any  # JSON, by YAML 1.2's rules
Dollars = Decimal
ModelName = str  # provider:model
Target = str  # module:function
