"""The flags of every command that reads data."""

from collections.abc import Sequence

from densejudge.data_prep.readers import Episodes, read_episodes
from densejudge.settings import Settings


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

    def read(self, paths: Sequence[str], *, need_video: bool = True) -> Episodes:
        return read_episodes(
            paths,
            self.labels,
            columns=self.columns,
            outcomes=self.outcomes,
            cameras=self.cameras,
            joints=self.joints,
            score_scale=self.score_scale,
            need_video=need_video,
        )
