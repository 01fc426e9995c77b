"""When one memory may stand in for another, so that leaving the other out loses nothing.

A cosine cannot tell: models give nearly 1 for "5 mg" and "10 mg", for a sentence and its negation,
and for any two texts in a script that they do not know.
"""

import unicodedata

import xxhash

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.model import times, usage

# Not "?", since a question states nothing, and no mark that is also a sign or a unit.
_CLOSING_MARKS = ".,;!\u3002"
_APOSTROPHES = str.maketrans("\u2018\u2019", "''")


def wording(memory: Memory) -> int:
    """Equal for two memories in which one source says the same words in the same order.

    Spacing, "the", marks after a word and case do not count. Case does in codes and in units.
    """
    words, after_number = [], False
    for chunk in unicodedata.normalize("NFC", memory.content).translate(_APOSTROPHES).split():
        word = chunk.rstrip(_CLOSING_MARKS) or chunk
        has_digit = not word.isalpha() and any(map(str.isdigit, word))
        if not (has_digit or after_number) and (word[1:].islower() or word == word.upper()):
            word = word.lower()
        if word != "the":
            words.append(word)
        after_number = word[-1].isdigit()
    said = (memory.source, words) if words else (memory.source, memory.metadata_json)
    return xxhash.xxh3_64_intdigest(repr(said).encode())


def outlasts(kept: Memory, other: Memory) -> bool:
    """Whether it expires no sooner, however both are touched."""
    if not kept.HasField("expire_time"):
        return True
    return (
        other.HasField("expire_time")
        and times.nanos(kept.expire_time) >= times.nanos(other.expire_time)
        and kept.ttl.ToNanoseconds() >= other.ttl.ToNanoseconds()
    )


def absorbing(kept: Memory, new: Memory, now: int) -> Memory | None:
    """`kept`, or a copy of it that neither expires nor is pruned sooner than either would be.

    None if no one memory can do that, as when a deadline meets an expiry that slides.
    """
    lives = _life(kept, now), _life(new, now)
    if (
        outlasts(*lives)
        and new.importance <= kept.importance
        and usage.exempt(new) <= usage.exempt(kept)
    ):
        return kept
    both = Memory()
    both.CopyFrom(kept)
    both.importance = max(usage.decayed(kept, 0, now), new.importance)
    both.pinned = kept.pinned or (usage.exempt(new) and not usage.exempt(kept))
    for life in lives:
        both.ClearField("expire_time")
        both.ClearField("ttl")
        both.MergeFrom(life)
        # As the write will.
        usage.slide(both, now)
        if all(outlasts(both, each) for each in lives):
            return both
    return None


def _life(memory: Memory, now: int) -> Memory:
    """Its expiry alone, as it is or will be stored."""
    life = Memory(ttl=memory.ttl if memory.HasField("ttl") else None)
    if memory.HasField("expire_time"):
        life.expire_time.CopyFrom(memory.expire_time)
    else:
        usage.slide(life, now)
    return life
