"""Names the analysis that an index was built with. One that another built is built again."""

import unicodedata

import Stemmer

# Raise it for any change to how `analysis` turns memories into hashes and numbers.
_RULES = 2

ANALYSIS = f"rules {_RULES}, Snowball {Stemmer.version()}, Unicode {unicodedata.unidata_version}"
