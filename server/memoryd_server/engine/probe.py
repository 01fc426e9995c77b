"""Checks a search request, and works out what to look for."""

import time

import numpy as np

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.analysis import dates
from memoryd_server.analysis.question import Question
from memoryd_server.engine.backgrounds import Backgrounds
from memoryd_server.engine.embedding import Embedding
from memoryd_server.errors import check_count, invalid, over_limit
from memoryd_server.model import times, vectors
from memoryd_server.model.memories import check_name
from memoryd_server.model.records import Shape
from memoryd_server.model.vectors import Floats
from memoryd_server.ranking import rivals
from memoryd_server.ranking.background import Background
from memoryd_server.ranking.preferences import Preferences

_DEFAULT_LIMIT = 10
# Diversity chooses among this many times the limit.
_DIVERSE_AMONG = 4
_DEFAULT_HALF_LIFE = 30 * dates.DAY
_NO_VECTORS: Floats = np.empty((0, 0), np.float32)


class Probe:
    def __init__(
        self,
        tenant: str,
        request: pb.SearchRequest,
        shape: Shape,
        embedding: Embedding,
        backgrounds: Backgrounds,
    ) -> None:
        check_count("limit", request.limit, limits.HITS)
        check_count("neighbours", request.neighbours, limits.NEIGHBOURS)
        check_count("max_characters", request.max_characters, 2**31)
        check_name("query", request.query, limits.QUERY_BYTES)
        check_name("speaker", request.speaker, limits.NAME_BYTES)
        text = request.query.strip()
        self.limit = request.limit or _DEFAULT_LIMIT
        self.preferences = _preferences(request)
        self.mode = _mode(request, bool(text), bool(shape.model), self.preferences.any)
        hybrid, zone = (
            self.mode == pb.SEARCH_MODE_HYBRID,
            times.zone("time_zone", request.time_zone),
        )
        self.question = None
        if self.mode != pb.SEARCH_MODE_VECTOR:
            self.question = Question(text, self.preferences.now, zone, hybrid)
        self.speaker = request.speaker.strip()
        # How many of the best the hits are chosen from.
        self.wanted = self.limit * (_DIVERSE_AMONG if self.preferences.diversity else 1)
        self.wanted = max(self.wanted, rivals.AMONG * hybrid)

        self.min_relevance = request.min_relevance
        if not 0 <= self.min_relevance <= 1:
            raise invalid("min_relevance", "must be from 0 to 1")
        self.min_similarity = request.min_similarity if request.HasField("min_similarity") else None
        if self.min_similarity is not None:
            if self.mode == pb.SEARCH_MODE_KEYWORD:
                raise invalid("min_similarity", "needs a vector, and this search is by keyword")
            if not -1 <= self.min_similarity <= 1:
                raise invalid("min_similarity", "must be from -1 to 1")

        # The query's unit vector as the only row, if there is one.
        self.vectors = _NO_VECTORS
        # A vector for each of the question's pieces, where the embedder gives them.
        self.pieces: Floats | None = None
        self.background = Background()
        if request.vector:
            vector = vectors.array(request.vector)
        elif self.mode == pb.SEARCH_MODE_KEYWORD:
            return
        elif self.question is None or self.min_similarity is not None:
            # A least similarity is about the plain vector, so that must find the candidates.
            vector = embedding.for_queries(tenant, shape.model).embed_query(text)
        else:
            embedder = embedding.for_queries(tenant, shape.model)
            vector, self.pieces = embedder.embed_pieces(text, self.question.pieces)
        vectors.check_size("vector", vector, shape.vector_size)
        direction = vectors.direction(vector)
        if not request.vector:
            self.background = backgrounds.of(direction)
        if shape.vector_size:
            self.vectors = direction[None]
        else:
            # The space has no vector yet, and one that comes during the search may not fit.
            self.pieces = None


def _preferences(request: pb.SearchRequest) -> Preferences:
    weights = request.recency_weight, request.importance_weight, request.diversity
    if any(weights):
        for field, weight in zip(
            ("recency_weight", "importance_weight", "diversity"), weights, strict=True
        ):
            if not 0 <= weight <= limits.WEIGHT:
                raise invalid(field, f"must be from 0 to {limits.WEIGHT}")
        if request.diversity and request.limit > limits.DIVERSE_HITS:
            raise over_limit("limit, with diversity,", limits.DIVERSE_HITS, "hits")
    half_life, now = _DEFAULT_HALF_LIFE, time.time_ns()
    if request.HasField("recency_half_life"):
        half_life = request.recency_half_life.ToNanoseconds()
        if half_life <= 0:
            raise invalid("recency_half_life", "must be positive")
    if request.HasField("time"):
        times.check("time", request.time)
        now = times.nanos(request.time)
    return Preferences(weights[0], half_life, weights[1], weights[2], now)


def _mode(
    request: pb.SearchRequest, has_text: bool, embeds: bool, has_preferences: bool
) -> pb.SearchMode.ValueType:
    asked = request.mode
    if not (has_text or request.vector):
        raise invalid("query", "is empty, and there is no vector either")
    if asked == pb.SEARCH_MODE_UNSPECIFIED:
        if not (has_text or has_preferences):
            return pb.SEARCH_MODE_VECTOR
        return pb.SEARCH_MODE_HYBRID if request.vector or embeds else pb.SEARCH_MODE_KEYWORD
    if asked == pb.SEARCH_MODE_VECTOR:
        if has_preferences:
            raise invalid(
                "mode",
                "is vector, whose score is the plain cosine. Leave it out to use recency_weight, "
                "importance_weight or diversity.",
            )
    elif asked not in (pb.SEARCH_MODE_KEYWORD, pb.SEARCH_MODE_HYBRID):
        raise invalid("mode", f"{asked} is not one that this server knows")
    elif not has_text:
        raise invalid("query", "is empty, and this mode searches by keyword")
    return asked
