"""`load_judge`. It imports torch only for a judge that runs in this process."""

from pathlib import Path

from densejudge.errors import UserError
from densejudge.models.judge import Judge


def is_url(checkpoint: str | Path) -> bool:
    return str(checkpoint).lower().startswith(("http://", "https://"))


def is_endpoint(checkpoint: str | Path) -> bool:
    return str(checkpoint).lower().startswith("openai:")


def load_judge(
    checkpoint: str | Path, *, device: str | None = None, success_threshold: float | None = None
) -> Judge:
    """Open a judge from a folder or a Hugging Face id, on a GPU if there is one.

    `general` is the bundled judge of progress, which was trained on many robots. A backbone that
    was never tuned opens as a judge too, and is read by its token probabilities. The address of
    `densejudge serve`, such as `http://127.0.0.1:8000`, gives the judge that it serves.
    `openai:MODEL` is an untuned model at the endpoint that OPENAI_BASE_URL names.

    With `success_threshold`, the judge gives a verdict by that threshold even where it has not
    earned one. It still gives none on pictures that cannot show the outcome.
    """
    if success_threshold is not None and not 0 <= success_threshold <= 1:
        raise UserError(f"success_threshold is {success_threshold}. Give a number from 0 to 1.")
    if device is not None and (is_url(checkpoint) or is_endpoint(checkpoint)):
        raise UserError(f"{checkpoint}: the server chooses the device. Leave out device=.")
    if is_url(checkpoint):
        from densejudge.deploy.serving.client import RemoteJudge

        served = RemoteJudge(str(checkpoint))
        served.given_threshold = success_threshold
        return served
    try:
        from densejudge.models.loading import load_checkpoint
    except ModuleNotFoundError as error:
        raise UserError(
            f"{checkpoint}: running a judge here needs {error.name}, which the client does not "
            "install. Start `densejudge serve` elsewhere, and give its http:// address."
        ) from error
    if is_endpoint(checkpoint):
        from densejudge.models.prompted.endpoint.judge import EndpointJudge

        remote = EndpointJudge(str(checkpoint))
        remote.given_threshold = success_threshold
        return remote
    judge = load_checkpoint(checkpoint, device=device)
    judge.given_threshold = success_threshold
    return judge
