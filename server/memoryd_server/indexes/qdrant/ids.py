"""Point ids: UUIDs whose first half names a family of points, and whose second half one of it."""


def point_id(family: int, member: int) -> str:
    digits = f"{family:016x}{member:016x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def member(point: str) -> int:
    return int(point[19:23] + point[24:], 16)
