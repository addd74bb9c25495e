"""A report of many results, in a real browser."""

import duckdb
import pytest

from korbench_dagster.project import Cell
from tests.report.browsing import card, column, found, unfolded, watched
from tests.report.crowd import CAVEAT, MARKS, RIVALS, STEPS, TURNS, checkpoint, crowd_report, crowd_tables

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("crowd")
    crowd_tables(made)
    return made


@pytest.fixture(scope="module")
def tab(folder):
    with watched(crowd_report(folder)) as opened:
        yield opened


@pytest.fixture
def page(tab, folder):
    tab.set_viewport_size(DESKTOP)
    tab.goto("about:blank")
    tab.goto((folder / "report.html").as_uri())
    return tab


def unfold_all(page):
    page.evaluate(
        "document.querySelectorAll('section > details, details > details').forEach((d) => { d.open = true; })"
    )


def every_result(page):
    return page.locator("#overview .card", has_text="Every result")


def listed(page):
    return page.locator("#list > details > summary").all_text_contents()


def rows(folder, table, where):
    return duckdb.sql(f"FROM '{folder / table}.parquet' WHERE {where}").to_arrow_table().to_pylist()


def test_the_first_screen_says_who_leads_and_a_tie_is_no_win(page):
    leaders = page.locator(".leaders")
    box = leaders.bounding_box()
    assert box["y"] + box["height"] < DESKTOP["height"]
    verdicts = [text.split("\n")[0].strip() for text in leaders.locator(".verdict").all_inner_texts()]
    assert verdicts == ["tie", "clear lead", "no rival", "tie", "clear lead"]
    assert checkpoint(3000) in leaders.locator("tbody tr").nth(1).text_content()
    assert "shortened" in leaders.locator("tbody tr").nth(1).text_content()  # the runner-up's mark
    assert every_result(page).locator(".best a").all_text_contents() == ["8.50", "100.0"]
    for model in RIVALS[:2]:
        assert "tie" in every_result(page).locator("tr", has_text=model).locator("td").nth(3).inner_text()


def test_a_view_has_an_address(page):
    page.select_option("#benchmark", "haerae")
    page.select_option("#model", checkpoint(2000))
    page.locator("#search").press_sequentially("문제 1")
    searched = listed(page)
    page.select_option("#verdict", "wrong")
    unfolded(page, 1)
    page.wait_for_url("**open=1")
    address, shown = page.url, listed(page)
    assert 1 < len(shown) < len(searched)

    page.reload()
    assert listed(page) == shown and page.input_value("#search") == "문제 1"
    page.locator("#list > details").nth(1).locator(".detail").wait_for()
    page.click("nav a[href='#overview']")
    assert listed(page) == shown
    page.go_back()
    page.go_back()
    assert listed(page) == searched
    page.go_back()
    assert found(page) == 60
    page.goto("about:blank")
    page.goto(address)
    assert listed(page) == shown and page.locator("#search").bounding_box()["y"] < DESKTOP["height"]
    page.goto(address.replace("haerae", "absent"))
    assert found(page) == 0 and page.input_value("#benchmark") == "absent"


def test_a_paired_test_leads_to_the_items_that_differ(page, folder):
    unfold_all(page)
    pair = card(page, "haerae", "Paired tests").locator("tbody tr").nth(5)
    names = pair.locator("th a").all_text_contents()
    right = [
        {r["item_id"] for r in rows(folder, "scores", f"model = '{name}' AND shots = 0 AND value = 1")}
        for name in names
    ]
    assert f"{len(right[0] - right[1])} won, {len(right[1] - right[0])} lost" in pair.inner_text()
    pair.get_by_text("side by side").click()
    assert found(page) == len(right[0] ^ right[1])
    page.select_option("#better", "first")
    assert {text.split(" · ")[-1] for text in page.locator("#list small").all_inner_texts()} == right[
        0
    ] - right[1]
    left, other = unfolded(page).locator(".sides > div").all()
    assert names[0] in left.inner_text() and names[1] in other.inner_text()
    assert "picked" in left.locator("tr", has_text="answer key").inner_text()
    assert "picked" not in other.locator("tr", has_text="answer key").inner_text()
    assert left.bounding_box()["y"] == other.bounding_box()["y"]

    (effect,) = rows(folder, "shot_effects", f"model = '{checkpoint(2900)}' AND subset = 'all'")
    card(page, "haerae", "Do shots help?").get_by_text("0 → 5").first.click()
    assert found(page) == effect["n_gained"] + effect["n_lost"] and effect["n_shortened"] == 4


def test_no_row_or_chart_shows_a_result_without_its_marks(page):
    """Whatever names the model is looked at, so that a new table or chart is too."""
    shown = page.locator("#benchmark-haerae").locator("tbody tr, figure g").all_text_contents()
    for step, mark in MARKS.items():
        own = [text for text in shown if any(f"{checkpoint(step)}{end}" in text for end in " ,")]
        assert len(own) >= 4 and all(mark in text for text in own), step
        overview = every_result(page).locator(f"tr:has(th[title='{checkpoint(step)}'])")
        assert mark in overview.text_content() and mark in page.locator(".caveats").text_content()
    for title in ("Paired tests", "Beside published"):
        assert all(mark in card(page, "haerae", title).text_content() for mark in ("missing", CAVEAT))
    curves = card(page, "haerae", "Do shots help?").locator("figure")
    assert "shortened shots 5" in curves.nth(0).inner_text() and curves.nth(1).locator(".mark").count() == 0
    assert all("sample" in title for title in page.locator("#benchmark-kite h3").all_text_contents())


def test_stale_checkpoints_are_marked_points_off_the_line(page, folder):
    curve = card(page, "haerae", "Along training").locator("figure")
    assert curve.locator("circle").count() == 30 and curve.locator(".curve").count() == 27
    assert curve.locator("g.unranked").count() == 2 and "stale step 300" in curve.inner_text()
    stale, after = rows(folder, "checkpoint_curves", "shots = 0 AND step IN (300, 400)")
    assert (stale["is_stale"], stale["change"], after["previous_model"]) == (True, None, checkpoint(200))


def test_an_instructions_cell_leads_to_its_own_verdicts(page):
    cell = card(page, "kite", "By instruction category").locator("[data-subset='category:detectable_format']")
    assert cell.inner_text() == "0.0"
    cell.click()
    page.select_option("#verdict", "wrong")
    assert found(page) == 15
    title = unfolded(page).locator("tr", has_text="title")
    assert "official checker, which goes by the literal text, fails it" in title.inner_text()
    page.select_option("#metric", "instruction_corrected")
    assert found(page) == 0
    card(page, "kite", "Every metric").locator("[data-metric=instruction_corrected]").click()
    page.select_option("#verdict", "right")
    assert found(page) == 15
    assert unfolded(page).locator("td.prose").first.inner_text() == "A reader would accept it."


def test_a_filter_only_narrows_a_search(page):
    page.fill("#search", "세종")
    assert found(page) == 33 and page.locator("#list mark").first.inner_text() == "세종"
    page.select_option("#shots", "5")
    page.select_option("#subset", "loan_words")  # Only its prompts' example holds the word.
    assert found(page) == 0
    page.fill("#search", "태종")
    assert found(page) == 60 and "Only whole prompts" in page.inner_text("#found")
    assert unfolded(page).locator("pre mark").all_inner_texts() == ["태종"] * 5
    page.click("#clear")
    page.fill("#search", "history/2")
    assert found(page) == 33  # and not history/20


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_thirty_long_names_stay_legible(page, size):
    page.set_viewport_size(size)
    unfold_all(page)
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
    overflowing = "(nodes) => nodes.filter((node) => node.scrollWidth > node.clientWidth).length"
    for selector in ("figcaption", ".scroll:has(.pairs, .leaders, .ranking)"):
        assert page.locator(selector).evaluate_all(overflowing) == 0
    in_order = [*RIVALS, *map(checkpoint, STEPS)]
    assert column(every_result(page), "th") == in_order
    assert page.locator("#model option").evaluate_all("(all) => all.map((o) => o.value)")[1:] == in_order
    assert page.locator("#model option").last.inner_text().startswith("checkpoint-3000")
    leader = column(card(page, "haerae", "Leaderboard"), "th a")[0]
    firsts = column(card(page, "haerae", "Paired tests"), "th:first-child a")
    assert firsts[:28] == [leader] * 28 and leader not in firsts[28:]


def test_a_baseline_has_no_calibration_error(page):
    diagnostics = card(page, "haerae", "Diagnostics")
    assert "% sure" in diagnostics.locator("tr", has_text=checkpoint(3000)).inner_text()
    assert "% sure" not in diagnostics.locator("tr", has_text=RIVALS[0]).inner_text()


def test_a_conversation_is_shown_turn_by_turn_with_its_verdicts(page):
    board = card(page, "chats", "Leaderboard")
    assert "judged by 심판" in board.locator("h3").inner_text() and "of 10" in board.inner_text()
    assert [text.split()[0] for text in column(board, ".score")] == ["8.50", "4.00", "–"]
    board.get_by_text(RIVALS[1]).click()
    first, second = unfolded(page).locator(".turn").all()
    assert first.locator("pre").all_inner_texts() == [
        TURNS[0],
        "지리산의 철쭉이 좋습니다.",
        "구체적이고 정확하다.",
    ]
    assert second.locator("pre").all_inner_texts() == [TURNS[1], "지리산입니다.", "줄이다가 철쭉을 빠뜨렸다."]
    assert "심판 3 of 10" in second.inner_text()
    page.select_option("#model", RIVALS[2])
    page.select_option("#verdict", "no verdict")
    assert found(page) == 16 and "no verdict: unreadable" in unfolded(page).inner_text()


def test_conversations_and_verdicts_are_withheld_with_item_text(folder):
    bare = crowd_report(folder, "bare.html", item_text=False).read_text(encoding="utf-8")
    assert "심판" in bare and not any(text in bare for text in (*TURNS, "지리산", "구체적이고"))


def test_a_narrowed_report_claims_no_lead_for_the_best_that_is_left(folder):
    cells = [Cell(RIVALS[1], "chats", 0), Cell(RIVALS[1], "maths", 0)]
    narrow = crowd_report(folder, "narrow.html", cells=cells).read_text(encoding="utf-8")
    assert "#2 of 2" in narrow and "with 1 other model" in narrow and "clear lead<" not in narrow


def test_the_prompt_and_the_repeats_are_shown(page):
    board = card(page, "maths", "Leaderboard")
    assert "prompt cot · 2 repeats" in board.locator("h3").inner_text()
    usual = card(page, "haerae", "Leaderboard")
    assert "prompt default" in usual.inner_text()
    assert "prompt cot" in usual.locator("tr", has_text="stale").inner_text()
    board.get_by_text(RIVALS[0]).click()
    assert ["repeat 1 of 2" in text for text in listed(page)[:2]] == [True, False]
    page.select_option("#repeat", "2")
    assert found(page) == 8 and all("풀이 을" in text for text in listed(page))
    assert "pass@2 75.0" in board.locator("tbody tr").first.inner_text()
    headings = card(page, "maths", "Every metric").locator("thead th").all_inner_texts()
    assert headings == ["Model", "accuracy", "majority vote", "pass@1", "pass@2"]
    assert "from 50.0 to 75.0" in card(page, "maths", "Diagnostics").text_content()


def test_a_suite_has_a_model_card(page):
    table = page.locator("#overview .card", has_text="Model card")
    assert column(table, "th") == RIVALS
    first, _, last = (row.locator("td").all_inner_texts() for row in table.locator("tbody tr").all())
    assert [text.split()[0] for text in first] == [f"{(62.5 + 85) / 2:.1f}", "62.5", "8.50"]
    assert "lacks 1" in last[0] and "incomplete" in last[2]
    assert "judged by 심판" in table.inner_text() and "prompt cot" in table.inner_text()


def test_the_judges_are_set_against_people_and_each_other(page):
    first = (
        card(page, "chats", "How far the judges").locator("tbody tr").first.locator("td").all_inner_texts()
    )
    assert [text.split()[0] for text in first[:3]] == ["심판", "3.50", "1.00"]
    corrected = card(page, "chats", "Corrected by").locator("tbody td").all_inner_texts()
    assert [text.split()[0] for text in corrected] == ["5.00", "8.50", "5.00", "16"]
