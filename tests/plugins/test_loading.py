import sys

import pytest
from typer.testing import CliRunner

from extender.cli.main import app
from extender.cli.options import DEFAULT_PROVIDER, chosen_policy
from extender.documents.errors import InputError
from extender.engine.pipeline import Engine
from tests import builders as b

HEADER = "from extender import *\n"
RULE = "@predicate('Mine')\ndef mine(pod, node): return 'é'\n"
TYPED = """\
@predicate('Mine')
def mine(pod, node, seats: 'int' = 1, zones: tuple[str, ...] = (), note=''):
    return repr((seats, zones, note))
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def load(tmp_path):
    def load(*sources, policy=None):
        paths = [(tmp_path / f"p{n}.py").relative_to(tmp_path) for n in range(len(sources))]
        for path, source in zip(paths, sources, strict=True):
            path.write_bytes(source if isinstance(source, bytes) else (HEADER + source).encode())
        policy_file = (tmp_path / "policy.yaml").relative_to(tmp_path) if policy else None
        if policy:
            policy_file.write_text(policy)
        return chosen_policy(policy_file, paths, DEFAULT_PROVIDER)

    return load


def reason(policy):
    return b.verdicts(Engine(b.ledger_of(b.node("n")).cluster, policy), b.pod("p"))["n"]


def test_a_loaded_rule_is_on_unless_a_policy_lists_rules_without_it(load):
    source = RULE + "@priority('Liked', weight=7)\ndef liked(pod, node): return 1\n"
    weights = {p.name: p.weight for p in load(source).priorities}
    assert weights["Liked"] == 7 and "SharedGpuPacking" in weights
    assert reason(load(source, policy="priorities: []")) == "é"
    assert reason(load(source, policy="predicates: [{name: HostName}]")) is None


def test_a_file_saved_on_windows_loads(load):
    assert reason(load((HEADER + RULE).replace("\n", "\r\n").encode("utf-8-sig"))) == "é"


def test_rules_whose_functions_share_a_name_are_both_loaded(load):
    policy = load(RULE + RULE.replace("Mine", "Other"))
    assert [name for name, _ in policy.predicates][-2:] == ["Mine", "Other"]


def test_plugins_may_share_a_neighbouring_module(load, tmp_path):
    data = "@outside_data(every=1)\ndef prices(): ...\n"
    (tmp_path / "neighbour.py").write_text(HEADER + RULE + data)
    policy = load(*["from neighbour import mine, prices"] * 2)
    assert "neighbour" not in sys.modules
    assert (reason(policy), [data.name for data in policy.outside_data]) == ("é", ["prices"])


def test_two_loads_share_no_state(load, tmp_path):
    (tmp_path / "tally.py").write_text("calls = []")
    counting = "import tally\n@predicate('Mine')\ndef mine(pod, node):\n"
    counting += "    tally.calls.append(1)\n    return str(len(tally.calls))\n"
    first, second = load(counting), load(counting)
    assert [reason(first), reason(first), reason(second)] == ["1", "2", "1"]


def test_an_installed_package_is_loaded_by_its_entry_point(load, tmp_path):
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[kube_extender.rules]\nacme = acme_rules\n")
    (tmp_path / "acme_rules.py").write_text(HEADER + RULE)
    sys.path.append(str(tmp_path))
    assert [reason(load()), reason(load())] == ["é", "é"]
    del sys.modules["acme_rules"]
    (info / "entry_points.txt").write_text("[kube_extender.rules]\nacme = acme_gone\n")
    with pytest.raises(InputError, match="entry point acme = acme_gone: cannot load the plugin"):
        load()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:", "p0.py:2: cannot load the plugin: SyntaxError: "),
        ("import absent_module", "p0.py:2: cannot load the plugin: ModuleNotFoundError: No module"),
        ("raise SystemExit(0)", "p0.py:2: cannot load the plugin: SystemExit: 0"),
        ("x = 1".encode("utf-16"), "p0.py: cannot load the plugin: "),
        ("x = 1", "p0.py: has no rules"),
        (RULE * 2, "p0.py:4: there is already a predicate named 'Mine' (p0.py:2)"),
        (RULE.replace("Mine", "HostName"), "a predicate named 'HostName' (built in)"),
        (RULE.replace("('Mine')", ""), 'a rule needs a name, as in @predicate("MyRule")'),
        (RULE.replace("def", "async def"), "Mine must be a plain function"),
        ("@predicate('Mine')\nclass Mine: ...", "or a class with __call__"),
        (RULE.replace("pod, ", ""), "Mine must take a pod and a node"),
        (RULE.replace("'Mine'", "'Mine', reads=['lables']"), "reads cannot hold 'lables'"),
        (RULE.replace("predicate('Mine'", "priority('Mine', 0"), "weight must be a whole number"),
        (RULE.replace("node)", "node, seats)"), "Mine (p0.py:2) needs the argument 'seats'"),
        ("@outside_data(every=0)\ndef f(): ...", "every must be at least 0.1 seconds"),
    ],
)
def test_a_faulty_plugin_is_refused(load, source, message):
    with pytest.raises(InputError) as caught:
        load(source)
    assert message in str(caught.value)


def test_a_missing_plugin_stops_the_server_with_one_line(monkeypatch):
    monkeypatch.setattr("extender.cli.logs.configure_logs", lambda *_, **__: None)
    result = CliRunner().invoke(app, ["serve", "--snapshot", "none.json", "--plugin", "none.py"])
    message = "extender: none.py: cannot read the plugin: No such file or directory\n"
    assert (result.exit_code, result.output) == (2, message)


def test_arguments_reach_the_rule(load):
    policy = "predicates: [{name: Mine, argument: {seats: 2, zones: [a], note: [1]}}]"
    assert reason(load(TYPED, policy=policy)) == "(2, ('a',), [1])"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("Mine, argument: {seets: 2}", ".seets: unknown argument 'seets'; did you mean 'seats'?"),
        ("Mine, argument: {seats: '2'}", ".seats: must be a valid integer"),
        ("Mine, argument: {pod: 1}", ".pod: unknown argument 'pod'"),
        ("SharedGpuFits, argument: {memory: vram}", ": cannot set up SharedGpuFits"),
    ],
)
def test_a_wrong_argument_is_found_in_the_policy(load, entry, message):
    with pytest.raises(InputError) as caught:
        load(TYPED, policy=f"predicates:\n- {{name: {entry}}}")
    assert str(caught.value).startswith(f"policy.yaml:2: predicates[0].argument{message}")


def test_a_required_argument_is_missed_even_if_the_policy_lists_no_predicates(load):
    with pytest.raises(InputError, match="needs the argument 'seats' in a Policy"):
        load(RULE.replace("node)", "node, seats)"), policy="priorities: []")
