"""The flame graph, as a browser shows it."""

from xml.etree import ElementTree

import pytest

from support import elf
from support.browser import Browser
from support.inputs import compile_program
from support.perf import Synthetic

MARKUP = "</title><script>window.ran=1</script>]]><!--&amp;\"' (1 samples)"
FUNCTIONS = ["main", "parse", "render", "lex", MARKUP]
SAMPLES = {(0, 1): 10, (0, 1, 3): 15, (0, 2): 50, (0, 2, 4): 25}

FRAMES = """[...document.querySelectorAll('#frames > svg')]
    .filter(frame => frame.querySelector('rect').getBoundingClientRect().width)
    .map(frame => [frame.querySelector('text').textContent,
                   frame.querySelector('rect').getBoundingClientRect().toJSON(),
                   getComputedStyle(frame.querySelector('rect')).fill])"""


@pytest.fixture
def graph(sandbox, symctl):
    (sandbox.dir / "tmp").mkdir()
    lines = (f"{0x1000 * (i + 1):x} 100 {name}\n" for i, name in enumerate(FUNCTIONS))
    (sandbox.dir / "tmp/perf-7.map").write_text("".join(lines))
    data = Synthetic().comm(0, 7, b"\x01\xff\xef\xbf\xbe")
    for stack, count in SAMPLES.items():
        for _ in range(count):
            data.sample(1, 7, data.USER, *(0x1000 * (i + 1) + 8 for i in reversed(stack)))
    path = sandbox.dir / "graph.svg"
    symctl("perf", "--sysroot", sandbox.dir, "--title", MARKUP, "-o", path, "-", stdin=data.data)
    return path


def test_any_name_gives_well_formed_xml(graph):
    titles = [title.text for title in ElementTree.parse(graph).findall(".//{*}title")]
    assert titles == [
        "all (100 samples, 100.00%)",
        "\ufffd\ufffd\ufffd (100 samples, 100.00%)",
        "main (100 samples, 100.00%)",
        "parse (25 samples, 25.00%)",
        "lex (15 samples, 15.00%)",
        "render (75 samples, 75.00%)",
        f"{MARKUP} (25 samples, 25.00%)",
    ]


def test_it_zooms_and_searches_and_runs_no_name(sandbox, graph):
    with Browser(graph, sandbox.dir / "profile") as browser:

        def frames():
            return {name: {**box, "fill": fill} for name, box, fill in browser.evaluate(FRAMES)}

        def spans():
            return {name: (round(f["x"]), round(f["width"])) for name, f in frames().items()}

        def search(text):
            browser.call("Input.dispatchKeyEvent", type="keyDown", key="Escape")
            browser.call("Input.dispatchKeyEvent", type="keyDown", key="f", modifiers=2)
            browser.call("Input.insertText", text=text)
            lit = {name for name, frame in frames().items() if frame["fill"] != start[name]["fill"]}
            return lit, browser.evaluate("document.getElementById('matched').textContent")

        start = frames()
        assert {
            "parse": (0, 300),
            "render": (300, 900),
            MARKUP: (300, 300),
        }.items() <= spans().items()
        assert browser.evaluate("window.ran") is None

        browser.click(start["parse"]["x"] + 20, start["parse"]["y"] + 8)
        assert {"main": (0, 1200), "parse": (0, 1200), "lex": (0, 720)}.items() <= spans().items()
        assert "render" not in spans()
        assert browser.evaluate("document.getElementById('details').textContent").startswith(
            "parse (25"
        )

        assert search("PARSE") == ({"parse"}, "25.0% matched")
        assert spans()["render"] == (300, 900)
        assert search("/^(lex|parse|render)$/") == ({"lex", "parse", "render"}, "100.0% matched")
        assert search("<script>") == ({MARKUP}, "25.0% matched")
        assert search("/(/") == (set(), "0.0% matched")


TEMPLATES = """template <class T> [[gnu::always_inline]] inline void bump(volatile T &x) {
    asm("nop");
    asm("nop");
}
namespace shop { template <class T> [[gnu::noinline]] void count(volatile T &x) {
    bump(x);
} }
int main() { volatile int x; shop::count(x); }
"""


def test_a_frame_has_a_short_label_and_shows_the_rest_on_hover(sandbox, symctl):
    program = compile_program({"a.cc": TEMPLATES}, flags="-O1 -g", compiler="g++")
    start = elf.file_offset(program, elf.symbol(program, "_ZN4shop5countIiEEvRVT_").address)
    data = Synthetic().mmap(0, 7, range(1 << 30, 2 << 30), str(program))
    for offset in 0, 1, 1:
        data.sample(1, 7, data.USER, (1 << 30) + start + offset)
    symctl("perf", "-o", sandbox.dir / "graph.svg", "-", stdin=data.data)

    with Browser(sandbox.dir / "graph.svg", sandbox.dir / "profile") as browser:
        boxes = {name: box for name, box, _ in browser.evaluate(FRAMES)}

        def hover(label):
            x, y = boxes[label]["x"] + 20, boxes[label]["y"] + 8
            browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
            frame = f"document.elementFromPoint({x}, {y}).parentNode"
            style = browser.evaluate(f"getComputedStyle({frame}.querySelector('text')).fontStyle")
            return style, browser.evaluate("document.getElementById('details').textContent")

        place = f"(3 samples, 100.00%) {program.parent}/a.cc"
        assert hover("shop::count") == ("normal", f"void shop::count<int>(int volatile&) {place}:6")
        assert hover("bump") == ("italic", f"void bump<int>(int volatile&) {place}:3 (inlined)")
