"""Every REST request that the action makes is one that GitHub's OpenAPI description allows."""

import json
import re

import pytest
from jsonschema import Draft4Validator

from tests.github.test_commands import RERUN, add_run
from tests.support.fake_github import error
from tests.support.fetch_openapi import DESCRIPTION
from tests.support.project import CHANGE_B, CRITICAL, cases

pytestmark = pytest.mark.openapi


def operation_of(request, description):
    for template, operations in description["paths"].items():
        method = request.method.lower()
        if method in operations and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), request.path):
            return operations[method]
    pytest.fail(f"GitHub has no {request.method} {request.path}")


def validate(request, operation, description):
    def check(value, schema):
        Draft4Validator(schema | {"components": description["components"]}).validate(value)

    shared = description["components"]["parameters"]
    parameters = [
        shared[p["$ref"].split("/")[-1]] if "$ref" in p else p for p in operation.get("parameters", [])
    ]
    query = {parameter["name"]: parameter["schema"] for parameter in parameters if parameter["in"] == "query"}
    for name, value in request.query.items():
        check(int(value) if query[name]["type"] == "integer" else value, query[name])
    if request.method != "GET" and (request.json is not None or operation["requestBody"].get("required")):
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        check(request.json, schema)
        assert request.json.keys() <= schema["properties"].keys()


def test_requests_fit_the_description(project, github, action):
    assert DESCRIPTION.exists(), "Run `python tests/support/fetch_openapi.py` first."
    description = json.loads(DESCRIPTION.read_text())
    project.start().commit(CHANGE_B | cases(CRITICAL))
    github.fail("POST", "/check-runs", error(502, retry_after=0))
    github.comment("maintainer", f"/agent-eval accept {action().report['accept_token']}")
    add_run(github, action().job.head)
    github.writable.add("actions")
    action("workflow_dispatch", fork=True, inputs=RERUN | {"pull-request": "7"})
    for _ in range(2):
        action("schedule", inputs={"compare": "agent.run=echo no", "issue": "true"})
    used = set()
    for request in github.requests:
        if request.path != "/graphql":
            operation = operation_of(request, description)
            validate(request, operation, description)
            used.add(operation["operationId"])
    assert used == {
        "actions/list-workflow-runs-for-repo",
        "actions/re-run-workflow",
        "checks/create",
        "checks/list-for-ref",
        "issues/create",
        "issues/create-comment",
        "issues/list-comments",
        "issues/list-for-repo",
        "issues/update",
        "issues/update-comment",
        "pulls/get",
        "repos/create-commit-status",
        "repos/get-collaborator-permission-level",
        "users/get-authenticated",
    }
