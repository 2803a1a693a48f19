import random
import re
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

from framefit.cli.commands.inspect import inspect
from framefit.cli.graph_page import Row, assign_lanes, graph_page
from framefit.inference import InputError
from support import make_model, make_proto


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.rows, self.paths = set(), set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        if tag == "tr":
            self.rows.append([])
        elif tag == "path":
            self.paths.append([float(each) for each in re.findall(r"[\d.]+", dict(attributes)["d"])])

    def handle_data(self, text):
        if self.rows and text.strip():
            self.rows[-1].append(text)


def test_each_layer_has_its_shape_its_cost_and_a_line_from_what_it_reads():
    body = "a = Conv(x, w); b = Conv(a, w); c = Conv(b, w); y = Add(a, c)"
    page = Page(graph_page(make_model(body, {"x": (1, 4, 6, 6)}, {"w": np.ones((4, 4, 1, 1), "f4")}), []))
    first, *layers, last = page.rows[1:]
    assert (first, last) == (["the input 'x'", "float32[1, 4, 6, 6]"], ["the output 'y'", "float32[1, 4, 6, 6]"])
    assert len(layers) == 3 and all(row[2] == "float32[1, 4, 6, 6]" and float(row[-1]) > 0 for row in layers)
    assert sorted((path[1] // 26, path[-1] // 26) for path in page.paths) == [(0, 1), (1, 2), (1, 3), (2, 3), (3, 4)]


def test_names_from_the_model_stay_text(tmp_path):
    name = "\"'><script onload=1>{{ 7 * 7 }}&amp;</title></td>ü"
    proto = make_proto("y = Relu(x)", {"x": (2,)})
    proto.graph.name = proto.graph.node[0].name = proto.graph.input[0].name = proto.graph.node[0].input[0] = name
    onnx.save(proto, tmp_path / "<b>.onnx")
    inspect(tmp_path / "<b>.onnx", html=tmp_path / "graph.HTML")
    page = Page((tmp_path / "graph.HTML").read_text(encoding="utf-8"))
    assert page.tags.isdisjoint({"script", "b"}) and page.attributes.isdisjoint({"onload", "src", "href"})
    assert page.rows[1][0] == f"the input {name!r}" and repr(name) in page.rows[2][0]


def test_the_page_never_takes_the_place_of_the_model(tmp_path):
    onnx.save(make_proto("y = Relu(x)", {"x": (2,)}), path := tmp_path / "m.onnx")
    with pytest.raises(InputError, match=r"End it with \.html"):
        inspect(path, html=path)


@pytest.mark.parametrize("seed", range(5))
def test_no_line_runs_through_another_layer(seed):
    rng = random.Random(seed)
    rows = [Row("layer", "", "", "", rng.sample(range(index), min(index, rng.randrange(3)))) for index in range(40)]
    assert assign_lanes(rows) == 1 + max(row.lane for row in rows)
    for index, row in enumerate(rows):
        for source in row.sources:
            assert rows[source].lane not in [between.lane for between in rows[source + 1 : index]]
