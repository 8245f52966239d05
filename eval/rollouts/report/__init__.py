"""`report.html`: one file that holds its data, frames, style and scripts, and fetches nothing."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from densejudge.eval.rollouts.output import FORMAT_VERSION
from densejudge.eval.rollouts.report.explanations import (
    judge_lines,
    regression_sentences,
    terms_in,
)
from densejudge.eval.rollouts.report.page_data import page_data
from densejudge.eval.rollouts.results import AuditResults

_FOLDER = Path(__file__).parent


def write_report(
    results: AuditResults, labels: str | None, to_label: Collection[str], path: Path
) -> None:
    """`labels` is the audit's --labels, and `to_label` has the ids in `to_label.csv`."""
    templates = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    findings = defaultdict(list)
    for kind, text in results.findings:
        findings[kind].append(text)
    on_judges = [line for judge in results.judges for line in judge_lines(judge)]
    on_method = [
        *results.metric_settings.descriptions(),
        *results.notes,
        *results.agreements,
        *findings["difference"],
    ]
    templates.get_template("page.html").stream(
        results=results,
        audit=page_data(results, labels, to_label),
        findings=findings,
        judge_lines=judge_lines,
        judge_terms=terms_in(on_judges),
        method_terms=terms_in(on_method),
        regression_sentences=regression_sentences(results),
        modules=_modules(),
        format_version=FORMAT_VERSION,
    ).dump(str(path), encoding="utf-8")


def _modules() -> dict[str, str]:
    """An import map that holds each script, since a page opened from disk can fetch no module."""
    files = sorted((_FOLDER / "scripts").glob("*.js"))
    encoded = {file.name: b64encode(file.read_bytes()).decode() for file in files}
    return {f"report/{name}": f"data:text/javascript;base64,{js}" for name, js in encoded.items()}
