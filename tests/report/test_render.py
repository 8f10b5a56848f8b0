import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from robustpath.report.render import latex_text, markdown_text

MARKUP = st.lists(
    st.sampled_from([*"a1 \n\\`*_[]()<>|&;~$#!-+.=", "<b>", "&amp;", "1. ", "a_b"]), min_size=1, max_size=8
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(MARKUP.map("".join).filter(str.strip))
def test_a_markdown_parser_gives_the_text_back(text):
    escaped = markdown_text(text)
    page = MarkdownIt().enable(["table", "strikethrough"]).render(f"{escaped}\n\n| a |\n|---|\n| {escaped} |")
    root = ElementTree.fromstring(f"<page>{page}</page>")
    assert [root.find(path).text for path in ("p", ".//td")] == [" ".join(text.split())] * 2


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("<b>&_50%", r"\textless{}b\textgreater{}\&\_50\%"),
        ("\\input{x}", r"\textbackslash{}input\{x\}"),
        ("[1]\n\n*", "{[}1{]} {*}"),
    ],
)
def test_latex_text(text, escaped):
    assert latex_text(text) == escaped


def test_latex_tables_are_well_formed_and_marked(report):
    tables = {path.stem: path.read_text(encoding="utf-8") for path in (report / "tables").glob("*.tex")}
    assert {"headline", "adaptive", "paper_protocol_resnet50", "ablation", "classes_resnet50"} < set(tables)
    for source in tables.values():
        bare = re.sub(r"\\[&%$#_{}]", "", source.split("\n", 1)[1].replace("{%\n", "{"))
        columns = len(re.search(r"\\begin\{tabular\}\{([lr]+)\}", bare)[1])
        assert {line.count("&") for line in bare.splitlines() if line.endswith("\\\\")} == {columns - 1}
        assert bare.count("{") == bare.count("}") and not re.search(r"[%$#_^<]|(?<!\\width)>", bare)
        assert "Synthetic data." in source
