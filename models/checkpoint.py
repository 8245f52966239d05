"""The checkpoint format: `judge.json`, and the trained weights in one safetensors file."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from densejudge.data_prep.episodes.episode import Part
from densejudge.data_prep.episodes.splits import read_split
from densejudge.errors import UserError
from densejudge.models.familiarity import Familiarity
from densejudge.models.instructions import KnownInstructions
from densejudge.models.migrations import FORMAT_VERSION, current_card, current_name
from densejudge.models.success import MIN_EPISODES_OF_EACH_OUTCOME
from densejudge.text import read_json

CARD_FILE = "judge.json"
WEIGHTS_FILE = "model.safetensors"  # the name under which the Trainer resumes
EXAMPLES_FILE = "examples.safetensors"  # only a few-shot judge with examples has it

# Which head of a PRM with a comparison gives success. `lower` is the lower of the two.
SuccessSource = Literal["backbone", "comparison", "lower"]


class Calibration(BaseModel):
    """The success threshold, and the validation episodes it was chosen on."""

    success_threshold: float = 0.5
    success_temperature: float = 1.0  # a grader's logits are divided by these
    source_temperature: float = 1.0
    successes: int = 0
    real_failures: int = 0
    truncated_successes: int = 0
    patience: float | None = None  # for `watch`, in seconds; only PRMs from format 3 on have it
    success_source: SuccessSource | None = None  # only a PRM with a comparison has a choice
    part_thresholds: dict[str, float] = {}  # the success threshold of each part, judging alone

    @property
    def validated(self) -> bool:
        return min(self.successes, self.real_failures) >= MIN_EPISODES_OF_EACH_OUTCOME


class MemoryCard(BaseModel):
    rate: float  # frames remembered each second
    longest: int  # the most that any history had in training
    summary_width: int


class TaskCard(BaseModel):
    """A task of a few-shot judge."""

    instructions: list[str]  # a hash of each
    successes: int  # how many examples it keeps
    failures: int
    # Why it gives no verdict, such as "2 more successes". Empty if it has enough examples.
    shortfall: str = ""

    @property
    def can_be_matched(self) -> bool:
        """One success must be left to compare with when another is left out."""
        return self.successes >= 2


class Training(BaseModel):
    """What scoring needs to know about how a judge was trained."""

    step: int = 0
    validation_error: float | None = None
    progress_end: float = 1.0
    datasets: list[str] = []  # the public datasets that its episodes are known to come from
    taught: list[str] = []  # the parts of a grader's verdict that it had labels for
    causes: list[str] = []  # of failure, which a reasoner can name
    stage_levels: dict[str, dict[str, float]] = {}  # by task, the progress at which each begins
    vocabulary: list[int] = []  # the tokens that it can write, under `answer_vocabulary`
    stage: str | None = None  # in words: which of a run's two stages this is, and how they compare
    wordings: list[str] = []  # a hash of each instruction and wording that it was trained on
    near_misses: list[str] = []  # and of each near miss
    model_labelled: int = 0  # training episodes with labels that a model gave
    reasoning_written: int = 0  # a reasoner's episodes whose reasoning came from the label table
    reasoning_generated: int = 0  # and those for which it was composed
    negatives_generated: bool = False  # it also learned from negatives, whose text is composed
    # The fingerprints that earlier runs, continued with --init_from, trained or chose on.
    inherited: dict[str, Part] = {}
    # Hashes of what must not count as unseen: its trajectories, and episodes its split left out.
    related: list[str] = []


class JudgeCard(BaseModel):
    """The contents of `judge.json`: a judge's config. Its figures are in the scorecard."""

    format_version: int = FORMAT_VERSION
    densejudge_version: str | None = None  # that trained it; 0.1.0 did not record this
    kind: str
    settings: dict[str, Any]  # the base model and its revision, and how inputs are built
    cameras: list[list[str]]  # each set of cameras that was trained on, the main one first
    domain: dict[str, Any] | None = None  # a grader's: the robots and motions it was trained on
    familiarity: Familiarity | None = None
    instructions: KnownInstructions | None = None  # if new texts are routed to these
    memory: MemoryCard | None = None  # a judge of progress may have one
    tasks: list[TaskCard] = []  # those that a few-shot judge has examples of
    calibration: Calibration = Calibration()
    training: Training = Training()

    @property
    def base_model(self) -> str:
        """The Hub id or folder of its backbone, or of its patch encoder if it has no backbone."""
        return self.settings.get("model") or self.settings["comparison_model"]

    @property
    def reads_instruction(self) -> bool:
        """A few-shot judge needs the instruction only to choose among several tasks."""
        return self.kind != "few_shot" or len(self.tasks) > 1


def is_untuned(folder: Path) -> bool:
    """Whether the folder holds a backbone, and no judge."""
    return (folder / "config.json").is_file() and not (folder / CARD_FILE).exists()


def read_card(folder: Path) -> JudgeCard:
    path = folder / CARD_FILE
    if not path.is_file():
        raise UserError(
            f"{folder}: there is no {CARD_FILE}, so this is not a judge. Give the output folder of "
            "a finished run, or one of its checkpoint-N folders."
        )
    contents = read_json(path)
    version = contents.get("format_version") if isinstance(contents, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(
            f"{path}: it has format {version}, and this densejudge reads up to {FORMAT_VERSION}. "
            "Upgrade densejudge."
        )
    try:
        stored = JudgeCard.model_validate(contents)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise UserError(f"{path}: {where}: {fault['msg']}. Restore the file.") from None
    return JudgeCard.model_validate(current_card(stored.model_dump()))


def seen_fingerprints(folder: Path) -> dict[str, Part]:
    """The episodes that a checkpoint, or one it continues, was trained or chosen on."""
    if is_untuned(folder):
        return {}
    training, split = read_card(folder).training, read_split(folder)
    chosen_on = [*split["validation"].values(), *training.related]
    validation: dict[str, Part] = dict.fromkeys(chosen_on, "validation")
    return validation | training.inherited | dict.fromkeys(split["train"].values(), "train")


def write_checkpoint(folder: Path, card: JudgeCard, weights: Mapping[str, Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_file(
        {name: weight.detach().cpu() for name, weight in weights.items()}, folder / WEIGHTS_FILE
    )
    write_card(folder, card)  # last, so that a folder with a card has whole weights


def write_card(folder: Path, card: JudgeCard) -> None:
    text = json.dumps(card.model_dump(), indent=1, ensure_ascii=False)
    (folder / CARD_FILE).write_text(text, encoding="utf-8")


def read_weights(folder: Path) -> dict[str, Tensor]:
    try:
        stored = load_file(folder / WEIGHTS_FILE)
    except (OSError, SafetensorError):
        raise _no_weights(folder / WEIGHTS_FILE) from None
    return {current_name(name): weight for name, weight in stored.items()}


def load_weights(folder: Path, model: nn.Module, *, without: tuple[str, ...] = ()) -> None:
    """`without` lists prefixes: stored weights whose names start with one are not loaded."""
    path, stored = folder / WEIGHTS_FILE, read_weights(folder)
    stored = {name: weight for name, weight in stored.items() if not name.startswith(without)}
    expected = {name: weight.shape for name, weight in trained_weights(model).items()}
    if expected != {name: weight.shape for name, weight in stored.items()}:
        raise UserError(
            f"{path}: these weights do not fit the model that {CARD_FILE} describes. Use the two "
            "files of one checkpoint, with the backbone it was trained on."
        )
    model.load_state_dict(stored, strict=False)


def trained_weights(model: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def weights_digest(folder: Path) -> str:
    try:
        with (folder / WEIGHTS_FILE).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        raise _no_weights(folder / WEIGHTS_FILE) from None


def _no_weights(path: Path) -> UserError:
    return UserError(f"{path}: the weights are missing or broken. Copy them again.")
