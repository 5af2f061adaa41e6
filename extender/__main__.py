from extender.cli.main import app

app(prog_name="extender")
