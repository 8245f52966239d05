import json
import shutil
import subprocess
import sys

import pytest

from densejudge import Router, UserError
from densejudge.data_prep.language.embedding import DEFAULT_EMBEDDING
from densejudge.data_prep.readers import SAMPLE_FOLDER
from densejudge.data_prep.route import main
from densejudge.data_prep.routing.tables import SAMPLE_REGISTRY, read_registry
from densejudge.data_prep.tables.rows import read_rows
from densejudge.data_prep.tables.wordings import read_wordings
from tests.support.hub import online_environment

OPEN, CLOSE = "Open the drawer.", "Close the drawer."
REGISTRY = f"instruction,wording\n{OPEN},打开抽屉\n{CLOSE},关上抽屉\nrefuse,Open the door.\n"


@pytest.fixture
def table(tmp_path):
    def write(text, name="registry.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def router(table, embedding_model):
    """A random embedding knows no meanings, but texts that share most letters are near in it."""
    return lambda **settings: Router(table(REGISTRY), model=embedding_model, **settings)


def test_a_template_is_routed_however_it_is_typed(router):
    strict = router(threshold=1)
    assert strict.route(" 打开抽屉！").instruction == OPEN
    assert strict.route("CLOSE THE DRAWER").instruction == CLOSE
    assert strict.route("打开抽屉吧").refusal == "no template is near"


def test_the_nearest_template_loses_to_a_detail_that_contradicts_it(table, embedding_model):
    long = "Take hold of the handle, and gently make the drawer {}."
    registry = table(f'instruction,wording\n{OPEN},"{long.format("open")}"\n{CLOSE},关上抽屉\n')
    router = Router(registry, model=embedding_model, threshold=-1, margin=0)
    assert router.route(long.format("ajar")).instruction == OPEN
    assert router.route(long.format("shut")).instruction == CLOSE


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" ？", "it is empty"),
        ("不要打开抽屉", "what not to do"),
        ("抽屉关上了吗", "a question"),
        ("Open the door now.", "to be refused"),
        ("Open the drawer and shut it.", "its state is"),
        ("抽屉", "it could be"),
    ],
)
def test_a_refusal_gives_its_reason(router, text, reason):
    route = router(threshold=-1, margin=0.9).route(text)
    assert route.instruction is None
    assert reason in route.refusal


def test_a_wording_reserved_for_testing_is_not_a_template(table):
    path = table(f"Instruction;Wording;Split\n{OPEN};拉开;train\nopen the drawer;抽出;Test\n")
    assert read_registry(path) == {OPEN: OPEN, "拉开": OPEN}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (f"{OPEN},拉开\n{CLOSE},拉开。", "row 3: '拉开。' already stands for 'Open"),
        (f"{OPEN},{CLOSE}\n{CLOSE},关上", "row 2: .* already stands for 'Close"),
        (f"{OPEN},拉开\n,抽出", "row 3: fill in both"),
        ("Refuse,你好", "every row is to be refused"),
        ("", "it has no rows"),
    ],
)
def test_a_bad_registry_is_refused_by_row(table, rows, message):
    with pytest.raises(UserError, match=message):
        Router(table(f"instruction,wording\n{rows}"))


def test_code_in_a_models_folder_is_not_run(table, embedding_model, tmp_path):
    folder = shutil.copytree(embedding_model, tmp_path / "model")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Module: ...")
    module = {"idx": 0, "name": "0", "path": "", "type": "custom.Module"}
    (folder / "modules.json").write_text(json.dumps([module]))
    with pytest.raises(UserError, match="choose another model"):
        Router(table(REGISTRY), model=folder)
    assert not (tmp_path / "ran").exists()


def test_accuracy_counts_refusals_and_leaves_out_the_registrys_own_wordings(
    table, embedding_model, tmp_path, capsys
):
    rows = [
        f"{OPEN},打开抽屉。",
        f"{OPEN},请打开抽屉",
        f"{OPEN},请打开抽屉！",
        f"{OPEN},请关上抽屉",
        f"{CLOSE},别关抽屉",
        "refuse,=别开抽屉",
    ]
    test = table("\n".join(["instruction,wording", *rows]), "test.csv")
    flags = ["--registry", table(REGISTRY), "--model", embedding_model, "--test", test]
    main(list(map(str, [*flags, "--output", tmp_path / "routes.csv"])))
    shown = capsys.readouterr().out
    assert "Left out: 1 wording(s) that are in the registry, and 1 repeated." in shown
    assert "All: 2 of 4 right, 50.0% (95% interval 15.0% to 85.0%)" in shown
    assert "Errors: 1 sent to a wrong task, 1 refused." in shown
    routes = read_rows(tmp_path / "routes.csv", "routed")
    assert [row.text("routed") for row in routes] == [OPEN, CLOSE, "refuse", "refuse"]
    assert routes[-1].cells["wording"] == "'=别开抽屉"


def test_a_test_file_for_other_tasks_is_refused(table):
    with pytest.raises(UserError, match="row 2: the registry has no task 'Fold it'"):
        main(["--test", str(table("instruction,wording\nFold it,叠好"))])


def test_the_shipped_registry_has_the_samples_tasks():
    sample = {wording.instruction for wording in read_wordings(SAMPLE_FOLDER / "wordings.csv")}
    assert set(read_registry(SAMPLE_REGISTRY).values()) == {*sample, None}


@pytest.mark.slow
def test_the_default_router_is_95_percent_right_outside_its_registry(tmp_path):
    # In its own process, because this one has the Hub client offline.
    script = (
        "import sys; from densejudge.hub import local_path\n"
        "print(local_path(sys.argv[1], 'model', only=['*.json', '*.safetensors']))"
    )
    download = subprocess.run(
        [sys.executable, "-c", script, DEFAULT_EMBEDDING],
        env=online_environment(),
        capture_output=True,
        text=True,
    )
    if download.returncode:
        pytest.skip(download.stderr.splitlines()[-1])
    main(["--test", "--model", download.stdout.strip(), "--output", str(tmp_path / "routes.csv")])
    routes = read_rows(tmp_path / "routes.csv", "routed")
    assert len(routes) > 100
    assert sum(row.text("routed") == row.text("expected") for row in routes) >= 0.95 * len(routes)
