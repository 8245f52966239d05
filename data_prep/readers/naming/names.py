"""What the name of a file, a folder or a dataset says: an outcome, a policy, an instruction."""

import re
from collections.abc import Iterable
from functools import lru_cache

from densejudge.data_prep.episodes.cameras import words

_SUCCESS = r"success(?:es|ful|fully)?|succeed(?:ed)?|succ|成功"
_FAILURE = r"fail(?:s|ed|ures?)?|unsuccess(?:ful)?|失败|失敗|[未不没]成功|没有成功"
_FILLER = r"(?:rollouts?|episodes?|ep|eval|demos?|videos?|vid|img|mov|trial|seed)"
_COUNTER = rf"(?:{_FILLER}\d*|(?:clip|take|run) ?\d+|\d+)"  # `take 2`, but not `take the lid off`
_CHINESE_FILLER = r"(?:的?(?:案例|样本|视频|数据|轨迹|回合|演示|示例))"
# After one of these, an outcome word does not say how the episode ended.
_HEDGE_BEFORE = (
    r"(?:no|not|non|un|never|without|false|partial|partially|partly|half|semi|near|nearly|almost"
    r"|maybe|or|low|mostly|部分|半|几乎|接近|差点|可能|是否|基本|非|无)"
    r"(?: a| quite)?"
)
# Beside one of these, an outcome word is part of the instruction.
_JOINED_BEFORE = r"from|after|before|until|with"
_JOINED_AFTER = (
    r"then|but|and|or|rates?|safe|recovery|detect\w*|classifier|partial\w*|unknown|none|nan|null"
    r"|[01]\.\d+|[\d.]+%|pct|percent"
    r"|率.*|与否|恢复.*|后.*|检测.*"
)
_OUTCOME = re.compile(
    rf"(?<![^ ])(?P<hedge>{_HEDGE_BEFORE} )?(?:is |任务 )?(?P<word>{_FAILURE}|{_SUCCESS})"
    rf"(?:(?: ?= ?| (?=(?:true|false|yes|no|是|否)(?: |$)))(?P<value>[^ ]*)|(?P<number> ?\d+))?"
    rf"(?: {_CHINESE_FILLER})?(?![^ ])",
    re.IGNORECASE,
)
_CHINESE_OUTCOME = re.compile(
    rf"(部分|半|几乎|接近|差点|可能|是否|基本|非|无)?((?:没有|[未不没])?成功|失败|失敗)"
    rf"({_CHINESE_FILLER}?)"
)
_BRACKETED = re.compile(r"[(\[（【]([^)\]）】]*)[)\]）】]")
_NUMBERED_SUCCESS = re.compile(rf"({_SUCCESS})[ _-]?(\d+)", re.IGNORECASE)
_VALUES = {
    **dict.fromkeys(["true", "yes", "1", "是"], True),
    **dict.fromkeys(["false", "no", "0", "否"], False),
}
_OUTCOME_HINT = re.compile(
    r"suc+es|succeed|\bsucc\b|fail"
    r"|\b(?:aborted|timeout|incomplete|unfinished|bad|negatives?)"
    r"(?: (?:\d+|runs?|episodes?|demos?|examples?|cases?|data))*$"
    r"|\b(?:true|false)$"
    r"|成功|失败|失敗|未完成|超时|负样本"
)
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Names whose layout a recorder fixes. They give an outcome, and no instruction.
_RECORDER_NAMES = (
    re.compile(rf"{_UUID}_s(?:uccess)?(?P<outcome>[01])(?![^_])"),  # Isaac-GR00T
    re.compile(r"^(?P<outcome>success|failure)_obj_(?:episode_\d|-?\d)"),  # SimplerEnv
)
_S_NUMBER = re.compile(r"[_-]s(\d+)$", re.IGNORECASE)
_TASK_FIELD = re.compile(r"(?i)(?:^| )(?:task|instruction|prompt)=(.*?)(?= [^ ]+=|$)")
_POLICY_HINT = re.compile(
    r"roll ?outs?\b|\b(?:evals?|evaluations?|inference|dagger|autonomous)\b|intervention"
    r"|评估|评测|測評|評估|测评|推理|接管"
)
_COLUMN_HINT = re.compile(
    r"\b(?:outcomes?|results?|verdict|ok|passed)\b|interven|takeover|结果|接管|干预"
)
_TAKEOVER_FLAG = re.compile(
    r"(?:(?:is|was|human) )*(?:interventions?|intervened?|intervening|take ?over|assisted)"
    r"(?: (?:flags?|active|mask))?"
)
_GENERIC_WORDS = re.compile(
    rf"{_COUNTER}|all|only|cases?|runs?|trials|data|clips|results?|outputs?|{_CHINESE_FILLER}",
    re.IGNORECASE,
)


@lru_cache(maxsize=1024)  # the episodes of a dataset share their folders
def parse_name(name: str) -> tuple[str, bool | None]:
    """The text and the outcome of a name such as `rollout_open_the_drawer_3_success`.

    The text is what remains without the outcome and the counters. It need not be an instruction.
    """
    if (outcome := _recorder_outcome(name)) is not None:
        return "", outcome
    text = _spaced(name)
    outcomes = set()
    for match in reversed(list(_OUTCOME.finditer(text))):
        before, after = text[: match.start()].strip(), text[match.end() :].strip()
        if _is_set_apart(match, before, after):
            outcomes.add(_outcome(match))
            text = f"{before} {after}".strip()
        else:
            outcomes.add(None)
    return _without_counters(text), outcomes.pop() if len(outcomes) == 1 else None


def has_task_field(name: str) -> bool:
    """Whether the name marks its instruction, as in `episode=3--task=lift_the_cup`."""
    return _TASK_FIELD.search(_spaced(name)) is not None


def may_be_outcome_flags(names: Iterable[str]) -> list[str]:
    """The names that end in `_s0` or `_s1`, unless an `_s2` shows that these are seeds."""
    numbers = {name: int(match[1]) for name in names if (match := _S_NUMBER.search(name))}
    return list(numbers) if max(numbers.values(), default=0) <= 1 else []


def counts_successes(names: Iterable[str]) -> bool:
    """Whether there is a name such as `success_2`, which shows that `success_0` is a count too."""
    return any(int(match[2]) > 1 for name in names for match in _NUMBERED_SUCCESS.finditer(name))


def without_success_count(name: str) -> str:
    return _NUMBERED_SUCCESS.sub(r"\1", name)


def hints_at_outcome(name: str) -> bool:
    """Whether the name has a word for success or failure, even one that gives no clear outcome."""
    return bool(_OUTCOME_HINT.search(" ".join(words(name)))) or _recorder_outcome(name) is not None


def hints_at_policy(name: str) -> bool:
    """Whether the name suggests that a policy was driving, as `rollout_pen` and `eval_act` do."""
    return bool(_POLICY_HINT.search(" ".join(words(name))))


def is_generic(name: str) -> bool:
    """Whether a name such as `failed_runs` or `rollouts` has no task or policy in it."""
    return all(
        _GENERIC_WORDS.fullmatch(word) or hints_at_policy(word)
        for word in parse_name(name)[0].split()
    )


def is_takeover_flag(column: str) -> bool:
    """Whether a column such as `intervention` marks the frames in which a person was driving."""
    last_part = re.split(r"[./]", column)[-1]
    return bool(_TAKEOVER_FLAG.fullmatch(" ".join(words(last_part))))


def column_doubt(unread_columns: Iterable[str], where: str) -> str:
    """Why columns that are not read suggest that some episodes failed. Empty if they do not."""
    for column in unread_columns:
        if hints_at_outcome(column) or _COLUMN_HINT.search(" ".join(words(column))):
            return f"{where} has the column {column!r}"
    return ""


def _recorder_outcome(name: str) -> bool | None:
    match = next(filter(None, (layout.search(name) for layout in _RECORDER_NAMES)), None)
    return None if match is None else match["outcome"] in ("1", "success")


def _spaced(name: str) -> str:
    """The name with spaces between its words. A minus sign and a decimal point are kept."""
    text = re.sub(r"(?i)(?:\.(?:zarr|zip|hdf5|h5))+$", "", name).replace("＝", "=")
    text = re.sub(_UUID, "_", text)
    text = _BRACKETED.sub(lambda m: f" {m[1]} " if _is_label(m[1]) else m[0], text)
    text = re.sub(r"(?<==)([01])\.0+(?!\d)", r"\1", text)
    text = re.sub(r"(?i)(success|succ|成功):", r"\1=", text)
    text = re.sub(r"(?<=[a-z\d])(?=Success|Fail|SUCCESS|FAIL)|(?<=ess)(?=True|False)", " ", text)
    text = _CHINESE_OUTCOME.sub(r" \1 \2 \3 ", text)
    # In `to_-90` the hyphen is a sign. In `take-2`, `a--2` and `a - 2` it separates.
    text = re.sub(r"(?<![_ =])-|-(?!\d)|(?<!\d)\.|\.(?!\d)|_", " ", text)
    return re.sub(r" ?= ?", "=", " ".join(text.split()))


def _is_label(bracketed: str) -> bool:
    return bracketed.isdigit() or hints_at_outcome(bracketed)


def _is_set_apart(match: re.Match[str], before: str, after: str) -> bool:
    """Whether an outcome word is a label, and not a word of the instruction."""
    if match["value"] is not None:
        return True
    neighbours = (before.rpartition(" ")[2], after.partition(" ")[0])
    if re.fullmatch(_JOINED_BEFORE, neighbours[0], re.IGNORECASE):
        return False
    if not match["number"] and re.fullmatch(_JOINED_AFTER, neighbours[1], re.IGNORECASE):
        return False
    return (
        bool(match["number"])
        or any(not word or re.fullmatch(_COUNTER, word, re.IGNORECASE) for word in neighbours)
        or (match["word"].isupper() and not match.string.isupper())
    )


def _outcome(match: re.Match[str]) -> bool | None:
    success = re.fullmatch(_SUCCESS, match["word"], re.IGNORECASE) is not None
    if match["hedge"]:
        return None
    if match["value"] is not None:
        value = _VALUES.get(match["value"].lower())
        # `failed=0` does not say that the task was done.
        return value if success else False if value else None
    if success and (match["number"] or "").strip() == "0":
        return None  # `success_0` may be the first success, or mean success=0
    return success


def _without_counters(text: str) -> str:
    if field := _TASK_FIELD.search(text):
        text = field[1]
    counter = rf"(?:{_COUNTER}|{_FILLER}=\d+|\d+(?:\.\d+)+)"
    return re.sub(rf"^(?:{counter}(?: |$))+|(?: {counter})+$", "", text, flags=re.IGNORECASE)
