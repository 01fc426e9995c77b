"""The `memoryd` command with other ranking weights, given as JSON in its first argument."""

import json
import sys

from memoryd_server.cli import main
from memoryd_server.ranking import fusion

if __name__ == "__main__":
    # The engine reads them as it is imported, which `serve` does later.
    fusion.WEIGHTS.update(json.loads(sys.argv.pop(1)))
    main()
