"""Every setting: the schema of params.yaml."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from fairsid.audit.gate import GateSettings
from fairsid.data.reading.settings import DataSettings, Texts
from fairsid.data.split import SplitSettings
from fairsid.errors import InputError
from fairsid.model.network import ModelSettings
from fairsid.ranking.settings import RecommendSettings
from fairsid.recommend.rows import NamedRows
from fairsid.registry.settings import RegistrySettings
from fairsid.serving.settings import ServeSettings
from fairsid.settings import DeviceName, Settings
from fairsid.tokenizer.methods import TokenizeSettings
from fairsid.tokenizer.rebalance import RebalanceSettings
from fairsid.tokenizer.text import EmbedSettings
from fairsid.training.calibrate import CalibrateSettings
from fairsid.training.debias import DebiasSettings
from fairsid.training.generator.launch import LaunchSettings
from fairsid.training.generator.loop import TrainSettings
from fairsid.training.generator.two_stages import FinetuneSettings
from fairsid.training.recipes import FOLLOW_THE_RECIPE, RECIPES, Recipe, resolved
from fairsid.training.walk import RankSettings
from fairsid.training.warm import RetrainSettings
from fairsid.workspace.export_profile import IntakeSettings


class PipelineSettings(Settings):
    recipe: Recipe = Field(
        "default",
        description="crab or fsgr: that paper's whole system, in place of the sources and the "
        "ranker. Settings that say auto below follow it.",
    )
    seed: int = Field(0, ge=0, lt=2**32, description="The same seed gives the same model.")
    device: DeviceName = Field("auto", description="Where stages run. auto: a GPU if there is one.")
    objective: Texts = Field(
        [], description="Event types to predict; empty for the strongest that have 5,000 events."
    )
    rows: NamedRows = Field(
        {},
        description="Named sets of a request's fields, such as `home: {k: 12, variety: 0.5}`. A "
        "site then sends only `row`. The service follows changes with no restart.",
    )
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    embed: EmbedSettings = EmbedSettings()
    tokenize: TokenizeSettings = TokenizeSettings()
    rebalance: RebalanceSettings = RebalanceSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    rank: RankSettings = RankSettings()
    debias: DebiasSettings = DebiasSettings()
    recommend: RecommendSettings = RecommendSettings()
    calibrate: CalibrateSettings = CalibrateSettings()
    retrain: RetrainSettings = RetrainSettings()
    launch: LaunchSettings = LaunchSettings()
    intake: IntakeSettings = IntakeSettings()
    gate: GateSettings = GateSettings()
    registry: RegistrySettings = RegistrySettings()
    serve: ServeSettings = ServeSettings()

    def of_the_model(self) -> dict[str, Any]:
        """All but those that say how it is run, judged, kept and served."""
        return self.model_dump(exclude={"rows", "launch", "intake", "gate", "registry", "serve"})

    def check_levels(self, levels: int) -> None:
        """levels: of the IDs. For given ones, only their file tells."""
        limit = f"the {levels} levels of data.ids" if self.data.ids else "tokenize.levels"
        if (self.model.generated_levels or 0) > levels:
            raise InputError(f"model.generated_levels cannot exceed {limit}.")
        if max(self.rebalance.levels or [0]) > levels:
            raise InputError(f"rebalance.levels cannot exceed {limit}.")

    @model_validator(mode="before")
    @classmethod
    def _follow_the_recipe(cls, values: Any) -> Any:
        return resolved(values) if isinstance(values, Mapping) else values

    @model_validator(mode="after")
    def _every_setting_has_an_effect(self) -> Self:
        if not self.data.ids:
            self.check_levels(self.tokenize.levels)
        if self.debias.form == "train" and not (self.debias.strength and self.finetune.max_epochs):
            raise ValueError("debias.form=train needs a debias.strength and a second stage.")
        if self.debias.form == "train" and self.debias.frequencies == "recent":
            raise ValueError(
                "Recent events change after training, so they need debias.form=decode."
            )
        method = self.tokenize.method
        no_split = self.rebalance.share == 0 and "rebalance.share is 0"
        no_epochs = self.finetune.max_epochs == 0 and "finetune.max_epochs is 0"
        language_model = bool(self.model.backbone) and "model.backbone is a language model"
        cold = not self.retrain.warm_start and "retrain.warm_start is false"
        corrected = self.debias.strength is not None or self.debias.frequencies is not None
        no_offsets = corrected and "debias.strength or debias.frequencies replaces the offsets"
        overruled = {
            "model.lora_rank": not language_model and "model.backbone is null",
            "model.layers": language_model,
            "model.heads": language_model,
            "model.dropout": language_model,
            "retrain.max_epochs": cold,
            "split.targets": self.split.method != "time" and "split.method is not time",
            "split.windows": self.split.method != "time" and "split.method is not time",
            "split.share": self.split.method == "leave_last_out" and "the split is leave_last_out",
            "debias.budget": self.debias.strength is not None and "debias.strength is fixed",
            **dict.fromkeys(("debias.floor", "debias.column"), no_offsets),
            "debias.frequencies": self.debias.strength == 0 and "debias.strength is 0",
            "debias.schedule": not self.debias.correction("decode").by_token
            and "debias.frequencies counts no token",
            "tokenize.steps": method == "rq_kmeans" and "tokenize.method is rq_kmeans",
            "tokenize.latent": method == "rq_kmeans" and "tokenize.method is rq_kmeans",
            "tokenize.transport_weight": method != "bsq" and "tokenize.method is not bsq",
            "rebalance.levels": no_split,
            "rebalance.max_pieces": no_split,
            "rebalance.balance": no_split,
            "finetune.learning_rate": no_epochs,
            "finetune.lora_rank": no_epochs,
            "finetune.lora_alpha": no_epochs,
            "finetune.tree_weight": no_epochs,
            "finetune.tolerance": no_epochs,
        }
        if self.recipe != "default":
            unused = "model.generated_levels", "train.negatives", "train.item_dropout"
            for name in (*unused, *(f"rank.{field}" for field in RankSettings.model_fields)):
                overruled[name] = f"recipe={self.recipe} ranks by the whole ID's probability alone"
        if self.data.ids:
            fitting = TokenizeSettings.model_fields.keys() - {"dimensions"}
            overruled |= {f"tokenize.{name}": "data.ids gives the IDs" for name in sorted(fitting)}
        for name, reason in overruled.items():
            section, field = name.split(".")
            default = getattr(PipelineSettings.model_fields[section].default, field)
            unset = default, RECIPES[self.recipe].get(name, default)
            if reason and getattr(getattr(self, section), field) not in unset:
                default = "auto" if name in FOLLOW_THE_RECIPE else default
                raise ValueError(f"{name} has no effect, as {reason}. Reset it to {default}.")
        return self


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= (
            flatten(value, f"{prefix}{name}.")
            if isinstance(value, dict)
            else {prefix + name: value}
        )
    return flat
