"""extender demo"""


def demo() -> None:
    """Schedule some pods on a sample cluster, over HTTP. Needs no cluster."""
    import uvloop

    from extender.cli.demo_run import run_demo

    uvloop.run(run_demo())
