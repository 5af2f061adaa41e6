import gc
import io
import json
import random
from types import SimpleNamespace

import pytest

from extender.documents import json_syntax
from extender.documents.errors import InputError
from extender.documents.output import dump
from extender.documents.reading import parse_documents, read_documents, read_objects

NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "nœud"}}
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}


def listed(*items, kind="List"):
    return {"apiVersion": "v1", "items": list(items), "kind": kind, "metadata": {}}


def parsed(text):
    return [document.data for document in parse_documents(text.encode(), "f")]


def refusal(path):
    with pytest.raises(InputError) as caught:
        list(read_objects(path))
    return str(caught.value)


SAVED_AS = {
    "plain": lambda text: text.encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no last line break": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("between", ["", "\n", "---\n", "---\n# nothing\n---\n"])
@pytest.mark.parametrize("format", ["json", "yaml"])
def test_appended_kubectl_outputs_give_every_object_and_its_line(save, format, between, saved_as):
    text = dump(listed(NODE), format) + between + dump(listed(POD), format)
    node, pod = read_objects(save(SAVED_AS[saved_as](text)))
    assert [node.data, pod.data] == [NODE, POD]
    line = text[: text.index("web")].count("\n") + 1
    assert str(pod.error("bad", ("metadata", "name"))) == f"f:{line}: items[0].metadata.name: bad"


@pytest.mark.parametrize(
    ("data", "kinds"),
    [
        (listed({"metadata": {}}, kind="PodList"), ["Pod"]),
        (listed(listed(NODE), POD), ["Node", "Pod"]),
        ({"kind": "PodList", "items": None}, []),
        ({"kind": "AllowList", "spec": {}}, ["AllowList"]),
        ([NODE, POD], ["Node", "Pod"]),
    ],
)
def test_lists_are_flattened(save, data, kinds):
    assert [found.data["kind"] for found in read_objects(save(json.dumps(data)))] == kinds


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=io.BytesIO(b"\nkind: Pod")))
    [pod] = read_objects("-")
    assert str(pod.error("bad")) == "<stdin>:2: bad"


def test_json_may_hold_tabs_and_yaml_may_look_like_json():
    assert parsed('{\n\t"a":\t"\\ud83d\\ude00"}') == [{"a": "😀"}]
    assert parsed("{a: 1, b: [x,],}") == [{"a": 1, "b": ["x"]}]


# Each value is what kubectl 1.34 reads.
@pytest.mark.parametrize(
    ("text", "value"),
    [
        *{"y": True, "NO": False, "Off": False, "yEs": "yEs", "~": None, "": None}.items(),
        *{"0644": 420, "089": 89, "0x1F": 31, "1_000": 1000, "1e3": 1000, "1.0": 1}.items(),
        *{".5": 0.5, "._5": "._5", "1:30": "1:30", "100m": "100m", "1e999": "1e999"}.items(),
        *{"2024-01-01": "2024-01-01", "'5'": "5", "!!str 5": "5", "!!int '5'": 5}.items(),
        ("{on: a, 80: b}", {"true": "a", "80": "b"}),
        ("[&a {p: 1, q: 1}, {p: 2, <<: *a, q: 3}]", [{"p": 1, "q": 1}, {"p": 1, "q": 3}]),
        ("{<<: [{p: 1}, {p: 2, q: 2}]}", {"p": 1, "q": 2}),
        ("{'<<': 1}", {"<<": 1}),
    ],
)
def test_yaml_means_what_it_means_to_kubectl(text, value):
    assert repr(parsed(f"v: {text}")) == repr([{"v": value}])


def test_an_alias_is_a_copy():
    [data] = parsed("a: &x {b: [1]}\nc: *x")
    data["a"]["b"].append(2)
    assert data["c"] == {"b": [1]}


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)
)
DEEP_ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300))
REFUSED = {
    "JSON syntax": ('{"é": 1,\n "é2": }', "f:2: not valid JSON: unexpected character"),
    "second JSON": ('{"kind": "Pod"}\n{"a":\n}', "f:3: not valid JSON"),
    "text after JSON": ('{"kind": "Pod"}\nError', "f:2: not valid JSON: unexpected content"),
    "YAML syntax": ("a: 1\n\tb: 2", "f:2: not valid YAML: found a tab character"),
    "failed export": ("", "f: is empty"),
    "JSON comment": ('// note\n{"kind": "Pod"}', "f:1: not valid JSON"),
    "tab": ("a:\n\tb: 2", "there is a tab here"),
    "no-break space": ("a:\xa01\nb: 2", "there is a no-break space here or on the line above"),
    "two objects as one": ("kind: A\nb: 2\nkind: B", "f:3: the key 'kind' appears twice; is a ---"),
    "control character": ("a: 1\nb: \x1b", "f:2: not valid YAML: control characters"),
    "template": ("name: {{ .Values.x }}", "f:1: a key must be text; is this an unrendered"),
    "alias in itself": ("a: &a [*a]", "f:1: no anchor &a is complete before this alias"),
    "merged text": ("a: {<<: b}", "f:1: only mappings can be merged"),
    "alias bomb": (ALIAS_BOMB, "f:7: aliases expand to more than 1,000,000 values"),
    "deep aliases": (DEEP_ALIASES, "f:201: nested more than 200 levels"),
    "deep YAML": ("- " * 100_000, "f:1: nested more than 200 levels"),
    "deep JSON": ('{"a":' * 300 + "1" + "}" * 300, "f:1: nested more than 200 levels"),
    "Latin-1": ("a: 1\nb: é!".encode("latin-1"), "f:2: not UTF-8 text"),
    "Latin-1 JSON": ('{"a":\n"é!"}'.encode("latin-1"), "f:2: not UTF-8 text"),
    "kubectl's table": ("NAME READY\nweb 1/1", "f:1: expected a Kubernetes object"),
    "no kind": ("kind: List\nitems:\n- metadata: {}", "f:3: items[0].kind: expected the object's"),
    "cut short": ("apiVersion: v1\nitems:\n- kind: Pod", "is the file cut short?"),
    "items not a list": ("kind: List\nitems: 3", "f:2: items: expected a list"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_files_are_refused_with_line_and_cause(save, case):
    content, message = REFUSED[case]
    assert message in refusal(save(content))
    assert gc.isenabled()


@pytest.mark.parametrize("text", ['{"kind": "A", "b": 1,\n"\\u0062": 2}', "b: 1\nb: 2\nkind: A"])
def test_a_repeated_key_is_taken_as_kubectl_takes_it_but_only_in_objects(save, text):
    assert [found.data for found in read_objects(save(text))] == [{"kind": "A", "b": 2}]
    with pytest.raises(InputError, match="f:2: the key 'b' appears twice"):
        read_documents(save(text))


def test_unreadable_and_oversized_files(save):
    assert refusal("missing") == "missing: cannot read it: No such file or directory"
    with pytest.raises(InputError, match="f: larger than the limit of 1 MiB"):
        read_documents(save(b" " * ((1 << 20) + 1)), max_bytes=1 << 20)


def test_large_json_is_not_scanned_until_an_error_needs_it(save, monkeypatch):
    path = save(json.dumps(listed(*[POD] * 20_000, NODE), indent=1))
    with monkeypatch.context() as patch:
        patch.delattr(json_syntax, "_members")
        *_, node = read_objects(path)
    assert node.position(("kind",)) == (4 + 20_000 * 7 + 2, 4)


def test_a_missing_field_is_reported_where_it_would_go():
    first, _ = parse_documents(b"apiVersion: v1\nkind: A\napiVersion: v1\nkind: B\nspec: {}", "f")
    assert first.position(("spec",)) == (1, 1)
    [aliased] = parse_documents(b"a: &x {b: 1}\nc: *x\nd: {b: 1}", "f")
    assert aliased.position(("c", "b")) == (2, 1)


def test_an_error_stays_one_harmless_line():
    error = InputError("bad \x1b[2J\n", "f", 3, ("labels", "a.b/c", 0))
    assert str(error) == "f:3: labels['a.b/c'][0]: bad \\x1b[2J\\n"


TEXTS = ["", "y", "no", "1e3", "0644", "<<", "a: b", '"}\n{"', "\\", "é😀", "[", "#", "null", ".5"]


def random_data(rng, depth, keys):
    """Every key is unique, so that the line holding it can be found by searching."""
    shape = rng.random() if depth < 4 else 1
    if shape < 0.4 or not depth:
        size = rng.randrange(1, 5)
        return {f"k{next(keys)}x": random_data(rng, depth + 1, keys) for _ in range(size)}
    if shape < 0.6:
        return [random_data(rng, depth + 1, keys) for _ in range(rng.randrange(4))]
    return rng.choice([*TEXTS, 0, -7, 2.5, True, None, {}])


def key_paths(data, path=()):
    if isinstance(data, dict | list):
        for step, value in data.items() if isinstance(data, dict) else enumerate(data):
            if isinstance(step, str):
                yield (*path, step)
            yield from key_paths(value, (*path, step))


@pytest.mark.parametrize("format", ["json", "yaml"])
def test_what_is_written_is_read_back_and_every_key_is_found(format):
    rng = random.Random(1)
    for _ in range(40):
        keys = iter(range(10_000))
        originals = [random_data(rng, 0, keys) for _ in range(rng.randrange(1, 4))]
        text = ("---\n" if format == "yaml" else "").join(dump(each, format) for each in originals)
        documents = parse_documents(text.encode(), "f")
        assert [document.data for document in documents] == originals
        for document in documents:
            for path in key_paths(document.data):
                line, column = document.position(path)
                assert text.split("\n")[line - 1][column - 1 :].lstrip('"').startswith(path[-1])


@pytest.mark.parametrize("format", ["json", "yaml"])
def test_damaged_files_raise_only_input_errors(save, format):
    rng = random.Random(2)
    clean = (dump(listed(NODE, POD), format) * 2).encode()
    pieces = [*(bytes([byte]) for byte in b'{}[]:,"\n -?&*!|\\\0\xff'), b"<<: ", b"\n---\n", b""]
    refused = 0
    for _ in range(500):
        raw = clean
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(raw))
            raw = raw[:at] + rng.choice(pieces) + raw[at + rng.randrange(3) :]
        try:
            for found in read_objects(save(raw)):
                assert found.position(("metadata", "name")).line <= raw.count(b"\n") + 1
        except InputError as error:
            assert error.line
            refused += 1
    assert 0 < refused < 500
