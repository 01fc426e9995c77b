"""A hook that refuses all that one user asks for."""

from memoryd_server.ports.hook import Hook, Refusal

NAME, BARRED = "barring", "eve"


class Barring(Hook):
    def __init__(self, settings):
        pass

    def before(self, operation):
        if operation.user == BARRED:
            raise Refusal("this user is barred")


def install(folder):
    """Registers it as a package would. The folder must then go on the path."""
    package = folder / "barring-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: barring\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[memoryd.hooks]\n{NAME} = {__name__}:Barring\n")
