"""Reading a page back as a tree, and checking its figures against JSON."""

import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

SENTENCES = {"finding", "said"}
VOID = {"meta", "link", "br"}
NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree, self.open = TreeBuilder(), []

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, {name: value or "" for name, value in attrs})
        self.open.append(tag)
        if tag in VOID:
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.tree.end(tag)

    def handle_data(self, data):
        if self.open and self.open[-1] not in ("style", "script"):
            self.tree.data(data)


def parsed(page):
    parser = _Parser()
    parser.feed(page)
    return parser.tree.close()


def text(element):
    return " ".join("".join(element.itertext()).split())


def by_id(tree, name):
    return tree.find(f".//*[@id='{name}']")


def rows(element):
    """Each row of the first table within: its name, and then its figures as shown."""
    body = element.find(".//tbody")
    return [[text(next(row[0].iter("bdi"), row[0])), *map(text, row[1:])] for row in body]


def leaves(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        return [leaf for inner in value for leaf in leaves(inner)]
    return [value]


def check_figures(tree, result):
    """Each figure is a value of the JSON, rounded; any other digit is in its text or on an axis."""
    values = {leaf for leaf in leaves(result) if type(leaf) in (int, float)}
    figures = list(tree.iter("data"))
    for figure in figures:
        value = float(figure.get("value"))
        assert value in values
        if figure.text == ">99%":
            assert value > 0.99
            continue
        shown, unit = re.fullmatch(r"([-+]?[\d,.]+) ?(.*)", figure.text).groups()
        scale = {"": 1, "%": 0.01, "s": 1, "min": 60, "h": 3600}[unit]
        rounding = 0.5001 * 10 ** -len(shown.partition(".")[2])
        assert abs(float(shown.replace(",", "")) - value / scale) <= rounding

    words = " ".join({leaf for leaf in leaves(result) if isinstance(leaf, str)})
    allowed = set(NUMBER.findall(words))
    for element in tree.iter():
        prose = [element.tail or ""]
        if element.tag == "text" and element.get("class") != "axis":
            assert not NUMBER.search(element.text) or int(element.text.replace(",", "")) in values
        elif element.tag in ("bdi", "code", "title") or SENTENCES & set(
            element.get("class", "").split()
        ):
            assert set(NUMBER.findall(element.text or "")) <= allowed
        elif element.tag not in ("data", "text"):
            prose.append(element.text or "")
        assert not NUMBER.search(" ".join(prose).replace("95% interval", "")), prose
    return len(figures)
