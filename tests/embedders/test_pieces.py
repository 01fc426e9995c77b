import numpy as np
import pytest

PIECES = ["Who", " plays", " the", " xylophone", "?"]
TEXT = "".join(PIECES)


def test_each_piece_gets_its_own_part_of_the_querys_vector(default_embedder):
    vector, parts = default_embedder.embed_pieces(TEXT, PIECES)
    assert np.array_equal(vector, default_embedder.embed_query(TEXT))
    assert parts.shape == (len(PIECES), len(vector))
    units = parts / np.linalg.norm(parts, axis=1, keepdims=True)
    assert (units @ default_embedder.embed_query("xylophone")).argmax() == 3
    _, halves = default_embedder.embed_pieces(TEXT, ["Who plays", "", " the xylophone?"])
    assert halves == pytest.approx(
        np.array([parts[:2].sum(0), 0 * vector, parts[2:].sum(0)]), abs=1e-4
    )


@pytest.mark.parametrize(
    "pieces", [["un", "der"], [" word"] * 600], ids=["tokenised otherwise", "several windows"]
)
def test_without_parts_the_vector_still_comes(default_embedder, pieces):
    vector, parts = default_embedder.embed_pieces("".join(pieces), pieces)
    assert np.array_equal(vector, default_embedder.embed_query("".join(pieces)))
    assert parts is None
