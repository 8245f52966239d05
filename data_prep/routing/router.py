"""Match a free instruction, in Chinese or English, to one that a policy was trained on."""

from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field

from densejudge.data_prep.language.details import Details
from densejudge.data_prep.language.embedding import DEFAULT_EMBEDDING, Embedder
from densejudge.data_prep.language.normalisation import alphanumeric
from densejudge.data_prep.routing.tables import SAMPLE_REGISTRY, read_registry
from densejudge.errors import UserError
from densejudge.settings import Settings

# Chosen on validation.csv, for the default embedding.
THRESHOLD, MARGIN = 0.65, 0.3


class RouterSettings(Settings):
    model: str = DEFAULT_EMBEDDING
    """A multilingual sentence embedding, by Hub id or folder."""
    threshold: float = Field(THRESHOLD, ge=-1, le=1)
    """Refuse when no template has this cosine similarity to the text."""
    margin: float = Field(MARGIN, ge=0, lt=1)
    """Refuse when the best task is not nearer than the next by this share of its distance."""
    device: str | None = None
    """Such as cpu or cuda:1. By default a GPU if there is one."""


@dataclass(frozen=True, kw_only=True)
class Route:
    instruction: str | None  # the registry's, or None for a refusal
    template: str  # the one that was matched, or that came nearest
    similarity: float
    refusal: str | None = None  # why there is no instruction


class Router:
    """Routes a text to the task with the nearest template, of those that it does not contradict.

    Args:
        registry: A table with the columns `instruction` and `wording`. By default, the one for the
            sample's tasks.
        model: A multilingual sentence embedding, by Hub id or folder.
        threshold: Refuse when no template has this cosine similarity to the text.
        margin: Refuse when the best task is not nearer than the next by this share of its distance.
        device: By default a GPU if there is one.
    """

    def __init__(
        self,
        registry: str | Path | None = None,
        *,
        model: str | Path = DEFAULT_EMBEDDING,
        threshold: float = THRESHOLD,
        margin: float = MARGIN,
        device: str | None = None,
    ) -> None:
        self._settings = RouterSettings.checked({"threshold": threshold, "margin": margin})
        self._tasks = read_registry(registry_path(registry))
        self._spellings = {alphanumeric(template): template for template in self._tasks}
        self._details = {
            task: Details.of_all(text for text, meant in self._tasks.items() if meant == task)
            for task in set(self._tasks.values())
            if task is not None
        }
        self._embedder = Embedder(model, device)
        self._vectors = self._embedder.embed(list(self._tasks))

    def route(self, text: str) -> Route:
        """The registry's instruction for this text, or the reason why it has none."""
        if not isinstance(text, str):
            raise UserError(f"route() takes one instruction as a str, not a {type(text).__name__}.")
        details = Details.of(text)
        known = self._spellings.get(alphanumeric(text))
        if known is not None and self._tasks[known] is not None:
            return Route(instruction=self._tasks[known], template=known, similarity=1.0)

        nearest = self._nearest_of_each_task(text)
        conflicts = {task: details.conflict_with(said) for task, said in self._details.items()}
        compatible = [n for n in nearest if n.instruction is None or not conflicts[n.instruction]]
        first, threshold = nearest[0], self._settings.threshold
        if not alphanumeric(text):
            return _refused(first, "it is empty")
        if first.similarity < threshold:
            return _refused(first, "no template is near")
        if details.question:
            return _refused(first, "it is a question, not a request")
        if details.negated and not details.stated:
            return _refused(first, "it says what not to do")

        near = [route for route in compatible if route.similarity >= threshold]
        if first.instruction and not any(route.instruction for route in near):
            return _refused(first, conflicts[first.instruction])
        if (best := near[0]).instruction is None:
            return _refused(best, "it is nearest to a wording that is to be refused")
        runner_up = next(
            (n for n in compatible if n is not best and n.instruction is not None), None
        )
        # A ratio of distances: a lead of 0.05 says much at 0.97, and little at 0.75.
        largest_ratio = 1 - self._settings.margin
        if runner_up and 1 - best.similarity > largest_ratio * (1 - runner_up.similarity):
            return _refused(best, f"it could be {best.instruction!r} or {runner_up.instruction!r}")
        return best

    def _nearest_of_each_task(self, text: str) -> list[Route]:
        """Each task's best template, nearest first. The wordings to refuse count as one task."""
        similarities = (self._vectors @ self._embedder.embed([text])[0]).tolist()
        routes: dict[str | None, Route] = {}
        for similarity, template in sorted(zip(similarities, self._tasks, strict=True))[::-1]:
            if (task := self._tasks[template]) not in routes:
                routes[task] = Route(instruction=task, template=template, similarity=similarity)
        return list(routes.values())


def registry_path(registry: str | Path | None) -> Path:
    return SAMPLE_REGISTRY if registry is None else Path(registry).expanduser()


def _refused(nearest: Route, why: str | None) -> Route:
    return replace(nearest, instruction=None, refusal=why)
