"""The report's sections agree with each other, and say what each figure rests on."""

from tests.support.datasets import numbered_frames, write_video
from tests.support.report import CASES, listed, write_judged_report


def timed_cases():
    """Both policies take 4 points on average, but `quick` is 1 faster on every shared success."""
    lengths = {"quick": [2, 2, 2, 10, None], "slow": [3, 3, 3, None, 7]}
    return [
        {"case_id": f"{policy}-{task}-{seed}", "policy": policy, "task": task, "seed": seed}
        | {"progress": [0.2] if length is None else [n / length for n in range(1, length + 1)]}
        for policy, by_seed in lengths.items()
        for task in ("pour", "stack")
        for seed, length in enumerate(by_seed)
    ]


def test_the_milestones_end_at_the_leaderboards_success_where_the_judge_disagrees(audit, opened):
    cases = [{"task": "pour", "progress": [0.6], "label": "success", "policy": "rt1"}] * 2
    page = opened(audit([case | {"case_id": n} for n, case in enumerate(cases)]).folder)
    assert page.inner_text("#leaderboard .headline") == "100%"
    chart = page.locator("#coverage").text_content()
    assert "rt1, ¾ done: 0%" in chart
    assert "rt1, Success: 100%" in chart
    assert "Successby labels" in chart
    assert "done at" not in page.inner_text("#viewer .diagnosis").lower()


def test_a_chosen_task_keeps_the_compared_figure_and_every_section_says_what_it_covers(
    audit, opened
):
    page = opened(audit(timed_cases()).folder)
    page.select_option("#compared", "MP")
    assert page.locator(".scope:visible").count() == 0
    page.select_option("#scope", "pour")
    assert page.input_value("#compared") == "MP"
    assert "on 5 shared scenes" in page.inner_text("#differences")
    for media in ("screen", "print"):
        page.emulate_media(media=media)
        for section in ("#coverage-section", "#differences-section", "section:has(#leaderboard)"):
            assert page.inner_text(f"{section} .scope:visible") == "Only: pour"
        for section in ("#finding", "#tasks-section"):
            assert page.inner_text(f"{section} .scope:visible") == "All tasks"


def test_a_difference_in_time_has_its_unit_and_names_the_shared_successes(audit, opened, tmp_path):
    cases = [case for case in timed_cases() if case["task"] == "pour"]
    for length in {len(case["progress"]) for case in cases}:
        write_video(tmp_path / f"{length}.mp4", numbered_frames(10 * length + 1))
    videos = [case | {"video": f"{len(case['progress'])}.mp4"} for case in cases]
    page = opened(audit(videos, "--frame_size", 0).folder)
    assert page.locator("#leaderboard [data-title=Time] span").all_inner_texts() == ["4.0 s"] * 2
    page.select_option("#compared", "seconds_to_success")
    ahead, behind, by, _, evidence = page.locator("#differences td").all_inner_texts()
    assert (ahead, behind, by) == ("quick", "slow", "1.0 s")
    assert "only on the 3 scenes where both succeeded" in evidence


def test_success_and_progress_are_drawn_against_the_training_step(audit, opened, tmp_path):
    cases, rows = [], ["episode,step"]
    for step, successes in {1000: 1, 2000: 2, 8000: 4}.items():
        for n in range(4):
            curve = [0.4, 1] if n < successes else [0.2, 0.4]
            cases.append({"case_id": f"{step}-{n}", "policy": "act", "progress": curve})
            rows.append(f"{step}-{n},{step}")
    (table := tmp_path / "steps.csv").write_text("\n".join(rows))
    page = opened(audit([case | {"task": "pour"} for case in cases], "--labels", table).folder)
    success, progress = page.locator("#steps .chart").all()
    for chart, values in [(success, ["25%", "50%", "100%"]), (progress, ["55%", "70%", "100%"])]:
        tips = chart.locator(".dot title").all_text_contents()
        assert [tip.partition(": ")[2].split()[0] for tip in tips] == values
        assert chart.locator(".interval").count() == 3
    first, second, third = (float(dot.get_attribute("cx")) for dot in success.locator(".dot").all())
    assert round((third - first) / (second - first)) == 7
    assert page.locator("#leaderboard tbody tr").count() == 3


def judged_report(folder, is_withheld, assisted=False):
    cases = [{name: v for name, v in case.items() if name != "label"} for case in CASES[:5]]
    labels = [{"episode": "clean", "assisted": assisted}]
    return write_judged_report(folder, cases, labels, is_withheld)


def test_with_no_verdicts_it_shows_curves_ranks_nobody_and_names_the_next_step(opened, tmp_path):
    page = opened(judged_report(tmp_path, lambda rollout: True))
    assert "Policies, not ranked" in page.locator("h2").all_inner_texts()
    assert page.locator("#leaderboard .rank, #differences-section:visible").count() == 0
    assert "3 not judged" in page.inner_text("#leaderboard")
    assert "are not judged" in page.inner_text("#finding .notice")
    assert page.locator("#episodes .spark").count() == 5
    assert "No verdict." in page.inner_text("#viewer")


def test_episodes_with_no_verdict_or_with_help_are_counted_and_can_be_listed(opened, tmp_path):
    page = opened(judged_report(tmp_path, lambda rollout: rollout.id == "stuck", assisted=True))
    assert sorted(page.locator("#leaderboard .episodes small").all_inner_texts()) == [
        "1 assisted",
        "1 not judged",
    ]
    for kind, id, remark in [("Not judged", "stuck", "No verdict"), ("Assisted", "clean", "took")]:
        page.locator("#kinds").get_by_role("button", name=kind).click()
        assert listed(page) == [id]
        assert remark in page.inner_text("#viewer")


def test_terms_and_colours_are_explained_and_cra_has_the_judges_figure_on_regressions(
    opened, tmp_path
):
    page = opened(judged_report(tmp_path, lambda rollout: False))
    assert {"A clock", "OPD", "CRA"} <= set(page.locator(".glossary dt").all_inner_texts())
    assert "58% (50% to 66%)" in page.inner_text("#regressions")
    assert "58% (50% to 66%)" in page.inner_text("#verdicts")
    for coloured in ("#differences-section", "#tasks-section", "#list-key", "#viewer"):
        assert page.locator(f"{coloured} .key i").count() >= 2
