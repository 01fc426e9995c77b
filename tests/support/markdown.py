"""The code in a Markdown page, so that tests run what a reader would copy."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCUMENTED_ADDRESS = "127.0.0.1:50051"


def code_blocks(page):
    """Pairs of language and text, in order."""
    text = (ROOT / page).read_text("utf-8")
    return re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
