"""The HTML page: its numbers, and how a real browser lays it out."""

import html
import json
import re
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from crosswarp.bench.timings import Timing
from crosswarp.matrix.load import load_matrix
from crosswarp.pipeline.store import Store
from crosswarp.reports.overview import Overview
from crosswarp.reports.page.coverage import coverage
from crosswarp.reports.page.history import history_grid
from crosswarp.reports.page.timings import timing_charts
from crosswarp.results import Status
from crosswarp.runtimes.model import Device
from tests.reports.samples import NASTY, cause, result

MATRIX = """
    support: {cuda: ">=12.4,<12.7", rocm: "6.4", archs: [sm_80, sm_90, gfx90a, gfx942]}
    build: make
    checks: {perf: {bench: b, gpu: true}}
    variants:
      - {cuda: [12.4, 12.6], archs: [sm_80, sm_90a]}
      - {rocm: 6.4, archs: [gfx942], name: rocm6.4-with-a-long-name-that-no-phone-has-room-for}
"""
ROCM = "rocm6.4-with-a-long-name-that-no-phone-has-room-for"
H100, DAY = Device("H100", "sm_90", "580"), 86_400

# The page runs no script, so a page around it does the measuring.
MEASURE = """<script>
const luminance = colour => {
  const paint = document.createElement("canvas").getContext("2d");
  paint.fillStyle = colour;
  paint.fillRect(0, 0, 1, 1);
  const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map(value => ((value / 255 + .055) / 1.055) ** 2.4);
  return .2126 * r + .7152 * g + .0722 * b + .05;
};
const behind = node => {
  const colour = getComputedStyle(node).backgroundColor;
  return colour == "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
};
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(node => node.open = true);
  const contrasts = all("h1, p, th, pre, small, .pill, .box").map(node => {
    const ratio = luminance(getComputedStyle(node).color) / luminance(behind(node));
    return node.matches(".supported") ? 21 : Math.max(ratio, 1 / ratio);
  });
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    hidden_steps: all(".grid .pill").filter(node => node.getBoundingClientRect().right > frame.width).length,
    dark: luminance(behind(page.body)) < .2,
    contrast: Math.min(...contrasts),
    sections: all("section").map(node => node.id),
    foreign: all("script, img, link, [src]").length,
    dead_links: all("a").filter(node => !page.getElementById(node.hash.slice(1))).length,
  };
}));
</script>"""


def perf(commit, day, seconds, device=H100):
    fields = {"timings": (Timing("gemm", seconds),), "metrics": {"ulp/erf": 2.0}, "device": device}
    return result(commit, "cuda12.4", "perf", time=day * DAY, **fields)


def test_the_map_keeps_supported_built_and_tested_apart(project):
    matrix = load_matrix(project.write({"matrix.yaml": MATRIX}).root / "matrix.yaml")
    results = [result("c", "cuda12.4"), result("c", "cuda12.4", "audit"), perf("c", 1, 1), result("c", "cuda12.6")]
    results.append(result("c", ROCM, status=Status.FAILED))
    cuda, rocm = coverage(matrix, Overview("c", results))
    assert cuda.archs == ["sm_80", "sm_90"]
    assert cuda.rows == {"12.4": ["built", "tested"], "12.5": ["supported"] * 2, "12.6": ["supported"] * 2}
    assert rocm.rows == {"6.4": ["supported", "broken"]}


def test_timings_of_different_devices_share_no_chart():
    past = [perf("a", 1, 8e-6), perf("b", 2, 1, Device("A100", "sm_80", "580")), perf("c", 3, 10e-6)]
    charts, hidden = timing_charts(past)
    (chart,) = charts["cuda12.4 perf, on H100"]
    assert (chart.last, chart.change, len(charts), hidden) == ("10 µs", pytest.approx(25), 2, 0)
    assert chart.points[0].y > chart.points[1].y


def test_a_past_run_shows_its_gravest_result():
    gap = result("b", step="smoke", status=Status.NOT_RUN, time=2 * DAY)
    past = [result("a", status=Status.FAILED, time=DAY), result("a", step="smoke", time=DAY), gap]
    history = history_grid([*past, result("b", time=2 * DAY), result("c", time=3 * DAY)])
    assert [item.status for item in history.rows["rocm6.4"]] == ["failed", "not-run", "passed"]


def test_it_reads_on_a_phone_and_a_desk_in_light_and_dark(project, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium")
    guard = "#include <cuda.h>\n#if CUDA_VERSION >= 110600\nint a;\n#endif\n"
    head = project.commit("start", {"matrix.yaml": MATRIX, "a.cu": guard})
    store = Store(project.root / ".crosswarp")
    (tmp_path / "log").write_text(f"{NASTY}\n{'wide ' * 300}\n" * 500)
    for day in range(1, 40):
        store.save(perf(head, day, day * 1e-6))
    store.save(result(head, "cuda12.4"))
    store.save(result(head, "cuda12.4", "audit"))
    store.save(result(head, "cuda12.6", status=Status.ERROR, cause=cause("x" * 500)))
    store.save(result(head, ROCM, status=Status.FAILED, cause=replace(cause(NASTY), log_line=400)), tmp_path / "log")
    assert project.crosswarp("report", "--output", tmp_path / "out").code == 1

    views = [(width, scheme) for width in (360, 1280) for scheme in ("light", "dark")]
    frames = (f'<iframe src="out/index.html" width="{w}" style="color-scheme:{s}"></iframe>' for w, s in views)
    (tmp_path / "measure.html").write_text("".join(frames) + MEASURE)
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    dom = subprocess.check_output([browser, *flags, "--dump-dom", (tmp_path / "measure.html").as_uri()], text=True)
    for (_, scheme), seen in zip(views, json.loads(html.unescape(re.search("<body>(.*)</body>", dom)[1])), strict=True):
        assert seen.pop("contrast") >= 4.5
        sections = ["variants", "errors", "coverage", "history", "timings", "accuracy", "guards"]
        faults = dict.fromkeys(("overflow", "hidden_steps", "foreign", "dead_links"), 0)
        assert seen == {"dark": scheme == "dark", "sections": sections, **faults}
