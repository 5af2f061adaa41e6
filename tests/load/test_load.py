from tests.load.run import run_load


def test_every_verb_answers_correctly_under_concurrent_load():
    assert run_load(200, 400, 4, 4) == 0


def test_the_load_run_fails_on_wrong_replies(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text(
        "kind: Policy\napiVersion: v1\npredicates:\n"
        "- {name: Nowhere, argument: {labelsPresence: {labels: [absent], presence: true}}}\n"
    )
    assert run_load(50, 100, 1, 1, "--policy", policy) == 1
