import copy
import json
import random
import re
import time
from pathlib import Path

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.models import comparable, openai
from agent_eval.models.calls import Answer, Call, Rejected
from agent_eval.models.comparable import Varying
from agent_eval.models.replay import Replay
from agent_eval.models.routes import find_route
from agent_eval.models.streams import data_in, split_events, unsplit

OLD, NEW = Path("/tmp/agent-eval-one/tmpaaaa"), Path("/var/tmp/agent-eval-two/tmpbbbbbb")
STREAM = {"content-type": "text/event-stream"}


def requests(root, day, nonce):
    """One for each API, with all that is known to vary."""
    told = f"You are in {root}/work. Today is {day}.\nWall time: 5 seconds\nProcess Group PGID: 7"
    args = {"id": "order-7", "user": "ann", "output": "Wall time: 1 seconds\n", "n": 1}
    schema = {"type": "object", "properties": {"id": {"type": "string"}, "user": {"type": "number"}}}
    use = {"type": "tool_use", "id": nonce, "name": "find", "input": args}
    result = {"type": "tool_result", "tool_use_id": nonce, "content": [{"type": "text", "text": told}]}
    output = f"Chunk ID: {nonce}\nWall time: 0.{len(nonce)} seconds\nProcess exited with code 0\nOutput:\nhi"
    response = {"output": f"Output: hi\nProcess Group PGID: {len(nonce)}", "id": "order-7"}
    return [
        {"model": "m", "system": told, "tools": [{"name": "find", "input_schema": schema}], "temperature": 1}
        | {"messages": [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]}
        | {"metadata": {"user_id": nonce}},
        {"instructions": told, "prompt_cache_key": nonce, "previous_response_id": "resp_1"}
        | {"input": [{"id": "msg_1"}, {"type": "function_call_output", "call_id": nonce, "output": output}]},
        {"contents": [{"parts": [{"functionResponse": {"id": nonce, "name": "sh", "response": response}}]}]},
        {"messages": [{"role": "system", "content": told}, {"role": "tool", "content": json.dumps(args)}]},
    ]


def compared(body, root, day, monkeypatch, **keys):
    monkeypatch.setattr(comparable, "dates", lambda: {"today": day})
    return json.dumps(Varying(root.parent, root, **keys).request(json.dumps(body).encode()))


def test_the_same_request_in_another_folder_on_another_day(monkeypatch):
    for old, new in zip(requests(OLD, "2030-01-01", "a"), requests(NEW, "2030-01-02", "bb"), strict=True):
        assert compared(old, OLD, "2030-01-01", monkeypatch) == compared(new, NEW, "2030-01-02", monkeypatch)


def test_only_gemini_cli_may_list_its_skills_in_any_order(monkeypatch):
    def listing(names, does="Activates a specialized agent skill by name", about="Helps."):
        skills = "".join(f"  <skill>\n    <name>{name}</name>{about}\n  </skill>\n" for name in names)
        text = f"You are a non-interactive CLI agent.\n<available_skills>\n{skills}</available_skills>"
        said = f"{does} (Available: {', '.join(map(repr, names))})"
        tool = {"name": "activate_skill", "description": said}
        tool["parametersJsonSchema"] = {"properties": {"name": {"enum": list(names)}}}
        body = {"systemInstruction": {"parts": [{"text": text}]}, "tools": [{"functionDeclarations": [tool]}]}
        return compared(body, OLD, "2030-01-01", monkeypatch)

    assert listing("abc") == listing("cab")
    assert listing("abc") not in (listing("ab"), listing("abd"), listing("abc", about="Other."))
    assert listing("abc", "Loads a skill") != listing("cab", "Loads a skill")


def places(data):
    for key, each in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(each, dict | list):
            yield from places(each)


def edited(value, rng):
    if isinstance(value, str):
        at = rng.randrange(len(value))
        return value[:at] + rng.choice(["", "7", " ", "\n", "⟦", "é", value[at] * 2]) + value[at + 1 :]
    if isinstance(value, dict):
        # The order of a schema's properties is text to the model.
        return dict(reversed(value.items())) if len(value) > 1 else {}
    return rng.choice([value[::-1], value[1:], value * 2]) if isinstance(value, list) else value + 0.5


def test_any_edit_of_what_the_model_is_told_makes_another_request(monkeypatch):
    rng, tried = random.Random(0), 0
    for _ in range(3000):
        body = rng.choice(requests(OLD, "2030-01-01", "n0nce"))
        other = copy.deepcopy(body)
        holder, key = rng.choice(list(places(other)))
        before, holder[key] = holder[key], edited(holder[key], rng)
        # The two lines of timing, and ids, are what may vary.
        timing = r"(?s)\AChunk ID.*?seconds|(?<=hi\nProcess Group PGID: ).*"
        is_timing = key == "output" and re.sub(timing, "", before) == re.sub(timing, "", holder[key])
        if (
            before != "n0nce"
            and key != "metadata"
            and not is_timing
            and json.dumps(other) != json.dumps(body)
        ):
            tried += 1
            assert compared(other, OLD, "2030-01-01", monkeypatch) != compared(
                body, OLD, "2030-01-01", monkeypatch
            )
    assert tried > 2000


def test_a_date_that_the_change_writes_is_compared(monkeypatch):
    old, new = ({"system": f"The offer ends on {day}."} for day in ("2030-01-01", "2030-01-02"))
    recorded = compared(old, OLD, "2030-01-01", monkeypatch)
    assert compared(new, NEW, "2030-01-02", monkeypatch, written={"2030-01-02"}) != recorded


def test_a_listing_loses_only_the_times_of_this_trial():
    varying, line = Varying(OLD.parent), "-rw-r--r-- 1 ann ann 12 {} a.txt"
    own, earlier = (line.format(time.strftime("%b %e %H:%M", time.gmtime(time.time() - s))) for s in (0, 600))
    assert varying.request(json.dumps({"a": [own, earlier]}).encode()) == {
        "a": [line.format("⟦now⟧"), earlier]
    }


def test_a_mark_in_a_text_is_not_the_value():
    varying = Varying(OLD.parent, OLD)
    assert varying.steady("⟦folder⟧") != varying.steady(str(OLD))
    assert varying.restored(varying.steady(f"⟦folder⟧ ⟦{OLD}⟧")) == f"⟦folder⟧ ⟦{OLD}⟧"


def stream(text, rng):
    """Two tool calls whose arguments arrive in turns, in pieces of any size."""
    events, left = [], {0: text, 1: text}
    while left := {index: rest for index, rest in left.items() if rest}:
        index, size = rng.choice(list(left)), rng.randint(1, 9)
        call = {
            "index": index,
            "id": f"c{index}",
            "function": {"name": "sh", "arguments": left[index][:size]},
        }
        events.append({"choices": [{"delta": {"tool_calls": [call]}}]})
        left[index] = left[index][size:]
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode() + b"data: [DONE]\n\n"


def asking(text, **headers):
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    route = find_route("POST", "chat/completions")
    return Call(route, "chat/completions", json.dumps(body).encode(), 1, headers=headers)


def recorded(call, content, secrets=None):
    own = Replay(None, Varying(OLD.parent, OLD), secrets or Secrets())
    own.answer("server", None, call, lambda call: Answer(call.route, 200, STREAM, content))
    return own.recorded


def live(call):
    return Answer(call.route, 200, STREAM, b"data: [DONE]\n\n")


@pytest.mark.parametrize("seed", range(20))
def test_a_streamed_reply_names_the_new_folder(seed):
    content = stream(json.dumps({"path": f"{OLD}/work/a", "home": f"{OLD}/home"}), random.Random(seed))
    earlier = recorded(asking(f"In {OLD}"), content)
    answer = Replay(earlier, Varying(NEW.parent, NEW), Secrets()).answer(
        "server", None, asking(f"In {NEW}"), live
    )
    assert [call.args for call in answer.reply.tool_calls] == [
        {"path": f"{NEW}/work/a", "home": f"{NEW}/home"}
    ] * 2
    bodies = (content, unsplit(content, re.compile("tmp.*?work")).encode())
    assert len({str(openai.Stream.body_of(map(data_in, split_events([each])))) for each in bodies}) == 1


def test_a_secret_is_not_recorded_even_in_pieces():
    secrets = Secrets()
    secrets.add("madeUpSecret0123456789")
    assert not recorded(
        asking("a"), stream('{"a": "madeUpSecret0123456789"}', random.Random(0)), secrets
    ).exchanges
    assert "madeUp" not in str(
        recorded(asking("madeUpSecret0123456789"), stream("{}", random.Random(0)), secrets)
    )


@pytest.mark.parametrize(
    ("calls", "replayed"),
    [
        ([("server", asking("a")), ("server", asking("a"))], [True, False]),
        ([("server", asking("b")), ("server", asking("a"))], [False, False]),
        ([("another", asking("a"))], [False]),
        ([("server", asking("a", **{"anthropic-beta": "new"}))], [False]),
        ([("server", asking("a", **{"user-agent": "a newer SDK"}))], [True]),
    ],
)
def test_a_reply_is_given_once_and_only_until_a_request_differs(calls, replayed):
    own = Replay(recorded(asking("a"), stream("{}", random.Random(0))), Varying(NEW.parent), Secrets())
    assert [own.answer(server, None, call, live).is_replayed for server, call in calls] == replayed


def test_a_rejected_request_is_rejected_again():
    def reject(call):
        answer = Answer(call.route, 400, {}, b'{"error": {"message": "Too long."}}')
        raise Rejected("It answered 400.", answer.fault, answer)

    first = Replay(None, Varying(OLD.parent), Secrets())
    with pytest.raises(Rejected):
        first.answer("server", None, asking("a"), reject)
    with pytest.raises(Rejected, match="It answered 400") as again:
        Replay(first.recorded, Varying(NEW.parent), Secrets()).answer(
            "server", None, asking("a"), pytest.fail
        )
    assert again.value.fault.message == "Too long."


def test_a_conversation_that_the_server_keeps_is_not_recorded():
    call = asking("a")
    assert recorded(call.with_body(call.body | {"conversation": "conv_1"}), b"data: [DONE]\n\n") is None


def test_a_body_that_is_no_object_is_compared_as_it_is():
    bodies = [b"", b"[1]", b"[2]", b"\xff", b"\xfe"]
    assert len({Varying(OLD.parent).request(body) for body in bodies}) == len(bodies)


def test_a_subagents_id_and_time_do_not_count(monkeypatch):
    def after(digit, said):
        text = (
            f"{said}\nagentId: a{digit * 16} (to go on)\n<usage>\ntool_uses: 1\nduration_ms: {digit}</usage>"
        )
        return compared({"messages": [{"role": "user", "content": text}]}, OLD, "2030-01-01", monkeypatch)

    assert after("1", "Done.") == after("2", "Done.") != after("2", "Failed.")
