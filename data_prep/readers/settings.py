"""The flags of every command that reads data."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from densejudge.data_prep.readers import Episodes, read_episodes
from densejudge.data_prep.readers.options.choosing import is_list_file
from densejudge.settings import Settings

_ABOUT_ONE_DATASET = ("labels", "outcomes", "episodes", "fps", "flip", "swap_red_blue")


class ReadSettings(Settings):
    labels: str | None = None
    """A label table (CSV, TSV, JSON or .xlsx), in place of each folder's labels.csv."""
    outcomes: str | dict[str, str] | None = None
    """success, failure or unknown, for each episode that no table labels. Or FOLDER=success,..."""
    columns: str | dict[str, str] | None = None
    """Your table's names for the label columns, such as score=Quality,success=OK."""
    score_scale: str | None = None
    """The worst and best of your table's scores, such as 0-100. By default 1-10."""
    cameras: str | list[str] | None = None
    """The cameras to use, as MAIN,WRIST,... By default all, led by the first not on a wrist."""
    joints: str | None = None
    """The LeRobot column of joint positions. By default observation.state or the like."""
    episodes: str | int | list[str | int] | None = None
    """Only these episodes: ids and ranges, such as 0-9,12, or a file of ids. By default all."""
    # From left to right, so that the text of a flag becomes a number or a boolean if it is one.
    fps: float | str | dict[str, float] | None = Field(default=None, union_mode="left_to_right")
    """The true frames a second, in place of the stored or assumed rate. Or FOLDER=15,..."""
    flip: bool | str | dict[str, bool] | None = Field(default=None, union_mode="left_to_right")
    """The frames are stored upside down: mirror them top to bottom. Or FOLDER=true,..."""
    swap_red_blue: bool | str | dict[str, bool] | None = Field(
        default=None, union_mode="left_to_right"
    )
    """The frames are stored as BGR: swap red and blue. Or FOLDER=true,..."""

    @field_validator("episodes")
    @classmethod
    def _absolute_if_a_file(cls, episodes: Any) -> Any:
        """A run's recipe must find the file from any working folder."""
        return str(Path(episodes).expanduser().absolute()) if is_list_file(episodes) else episodes

    def read(self, paths: Sequence[str], *, need_video: bool = True) -> Episodes:
        options = self.model_dump(include=set(ReadSettings.model_fields))
        return read_episodes(paths, **options, need_video=need_video)

    def for_other_data(self) -> Self:
        """The settings for a second dataset, such as a benchmark: without what is of the first."""
        return self.model_copy(update=dict.fromkeys(_ABOUT_ONE_DATASET))

    def as_flags(self, without: Collection[str] = ()) -> list[str]:
        """The words of a command line that reads data in the same way."""
        given = self.model_dump(include=ReadSettings.model_fields.keys() - without)
        return [
            word
            for key, value in given.items()
            if value is not None
            for word in (f"--{key}", _as_typed(value))
        ]


def _as_typed(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_as_typed(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
