"""Checks a search request, and works out what to look for."""

import math
from typing import NamedTuple

import numpy as np

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.analysis import words
from memoryd_server.analysis.words import Hashes
from memoryd_server.engine.embedding import Embedding
from memoryd_server.errors import invalid, over_limit
from memoryd_server.model import vectors
from memoryd_server.model.memories import check_name
from memoryd_server.model.records import Shape
from memoryd_server.model.vectors import Floats

NO_WORDS = np.empty(0, np.uint64)

_DEFAULT_LIMIT = 10


class Probe(NamedTuple):
    mode: pb.SearchMode.ValueType
    limit: int
    # At length 1.
    vector: Floats | None
    words: Hashes
    min_similarity: float | None


def of_request(request: pb.SearchRequest, shape: Shape, embedding: Embedding) -> Probe:
    if request.limit < 0:
        raise invalid("limit", "must not be negative")
    if request.limit > limits.HITS:
        raise over_limit("limit", limits.HITS, "hits")
    check_name("query", request.query, limits.QUERY_BYTES)
    text = request.query.strip()
    mode = _mode(request.mode, bool(text), bool(request.vector), bool(shape.model))

    minimum = request.min_similarity if request.HasField("min_similarity") else None
    if minimum is not None and mode == pb.SEARCH_MODE_KEYWORD:
        raise invalid("min_similarity", "needs a vector, and this search is by keyword")
    if minimum is not None and (math.isnan(minimum) or abs(minimum) > 1):
        raise invalid("min_similarity", "must be from -1 to 1")

    vector = None
    if request.vector:
        vector = vectors.array(request.vector)
        if not vector.any():
            raise invalid("vector", "is all zeros, which is near to nothing")
    elif mode != pb.SEARCH_MODE_KEYWORD:
        vector = embedding.embedder_for(shape.model).embed_query(text)
    if vector is not None:
        vectors.check("vector", vector, shape.vector_size)
        vector = vectors.unit(vector)
    wanted = NO_WORDS if mode == pb.SEARCH_MODE_VECTOR else words.of_query(text)
    return Probe(mode, request.limit or _DEFAULT_LIMIT, vector, wanted, minimum)


def _mode(
    asked: pb.SearchMode.ValueType, has_text: bool, has_vector: bool, embeds: bool
) -> pb.SearchMode.ValueType:
    if not (has_text or has_vector):
        raise invalid("query", "is empty, and there is no vector either")
    if asked == pb.SEARCH_MODE_UNSPECIFIED:
        if not has_text:
            return pb.SEARCH_MODE_VECTOR
        return pb.SEARCH_MODE_HYBRID if has_vector or embeds else pb.SEARCH_MODE_KEYWORD
    if asked not in pb.SearchMode.values():
        raise invalid("mode", f"{asked} is not one that this server knows")
    if asked != pb.SEARCH_MODE_VECTOR and not has_text:
        raise invalid("query", "is empty, and this mode searches by keyword")
    return asked
