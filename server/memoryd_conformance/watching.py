"""Reads a watch a revision at a time."""


class Watch:
    """Use it as a context manager. It has started once it is made."""

    def __init__(self, responses):
        self.responses = responses
        self.first = next(responses)
        self.token = self.first.token

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.responses.cancel()

    def parts(self):
        """The messages of the next revision that has events."""
        parts = []
        for response in self.responses:
            assert bool(response.token) != response.more
            self.token = response.token
            if response.events:
                parts.append(response)
            if parts and not response.more:
                assert {part.revision for part in parts} == {response.revision}
                return parts
        raise AssertionError("the watch ended by itself")

    def through(self, revision):
        """The events of each revision up to this one, which must have some."""
        found = {}
        while revision not in found:
            parts = self.parts()
            assert max(found, default=0) < parts[0].revision <= revision
            found[parts[0].revision] = [event for part in parts for event in part.events]
        return found

    def story(self, revision):
        """As `through`, in short. The contract leaves the order within a revision open."""
        return [sorted(map(told, events)) for events in self.through(revision).values()]


def told(event):
    """Such as "put a", "deleted a" or "linked a b"."""
    kind = event.WhichOneof("change")
    change = getattr(event, kind)
    if kind.endswith("_id"):
        return f"{kind.removesuffix('_id')} {change}"
    return f"put {change.id}" if kind == "put" else f"{kind} {change.from_id} {change.to_id}"
