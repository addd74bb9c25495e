import csv

import pytest

from tests.programs import chromium_page
from tests.projects import build
from tests.reference import reference
from tests.replays import write_lines
from tests.report.browsing import card, column, found, unfolded, watched
from tests.report.lab import HOSTILE, HOSTILE_SUBSET
from tests.report.real_replies import CODES, real_project


def opened(project, **options):
    project.korbench("report")
    return watched(project.root / "report.html", **options)


def check_hostile_replies(page, model):
    page.select_option("#model", model)
    page.select_option("#shots", "0")
    for reply in HOSTILE:
        page.fill("#search", reply.split("\n")[0].split(" \u2028")[0])
        shown = reply.replace("\x1b", "\\u001b").replace("\u202e", "\\u202e")
        assert found(page) == 1 and unfolded(page).locator("pre").last.text_content() == shown
    assert page.locator("img, iframe, body link, body style, [onload], [onclick]").count() == 0


def test_hostile_text_stays_text_even_without_the_policy(lab):
    with opened(lab, bypass_csp=True) as page:
        check_hostile_replies(page, "weak")
        card(page, "exam", "By subset").locator("td a[data-subset^='<b']").first.click()
        assert page.input_value("#subset") == HOSTILE_SUBSET and found(page) == 1
        assert HOSTILE[0] in unfolded(page).locator("table").inner_text()


def test_the_policy_stops_any_other_script(lab):
    lab.korbench("report")
    path = lab.root / "report.html"
    lab.write(
        "report.html", path.read_text(encoding="utf-8").replace("<main>", f"<main>{HOSTILE[0]}{HOSTILE[2]}")
    )
    with chromium_page(offline=True) as page:
        page.goto(path.as_uri())
        assert page.evaluate("window.ran") is None and page.locator("#explorer").is_visible()


def test_scores_match_the_tables_and_lead_to_their_responses(lab):
    cell = "benchmark = 'haerae' AND shots = 0"
    with opened(lab) as page:
        ranked = lab.sql(f"FROM leaderboard WHERE {cell} ORDER BY rank, model")
        board = card(page, "haerae", "Leaderboard 0-shot")
        assert column(board, "th a") == [row["model"] for row in ranked]
        assert column(board, ".score") == [
            "{:.1f} {:.1f}–{:.1f}".format(*(100 * row[key] for key in ("value", "ci_low", "ci_high")))
            for row in ranked
        ]
        assert column(card(page, "haerae", "Paired tests"), "td:nth-child(3)")[0] == (
            f"+{100 * (ranked[0]['value'] - ranked[1]['value']):.1f}"
        )
        assert card(page, "haerae", "Do shots help?").locator("circle").count() == 8
        assert card(page, "haerae", "Along training").locator("circle").count() == 3
        assert "HyperCLOVA" in card(page, "haerae", "Beside published").text_content()
        assert "HyperCLOVA" not in board.text_content()

        heat = (
            card(page, "haerae", "By subset")
            .locator("tr", has_text="middle")
            .locator("[data-subset=history]")
        )
        heat.click()
        page.select_option("#verdict", "right")
        assert f"{100 * found(page) / 20:.1f}" == heat.inner_text()
        page.select_option("#verdict", "")
        page.fill("#search", "HI 문제 12의")
        entry = unfolded(page)
        prompt = (
            f"SELECT prompt FROM predictions WHERE {cell} AND model = 'middle' AND item_id = 'history/12'"
        )
        assert entry.locator("pre").first.text_content() == lab.value(prompt)
        assert "보기 12c" in entry.locator("tr", has_text="answer key").inner_text()
        entry.get_by_text("Every model on this item").click()
        assert found(page) == 8

        best = lab.value("SELECT best FROM kornat_baselines WHERE subset = 'all' AND metric = 'a_sva'")
        assert f"best possible {100 * best:.1f}" in card(page, "social", "A-SVA").inner_text()
        categories = card(page, "kite", "By instruction category").locator("tr", has_text="middle")
        assert categories.locator("td a").all_inner_texts() == ["0.0", "100.0"]
        categories.locator("[data-subset='category:punctuation']").click()
        assert found(page) == 1 and page.locator("#list .mark").first.inner_text() == "right"
        assert unfolded(page).locator("tr", has_text="no_comma").inner_text().count("pass") == 3


def test_marks_follow_a_result_everywhere_and_fit_a_phone(lab):
    write_lines(lab.root / "weak.jsonl", [{"benchmark": "haerae", "item_id": "history/0", "response": "1"}])
    with opened(lab, viewport={"width": 360, "height": 740}, color_scheme="dark") as page:
        page.evaluate("document.querySelectorAll('details').forEach((fold) => { fold.open = true; })")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        rows = page.locator("#benchmark-haerae tr", has_text="weak").all_text_contents()
        assert len(rows) > 4 and all("stale" in row for row in rows)
        assert column(card(page, "haerae", "Leaderboard"), ".rank") == ["1", "2", "3", "–"]
        for benchmark, mark in (("labels", "limited"), ("social", "sample"), ("haerae", "partial")):
            headings = page.locator(f"#benchmark-{benchmark} h3").all_text_contents()
            assert headings and all(mark in heading for heading in headings)
            assert mark in page.locator("#overview thead th", has_text=benchmark).first.inner_text()
        page.locator("#overview td", has_text="stale").first.click()
        assert "stale" in page.locator("#list summary").first.inner_text()
        assert unfolded(page).locator("table").count() == 0  # Today's key may not be the one that judged it.
        background = "getComputedStyle(document.body).backgroundColor"
        dark = page.evaluate(background)
        page.click("#theme")
        assert page.evaluate(background) != dark


def test_five_real_models(tmp_path):
    project = real_project(tmp_path)
    rows = [{"benchmark": "haerae", "item_id": f"history/{n}", "response": r} for n, r in enumerate(HOSTILE)]
    write_lines(tmp_path / "hostile.jsonl", rows)
    project.config["models"]["hostile"] = {"backend": "replay", "path": "hostile.jsonl"}
    build(project)
    with reference("expected/haerae_published.csv").open(encoding="utf-8") as file:
        published = [row for row in csv.DictReader(file) if not row["note"]]
    with opened(project) as page:
        assert found(page) == 6 * 1538
        for row in published:
            shown = card(page, "haerae", "By subset").locator("tr", has_text=row["model"]).locator("td a")
            pooled, _, *tasks = map(float, shown.all_inner_texts())
            assert [pooled, *tasks] == pytest.approx(
                [float(row[key]) for key in ("pooled", *CODES)], abs=0.056
            )
        card(page, "haerae", "Leaderboard").locator("tr", has_text="gpt-5").locator(".count a").click()
        assert found(page) == 106
        page.click("#clear")
        check_hostile_replies(page, "hostile")
