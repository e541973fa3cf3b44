from stablemean._cli import app

app(prog_name="stablemean")
