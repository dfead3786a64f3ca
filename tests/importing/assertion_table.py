"""promptfoo's assertions, each with answers that pass it and answers that fail it.

An answer is text, or a mapping that adds what the agent reported.
"""

PERSON = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}
PAIR = {"type": "array", "items": [{"type": "string"}, {"type": "number"}]}
FENCED = '```json\n{"age": 3}\n```'
VARIABLES = {"city": "Kyoto", "count": 3}


def row(kind, value, passing, failing, /, **keys):
    return {"type": kind, **({} if value is None else {"value": value}), **keys}, passing, failing


def script(code, passing, failing, **keys):
    return row("javascript", code, passing, failing, **keys)


def python(code, passing, failing, **keys):
    return row("python", code, passing, failing, **keys)


def calls(*names, **args):
    return {"answer": "Done.", "calls": [(name, args) for name in names]}


def used(*skills):
    return {"answer": "done", "skills": skills}


ROWS = [
    row("equals", "no", ["no"], ["No", "no.", "not"]),
    row("equals", 1.10, ["1.1"], ["1.10"]),
    row("equals", "{{city}} {{count}}", ["Kyoto 3"], ["{{city}} {{count}}"]),
    row("equals", {"age": 3}, ['{ "age": 3.0 }'], ['{"age": 3, "x": 1}', '{"age": "3"}', FENCED, "3"]),
    row("equals", [1, True], ["[1, true]"], ["[1, 1]", "[true, 1]"]),
    row("not-equals", "a.c", ["abc", "a.c d", "x\na.c"], ["a.c"]),
    row("contains", "東京", ["ここは東京です"], ["京都"]),
    row("contains", 0, ["100"], ["1"]),
    row("not-contains", "Sorry", ["sorry"], ["Sorry."]),
    row("icontains", "École", ["une ÉCOLE"], ["ecole"]),
    row("not-icontains", "sorry", ["fine"], ["SORRY"]),
    row("contains-any", ["a+b", "(c)"], ["a+b", "x (c)"], ["aab", "c", "A+B"]),
    row("contains-any", 'red, "green, blue"', ["red", "green, blue"], ["green", "blue"]),
    row("icontains-any", ["Red", "{{city}}"], ["RED", "kyoto"], ["blue"]),
    row("not-contains-any", ["a", "b"], ["c"], ["a", "b"]),
    row("not-icontains-any", ["a", "b"], ["c"], ["A", "B"]),
    row("contains-all", "a, b", ["b a"], ["a", "A B"]),
    row("icontains-all", ["a", "b"], ["B A"], ["A"]),
    row("not-contains-all", ["a", "b"], ["a", "c", "A B"], ["b\na"]),
    row("not-icontains-all", ["a", "b"], ["A"], ["B\nA"]),
    row("starts-with", "Yes", ["Yes, it is"], ["yes", "So: Yes"]),
    row("not-starts-with", "I'm (so)", ["So, I'm (so)", "x\nI'm (so)"], ["I'm (so) sorry"]),
    row("regex", r"^\d{3}-\d+$", ["123-4"], ["１２３-４", "x\n123-4", "12-3"]),
    row("regex", r"^[\w.-]+\s\W$", ["a.b-c\u3000猫"], ["猫 !", "a b"]),
    row("regex", r"\bcat\b", ["黒catです", "a cat"], ["cats"]),
    row("regex", r"(?<x>a)\k<x>[^]b", ["aa\nb"], ["a\nb"]),
    row("regex", r"\Aa{,2}\p{L}", ["Aa{,2}p{L}"], ["aab"]),
    row("regex", r"^[[\d]x[^\D][\d-z]$", ["[x1-", "1x1z"], ["ax1z", "1x１z", "1x1a"]),
    row("not-regex", r"\d", ["１"], ["1"]),
    row("is-json", None, ['{"a": 1}', "3", "null"], [FENCED, "{a: 1}", "NaN"]),
    row("is-json", PERSON, ['{"age": 3}'], ['{"age": "3"}', "{}", FENCED]),
    row("is-json", PAIR, ['["a", 1]'], ['[1, "a"]']),
    row("is-json", "required: [age]\ntype: object", ['{"age": 3}'], ["{}"]),
    row("contains-json", None, ['See {"a": 1}.', FENCED], ["none", "[1]"]),
    row("contains-json", PERSON, ['{"a": 1} and {"age": 3}'], ['{"age": "3"}', '{"a": {"age": 3}}']),
    row("word-count", 2, ["a  b", "猫\u3000犬"], ["a", "a b c", "ab"]),
    row("word-count", {"min": 2, "max": 3}, ["a b", "a\nb c"], ["abc", "a b c d"]),
    row("word-count", {"min": 2}, ["a b c"], ["abc"]),
    row("not-word-count", {"max": 1}, ["a b"], ["a"]),
    row("cost", None, [{"answer": "a", "cost": 0.01}], [{"answer": "a", "cost": 0.02}], threshold=0.01),
    row("latency", None, [{"answer": "a", "ms": 900}], [{"answer": "a", "ms": 901}], threshold=900),
    row("skill-used", ["a", "b"], [used("b", "a")], [used("a"), used()]),
    row("skill-used", {"name": "a", "max": 0}, [used("b")], [used("a")]),
    row("not-skill-used", ["a", "b"], [used("c"), used()], [used("a")]),
    script("JSON.parse(output).age === 3", ['{"age": 3, "x": 1}'], ['{"age": "3"}', "{}", FENCED, "three"]),
    script("output.risk === 'low'", ['{"risk": "low"}'], ['{"risk": "Low"}'], transform="JSON.parse(output)"),
    script("JSON.parse(output)['a b'].c === null", ['{"a b": {"c": null}}'], ['{"a b": {}}', '{"a b": 1}']),
    script(
        "const r = JSON.parse(output);\nreturn r.ok === true && r.city == context.vars.city;",
        ['{"ok": true, "city": "Kyoto"}'],
        ['{"ok": 1, "city": "Kyoto"}', '{"ok": true, "city": "Nara"}'],
    ),
    script("output.includes('a && b') && !output.includes(\"it's\")", ["a && b"], ["a", "it's a && b"]),
    script("output.toLowerCase().startsWith('yes')", ["YES!"], ["no, yes"]),
    script("output.trim() === '{{city}}'", ["Kyoto"], ["kyoto"]),
    script(r"/^a\/[/]\d$/i.test(output)", ["A//1"], ["a/1"]),
    script("output.length < 4", ["a\nc", "猫猫猫"], ["abcd"]),
    script("output.length >= 4", ["abcd"], ["abc"]),
    script("output.includes('a.') || output.toLowerCase().startsWith('b')", ["xa.", "B"], ["ab", "A."]),
    script("output && output.trim().length > 1", ["ab"], ["a"]),
    script(
        "JSON.parse(output).a === 1 || JSON.parse(output).b.c === 2", ['{"a": 1}', '{"b": {"c": 2}}'], ["{}"]
    ),
    script(
        "JSON.parse(output).a.includes('b.')",
        ['{"a": ["b."]}', '{"a": "ab."}'],
        ['{"a": ["ab."]}', '{"a": 1}'],
    ),
    script("output.length - 2", ["abc"], ["ab", "a"]),
    script("output.length / 4", ["ab"], ["a"], threshold=0.5),
    script("({pass: output === 'a', score: 0, reason: 'So.'})", ["a"], ["b"], threshold=0.5),
    script("const words = output.split(';'); words.length === 2", ["a;b"], ["a"]),
    script("output.match(/a/) && true", ["a"], ["b"]),
    script("output === context.config.want + context.test.vars.count", ["a3"], ["a"], config={"want": "a"}),
    script("context.prompt.length > 0 && Promise.resolve(output === 'a')", ["a"], ["b"]),
    row("not-javascript", "JSON.parse(output) > 1", ["1"], ["2", "text"]),
    row("not-icontains-all", ["a", "b"], ["AB"], ["-AB"], transform="output.slice(1)"),
    row("is-json", None, [FENCED], ["a"], transform="output.replace(/```(json)?/g, '')"),
    row("regex", "^b", ["ab"], ["ba"], transform="output.slice(1)"),
    row("starts-with", "b", ["ab"], ["ba"], transform="output.slice(1)"),
    row("equals", [1], ['{"n": [1]}'], ['{"n": [2]}'], transform="JSON.parse(output).n"),
    row("equals", 3, ['{"n": 3}', '{"n": "3"}'], ['{"n": 4}', "3"], transform="JSON.parse(output).n"),
    row(
        "contains-any",
        ["a", "b"],
        ['{"n": ["b"]}', '{"n": "xa"}'],
        ['{"n": "c"}'],
        transform="JSON.parse(output).n",
    ),
    row("equals", """{{ ('{"a": "b"}' | load).a }}""", ["b"], ["a"]),
    row("contains", "a", ["a"], ["b"], kind="style"),
    python("'{{city}}' in output", ["To Kyoto"], ["Nara"]),
    python("json.loads(output)['n'] == context['vars']['count']", ['{"n": 3}'], ['{"n": 4}', "text", "{}"]),
    python("len(output) - 2", ["abc"], ["ab", "a"]),
    python("len(output) / 4", ["ab"], ["a"], threshold=0.5),
    python(
        "output", ["TRUE", "0.1 or so", '{"pass": true, "score": 0, "reason": ""}'], ["false", "0", "yes"]
    ),
    python(
        "json.loads(output)", ['{"pass_": true, "score": 1, "reason": ""}', "2"], ['{"pass": true}', "null"]
    ),
    python("{'pass': True, 'score': len(output), 'reason': ''}", ["ab"], ["a"], threshold=2),
    python("if output == 'a':\n  return True\nassert output == 'b'\nreturn 1\n", ["a", "b"], ["c"]),
    python("output == context['config']['want']", ["a"], ["b"], config={"want": "a"}),
    python("output['n'] == 1", ['{"n": 1}'], ['{"n": 2}'], transform="JSON.parse(output)"),
    row("not-python", "int(output) > 1", ["1"], ["2", "text"]),
    ({"type": "assert-set", "assert": [{"type": "contains", "value": v} for v in "ab"]}, ["ab"], ["a", "b"]),
]
# The judge of both tools is scripted: it holds an answer to be right if it says RIGHT.
JUDGED_ROWS = [
    row("llm-rubric", "Names {{city}}", ["RIGHT"], ["wrong"]),
    row("not-llm-rubric", "Names {{city}}", ["wrong"], ["RIGHT"]),
    row("model-graded-closedqa", "Names {{city}}", ["RIGHT"], ["wrong"]),
    row("factuality", "It is {{city}}", ["RIGHT"], ["wrong"]),
    row("model-graded-factuality", "It is {{city}}", ["RIGHT"], ["wrong"]),
]
CITY = {"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
KYOTO, NARA = calls("weather", city="Kyoto"), calls("weather", city="Nara")
RAINY = calls("weather", city="Kyoto", rain=True)
CALL_ROWS = [
    row("trajectory:tool-used", ["a", "b*"], [calls("bc", "a")], [calls("a")]),
    row("not-trajectory:tool-used", ["a", "b"], [calls("c")], [calls("b")]),
    row("trajectory:tool-used", {"name": "a", "min": 0, "max": 0}, [calls("b")], [calls("a")]),
    row(
        "trajectory:tool-used",
        {"name": "a", "min": 2, "max": 3},
        [calls(*"aAb")],
        [calls("a"), calls(*"aaaa")],
    ),
    row("trajectory:tool-sequence", ["a", {"name": "b"}], [calls(*"bacb")], [calls(*"ba")]),
    row("trajectory:tool-sequence", {"mode": "exact", "steps": ["a", "b"]}, [calls(*"ab")], [calls(*"acb")]),
    row("not-trajectory:tool-sequence", ["a", "b"], [calls(*"ba")], [calls(*"acb")]),
    row("trajectory:step-count", {"type": "tool", "max": 1}, [calls("a")], [calls(*"ab")]),
    row(
        "trajectory:step-count",
        {"type": "command", "pattern": "git", "min": 1},
        [calls("shell", command="git log")],
        [calls("shell", command="ls git")],
    ),
    row("trajectory:tool-args-match", {"name": "weather", "args": {"city": "Kyoto"}}, [RAINY], [NARA]),
    row(
        "not-trajectory:tool-args-match",
        {"name": "*", "args": {"city": "K*"}},
        [KYOTO],
        [calls("a", city="K*")],
    ),
    row(
        "trajectory:tool-args-match",
        {"name": "weather", "args": {"city": "Kyoto"}, "mode": "exact", "ignore": "i*", "defaults": {"n": 1}},
        [KYOTO, calls("weather", city="Kyoto", id=7, n=1)],
        [RAINY, calls("weather", city="Kyoto", n=2)],
    ),
    row("tool-call-f1", "a, b", [calls(*"abc")], [calls("a"), calls("c")], threshold=0.75),
    *(
        row(kind, None, [KYOTO], [calls("weather", city=1), calls("other", city="Kyoto")])
        for kind in ("is-valid-openai-tools-call", "is-valid-openai-function-call", "is-valid-function-call")
    ),
    row("contains", "weather", [KYOTO], [calls("a")]),
    script("output[0].function.name === 'weather'", [KYOTO], [calls("a")]),
    script("JSON.parse(output[0].function.arguments).city.includes('yo')", [KYOTO], [NARA]),
    script(
        "output[0].function.name === 'weather' && JSON.parse(output[0].function.arguments).city === 'Nara'",
        [NARA],
        [KYOTO, calls("a", city="Nara")],
    ),
    row("equals", "{{city}}", [KYOTO], [NARA], transform="JSON.parse(output[0].function.arguments).city"),
]


def reported(answer):
    return answer if isinstance(answer, dict) else {"answer": answer}
