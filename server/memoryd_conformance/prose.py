"""Long texts that are about nothing in particular."""

from itertools import islice, product

_SUBJECTS = ("The board", "The treasurer", "A working group", "The chair", "Our auditor")
_DEEDS = ("reviewed", "postponed", "approved", "asked for figures on", "will report again on")
_MATTERS = ("the roof repairs", "next year's budget", "the parking rules", "the newsletter")
_TERMS = (
    "The tenant shall pay the rent of 1,250 on the first day of each month to Harbour Estates",
    "The landlord may enter the premises at 14 Mill Lane after giving 48 hours of notice",
    "Any notice must be in writing, and must give the name and address of the party who sends it",
    "I accept that my deposit is held under the Tenancy Deposit Scheme until the term ends",
)


def minutes(sentences: int, start: int = 0) -> str:
    every = (f"{who} {did} {what}. " for what, did, who in product(_MATTERS, _DEEDS, _SUBJECTS))
    return "".join(islice(every, start, start + sentences))


def lease() -> str:
    return "\n".join(f"Clause {n + 1}. {_TERMS[n % len(_TERMS)]}." for n in range(32))
