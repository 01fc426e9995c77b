import pkgutil
from importlib import import_module

from memoryd_conformance import suite


def test_no_test_of_the_suite_is_left_out_or_hidden_by_another_of_its_name():
    parts = [
        import_module(f"{suite.__name__}.{m.name}") for m in pkgutil.iter_modules(suite.__path__)
    ]
    tests = [
        test for part in parts for name, test in vars(part).items() if name.startswith("test_")
    ]
    assert tests
    assert [test for test in tests if getattr(suite, test.__name__, None) is not test] == []
