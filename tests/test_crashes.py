import pytest

from agent_eval.core.crashes import cause_of, signature

LEAD = "The agent exited with 1.\n"
PYTHON = 'Traceback (most recent call last):\n  File "a.py", line 1\n    go()\n{}\nDuring task {}\n'


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (PYTHON.format("shop.NoRegion: eu", 1), "shop.NoRegion: eu"),
        (PYTHON.format("KeyError: 1", 1) + PYTHON.format("ValueError: b", 2), "ValueError: b"),
        ("KeyError: eu\nWhile running step 3", "KeyError: eu"),
        ("  throw x\nTypeError: x is null\n    at go (a.js:1:2)\n\nNode.js v22.1.0", "TypeError: x is null"),
        ("panic: no region\n\ngoroutine 1 [running]:\nmain.main()", "panic: no region"),
        ("starting\nno such region", "no such region"),
    ],
)
def test_the_cause_is_the_line_that_names_the_exception(output, cause):
    assert cause_of(LEAD + output) == cause


@pytest.mark.parametrize("text", ["{}: no region", "KeyError: no region for {}", "log {}\nOSError: full"])
@pytest.mark.parametrize(
    "details",
    [
        ("2027-01-02T03:04:05Z", "2027-01-02T03:04:59.120Z"),
        ("<A at 0x7f3a>", "<A at 0x55beef>"),
        ("127.0.0.1:4000", "127.0.0.1:51234"),
        ("abcdefab-1111-beef-8aaa-0123456789ab", "0b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"),
        ("req_aBcdXyQrstUv", "req_01Hq"),
        ("/tmp/tmpabcdefgh", "/tmp/tmpx_3"),
    ],
)
def test_ids_times_and_addresses_make_no_other_error(text, details):
    assert len({signature(LEAD + text.format(each)) for each in details}) == 1


def test_other_words_make_another_error():
    outputs = ("KeyError: 'a'", "KeyError: 'b'", "ValueError: 'a'", "no key\nStopped.", "no disk\nStopped.")
    assert len({signature(LEAD + output) for output in outputs}) == len(outputs)
