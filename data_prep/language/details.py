"""Extract the keywords that tell two tasks apart, such as colours, in English and Chinese.

To an embedding, and at times to an entailment model, "open" is nearly "close" and "blue" is nearly
"yellow". These words are few and the same for every robot, so they are looked up.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

_HAN = r"[\u3400-\u9fff]"


def _en_zh(english: str, chinese: str) -> re.Pattern[str]:
    # \b would not do: it sees no boundary in 把red.
    return re.compile(rf"(?<![a-z])(?:{english})(?![a-z])|{chinese}")


_NUMBERS = zip(
    ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"],
    ["second|twice", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"],
    ["[二两兩]", *"三四五六七八九十"],
    strict=True,
)
_KINDS = {
    "colour": {
        "red": _en_zh("red|crimson|scarlet", "[红紅]"),
        "orange": _en_zh("orange", "[橙橘]"),
        "yellow": _en_zh("yellow", "[黄黃]"),
        "green": _en_zh("green", "[绿綠]"),
        "blue": _en_zh("blue|azure|navy", "[蓝藍]"),
        "purple": _en_zh("purple|violet", "紫"),
        "pink": _en_zh("pink", "粉[色红紅]"),
        "brown": _en_zh("brown", "[棕褐]"),
        "black": _en_zh("black", "黑"),
        "white": _en_zh("white", "(?<!明)白"),
        "grey": _en_zh("gr[ae]y", "灰色"),
    },
    # "One" and 一 are left out: they are more often a pronoun or an article.
    "number": {
        str(number): _en_zh(f"{cardinal}|{ordinal}", chinese)
        for number, (cardinal, ordinal, chinese) in enumerate(_NUMBERS, start=2)
    },
    "side": {
        "left": _en_zh("(?<!be )(?<!is )left(?:most|wards?)?", "左(?!右)"),
        "right": _en_zh(
            "(?<!all )right(?:most|wards?)?(?! now| away| on| in| there| here| up to| to the)",
            "(?<!左)右",
        ),
    },
    "state": {
        "open": _en_zh(
            "(?:re)?open(?:s|ed|ing)?", "(?<![离離松鬆拿移挪放避])[开開](?![始关關心])|敞"
        ),
        "closed": _en_zh(
            "clos(?:e|es|ed|ing)(?! to| by)|shut(?:s|ting)?",
            "(?<![开開相有无無])[关關](?![于於节節系])|[闭閉]|合[上好起拢攏着著]|[掩拉推带帶盖蓋]上",
        ),
    },
    "direction": {
        "outwards": _en_zh(
            "pull(?:s|ed|ing)?|out(?:wards?)?",
            "[拉拽](?![上回手])|抽(?![屉屜回])|[往向朝]外|出[来來]",
        ),
        "inwards": _en_zh(
            "push(?:es|ed|ing)?|inwards?|back in|in$",
            "推(?![开開出])|[往向朝][里裡内內]|[进進回]去|[送收退塞滑]回|收起",
        ),
    },
    "move": {
        "put": _en_zh(
            "put(?:s|ting)?|plac(?:e|es|ed|ing)|set|lay|onto", "[放摆擺搁擱置]|到(?![底头頭最])"
        ),
        "take away": _en_zh("remov(?:e|es|ed|ing)|off|away from", "[拿取移挪搬][走下开開除]"),
    },
    "place": {
        "on": _en_zh("on|onto|atop", "(?<![马馬关關合拉推带帶盖蓋])上(?!的)"),
        "under": _en_zh("under(?:neath)?|below|beneath", "下[面方边邊]|底下"),
        "beside": _en_zh("beside|next to|near|behind|in front of", "旁|附近|[前后後左右][边邊]"),
    },
    "height": {
        "top": _en_zh("(?<!on )top(?:most)?(?! of)|upper(?:most)?", "最上|[上顶頂][层層]"),
        "middle": _en_zh("middle(?! of)", "中[层層]|中[间間]的"),
        "bottom": _en_zh("bottom(?:most)?|lowest", "最下|[下底][层層]"),
    },
    "switch": {
        "switch on": _en_zh(r"(?:turn|switch)\w* (?:\w+ ){0,3}on", "接通"),
        "switch off": _en_zh(r"(?:turn|switch)\w* (?:\w+ ){0,3}off", "[断斷][开開电電]"),
    },
    "rotation": {
        "clockwise": _en_zh("(?<!counter.)(?<!anti.)clockwise", "[顺順][时時][针針]"),
        "anticlockwise": _en_zh("(?:counter|anti).?clockwise", "逆[时時][针針]"),
    },
}
# One task may well name several of these: "take it off the shelf and put it on the table".
_IGNORED_IF_MIXED = ("direction", "move", "place")
NAMING_KINDS = ("colour", "number", "side", "height")  # these identify an object

_CLAUSE_END = re.compile(
    r"[,;!?。、]|\.(?!\d)| but | (?=instead of|rather than|without)|(?=而[不是])"
)
_NEGATION = _en_zh(
    "(?<!why )(?:not|never|[a-z]+n['’]t|dont|cannot)(?! forget| mind)|avoid|stop(?= [a-z]+ing)"
    "|instead of|rather than|without",
    # Not 能不能 or 好不好, which ask, nor 特别 and the like.
    "(?<!要)不要(?!忘)|(?<!是)不是|(?<!可)不可|不[用必许許准想]|不需|(?<!能)不能|无需|無需|勿|禁止|停止"
    "|(?<![特分区區识識类類])[别別](?![的人忘])",
)
# "Is it shut?" asks for an answer. "Could you shut it?" and "Are you able to?" are requests.
_QUESTION = re.compile(
    r"^(?:is|are|was|were|do|does|did|has|have|what|where|which|who|how)\b"
    r"(?!.*\b(?:able|mind|possible|could|can|about)\b)[^?]*\?$"
    r"|(?:[了着著过過][吗嗎没沒]有?|在哪[里裡儿]?)[?。]?$|^[^,?]*(?:是不是|有没有|是什[么麼])[^,?]*\??$"
)
# How things stand before the task, as in "close the open drawer" and 抽屉开着呢.
_INITIAL_STATE = _en_zh(
    "(?:the|that|this|is|was|been|left|still|currently|it's) (?:open(?:ed)?|closed|shut)",
    "(?:[拉推]?[开開]|[关關合敞闭閉][上好闭閉]?)(?:[着著的]|得太|[状狀][态態])|[拉抽推][出进進][来來去]?的",
)
_STILL = _en_zh(
    "(?:still|currently) (?:open|closed|shut)",
    "(?:[还還仍]|[现現]在)是?[开開关關敞][着著]|[着著]呢",
)
# Where a thing comes from, as in "from the left to the right" and 从左边移到右边.
_ORIGIN = re.compile(r"\bfrom\b.+?(?= (?:on|in)?to\b)|[从從由].+?(?=[移挪搬变變转轉放到])")
_COLOURED = re.compile(
    rf"[颜顏]?+色?+的?+(?:那[个個块塊张張])?+小?+(?:.形)?+的?+\s*([a-z]+|{_HAN})"
)
_NOT_NOUNS = {"one", "and", "or", *"和或与與放摆擺搁擱移"}


@dataclass(frozen=True)
class Details:
    """What a text says, as (kind, value) such as ("colour", "red") or ("colour of mat", "blue")."""

    stated: frozenset[tuple[str, str]]
    denied: frozenset[tuple[str, str]] = frozenset()  # named only as in "not the blue one"
    negated: bool = False  # it has a negative clause
    question: bool = False

    @classmethod
    def of(cls, text: str) -> "Details":
        text = unicodedata.normalize("NFKC", text).casefold().strip()
        clauses = [clause.strip() for clause in _CLAUSE_END.split(text)]
        negative = [clause[at.end() :] for clause in clauses if (at := _NEGATION.search(clause))]
        stated = _extract_details([clause for clause in clauses if not _NEGATION.search(clause)])
        denied = {
            pair
            for pair in _extract_details(negative) - stated
            if pair[0] in (*NAMING_KINDS, "state")
        }
        return cls(stated, frozenset(denied), bool(negative), bool(_QUESTION.search(text)))

    @classmethod
    def of_all(cls, texts: Iterable[str]) -> "Details":
        """What any of several wordings of one task says."""
        return cls(frozenset(pair for text in texts for pair in cls.of(text).stated))

    def values(self, kind: str) -> set[str]:
        return {value for its_kind, value in self.stated if its_kind == kind}

    def conflict_with(self, task: "Details") -> str | None:
        """How this text contradicts the task, or None. A kind counts only if both mention it."""
        for kind, value in sorted(self.stated - task.stated):
            if meant := task.values(kind):
                return f"its {kind} is {value}, not {' or '.join(sorted(meant))}"
        if denied := self.denied & task.stated:
            return f"it says not {min(denied)[1]}"
        return None

    def difference_from(self, instruction: "Details") -> str | None:
        """Why this text cannot mean the same as the instruction, or None if it may."""
        if self.question and not instruction.question:
            return "it is a question, not a request"
        if self.negated != instruction.negated:
            return f"it {'adds' if self.negated else 'drops'} a negation"
        if conflict := self.conflict_with(instruction):
            return conflict
        for kind in NAMING_KINDS:
            if changed := self.values(kind) ^ instruction.values(kind):
                verb = "adds" if min(changed) in self.values(kind) else "drops"
                return f"it {verb} the {kind} {min(changed)}"
        return None


def _extract_details(clauses: list[str]) -> frozenset[tuple[str, str]]:
    origins = [found for clause in clauses for found in _ORIGIN.findall(clause)]
    clauses = [_ORIGIN.sub(" ", clause) for clause in clauses]
    asked = [_INITIAL_STATE.sub(" ", clause) for clause in clauses]
    values = {kind: _values_mentioned(kind, asked) for kind in _KINDS}
    values |= {f"starting {kind}": _values_mentioned(kind, origins) for kind in NAMING_KINDS}
    if values["state"]:
        del values["direction"]  # one can pull a door shut
    elif not values["direction"]:
        values["state"] = _values_mentioned("state", clauses)  # "make sure that it is open"
        if values["state"] and any(map(_STILL.search, clauses)):  # "it is still open"
            values["state"] ^= _KINDS["state"].keys()
    for kind in _IGNORED_IF_MIXED:
        if len(values.get(kind, ())) > 1:
            del values[kind]
    return frozenset(
        {(kind, v) for kind in values for v in values[kind]} | _object_colours(clauses)
    )


def _values_mentioned(kind: str, clauses: list[str]) -> set[str]:
    named = {value for value, words in _KINDS[kind].items() if any(map(words.search, clauses))}
    return named.union(re.findall(r"\d+(?:\.\d+)?", " ".join(clauses)) if kind == "number" else ())


def _object_colours(clauses: list[str]) -> set[tuple[str, str]]:
    """Each colour with the word after it: a red block on a blue mat is not its reverse."""
    return {
        (f"colour of {thing[1]}", colour)
        for colour, words in _KINDS["colour"].items()
        for clause in clauses
        for found in words.finditer(clause)
        if (thing := _COLOURED.match(clause, found.end())) and thing[1] not in _NOT_NOUNS
    }
