"""The base of every settings class. Each class sits beside the code it configures."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

DeviceName = Literal["auto", "cpu", "cuda"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
