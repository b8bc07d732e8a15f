"""Reading a page's markup, as it is with no script."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

_VOID = {"meta", "img", "input"}


def parsed(markup):
    tree, parser = TreeBuilder(), HTMLParser()

    def start(tag, attributes):
        tree.start(tag, {name: value or "" for name, value in attributes})
        if tag in _VOID:
            tree.end(tag)

    parser.handle_starttag, parser.handle_endtag, parser.handle_data = start, tree.end, tree.data
    parser.feed(markup)
    return tree.close()


def having(element, name):
    """The descendants that have this class."""
    return [one for one in element.iter() if name in one.get("class", "").split()]


def text(element):
    return " ".join(" ".join(element.itertext()).split())
