"""The report of a real evaluation, with names that would be markup or formulas."""

import base64
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import robustpath
from robustpath.cli import main
from robustpath.errors import UserError
from robustpath.evaluation.pooling import pooled
from robustpath.perturbations import Corruption, Linf, OtherSlide, Stain
from robustpath.report.console import opening

CLASSES = ["<b>", "=1+1", "NA"]
CHANGES = [Stain(0.2), OtherSlide(), Corruption("brightness_up"), Corruption("brightness_down"), Corruption("jpeg")]
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


class Bands(nn.Module):
    def __init__(self, shift=0):
        super().__init__()
        self.shift = shift

    def forward(self, tiles):
        level = 255 * tiles.mean((1, 2, 3)) + self.shift
        return torch.stack([110 - level, 0 * level, level - 130], 1)


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("tiles"), np.random.default_rng(0)
    for number, level in enumerate(range(100, 148)):
        file = folder / CLASSES[np.digitize(level, [112, 128])] / f"p{number % 6}_<i>{number}.png"
        file.parent.mkdir(exist_ok=True)
        Image.fromarray((level + random.integers(-9, 10, (16, 16, 3))).astype(np.uint8)).save(file)
    return folder


def evaluated(tiles, model=None, **settings):
    usual = {"perturbations": [Linf(4 / 255), *CHANGES], "groups": r"(p\d)_", "positive": "=1+1", "device": "cpu"}
    return robustpath.evaluate(model or Bands(), tiles, classes=CLASSES, **usual | settings)


@pytest.fixture(scope="module")
def result(tiles):
    return evaluated(tiles, defence="blur", attack=["Triage", "SmallestFlip"])


@pytest.fixture(scope="module")
def written(result, tmp_path_factory):
    return result.report(tmp_path_factory.mktemp("report")).parent


@pytest.fixture
def page(written, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("put chromium on PATH to run this test")
    playwright = pytest.importorskip("playwright.sync_api")
    address, messages, requests = shutil.copy(written / "index.html", tmp_path / "alone.html").as_uri(), [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 390, "height": 800})
        for event in ("console", "pageerror"):
            page.on(event, lambda message: messages.append(str(message)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        yield page
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390 and not page.locator("b, i").count()
    assert (messages, [url for url in requests if not url.startswith("data:")]) == ([], [address])


def open_browser(page):
    page.locator("summary", has_text="Failures").press("Enter")
    page.wait_for_selector("#browser-facts dd")


def facts(page):
    return dict(zip(*(page.locator(f"#browser-facts {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))


def pixels(address):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("RGB")).astype(int)


def test_the_first_screen_is_short_and_is_what_the_console_prints(page, result):
    shown = page.inner_text("#first-screen")
    assert shown.split() == opening(result).replace("\n- ", "\n").split()
    assert len(f"{page.inner_text('h1')} {shown}".split()) <= 150 and page.locator("img:visible").count() == 1
    assert all(
        words in shown
        for words in ("answering class NA", "Most missed", "Attacked within", "Most harmful", "sensitivity")
    )


def test_the_pictures_belong_to_the_row_chosen_by_filters_and_keyboard(page, tiles):
    open_browser(page)
    for name, value in (("Class", "=1+1"), ("Change", "triage at L-inf 4/255"), ("Defence", "blur")):
        page.locator(".filters label", has_text=name).first.locator("select").select_option(label=value)
    seen = set()
    for _ in range(3):
        page.wait_for_selector("figcaption:has-text('magnified')")
        shown, images = facts(page), page.locator("#browser-pictures img").all()
        clean, changed, purified = (pixels(image.get_attribute("src")) for image in images)
        assert (shown["Label"], shown["Classifier"]) == ("=1+1", "model + blur") and shown["File"] not in seen
        assert np.array_equal(clean, Image.open(tiles / shown["File"])) and np.abs(changed - clean).max() == 4
        assert shown["Answer"].startswith(CLASSES[Bands()(torch.tensor(purified[None]) / 255).argmax()])
        difference = pixels(page.locator("#browser-pictures canvas").evaluate("canvas => canvas.toDataURL()"))
        assert np.array_equal(difference, 128 + 31 * (changed - clean))
        seen.add(shown["File"])
        page.locator("#browser-list").press("ArrowDown")


def test_sorting_and_the_group_filter(page, result):
    open_browser(page)
    page.locator("#browser-pictured").uncheck()
    page.locator("[data-filter=group]").select_option("p2")
    for order, name, sign in (("flip", "Smallest flip", 1), ("confidence", "Answer", -1)):
        page.locator("#browser-order").select_option(order)
        values = []
        for row in np.linspace(0, page.locator("#browser-list option").count() - 1, 5).astype(int).tolist():
            page.locator("#browser-list").select_option(index=row)
            values.append(sign * float(re.search(r"([\d.]+)(/255|%)", facts(page).get(name, "99%"))[1]))
            assert facts(page)["Patient or slide"] == "p2"
        assert values == sorted(values) and len(set(values)) > (order == "flip")


def test_no_tissue_means_none_in_the_browser_either(result, tmp_path):
    text = result.report(tmp_path, gallery_tiles=0).read_text(encoding="utf-8")
    data = json.loads(re.search(r'id="browser-data">(.*?)</script>', text)[1])
    assert data["rows"] and not data["pictures"] and not list(tmp_path.glob("figures/tiles/*"))
    result.save(tmp_path / "saved", tissue=False)
    assert not any(trial.failures for trial in robustpath.load_evaluation(tmp_path / "saved").all_trials)


def test_the_grid_the_strips_and_the_most_harmful_changes(result, written):
    rows = result.predictions.query("defence == 'none' and norm not in ('none', 'linf')")
    accuracy = (rows.correct_draws / rows.draws).groupby([rows.norm, rows.attack, rows.eps]).mean()
    text = (written / "report.md").read_text(encoding="utf-8")
    jpeg = re.search(r"^\| JPEG \|(.*)\|$", text, re.MULTILINE)[1].split("|")
    assert [float(cell.split()[0]) for cell in jpeg] == pytest.approx(100 * accuracy["jpeg"].to_numpy(), abs=0.06)
    harmful = re.search(r"Most harmful.*", opening(result))[0]
    lowest = accuracy.groupby("norm").min().nsmallest(3)
    assert [float(each) for each in re.findall(r"([\d.]+)%", harmful)] == pytest.approx(
        100 * lowest.to_numpy(), abs=0.06
    )
    severe = next(each for each in result.lab_trials if (each.condition.norm, each.condition.eps) == ("jpeg", 5))
    shown = np.asarray(Image.open(written / "figures/tiles/change_jpeg_corruption_5_0.png"))
    assert np.array_equal(shown[::7, ::7], severe.changed[0])


def test_a_model_that_always_names_the_commonest_class_has_sensitivity_0(tiles):
    text = opening(evaluated(tiles, Bands(shift=500), perturbations=Linf(4 / 255)))
    assert text.startswith("model names the commonest class, NA, for every clean tile. Its sensitivity is 0")
    assert "sensitivity 0.0% to 0.0% of 16" in text and len(text.split()) <= 148


def test_one_model_without_a_defence_says_nothing_of_purifiers_or_papers(tiles, tmp_path):
    evaluated(tiles).report(tmp_path)
    assert not re.search(r"(?i)purif|paper|SAWR", (tmp_path / "report.md").read_text(encoding="utf-8"))


def test_two_evaluations_are_paired_by_the_tiles_names(result, tiles, tmp_path, capsys):
    shutil.copytree(tiles, tmp_path / "fewer", ignore=shutil.ignore_patterns("p0_*"))
    other = evaluated(tmp_path / "fewer", Bands(shift=8), perturbations=Corruption("jpeg", 5), seed=1)
    table = robustpath.compare(result, other).set_index(["change", "measure"])
    rows = [each.predictions.query("norm == 'jpeg' and eps == 5 and defence == 'none'") for each in (result, other)]
    both, row = pd.merge(*rows, on="id"), table.loc["JPEG, severity 5", "accuracy"]
    assert (row.n, row.difference) == (40, pytest.approx((both.correct_draws_x - both.correct_draws_y).mean()))
    assert len(table) == 2 * 3 and row.interval == "group"
    for name, each in (("first", result), ("second", other)):
        each.save(tmp_path / name)
    main(["compare", str(tmp_path / "first"), str(tmp_path / "second"), "--names", "model+blur", "model"])
    assert "model+blur (first) against model (second)" in capsys.readouterr().out
    with pytest.raises(UserError, match="share no tile"):
        robustpath.compare(result, replace(other, tiles=other.tiles.assign(id="other/" + other.tiles["id"])))


def test_pooled_folds_hold_each_tiles_own_records_once(tiles, tmp_path):
    folds = []
    for name, left_out in (("a", "p[0-3]_*"), ("b", "p[45]_*")):
        shutil.copytree(tiles, tmp_path / name, ignore=shutil.ignore_patterns(left_out))
        folds.append(evaluated(tmp_path / name, perturbations=[Linf(4 / 255), Corruption("jpeg", 5)]))
    whole, keys = pooled(folds), ["attack", "id"]
    apart = pd.concat([fold.predictions.assign(fold=number) for number, fold in enumerate(folds, 1)])
    pd.testing.assert_frame_equal(*(each.sort_values(keys, ignore_index=True) for each in (whole.predictions, apart)))
    kept = whole.trials[1].failures
    for row, clean in zip(kept.rows, kept.clean, strict=True):
        assert np.array_equal(clean, Image.open(tiles / whole.tiles["id"].iloc[row]))
    assert "over 2 folds" in opening(whole) and "Spread over folds" in whole.report(tmp_path / "out").read_text()


def test_a_fold_that_names_one_class_puts_the_pooled_figures_in_doubt(tiles):
    folds = [evaluated(tiles, Bands(shift), perturbations=Linf(4 / 255)) for shift in (0, 500)]
    text = opening(pooled(folds))
    assert "NA, for every clean tile of a fold" in text.splitlines()[0] and "in doubt" in text


def test_a_seed_without_a_headline_leaves_a_gap(tiles, tmp_path):
    first, second = (evaluated(tiles, perturbations=changes, seed=len(changes)) for changes in ([Linf(4 / 255)], []))
    replace(first, other_seeds=[second]).report(tmp_path)
    assert re.search(r"Spread over seeds .*\| \N{EM DASH} \|", (tmp_path / "report.md").read_text(encoding="utf-8"))
